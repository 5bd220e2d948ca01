//! Requests that the program completes itself.

use std::sync::OnceLock;

use rmpi::abi_support::Tickets;

use super::{Activity, Completion, CompletionMode};
use crate::prelude::*;
use crate::process;

pub struct Generalized {
    functions: RequestFunctions,
    /// Set if the functions are another language's.
    foreign: OnceLock<Box<dyn RequestCallbacks>>,
    state: Guarded<State>,
}

enum State {
    Running,
    /// Freed early. It keeps itself alive, since the program has yet to complete it.
    Abandoned {
        _itself: Ref<Operation>,
    },
    Complete,
}

impl Generalized {
    pub fn new(functions: RequestFunctions) -> Self {
        Self { functions, foreign: OnceLock::new(), state: Guarded::new(State::Running) }
    }

    #[cfg(mpich)]
    pub fn call_as_fortran(&self) {
        self.foreign.get_or_init(|| Box::new(InFortran(self.functions)));
    }

    fn callbacks(&self) -> &dyn RequestCallbacks {
        self.foreign.get().map_or(&self.functions, Box::as_ref)
    }

    /// The caller holds a count of the request.
    pub fn complete(&self) -> Result<()> {
        let before = std::mem::replace(&mut *self.state.lock(), State::Complete);
        process::get()?.driver.wake_waiters();
        if let State::Abandoned { .. } = before { self.callbacks().free() } else { Ok(()) }
    }

    fn is_complete(&self) -> bool {
        matches!(*self.state.lock(), State::Complete)
    }
}

impl Activity for Generalized {
    fn is_done(&self, _: &Tickets<'_>) -> bool {
        self.is_complete()
    }

    fn conclude(&self, mode: CompletionMode) -> Completion {
        let mut status = Status::EMPTY;
        let queried = self.callbacks().query(&mut status);
        let freed = if mode == CompletionMode::Complete { self.callbacks().free() } else { Ok(()) };
        Completion { status, error: freed.and(queried).err() }
    }

    fn cancel(&self) -> Result<()> {
        self.callbacks().cancel(self.is_complete())
    }

    fn abandon(&self, request: Ref<Operation>) -> Result<()> {
        if let running @ State::Running = &mut *self.state.lock() {
            *running = State::Abandoned { _itself: request };
            return Ok(());
        }
        self.callbacks().free()
    }
}
