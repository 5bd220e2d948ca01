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
/// One preemption is an accident; another this soon is a neighbor.
const PREEMPTION_GAP_MAX: Duration = Duration::from_millis(5);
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
            wary_time: Duration::ZERO,
            wary_until: None,
            vain_tests: (0, 0),
        }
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
        lull.is_long = true;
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
        if now - since < PREEMPTION_TIME_MIN.max(TURN_TIME / 4 * self.ranks_per_core) {
            return;
        }
        let is_repeated = self.wary_until.is_some_and(|until| since < until + PREEMPTION_GAP_MAX);
        self.wary_time = if is_repeated {
            (2 * self.wary_time).clamp(WARY_TIME_RANGE.0, WARY_TIME_RANGE.1)
        } else {
            Duration::ZERO
        };
        self.wary_until = Some(now + self.wary_time);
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

    #[test]
    fn only_a_crowded_loop_of_tests_gives_up_the_core() {
        assert_eq!(yields(Crowding::of(2, 1), 100), 101 - TESTS_BEFORE_YIELD as usize);
        assert_eq!(yields(Crowding::of(2, 1), 3), 0);
        assert_eq!(yields(Crowding::of(1, 1), 100), 0);
    }
}
