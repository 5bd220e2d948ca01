//! Remote memory: a rank exposes a region, and peers read or write it by its key.
//!
//! Rule: an exposed region stays valid until it is closed. Meanwhile its owner does not write a
//! region that is exposed to be read, and of one exposed to be written touches only the chunks that
//! it has taken. One that is exposed for both has rules of its own, which its peers keep too.
#![allow(unsafe_code)]

use std::num::NonZeroU64;

use super::peer::Peer;

/// Names an exposed region in frames, in place of its address. A stale or forged one names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RemoteKey(pub(super) NonZeroU64);

impl RemoteKey {
    /// In a request to send over a network, it offers to write the message by RDMA.
    pub(crate) const OFFER: Self = Self(NonZeroU64::MAX);

    pub(crate) fn encode(key: Option<Self>) -> u64 {
        key.map_or(0, |key| key.0.get())
    }

    pub(crate) fn decode(word: u64) -> Option<Self> {
        NonZeroU64::new(word).map(Self)
    }
}

/// How a read or write of one chunk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Copied {
    Done,
    /// The region is closed, or all its chunks are taken.
    Unclaimed,
    /// A chunk was taken but could not be copied, so it has to travel in frames.
    Refused,
}

/// What peers may do to an exposed region.
#[derive(Clone, Copy)]
pub(crate) enum Grant {
    Read,
    /// In at most so many goes.
    Write {
        chunks: u32,
    },
    /// Peers [find](RemoteMemory::find) it by its name, which the rank gives to no other.
    Both {
        name: u64,
    },
}

pub(crate) trait RemoteMemory: Send + Sync {
    /// Whether reads and writes between this rank and `peer` may work.
    fn reaches(&self, peer: Peer) -> bool;

    /// Whether `peer` is polling just now, and so has nothing better to do than its half of a
    /// transfer in frames.
    fn is_attended(&self, peer: Peer) -> bool;

    /// Lets peers at `memory`. Returns `None` if too much is exposed.
    ///
    /// # Safety
    /// The rule, until [`close`](Self::close).
    unsafe fn expose(&self, memory: *mut [u8], grant: Grant) -> Option<RemoteKey>;

    /// The region that `peer` has exposed under `name`.
    fn find(&self, peer: Peer, name: u64) -> Option<RemoteKey>;

    /// Takes one chunk of this rank's region away from the peer, if any is left.
    fn take_chunk(&self, key: RemoteKey) -> bool;

    /// Takes all the chunks that the peer has not, and returns their number.
    fn take_rest(&self, key: RemoteKey) -> u32;

    /// Ends all access, waiting at most for the chunks under way.
    ///
    /// # Safety
    /// `key` came from [`expose`](Self::expose), and is closed once.
    unsafe fn close(&self, key: RemoteKey);

    /// Fills `into` from `offset` in a region of `peer`'s.
    fn read(&self, peer: Peer, key: RemoteKey, offset: usize, into: &mut [u8]) -> Copied;

    /// Writes `from` at `offset` in a region of `peer`'s.
    fn write(&self, peer: Peer, key: RemoteKey, offset: usize, from: &[u8]) -> Copied;
}
