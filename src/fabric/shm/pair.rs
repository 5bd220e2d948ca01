//! A rank's streams to and from one other rank of its node.
//!
//! A record is one slot, of a ring or of a fast box. It holds a few bytes itself and may name a
//! piece that follows them: in a bounce buffer, or in the fast box itself.
//! There are two fast boxes, so that two ranks who send at once can swap them.
//!
//! Rules:
//! 1. One [`Pair`] is made for each ordered pair of local ranks, and is dropped before their [`Node`].
//! 2. The writer touches a piece of a bounce buffer only before it pushes the record that names it,
//!    and reuses a buffer only after it has seen its last record consumed.
//! 3. Only a fast box's holder touches its payload.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::hint::spin_loop;
use std::ops::Range;
use std::ptr::NonNull;

use super::fastbox::End;
use super::node::Node;
use super::ring::{Consumer, Producer, SLOT_BYTES};
use super::segment::{BOUNCE_AREA_BYTES, BOUNCE_BYTES, Direction};
use super::senders::Senders;
use super::sleep::{News, Sleep};
use crate::data::Handover;
use crate::fabric::transport::Body;
use crate::sys::cpu::LINE_BYTES;
use crate::sys::cpu::{prefetch_for_write, prefetch_lines};

/// In a record's flags, beside the count of its own bytes: its last 8 bytes name a piece.
const HAS_PIECE: u8 = 0x80;
pub(super) const BYTES_BEFORE_PIECE_MAX: usize = SLOT_BYTES - 8;
/// A reader looks for a writer that sleeps on a full ring once in this many records.
const RECORDS_PER_ROOM_CHECK: u64 = 32;
/// Enough lines in flight to hide their journeys behind each other in a burst.
const SLOTS_WRITTEN_AHEAD: u64 = 8;

const PREFETCH_BYTES_MAX: usize = 1 << 10;

/// About the time that the other rank needs to answer. A look before then takes the fast box's lines
/// back, and the answer has to fetch them again.
const PAUSES_BEFORE_ANSWER: usize = 2;
const ANSWER_LINES_PER_PAUSE: usize = 2;
/// A longer answer gets its first look too soon: more pauses cost near cores more than they save
/// distant ones.
const AWAITED_PAYLOAD_BYTES_MAX: usize = 512;
/// A longer answer takes so long to write that fetching its payload after its slot is no slower.
const WATCHED_PAYLOAD_BYTES_MAX: usize = 1 << 10;

struct HeldBounce {
    offset: usize,
    used_bytes: usize,
    /// The bounce buffer is free once this many records are consumed.
    records_end: u64,
}

struct FastBox {
    end: End<'static>,
    payload: NonNull<[u8]>,
}

pub(super) struct Pair {
    /// The other rank's local rank.
    pub(super) other: usize,
    other_senders: Senders<'static>,
    producer: Producer<'static>,
    consumer: Consumer<'static>,
    fastboxes: [FastBox; 2],
    /// The one that arrived last, whose lines are in this core's cache.
    latest_fastbox: usize,
    records_written: u64,
    records_read: u64,
    own_buffers: NonNull<u8>,
    other_buffers: NonNull<u8>,
    /// Oldest first. New pieces go into the last.
    bounces: VecDeque<HeldBounce>,
    /// After a short write: how many records the reader was seen to have consumed.
    blocked_at: Option<u64>,
    /// How many looks in a row have found a record in the ring.
    streak: u32,
    /// How many polls there have been since the last record.
    pub(super) idle_polls: u32,
    handover: Handover,
    /// The fast box that has left since the last record was read, and its bytes of payload.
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
            let [out, back] = [(me, other), (other, me)].map(|(from, to)| {
                std::mem::transmute::<Direction<'_>, Direction<'static>>(
                    segment.direction(from, to),
                )
            });
            let fastbox = |&Direction { fastbox, payload, .. }: &Direction<'static>, is_first| {
                FastBox { end: End::new(fastbox, is_first), payload }
            };
            Self {
                other,
                other_senders: std::mem::transmute::<Senders<'_>, Senders<'static>>(
                    segment.senders(other),
                ),
                producer: Producer::new(out.ring),
                consumer: Consumer::new(back.ring),
                fastboxes: [fastbox(&out, true), fastbox(&back, false)],
                latest_fastbox: 0,
                records_written: 0,
                records_read: 0,
                own_buffers: segment.buffers(me),
                other_buffers: segment.buffers(other),
                bounces: VecDeque::new(),
                blocked_at: None,
                streak: 0,
                idle_polls: 0,
                handover: Handover::default(),
                just_passed: None,
            }
        }
    }

    /// Writes `head` and so many `bytes` that `fill` gives as one record, if that needs no bounce
    /// buffer and there is room.
    #[inline(always)]
    pub(super) fn write_whole(
        &mut self,
        head: &[u8],
        bytes: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let (total, latest) = (head.len() + bytes, self.latest_fastbox % 2);
        let index = if self.fastboxes[latest].end.is_holder() { latest } else { 1 - latest };
        let FastBox { end, payload } = &mut self.fastboxes[index];
        if !end.is_holder() {
            return total <= SLOT_BYTES && self.push(total as u8, holding(head, bytes, fill));
        }
        if total <= SLOT_BYTES {
            end.pass(self.records_written, total as u8, holding(head, bytes, fill));
        } else if head.len() <= BYTES_BEFORE_PIECE_MAX && bytes <= payload.len() {
            // SAFETY: rule 3.
            fill(unsafe { &mut payload.as_mut()[..bytes] });
            let flags = HAS_PIECE | head.len() as u8;
            end.pass(self.records_written, flags, naming_piece(head, 0, bytes));
        } else {
            return false;
        }
        self.records_written += 1;
        self.just_passed = Some((index, if total <= SLOT_BYTES { 0 } else { bytes }));
        true
    }

    /// Sees to it that the reader finds the records so far, even if it ignores this pair or sleeps.
    #[inline(always)]
    pub(super) fn announce_records(&self, node: &Node) {
        Sleep::news_is_published();
        self.other_senders.knock_if_ignored(node.me);
        node.wake_if_waiting(self.other, News::Data);
    }

    #[inline(always)]
    fn push(&mut self, flags: u8, fill: impl FnOnce(&mut [u8; SLOT_BYTES])) -> bool {
        let pushed = self.producer.push(flags, fill);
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

    pub(super) fn bounce_count(&self) -> usize {
        self.bounces.len()
    }

    pub(super) fn last_bounce_takes(&self, bytes: usize) -> bool {
        self.bounces.back().is_some_and(|bounce| BOUNCE_BYTES - bounce.used_bytes >= bytes)
    }

    /// `offset` is of a bounce buffer that no pair holds. A piece must go into it next.
    pub(super) fn add_bounce(&mut self, offset: usize) {
        assert!(offset + BOUNCE_BYTES <= BOUNCE_AREA_BYTES);
        self.bounces.push_back(HeldBounce { offset, used_bytes: 0, records_end: u64::MAX });
    }

    pub(super) fn return_bounces(&mut self, free_bounces: &mut VecDeque<usize>) {
        let consumed = self.producer.consumed();
        while let Some(bounce) = self.bounces.pop_front_if(|bounce| bounce.records_end <= consumed)
        {
            free_bounces.push_back(bounce.offset);
        }
    }

    /// The same, for a reader whose process has ended.
    pub(super) fn forfeit_bounces(&mut self, free_bounces: &mut VecDeque<usize>) {
        free_bounces.extend(self.bounces.drain(..).map(|bounce| bounce.offset));
    }

    /// Pushes `head` and as much of that `part` of `body` as the last bounce buffer takes, and returns
    /// how much of `body`. The ring must have room.
    pub(super) fn push_piece(&mut self, head: &[u8], body: Body<'_>, part: Range<usize>) -> usize {
        let bounce = self.bounces.back_mut().expect("the caller found one");
        let (offset, bytes) =
            (bounce.offset + bounce.used_bytes, part.len().min(BOUNCE_BYTES - bounce.used_bytes));
        // SAFETY: rule 2: no record names this part of the bounce buffer yet, and `add_bounce`
        // checked its bounds.
        let piece =
            unsafe { std::slice::from_raw_parts_mut(self.own_buffers.add(offset).as_ptr(), bytes) };
        match body {
            Body::Slice(all) => self.handover.copy(piece, &all[part.start..][..bytes]),
            Body::Unpacked(..) => body.copy_into(part.start, piece),
        }
        bounce.used_bytes += bytes.next_multiple_of(LINE_BYTES);
        bounce.records_end = self.producer.position() + 1;
        let next = bounce.offset + bounce.used_bytes
            ..bounce.offset + BOUNCE_BYTES.min(bounce.used_bytes + bytes);
        assert!(self.push(HAS_PIECE | head.len() as u8, naming_piece(head, offset, bytes)));
        if bytes <= PREFETCH_BYTES_MAX {
            // The next piece is probably like this one, so take its lines back from the reader now.
            next.step_by(LINE_BYTES)
                .for_each(|at| prefetch_for_write(self.own_buffers.as_ptr().wrapping_add(at)));
        }
        bytes
    }

    pub(super) fn set_blocked(&mut self, is_blocked: bool) {
        self.blocked_at = is_blocked.then(|| self.producer.consumed_seen());
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.blocked_at.is_some()
    }

    /// Whether there is a record to read, or a blocked write may get further.
    pub(super) fn has_news(&mut self) -> bool {
        self.consumer.peek().is_some()
            || self.has_fastbox_record()
            || self.blocked_at.is_some_and(|at| self.producer.consumed() != at)
    }

    fn has_fastbox_record(&self) -> bool {
        let [one, other] = &self.fastboxes;
        one.end.peek(self.records_read).is_some() || other.end.peek(self.records_read).is_some()
    }

    /// Whether [`read`](Self::read) has something.
    #[inline(always)]
    pub(super) fn has_record(&mut self) -> bool {
        if self.consumer.peek().is_some() {
            return true;
        }
        self.streak = 0;
        self.has_fastbox_record()
    }

    /// [`has_record`](Self::has_record), up to `looks` times. A fast box that has just left will
    /// probably come back with as much payload, up to `bytes_max`, so those lines are fetched along
    /// with its slot.
    #[inline(always)]
    pub(super) fn awaits_record(&mut self, looks: usize, bytes_max: usize) -> bool {
        let (mut payload, mut bytes) = (std::ptr::null(), 0);
        if let (Some((index, passed_bytes)), 2..) = (self.just_passed, looks) {
            let mut pauses = PAUSES_BEFORE_ANSWER;
            if (1..=WATCHED_PAYLOAD_BYTES_MAX).contains(&passed_bytes.min(bytes_max)) {
                payload = self.fastboxes[index].payload.as_ptr().cast();
                bytes = passed_bytes.min(bytes_max);
                let lines = bytes.min(AWAITED_PAYLOAD_BYTES_MAX).div_ceil(LINE_BYTES);
                pauses += 1 + lines / ANSWER_LINES_PER_PAUSE;
            }
            // Ranks that send at once swap their fast boxes, and need not wait.
            let other = &self.fastboxes[1 - index].end;
            (0..pauses)
                .take_while(|_| other.peek(self.records_read).is_none())
                .for_each(|_| spin_loop());
        }
        for _ in 0..looks {
            prefetch_lines(payload, bytes);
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
        (self.records_read, self.just_passed, self.idle_polls) = (record + 1, None, 0);
        let arrived = (0..2).find(|&index| self.fastboxes[index].end.peek(record).is_some());
        // One call of `deliver` serves both ways, since it is large.
        let (flags, pieces) = match arrived {
            Some(index) => {
                self.latest_fastbox = index;
                let FastBox { end, payload } = &mut self.fastboxes[index];
                (end.take(record, copying_to(&mut slot)), *payload)
            }
            None => {
                self.streak = self.streak.saturating_add(1);
                (
                    self.consumer.look(copying_to(&mut slot)),
                    NonNull::slice_from_raw_parts(self.other_buffers, BOUNCE_AREA_BYTES),
                )
            }
        };
        let flags = flags.expect("the caller saw a record");
        let mut piece: &[u8] = &[];
        if flags & HAS_PIECE != 0 {
            let place: [u32; 2] = bytemuck::pod_read_unaligned(&slot[BYTES_BEFORE_PIECE_MAX..]);
            let [offset, bytes] = place.map(|word| word as usize);
            assert!(offset + bytes <= pieces.len());
            // SAFETY: rule 3, or rule 2: the record is not consumed yet. The bounds were checked.
            piece = unsafe {
                std::slice::from_raw_parts(pieces.cast::<u8>().add(offset).as_ptr(), bytes)
            };
            prefetch_lines(piece.as_ptr(), bytes.min(PREFETCH_BYTES_MAX));
        }
        deliver(&slot[..usize::from(flags & !HAS_PIECE)], piece);

        if arrived.is_none() {
            if self.is_in_burst() {
                self.consumer.take_line();
            }
            self.consumer.pop(|_, _| ());
            if flags & HAS_PIECE != 0
                || self.consumer.position().is_multiple_of(RECORDS_PER_ROOM_CHECK)
            {
                Sleep::news_is_published();
                node.wake_if_waiting(self.other, News::Room);
            }
        }
    }

    pub(super) fn is_in_burst(&self) -> bool {
        self.streak > 1
    }
}

fn copying_to(copy: &mut [u8; SLOT_BYTES]) -> impl FnOnce(u8, &[u8; SLOT_BYTES]) -> u8 {
    move |flags, slot| {
        *copy = *slot;
        flags
    }
}

fn naming_piece(head: &[u8], offset: usize, bytes: usize) -> impl FnOnce(&mut [u8; SLOT_BYTES]) {
    #[inline(always)]
    move |slot| {
        slot[..head.len()].copy_from_slice(head);
        slot[BYTES_BEFORE_PIECE_MAX..]
            .copy_from_slice(bytemuck::bytes_of(&[offset as u32, bytes as u32]));
    }
}

fn holding(
    head: &[u8],
    bytes: usize,
    fill: impl FnOnce(&mut [u8]),
) -> impl FnOnce(&mut [u8; SLOT_BYTES]) {
    #[inline(always)]
    move |slot| {
        slot[..head.len()].copy_from_slice(head);
        fill(&mut slot[head.len()..][..bytes]);
    }
}
