//! The fabric between nodes: one tcp connection for each pair of ranks that talk.
//!
//! The helper thread accepts, dials and shakes hands ([`connector`]), so a rank that computes
//! still answers. A finished connection leaves the helper's reactor through the [`mailbox`], and
//! from then on only the calling thread touches it ([`transfer`]).
//!
//! A send is one system call and allocates nothing. So is a poll that finds nothing, but for a
//! rank with exactly two connections, which asks each.

mod accept;
mod connector;
mod dial;
mod foreign;
mod handshake;
mod keyring;
mod mailbox;
mod side;
mod silence;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSlice};
use std::mem;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub(crate) use self::connector::{AddressBook, fresh_nonce};
use self::connector::{Connector, DialRequest, with_advice};
pub(crate) use self::foreign::Contact;
pub(crate) use self::handshake::{Nonce, preamble};
pub(crate) use self::keyring::{Identity, Keyring};
use self::mailbox::Mailbox;
pub(crate) use self::side::SideDialer;
use self::transfer::Staging;
use super::{Fabric, Inbox, Peer};
use crate::sys::poll::Epoll;
use crate::sys::poll::task;

/// Long enough for a few lost packets and a crowded peer; a user waits this long for an error.
pub(crate) const PATIENCE: Duration = Duration::from_secs(25);
/// Asking epoll first costs an arriving message a second system call; asking each socket costs an
/// idle poll one call a socket.
const DIRECT_SOCKETS_MAX: usize = 2;
/// Sockets served by one poll.
const EVENTS_MAX: usize = 64;
/// The mailbox's token in the epoll set, where a socket's is its peer's index.
const BELL: u64 = u64::MAX;

/// What there is between this rank and one peer.
enum Link {
    Unknown,
    Idle(DialRequest),
    Dialing,
    /// `stalled`: the last send fell short, so the epoll set watches for room. Only a send ends
    /// that, or a poll between a short send and a sleep could swallow the wake-up.
    Open {
        socket: OwnedFd,
        stalled: bool,
    },
    Lost(ErrorKind, String),
}

pub(crate) struct Tcp {
    /// Indexed by peer.
    links: Vec<Link>,
    /// The peers whose link is open.
    open: Vec<Peer>,
    staging: Staging,
    /// Holds every open socket and the mailbox's bell.
    epoll: Epoll,
    mailbox: Arc<Mailbox>,
    connector: Arc<Connector>,
    /// Those beside the first, which end with the fabric.
    listeners: JoinSet<()>,
    calls: mpsc::UnboundedSender<DialRequest>,
    peers: HashMap<Identity, Peer>,
    /// Connections from ranks that `add_peer` has yet to introduce.
    held: HashMap<Identity, OwnedFd>,
    /// For the next poll to report. The mailbox rings while there are any.
    losses: Vec<(Peer, io::Error)>,
    address: Vec<u8>,
}

impl Tcp {
    /// Starts to answer on `listener`, which peers reach at `addresses`, the best first. `helper`
    /// needs its I/O and time drivers.
    pub(crate) fn new(
        me: Identity,
        keys: Keyring,
        listener: TcpListener,
        addresses: Vec<SocketAddr>,
        helper: &Handle,
    ) -> io::Result<Self> {
        // It keeps its proportion to a silence timeout that was raised, as for a rank in a debugger.
        let silence = rmpi_launch::rank::silence_timeout().map_err(io::Error::other)?;
        let patience = PATIENCE.max(silence * 2 / 5);
        Self::with_patience(me, keys, listener, &addresses, helper, patience, silence)
            .map_err(with_advice)
    }

    fn with_patience(
        me: Identity,
        keys: Keyring,
        listener: TcpListener,
        addresses: &[SocketAddr],
        helper: &Handle,
        patience: Duration,
        silence: Duration,
    ) -> io::Result<Self> {
        let mailbox = Arc::new(Mailbox::new()?);
        let epoll = Epoll::new()?;
        epoll.add(mailbox.bell(), BELL, false)?;

        let listener = answering(listener, helper)?;
        let (calls, requested) = mpsc::unbounded_channel();
        let (pairs, book, side_callers) = Default::default();
        let connector = Arc::new(Connector {
            me,
            keys,
            mailbox: mailbox.clone(),
            patience,
            silence,
            pairs,
            book,
            side_callers,
        });
        helper.spawn(task(connect(connector.clone(), listener, requested)));

        Ok(Self {
            links: Vec::new(),
            open: Vec::new(),
            staging: Staging::new(),
            epoll,
            mailbox,
            connector,
            listeners: JoinSet::new(),
            calls,
            peers: HashMap::new(),
            held: HashMap::new(),
            losses: Vec::new(),
            address: encode_address(me, addresses),
        })
    }

    /// Lets this job's ranks be added by [`unlisted`](Self::unlisted) addresses. Call it once.
    pub(crate) fn consult(&self, book: Arc<dyn AddressBook>) {
        self.connector.book.get_or_init(|| book);
    }

    /// An address that only names a rank. The rest is looked up if that is ever dialed.
    pub(crate) fn unlisted(identity: Identity) -> Vec<u8> {
        encode_address(identity, &[])
    }

    #[cold]
    fn send_unconnected(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if self.mailbox.has_rung() {
            self.collect_mail();
            self.announce_losses();
        }
        match self.links.get_mut(peer.index()) {
            None | Some(Link::Unknown) => {
                let message = format!("peer {} has no tcp address", peer.index());
                Err(io::Error::new(ErrorKind::NotFound, message))
            }
            Some(link @ Link::Idle(_)) => {
                if let Link::Idle(call) = mem::replace(link, Link::Dialing)
                    && self.calls.send(call).is_err()
                {
                    self.lose(
                        peer,
                        io::Error::other("the thread that makes connections has ended"),
                    );
                    self.announce_losses();
                    return self.send(peer, parts);
                }
                Ok(0)
            }
            Some(Link::Dialing) => Ok(0),
            Some(Link::Open { .. }) => self.send(peer, parts),
            Some(Link::Lost(kind, cause)) => Err(io::Error::new(*kind, cause.as_str())),
        }
    }

    #[cold]
    fn collect_mail(&mut self) {
        for (identity, outcome) in self.mailbox.take() {
            match (self.peers.get(&identity), outcome) {
                (Some(&peer), Ok(socket)) => self.adopt(peer, socket),
                (Some(&peer), Err(cause)) => self.lose(peer, cause),
                (None, outcome) => self.held.extend(outcome.map(|socket| (identity, socket))),
            }
        }
    }

    fn adopt(&mut self, peer: Peer, socket: OwnedFd) {
        let stalled = match self.links[peer.index()] {
            Link::Idle(_) => false,
            Link::Dialing => true,
            // A peer that was given up for lost stays so.
            _ => return,
        };
        match self.epoll.add(&socket, token(peer), stalled) {
            Ok(()) => {
                tracing::debug!(peer = peer.index(), "connected over tcp");
                self.links[peer.index()] = Link::Open { socket, stalled };
                self.open.push(peer);
            }
            Err(cause) => self.lose(peer, with_advice(cause)),
        }
    }

    #[cold]
    fn lose(&mut self, peer: Peer, cause: io::Error) {
        let lost = Link::Lost(cause.kind(), cause.to_string());
        if let Link::Open { socket, .. } = mem::replace(&mut self.links[peer.index()], lost) {
            // Closing is not enough while a forked child shares the socket. It is in the set, so
            // this cannot fail.
            let _ = self.epoll.remove(&socket);
            self.open.retain(|&other| other != peer);
        }
        self.losses.push((peer, cause));
    }

    /// Makes sure that a poll follows losses that were found outside one.
    fn announce_losses(&self) {
        if !self.losses.is_empty() {
            self.mailbox.ring();
        }
    }

    #[inline]
    fn receive(&mut self, peer: Peer, inbox: &mut dyn Inbox) -> bool {
        let Link::Open { socket, .. } = &self.links[peer.index()] else { return false };
        self.staging.receive(socket, peer, inbox).unwrap_or_else(|cause| {
            self.lose(peer, cause);
            true
        })
    }

    fn receive_from_ready(&mut self, inbox: &mut dyn Inbox) -> bool {
        let mut news = false;
        for token in self.epoll.readable::<EVENTS_MAX>() {
            news |= token != BELL && self.receive(Peer::new(token as usize), inbox);
        }
        news
    }
}

impl Fabric for Tcp {
    fn name(&self) -> &'static str {
        "tcp"
    }

    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<()> {
        let invalid = |message| io::Error::new(ErrorKind::InvalidInput, message);
        let call @ (identity, _) = decode_address(address)
            .filter(|(peer, known)| !known.is_empty() || self.connector.book_for(*peer).is_some())
            .ok_or_else(|| invalid(format!("peer {} gave no valid tcp address", peer.index())))?;
        if self.links.len() <= peer.index() {
            self.links.resize_with(peer.index() + 1, || Link::Unknown);
        }
        match (self.peers.get(&identity), &self.links[peer.index()]) {
            (None, Link::Unknown) => {}
            (Some(&known), _) if known == peer => return Ok(()),
            _ => return Err(invalid(format!("{identity} clashes with an earlier tcp peer"))),
        }
        self.peers.insert(identity, peer);
        self.links[peer.index()] = Link::Idle(call);
        if let Some(socket) = self.held.remove(&identity) {
            self.adopt(peer, socket);
            self.announce_losses();
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let Some(Link::Open { socket, stalled }) = self.links.get_mut(peer.index()) else {
            return self.send_unconnected(peer, parts);
        };
        let total = parts.iter().map(|part| part.len()).sum();
        // After an error the socket stays, so that polls hand over what the peer sent before.
        let sent = self.staging.send(socket, parts, total)?;
        if *stalled != (sent < total) {
            *stalled = sent < total;
            self.epoll.modify(socket, token(peer), *stalled)?;
        }
        Ok(sent)
    }

    #[inline]
    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        if self.mailbox.has_rung() {
            self.collect_mail();
        }
        let mut news = false;
        if self.open.len() <= DIRECT_SOCKETS_MAX {
            // Backwards, since a loss removes its entry.
            for at in (0..self.open.len()).rev() {
                news |= self.receive(self.open[at], inbox);
            }
        } else {
            news = self.receive_from_ready(inbox);
        }
        while let Some((peer, cause)) = self.losses.pop() {
            inbox.lost(peer, cause);
            news = true;
        }
        news
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        for link in &self.links {
            if let Link::Open { socket, .. } = link {
                transfer::discard_unread(socket);
            }
        }
    }
}

/// Accepts and dials until the fabric drops its end of `requests`.
async fn connect(
    connector: Arc<Connector>,
    listener: tokio::net::TcpListener,
    mut requests: mpsc::UnboundedReceiver<DialRequest>,
) {
    let mut tasks = JoinSet::new();
    tasks.spawn(task(accept::serve(connector.clone(), listener)));
    while let Some((peer, addresses)) = requests.recv().await {
        while tasks.try_join_next().is_some() {}
        tasks.spawn(task(dial::reach(connector.clone(), peer, addresses)));
    }
}

/// Puts `listener` in the helper's reactor.
pub(crate) fn answering(
    listener: TcpListener,
    helper: &Handle,
) -> io::Result<tokio::net::TcpListener> {
    // The whole job may dial at once, and a call that overflows the backlog waits a second.
    crate::sys::tcp::lengthen_backlog(&listener)?;
    listener.set_nonblocking(true)?;
    let _reactor = helper.enter();
    tokio::net::TcpListener::from_std(listener)
}

fn token(peer: Peer) -> u64 {
    peer.index() as u64
}

/// The identity, then the socket addresses as words of text.
fn encode_address(identity: Identity, addresses: &[SocketAddr]) -> Vec<u8> {
    let words: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
    [identity.encode(), words.join(" ").into_bytes()].concat()
}

fn decode_address(bytes: &[u8]) -> Option<DialRequest> {
    let (identity, words) = Identity::decode(bytes)?;
    let addresses = str::from_utf8(words).ok()?.split_terminator(' ').map(|word| word.parse().ok());
    Some((identity, addresses.collect::<Option<_>>()?))
}
