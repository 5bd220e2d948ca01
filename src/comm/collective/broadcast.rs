//! Barrier and broadcast.

use std::convert::identity;

use super::owned::InPlace;
use crate::collective::{Intent, Sink, Source};
use crate::data::Datatype;
use crate::p2p::round::Kind;
use crate::{Comm, Request, Result};

/// # Collectives
///
/// Every rank of the communicator must make the same collective calls in the same order, with the
/// same root, operator and element type. Ranks that differ get an error that gives both sides.
///
/// Most collectives come in four forms:
///
/// | form | buffers |
/// |---|---|
/// | `gather` | returns its result |
/// | `gather_into` | writes to the caller's buffer, and allocates nothing |
/// | `gather_in_place` | has one buffer for input and output, as with `MPI_IN_PLACE` |
/// | `igather` | owns its input and returns a [`Request`] at once; matches only another nonblocking call |
///
/// These methods take slices. [`call`](crate::call) has every collective for any buffer, and on borrowed
/// memory in a scope.
///
/// A `v` in the name lets the ranks' lengths differ. Such a method finds out the lengths itself,
/// unless its form takes a range for each rank, which stands for MPI's count and displacement.
impl Comm {
    /// Returns once every rank has called it.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    ///
    /// let arrived = AtomicUsize::new(0);
    /// rmpi::local(4, |world| {
    ///     arrived.fetch_add(1, Relaxed);
    ///     world.barrier()?;
    ///     assert_eq!(arrived.load(Relaxed), 4);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        self.run(Intent::moving::<u8>(Kind::Barrier), Source::InPlace, Sink::IN_PLACE)
    }

    /// Starts a [`barrier`](Self::barrier). The request completes once every rank has started it.
    #[track_caller]
    pub fn ibarrier(&self) -> Result<Request<()>> {
        self.start(Intent::moving::<u8>(Kind::Barrier), InPlace, InPlace, None, drop)
    }

    /// Copies the root's `values` over every other rank's, which must be as long. For one number,
    /// or a view, see [`Broadcast`](crate::call::Broadcast).
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// let mut shape = if world.rank() == 0 { [640, 480] } else { [0; 2] };
    /// world.broadcast(0, &mut shape)?;
    /// assert_eq!(shape, [640, 480]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast<T: Datatype>(&self, root: usize, values: &mut [T]) -> Result<()> {
        let intent = Intent::moving::<T>(Kind::Broadcast).root(root);
        self.run(intent, Source::InPlace, Sink::of(values))
    }

    /// As [`broadcast`](Self::broadcast), for a length that only the root knows.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// let mut input = if world.rank() == 0 { b"steps = 100".to_vec() } else { Vec::new() };
    /// world.broadcast_vec(0, &mut input)?;
    /// assert_eq!(input, b"steps = 100");
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast_vec<T: Datatype>(&self, root: usize, values: &mut Vec<T>) -> Result<()> {
        let intent = Intent::moving::<T>(Kind::BroadcastVec).root(root);
        self.run(intent, Source::InPlace, Sink::vec(values))
    }

    /// Starts a [`broadcast`](Self::broadcast). The request gives `values` back, holding the root's.
    #[track_caller]
    pub fn ibroadcast<T: Datatype>(&self, root: usize, values: Vec<T>) -> Result<Request<Vec<T>>> {
        self.start(Intent::moving::<T>(Kind::Broadcast).root(root), InPlace, values, None, identity)
    }
}
