//! Picks the fabric for each peer, and polls them all.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;

use rmpi_launch::diagnosis::Flow;

use super::shm::{Loans, Shm};
use super::{Fabric, Inbox, Peer};

/// While shared memory is busy, the networks get one poll in this many: each costs a system call.
const POLLS_PER_NETWORK_POLL: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// The rank itself, or a peer that no fabric reaches.
    None,
    /// With the peer's index within the node.
    Shm(u32),
    /// With the index of the fabric.
    Network(u32),
}

/// An inbox that can take a record of shared memory in one go.
pub(crate) trait RecordInbox: Inbox {
    /// As delivering `head` and then `piece`.
    fn deliver_record(&mut self, peer: Peer, head: &[u8], piece: &[u8]);
}

#[derive(Default)]
pub(crate) struct Router {
    shm: Option<Shm>,
    networks: Vec<Box<dyn Fabric>>,
    routes: Vec<Route>,
    /// By peer, through networks only: a deadlock needs every such byte to have arrived.
    traffic: Vec<Flow>,
    network_polls_skipped: u32,
}

impl Router {
    /// Routes `peers`, the node's ranks in order, through `shm`.
    pub(crate) fn with_shm(mut shm: Shm, me: Peer, peers: &[Peer]) -> io::Result<Self> {
        let mut router = Self::default();
        for (index, &peer) in peers.iter().enumerate().filter(|&(_, &peer)| peer != me) {
            shm.add_peer(peer, &Shm::address_of(index))?;
            router.set_route(peer, Route::Shm(index as u32));
        }
        router.shm = Some(shm);
        Ok(router)
    }

    /// Returns the index that [`add_peer`](Self::add_peer) takes.
    pub(crate) fn add_network(&mut self, fabric: Box<dyn Fabric>) -> usize {
        self.networks.push(fabric);
        self.networks.len() - 1
    }

    pub(crate) fn add_peer(
        &mut self,
        peer: Peer,
        network: usize,
        address: &[u8],
    ) -> io::Result<()> {
        self.networks[network].add_peer(peer, address)?;
        self.set_route(peer, Route::Network(network as u32));
        Ok(())
    }

    fn set_route(&mut self, peer: Peer, route: Route) {
        if self.routes.len() <= peer.index() {
            self.routes.resize(peer.index() + 1, Route::None);
            self.traffic.resize(peer.index() + 1, Flow::default());
        }
        self.routes[peer.index()] = route;
    }

    #[inline(always)]
    pub(crate) fn route(&self, peer: Peer) -> Route {
        self.routes.get(peer.index()).copied().unwrap_or(Route::None)
    }

    /// `None` if no fabric reaches `peer`.
    pub(crate) fn fabric_name(&self, peer: Peer) -> Option<&'static str> {
        match self.route(peer) {
            Route::None => None,
            Route::Shm(_) => self.shm.as_ref().map(Shm::name),
            Route::Network(index) => Some(self.networks[index as usize].name()),
        }
    }

    /// The fabric and `peer`'s index within the node, if that is its route.
    #[inline(always)]
    pub(crate) fn shm_to(&mut self, peer: Peer) -> Option<(&mut Shm, usize)> {
        match (self.route(peer), &mut self.shm) {
            (Route::Shm(index), Some(shm)) => Some((shm, index as usize)),
            _ => None,
        }
    }

    pub(crate) fn traffic(&self) -> &[Flow] {
        &self.traffic
    }

    /// Make it once.
    pub(crate) fn loans(&self) -> Option<Loans> {
        self.shm.as_ref().map(Shm::loans)
    }

    /// [`send`](Self::send) for one frame.
    #[inline(always)]
    pub(crate) fn send_frame(
        &mut self,
        peer: Peer,
        header: &[u8],
        payload: &[u8],
    ) -> io::Result<usize> {
        match self.shm_to(peer) {
            Some((shm, index)) => Ok(shm.write(index, header, payload)),
            None => self.send(peer, &[IoSlice::new(header), IoSlice::new(payload)]),
        }
    }

    pub(crate) fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let fabric: &mut dyn Fabric = match (self.route(peer), &mut self.shm) {
            (Route::Shm(_), Some(shm)) => shm,
            (Route::Network(index), _) => &mut *self.networks[index as usize],
            _ => return Err(io::Error::other("no fabric reaches it")),
        };
        let taken = fabric.send(peer, parts)?;
        if taken > parts.iter().map(|part| part.len()).sum() {
            return Err(io::Error::other(format!(
                "the {} fabric took more bytes than it was given",
                fabric.name()
            )));
        }
        if let Route::Network(_) = self.route(peer) {
            self.traffic[peer.index()].sent += taken as u64;
        }
        Ok(taken)
    }

    /// Returns whether anything arrived. If not, every fabric was asked.
    #[inline(always)]
    pub(crate) fn poll(&mut self, inbox: &mut impl RecordInbox) -> bool {
        let moved = match &mut self.shm {
            Some(shm) => shm.read(
                #[inline(always)]
                |peer, head, piece| inbox.deliver_record(peer, head, piece),
            ),
            None => false,
        };
        if self.networks.is_empty() {
            return moved;
        }
        if moved && self.network_polls_skipped < POLLS_PER_NETWORK_POLL {
            self.network_polls_skipped += 1;
            return true;
        }
        self.poll_networks(inbox) || moved
    }

    fn poll_networks(&mut self, inbox: &mut dyn Inbox) -> bool {
        self.network_polls_skipped = 0;
        let mut moved = false;
        for (index, fabric) in self.networks.iter_mut().enumerate() {
            moved |= fabric.poll(&mut OwnPeers {
                inbox,
                routes: &self.routes,
                traffic: &mut self.traffic,
                route: Route::Network(index as u32),
            });
        }
        moved
    }

    fn fabrics(&mut self) -> impl Iterator<Item = &mut dyn Fabric> {
        let shm = self.shm.iter_mut().map(|shm| shm as &mut dyn Fabric);
        shm.chain(self.networks.iter_mut().map(|fabric| &mut **fabric))
    }

    pub(crate) fn fabric_count(&self) -> usize {
        usize::from(self.shm.is_some()) + self.networks.len()
    }

    /// Duplicates, which can be slept on while other threads use the fabrics.
    pub(crate) fn descriptors(&mut self) -> io::Result<Vec<OwnedFd>> {
        self.fabrics().map(|fabric| fabric.descriptor().try_clone_to_owned()).collect()
    }

    /// Returns whether the rank may sleep. Either way, [`unpark`](Self::unpark) must follow.
    pub(crate) fn prepare_to_park(&mut self) -> bool {
        self.fabrics().map(|fabric| fabric.prepare_to_park()).filter(|quiet| !quiet).count() == 0
    }

    pub(crate) fn unpark(&mut self) {
        self.fabrics().for_each(|fabric| fabric.unpark());
    }
}

/// Keeps a fabric from speaking for peers that are not its own.
struct OwnPeers<'a> {
    inbox: &'a mut dyn Inbox,
    routes: &'a [Route],
    traffic: &'a mut [Flow],
    route: Route,
}

impl OwnPeers<'_> {
    fn owns(&self, peer: Peer) -> bool {
        self.routes.get(peer.index()) == Some(&self.route)
    }
}

impl Inbox for OwnPeers<'_> {
    fn deliver(&mut self, peer: Peer, bytes: &[u8]) {
        if self.owns(peer) {
            self.traffic[peer.index()].received += bytes.len() as u64;
            self.inbox.deliver(peer, bytes);
        }
    }

    fn lend(&mut self, peer: Peer) -> &mut [u8] {
        if self.owns(peer) { self.inbox.lend(peer) } else { &mut [] }
    }

    fn filled(&mut self, peer: Peer, count: usize) {
        if self.owns(peer) {
            let flow = &mut self.traffic[peer.index()];
            flow.received = flow.received.wrapping_add(count as u64);
            self.inbox.filled(peer, count);
        }
    }

    fn lost(&mut self, peer: Peer, cause: io::Error) {
        if self.owns(peer) {
            self.inbox.lost(peer, cause);
        }
    }
}
