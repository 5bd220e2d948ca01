//! The collective calls of a rank that is recorded.

use super::Site;
use super::signature::Kind;
use crate::context::Context;
use crate::engine::{Timed, name_call};

/// A blocking call, which lasts until this is dropped.
pub(super) struct TimedCall<'c> {
    context: &'c Context,
    timed: Timed<'c>,
    board_steps_before: Option<u64>,
}

impl Context {
    /// `None` unless the rank is recorded.
    pub(super) fn time_collective(&self, kind: Kind, site: Site) -> Option<TimedCall<'_>> {
        let recorder = self.runtime.recorder()?;
        recorder.count_collective();
        let timed = recorder.begin_wait(&|| name_call(kind.name(), Some(site)))?;
        Some(TimedCall { context: self, timed, board_steps_before: self.board_steps() })
    }

    /// Watching this from outside spares the boards' own path a branch.
    fn board_steps(&self) -> Option<u64> {
        Some(self.board.try_lock().ok()?.board.as_ref().map_or(0, |board| board.steps_posted()))
    }
}

impl Drop for TimedCall<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        self.timed.is_on_board = self.context.board_steps() > self.board_steps_before;
    }
}
