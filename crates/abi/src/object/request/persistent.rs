//! Requests that are started again and again.

use std::sync::Arc;

use rmpi::abi_support::{Collective, Tickets};

use super::{Activity, Completion, CompletionMode, Flight, Partitions};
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

pub struct Persistent {
    work: Work,
    /// Never held while the engine's lock is taken.
    state: Guarded<State>,
}

impl Persistent {
    pub fn request(comm: &'static Object<Communicator>, work: Work) -> Request {
        Operation::request(Some(comm), Self { work, state: Guarded::new(State::Inactive) })
    }

    fn flight(&self) -> Option<Flight> {
        if let State::Flying(flight) = *self.state.lock() { Some(flight) } else { None }
    }

    #[track_caller]
    pub fn start(&self) -> Result<()> {
        if self.is_started() == Some(true) {
            return fail!(ERR_REQUEST, "the request is active already: wait for it first");
        }
        let state = match &self.work {
            Work::PartitionedSend(_, partitions) if partitions.reset() => State::AwaitingPartitions,
            Work::Send(send) | Work::PartitionedSend(send, _) => State::Flying(send.post()?),
            Work::Receive(receive) | Work::PartitionedReceive(receive, _) => {
                State::Flying(receive.post()?)
            }
            Work::Collective(call, comm) => State::Flying(Flight::Task(call.clone().start(comm)?)),
        };
        *self.state.lock() = state;
        Ok(())
    }

    #[track_caller]
    pub fn mark_ready(&self, partition: i32) -> Result<()> {
        let Work::PartitionedSend(send, partitions) = &self.work else {
            return fail!(ERR_REQUEST, "the request is not a partitioned send");
        };
        if partitions.mark(partition)? {
            let flight = send.post()?;
            *self.state.lock() = State::Flying(flight);
            process::get()?.driver.wake_waiters();
        }
        Ok(())
    }

    pub fn has_arrived(&self, partition: i32) -> Result<bool> {
        let Work::PartitionedReceive(_, partitions) = &self.work else {
            return fail!(ERR_REQUEST, "the request is not a partitioned receive");
        };
        partitions.check(partition)?;
        Ok(process::get()?.driver.lock().test(&mut |tickets| self.is_done(tickets)))
    }
}

impl Activity for Persistent {
    fn is_done(&self, tickets: &Tickets<'_>) -> bool {
        match *self.state.lock() {
            State::Inactive => true,
            State::AwaitingPartitions => false,
            State::Flying(flight) => flight.is_done(tickets),
        }
    }

    fn conclude(&self, mode: CompletionMode) -> Completion {
        let completion = self.flight().unwrap_or(Flight::Done).conclude_unlocked(mode);
        if mode == CompletionMode::Complete {
            *self.state.lock() = State::Inactive;
        }
        completion
    }

    fn cancel(&self) -> Result<()> {
        if self.flight().map(Flight::cancel).transpose()? == Some(true) {
            *self.state.lock() = State::Flying(Flight::Done);
            process::get()?.driver.wake_waiters();
        }
        Ok(())
    }

    fn abandon(&self, _: Ref<Operation>) -> Result<()> {
        self.flight().map_or(Ok(()), Flight::abandon)
    }

    fn is_started(&self) -> Option<bool> {
        Some(!matches!(*self.state.lock(), State::Inactive))
    }
}
