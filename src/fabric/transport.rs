//! What the engine needs of any way to reach a peer. Shared memory and ofi implement it, and so
//! does the adapter around a [`Fabric`](super::Fabric).

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rmpi_launch::diagnosis::Flow;

use super::peer::Peer;
use super::rdma::Rdma;
use super::remote::RemoteMemory;
use super::stream::Inbox;
use crate::data::copy_bytes;

/// A transport's own number for a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handle(pub(super) u32);

/// What the engine plans a send by. The default is that of a peer that nothing reaches.
#[derive(Clone, Copy, Default)]
pub(crate) struct Capabilities {
    /// Up to here a message should go at once, without waiting for its receive.
    pub(crate) eager_bytes_max: usize,
    /// Each write costs a system call, so short frames gain by sharing one.
    pub(crate) gains_by_coalescing: bool,
    /// Whether it has [`send_in_place`](Transport::send_in_place).
    pub(crate) writes_in_place: bool,
}

/// What follows a header.
#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    Slice(&'a [u8]),
    /// So many bytes, and what fills a buffer with those from an offset on.
    Unpacked(usize, &'a dyn Fn(usize, &mut [u8])),
}

impl Body<'_> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Slice(all) => all.len(),
            Self::Unpacked(bytes, _) => bytes,
        }
    }

    #[inline]
    pub(super) fn copy_into(self, offset: usize, room: &mut [u8]) {
        match self {
            Self::Slice(all) => copy_bytes(room, &all[offset..][..room.len()]),
            Self::Unpacked(_, pack) => pack(offset, room),
        }
    }
}

/// Where a transport puts what arrives.
pub(crate) trait Receiver {
    /// As delivering `header` and then `payload`, but quicker if they are one whole frame. Returns
    /// `false` if the next record had better wait for the next poll.
    fn deliver_record(&mut self, peer: Peer, header: &[u8], payload: &[u8]) -> bool;

    /// For a stream that is cut anywhere.
    fn inbox(&mut self) -> &mut dyn Inbox;
}

/// An ordered stream of bytes to each peer, and maybe access to their memory. The methods that
/// [`Fabric`](super::Fabric) has too make the same promises. None waits for a peer.
pub(super) trait Transport {
    fn name(&self) -> &'static str;

    fn capabilities(&self) -> Capabilities;

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<Handle>;

    fn send(&mut self, to: Handle, parts: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Sends a whole frame or nothing of it, and returns which. It makes no system call unless the
    /// peer sleeps.
    fn send_inline(&mut self, _to: Handle, _header: &[u8], _payload: &[u8]) -> bool {
        false
    }

    /// As [`send`](Self::send), but packs `body` straight into the transport's buffers, piece by
    /// piece, while the peer reads the piece before.
    fn send_in_place(&mut self, _to: Handle, _header: &[u8], _body: Body<'_>) -> usize {
        0
    }

    /// Returns whether anything arrived.
    fn poll(&mut self, receiver: &mut impl Receiver) -> bool;

    /// Passes on the next record from one peer, if it comes within so many `looks` and looking is
    /// cheap. Its payload is expected to be at most `bytes_max`.
    fn poll_peer(
        &mut self,
        _from: Handle,
        _looks: usize,
        _bytes_max: usize,
        _deliver: impl FnMut(&[u8], &[u8]),
    ) {
    }

    /// Access to the memory of the peers that were added before the first call.
    fn remote_memory(&self) -> Option<Arc<dyn RemoteMemory>> {
        None
    }

    /// Writes into its peers' memory, with no copy.
    fn rdma(&self) -> Option<Arc<dyn Rdma>> {
        None
    }

    /// The bytes sent and received, where some can be in neither rank's memory. A deadlock is proved
    /// only once both ends' counts agree.
    fn traffic(&self, _with: Handle) -> Flow {
        Flow::default()
    }

    /// A peer has died, and the transport may let go of what it holds for that.
    fn abandon(&mut self, _dead: Handle) {}

    fn descriptor(&self) -> BorrowedFd<'_>;

    fn prepare_to_park(&mut self) -> bool;

    fn unpark(&mut self);

    /// The rank will communicate no more, and is about to close its exposed regions.
    fn shut_down(&mut self) {}
}
