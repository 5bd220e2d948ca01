//! Cells: the way for data that each member has for one other member alone.
//!
//! Each pair of members has two cells, one on either board, and each holds one of them. In a *swap*
//! all fill the cells that they hold, and take the other ones. So a member always writes into lines
//! that it has just read, which a core does several times faster than taking them from their readers.
//!
//! Rules:
//! 1. Only its holder touches a cell.
//! 2. A member gives up all its cells by posting a note marked as a swap. It takes the others once it
//!    has acquired such a note of that step from every member, or else never holds cells again.
//!
//! So those who hold cells have counted the same swaps, or one fewer if they have yet to post.

use std::sync::atomic::Ordering::Relaxed;

use super::{BUFFERS_END, Board, CELLS_BYTES, Caption, Notes, Place, SWAP_MARK};
use crate::sys::cpu::LINE_BYTES;

#[derive(Clone, Copy)]
pub(super) enum Cells {
    Held { swaps: u64 },
    GivenUp { swaps: u64, step: u64 },
}

/// How much each cell holds on the boards of `members`.
pub(crate) fn cell_bytes(members: usize) -> usize {
    CELLS_BYTES / (members - 1).max(1) / LINE_BYTES * LINE_BYTES
}

impl Cells {
    /// The first `bytes` of the cell that `me` holds for `other`.
    #[inline(always)]
    fn held(self, places: &[Place], me: usize, other: usize, bytes: usize) -> *mut [u8] {
        let Self::Held { swaps } = self else { panic!("the cells were given up") };
        let cell_bytes = cell_bytes(places.len());
        assert!(bytes <= cell_bytes && other != me && other < places.len());
        let (owner, guest) = if swaps.is_multiple_of(2) { (me, other) } else { (other, me) };
        let offset = BUFFERS_END + (guest - usize::from(guest > owner)) * cell_bytes;
        std::ptr::slice_from_raw_parts_mut(places[owner].0.as_ptr().wrapping_add(offset), bytes)
    }
}

impl Board {
    /// Not after a swap in which some member took no part.
    #[inline(always)]
    pub(crate) fn holds_cells(&self) -> bool {
        matches!(self.cells, Cells::Held { .. })
    }

    /// What `member` gets in the next swap.
    ///
    /// # Panics
    /// Unless this member holds its cells.
    #[inline(always)]
    pub(crate) fn cell_for(&mut self, member: usize, bytes: usize) -> &mut [u8] {
        // SAFETY: rules 1 and 2: giving it up needs the board that the result borrows.
        unsafe { &mut *self.cells.held(&self.places, self.me, member, bytes) }
    }

    /// As [`post`](Self::post), and gives up the cells.
    #[inline(always)]
    pub(crate) fn post_swap(&mut self, caption: Caption) {
        let Cells::Held { swaps } = self.cells else { panic!("the cells were given up") };
        self.cells = Cells::GivenUp { swaps, step: self.step + 1 };
        self.post_marked(caption, SWAP_MARK);
    }

    /// Takes the others' cells, if all have given them up in the current step.
    #[inline(always)]
    pub(crate) fn take_cells(&mut self) {
        let Cells::GivenUp { swaps, step } = self.cells else { return };
        let has_swapped = |place: &Place| {
            place.has_posted(step) && place.note(step).element.load(Relaxed) & SWAP_MARK != 0
        };
        let mut places = self.places.iter().enumerate();
        if step == self.step
            && places.all(|(member, place)| member == self.me || has_swapped(place))
        {
            self.cells = Cells::Held { swaps: swaps + 1 };
        }
    }
}

impl<'b> Notes<'b> {
    /// What `member` gave in the last swap.
    ///
    /// # Panics
    /// Unless this member holds its cells.
    #[inline(always)]
    pub(crate) fn cell_from(self, member: usize, bytes: usize) -> &'b [u8] {
        let Board { cells, places, me, .. } = self.0;
        // SAFETY: rules 1 and 2: writing or giving it up needs the board that `'b` borrows.
        unsafe { &*cells.held(places, *me, member, bytes) }
    }
}
