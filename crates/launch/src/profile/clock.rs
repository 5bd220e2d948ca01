//! Turns the ranks' times into the head's.
//!
//! A round trip gives the offset between two clocks to within half its length. The quickest of each
//! stretch of the run are kept, and the offset is interpolated between them, since clocks drift.

use std::collections::HashMap;

use rustix::time::{ClockId, clock_gettime};

use super::RoundTrip;

/// Long enough to hold a quick round trip, and short enough to follow a changing drift.
const STRETCH_NS: u64 = 2_000_000_000;
/// Beyond this many, stretches double.
const STRETCHES_MAX: usize = 256;
/// A round trip so many times slower than the quickest is worse than interpolating past it.
const SLOWNESS_MAX: u64 = 4;

/// The monotonic clock.
pub fn now_ns() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Processes that get the same name read the same clock.
pub fn clock_name() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    // Without this link the kernel has no time namespaces.
    let namespace = std::fs::read_link("/proc/self/ns/time").unwrap_or_default();
    Some(format!("{} {}", boot.trim(), namespace.display()))
}

impl RoundTrip {
    fn length(self) -> u64 {
        self.answered.saturating_sub(self.asked)
    }

    fn middle(self) -> u64 {
        self.asked + self.length() / 2
    }

    fn offset(self) -> i128 {
        i128::from(self.told) - i128::from(self.middle())
    }
}

/// The clocks of a run, by number. The first is the head's.
pub(crate) struct Clocks {
    numbers: HashMap<String, usize>,
    clocks: Vec<Clock>,
}

#[derive(Default)]
struct Clock {
    doublings: u32,
    /// The quickest of each stretch, in order.
    trips: Vec<RoundTrip>,
}

impl Clocks {
    pub(crate) fn new(own_name: Option<String>) -> Self {
        let numbers = own_name.map(|name| (name, 0)).into_iter().collect();
        Self { numbers, clocks: vec![Clock::default()] }
    }

    /// The number of the clock. One without a name is taken to be like no other.
    pub(crate) fn enrol(&mut self, name: Option<String>) -> usize {
        let next = self.clocks.len();
        let number = name.map_or(next, |name| *self.numbers.entry(name).or_insert(next));
        self.clocks.resize_with(next.max(number + 1), Clock::default);
        number
    }

    pub(crate) fn learn(&mut self, number: usize, trips: &[RoundTrip]) {
        if number == 0 || trips.is_empty() {
            return;
        }
        let clock = &mut self.clocks[number];
        clock.trips.extend(trips);
        loop {
            let stretch_ns = STRETCH_NS << clock.doublings;
            clock.trips.sort_by_key(|trip| (trip.middle() / stretch_ns, trip.length()));
            clock.trips.dedup_by_key(|trip| trip.middle() / stretch_ns);
            if clock.trips.len() <= STRETCHES_MAX {
                return;
            }
            clock.doublings += 1;
        }
    }

    pub(super) fn alignment(&self, number: usize) -> Alignment {
        let mut trips = self.clocks[number].trips.clone();
        let quickest = trips.iter().map(|trip| trip.length()).min().unwrap_or(0);
        trips.retain(|trip| trip.length() / SLOWNESS_MAX <= quickest);
        Alignment(trips)
    }
}

pub(super) struct Alignment(Vec<RoundTrip>);

impl Alignment {
    /// What the head's clock read when this one read `time`.
    pub(super) fn at_head(&self, time: u64) -> u64 {
        let (before, after) = self.0.split_at(self.0.partition_point(|trip| trip.middle() <= time));
        let offset = match (before.last(), after.first()) {
            (Some(before), Some(after)) => {
                let part =
                    (time - before.middle()) as f64 / (after.middle() - before.middle()) as f64;
                before.offset() + ((after.offset() - before.offset()) as f64 * part) as i128
            }
            (Some(nearest), None) | (None, Some(nearest)) => nearest.offset(),
            (None, None) => 0,
        };
        (i128::from(time) + offset).clamp(0, i64::MAX.into()) as u64
    }

    /// The largest error of the offset that the round trips allow.
    pub(super) fn error_ns(&self) -> u64 {
        self.0.iter().map(|trip| trip.length().div_ceil(2)).max().unwrap_or(0)
    }
}
