//! Combining operands that all lie at hand, as the algorithms by messages would.

use std::ops::Range;

use crate::collective::algorithm::pattern::bracket::Bracket;
use crate::collective::algorithm::pattern::distances;
use crate::collective::blocks::Pieces;
use crate::collective::scratch::Scratch;
use crate::data::copy_bytes;
use crate::data::op::Reducer;

/// Operands are folded in parts of this length, so that the partial results stay in the nearest
/// cache.
const FOLDED_BYTES_MAX: usize = 8 << 10;

/// Gives each member's.
pub(super) type Operands<'f, 'a> = &'f dyn Fn(usize) -> &'a [u8];

/// Combines two or more members' operands into `out`, in the one bracketing.
pub(super) fn fold(
    members: usize,
    operand: Operands<'_, '_>,
    out: &mut [u8],
    reducer: &dyn Reducer,
) {
    if members == 2 {
        return reducer.combine(out, operand(0), operand(1));
    }
    let bracket = Bracket::new(members, 0);
    let parts = Pieces::new(out.len(), FOLDED_BYTES_MAX, reducer.element_bytes());
    let part_bytes = parts.clone().next().map_or(0, |first| first.len());
    with_room(part_bytes * bracket.leaves.ilog2() as usize, |spare| {
        for part in parts {
            let fold = Fold { bracket, operand, part: part.clone(), reducer };
            fold.leaves(0..bracket.leaves, &mut out[part], spare);
        }
    });
}

/// Puts the members before `last` in front of `out`, as recursive doubling brackets a scan: in
/// windows of each length in `widths`, which are powers of two.
pub(super) fn prepend_windows(
    last: usize,
    widths: Range<usize>,
    operand: Operands<'_, '_>,
    out: &mut [u8],
    reducer: &dyn Reducer,
) {
    for width in distances(widths.end.min(last + 1)).filter(|&width| width >= widths.start) {
        if width == 1 || width == last {
            reducer.prepend(operand(last - width), out);
            continue;
        }
        with_room(out.len(), |window| {
            copy_bytes(window, operand(last - width));
            prepend_windows(last - width, 1..width, operand, window, reducer);
            reducer.prepend(window, out);
        });
    }
}

/// Gives `work` so many bytes, from the stack if they are few.
#[inline(always)]
pub(super) fn with_room(bytes: usize, work: impl FnOnce(&mut [u8])) {
    let (mut near, mut far) = ([0_u128; 8], None);
    let room = bytemuck::bytes_of_mut(&mut near).get_mut(..bytes);
    work(room.unwrap_or_else(|| far.insert(Scratch::new(bytes))));
}

struct Fold<'f, 'a> {
    bracket: Bracket,
    operand: Operands<'f, 'a>,
    /// The range of each operand that is combined.
    part: Range<usize>,
    reducer: &'f dyn Reducer,
}

impl Fold<'_, '_> {
    /// `leaves` hold two members or more. `spare` has room for a value at each level below.
    fn leaves(&self, leaves: Range<usize>, out: &mut [u8], spare: &mut [u8]) {
        let operand = |member| &(self.operand)(member)[self.part.clone()];
        let middle = leaves.start.midpoint(leaves.end);
        let [first, first_right, end] =
            [leaves.start, middle, leaves.end].map(|leaf| self.bracket.holder(leaf));
        if end - first == 2 {
            return self.reducer.combine(out, operand(first), operand(first + 1));
        }
        self.leaves(leaves.start..middle, out, spare);
        if end - first_right == 1 {
            return self.reducer.append(out, operand(first_right));
        }
        let (right, spare) = spare.split_at_mut(out.len());
        self.leaves(middle..leaves.end, right, spare);
        self.reducer.append(out, right);
    }
}
