//! Where payloads lie, by their length, and when the next one has room.
//!
//! The shortest are in their note. Others of a few lines go into a ring of *pockets*, which lets
//! their writer run nearly as far ahead. Long ones go into a few *buffers*.
//!
//! Two members swap pockets and buffers in every lap, so that each writes into the lines that it has
//! last read, which it owns already. More members name a buffer in the note, to touch no more memory
//! than they must: a writer takes its own first free one, and roots share a few *common* ones.
//!
//! Rule: a common buffer serves every so many steps, and in each only the first member to claim it.

use std::sync::atomic::Ordering::Relaxed;

use super::{Board, ELEMENT_MASK, HEAD_BYTES, INLINE_BYTES_MAX, NOTES, Notes, SCATTERED};
use crate::sys::cpu::prefetch_lines;

/// Both are odd, so that the swap also suits two members who take turns to write.
const POCKETS: u64 = 29;
const BUFFERS: usize = 5;
/// A longer payload takes so long to write that watching it would only take lines from its writer.
const POCKET_BYTES: usize = 384;
/// Apart, or a reader's hardware prefetcher would run on into the next.
const POCKET_STRIDE: usize = 1 << 10;
const BUFFERS_START: usize = 64 << 10;
pub(crate) const PAYLOAD_BYTES_MAX: usize = 192 << 10;
pub(super) const BUFFERS_END: usize = BUFFERS_START + BUFFERS * PAYLOAD_BYTES_MAX;
const _: () =
    assert!(POCKETS <= NOTES && HEAD_BYTES + NOTES as usize * POCKET_STRIDE <= BUFFERS_START);

/// Among more than two members, the last buffer of each board is a common one.
const COMMON: usize = BUFFERS - 1;
const COMMON_BUFFERS_MAX: usize = 6;
/// A claim costs a cache line's journey, which a shorter payload would notice.
const COMMON_BYTES_MIN: usize = 8 << 10;

/// Where a note names its buffer, counting from 1, beside the code of its element type.
const BUFFER_SHIFT: u32 = ELEMENT_MASK.count_ones();
const BUFFER_MASK: u32 = 7;
const _: () = assert!(BUFFERS <= BUFFER_MASK as usize);

/// How a member among more than two has used its buffers.
#[derive(Default)]
pub(super) struct Buffers {
    /// The step in which each was last posted, or 0.
    last_steps: [u64; BUFFERS],
    drafted: Option<usize>,
}

impl Buffers {
    /// Counts the draft as posted in `step`, and returns the mark by which the note names it.
    #[inline(always)]
    pub(super) fn post(&mut self, step: u64) -> u32 {
        let Some(buffer) = self.drafted.take() else { return 0 };
        self.last_steps[buffer] = step;
        (buffer as u32 + 1) << BUFFER_SHIFT
    }
}

impl Board {
    #[inline(always)]
    fn names_buffer(&self, bytes: usize) -> bool {
        bytes > POCKET_BYTES && self.places.len() != 2
    }

    fn common_buffers(&self) -> u64 {
        self.places.len().min(COMMON_BUFFERS_MAX) as u64
    }

    /// The member whose board has the common buffer of `step`.
    fn common_owner(&self, step: u64) -> usize {
        (step % self.common_buffers()) as usize
    }

    /// Where `member`'s payload of `step` lies. `named` tells the buffer, if the note has to.
    #[inline(always)]
    fn payload(
        &self,
        member: usize,
        step: u64,
        bytes: usize,
        named: impl FnOnce() -> usize,
    ) -> *mut [u8] {
        assert!(bytes <= PAYLOAD_BYTES_MAX);
        let at = |owner: usize, offset| self.places[owner].0.as_ptr().wrapping_add(offset);
        let swapped = |lap: u64| member ^ usize::from(self.places.len() == 2 && lap % 2 == 1);
        let start = if bytes <= INLINE_BYTES_MAX {
            self.places[member].note(step).payload.get().cast()
        } else if bytes <= POCKET_BYTES {
            let pocket = usize::from(SCATTERED[(step % POCKETS) as usize]);
            at(swapped(step / POCKETS), HEAD_BYTES + pocket * POCKET_STRIDE)
        } else {
            let buffer = if self.names_buffer(bytes) { named() } else { step as usize % BUFFERS };
            assert!(buffer < BUFFERS, "the member has posted no long payload");
            let owner = if self.names_buffer(bytes) && buffer == COMMON {
                self.common_owner(step)
            } else {
                swapped(step / BUFFERS as u64)
            };
            at(owner, BUFFERS_START + buffer * PAYLOAD_BYTES_MAX)
        };
        std::ptr::slice_from_raw_parts_mut(start, bytes)
    }

    /// Whether the next note can take `bytes` yet.
    #[inline(always)]
    pub(crate) fn has_room(&mut self, bytes: usize) -> bool {
        if bytes <= INLINE_BYTES_MAX {
            self.may_lead_by(NOTES)
        } else if bytes <= POCKET_BYTES {
            self.may_lead_by(POCKETS)
        } else if self.names_buffer(bytes) {
            self.may_lead_by(NOTES) && self.free_buffer().is_some()
        } else {
            self.may_lead_by(BUFFERS as u64)
        }
    }

    /// As [`has_room`](Self::has_room), for [`claim_common`](Self::claim_common).
    #[inline(always)]
    pub(crate) fn has_common_room(&mut self) -> bool {
        self.may_lead_by(self.common_buffers())
    }

    /// Whether a root should put `bytes` into a common buffer.
    #[inline(always)]
    pub(crate) fn suits_common(&self, bytes: usize) -> bool {
        bytes >= COMMON_BYTES_MIN && self.names_buffer(bytes)
    }

    /// The payload of the next note, in a common buffer, unless another member has claimed that.
    ///
    /// # Panics
    /// Unless the payload suits one, and there is room.
    pub(crate) fn claim_common(&mut self, bytes: usize) -> Option<&mut [u8]> {
        assert!(self.suits_common(bytes) && self.has_common_room());
        let step = self.step + 1;
        let claimed = &self.places[self.common_owner(step)].head().common_claimed;
        if claimed.fetch_max(step, Relaxed) >= step {
            return None;
        }
        self.buffers.drafted = Some(COMMON);
        // SAFETY: rule 2, by `has_common_room`, and this module's rule.
        Some(unsafe { &mut *self.payload(self.me, step, bytes, || COMMON) })
    }

    /// Whether everybody has left the step that lies `depth` before the next.
    #[inline(always)]
    fn may_lead_by(&mut self, depth: u64) -> bool {
        self.step + 2 <= self.posted_by_all + depth
            // Finding more than is needed now spares the next steps this look.
            || self.have_others_posted(self.step + 1 - depth / 2)
            || self.have_others_posted(self.step + 2 - depth)
    }

    fn free_buffer(&mut self) -> Option<usize> {
        let last_steps = self.buffers.last_steps;
        last_steps[..COMMON].iter().position(|&last| {
            last < self.posted_by_all.max(1)
                || last < self.step && self.have_others_posted(last + 1)
        })
    }

    /// Looks at `step`, which this member has posted, and is later than `posted_by_all`.
    fn have_others_posted(&mut self, step: u64) -> bool {
        let mut places = self.places.iter().enumerate();
        let have_posted = places.all(|(member, place)| member == self.me || place.has_posted(step));
        if have_posted {
            self.posted_by_all = step;
        }
        have_posted
    }

    /// The payload of the next note, beside the notes of the current step.
    ///
    /// # Panics
    /// Unless [`has_room`](Self::has_room) has said yes.
    #[inline(always)]
    pub(crate) fn draft(&mut self, bytes: usize) -> (&mut [u8], Notes<'_>) {
        assert!(self.has_room(bytes));
        let buffer = if self.names_buffer(bytes) { self.free_buffer() } else { None };
        self.buffers.drafted = buffer;
        let payload =
            self.payload(self.me, self.step + 1, bytes, || buffer.expect("there is room"));
        // SAFETY: rule 2, by `has_room`; the current step's payloads lie elsewhere.
        (unsafe { &mut *payload }, self.notes())
    }

    /// Whether [`watch_payload`](Self::watch_payload) does anything.
    #[inline(always)]
    pub(crate) fn watches(&self, bytes: usize) -> bool {
        (INLINE_BYTES_MAX + 1..=POCKET_BYTES).contains(&bytes) && self.places.len() == 2
    }

    /// Fetches the lines of the payload that the other of two members is about to post, so that they
    /// travel beside its note and not after it.
    #[inline(always)]
    pub(crate) fn watch_payload(&self, bytes: usize) {
        if self.watches(bytes) {
            prefetch_lines(self.payload(1 - self.me, self.step, bytes, || 0).cast(), bytes);
        }
    }
}

impl<'b> Notes<'b> {
    /// The payload that `member` drafted with this length.
    ///
    /// # Panics
    /// Unless `member` has posted, and has drafted a long payload if this one is.
    #[inline(always)]
    pub(crate) fn payload(self, member: usize, bytes: usize) -> &'b [u8] {
        let (board, place) = (self.0, &self.0.places[member]);
        assert!(board.step > 0 && place.has_posted(board.step));
        let mark = || place.note(board.step).element.load(Relaxed) >> BUFFER_SHIFT & BUFFER_MASK;
        let payload = board.payload(member, board.step, bytes, || mark().wrapping_sub(1) as usize);
        // SAFETY: rule 1: the note is acquired, and posting again needs the board that `'b` borrows.
        unsafe { &*payload }
    }
}
