//! Transfers that a network makes between two ranks' memory, while both do other things.
//!
//! Rule: memory that is exposed, published or transferred stays valid until its key is closed.
//! Meanwhile its owner does not write a source, and touches only the parts of a sink that the network
//! does not write. A window's part is kept by the window's own rules.
#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};

use super::peer::Peer;
use super::remote::RemoteKey;
use crate::sys::ofi::{Atomic, Motion};

/// A region as its owner's network card knows it, which checks every access against its bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Target {
    pub(crate) address: u64,
    pub(crate) key: u64,
}

/// What windows leave to the network, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Offload {
    Nothing,
    Copies,
    /// It can at least read, write and swap unsigned numbers of 1, 2, 4 and 8 bytes atomically.
    Atomics,
}

pub(crate) trait Rdma: Send + Sync {
    /// Whether it carries the messages for `peer`.
    fn reaches(&self, peer: Peer) -> bool;

    /// What it can do to `peer`'s windows. It serves this rank and its neighbors only with atomics.
    fn offload(&self, peer: Peer) -> Offload;

    fn has_atomic(&self, atomic: Atomic) -> bool;

    /// Lets whoever has the target read and write `memory`. Returns `None` if that cannot be
    /// registered. Closing its key asks nobody.
    ///
    /// # Safety
    /// The rule.
    unsafe fn publish(&self, memory: *mut [u8]) -> Option<(RemoteKey, Target)>;

    /// Starts `motion` between `memory` and a published region, and gives the transfer a key of its
    /// own. An atomic's earlier values replace its operands.
    ///
    /// # Safety
    /// The rule. `memory` is writable if anything comes back.
    unsafe fn access(&self, to: (Peer, Target), motion: Motion, memory: *mut [u8]) -> RemoteKey;

    /// Lets `peer` write `memory`. Returns `None` if that cannot be registered.
    ///
    /// # Safety
    /// The rule.
    unsafe fn expose(&self, peer: Peer, memory: *mut [u8]) -> Option<(RemoteKey, Target)>;

    /// The peer has said that it writes an exposed region no more, so closing need not ask it.
    fn seal(&self, key: RemoteKey);

    /// Starts to write `memory` to the front of a peer's region, and gives the write a key of its own.
    /// Returns `None` if the region is closed.
    ///
    /// # Safety
    /// The rule.
    unsafe fn write(&self, to: (Peer, RemoteKey, Target), memory: *const [u8])
    -> Option<RemoteKey>;

    /// A transfer that is over, and how many bytes from its front arrive before any frame that follows.
    /// That is fewer than all if either side has closed, or the peer is lost.
    fn take_ended(&self) -> Option<(RemoteKey, usize)>;

    /// Ends all access to a region or a transfer's memory, waiting at most for the chunks under way and
    /// for the peer's transport to answer. It never waits for the peer's program.
    fn close(&self, key: RemoteKey);
}
