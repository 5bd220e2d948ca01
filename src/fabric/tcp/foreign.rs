//! What a fabric needs for peers of other jobs, which come and go.

use std::io;
use std::net::{SocketAddr, TcpListener};

use tokio::runtime::Handle;

use super::{Identity, Link, Tcp, accept, answering, encode_address};
use crate::fabric::Peer;
use crate::locked::MutexExt;
use crate::sys::poll::task;

/// How far a pair of ranks has come.
pub(crate) enum Contact {
    Untried,
    /// Connected, or about to be.
    Live,
    /// And the engine has been told.
    Lost,
}

impl Tcp {
    /// Answers on a second listener, whose `addresses` this rank gives out from now on.
    pub(crate) fn listen_too(
        &mut self,
        listener: TcpListener,
        addresses: &[SocketAddr],
        helper: &Handle,
    ) -> io::Result<()> {
        self.listeners.spawn_on(
            task(accept::serve(self.connector.clone(), answering(listener, helper)?)),
            helper,
        );
        self.address = encode_address(self.connector.me, addresses);
        Ok(())
    }

    pub(crate) fn contact(&mut self, peer: Peer) -> Contact {
        self.collect_mail();
        self.announce_losses();
        match self.links[peer.index()] {
            Link::Unknown | Link::Idle(_) => Contact::Untried,
            Link::Lost(..) if self.losses.iter().all(|&(lost, _)| lost != peer) => Contact::Lost,
            _ => Contact::Live,
        }
    }

    /// As far as the last poll knew. It takes no mail, which a sleeping rank may be woken for.
    pub(crate) fn is_untried(&self, peer: Peer) -> bool {
        matches!(self.links[peer.index()], Link::Idle(_))
    }

    /// Connects to an untried peer with nothing to send, so that its death is noticed.
    pub(crate) fn reach(&mut self, peer: Peer) {
        if let Some(Link::Idle(call)) = self.links.get(peer.index()) {
            // The helper ends only with the rank.
            let _ = self.calls.send(call.clone());
        }
    }

    /// Drops all that is known of a rank that is not [`Contact::Live`]. Its peer can be added anew.
    pub(crate) fn forget(&mut self, identity: Identity) {
        if let Some(peer) = self.peers.remove(&identity) {
            self.links[peer.index()] = Link::Unknown;
        }
        self.connector.pairs.locked().remove(&identity);
    }
}
