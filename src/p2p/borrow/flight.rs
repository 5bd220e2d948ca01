//! The buffer of a request, which the engine uses until the operation is collected.
//!
//! Rules 3 and 4 of [the parent](super) apply. Only the few lines that touch the buffer are generic.

use std::any::Any;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::operation::{OnDrop, Operation};
use super::{BorrowGuard, Target, Wanted};
use crate::context::Context;
use crate::data::{Buffer, BufferMut, Labelled, OwnedBuffer, Region, RegionMut};
use crate::engine::recycle::Placed;
use crate::engine::{Completion, ListId, OpId, Runtime, Steps};
use crate::p2p::Site;
use crate::p2p::call::{Make, Task, Work};
use crate::p2p::endpoint::{Destination, Endpoint, Source, Tag};
use crate::p2p::status::{Status, checked, take_output};
use crate::{Error, Result};

/// A value that the engine points into. Moving a `Box` or `&mut` would claim sole access to its
/// target; moving this claims nothing.
pub(super) struct Held<T>(MaybeUninit<T>);

impl<T> Held<T> {
    fn new(value: T) -> Self {
        Self(MaybeUninit::new(value))
    }

    /// For use before the engine has the memory.
    fn get(&mut self) -> &mut T {
        // SAFETY: it is initialised from `new` to the end.
        unsafe { self.0.assume_init_mut() }
    }

    fn into_inner(self) -> T {
        // SAFETY: it is initialised, and is not dropped again.
        unsafe { ManuallyDrop::new(self).0.assume_init_read() }
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        // SAFETY: it is initialised from `new` to the end.
        unsafe { self.0.assume_init_drop() }
    }
}

/// Hands a buffer to the engine, for a send to finish from.
type IntoOwner<T> = fn(Held<T>) -> Box<dyn Any + Send>;

/// How a request's result comes about.
enum Output<T> {
    /// A send's buffer. Only one that is owned can go to the engine.
    Sent(Held<T>, Option<IntoOwner<T>>),
    /// A receive's buffer and status, with the size of an element, and where in `T` the status is.
    Received(Held<T>, usize, fn(&mut T) -> &mut Status),
    /// The engine holds the memory, and this makes the result of it.
    Built(fn(Completion) -> Result<T>),
    /// The same, with where its receive was posted.
    Decoded(fn(Completion, Site) -> Result<T>, Site),
    /// Bytes to send that the program never sees.
    Encoded(Held<Labelled>, fn() -> T),
    /// A call that holds its buffers. That of a receive comes with the size of an element.
    Call(Placed<T>, Option<usize>, fn(&mut T, Status)),
}

enum State<T> {
    Ready(T),
    Flying(Operation, Output<T>),
    Spent,
}

/// A failure comes with the buffer, if the request had one and the engine has let go of it.
pub(in crate::p2p) type Ended<T, V = T> = Result<V, (Box<Error>, Option<T>)>;

/// What a [`Request`](crate::Request) is underneath.
pub(in crate::p2p) struct Flight<T>(State<T>);

impl<T> Flight<T> {
    pub(in crate::p2p) fn ready(value: T) -> Self {
        Self(State::Ready(value))
    }

    pub(in crate::p2p) fn spent() -> Self {
        Self(State::Spent)
    }

    /// For an operation of the engine's that borrows nothing, and whose output is a `T`.
    pub(in crate::p2p) fn of_task(runtime: &Arc<Runtime>, id: OpId) -> Self
    where
        T: 'static,
    {
        let output = Output::Built(|done| Ok(take_output(&mut checked(done)?)));
        Self(State::Flying(Operation::new(runtime, id, OnDrop::Finish), output))
    }

    /// For a receive that was posted at `site`, into memory of the engine's.
    pub(in crate::p2p) fn of_unsized_receive(
        runtime: &Arc<Runtime>,
        id: OpId,
        site: Site,
        build: fn(Completion, Site) -> Result<T>,
    ) -> Self {
        let operation = Operation::new(runtime, id, OnDrop::Cancel(site));
        Self(State::Flying(operation, Output::Decoded(build, site)))
    }

    /// `None` unless it is under way.
    pub(in crate::p2p) fn operation(&self) -> Option<&Operation> {
        match &self.0 {
            State::Flying(operation, _) => Some(operation),
            _ => None,
        }
    }

    pub(in crate::p2p) fn is_spent(&self) -> bool {
        matches!(self.0, State::Spent)
    }

    pub(in crate::p2p) fn wait(&mut self, site: Site) -> Ended<T> {
        let completion = self.operation().map(|operation| operation.wait(site)).transpose();
        self.finish(completion.map_err(without_buffer)?)
    }

    /// Drives the engine while it need not wait.
    pub(in crate::p2p) fn test(&mut self) -> Option<Ended<T>> {
        self.finish_if(Operation::test)
    }

    /// Does not drive the engine.
    pub(in crate::p2p) fn collect(&mut self) -> Option<Ended<T>> {
        self.finish_if(Operation::collect)
    }

    pub(in crate::p2p) fn poll(&mut self, waker: &Waker) -> Poll<Ended<T>> {
        self.finish_if(|operation| operation.poll(waker)).map_or(Poll::Pending, Poll::Ready)
    }

    fn finish_if(
        &mut self,
        collect: impl FnOnce(&Operation) -> Option<Completion>,
    ) -> Option<Ended<T>> {
        let completion = match self.operation() {
            Some(operation) => Some(collect(operation)?),
            None => None,
        };
        Some(self.finish(completion))
    }

    /// `completion` is the operation's, if there is one, and shows that the engine has let go.
    #[inline]
    fn finish(&mut self, completion: Option<Completion>) -> Ended<T> {
        assert_eq!(self.operation().is_some(), completion.is_some());
        let (output, done) = match (std::mem::replace(&mut self.0, State::Spent), completion) {
            (State::Ready(value), _) => return Ok(value),
            (State::Flying(_, output), Some(done)) => (output, done),
            _ => return Err(without_buffer(already_spent())),
        };
        let value = match output {
            Output::Sent(held, _) => held.into_inner(),
            Output::Received(held, element_bytes, status_in) => {
                let mut value = held.into_inner();
                *status_in(&mut value) = Status::after(&done, element_bytes);
                value
            }
            Output::Call(call, element_bytes, set_status) => {
                let mut call = call.into_inner();
                element_bytes.inspect(|&bytes| set_status(&mut call, Status::after(&done, bytes)));
                call
            }
            Output::Built(build) => return build(done).map_err(without_buffer),
            Output::Decoded(build, site) => return build(done, site).map_err(without_buffer),
            Output::Encoded(_, value) => value(),
        };
        match done.error {
            None => Ok(value),
            Some(error) => Err((error, Some(value))),
        }
    }

    /// Takes back a receive that has no match yet, and gives its buffer if it has one.
    pub(in crate::p2p) fn withdraw(&mut self) -> Option<Option<T>> {
        self.operation()?.withdraw().then(|| match std::mem::replace(&mut self.0, State::Spent) {
            State::Flying(_, Output::Received(held, ..)) => Some(held.into_inner()),
            _ => None,
        })
    }

    /// Leaves a task in the engine, for the caller to collect.
    pub(in crate::p2p) fn into_task(mut self) -> OpId {
        let id = self.operation().expect("a task flies until it is collected").id();
        self.0 = State::Spent;
        id
    }

    #[inline(never)]
    fn abandon(&mut self) {
        let State::Flying(operation, output) = std::mem::replace(&mut self.0, State::Spent) else {
            return;
        };
        match output {
            Output::Sent(held, Some(into_owner)) => operation.abandon(Some(into_owner(held))),
            Output::Encoded(held, _) => operation.abandon(Some(Box::new(held))),
            // SAFETY: a call is `Send`. By rule 4 its scope drops it in time, and else it borrows nothing.
            Output::Call(call, ..) => operation.abandon_call(unsafe { call.erase() }),
            // The buffer is dropped after the revocation: rule 3.
            _output => operation.abandon(None),
        }
    }
}

#[cold]
fn without_buffer<T>(error: Error) -> (Box<Error>, Option<T>) {
    (error.into(), None)
}

#[cold]
fn already_spent() -> Error {
    Error::Argument("this request has given its result already".into())
}

impl<T> Drop for Flight<T> {
    #[inline]
    fn drop(&mut self) {
        if self.operation().is_some_and(|it| !matches!(it.on_drop, OnDrop::LeaveToScope)) {
            self.abandon();
        }
    }
}

impl<B: Buffer> Flight<B> {
    pub(in crate::p2p) fn send(endpoint: Endpoint<'_>, to: Destination, buffer: B) -> Result<Self>
    where
        B: OwnedBuffer,
    {
        // SAFETY: an owned buffer's elements are on the heap.
        unsafe { Self::start_send(endpoint, to, buffer, None, Some(|held| Box::new(held))) }
    }

    /// # Safety
    /// `buffer`'s elements stay in place when it moves. With a `list`, rule 4 holds.
    #[inline]
    pub(super) unsafe fn start_send(
        endpoint: Endpoint<'_>,
        to: Destination,
        buffer: B,
        list: Option<ListId>,
        into_owner: Option<IntoOwner<B>>,
    ) -> Result<Self> {
        let mut held = Held::new(buffer);
        // SAFETY: the request that follows answers for it, and nothing can panic before.
        let Some(id) = unsafe { post_send(endpoint, to, held.get().region(), list) }? else {
            return Ok(Self::ready(held.into_inner()));
        };
        let on_drop = if list.is_some() { OnDrop::LeaveToScope } else { OnDrop::Finish };
        let operation = Operation::new(endpoint.runtime(), id, on_drop);
        Ok(Self(State::Flying(operation, Output::Sent(held, into_owner))))
    }
}

impl Flight<()> {
    /// Starts sending `bytes`, which it frees.
    pub(in crate::p2p) fn send_encoded(
        endpoint: Endpoint<'_>,
        to: Destination,
        bytes: Labelled,
    ) -> Result<Self> {
        let mut sending = Flight::send(endpoint, to, bytes)?;
        Ok(match std::mem::replace(&mut sending.0, State::Spent) {
            State::Flying(operation, Output::Sent(held, _)) => {
                Self(State::Flying(operation, Output::Encoded(held, || ())))
            }
            _ => Self::ready(()),
        })
    }
}

impl<B: BufferMut> Flight<(B, Status)> {
    pub(in crate::p2p) fn receive(
        endpoint: Endpoint<'_>,
        from: Source,
        tag: Tag,
        buffer: B,
    ) -> Result<Self>
    where
        B: OwnedBuffer,
    {
        // SAFETY: an owned buffer's elements are on the heap.
        unsafe { Self::start_receive(endpoint, from, tag, buffer, None) }
    }

    /// Inlined, so that a request which its caller drops is never built.
    ///
    /// # Safety
    /// `buffer`'s elements stay in place when it moves. With a `list`, rule 4 holds.
    #[inline(always)]
    pub(super) unsafe fn start_receive(
        endpoint: Endpoint<'_>,
        from: Source,
        tag: Tag,
        buffer: B,
        list: Option<ListId>,
    ) -> Result<Self> {
        let mut held = Held::new((buffer, Status::default()));
        let region = held.get().0.region_mut();
        let element_bytes = region.element_bytes();
        // SAFETY: the request that follows answers for it, and nothing can panic before.
        let Some(id) = unsafe { post_receive(endpoint, from, tag, region, list) }? else {
            return Ok(Self::ready(held.into_inner()));
        };
        let on_drop = list.map_or(OnDrop::Cancel(endpoint.site()), |_| OnDrop::LeaveToScope);
        let output = Output::Received(held, element_bytes, |output| &mut output.1);
        Ok(Self(State::Flying(Operation::new(endpoint.runtime(), id, on_drop), output)))
    }
}

impl<C: Make + Send> Flight<C> {
    #[track_caller]
    pub(in crate::p2p) fn of_owned_call(context: &Arc<Context>, call: C) -> Ended<C, Self>
    where
        C: 'static,
    {
        // SAFETY: it borrows nothing.
        unsafe { Self::of_call(context, call, None) }
    }

    /// # Safety
    /// With a `list`, rule 4 holds for what `call` borrows. Without one, it borrows nothing.
    #[track_caller]
    #[inline]
    pub(super) unsafe fn of_call(
        context: &Arc<Context>,
        call: C,
        list: Option<ListId>,
    ) -> Ended<C, Self> {
        // A panic leaks it, since the engine may have its memory by then.
        let (mut call, endpoint) = (ManuallyDrop::new(Placed::new(call)), Endpoint::new(context));
        // SAFETY: the request that follows answers for it, and the call does not move.
        let posted = call.begin(context).and_then(|work| unsafe { post(endpoint, work, list) });
        let call = ManuallyDrop::into_inner(call);
        let (id, element_bytes) = match posted {
            Ok((Some(id), element_bytes)) => (id, element_bytes),
            Ok((None, _)) => return Ok(Self::ready(call.into_inner())),
            Err(error) => return Err((error.into(), Some(call.into_inner()))),
        };
        let on_drop = match (list, element_bytes) {
            (Some(list), _) => OnDrop::GiveToScope(list),
            (None, Some(_)) => OnDrop::Cancel(endpoint.site()),
            (None, None) => OnDrop::Finish,
        };
        let operation = Operation::new(endpoint.runtime(), id, on_drop);
        Ok(Self(State::Flying(operation, Output::Call(call, element_bytes, C::set_status))))
    }
}

/// Also gives the size of a receive's element.
///
/// # Safety
/// As for [`post_send`].
#[inline(always)]
unsafe fn post(
    endpoint: Endpoint<'_>,
    work: Work<'_, '_>,
    list: Option<ListId>,
) -> Result<(Option<OpId>, Option<usize>)> {
    // SAFETY: the caller's promise. A task's steps are dropped before its operation ends or is revoked.
    unsafe {
        Ok(match work {
            Work::Send(to, region) => (post_send(endpoint, to, region, list)?, None),
            Work::Receive(from, tag, region) => {
                let element_bytes = Some(region.element_bytes());
                (post_receive(endpoint, from, tag, region, list)?, element_bytes)
            }
            Work::Task(Task { origin, steps, queue, timed: _timed }) => {
                let steps = std::mem::transmute::<Steps<'_>, Steps<'static>>(steps);
                (Some(endpoint.runtime().spawn(origin, steps, queue, list)), None)
            }
        })
    }
}

/// # Safety
/// By rule 3 or 4, a request or the `list` answers for the operation that this returns.
#[inline(never)]
unsafe fn post_send(
    endpoint: Endpoint<'_>,
    to: Destination,
    region: Region<'_>,
    list: Option<ListId>,
) -> Result<Option<OpId>> {
    let Some(send) = endpoint.address(to.rank, to.tag, region.element(), to.mode)? else {
        return Ok(None);
    };
    let (mut guard, bytes) = (BorrowGuard::idle(endpoint.runtime()), region.bytes());
    // Declared last, so dropped first: rule 2.
    let mut engine = endpoint.runtime().enter();
    guard.post_send(&mut engine, send, region)?;
    guard.leave_running(&mut engine, list, bytes);
    Ok(guard.id.take())
}

/// # Safety
/// As for [`post_send`].
#[inline(never)]
unsafe fn post_receive(
    endpoint: Endpoint<'_>,
    from: Source,
    tag: Tag,
    region: RegionMut<'_>,
    list: Option<ListId>,
) -> Result<Option<OpId>> {
    let Some(pattern) = endpoint.pattern(from, tag)? else { return Ok(None) };
    let (mut guard, bytes) = (BorrowGuard::idle(endpoint.runtime()), region.bytes());
    // Declared last, so dropped first: rule 2.
    let mut engine = endpoint.runtime().enter();
    guard.post_receive(&mut engine, Wanted::Next(pattern), Target::Buffer(region));
    guard.leave_running(&mut engine, list, bytes);
    Ok(guard.id.take())
}
