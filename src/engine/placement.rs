//! Spreading ranks that outnumber their cores.
//!
//! An exchange lasts as long as the fullest core needs to give each of its ranks a turn. The kernel
//! leaves ranks that keep yielding where they are, often five against three, and parts neighbors.

use std::time::{Duration, Instant};

use crate::sys::affinity;

/// A move takes some tens of microseconds, so a kernel that undoes every one costs under 1%.
const MOVE_GAP_MIN: Duration = Duration::from_millis(10);

/// Keeps a rank that waits on its share of the machine's cores, without binding it.
pub(super) struct Placement {
    /// Which of so many cores is this rank's.
    share: usize,
    cores: usize,
    own_core: Option<usize>,
    last_move: Option<Instant>,
}

impl Placement {
    pub(super) fn new(share: usize, cores: usize) -> Self {
        Self { share, cores, own_core: None, last_move: None }
    }

    /// Now and then moves this thread back, if it may run on all the machine's cores.
    #[inline]
    pub(super) fn restore(&mut self, now: Instant) {
        if self.own_core != Some(affinity::current_core())
            && self.last_move.is_none_or(|time| now - time >= MOVE_GAP_MIN)
        {
            self.move_back(now);
        }
    }

    #[cold]
    fn move_back(&mut self, now: Instant) {
        self.last_move = Some(now);
        self.own_core = affinity::allowed_core(self.share, self.cores);
        if let Some(core) = self.own_core.filter(|&core| core != affinity::current_core()) {
            affinity::move_to(core);
        }
    }
}
