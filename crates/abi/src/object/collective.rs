//! A collective call whose arguments have been checked, in its three forms.

use std::sync::Arc;

use rmpi::Root;
use rmpi::abi_support::{Collective, Memory, Verb};

use super::request::{Flight, Persistent, Work};
use crate::prelude::*;

pub struct Plan {
    comm: &'static Object<Communicator>,
    call: Collective,
}

impl Plan {
    /// `input` is `None` for `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn new(
        comm: &'static Object<Communicator>,
        verb: Verb,
        input: Option<Memory>,
        output: Memory,
    ) -> Self {
        Self { comm, call: Collective { verb, root: Root::Remote(0), input, output } }
    }

    #[inline(always)]
    pub fn rooted(mut self, root: Root) -> Self {
        self.call.root = root;
        self
    }

    #[track_caller]
    #[inline(always)]
    pub fn run(&self) -> Result<()> {
        Ok(self.call.run(self.comm.core()?)?)
    }

    #[track_caller]
    pub fn start(&mut self, request: Out<Request>) -> Result<()> {
        request.check()?;
        let ticket = self.take().start(self.comm.core()?)?;
        request.set(Operation::flying(self.comm, Flight::Task(ticket)))
    }

    /// Ranks may start persistent collectives in different orders, so each gets a communicator.
    #[track_caller]
    pub fn persist(&mut self, info: Info, request: Out<Request>) -> Result<()> {
        info.optional()?;
        let work = Work::Collective(self.take(), self.comm.core()?.dup()?);
        request.set(Persistent::request(self.comm, work))
    }

    fn take(&mut self) -> Arc<Collective> {
        let spent = Self::new(self.comm, Verb::Barrier, None, Memory::EMPTY);
        Arc::new(std::mem::replace(self, spent).call)
    }
}
