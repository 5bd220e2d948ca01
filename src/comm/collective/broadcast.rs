//! Barrier and broadcast.

use super::Intent;
use crate::data::{BytesMut, Element};
use crate::p2p::round::{Kind, Round};
use crate::{Comm, Request, Result, collective};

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
        self.collective(Intent::moving::<u8>(Kind::Barrier), async |round| {
            collective::barrier(round).await
        })
    }

    /// Starts a [`barrier`](Self::barrier). The request completes once every rank has started it.
    #[track_caller]
    pub fn ibarrier(&self) -> Result<Request<()>> {
        let intent = Intent::moving::<u8>(Kind::Barrier);
        self.start_collective(intent, |call| async move { collective::barrier(call.round()).await })
    }

    /// Copies the root's `values` over every other rank's, which must be as long.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// let mut shape = if world.rank() == 0 { [640, 480] } else { [0; 2] };
    /// world.broadcast(0, &mut shape)?;
    /// assert_eq!(shape, [640, 480]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast<T: Element>(&self, root: usize, values: &mut [T]) -> Result<()> {
        let intent = Intent::moving::<T>(Kind::Broadcast).root(root);
        self.collective(intent, async |round| broadcast(round, root, values).await)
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
    pub fn broadcast_vec<T: Element>(&self, root: usize, values: &mut Vec<T>) -> Result<()> {
        self.collective(Intent::moving::<T>(Kind::BroadcastVec).root(root), async |round| {
            values.resize(broadcast_count(round, root, values.len()).await?, T::zeroed());
            broadcast(round, root, values).await
        })
    }

    /// Starts a [`broadcast`](Self::broadcast). The request gives `values` back, holding the root's.
    #[track_caller]
    pub fn ibroadcast<T: Element>(
        &self,
        root: usize,
        mut values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let intent = Intent::moving::<T>(Kind::Broadcast).root(root);
        self.start_collective(intent, |call| async move {
            broadcast(call.round(), root, &mut values).await?;
            Ok(values)
        })
    }
}

async fn broadcast<T: Element>(round: Round<'_>, root: usize, values: &mut [T]) -> Result<()> {
    let mut buffer = BytesMut::new(values);
    collective::broadcast(round, root, &mut buffer).await?;
    buffer.finish()
}

/// The root's `count`.
pub(super) async fn broadcast_count(
    round: Round<'_>,
    root: usize,
    mut count: usize,
) -> Result<usize> {
    collective::broadcast(round, root, bytemuck::bytes_of_mut(&mut count)).await?;
    Ok(count)
}
