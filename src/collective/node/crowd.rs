//! Waiting where members outnumber their cores.
//!
//! A member spins only while nobody else needs its core.

use std::sync::atomic::Ordering::Relaxed;

use super::segment::{FLAT_MEMBERS_MAX, Team, Wish};
use crate::sys::affinity;

/// Polls for one member's flag, while others on this core may have work to do.
const POLLS_FOR_ONE_MAX: usize = 40;
/// Polls for the last flags of a step, which all on this core are waiting for.
const POLLS_FOR_ALL_MAX: usize = 250;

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
