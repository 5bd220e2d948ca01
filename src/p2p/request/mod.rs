//! Operations that outlast the call that posted them.
//!
//! Rules:
//! 1. A request holds its buffer in a [`Held`], and lets go of it only once the engine has:
//!    after completion, withdrawal or revocation. Forgetting a request leaks the buffer.
//! 2. Or else the buffer is borrowed by a scope, which answers for it.
#![allow(unsafe_code)]

mod held;
mod start;

use std::any::Any;
use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use self::held::{Held, Share};
pub(crate) use self::start::FromMessage;
use super::{Site, Status};
use crate::data::Labelled;
use crate::engine::{Completion, Need, OpId, Runtime, Wait};
use crate::{Error, Result};

/// An operation under way, which gives a `T` when it is done.
///
/// It was posted when it was made, and moves on while the program computes. Finish it with
/// [`wait`](Self::wait), [`test`](Self::test) or `.await`, on any executor; `&mut request` is a
/// future too, and loses nothing if `select!` drops it. [`wait_all`](crate::wait_all),
/// [`wait_any`](crate::wait_any) and [`wait_some`](crate::wait_some) take several.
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
pub struct Request<T> {
    state: State<T>,
}

/// What [`Request::cancel`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Cancelled<B> {
    /// The receive had no match, and never will. Its buffer is untouched. That is `None` only for
    /// [`irecv_object`](crate::Comm::irecv_object), which has no buffer.
    Withdrawn(Option<B>),
    /// It was too late, so here is the message.
    Received(B, Status),
}

enum State<T> {
    Ready(T),
    Flying(Flight<T>),
    Spent,
}

struct Flight<T> {
    runtime: Share,
    id: OpId,
    output: Output<T>,
    on_drop: OnDrop<T>,
}

enum Output<T> {
    Buffer(Held<T>),
    /// With the size of an element, and where in `T` the status goes.
    BufferAndStatus(Held<T>, usize, fn(&mut T) -> &mut Status),
    Built(fn(Completion) -> Result<T>),
    /// Bytes to send that the program never sees.
    Encoded(Held<Labelled>, fn() -> T),
}

impl<B> Output<(B, Status)> {
    #[inline(always)]
    fn with_status(held: Held<(B, Status)>, element_bytes: usize) -> Self {
        Self::BufferAndStatus(held, element_bytes, |output| &mut output.1)
    }
}

enum OnDrop<T> {
    LeaveToScope,
    /// With the way to give the buffer to the engine.
    FinishSend(fn(Held<T>) -> Box<dyn Any + Send>),
    CancelReceive(Site),
    FinishCollective,
}

impl<T> Request<T> {
    /// One that is done already.
    pub(crate) fn ready(value: T) -> Self {
        Self { state: State::Ready(value) }
    }

    /// For a task of the engine's whose output is a `T`.
    pub(crate) fn of_collective(runtime: &Arc<Runtime>, id: OpId) -> Self
    where
        T: 'static,
    {
        Self::flying(
            runtime,
            id,
            Output::Built(|done| Ok(done.checked()?.take_output())),
            OnDrop::FinishCollective,
        )
    }

    #[inline(always)]
    fn flying(runtime: &Arc<Runtime>, id: OpId, output: Output<T>, on_drop: OnDrop<T>) -> Self {
        let is_counted = !matches!(on_drop, OnDrop::LeaveToScope);

        let runtime = ManuallyDrop::new(if is_counted {
            runtime.clone()
        } else {
            // SAFETY: the copy is never dropped, and by rule 2 is used only while the original lives.
            unsafe { std::ptr::read(runtime) }
        });
        Self {
            state: State::Flying(Flight {
                runtime: Share { runtime, is_counted },
                id,
                output,
                on_drop,
            }),
        }
    }

    /// Blocks until the operation is done.
    #[track_caller]
    pub fn wait(mut self) -> Result<T> {
        let site = std::panic::Location::caller();
        let completion = match self.flight() {
            Some((runtime, id)) => {
                let describe = || Wait::all("wait", [Need::Operation(id)]).at(site);
                Some(runtime.enter().wait_for(describe, |engine| engine.collect(id))?)
            }
            None => None,
        };
        self.finish(completion)
    }

    /// Gives the result if the operation is done, without blocking. That spends the request.
    pub fn test(&mut self) -> Result<Option<T>> {
        let completion = match self.flight() {
            Some((runtime, id)) => match runtime.enter().test(|engine| engine.collect(id)) {
                None => return Ok(None),
                done => done,
            },
            None => None,
        };
        self.finish(completion).map(Some)
    }

    #[inline(always)]
    pub(super) fn flight(&self) -> Option<(&Arc<Runtime>, OpId)> {
        match &self.state {
            State::Flying(flight) => Some((&flight.runtime, flight.id)),
            _ => None,
        }
    }

    pub(super) fn is_spent(&self) -> bool {
        matches!(self.state, State::Spent)
    }

    /// `completion` is this request's, if it was flying.
    #[inline]
    pub(super) fn finish(&mut self, completion: Option<Completion>) -> Result<T> {
        assert_eq!(self.flight().is_some(), completion.is_some());
        match (std::mem::replace(&mut self.state, State::Spent), completion) {
            (State::Ready(value), _) => Ok(value),
            (State::Flying(flight), Some(completion)) => match flight.output {
                Output::Buffer(held) => completion.checked().map(|_| held.into_inner()),
                Output::BufferAndStatus(held, element_bytes, status_in) => {
                    let mut value = held.into_inner();
                    *status_in(&mut value) = completion.checked()?.status(element_bytes);
                    Ok(value)
                }
                Output::Built(build) => build(completion),
                Output::Encoded(_, done) => completion.checked().map(|_| done()),
            },
            _ => Err(Error::Argument("this request has given its result already".into())),
        }
    }
}

impl Request<()> {
    /// Leaves a collective that has just begun in the engine, for the caller to collect.
    pub(crate) fn into_operation(mut self) -> OpId {
        match std::mem::replace(&mut self.state, State::Spent) {
            State::Flying(Flight { id, on_drop: OnDrop::FinishCollective, .. }) => id,
            _ => unreachable!("a collective flies until it is collected"),
        }
    }
}

impl<B> Request<(B, Status)> {
    /// Cancels a receive and gives its buffer back. If a message has matched it already, this waits
    /// for the message instead, so that none is lost.
    #[track_caller]
    pub fn cancel(mut self) -> Result<Cancelled<B>> {
        if !self.flight().is_some_and(|(runtime, id)| runtime.enter().withdraw(id)) {
            return self.wait().map(|(buffer, status)| Cancelled::Received(buffer, status));
        }
        Ok(Cancelled::Withdrawn(match std::mem::replace(&mut self.state, State::Spent) {
            State::Flying(Flight { output: Output::BufferAndStatus(held, ..), .. }) => {
                Some(held.into_inner().0)
            }
            _ => None,
        }))
    }
}

impl<T> Unpin for Request<T> {}

impl<T> Future for Request<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<T>> {
        let mut completion = None;
        if let Some((runtime, id)) = self.flight() {
            let waker = context.waker().clone();
            let mut engine = runtime.enter();
            engine.drain(|engine| engine.is_done(id));
            completion = engine.collect(id);
            if completion.is_none() {
                engine.wake_when_done(id, waker);
                return Poll::Pending;
            }
        }
        Poll::Ready(self.finish(completion))
    }
}

impl<T> Drop for Request<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let State::Flying(flight) = &self.state
            && !matches!(flight.on_drop, OnDrop::LeaveToScope)
        {
            self.abandon();
        }
    }
}

impl<T> Request<T> {
    #[inline(never)]
    fn abandon(&mut self) {
        let State::Flying(Flight { runtime, id, output, on_drop }) =
            std::mem::replace(&mut self.state, State::Spent)
        else {
            return;
        };
        match (on_drop, output) {
            (OnDrop::FinishSend(to_owner), Output::Buffer(held)) => {
                runtime.enter().adopt(id, to_owner(held))
            }
            (_, Output::Encoded(held, _)) => runtime.enter().adopt(id, Box::new(held)),
            // The buffer is dropped after the revocation: rule 1.
            (on_drop, _output) => {
                let lost_message = runtime.enter().revoke(id);
                if let (OnDrop::CancelReceive(site), true, false) =
                    (on_drop, lost_message, std::thread::panicking())
                {
                    eprintln!(
                        "rmpi: warning: the receive posted at {site} was dropped after its match, so a message is lost"
                    );
                }
            }
        }
    }
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("is_spent", &self.is_spent()).finish_non_exhaustive()
    }
}
