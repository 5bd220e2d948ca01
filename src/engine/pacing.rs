//! How long a waiting thread spins and yields before it sleeps.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::sys::cpu::thread_time;

/// About a cache line's journey across sockets, many times over: an answer that is on its way
/// arrives within this.
const SPIN_TIME: Duration = Duration::from_micros(20);
/// Reading the clock takes as long as several polls.
const SPINS_PER_CLOCK_READ: u32 = 64;
/// Waking from sleep costs up to 100 µs, which is lost in a wait this long.
const YIELD_TIME: Duration = Duration::from_millis(2);
/// A yield that takes this long gave the core to somebody who is not waiting too.
const PREEMPTION_TIME_MIN: Duration = Duration::from_micros(800);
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

/// A crowded rank that computes this long between two pauses expects the others to do likewise. For
/// some times as long, it then takes a long yield for their turns and not for a neighbor's.
const LONG_TURN_MIN: Duration = Duration::from_micros(200);
const TURNS_EXCUSED: u32 = 8;
const EXCUSED_TIME_MAX: Duration = Duration::from_millis(50);

/// Whether every rank of the physical machine can have a core of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Crowding {
    CoreEach,
    Crowded,
}

impl Crowding {
    pub(crate) fn of(ranks: usize, cores: usize) -> Self {
        if ranks <= cores { Self::CoreEach } else { Self::Crowded }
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

/// When a crowded rank last got its core back.
enum TurnStart {
    AfterYield(Instant),
    /// By the thread's processor time, since a neighbor may be taking the rest.
    AfterSleep(Duration),
}

pub(super) struct Pacing {
    crowding: Crowding,
    wary_time: Duration,
    wary_until: Option<Instant>,
    turn_start: Option<TurnStart>,
    excused_until: Option<Instant>,
    /// How many tests in a row have found nothing, and the engine's count of polls after the last.
    vain_tests: (u32, u64),
}

impl Pacing {
    pub(super) fn new(crowding: Crowding) -> Self {
        Self {
            crowding,
            wary_time: Duration::ZERO,
            wary_until: None,
            turn_start: None,
            excused_until: None,
            vain_tests: (0, 0),
        }
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.crowding == Crowding::Crowded
    }

    #[inline]
    pub(super) fn next_pause(&mut self, lull: &mut Lull) -> Pause {
        lull.spins += 1;
        if self.crowding == Crowding::CoreEach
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
        self.end_turn(now);
        let waited = now - *lull.start.get_or_insert(now);
        if self.crowding == Crowding::CoreEach && waited < SPIN_TIME {
            return Pause::Spin;
        }
        lull.has_yielded = true;
        if waited < YIELD_TIME && self.wary_until.is_none_or(|until| until <= now) {
            Pause::Yield(now)
        } else {
            Pause::Sleep
        }
    }

    /// Counts a test that found nothing in these `polls` of the engine, and returns whether to yield.
    pub(super) fn yields_after_vain_test(&mut self, polls: Range<u64>) -> bool {
        let (count, last_poll) = self.vain_tests;
        let count = if last_poll == polls.start { count.saturating_add(1) } else { 1 };
        self.vain_tests = (count, polls.end);
        self.is_crowded() && count >= TESTS_BEFORE_YIELD
    }

    fn end_turn(&mut self, now: Instant) {
        let turn = match self.turn_start.take() {
            Some(TurnStart::AfterYield(start)) => now - start,
            Some(TurnStart::AfterSleep(start)) => thread_time().saturating_sub(start),
            None => return,
        };
        if turn >= LONG_TURN_MIN {
            self.wary_until = None;
            self.excused_until = Some(now + EXCUSED_TIME_MAX.min(TURNS_EXCUSED * turn));
        }
    }

    /// Follows [`Pause::Sleep`]. A rank that was woken for nothing goes back to sleep at once.
    pub(super) fn has_slept(&mut self, lull: &mut Lull) {
        lull.is_long = true;
        self.turn_start = self.is_crowded().then(|| TurnStart::AfterSleep(thread_time()));
    }

    /// Follows [`Pause::Yield`].
    pub(super) fn has_yielded(&mut self, since: Instant) {
        let now = Instant::now();
        self.turn_start = self.is_crowded().then_some(TurnStart::AfterYield(now));
        if now - since < PREEMPTION_TIME_MIN
            || self.excused_until.is_some_and(|until| since < until)
        {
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
        assert_eq!(yields(Crowding::Crowded, 100), 101 - TESTS_BEFORE_YIELD as usize);
        assert_eq!(yields(Crowding::Crowded, 3), 0);
        assert_eq!(yields(Crowding::CoreEach, 100), 0);
    }
}
