//! Whether a rank does nothing but test or probe in vain.

use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::context::RankState;
use crate::engine::{PollCounts, Runtime};
use crate::sys::thread::ticks_used;

/// Long enough for a loop that sleeps a second between its tests.
const SAMPLE_TIME: Duration = Duration::from_millis(1200);
/// A thread that uses more than 100 µs of processor time for each test computes between them.
const TESTS_PER_TICK_MIN: u64 = 100;
/// The kernel's count of processor time is coarse.
const TICKS_IGNORED: u64 = 3;

#[derive(Default)]
pub(super) struct PollWatch {
    /// As of the last sample.
    is_polling: AtomicBool,
}

struct Sample {
    vain_tests: u64,
    moves: Option<u64>,
    ticks: u64,
}

impl Sample {
    fn take(runtime: &Runtime, rank_state: &Weak<RankState>) -> Self {
        let PollCounts { vain_tests, tester, .. } = runtime.poll_counts();
        let moves = rank_state.upgrade().and_then(|rank_state| moves(&rank_state));
        Self { vain_tests, moves, ticks: tester.and_then(ticks_used).unwrap_or(0) }
    }
}

/// A number that changes when the rank communicates. `None` if it can do so unseen, through a
/// window, or may be polling for another job.
fn moves(rank_state: &RankState) -> Option<u64> {
    let contexts = rank_state.contexts();
    let is_unseen = rank_state.directory().has_had_foreign_peers()
        || contexts.iter().any(|context| context.noun() == "window");
    let calls = contexts.iter().map(|context| u64::from(context.calls().begun()));
    (!is_unseen).then(|| calls.fold(rank_state.runtime().poll_counts().moves, u64::wrapping_add))
}

impl PollWatch {
    /// Takes samples while the rank makes vain tests. It never returns.
    pub(super) async fn run(&self, runtime: &Runtime, rank_state: &Weak<RankState>) {
        loop {
            runtime.next_vain_test().await;
            let mut before = Sample::take(runtime, rank_state);
            loop {
                tokio::time::sleep(SAMPLE_TIME).await;
                let after = Sample::take(runtime, rank_state);
                let tests = after.vain_tests - before.vain_tests;
                let ticks = after.ticks.saturating_sub(before.ticks + TICKS_IGNORED);
                let is_polling = tests > ticks * TESTS_PER_TICK_MIN
                    && after.moves.is_some_and(|moves| before.moves == Some(moves));
                if !self.is_polling.swap(is_polling, Relaxed) && is_polling {
                    runtime.declare_quiet();
                }
                if tests == 0 {
                    break;
                }
                before = after;
            }
        }
    }

    /// For [`Snapshot::polling`](rmpi_launch::diagnosis::Snapshot::polling).
    pub(super) fn look(&self, rank_state: &RankState) -> Option<u64> {
        self.is_polling.load(Relaxed).then(|| moves(rank_state)).flatten()
    }
}
