//! Revocable borrows: all the ways in which the engine gets a program's buffer, and loses it again.
//!
//! Rules:
//! 1. From the moment that an operation is posted, a [`BorrowGuard`] knows of it and outlives no
//!    borrow. It is never forgotten, so the memory is revoked on every way out.
//! 2. A guard is dropped without the engine's lock.
//! 3. A request takes over from the guard. It lets go of its buffer only once the engine has: after
//!    completion, withdrawal or revocation. Forgetting a request leaks the buffer.
//! 4. Or else the operation is in a scope's list, which is closed before the borrow ends. That
//!    revokes what is left, and drops the steps of its collectives. A call whose request is dropped
//!    stays with the list until then.
#![allow(unsafe_code)]

mod flight;
mod list;
mod operation;

use std::marker::PhantomData;
use std::task::{Context, Poll};

pub(super) use self::flight::{Ended, Flight};
pub use self::list::Scope;
pub(super) use self::operation::Operation;
use super::endpoint::Pattern;
use crate::Result;
use crate::data::{Allocated, ElementType, Region, RegionMut};
use crate::engine::{
    Completion, Engine, ListId, Memory, Message, Mode, Need, OpId, Origin, Runtime, Send, Wait,
};

/// Where a receive puts its message.
pub(crate) enum Target<'b> {
    Buffer(RegionMut<'b>),
    /// A vector that comes back as the completion's output.
    Vec(ElementType, fn(usize) -> Option<Allocated>),
}

/// Which message a receive is for.
pub(crate) enum Wanted {
    Next(Pattern),
    /// One that a matched probe took.
    This(Origin, Box<Message>),
}

impl Wanted {
    #[inline(always)]
    pub(crate) fn post(self, engine: &mut Engine, memory: Memory) -> OpId {
        match self {
            Self::Next(Pattern { origin, peer }) => engine.post_receive(origin, peer, memory),
            Self::This(origin, message) => engine.post_matched_receive(origin, *message, memory),
        }
    }
}

/// An operation that may be using memory borrowed for `'b`.
pub(super) struct BorrowGuard<'b> {
    runtime: &'b Runtime,
    id: Option<OpId>,
    memory: PhantomData<&'b mut [u8]>,
}

impl<'b> BorrowGuard<'b> {
    #[inline]
    fn idle(runtime: &'b Runtime) -> Self {
        Self { runtime, id: None, memory: PhantomData }
    }

    #[inline(always)]
    fn post_send(&mut self, engine: &mut Engine, send: Send, region: Region<'b>) -> Result<()> {
        // SAFETY: rule 1.
        self.id = engine.post_send(send, unsafe { region.unbind() })?;
        Ok(())
    }

    #[inline(always)]
    fn post_receive(&mut self, engine: &mut Engine, wanted: Wanted, target: Target<'b>) {
        let memory = match target {
            // SAFETY: rule 1.
            Target::Buffer(region) => Memory::Sink(unsafe { region.unbind() }),
            Target::Vec(element, allocate) => Memory::Unsized(element, allocate),
        };
        self.id = Some(wanted.post(engine, memory));
    }

    /// Ends a call that has posted `bytes`, and will not wait for them.
    #[inline(always)]
    fn leave_running(&self, engine: &mut Engine, list: Option<ListId>, bytes: usize) {
        let Some(id) = self.id else { return };
        if let Some(list) = list {
            engine.add_to_list(list, id);
        }
        engine.push_out(id, bytes);
    }

    /// Posts a send. Unless the caller `will_wait`, a long one wakes the helper.
    #[inline]
    pub(crate) fn send(
        runtime: &'b Runtime,
        send: Send,
        region: Region<'b>,
        will_wait: bool,
    ) -> Result<Self> {
        let (mut guard, bytes) = (Self::idle(runtime), region.bytes());
        let mut engine = runtime.enter();
        guard.post_send(&mut engine, send, region)?;
        guard.leave_running(&mut engine, None, bytes);
        if will_wait {
            engine.expect_waiter();
        }
        drop(engine);
        Ok(guard)
    }

    #[inline]
    pub(crate) fn receive(runtime: &'b Runtime, wanted: Wanted, target: Target<'b>) -> Self {
        let mut guard = Self::idle(runtime);
        let mut engine = runtime.enter();
        guard.post_receive(&mut engine, wanted, target);
        guard.leave_running(&mut engine, None, 0);
        drop(engine);
        guard
    }

    #[inline]
    fn is_done(&self, engine: &Engine) -> bool {
        self.id.is_none_or(|id| engine.is_done(id))
    }

    #[inline(always)]
    fn collect(&mut self, engine: &mut Engine) -> Option<Completion> {
        let completion = engine.collect(self.id?)?;
        self.id = None;
        Some(completion)
    }

    /// `None` if there was nothing left to wait for.
    #[inline]
    pub(crate) fn wait(&mut self) -> Result<Option<Completion>> {
        let Some(id) = self.id else { return Ok(None) };
        let describe = || Wait::single("wait", Need::Operation(id));
        self.runtime.enter().wait_for(describe, |engine| self.collect(engine)).map(Some)
    }

    /// As [`wait`](Self::wait), but leaves the engine for others to drive.
    pub(crate) fn poll(&mut self, context: &Context<'_>) -> Poll<Option<Completion>> {
        let Some(id) = self.id else { return Poll::Ready(None) };
        let waker = context.waker().clone();
        let mut engine = self.runtime.enter();
        let Some(completion) = self.collect(&mut engine) else {
            engine.wake_when_done(id, waker);
            return Poll::Pending;
        };
        Poll::Ready(Some(completion))
    }

    /// Takes back a receive that has no match yet, and returns whether it did.
    pub(crate) fn withdraw(&mut self) -> bool {
        self.id.take_if(|id| self.runtime.enter().withdraw(*id)).is_some()
    }
}

impl Drop for BorrowGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn revoke(runtime: &Runtime, id: OpId) {
            runtime.enter().revoke(id);
        }
        if let Some(id) = self.id {
            revoke(self.runtime, id);
        }
    }
}

/// A send, a receive or both, from start to end under one hold of the lock. Returns the receive's
/// completion, whose error the caller must look at.
#[inline(always)]
pub(crate) fn transfer(
    runtime: &Runtime,
    send: Option<(Send, Region<'_>)>,
    receive: Option<(Wanted, Target<'_>)>,
) -> Result<Option<Completion>> {
    let (mut sending, mut receiving) = (BorrowGuard::idle(runtime), BorrowGuard::idle(runtime));
    let mode = send.as_ref().map(|(send, _)| send.mode);
    // Declared last, so dropped first: rule 2.
    let mut engine = runtime.enter();
    let send = send.filter(|(send, region)| {
        !region.as_slice().is_some_and(|payload| engine.try_send_short(send, payload))
    });
    // Before a long send, which is one copy then if it is for this very rank.
    if let Some((wanted, target)) = receive {
        receiving.post_receive(&mut engine, wanted, target);
    }
    if let Some((send, region)) = send {
        // SAFETY: rule 1.
        sending.id = engine.post_long_send(send, unsafe { region.unbind() })?;
    }
    if sending.id.is_none() && receiving.id.is_none() {
        return Ok(None);
    }
    let ids = (sending.id, receiving.id);
    let describe = move || describe_transfer(ids, mode);
    engine.wait_for(describe, |engine| {
        (receiving.is_done(engine) && sending.is_done(engine)).then_some(())
    })?;
    if let Some(Completion { error: Some(error), .. }) = sending.collect(&mut engine) {
        return Err(*error);
    }
    Ok(receiving.collect(&mut engine))
}

/// `mode` is the send's, even if that was done at once.
#[cold]
fn describe_transfer((send, receive): (Option<OpId>, Option<OpId>), mode: Option<Mode>) -> Wait {
    match (send.map(Need::Operation), receive.map(Need::Operation), mode) {
        (Some(send), None, Some(Mode::Synchronous)) => Wait::single("ssend", send),
        (Some(send), None, _) => Wait::single("send", send),
        (None, Some(receive), None) => Wait::single("recv", receive),
        (send, receive, _) => Wait::all("sendrecv", send.into_iter().chain(receive)),
    }
}
