//! Operations that outlast the call that posted them.
//!
//! Rules:
//! 1. A request holds its buffer in a [`Held`], and lets go of it only once the engine has:
//!    after completion, withdrawal or revocation. Forgetting a request leaks the buffer.
//! 2. Or else the buffer is borrowed by a scope, which answers for it.
#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use super::borrowed::{Target, Wanted};
use super::{Site, Source, Status, Tag};
use crate::context::Context;
use crate::data::{Allocated, Buffer, BufferMut, ElementType, Labelled, OwnedBuffer};
use crate::engine::{Completion, Engine, ListId, Mode, Need, OpId, Runtime, Wait};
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
    /// The receive had no match, and never will. Its buffer is untouched; a receive of an object
    /// has none.
    Withdrawn(Option<B>),
    /// It was too late, so here is the message.
    Received(B, Status),
}

enum State<T> {
    Ready(T),
    Flying(Flight<T>),
    Spent,
}

/// A share of the runtime. A scope's request counts none, which spares it two locked instructions:
/// it can be used only while the scope borrows the communicator.
struct Share {
    runtime: ManuallyDrop<Arc<Runtime>>,
    is_counted: bool,
}

impl Deref for Share {
    type Target = Arc<Runtime>;

    #[inline(always)]
    fn deref(&self) -> &Arc<Runtime> {
        &self.runtime
    }
}

impl Drop for Share {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_counted {
            // SAFETY: it is a clone of its own, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.runtime) }
        }
    }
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

enum OnDrop<T> {
    LeaveToScope,
    /// With the way to give the buffer to the engine.
    FinishSend(fn(Held<T>) -> Box<dyn Any + Send>),
    CancelReceive(Site),
    FinishCollective,
}

/// A value that the engine points into. Moving a `Box` or `&mut` would claim sole access to its
/// target; moving this claims nothing.
struct Held<T>(MaybeUninit<T>);

impl<T> Held<T> {
    #[inline(always)]
    fn new(value: T) -> Self {
        Self(MaybeUninit::new(value))
    }

    /// For use before the engine has the memory.
    #[inline(always)]
    fn get(&mut self) -> &mut T {
        // SAFETY: it is initialised from `new` to the end.
        unsafe { self.0.assume_init_mut() }
    }

    #[inline(always)]
    fn into_inner(self) -> T {
        // SAFETY: it is initialised, and is not dropped again.
        unsafe { ManuallyDrop::new(self).0.assume_init_read() }
    }
}

impl<T> Drop for Held<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is initialised from `new` to the end.
        unsafe { self.0.assume_init_drop() }
    }
}

impl<T> Request<T> {
    /// One that is done already.
    pub(crate) fn ready(value: T) -> Self {
        Self { state: State::Ready(value) }
    }

    /// For a task of the engine's whose output is a `T`.
    pub(super) fn of_collective(runtime: &Arc<Runtime>, id: OpId) -> Self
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

impl Context {
    pub(crate) fn start_send<B: Buffer + OwnedBuffer>(
        &self,
        to: Option<usize>,
        tag: u32,
        buffer: B,
        mode: Mode,
        site: Site,
    ) -> Result<Request<B>> {
        // SAFETY: an owned buffer's elements are on the heap.
        unsafe {
            self.start_send_in(
                None,
                OnDrop::FinishSend(|held| Box::new(held)),
                (to, tag, mode, site),
                buffer,
            )
        }
    }

    pub(crate) fn start_receive<B: BufferMut + OwnedBuffer>(
        &self,
        from: Source,
        tag: Tag,
        buffer: B,
        site: Site,
    ) -> Result<Request<(B, Status)>> {
        // SAFETY: an owned buffer's elements are on the heap.
        unsafe { self.start_receive_in(None, (from, tag, site), buffer) }
    }

    /// # Safety
    /// The engine's `list` must be closed before the borrow ends.
    #[inline(always)]
    pub(super) unsafe fn start_scoped_send<'b, B: Buffer + ?Sized>(
        &self,
        list: ListId,
        address: (Option<usize>, u32, Mode, Site),
        buffer: &'b B,
    ) -> Result<Request<&'b B>> {
        // SAFETY: moving a reference moves no elements, and rule 2 is the caller's promise.
        unsafe { self.start_send_in(Some(list), OnDrop::LeaveToScope, address, buffer) }
    }

    /// # Safety
    /// `buffer`'s elements stay in place when it moves. With a `list`, rule 2 holds.
    #[inline(always)]
    unsafe fn start_send_in<B: Buffer>(
        &self,
        list: Option<ListId>,
        on_drop: OnDrop<B>,
        (to, tag, mode, site): (Option<usize>, u32, Mode, Site),
        buffer: B,
    ) -> Result<Request<B>> {
        let mut held = Held::new(buffer);
        // SAFETY: rule 1 or 2: the request or the list answers for the operation before anything can panic.
        let region = unsafe { held.get().region().unbind() };
        let Some(send) = self.address(to, tag, region.element(), mode, site)? else {
            return Ok(Request::ready(held.into_inner()));
        };
        // Declared before the lock, so that a panic drops it without.
        let request;
        let (bytes, mut engine) = (region.bytes(), self.runtime.enter());
        let Some(id) = engine.post_send(send, region)? else {
            return Ok(Request::ready(held.into_inner()));
        };
        request = Request::flying(&self.runtime, id, Output::Buffer(held), on_drop);
        leave_running(&mut engine, list, id, bytes);
        drop(engine);
        Ok(request)
    }

    /// # Safety
    /// As for `start_send_in`.
    #[inline(always)]
    pub(super) unsafe fn start_receive_in<B: BufferMut>(
        &self,
        list: Option<ListId>,
        (from, tag, site): (Source, Tag, Site),
        buffer: B,
    ) -> Result<Request<(B, Status)>> {
        let mut held = Held::new((buffer, Status::default()));
        let Some(pattern) = self.pattern(from, tag, site)? else {
            return Ok(Request::ready(held.into_inner()));
        };
        let region = held.get().0.region_mut();
        let (bytes, element_bytes) = (region.bytes(), region.element_bytes());
        // SAFETY: as in `start_send_in`.
        let memory = unsafe { Target::Buffer(region).unbind() };
        let on_drop =
            if list.is_some() { OnDrop::LeaveToScope } else { OnDrop::CancelReceive(site) };
        // Declared before the lock, so that a panic drops it without.
        let request;
        let mut engine = self.runtime.enter();
        let id = Wanted::Next(pattern).post(&mut engine, memory);
        request = Request::flying(
            &self.runtime,
            id,
            Output::BufferAndStatus(held, element_bytes, |output| &mut output.1),
            on_drop,
        );
        leave_running(&mut engine, list, id, bytes);
        drop(engine);
        Ok(request)
    }

    /// Starts sending `bytes`, which the request frees.
    pub(crate) fn start_send_bytes(
        &self,
        to: Option<usize>,
        tag: u32,
        bytes: Labelled,
        site: Site,
    ) -> Result<Request<()>> {
        let mut sending = self.start_send(to, tag, bytes, Mode::Nonblocking, site)?;
        let State::Flying(Flight { runtime, id, output: Output::Buffer(held), .. }) =
            std::mem::replace(&mut sending.state, State::Spent)
        else {
            return Ok(Request::ready(()));
        };
        Ok(Request::flying(
            &runtime,
            id,
            Output::Encoded(held, || ()),
            OnDrop::FinishSend(|held| Box::new(held)),
        ))
    }

    /// A receive of unknown length, whose bytes `build` turns into the result. `None` for the null peer.
    pub(crate) fn start_receive_bytes<T, D: FromMessage<T>>(
        &self,
        from: Source,
        tag: Tag,
        element: ElementType,
        site: Site,
    ) -> Result<Option<Request<T>>> {
        let Some(pattern) = self.pattern(from, tag, site)? else { return Ok(None) };
        let id = self.runtime.enter().post_receive(
            pattern.origin,
            pattern.peer,
            crate::engine::Memory::Unsized(element, Allocated::vec::<u8>),
        );
        let build =
            |done: Completion| done.into_vec().and_then(|(bytes, status)| D::build(bytes, status));
        Ok(Some(Request::flying(
            &self.runtime,
            id,
            Output::Built(build),
            OnDrop::CancelReceive(site),
        )))
    }
}

/// Turns a message's bytes into a request's result, on the thread that asks for it.
pub(crate) trait FromMessage<T> {
    fn build(bytes: Vec<u8>, status: Status) -> Result<T>;
}

#[inline(always)]
fn leave_running(engine: &mut Engine, list: Option<ListId>, id: OpId, bytes: usize) {
    if let Some(list) = list {
        engine.add_to_list(list, id);
    }
    engine.push_out(id, bytes);
}
