//! A collective call whose arguments have been checked, in its three forms.

use std::sync::Arc;

use rmpi::abi_support::{self, Collective, CollectiveKind, Side};

use super::request::{Flight, Persistent, Work};
use crate::prelude::*;

pub struct Plan {
    comm: &'static Object<Communicator>,
    call: Collective,
}

impl Plan {
    #[inline(always)]
    pub fn new(comm: &'static Object<Communicator>, call: Collective) -> Self {
        Self { comm, call }
    }

    #[track_caller]
    #[inline]
    pub fn run(&self) -> Result<()> {
        Ok(self.call.run(self.comm.core()?)?)
    }

    #[track_caller]
    pub fn start(&mut self, request: Out<Request>) -> Result<()> {
        request.check()?;
        let flight = Flight::of_collective(self.take(), self.comm.core()?)?;
        request.set(Operation::flying(self.comm, flight))
    }

    /// Ranks may start persistent collectives in different orders, so each gets a communicator.
    #[track_caller]
    pub fn persist(&mut self, info: Info, request: Out<Request>) -> Result<()> {
        info.optional()?;
        let work =
            Work::Collective(Arc::new(self.take()), abi_support::dup_for_plan(self.comm.core()?)?);
        request.set(Persistent::request(self.comm, work))
    }

    fn take(&mut self) -> Collective {
        let spent = Collective::new(CollectiveKind::Barrier, Side::InPlace, Side::InPlace);
        std::mem::replace(&mut self.call, spent)
    }
}
