//! Picks the transport for each peer, and polls them all. This is all that the engine sees of them.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rmpi_launch::diagnosis::Flow;

use super::adapter::Adapter;
use super::network::Network;
use super::ofi::Ofi;
use super::peer::Peer;
use super::rdma::Rdma;
use super::remote::RemoteMemory;
use super::shm::Shm;
use super::stream::Fabric;
use super::transport::{Body, Capabilities, Handle, Receiver, Transport};

/// While shared memory is busy, the networks get one poll in this many: each costs a system call.
const POLLS_PER_NETWORK_POLL: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    /// The rank itself, or a peer that no transport reaches.
    None,
    Shm(Handle),
    /// With the index of the network.
    Network(u32, Handle),
}

/// Makes `$call` on the transport to `$peer`, or else gives `$unrouted`. A `match` rather than a trait
/// object, so that shared memory's short paths inline into the engine.
macro_rules! on_route {
    ($router:ident, $peer:expr, $($mutable:ident)? |$transport:ident, $handle:pat_param| $call:expr, $unrouted:expr) => {
        match ($router.route($peer), &$($mutable)? $router.shm) {
            (Route::Shm($handle), Some($transport)) => $call,
            (Route::Network(index, $handle), _) => {
                let $transport = &$($mutable)? $router.networks[index as usize];
                $call
            }
            _ => $unrouted,
        }
    };
}

/// Iterates over what `$call` gives on each transport.
macro_rules! on_each {
    ($router:ident.$iter:ident(), |$transport:ident| $call:expr) => {
        $router
            .shm
            .$iter()
            .map(|$transport| $call)
            .chain($router.networks.$iter().map(|$transport| $call))
    };
}

/// Hears of a broken connection, under the engine's lock. Returns whether word will come of what has
/// become of the peer.
pub(crate) type Referee = Arc<dyn Fn(Peer, &io::Error) -> bool + Send + Sync>;

#[derive(Default)]
pub(crate) struct Router {
    shm: Option<Shm>,
    networks: Vec<Network>,
    /// By peer.
    routes: Vec<Route>,
    network_polls_skipped: u32,
    referee: Option<Referee>,
}

impl Router {
    /// Routes `peers`, the node's ranks in order, through `shm`.
    pub(crate) fn with_shm(mut shm: Shm, me: Peer, peers: &[Peer]) -> io::Result<Self> {
        let mut router = Self::default();
        for (local_rank, &peer) in peers.iter().enumerate().filter(|&(_, &peer)| peer != me) {
            let handle = shm.add_peer(peer, &Shm::address_of(local_rank))?;
            router.set_route(peer, Route::Shm(handle));
        }
        router.shm = Some(shm);
        Ok(router)
    }

    /// Says that ranks share cores.
    pub(crate) fn expect_crowding(&mut self) {
        self.shm.iter_mut().for_each(Shm::expect_crowding);
    }

    /// Says whether a thread is in a wait, for [`RemoteMemory::is_attended`].
    #[inline]
    pub(crate) fn set_waiting(&self, is_waiting: bool) {
        self.shm.iter().for_each(|shm| shm.set_waiting(is_waiting));
    }

    /// Returns the index that [`add_peer`](Self::add_peer) takes.
    pub(crate) fn add_network(&mut self, fabric: Box<dyn Fabric>) -> usize {
        self.networks.push(Network::Stream(Adapter::new(fabric)));
        self.networks.len() - 1
    }

    /// Likewise. It comes before the engine is made.
    pub(crate) fn add_ofi(&mut self, ofi: Ofi) -> usize {
        self.networks.push(Network::Ofi(ofi));
        self.networks.len() - 1
    }

    /// A peer that has no route, or is re-added to the network that it had.
    pub(crate) fn add_peer(
        &mut self,
        peer: Peer,
        network: usize,
        address: &[u8],
    ) -> io::Result<()> {
        let handle = self.networks[network].add_peer(peer, address)?;
        self.set_route(peer, Route::Network(network as u32, handle));
        Ok(())
    }

    fn set_route(&mut self, peer: Peer, route: Route) {
        self.routes.resize(self.routes.len().max(peer.index() + 1), Route::None);
        self.routes[peer.index()] = route;
    }

    #[inline]
    fn route(&self, peer: Peer) -> Route {
        self.routes.get(peer.index()).copied().unwrap_or(Route::None)
    }

    /// The peers that shared memory reaches, ascending.
    pub(crate) fn neighbors(&self) -> Vec<Peer> {
        let peers = (0..self.routes.len()).map(Peer::new);
        peers.filter(|&peer| matches!(self.route(peer), Route::Shm(_))).collect()
    }

    pub(crate) fn reaches(&self, peer: Peer) -> bool {
        self.route(peer) != Route::None
    }

    pub(crate) fn transport_name(&self, peer: Peer) -> Option<&'static str> {
        on_route!(self, peer, |transport, _| Some(transport.name()), None)
    }

    #[inline]
    pub(crate) fn capabilities(&self, peer: Peer) -> Capabilities {
        on_route!(self, peer, |transport, _| transport.capabilities(), Capabilities::default())
    }

    /// By peer.
    pub(crate) fn traffic(&self) -> Vec<Flow> {
        let with = |peer| {
            on_route!(self, peer, |transport, with| transport.traffic(with), Flow::default())
        };
        (0..self.routes.len()).map(Peer::new).map(with).collect()
    }

    /// Each covers the peers that its transport had at the first call.
    pub(crate) fn remote_memories(&self) -> Vec<Arc<dyn RemoteMemory>> {
        on_each!(self.iter(), |transport| transport.remote_memory()).flatten().collect()
    }

    pub(crate) fn rdma(&self) -> Option<Arc<dyn Rdma>> {
        self.networks.iter().find_map(Transport::rdma)
    }

    pub(crate) fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let unrouted = || Err(io::Error::other("no fabric reaches it"));
        let sent = on_route!(self, peer, mut |transport, to| transport.send(to, parts), unrouted());
        match (sent, &self.referee) {
            (Err(cause), Some(referee)) if referee(peer, &cause) => Ok(0),
            (sent, _) => sent,
        }
    }

    /// From now on, a send that fails takes nothing instead if `referee` takes the matter on.
    pub(crate) fn refer_to(&mut self, referee: Referee) {
        self.referee = Some(referee);
    }

    pub(crate) fn abandon(&mut self, dead: Peer) {
        on_route!(self, dead, mut |transport, handle| transport.abandon(handle), ())
    }

    #[inline(always)]
    pub(crate) fn send_inline(&mut self, peer: Peer, header: &[u8], payload: &[u8]) -> bool {
        on_route!(self, peer, mut |transport, to| transport.send_inline(to, header, payload), false)
    }

    pub(crate) fn send_in_place(&mut self, peer: Peer, header: &[u8], body: Body<'_>) -> usize {
        on_route!(self, peer, mut |transport, to| transport.send_in_place(to, header, body), 0)
    }

    #[inline(always)]
    pub(crate) fn poll_peer(
        &mut self,
        peer: Peer,
        looks: usize,
        bytes_max: usize,
        deliver: impl FnMut(&[u8], &[u8]),
    ) {
        on_route!(self, peer, mut |transport, from| transport.poll_peer(from, looks, bytes_max, deliver), ())
    }

    /// Returns whether anything arrived. If not, every transport was asked.
    #[inline(always)]
    pub(crate) fn poll(&mut self, receiver: &mut impl Receiver) -> bool {
        let mut moved = match &mut self.shm {
            Some(shm) => shm.poll(receiver),
            None => false,
        };
        if self.networks.is_empty() {
            return moved;
        }
        if moved && self.network_polls_skipped < POLLS_PER_NETWORK_POLL {
            self.network_polls_skipped += 1;
            return true;
        }
        self.network_polls_skipped = 0;
        for network in &mut self.networks {
            moved |= network.poll(receiver);
        }
        moved
    }

    pub(crate) fn transport_count(&self) -> usize {
        usize::from(self.shm.is_some()) + self.networks.len()
    }

    /// Duplicates, which can be slept on while other threads use the transports.
    pub(crate) fn descriptors(&self) -> io::Result<Vec<OwnedFd>> {
        on_each!(self.iter(), |transport| transport.descriptor().try_clone_to_owned()).collect()
    }

    /// Returns whether the rank may sleep. Either way, [`unpark`](Self::unpark) must follow.
    pub(crate) fn prepare_to_park(&mut self) -> bool {
        let answers = on_each!(self.iter_mut(), |transport| transport.prepare_to_park());
        answers.filter(|may_sleep| !may_sleep).count() == 0
    }

    pub(crate) fn unpark(&mut self) {
        on_each!(self.iter_mut(), |transport| transport.unpark()).for_each(drop);
    }

    pub(crate) fn shut_down(&mut self) {
        self.networks.iter_mut().for_each(Transport::shut_down);
    }
}
