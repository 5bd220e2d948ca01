//! The public trait by which a program brings its own network.

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;

use super::peer::Peer;

/// Moves bytes between this rank and its peers, in order and without blocking.
///
/// The engine calls a fabric from one thread at a time, while it holds its lock: no method may wait
/// or call back into rmpi. A faulty fabric can garble messages or end the job, but it cannot
/// corrupt memory. [`conformance::check`](super::conformance::check) tests the rest of what it
/// promises.
pub trait Fabric: Send + 'static {
    /// A short name for messages, such as `tcp`.
    fn name(&self) -> &'static str;

    /// What another rank's fabric needs to reach this one. It travels unencrypted.
    fn address(&self) -> Vec<u8>;

    /// Introduces `peer`, whose own fabric gave `address`. It comes before any send to that peer,
    /// and should be cheap: most pairs of ranks never talk.
    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<()>;

    /// Takes as many bytes from the front of `parts` as there is room for, and returns their
    /// number. Bytes that were taken must reach the peer with no further call on this fabric.
    ///
    /// After a short count, [`descriptor`](Self::descriptor) must become readable once there is
    /// room again. An error means that the peer is lost for good.
    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Hands bytes that have arrived to `inbox`, and returns whether there were any. It may leave
    /// some for the next call, but must not starve a peer.
    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool;

    /// The descriptor that an idle rank sleeps on; the same for the fabric's whole life. After
    /// [`prepare_to_park`](Self::prepare_to_park) it is readable if there is news: bytes, room or a
    /// lost peer. It must not stay readable once `poll` and `send` have dealt with the news.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// The rank is about to sleep. Returns `false` if there is news already. Other threads may call
    /// `send` and `poll` during the sleep.
    fn prepare_to_park(&mut self) -> bool {
        true
    }

    /// Follows [`prepare_to_park`](Self::prepare_to_park) once the rank is awake again.
    fn unpark(&mut self) {}
}

/// Where a [`Fabric`] puts what arrives. A stream may be cut into pieces anywhere.
pub trait Inbox {
    /// Takes the next bytes of `peer`'s stream.
    fn deliver(&mut self, peer: Peer, bytes: &[u8]);

    /// Lends the memory where the next bytes of `peer`'s stream belong, to save a copy. It is empty
    /// unless a payload is under way. Report what was written with [`filled`](Self::filled).
    fn lend(&mut self, peer: Peer) -> &mut [u8];

    /// The first `count` bytes of what [`lend`](Self::lend) just gave now hold the stream.
    fn filled(&mut self, peer: Peer, count: usize);

    /// `peer`'s stream has ended, or never came about.
    fn lost(&mut self, peer: Peer, cause: io::Error);
}
