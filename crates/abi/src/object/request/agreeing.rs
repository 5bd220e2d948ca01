//! The request of `MPIX_Comm_iagree`.

use rmpi::Agreement;
use rmpi::abi_support::{Ticket, Tickets};

use super::{Activity, Completion, CompletionMode, Flight};
use crate::prelude::*;
use crate::process;

pub struct Agreeing {
    pub ticket: Ticket,
    pub flag: Later<i32>,
}

impl Agreeing {
    /// The flag is agreed even if the call fails.
    pub fn report(agreement: Agreement, flag: Out<i32>) -> Result<()> {
        flag.set(agreement.flag as i32)?;
        agreement.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }
}

impl Activity for Agreeing {
    fn is_done(&self, tickets: &Tickets<'_>) -> bool {
        tickets.is_done(self.ticket)
    }

    fn conclude(&self, mode: CompletionMode) -> Completion {
        let agreement = process::get().ok().and_then(|it| it.driver.lock().output(self.ticket));
        let Completion { status, error } = Flight::Task(self.ticket).conclude_unlocked(mode);
        let failure = agreement.and_then(|it| Self::report(it, self.flag.get()).err());
        Completion { status, error: error.or(failure) }
    }

    fn cancel(&self) -> Result<()> {
        Flight::Task(self.ticket).cancel().map(drop)
    }

    fn abandon(&self, _: Ref<Operation>) -> Result<()> {
        Flight::Task(self.ticket).abandon()
    }
}
