//! A rank's streams to and from one other rank of its node.
//!
//! A record is one slot, of a ring or of a shuttle. It holds a few bytes itself and may name a
//! piece that follows them: in the sender's bulk memory, in a freight, or in the shuttle's cargo.
//! There are two shuttles, so that two ranks who send at once can swap them.
//!
//! Rules:
//! 1. One [`Pair`] is made for each ordered pair of seats, and is dropped before their [`Node`].
//! 2. The writer touches a bulk piece only before it pushes the record that names it, and reuses a
//!    block only after it has seen the block's last record consumed.
//! 3. Only a shuttle's holder touches its cargo.
//! 4. A freight's holder writes each piece once, before it pushes the record that names it. The last
//!    record hands the freight over, and the reader holds it once it has read that piece. Or else the
//!    writer keeps it, and writes it again only after it has seen that record consumed.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::hint::spin_loop;
use std::ptr::NonNull;
use std::time::Instant;

use super::freight::{self, Depot, FREIGHT_BYTES, FREIGHTS, Named, Readiness};
use super::node::Node;
use super::ring::{Consumer, Producer, Ring, SLOT_BYTES, Slot};
use super::segment::BULK_BYTES;
use super::shuttle::End;
use super::sleep::{News, Sleep};
use crate::data::copy_bytes;
use crate::data::copy_for_another_core;
use crate::sys::cpu::LINE_BYTES;
use crate::sys::cpu::{prefetch_for_write, prefetch_lines};

pub(super) const BLOCK_BYTES: usize = 16 << 10;
/// Half of them, so that one stalled reader leaves blocks for the others.
pub(super) const BLOCKS_PER_READER_MAX: usize = BULK_BYTES / BLOCK_BYTES / 2;
/// In a record's note, beside the count of its own bytes: its last 8 bytes name a piece.
const HAS_PIECE: u8 = 0x80;
pub(super) const BYTES_BEFORE_PIECE_MAX: usize = SLOT_BYTES - 8;
/// A reader looks for a writer that sleeps on a full ring once in this many records.
const RECORDS_PER_ROOM_CHECK: u64 = 32;
/// Enough lines in flight to hide their journeys behind each other in a burst.
const SLOTS_WRITTEN_AHEAD: u64 = 8;

const PREFETCH_BYTES_MAX: usize = 1 << 10;

/// About the time that the other rank needs to answer. A look before then takes the shuttle's lines
/// back, and the answer has to fetch them again.
const PAUSES_BEFORE_ANSWER: usize = 2;
const ANSWER_LINES_PER_PAUSE: usize = 2;
/// A longer answer gets its first look too soon: more pauses cost near cores more than they save distant ones.
const AWAITED_CARGO_BYTES_MAX: usize = 512;
/// A longer answer takes so long to write that fetching its cargo after its slot is no slower.
const WATCHED_CARGO_BYTES_MAX: usize = 1 << 10;

struct HeldBlock {
    offset: usize,
    used_bytes: usize,
    /// The block is free once this many records are consumed.
    records_end: u64,
}

struct Shuttle {
    end: End<'static>,
    cargo: NonNull<[u8]>,
}

pub(super) struct Pair {
    /// The other rank's index within the node.
    pub(super) other: usize,
    producer: Producer<'static>,
    consumer: Consumer<'static>,
    shuttles: [Shuttle; 2],
    /// The one that arrived last, whose lines are in this core's cache.
    latest_shuttle: usize,
    records_written: u64,
    records_read: u64,
    own_bulk: NonNull<u8>,
    other_bulk: NonNull<u8>,
    /// Oldest first. New pieces go into the last.
    blocks: VecDeque<HeldBlock>,
    /// After a short write: how many records the reader was seen to have consumed.
    blocked_at: Option<u64>,
    /// How many looks in a row have found a record in the ring.
    streak: u32,

    pub(super) depot: Depot,
    pub(super) has_written: bool,
    /// The shuttle that has left since the last record was read, and its bytes of cargo.
    just_passed: Option<(usize, usize)>,
}

// SAFETY: the pointers are into memory that the rules share between processes.
unsafe impl Send for Pair {}

impl Pair {
    /// # Safety
    /// Rule 1.
    pub(super) unsafe fn new(node: &Node, other: usize) -> Self {
        let (me, segment) = (node.me, &node.segment);

        // SAFETY: by rule 1 the mapping outlives these borrows, and each end is made once.
        unsafe {
            let unbind = std::mem::transmute::<Ring<'_>, Ring<'static>>;
            let shuttle = |(first, second)| {
                let (slot, cargo) = segment.shuttle(first, second);
                Shuttle {
                    end: End::new(std::mem::transmute::<&Slot, &'static Slot>(slot), first == me),
                    cargo,
                }
            };
            Self {
                other,
                producer: Producer::new(unbind(segment.ring(me, other))),
                consumer: Consumer::new(unbind(segment.ring(other, me))),
                shuttles: [(me, other), (other, me)].map(shuttle),
                latest_shuttle: 0,
                records_written: 0,
                records_read: 0,
                own_bulk: segment.bulk(me),
                other_bulk: segment.bulk(other),
                blocks: VecDeque::with_capacity(BLOCKS_PER_READER_MAX),
                depot: Depot::default(),
                blocked_at: None,
                streak: 0,
                has_written: false,
                just_passed: None,
            }
        }
    }

    /// Writes both parts as one record, if that needs no block and there is room.
    #[inline(always)]
    pub(super) fn write_whole(&mut self, head: &[u8], body: &[u8]) -> bool {
        let bytes = head.len() + body.len();
        let latest = self.latest_shuttle % 2;
        let index = if self.shuttles[latest].end.is_holder() { latest } else { 1 - latest };
        let Shuttle { end, cargo } = &mut self.shuttles[index];
        if !end.is_holder() {
            return bytes <= SLOT_BYTES && self.push(bytes as u8, holding(head, body));
        }
        if bytes <= SLOT_BYTES {
            end.pass(self.records_written, bytes as u8, holding(head, body));
        } else if head.len() <= BYTES_BEFORE_PIECE_MAX && body.len() <= cargo.len() {
            // SAFETY: rule 3.
            copy_bytes(unsafe { &mut cargo.as_mut()[..body.len()] }, body);
            end.pass(
                self.records_written,
                HAS_PIECE | head.len() as u8,
                naming_piece(head, 0, body.len()),
            );
        } else {
            return false;
        }
        self.records_written += 1;
        self.just_passed = Some((index, if bytes <= SLOT_BYTES { 0 } else { body.len() }));
        true
    }

    #[inline(always)]
    fn push(&mut self, note: u8, fill: impl FnOnce(&mut [u8; SLOT_BYTES])) -> bool {
        let pushed = self.producer.push(note, fill);
        self.records_written += u64::from(pushed);
        prefetch_for_write(
            std::ptr::from_ref(
                self.producer.ring.slot(self.producer.position() + SLOTS_WRITTEN_AHEAD),
            )
            .cast(),
        );
        pushed
    }

    pub(super) fn has_room(&mut self) -> bool {
        self.producer.has_room()
    }

    pub(super) fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub(super) fn last_block_takes(&self, bytes: usize) -> bool {
        self.blocks.back().is_some_and(|block| BLOCK_BYTES - block.used_bytes >= bytes)
    }

    /// `offset` is of a block that no pair holds. A piece must go into it next.
    pub(super) fn add_block(&mut self, offset: usize) {
        assert!(offset + BLOCK_BYTES <= BULK_BYTES);
        self.blocks.push_back(HeldBlock { offset, used_bytes: 0, records_end: u64::MAX });
    }

    pub(super) fn return_blocks(&mut self, free_blocks: &mut Vec<usize>) {
        let consumed = self.producer.consumed();
        while let Some(block) = self.blocks.pop_front_if(|block| block.records_end <= consumed) {
            free_blocks.push(block.offset);
        }
    }

    /// Pushes `head` and as much of `body` as the last block takes, and returns how much of `body`.
    /// The ring must have room.
    pub(super) fn push_piece(&mut self, head: &[u8], body: &[u8]) -> usize {
        let block = self.blocks.back_mut().expect("the caller found one");
        let (offset, bytes) =
            (block.offset + block.used_bytes, body.len().min(BLOCK_BYTES - block.used_bytes));
        block.used_bytes += bytes.next_multiple_of(LINE_BYTES);
        block.records_end = self.producer.position() + 1;
        let next = block.offset + block.used_bytes
            ..block.offset + BLOCK_BYTES.min(block.used_bytes + bytes);
        // SAFETY: rule 2: no record names this part of the block yet, and it lies within the bulk memory.
        let piece =
            unsafe { std::slice::from_raw_parts_mut(self.own_bulk.add(offset).as_ptr(), bytes) };
        copy_for_another_core(piece, &body[..bytes]);
        assert!(self.push(HAS_PIECE | head.len() as u8, naming_piece(head, offset, bytes)));
        if bytes <= PREFETCH_BYTES_MAX {
            // The next piece is probably like this one, so take its lines back from the reader now.
            next.step_by(LINE_BYTES)
                .for_each(|at| prefetch_for_write(self.own_bulk.as_ptr().wrapping_add(at)));
        }
        bytes
    }

    /// Pushes `head` and as much of `body` as a freight and the ring take, and returns how much of
    /// `body`, and whether any rest should wait for the freight. With none of `body`, no `head` goes
    /// either. The depot must hold a freight, and the ring must have room.
    pub(super) fn push_freight(
        &mut self,
        mut head: &[u8],
        body: &[u8],
        after_first: impl Fn(),
    ) -> (usize, bool) {
        // A write without a head is mostly the rest of a long one.
        let is_long = head.is_empty() || body.len() > FREIGHT_BYTES;
        let keeps = is_long && !self.depot.holds_both();
        let readiness = self.depot.readiness(|| self.producer.consumed(), keeps);
        if readiness != Readiness::Now {
            return (0, readiness == Readiness::OnceRead);
        }
        let (freight, start, mut written) = (self.depot.take(), Instant::now(), 0);
        let bulk = if freight.is_own { self.own_bulk } else { self.other_bulk };
        let (is_refill, mut gives_up) = (keeps && freight.kept_until.is_some(), false);
        for (part, is_end) in freight::pieces(body.len(), is_long) {
            // SAFETY: rule 4: this rank holds the freight, which is ready, and `pieces` stays within it.
            let piece = unsafe {
                std::slice::from_raw_parts_mut(
                    bulk.add(freight.offset + part.start).as_ptr(),
                    part.len(),
                )
            };
            copy_bytes(piece, &body[part.clone()]);
            gives_up = is_refill && self.depot.gives_up_refill(part.end, start);
            let is_last = is_end || gives_up || !self.producer.has_room_for(2);
            let name = freight.name_piece(part.start, is_last && !keeps);
            assert!(self.push(HAS_PIECE | head.len() as u8, naming_piece(head, name, part.len())));
            if written == 0 {
                after_first();
            }
            (head, written) = (&[], part.end);
            if is_last {
                break;
            }
        }
        if keeps {
            self.depot.keep(freight, self.producer.position());
        } else {
            self.depot.rivalry.has_filled(written, start.elapsed());
        }
        (written, is_long && !gives_up)
    }

    #[inline(always)]
    pub(super) fn set_blocked(&mut self, is_blocked: bool) {
        self.blocked_at = is_blocked.then(|| self.producer.consumed_seen());
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.blocked_at.is_some()
    }

    /// Whether there is a record to read, or a blocked write may get further.
    pub(super) fn has_news(&mut self) -> bool {
        self.consumer.peek().is_some()
            || self.has_shuttle_record()
            || self.blocked_at.is_some_and(|at| self.producer.consumed() != at)
    }

    #[inline(always)]
    fn has_shuttle_record(&self) -> bool {
        let [one, other] = &self.shuttles;
        one.end.peek(self.records_read).is_some() || other.end.peek(self.records_read).is_some()
    }

    /// Whether [`read`](Self::read) has something.
    #[inline(always)]
    pub(super) fn has_record(&mut self) -> bool {
        if self.consumer.peek().is_some() {
            return true;
        }
        self.streak = 0;
        self.has_shuttle_record()
    }

    /// [`has_record`](Self::has_record), up to `looks` times. A shuttle that has just left will probably
    /// come back with as much cargo, up to `bytes_max`, so those lines are fetched along with its slot.
    #[inline(always)]
    pub(super) fn awaits_record(&mut self, looks: usize, bytes_max: usize) -> bool {
        let (mut cargo, mut bytes) = (std::ptr::null(), 0);
        if let (Some((index, passed_bytes)), 2..) = (self.just_passed, looks) {
            let mut pauses = PAUSES_BEFORE_ANSWER;
            if (1..=WATCHED_CARGO_BYTES_MAX).contains(&passed_bytes.min(bytes_max)) {
                cargo = self.shuttles[index].cargo.as_ptr().cast();
                bytes = passed_bytes.min(bytes_max);
                let lines = bytes.min(AWAITED_CARGO_BYTES_MAX).div_ceil(LINE_BYTES);
                pauses += 1 + lines / ANSWER_LINES_PER_PAUSE;
            }
            // Ranks that send at once swap their shuttles, and need not wait.
            let other = &self.shuttles[1 - index].end;
            (0..pauses)
                .take_while(|_| other.peek(self.records_read).is_none())
                .for_each(|_| spin_loop());
        }
        for _ in 0..looks {
            prefetch_lines(cargo, bytes);
            if self.has_record() {
                return true;
            }
            spin_loop();
        }
        false
    }

    /// Passes on the own bytes and the piece of the record that [`has_record`](Self::has_record) saw.
    #[inline(always)]
    pub(super) fn read(&mut self, node: &Node, mut deliver: impl FnMut(&[u8], &[u8])) {
        let (record, mut slot) = (self.records_read, [0; SLOT_BYTES]);
        (self.records_read, self.just_passed) = (record + 1, None);
        let arrived = (0..2).find(|&index| self.shuttles[index].end.peek(record).is_some());
        // One call of `deliver` serves both ways, since it is large.
        let (note, mut pieces) = match arrived {
            Some(index) => {
                self.latest_shuttle = index;
                let Shuttle { end, cargo } = &mut self.shuttles[index];
                (end.take(record, copying_to(&mut slot)), *cargo)
            }
            None => {
                self.streak = self.streak.saturating_add(1);
                (
                    self.consumer.look(copying_to(&mut slot)),
                    NonNull::slice_from_raw_parts(self.other_bulk, FREIGHTS.end),
                )
            }
        };
        let note = note.expect("the caller saw a record");
        let mut piece: &[u8] = &[];
        if note & HAS_PIECE != 0 {
            let place: [u32; 2] = bytemuck::pod_read_unaligned(&slot[BYTES_BEFORE_PIECE_MAX..]);
            let (named, bytes) = (Named::new(place[0] as usize), place[1] as usize);
            let offset = named.offset;
            if FREIGHTS.contains(&offset) {
                if named.is_own {
                    pieces = NonNull::slice_from_raw_parts(self.own_bulk, FREIGHTS.end);
                }
                // Nothing is written before `deliver` has returned, since that needs `self`.
                self.depot.begins_to_read(named);
            }
            assert!(offset + bytes <= pieces.len());
            // SAFETY: rule 3 or 4, or rule 2: the record is not consumed yet. The bounds were checked.
            piece = unsafe {
                std::slice::from_raw_parts(pieces.cast::<u8>().add(offset).as_ptr(), bytes)
            };
            prefetch_lines(piece.as_ptr(), bytes.min(PREFETCH_BYTES_MAX));
        }
        deliver(&slot[..usize::from(note & !HAS_PIECE)], piece);

        if arrived.is_none() {
            if self.is_in_burst() {
                self.consumer.take_line();
            }
            self.consumer.pop(|_, _| ());
            if note & HAS_PIECE != 0
                || self.consumer.position().is_multiple_of(RECORDS_PER_ROOM_CHECK)
            {
                Sleep::news_is_published();
                node.wake_if_waiting(self.other, News::Room);
            }
        }
    }

    #[inline(always)]
    pub(super) fn is_in_burst(&self) -> bool {
        self.streak > 1
    }
}

#[inline(always)]
fn copying_to(copy: &mut [u8; SLOT_BYTES]) -> impl FnOnce(u8, &[u8; SLOT_BYTES]) -> u8 {
    move |note, slot| {
        *copy = *slot;
        note
    }
}

#[inline(always)]
fn naming_piece(head: &[u8], offset: usize, bytes: usize) -> impl FnOnce(&mut [u8; SLOT_BYTES]) {
    #[inline(always)]
    move |slot| {
        slot[..head.len()].copy_from_slice(head);
        slot[BYTES_BEFORE_PIECE_MAX..]
            .copy_from_slice(bytemuck::bytes_of(&[offset as u32, bytes as u32]));
    }
}

#[inline(always)]
fn holding(head: &[u8], body: &[u8]) -> impl FnOnce(&mut [u8; SLOT_BYTES]) {
    #[inline(always)]
    move |slot| {
        slot[..head.len()].copy_from_slice(head);
        copy_bytes(&mut slot[head.len()..][..body.len()], body);
    }
}
