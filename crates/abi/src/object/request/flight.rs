//! One operation in the engine.

use std::borrow::Borrow;
use std::task::{Poll, ready};

use rmpi::abi_support::{self, Collective, Collector, Locked, Ticket, Tickets};

use super::{Claim, CompletionMode, watched};
use crate::prelude::*;
use crate::process;

#[derive(Clone, Copy)]
pub enum Flight {
    /// It was done as soon as it was posted.
    Done,
    /// A receive from the null peer.
    FromNullPeer,
    Send(Ticket),
    /// A synchronous send, which only its receiver can end. If it has left the engine
    /// uncollected, it was cancelled.
    SynchronousSend(Ticket),
    /// If it has left the engine uncollected, it was cancelled.
    Receive(Ticket),
    /// A collective, or anything else that has no status and cannot be cancelled.
    Task(Ticket),
    /// Any of those under `--check`, whose ledger knows which.
    Watched(Ticket),
}

/// How a request ended.
pub struct Completion {
    pub status: Status,
    pub error: Option<Error>,
}

impl From<Status> for Completion {
    #[inline]
    fn from(status: Status) -> Self {
        Self { status, error: None }
    }
}

impl Flight {
    /// Has the engine run a collective.
    #[track_caller]
    #[inline]
    pub fn of_collective(
        call: impl Borrow<Collective> + Send + 'static,
        comm: &rmpi::Comm,
    ) -> Result<Self> {
        if abi_support::is_checked(comm) {
            let [sent, received] = call.borrow().buffers(comm);
            let claim = Claim::new(sent, received)?;
            return Ok(claim.watch(Self::Task(Collective::start(call, comm)?)));
        }
        Ok(Self::Task(Collective::start(call, comm)?))
    }

    #[inline(always)]
    pub(super) fn ticket(self) -> Option<Ticket> {
        match self {
            Self::Done | Self::FromNullPeer => None,
            Self::Send(ticket)
            | Self::SynchronousSend(ticket)
            | Self::Receive(ticket)
            | Self::Task(ticket)
            | Self::Watched(ticket) => Some(ticket),
        }
    }

    #[inline]
    pub fn is_done(self, tickets: &Tickets<'_>) -> bool {
        self.ticket().is_none_or(|ticket| tickets.is_done(ticket))
    }

    /// Its status, once it has succeeded. `None` leaves it to [`conclude`](Self::conclude).
    #[inline(always)]
    pub fn collect(self, engine: &mut Collector<'_>) -> Poll<Option<Status>> {
        let ticket = match self {
            Self::Done => return Poll::Ready(Some(Status::EMPTY)),
            Self::FromNullPeer => return Poll::Ready(Some(Status::FROM_NULL_PEER)),
            Self::Watched(_) => return Poll::Ready(None),
            Self::Send(ticket)
            | Self::SynchronousSend(ticket)
            | Self::Receive(ticket)
            | Self::Task(ticket) => ticket,
        };
        Poll::Ready(ready!(engine.collect(ticket)).map(|outcome| match self {
            Self::Receive(_) => {
                Status::new(outcome.source as i32, outcome.tag as i32, outcome.bytes)
            }
            _ => Status::EMPTY,
        }))
    }

    /// How it ended, once it is done.
    #[inline(always)]
    pub fn conclude(self, engine: &mut Locked<'_>, mode: CompletionMode) -> Completion {
        if let Self::Watched(ticket) = self {
            return watched::conclude(ticket, engine, mode);
        }
        let outcome = self.ticket().and_then(|ticket| match mode {
            CompletionMode::Complete => engine.collect(ticket),
            CompletionMode::Peek => engine.peek(ticket),
        });
        if let (Self::Receive(ticket), None) = (self, &outcome)
            && let Some(death) = engine.stall(ticket)
        {
            let error = Error::from(death).classed(X_ERR_PROC_FAILED_PENDING);
            return Completion { status: Status::EMPTY, error: Some(error) };
        }
        let status = match (self, &outcome) {
            (Self::Receive(_), Some(outcome)) => {
                let bytes = if outcome.error.is_none() { outcome.bytes } else { 0 };
                Status::new(outcome.source as i32, outcome.tag as i32, bytes)
            }
            (Self::Receive(_) | Self::SynchronousSend(_), None) => Status::CANCELLED,
            (Self::FromNullPeer, _) => Status::FROM_NULL_PEER,
            _ => Status::EMPTY,
        };
        Completion {
            status,
            error: outcome.and_then(|outcome| outcome.error).map(|error| (*error).into()),
        }
    }

    /// As [`conclude`](Self::conclude), for a caller without the engine's lock.
    pub fn conclude_unlocked(self, mode: CompletionMode) -> Completion {
        match process::get() {
            Ok(process) => self.conclude(&mut process.driver.lock(), mode),
            Err(error) => Completion { status: Status::EMPTY, error: Some(error) },
        }
    }

    pub fn wait(self) -> Result<Completion> {
        let mut engine = process::get()?.driver.lock();
        engine.wait(|tickets| self.is_done(tickets))?;
        Ok(self.conclude(&mut engine, CompletionMode::Complete))
    }

    /// Takes back a receive or a synchronous send that has no match. A standard send goes on from a
    /// copy so that no wait for it blocks; then this returns true, and the send counts as done.
    pub fn cancel(self) -> Result<bool> {
        let driver = &process::get()?.driver;
        match self {
            Self::Send(ticket) => driver.lock().detach_from_buffer(ticket),
            Self::Receive(ticket) => drop(driver.lock().withdraw(ticket)),
            Self::Task(_) => return fail!(ERR_REQUEST, "a collective call cannot be cancelled"),
            Self::SynchronousSend(ticket) => driver.lock().retract(ticket),
            Self::Watched(ticket) => {
                let is_released = watched::flight(ticket).cancel()?;
                is_released.then(|| watched::release(ticket));
                return Ok(is_released);
            }
            Self::Done | Self::FromNullPeer => {}
        }
        Ok(matches!(self, Self::Send(_)))
    }

    pub fn abandon(self) -> Result<()> {
        if let Self::Watched(ticket) = self {
            watched::release(ticket);
        }
        if let Some(ticket) = self.ticket() {
            process::get()?.driver.lock().detach(ticket);
        }
        Ok(())
    }
}
