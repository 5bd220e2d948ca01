//! Tests that find nothing, counted so that a rank which polls for ever can be told from a busy one.

use super::runtime::{Entered, Runtime};
use crate::sys::cpu::kernel_thread_id;

/// The engine's counts at one moment.
#[derive(Clone, Copy)]
pub(crate) struct PollCounts {
    pub(crate) vain_tests: u64,
    pub(crate) tester: Option<u32>,
    /// It changes when a message comes or goes, or a thread waits.
    pub(crate) moves: u64,
}

impl Entered<'_> {
    #[inline]
    pub(super) fn count_vain_test(&mut self) {
        self.attendance.vain.tests += 1;
        if self.attendance.vain.tester.is_none() {
            self.announce_tester();
        }
    }

    #[cold]
    fn announce_tester(&mut self) {
        self.attendance.vain.tester = Some(kernel_thread_id());
        self.runtime.tested_in_vain.notify_one();
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.attendance.waiters > 0
    }
}

impl Runtime {
    /// Returns after the next test that finds nothing.
    pub(crate) async fn next_vain_test(&self) {
        self.engine.lock().attendance.vain.tester = None;
        self.tested_in_vain.notified().await;
    }

    pub(crate) fn poll_counts(&self) -> PollCounts {
        self.inspect(|engine| PollCounts {
            vain_tests: engine.attendance.vain.tests,
            tester: engine.attendance.vain.tester,
            // Short messages take no poll, but they do take credit.
            moves: (engine.polls - engine.attendance.vain.polls)
                .wrapping_add(engine.protocol.channels().credit_digest()),
        })
    }

    /// Ends [`fell_quiet`](Self::fell_quiet), as a long sleep does.
    pub(crate) fn declare_quiet(&self) {
        self.quiet.notify_one();
    }
}
