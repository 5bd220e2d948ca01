//! Requests that are started again and again.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

use rmpi::abi_support::{Collective, Ticket, Tickets};

use super::{Body, Flight, Partitions};
use crate::prelude::*;
use crate::process;

/// What each start does. The request keeps the communicator alive for it.
pub enum Work {
    Send(Sending),
    Receive(Receiving),
    Collective(Arc<Collective>, rmpi::Comm),
    PartitionedSend(Sending, Partitions),
    PartitionedReceive(Receiving, Partitions),
}

#[derive(Clone, Copy)]
enum State {
    Inactive,
    AwaitingPartitions,
    Flying(Flight),
}

/// A [`State`] that a waiting thread reads while another marks a partition or cancels. A lock's
/// instructions would wait for the cache line of the message just sent.
#[derive(Default)]
struct SharedState {
    variant: AtomicU8,
    /// Written before `variant`, and only while that has no ticket.
    ticket: AtomicU64,
}

impl SharedState {
    #[inline]
    fn get(&self) -> State {
        let ticket = || Ticket::from_bits(self.ticket.load(Relaxed));
        State::Flying(match self.variant.load(Acquire) {
            0 => return State::Inactive,
            1 => return State::AwaitingPartitions,
            2 => Flight::Done,
            3 => Flight::FromNullPeer,
            4 => Flight::Send(ticket()),
            5 => Flight::SynchronousSend(ticket()),
            6 => Flight::Receive(ticket()),
            7 => Flight::Task(ticket()),
            _ => Flight::Watched(ticket()),
        })
    }

    #[inline]
    fn set(&self, state: State) {
        let (variant, ticket) = match state {
            State::Inactive => (0, None),
            State::AwaitingPartitions => (1, None),
            State::Flying(Flight::Done) => (2, None),
            State::Flying(Flight::FromNullPeer) => (3, None),
            State::Flying(Flight::Send(ticket)) => (4, Some(ticket)),
            State::Flying(Flight::SynchronousSend(ticket)) => (5, Some(ticket)),
            State::Flying(Flight::Receive(ticket)) => (6, Some(ticket)),
            State::Flying(Flight::Task(ticket)) => (7, Some(ticket)),
            State::Flying(Flight::Watched(ticket)) => (8, Some(ticket)),
        };
        if let Some(ticket) = ticket {
            self.ticket.store(ticket.to_bits(), Relaxed);
        }
        self.variant.store(variant, Release);
    }
}

pub struct Persistent {
    work: Work,
    state: SharedState,
}

impl Persistent {
    pub fn request(comm: &'static Object<Communicator>, work: Work) -> Request {
        let body = Body::Persistent(Box::new(Self { work, state: SharedState::default() }));
        Handle::new(Operation { comm: Some(comm.share()), body })
    }

    #[inline]
    pub(super) fn flight(&self) -> Option<Flight> {
        if let State::Flying(flight) = self.state.get() { Some(flight) } else { None }
    }

    #[inline]
    pub(super) fn is_active(&self) -> bool {
        !matches!(self.state.get(), State::Inactive)
    }

    #[inline]
    pub(super) fn deactivate(&self) {
        self.state.set(State::Inactive);
    }

    #[track_caller]
    #[inline]
    pub fn start(&self) -> Result<()> {
        if self.is_active() {
            return fail!(ERR_REQUEST, "the request is active already: wait for it first");
        }
        let state = match &self.work {
            Work::PartitionedSend(_, partitions) if partitions.reset() => State::AwaitingPartitions,
            Work::Send(send) | Work::PartitionedSend(send, _) => State::Flying(send.post()?),
            Work::Receive(receive) | Work::PartitionedReceive(receive, _) => {
                State::Flying(receive.post()?)
            }
            Work::Collective(call, comm) => {
                State::Flying(Flight::of_collective(call.clone(), comm)?)
            }
        };
        self.state.set(state);
        Ok(())
    }

    #[track_caller]
    pub fn mark_ready(&self, partition: i32) -> Result<()> {
        let Work::PartitionedSend(send, partitions) = &self.work else {
            return fail!(ERR_REQUEST, "the request is not a partitioned send");
        };
        if partitions.mark(partition)? {
            self.state.set(State::Flying(send.post()?));
            process::get()?.driver.wake_waiters();
        }
        Ok(())
    }

    pub fn has_arrived(&self, partition: i32) -> Result<bool> {
        let Work::PartitionedReceive(_, partitions) = &self.work else {
            return fail!(ERR_REQUEST, "the request is not a partitioned receive");
        };
        partitions.check(partition)?;
        let mut engine = process::get()?.driver.lock();
        let is_done = engine.test(&mut |tickets| self.is_done(tickets));
        let outcome = self.flight().and_then(Flight::ticket).and_then(|ticket| engine.peek(ticket));
        outcome.and_then(|it| it.error).map_or(Ok(is_done), |error| Err((*error).into()))
    }

    pub(super) fn is_done(&self, tickets: &Tickets<'_>) -> bool {
        match self.state.get() {
            State::Inactive => true,
            State::AwaitingPartitions => false,
            State::Flying(flight) => flight.is_done(tickets),
        }
    }

    pub(super) fn cancel(&self) -> Result<()> {
        if self.flight().map(Flight::cancel).transpose()? == Some(true) {
            self.state.set(State::Flying(Flight::Done));
            process::get()?.driver.wake_waiters();
        }
        Ok(())
    }
}
