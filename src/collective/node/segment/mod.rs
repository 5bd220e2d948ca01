//! Boards: the flags and slots on which a communicator's ranks within a node run collectives.
//!
//! Each member leases a board from its own arena, and only it writes its notes. A call is a series of
//! *steps*. In each, every member posts one *note*: a cache line that describes the call and holds a
//! short payload. Longer ones lie behind the notes. Members read each other's in place.
//!
//! Rules:
//! 1. A member reads another's payload of step `s` only after acquiring its note of step `s`, and
//!    only until it posts step `s + 1` or closes.
//! 2. A member writes a payload only into a place whose last step `s` everybody has left,
//!    which it knows by acquiring everybody's note of a later step.
//! 3. A board is leased again only once every member of its last lease has closed.
//!
//! They hold whatever the members believe the call to be, so a mismatch is never a data race.
#![allow(unsafe_code)]

mod cells;
mod crowd;
mod payloads;

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, Zeroable};

use self::cells::Cells;
pub(crate) use self::cells::cell_bytes;
use self::crowd::Seating;
pub(crate) use self::payloads::PAYLOAD_BYTES_MAX;
use self::payloads::{BUFFERS_END, Buffers};
use crate::data::ElementType;
use crate::fabric::shm::{ARENA_BYTES, Node};
use crate::sys::cpu::prefetch_for_write;

const BOARDS: usize = 16;
const BOARD_BYTES: usize = ARENA_BYTES / BOARDS;
const HEAD_BYTES: usize = 4096;
/// How many steps a member can run ahead of the slowest.
const NOTES: u64 = 32;
/// An order for places that are used in turn. In a regular one, a reader's hardware prefetcher would
/// take the next away before it is written.
const SCATTERED: [u8; NOTES as usize] = [
    0, 19, 7, 26, 13, 3, 22, 10, 29, 5, 17, 24, 1, 14, 31, 8, 20, 4, 27, 11, 18, 2, 30, 9, 23, 15,
    6, 25, 12, 21, 28, 16,
];
const INLINE_BYTES_MAX: usize = 32;
const CELLS_BYTES: usize = BOARD_BYTES - BUFFERS_END;
/// A note keeps the code of its element type in these bits, and its marks in the others.
const ELEMENT_MASK: u32 = (1 << ElementType::BITS) - 1;
const SWAP_MARK: u32 = 1 << 31;

#[repr(C, align(64))]
struct Note {
    payload: UnsafeCell<[u8; INLINE_BYTES_MAX]>,
    stamp: AtomicU64,
    bytes: AtomicU64,
    element: AtomicU32,
    history: AtomicU32,
    /// From 1.
    step: AtomicU64,
}

#[repr(C)]
struct Head {
    notes: [Note; 2 * NOTES as usize - 1],
    /// The last lease that the owner has closed.
    closed: AtomicU64,
    /// The last step for which any member has claimed the owner's common buffer.
    common_claimed: AtomicU64,
}

const _: () = assert!(size_of::<Note>() == 64 && size_of::<Head>() <= HEAD_BYTES);

/// What a note says of its call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Caption {
    pub(crate) stamp: u64,
    pub(crate) bytes: u64,
    pub(crate) element: u32,
    /// A digest of all calls so far, which shows a disagreement that nobody had to read.
    pub(crate) history: u32,
}

/// One member's board, as it tells the others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Lease {
    seat: u32,
    board: u32,
    /// From 1; 0 is no lease.
    generation: u64,
}

impl Lease {
    pub(crate) fn is_granted(self) -> bool {
        self.generation != 0
    }

    fn place(self, node: &Node) -> Place {
        assert!((self.board as usize) < BOARDS);
        // SAFETY: the arena holds `BOARDS` boards.
        Place(unsafe { node.arena(self.seat as usize).add(self.board as usize * BOARD_BYTES) })
    }
}

/// The start of a board. It is used only beside the [`Node`] that maps it.
#[derive(Clone, Copy)]
struct Place(NonNull<u8>);

// SAFETY: the rules share a board between processes, so also between threads.
unsafe impl Send for Place {}

impl Place {
    #[inline(always)]
    fn head(&self) -> &Head {
        // SAFETY: it is mapped, aligned and valid when zeroed, and all its fields allow sharing.
        unsafe { self.0.cast().as_ref() }
    }

    #[inline(always)]
    fn note(&self, step: u64) -> &Note {
        &self.head().notes[2 * usize::from(SCATTERED[(step % NOTES) as usize])]
    }

    #[inline(always)]
    fn has_posted(&self, step: u64) -> bool {
        self.note(step).step.load(Acquire) >= step
    }
}

/// A rank's boards that no communicator uses. Board 0 is the world's.
pub(crate) struct Pool {
    /// Each with the leases that must close before it is free.
    idle: Mutex<Vec<(Lease, Vec<Lease>)>>,
    node: Arc<Node>,
}

impl Pool {
    pub(crate) fn new(node: &Arc<Node>) -> Self {
        let seat = node.local_rank();
        let unused = |board| (Lease { seat: seat as u32, board, generation: 0 }, Vec::new());
        Self {
            idle: Mutex::new((1..BOARDS as u32).rev().map(unused).collect()),
            node: node.clone(),
        }
    }

    fn pool(&self) -> MutexGuard<'_, Vec<(Lease, Vec<Lease>)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A blank board, if one is free. It must go to [`Board::new`] or [`return_unused`](Self::return_unused).
    pub(crate) fn lease_board(&self) -> Lease {
        let has_closed =
            |lease: &Lease| lease.place(&self.node).head().closed.load(Acquire) >= lease.generation;
        let mut pool = self.pool();
        let Some(index) = pool.iter().rposition(|(_, readers)| readers.iter().all(has_closed))
        else {
            return Lease::zeroed();
        };
        let (last, _) = pool.remove(index);
        let place = last.place(&self.node);
        place.head().notes.iter().for_each(|note| note.step.store(0, Relaxed));
        place.head().common_claimed.store(0, Relaxed);
        Lease { generation: last.generation + 1, ..last }
    }

    /// For a lease that some member could not match, so that nobody will read the board.
    pub(crate) fn return_unused(&self, lease: Lease) {
        if lease.is_granted() {
            self.pool().push((lease, Vec::new()));
        }
    }
}

/// The boards of one communicator's members on this node.
pub(crate) struct Board {
    places: Vec<Place>,
    leases: Vec<Lease>,
    me: usize,
    /// The last step that this member posted.
    step: u64,
    /// A step that every member is known to have posted.
    posted_by_all: u64,
    buffers: Buffers,
    cells: Cells,
    seating: Seating,
    pool: Arc<Pool>,
    node: Arc<Node>,
}

impl Board {
    /// The world's boards, which need no agreement. Make it once.
    pub(crate) fn of_world(pool: &Arc<Pool>) -> Self {
        let node = &pool.node;
        let leases =
            (0..node.local_size() as u32).map(|seat| Lease { seat, board: 0, generation: 1 });
        Self::new(pool, leases.collect(), node.local_rank())
    }

    /// From every member's lease. They must have come through shared memory, from the members'
    /// own [`Pool::lease_board`].
    pub(crate) fn new(pool: &Arc<Pool>, leases: Vec<Lease>, me: usize) -> Self {
        let node = &pool.node;
        let places = leases.iter().map(|lease| lease.place(node)).collect();
        let (cells, seating) = (Cells::Held { swaps: 0 }, Seating::default());
        Self {
            places,
            leases,
            me,
            step: 0,
            posted_by_all: 0,
            buffers: Buffers::default(),
            cells,
            seating,
            pool: pool.clone(),
            node: node.clone(),
        }
    }

    pub(crate) fn me(&self) -> usize {
        self.me
    }

    pub(crate) fn steps_posted(&self) -> u64 {
        self.step
    }

    /// Begins the next step, and wakes the members that sleep.
    ///
    /// # Panics
    /// Unless [`has_room`](Self::has_room) has said yes.
    #[inline(always)]
    pub(crate) fn post(&mut self, caption: Caption) {
        self.post_marked(caption, 0);
    }

    #[inline(always)]
    fn post_marked(&mut self, caption: Caption, mark: u32) {
        assert!(self.has_room(0));
        self.step += 1;
        let mark = mark | self.buffers.post(self.step);
        let place = &self.places[self.me];
        let note = place.note(self.step);
        note.stamp.store(caption.stamp, Relaxed);
        note.bytes.store(caption.bytes, Relaxed);
        note.element.store(caption.element & ELEMENT_MASK | mark, Relaxed);
        note.history.store(caption.history, Relaxed);
        note.step.store(self.step, Release);
        // The next line may be polled already; the one after is not.
        prefetch_for_write(std::ptr::from_ref(place.note(self.step + 2)).cast());
        self.node.wake(self.leases.iter().map(|lease| lease.seat as usize));
    }

    /// Whether every member has posted the current step. `next` remembers how far the look got.
    #[inline(always)]
    pub(crate) fn have_all_posted(&mut self, next: &mut usize) -> bool {
        while let Some(place) = self.places.get(*next) {
            // Not this member's own line: a reader has probably taken it away.
            if *next != self.me && !place.has_posted(self.step) {
                return false;
            }
            *next += 1;
        }
        self.posted_by_all = self.step;
        true
    }

    #[inline(always)]
    pub(crate) fn notes(&self) -> Notes<'_> {
        Notes(self)
    }

    /// The members that have not posted the current step, or with `for_room` those of them that are
    /// furthest behind.
    pub(crate) fn laggards(&self, for_room: bool) -> impl Iterator<Item = usize> {
        let behind = move |step| {
            (0..self.places.len()).filter(move |&member| !self.places[member].has_posted(step))
        };
        let first = if for_room { self.posted_by_all + 1 } else { self.step };
        (first..=self.step).find(|&step| behind(step).next().is_some()).into_iter().flat_map(behind)
    }

    /// What `member` said in the steps that its board still shows, oldest first.
    pub(crate) fn recent_captions(&self, member: usize) -> Vec<(u64, Caption)> {
        let read = |note: &Note| (note.step.load(Acquire), caption_of(note));
        let mut captions: Vec<_> = self.places[member]
            .head()
            .notes
            .iter()
            .map(read)
            .filter(|&(step, _)| step > 0)
            .collect();
        captions.sort_by_key(|&(step, _)| step);
        captions
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        let own = self.leases[self.me];
        self.places[self.me].head().closed.store(own.generation, Release);
        self.pool.pool().push((own, std::mem::take(&mut self.leases)));
    }
}

#[inline(always)]
fn caption_of(note: &Note) -> Caption {
    Caption {
        stamp: note.stamp.load(Relaxed),
        bytes: note.bytes.load(Relaxed),
        element: note.element.load(Relaxed) & ELEMENT_MASK,
        history: note.history.load(Relaxed),
    }
}

/// The members' notes of the current step.
#[derive(Clone, Copy)]
pub(crate) struct Notes<'b>(&'b Board);

impl Notes<'_> {
    /// `None` until `member` has posted.
    #[inline(always)]
    pub(crate) fn caption(self, member: usize) -> Option<Caption> {
        let place = &self.0.places[member];
        place.has_posted(self.0.step).then(|| caption_of(place.note(self.0.step)))
    }

    /// Whether the notes of all members but `me` say `caption`. They must have posted.
    #[inline(always)]
    pub(crate) fn others_say(self, me: usize, caption: Caption) -> bool {
        let mut all = true;
        for (member, place) in self.0.places.iter().enumerate() {
            all &= member == me || caption_of(place.note(self.0.step)) == caption;
        }
        all
    }
}
