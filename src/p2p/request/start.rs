//! Posts the sends and receives that become requests. The rules are those of [the parent](super).

use super::held::Held;
use super::{Flight, OnDrop, Output, Request, State};
use crate::Result;
use crate::context::Context;
use crate::data::{Allocated, Buffer, BufferMut, ElementType, Labelled, OwnedBuffer};
use crate::engine::{Completion, Engine, ListId, Memory, Mode, OpId};
use crate::p2p::borrowed::{Target, Wanted};
use crate::p2p::{Site, Source, Status, Tag};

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
        let mut held = Held::new((buffer, Status::default()));
        let Some(pattern) = self.pattern(from, tag, site)? else {
            return Ok(Request::ready(held.into_inner()));
        };
        let region = held.get().0.region_mut();
        let (bytes, element_bytes) = (region.bytes(), region.element_bytes());
        // SAFETY: an owned buffer's elements are on the heap, and by rule 1 the request answers for
        // the operation before anything can panic.
        let memory = unsafe { Target::Buffer(region).unbind() };
        // Declared before the lock, so that a panic drops it without.
        let request;
        let mut engine = self.runtime().enter();
        let id = Wanted::Next(pattern).post(&mut engine, memory);
        let output = Output::with_status(held, element_bytes);
        request = Request::flying(&self.runtime(), id, output, OnDrop::CancelReceive(site));
        engine.push_out(id, bytes);
        drop(engine);
        Ok(request)
    }

    /// # Safety
    /// The engine's `list` must be closed before the borrow ends.
    #[inline(always)]
    pub(in crate::p2p) unsafe fn start_scoped_send<'b, B: Buffer + ?Sized>(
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
        let (bytes, mut engine) = (region.bytes(), self.runtime().enter());
        let Some(id) = engine.post_send(send, region)? else {
            return Ok(Request::ready(held.into_inner()));
        };
        request = Request::flying(&self.runtime(), id, Output::Buffer(held), on_drop);
        leave_running(&mut engine, list, id, bytes);
        drop(engine);
        Ok(request)
    }

    /// Inlined, so that a request which its caller drops is never built.
    ///
    /// # Safety
    /// The engine's `list` must be closed before the borrow ends.
    #[inline(always)]
    pub(in crate::p2p) unsafe fn start_scoped_receive<'b, B: BufferMut + ?Sized>(
        &self,
        list: ListId,
        (from, tag, site): (Source, Tag, Site),
        buffer: &'b mut B,
    ) -> Result<Request<(&'b mut B, Status)>> {
        let mut held = Held::new((buffer, Status::default()));
        let region = held.get().0.region_mut();
        let (bytes, element_bytes) = (region.bytes(), region.element_bytes());
        // SAFETY: moving a reference moves no elements, and rule 2 is the caller's promise.
        let memory = unsafe { Target::Buffer(region).unbind() };
        let Some(id) = self.post_listed_receive(list, (from, tag, site), memory, bytes)? else {
            return Ok(Request::ready(held.into_inner()));
        };
        let output = Output::with_status(held, element_bytes);
        Ok(Request::flying(&self.runtime(), id, output, OnDrop::LeaveToScope))
    }

    /// `None` for the null peer.
    #[inline(never)]
    fn post_listed_receive(
        &self,
        list: ListId,
        (from, tag, site): (Source, Tag, Site),
        memory: Memory,
        bytes: usize,
    ) -> Result<Option<OpId>> {
        let Some(pattern) = self.pattern(from, tag, site)? else { return Ok(None) };
        let mut engine = self.runtime().enter();
        let id = Wanted::Next(pattern).post(&mut engine, memory);
        leave_running(&mut engine, Some(list), id, bytes);
        Ok(Some(id))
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
        let id = self.runtime().enter().post_receive(
            pattern.origin,
            pattern.peer,
            Memory::Unsized(element, Allocated::vec::<u8>),
        );
        let build =
            |done: Completion| done.into_vec().and_then(|(bytes, status)| D::build(bytes, status));
        Ok(Some(Request::flying(
            &self.runtime(),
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
