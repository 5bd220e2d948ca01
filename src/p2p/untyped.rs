//! A C program's sends and receives, and the tickets that stand for its operations under way.

use std::any::Any;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use super::{Message, Source, Status, Tag};
use crate::context::Context;
use crate::data::raw::{Data, Memory};
use crate::engine::{self, Completion, Engine, Entered, Key, Mode, OpId, Origin, Runtime};
use crate::{Error, Result};

/// When a send counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Once its buffer may be reused.
    Standard,
    /// Once a receive has matched it.
    Synchronous,
    /// At once, with a copy if need be.
    Buffered,
}

/// An operation in the engine. It must be collected, withdrawn or detached, or else it leaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub(crate) OpId);

impl Ticket {
    /// For keeping it in an atomic.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.encode()
    }

    /// The way back.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(OpId::decode(bits))
    }
}

/// How an operation ended. The fields other than `error` have meaning only for a receive.
#[derive(Debug)]
pub struct Outcome {
    /// The sender's rank.
    pub source: u32,
    /// The message's tag.
    pub tag: u32,
    /// The message's length.
    pub bytes: usize,
    /// Why it failed.
    pub error: Option<Box<Error>>,
}

impl Outcome {
    #[inline]
    fn new(completion: &Completion, error: Option<Box<Error>>) -> Self {
        let Key { source, tag, .. } = completion.envelope.key;
        Self { source, tag, bytes: completion.bytes, error }
    }
}

/// A communicator's point-to-point calls.
#[derive(Clone, Copy)]
pub struct Endpoint<'c> {
    context: &'c Context,
    channel: Option<u64>,
}

impl<'c> Endpoint<'c> {
    /// It matches the communicator's own messages.
    #[inline]
    pub(crate) fn new(context: &'c Context) -> Self {
        Self { context, channel: None }
    }

    #[inline]
    fn mark(self, key: &mut Key) {
        if let Some(channel) = self.channel {
            key.context = key.context.on_channel(channel);
        }
    }

    /// One whose nonblocking calls match only those with the same `channel`, which wraps, and never
    /// the communicator's own.
    pub fn on_channel(self, channel: u64) -> Self {
        Self { channel: Some(channel), ..self }
    }

    #[track_caller]
    #[inline]
    fn call(self) -> super::Endpoint<'c> {
        super::Endpoint::new(self.context)
    }

    /// How many ranks can be addressed.
    #[inline]
    pub fn peers(self) -> usize {
        self.context.addressed().peers().len()
    }

    /// Fails if a call that addresses `rank` would.
    pub fn check_rank(self, rank: Source) -> Result<()> {
        self.call().pattern(rank, super::Any.into()).map(drop)
    }

    /// A blocking send. `to` is `None` for the null peer.
    #[track_caller]
    #[inline(always)]
    pub fn send(
        self,
        to: Option<usize>,
        tag: u32,
        memory: &impl Data,
        mode: SendMode,
    ) -> Result<()> {
        let region = memory.outgoing();
        match mode {
            SendMode::Standard => self.call().send(to, tag, region, Mode::Blocking),
            SendMode::Synchronous => self.call().send(to, tag, region, Mode::Synchronous),
            SendMode::Buffered => self.call().buffered_send(to, tag, region),
        }
    }

    /// A blocking receive.
    #[track_caller]
    #[inline(always)]
    pub fn receive(self, from: Source, tag: Tag, memory: &impl Data) -> Result<Status> {
        self.call().receive_into(from, tag, memory.incoming())
    }

    /// A blocking send and receive, at the same time.
    #[track_caller]
    #[inline(always)]
    pub fn send_and_receive(
        self,
        (to, send_tag, out): (Option<usize>, u32, &impl Data),
        (from, receive_tag, into): (Source, Tag, &impl Data),
    ) -> Result<Status> {
        let (send, receive) =
            ((to, send_tag, out.outgoing()), (from, receive_tag, into.incoming()));
        self.call().send_and_receive(send, receive)
    }

    /// Starts a send. `None` if it is done already.
    #[track_caller]
    #[inline(always)]
    pub fn start_send(
        self,
        to: Option<usize>,
        tag: u32,
        memory: &impl Data,
        mode: SendMode,
    ) -> Result<Option<Ticket>> {
        let mode = match mode {
            SendMode::Standard => Mode::Nonblocking,
            SendMode::Synchronous => Mode::Synchronous,
            SendMode::Buffered => return self.send(to, tag, memory, mode).map(|()| None),
        };
        let region = memory.outgoing();
        let (bytes, element) = (region.bytes(), region.element());
        let send = self.call().address(to, tag, element, mode)?;
        let Some(mut send) = send else { return Ok(None) };
        self.mark(&mut send.envelope.key);
        let mut engine = self.context.runtime().enter();
        let Some(id) = engine.post_send(send, region)? else { return Ok(None) };
        engine.push_out(id, bytes);
        Ok(Some(Ticket(id)))
    }

    /// Starts a receive. `None` for the null peer.
    #[track_caller]
    #[inline(always)]
    pub fn start_receive(
        self,
        from: Source,
        tag: Tag,
        memory: &impl Data,
    ) -> Result<Option<Ticket>> {
        let pattern = self.call().pattern(from, tag)?;
        let Some(mut pattern) = pattern else { return Ok(None) };
        self.mark(&mut pattern.origin.key);
        let region = memory.incoming();
        let (bytes, sink) = (region.bytes(), engine::Memory::Sink(region));
        let mut engine = self.context.runtime().enter();
        let id = match pattern.peer {
            None => engine.post_lasting_receive(pattern.origin, sink),
            peer => engine.post_receive(pattern.origin, peer, sink),
        };
        engine.push_out(id, bytes);
        Ok(Some(Ticket(id)))
    }

    /// Starts receiving a message of this communicator. `None` if it is from the null peer.
    pub fn start_matched_receive(self, message: Message, memory: &Memory) -> Option<Ticket> {
        let wanted = message.into_wanted()?;
        let mut engine = self.context.runtime().enter();
        let id = wanted.post(&mut engine, engine::Memory::Sink(memory.sink()));
        engine.push_out(id, memory.bytes());
        Some(Ticket(id))
    }

    /// Has the engine run `steps`, which may await only this rank's requests.
    #[track_caller]
    pub fn start_task(self, steps: Pin<Box<dyn Future<Output = Result<()>> + Send>>) -> Ticket {
        let key = Key { context: self.context.id().for_collectives(), source: engine::ANY, tag: 0 };
        let steps = || async { steps.await.map(|()| Box::new(()) as Box<dyn Any + Send>) };
        let origin = Origin { site: Location::caller(), key };
        Ticket(self.context.runtime().spawn(origin, engine::Steps::new(steps), None, None))
    }
}

/// A rank's engine.
pub struct Driver(pub(crate) Arc<Runtime>);

impl PartialEq for Driver {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Driver {
    /// Takes the engine's lock. Its holder may make no other call, and drop no communicator.
    #[inline]
    pub fn lock(&self) -> Locked<'_> {
        Locked(self.0.enter())
    }

    /// Has every waiting thread look at its condition again.
    pub fn wake_waiters(&self) {
        self.0.wake_waiters();
    }
}

/// The engine, for asking about tickets.
pub struct Tickets<'e>(&'e Engine);

impl Tickets<'_> {
    /// An operation that has left the engine counts as done, and so does one that a death has
    /// [stalled](Locked::stall).
    #[inline]
    pub fn is_done(&self, ticket: Ticket) -> bool {
        self.0.is_done(ticket.0) || self.0.stall(ticket.0).is_some()
    }
}

/// The engine, for collecting tickets in the middle of a wait.
pub struct Collector<'e>(&'e mut Engine);

impl Collector<'_> {
    /// Takes an operation that has succeeded out of the engine. It gives `None` for one that has
    /// failed or left, and does nothing then.
    #[inline(always)]
    pub fn collect(&mut self, ticket: Ticket) -> Poll<Option<Outcome>> {
        match self.0.peek(ticket.0) {
            Some(Completion { error: None, .. }) => {
                Poll::Ready(self.0.collect(ticket.0).map(|done| Outcome::new(&done, None)))
            }
            None if !Tickets(self.0).is_done(ticket) => Poll::Pending,
            _ => Poll::Ready(None),
        }
    }
}

/// The engine, locked.
pub struct Locked<'d>(Entered<'d>);

impl Locked<'_> {
    /// Drives the engine until `is_over`.
    #[inline(always)]
    pub fn wait(&mut self, mut is_over: impl FnMut(&Tickets<'_>) -> bool) -> Result<()> {
        self.0.wait_for(
            || engine::Wait::vague("wait"),
            |engine| is_over(&Tickets(engine)).then_some(()),
        )
    }

    /// The same, for a caller that collects each ticket as soon as it can.
    #[inline(always)]
    pub fn wait_collecting(
        &mut self,
        mut is_over: impl FnMut(&mut Collector<'_>) -> bool,
    ) -> Result<()> {
        self.0.wait_for(
            || engine::Wait::vague("wait"),
            #[inline(always)]
            |engine| is_over(&mut Collector(engine)).then_some(()),
        )
    }

    /// Drives the engine while it need not wait, and returns whether `is_over`.
    pub fn test(&mut self, is_over: &mut dyn FnMut(&Tickets<'_>) -> bool) -> bool {
        self.0.test(|engine| is_over(&Tickets(engine)).then_some(())).is_some()
    }

    /// Moves all that can move without waiting, before a look at so many `requests`.
    pub fn progress(&mut self, requests: usize) {
        self.0.drain_before_scan(requests);
    }

    /// Whether any thread is in a wait.
    pub fn has_waiters(&self) -> bool {
        self.0.has_waiters()
    }

    /// For asking without driving.
    #[inline]
    pub fn tickets(&self) -> Tickets<'_> {
        Tickets(&self.0)
    }

    /// Takes a finished operation out of the engine. `None` if it is not done, or has left.
    #[inline]
    pub fn collect(&mut self, ticket: Ticket) -> Option<Outcome> {
        let mut completion = self.0.collect(ticket.0)?;
        let error = completion.error.take();
        Some(Outcome::new(&completion, error))
    }

    /// As [`collect`](Self::collect), but leaves the operation where it is.
    pub fn peek(&self, ticket: Ticket) -> Option<Outcome> {
        self.0.peek(ticket.0).map(|completion| Outcome::new(completion, completion.error.clone()))
    }

    /// Why a receive that has counted as done is still under way.
    pub fn stall(&self, ticket: Ticket) -> Option<Error> {
        let cause = || self.0.stall(ticket.0).cloned().unwrap_or_else(|| "a rank has died".into());
        (!self.0.is_done(ticket.0)).then(cause)
    }

    /// What an operation that is done has given, if that is a `T`.
    pub fn output<T: Any + Clone>(&self, ticket: Ticket) -> Option<T> {
        self.0.peek(ticket.0)?.output.as_ref()?.downcast_ref().cloned()
    }

    /// Takes back a receive that has no match yet, and returns whether it did.
    pub fn withdraw(&mut self, ticket: Ticket) -> bool {
        self.0.withdraw(ticket.0)
    }

    /// Asks the receiver of a send that has no match yet to give it back. If it does, the send
    /// leaves the engine.
    pub fn retract(&mut self, ticket: Ticket) {
        self.0.retract(ticket.0);
    }

    /// Lets an operation finish uncollected.
    pub fn detach(&mut self, ticket: Ticket) {
        if self.0.peek(ticket.0).is_some() || !self.0.is_done(ticket.0) {
            self.0.adopt(ticket.0, Box::new(()));
        }
    }

    /// Lets a send finish uncollected, from a copy.
    pub fn detach_from_buffer(&mut self, ticket: Ticket) {
        self.0.revoke(ticket.0);
    }
}
