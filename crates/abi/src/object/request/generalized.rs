//! Requests that the program completes itself.

use rmpi::abi_support::Tickets;

use super::{Activity, Completion, CompletionMode};
use crate::prelude::*;
use crate::process;

pub struct Generalized {
    query: GrequestQueryFunction,
    free: GrequestFreeFunction,
    cancel: GrequestCancelFunction,
    extra: Address,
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
    pub fn new(
        query: GrequestQueryFunction,
        free: GrequestFreeFunction,
        cancel: GrequestCancelFunction,
        extra: Address,
    ) -> Self {
        Self { query, free, cancel, extra, state: Guarded::new(State::Running) }
    }

    /// The caller holds a count of the request.
    pub fn complete(&self) -> Result<()> {
        let before = std::mem::replace(&mut *self.state.lock(), State::Complete);
        process::get()?.driver.wake_waiters();
        if let State::Abandoned { .. } = before { self.free.call(self.extra) } else { Ok(()) }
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
        let queried = self.query.call(self.extra, &mut status);
        let freed =
            if mode == CompletionMode::Complete { self.free.call(self.extra) } else { Ok(()) };
        Completion { status, error: freed.and(queried).err() }
    }

    fn cancel(&self) -> Result<()> {
        self.cancel.call(self.extra, self.is_complete())
    }

    fn abandon(&self, request: Ref<Operation>) -> Result<()> {
        if let running @ State::Running = &mut *self.state.lock() {
            *running = State::Abandoned { _itself: request };
            return Ok(());
        }
        self.free.call(self.extra)
    }
}
