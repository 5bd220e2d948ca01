//! Makes a transport of a [`Fabric`], and trusts nothing that it says.

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;

use rmpi_launch::diagnosis::Flow;

use super::peer::Peer;
use super::stream::{Fabric, Inbox};
use super::transport::{Capabilities, Handle, Receiver, Transport};
use crate::tuning::Tuning;

/// A peer's handle is its index.
pub(super) struct Adapter {
    fabric: Box<dyn Fabric>,
    /// By peer, and `None` for those that the fabric does not serve.
    traffic: Vec<Option<Flow>>,
}

impl Adapter {
    pub(super) fn new(fabric: Box<dyn Fabric>) -> Self {
        Self { fabric, traffic: Vec::new() }
    }
}

impl Transport for Adapter {
    fn name(&self) -> &'static str {
        self.fabric.name()
    }

    fn capabilities(&self) -> Capabilities {
        let eager_bytes_max = Tuning::get().network_eager_bytes_max;
        Capabilities { eager_bytes_max, gains_by_coalescing: true, writes_in_place: false }
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<Handle> {
        self.fabric.add_peer(peer, address)?;
        self.traffic.resize(self.traffic.len().max(peer.index() + 1), None);
        self.traffic[peer.index()].get_or_insert_default();
        Ok(Handle(peer.index() as u32))
    }

    fn send(&mut self, Handle(index): Handle, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let taken = self.fabric.send(Peer::new(index as usize), parts)?;
        if taken > parts.iter().map(|part| part.len()).sum() {
            let name = self.name();
            return Err(io::Error::other(format!(
                "the {name} fabric took more bytes than it was given"
            )));
        }
        self.traffic[index as usize].get_or_insert_default().sent += taken as u64;
        Ok(taken)
    }

    fn poll(&mut self, receiver: &mut impl Receiver) -> bool {
        self.fabric.poll(&mut OwnPeers { inbox: receiver.inbox(), traffic: &mut self.traffic })
    }

    fn traffic(&self, Handle(index): Handle) -> Flow {
        self.traffic[index as usize].unwrap_or_default()
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.fabric.descriptor()
    }

    fn prepare_to_park(&mut self) -> bool {
        self.fabric.prepare_to_park()
    }

    fn unpark(&mut self) {
        self.fabric.unpark();
    }
}

/// Keeps a fabric from speaking for peers that are not its own.
struct OwnPeers<'a> {
    inbox: &'a mut dyn Inbox,
    traffic: &'a mut [Option<Flow>],
}

impl OwnPeers<'_> {
    /// Counts `bytes` as received, and returns whether `peer` is the fabric's.
    fn admits(&mut self, peer: Peer, bytes: usize) -> bool {
        let Some(Some(flow)) = self.traffic.get_mut(peer.index()) else { return false };
        flow.received = flow.received.wrapping_add(bytes as u64);
        true
    }
}

impl Inbox for OwnPeers<'_> {
    fn deliver(&mut self, peer: Peer, bytes: &[u8]) {
        if self.admits(peer, bytes.len()) {
            self.inbox.deliver(peer, bytes);
        }
    }

    fn lend(&mut self, peer: Peer) -> &mut [u8] {
        if self.admits(peer, 0) { self.inbox.lend(peer) } else { &mut [] }
    }

    fn filled(&mut self, peer: Peer, count: usize) {
        if self.admits(peer, count) {
            self.inbox.filled(peer, count);
        }
    }

    fn lost(&mut self, peer: Peer, cause: io::Error) {
        if self.admits(peer, 0) {
            self.inbox.lost(peer, cause);
        }
    }
}
