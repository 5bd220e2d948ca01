//! Waiting where members outnumber their cores.
//!
//! A step lasts as long as the fullest core needs to give each of its members a turn. The kernel
//! leaves ranks that keep yielding where they are, often five against three, and parts neighbors.
//! So members spread themselves evenly, and spin only while nobody else needs their core.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::segment::{FLAT_MEMBERS_MAX, Segments, Team, Wish};
use crate::sys::affinity;

const STEPS_PER_CHECK: u64 = 16;
/// A move takes some tens of microseconds, so a kernel that undoes every one costs under 1%.
const MOVE_GAP_MIN: Duration = Duration::from_millis(10);
/// Polls for one member's flag, while others on this core may have work to do.
const POLLS_FOR_ONE_MAX: usize = 40;
/// Polls for the last flags of a step, which all on this core are waiting for.
const POLLS_FOR_ALL_MAX: usize = 250;

/// Keeps a member on its share of the machine's cores, without binding it.
#[derive(Default)]
pub(super) struct Placement {
    next_check_step: u64,
    own_core: Option<usize>,
    last_move: Option<Instant>,
}

impl Placement {
    /// Now and then moves this thread back, if it may run on all the machine's `cores`.
    #[inline]
    pub(super) fn restore(&mut self, segments: &Segments, cores: usize) {
        if segments.steps_posted() >= self.next_check_step {
            self.next_check_step = segments.steps_posted() + STEPS_PER_CHECK;
            if self.own_core != Some(affinity::current_core()) {
                let team = segments.team();
                self.move_to(team.local_rank() * cores / team.members(), cores);
            }
        }
    }

    #[cold]
    fn move_to(&mut self, share: usize, cores: usize) {
        if self.last_move.is_some_and(|time| time.elapsed() < MOVE_GAP_MIN) {
            return;
        }
        self.last_move = Some(Instant::now());
        let allowed = affinity::allowed_cores();
        if allowed.len() == cores {
            self.own_core = allowed.get(share).copied();
            self.own_core
                .filter(|&core| core != affinity::current_core())
                .into_iter()
                .for_each(affinity::move_to);
        }
    }
}

/// Polls a while for `wish`, unless a member that it waits for needs this core. Flags from other cores
/// will probably come sooner than this core would come back after a yield. Among many members,
/// finding that out would cost more than the yield.
#[inline]
pub(super) fn spin_for(team: &Team, wish: Wish, is_fulfilled: impl Fn() -> bool) -> bool {
    if team.members() > FLAT_MEMBERS_MAX {
        return is_fulfilled();
    }
    let polls = if wish.member.is_some() { POLLS_FOR_ONE_MAX } else { POLLS_FOR_ALL_MAX };
    !is_core_needed(team, wish)
        && (0..polls).any(|poll| {
            if poll > 0 {
                std::hint::spin_loop();
            }
            is_fulfilled()
        })
}

/// Whether any member that `wish` waits for last ran on this very core. It reads no flag from another
/// core, whose writer would have to take the line back.
fn is_core_needed(team: &Team, wish: Wish) -> bool {
    let (me, here) = (team.me(), affinity::current_core() as u32);
    if team.core_hint(me).load(Relaxed) != here {
        team.core_hint(me).store(here, Relaxed);
    }
    wish.members(team.members()).any(|member| {
        member != me
            && team.core_hint(member).load(Relaxed) == here
            && !team.is_fulfilled(Wish { member: Some(member), ..wish })
    })
}
