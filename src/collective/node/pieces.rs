//! How a node collective cuts its buffers, and which way it takes. All members must answer alike,
//! except on how they copy.

use std::ops::Range;

use super::segment::{PAYLOAD_BYTES_MAX, pair_slot_bytes};
use crate::data::op::Reducer;
use crate::data::{copy_bytes, copy_from_memory, copy_to_memory};
use crate::sys::cpu::{LINE_BYTES, PAGE_BYTES};
use crate::tuning::Tuning;

const KIB: usize = 1 << 10;

/// The piece in a gather, scatter or reduce. Short ones start the readers sooner; among many
/// members, who may be sharing cores, each step costs more than that gains.
pub(super) fn stream_piece_bytes(members: usize, bytes: usize) -> usize {
    if members == 2 {
        (bytes / 8).next_multiple_of(64).clamp(4 * KIB, 64 * KIB)
    } else {
        PAYLOAD_BYTES_MAX
    }
}

/// The piece where all members write, then read. A short one stays in cache; a long one
/// pays less often for the step.
pub(super) fn exchange_piece_bytes(members: usize) -> usize {
    if members == 2 { 64 * KIB } else { PAYLOAD_BYTES_MAX }
}

/// The piece for each pair of members.
pub(super) fn pair_slot_piece_bytes(members: usize) -> usize {
    pair_slot_bytes(members).min(64 * KIB)
}

/// The part of a piece that one member of a reduction combines. The pair slots of the members who
/// share a core should fit in its cache.
pub(super) fn slice_bytes_max(members: usize) -> usize {
    pair_slot_bytes(members).min(32 * KIB)
}

/// What a slice's length is a multiple of. Vectors that straddle lines are slow, and so are streams
/// that begin within a page. But whole pages leave the last slices short, so that their members
/// write lines that they have not just read. That costs as much as another piece.
pub(super) fn slice_alignment(piece_count: usize) -> usize {
    if piece_count >= 16 { PAGE_BYTES } else { LINE_BYTES }
}

/// Whether an alltoall's blocks are long enough for a pair slot each. Shorter ones share a flag's
/// lines.
#[inline]
pub(super) fn swaps(block_bytes: usize) -> bool {
    block_bytes >= KIB
}

/// What a member may post for each other in an alltoallv. Longer blocks are quicker as messages, whose
/// readers start before their writers are done.
#[inline]
pub(super) fn posted_block_bytes_max(members: usize) -> usize {
    (PAYLOAD_BYTES_MAX / members).min(8 * KIB)
}

/// Whether a reduction saves more by sharing the arithmetic than its extra step costs.
pub(super) fn slices(members: usize, bytes: usize, is_rooted: bool) -> bool {
    if is_rooted {
        members > 4 && members * bytes > 128 * KIB
    } else {
        members > 2 && members * bytes > 48 * KIB
    }
}

/// Whether a long reduction can cut its operands into slices of whole elements.
#[inline]
pub(super) fn fits_pair_slot(members: usize, reducer: &dyn Reducer) -> bool {
    reducer.element_bytes() <= pair_slot_bytes(members).min(PAYLOAD_BYTES_MAX)
}

/// Whether a reduce-scatter of `bytes` in all has blocks long enough for a pair slot each.
#[inline]
pub(super) fn swaps_operands(members: usize, bytes: usize) -> bool {
    swaps(bytes / members) || bytes > PAYLOAD_BYTES_MAX
}

/// Whether the last member of a scan reads the others' operands sooner than messages would combine
/// them on their way.
#[inline]
pub(super) fn suits_scan(members: usize, bytes: usize) -> bool {
    (members - 1).saturating_mul(bytes) <= PAYLOAD_BYTES_MAX
}

/// Whether a broadcast goes through the segments. Between two members, a long message is quicker:
/// its reader starts before its writer is done.
#[inline]
pub(super) fn suits_broadcast(members: usize, bytes: usize) -> bool {
    members > 2 || bytes <= 32 * KIB
}

/// Whether the members' outputs are so long that fetching their lines first would only evict others.
#[inline]
pub(super) fn outputs_leave_cache(members: usize, bytes: usize) -> bool {
    let outputs = if members == 2 { 1 } else { members };
    bytes.saturating_mul(outputs) >= Tuning::get().uncached_outputs_bytes_min
}

/// The ways to copy out of a call's input, and into its output.
pub(super) struct Copiers {
    pub(super) fetch: fn(&mut [u8], &[u8]),
    pub(super) deliver: fn(&mut [u8], &[u8]),
}

impl Copiers {
    /// For buffers of `bytes`.
    #[inline]
    pub(super) fn new(members: usize, bytes: usize) -> Self {
        if outputs_leave_cache(members, bytes) {
            Self { fetch: copy_from_memory, deliver: copy_to_memory }
        } else {
            Self { fetch: copy_bytes, deliver: copy_bytes }
        }
    }
}

/// As much of `piece` as lies in a block of `bytes`.
#[inline]
pub(super) fn within(piece: &Range<usize>, bytes: usize) -> Range<usize> {
    piece.start.min(bytes)..piece.end.min(bytes)
}

/// Cuts `bytes` into pieces of whole `unit`s, each at most `piece_bytes_max` or else one unit. An
/// empty buffer is one piece, so that every call takes a step and is compared.
#[inline(always)]
pub(super) fn cut(
    bytes: usize,
    piece_bytes_max: usize,
    unit: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    debug_assert!(piece_bytes_max <= PAYLOAD_BYTES_MAX);
    let piece_bytes = if bytes <= piece_bytes_max {
        bytes
    } else {
        // Of nearly one length: a last one that fits in its flag would upset the swapping of buffers.
        let (units, units_max) = (bytes / unit, (piece_bytes_max / unit).max(1));
        units.div_ceil(units.div_ceil(units_max)).next_multiple_of(64).min(units_max) * unit
    };
    std::iter::successors(Some(0..piece_bytes), move |last| {
        (last.end < bytes).then(|| last.end..bytes.min(last.end + piece_bytes))
    })
}
