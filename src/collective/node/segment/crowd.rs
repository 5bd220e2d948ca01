//! Members that outnumber their cores: who shares a core with whom.
//!
//! A step lasts as long as the fullest core needs to give each of its members a turn. The kernel
//! leaves ranks that keep yielding where they are, often five against three, and parts neighbours.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::Board;

const STEPS_PER_LOOK: u64 = 16;
/// A move takes some tens of microseconds, so a kernel that undoes every one costs under 1%.
const MOVE_GAP_MIN: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Seating {
    next_look_step: u64,
    own_core: Option<usize>,
    last_move: Option<Instant>,
}

impl Board {
    fn core_of(&self, member: usize) -> &AtomicU32 {
        self.node.core_hint(self.leases[member].seat as usize)
    }

    /// Whether any of `members` has yet to post the current step, and probably needs this very core
    /// for that. It reads no note from another core, whose writer would have to take the line back.
    pub(crate) fn is_core_needed_by(&self, mut members: Range<usize>) -> bool {
        let here = sched_getcpu() as u32;
        if self.core_of(self.me).load(Relaxed) != here {
            self.core_of(self.me).store(here, Relaxed);
        }
        members.any(|member| {
            member != self.me
                && self.core_of(member).load(Relaxed) == here
                && !self.places[member].has_posted(self.step)
        })
    }

    /// Now and then moves this thread to its rank's share of the machine's `cores`, if it may run on
    /// them all. It stays unbound.
    #[inline(always)]
    pub(crate) fn return_to_own_core(&mut self, cores: usize) {
        if self.step >= self.seating.next_look_step {
            self.seating.next_look_step = self.step + STEPS_PER_LOOK;
            if self.seating.own_core != Some(sched_getcpu()) {
                self.move_to_own_core(cores);
            }
        }
    }

    #[cold]
    fn move_to_own_core(&mut self, cores: usize) {
        if self.seating.last_move.is_some_and(|time| time.elapsed() < MOVE_GAP_MIN) {
            return;
        }
        self.seating.last_move = Some(Instant::now());
        let Some(allowed) =
            sched_getaffinity(None).ok().filter(|set| set.count() as usize == cores)
        else {
            return;
        };
        let share = self.node.local_rank() * cores / self.node.local_size();
        self.seating.own_core =
            (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).nth(share);
        if let Some(core) = self.seating.own_core.filter(|&core| core != sched_getcpu()) {
            let mut only = CpuSet::new();
            only.set(core);
            // A refusal only leaves the thread where it is.
            let _ = sched_setaffinity(None, &only).and_then(|()| sched_setaffinity(None, &allowed));
        }
    }
}
