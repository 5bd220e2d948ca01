//! How long a waiting thread spins and yields before it sleeps.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::placement::Placement;
use crate::sys::cpu::preemptions;

/// About a cache line's journey across sockets, many times over: an answer that is on its way
/// arrives within this.
const SPIN_TIME: Duration = Duration::from_micros(20);
/// Reading the clock takes as long as several polls.
const SPINS_PER_CLOCK_READ: u32 = 64;
/// Waking from sleep costs up to 100 µs, which is lost in a wait this long.
const YIELD_TIME: Duration = Duration::from_millis(2);
/// A yield that takes this long gave the core to somebody who is not waiting too.
const PREEMPTION_TIME_MIN: Duration = Duration::from_micros(800);
/// Crowded ranks take turns, and each waits for all the others'. So the last two grow to this much for
/// each rank on a core, and to a quarter of it.
const TURN_TIME: Duration = Duration::from_micros(800);
/// Long yields that add up to less, beyond what the ranks' own work explains, are accidents.
const ALLOWANCE_MIN: Duration = Duration::from_millis(6);
/// How long a rank with a busy neighbor sleeps where it would yield, doubling while the neighbor
/// stays. The kernel hands a woken thread the core at once, but one that yields to a busy process
/// waits for a whole time slice.
const WARY_TIME_RANGE: (Duration, Duration) =
    (Duration::from_millis(4), Duration::from_millis(128));
/// So many tests in a row that find nothing are a loop. Fewer are a look between other work, for
/// which a yield to a busy process would cost a time slice each.
const TESTS_BEFORE_YIELD: u32 = 8;

/// How many ranks of the physical machine share a core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crowding {
    ranks: usize,
    cores: usize,
    /// This rank's number among them, if it is known.
    place: Option<usize>,
}

impl Crowding {
    pub(crate) fn of(ranks: usize, cores: usize) -> Self {
        Self { ranks, cores: cores.max(1), place: None }
    }

    pub(crate) fn at(self, place: Option<usize>) -> Self {
        Self { place, ..self }
    }

    pub(super) fn is_crowded(self) -> bool {
        self.ranks > self.cores
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    Spin,
    /// With the time now.
    Yield(Instant),
    Sleep,
}

/// One stretch of waiting in which nothing has moved.
#[derive(Default)]
pub(super) struct Lull {
    spins: u32,
    /// When the clock was first read.
    start: Option<Instant>,
    has_yielded: bool,
    is_long: bool,
}

pub(super) struct Pacing {
    ranks_per_core: u32,
    placement: Option<Placement>,
    /// Whether another thread wants this core, so that spinning would only delay the answer.
    shares_core: bool,
    /// The count of [`preemptions`] after the last yield.
    preemptions: u64,
    /// When the last yield ended, unless a sleep has followed.
    turn_start: Option<Instant>,
    /// How much longer long yields may take before a busy neighbor is blamed.
    allowance: Duration,
    wary_time: Duration,
    wary_until: Option<Instant>,
    /// How many tests in a row have found nothing, and the engine's count of polls after the last.
    vain_tests: (u32, u64),
}

impl Pacing {
    pub(super) fn new(crowding @ Crowding { ranks, cores, place }: Crowding) -> Self {
        let ranks_per_core = ranks.div_ceil(cores).try_into().unwrap_or(u32::MAX);
        let share = place.filter(|_| crowding.is_crowded()).map(|place| place * cores / ranks);
        Self {
            ranks_per_core,
            placement: share.map(|share| Placement::new(share, cores)),
            shares_core: ranks_per_core > 1,
            preemptions: 0,
            turn_start: None,
            allowance: ALLOWANCE_MIN,
            wary_time: Duration::ZERO,
            wary_until: None,
            vain_tests: (0, 0),
        }
    }

    pub(super) fn ranks_per_core(&self) -> u32 {
        self.ranks_per_core
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.ranks_per_core > 1
    }

    #[inline]
    pub(super) fn shares_core(&self) -> bool {
        self.shares_core
    }

    #[inline]
    pub(super) fn next_pause(&mut self, lull: &mut Lull) -> Pause {
        lull.spins += 1;
        if !self.shares_core
            && !lull.has_yielded
            && !lull.spins.is_multiple_of(SPINS_PER_CLOCK_READ)
        {
            return Pause::Spin;
        }
        self.pause_by_clock(lull)
    }

    #[inline(never)]
    fn pause_by_clock(&mut self, lull: &mut Lull) -> Pause {
        if lull.is_long {
            return Pause::Sleep;
        }
        let now = Instant::now();
        let waited = now - *lull.start.get_or_insert(now);
        if !self.shares_core && waited < SPIN_TIME {
            return Pause::Spin;
        }
        lull.has_yielded = true;
        let is_patient = waited < YIELD_TIME.max(TURN_TIME * self.ranks_per_core);
        if is_patient && self.wary_until.is_none_or(|until| until <= now) {
            return Pause::Yield(now);
        }
        // A rank that was woken for nothing goes back to sleep at once.
        (lull.is_long, self.turn_start) = (true, None);
        Pause::Sleep
    }

    /// Counts a test that found nothing in these `polls` of the engine, and returns whether to yield.
    pub(super) fn yields_after_vain_test(&mut self, polls: Range<u64>) -> bool {
        let (count, last_poll) = self.vain_tests;
        let count = if last_poll == polls.start { count.saturating_add(1) } else { 1 };
        self.vain_tests = (count, polls.end);
        self.is_crowded() && count >= TESTS_BEFORE_YIELD
    }

    /// Follows [`Pause::Yield`].
    pub(super) fn has_yielded(&mut self, since: Instant) {
        if !self.is_crowded() {
            let before = std::mem::replace(&mut self.preemptions, preemptions());
            self.shares_core = self.preemptions != before;
        }
        let now = Instant::now();
        if let Some(placement) = &mut self.placement {
            placement.restore(now);
        }
        self.account_for_yield(since..now);
    }

    fn account_for_yield(&mut self, Range { start, end }: Range<Instant>) {
        // The others on this core probably work as long as this rank, some twice as long.
        let turn =
            self.turn_start.replace(end).map_or(Duration::ZERO, |began| start - began.min(start));
        let allowance_max = ALLOWANCE_MIN.max(TURN_TIME * self.ranks_per_core);
        self.allowance = allowance_max.min(self.allowance + turn * 2 * self.ranks_per_core);
        if end - start < PREEMPTION_TIME_MIN.max(TURN_TIME / 4 * self.ranks_per_core) {
            return;
        }
        if let Some(rest) = self.allowance.checked_sub(end - start) {
            self.allowance = rest;
            return;
        }
        let is_repeated = self.wary_until.is_some_and(|until| start < until + 2 * allowance_max);
        let doubled = if is_repeated { 2 * self.wary_time } else { Duration::ZERO };
        self.wary_time = doubled.clamp(WARY_TIME_RANGE.0, WARY_TIME_RANGE.1);
        // Ranks that sleep make each other's yields long, so each new period needs new evidence.
        (self.allowance, self.wary_until) = (allowance_max, Some(end + self.wary_time));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100 tests yield, if a wait polls the engine after every `run` of them.
    fn yields(crowding: Crowding, run: u64) -> usize {
        let mut pacing = Pacing::new(crowding);
        let polls_of = |test| test + test / run..test + test / run + 1;
        (0..100).filter(|&test| pacing.yields_after_vain_test(polls_of(test))).count()
    }

    /// Whether a rank of four on a core turns wary, if it works and yields so many µs in turn.
    fn turns_wary(turns: &[(u64, u64)]) -> bool {
        let (mut pacing, mut now) = (Pacing::new(Crowding::of(4, 1)), Instant::now());
        for &(work, away) in turns.iter().cycle().take(100) {
            let start = now + Duration::from_micros(work);
            now = start + Duration::from_micros(away);
            pacing.account_for_yield(start..now);
        }
        pacing.wary_until.is_some()
    }

    #[test]
    fn a_busy_neighbor_makes_a_rank_wary_and_ranks_that_work_as_it_does_do_not() {
        assert!(turns_wary(&[(10, 30), (10, 30), (10, 3_000)]));
        assert!(!turns_wary(&[(500, 1_500), (1, 900), (1, 900)]));
    }

    #[test]
    fn only_a_crowded_loop_of_tests_gives_up_the_core() {
        assert_eq!(yields(Crowding::of(2, 1), 100), 101 - TESTS_BEFORE_YIELD as usize);
        assert_eq!(yields(Crowding::of(2, 1), 3), 0);
        assert_eq!(yields(Crowding::of(1, 1), 100), 0);
    }
}
