//! The request of `MPI_Isendrecv`.

use rmpi::abi_support::Tickets;

use super::{Activity, Completion, CompletionMode, Flight};
use crate::prelude::*;

pub struct Pair {
    pub send: Guarded<Flight>,
    pub receive: Flight,
}

impl Pair {
    fn send(&self) -> Flight {
        *self.send.lock()
    }
}

impl Activity for Pair {
    fn is_done(&self, tickets: &Tickets<'_>) -> bool {
        self.send().is_done(tickets) && self.receive.is_done(tickets)
    }

    fn conclude(&self, mode: CompletionMode) -> Completion {
        let (sent, received) =
            (self.send().conclude_unlocked(mode), self.receive.conclude_unlocked(mode));
        Completion { status: received.status, error: received.error.or(sent.error) }
    }

    fn cancel(&self) -> Result<()> {
        if self.send().cancel()? {
            *self.send.lock() = Flight::Done;
        }
        self.receive.cancel().map(drop)
    }

    fn abandon(&self, _: Ref<Operation>) -> Result<()> {
        self.send().abandon().and(self.receive.abandon())
    }
}
