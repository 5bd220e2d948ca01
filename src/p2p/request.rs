//! Operations that outlast the call that posted them.

use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use super::borrow::Flight;
use super::endpoint::Destination;
use super::failed::{Failed, dropping_buffer};
use super::group::{Standing, Visit, Wait};
use super::{Endpoint, Source, Status, Tag};
use crate::Result;
use crate::data::{Buffer, BufferMut, OwnedBuffer};
use crate::engine::{Mode, OpId, Runtime};

/// An operation under way, which gives a `T` when it is done.
///
/// It was posted when it was made, and moves on while the program computes. Finish it with
/// [`wait`](Self::wait), [`test`](Self::test) or `.await`, on any executor; `&mut request` is a
/// future too, and loses nothing if `select!` drops it. [`wait_all`](crate::wait_all),
/// [`wait_any`](crate::wait_any) and [`wait_some`](crate::wait_some) take several, and a
/// [`Wait`](crate::Wait) takes those of different types.
///
/// Dropping a request lets a send or a collective finish, and cancels a receive. A receive that had
/// its match loses the message, with a warning. A [`Scope`](crate::Scope)'s request may be dropped
/// freely: the scope waits for it.
///
/// ```
/// rmpi::local(2, |world| {
///     let other = 1 - world.rank();
///     let incoming = world.irecv(other, 0, vec![0.0; 3])?;
///     let outgoing = world.isend(other, 0, vec![world.rank() as f64; 3])?;
///     let (values, status) = incoming.wait()?;
///     assert_eq!((values, status.source), (vec![other as f64; 3], Some(other)));
///     let _reusable: Vec<f64> = outgoing.wait()?;
///     Ok(())
/// })?;
/// # Ok::<(), rmpi::Error>(())
/// ```
pub struct Request<T>(pub(super) Flight<T>);

/// What [`Request::cancel`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Cancelled<B> {
    /// The receive had no match, and never will. Its buffer is untouched. That is `None` only for
    /// [`irecv_object`](crate::Comm::irecv_object), which has no buffer.
    Withdrawn(Option<B>),
    /// It was too late, so here is the message.
    Received(B, Status),
}

impl<T> Request<T> {
    /// One that is done already.
    pub(crate) fn ready(value: T) -> Self {
        Self(Flight::ready(value))
    }

    /// For a task of the engine's whose output is a `T`.
    pub(crate) fn of_collective(runtime: &Arc<Runtime>, id: OpId) -> Self
    where
        T: 'static,
    {
        Self(Flight::of_task(runtime, id))
    }

    /// Blocks until the operation is done.
    #[track_caller]
    pub fn wait(mut self) -> Result<T> {
        dropping_buffer(self.0.wait(Location::caller()))
    }

    /// As [`wait`](Self::wait), but a failure hands the buffer back. That spends the request.
    #[track_caller]
    pub fn wait_or_reclaim(&mut self) -> Result<T, Failed<T>> {
        self.0.wait(Location::caller()).map_err(Failed::at(0))
    }

    /// Waits for `limit` at most. Then it fails with [`Timeout`](crate::Error::Timeout), and the request goes on.
    /// Any other outcome spends it.
    #[track_caller]
    pub fn wait_timeout(&mut self, limit: Duration) -> Result<T> {
        Wait::on(&*self).timeout(limit).any()?;
        dropping_buffer(self.0.wait(Location::caller()))
    }

    /// Gives the result if the operation is done, without blocking. That spends the request.
    pub fn test(&mut self) -> Result<Option<T>> {
        self.0.test().map(dropping_buffer).transpose()
    }
}

impl<T> Request<T> {
    /// Leaves a collective that has just begun in the engine, for the caller to collect.
    pub(crate) fn into_operation(self) -> OpId {
        self.0.into_task()
    }
}

impl<B> Request<(B, Status)> {
    /// Cancels a receive and gives its buffer back. If a message has matched it already, this waits
    /// for the message instead, so that none is lost.
    #[track_caller]
    pub fn cancel(mut self) -> Result<Cancelled<B>> {
        match self.0.withdraw() {
            Some(output) => Ok(Cancelled::Withdrawn(output.map(|(buffer, _)| buffer))),
            None => self.wait().map(|(buffer, status)| Cancelled::Received(buffer, status)),
        }
    }
}

impl<T> Visit for Request<T> {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(Standing<'a>)) {
        visit(Standing::of(&self.0));
    }
}

impl<T> Unpin for Request<T> {}

impl<T> Future for Request<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<T>> {
        self.0.poll(context.waker()).map(dropping_buffer)
    }
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("is_spent", &self.0.is_spent()).finish_non_exhaustive()
    }
}

impl Endpoint<'_> {
    pub(crate) fn start_send<B: Buffer + OwnedBuffer>(
        self,
        rank: Option<usize>,
        tag: u32,
        buffer: B,
        mode: Mode,
    ) -> Result<Request<B>> {
        Flight::send(self, Destination { rank, tag, mode }, buffer).map(Request)
    }

    pub(crate) fn start_receive<B: BufferMut + OwnedBuffer>(
        self,
        from: Source,
        tag: Tag,
        buffer: B,
    ) -> Result<Request<(B, Status)>> {
        Flight::receive(self, from, tag, buffer).map(Request)
    }
}
