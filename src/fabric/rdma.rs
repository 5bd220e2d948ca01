//! Writes that a network makes from one rank's buffer into another's, while both do other things.
//!
//! Rule: memory that is exposed, or written from, stays valid until its key is closed. Meanwhile its
//! owner does not write a source, and touches only the parts of a sink that the peer does not write.
#![allow(unsafe_code)]

use super::peer::Peer;
use super::remote::RemoteKey;

/// A region as its owner's network card knows it, which checks every write against its bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) address: u64,
    pub(crate) key: u64,
}

pub(crate) trait Rdma: Send + Sync {
    fn reaches(&self, peer: Peer) -> bool;

    /// Lets `peer` write `memory`. Returns `None` if that cannot be registered.
    ///
    /// # Safety
    /// The rule.
    unsafe fn expose(&self, peer: Peer, memory: *mut [u8]) -> Option<(RemoteKey, Target)>;

    /// The peer has said that it writes an exposed region no more, so closing need not ask it.
    fn seal(&self, key: RemoteKey);

    /// Starts to write `memory` to the front of a peer's region, and gives the write a key of its own.
    /// Returns `None` if it cannot be registered, or the region is closed.
    ///
    /// # Safety
    /// The rule.
    unsafe fn write(&self, to: (Peer, RemoteKey, Target), memory: *const [u8])
    -> Option<RemoteKey>;

    /// A write that is over, and how many bytes from its front arrive before any frame that follows.
    /// That is fewer than all if either side has closed.
    fn take_written(&self) -> Option<(RemoteKey, usize)>;

    /// Ends all access to a region or a write's memory, waiting at most for the chunks under way and
    /// for the peer's transport to answer. It never waits for the peer's program.
    fn close(&self, key: RemoteKey);
}
