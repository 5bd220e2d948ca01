//! Byte streams between the ranks of a node.
//!
//! A record is one ring slot. It holds a few bytes itself and may name a piece of the sender's
//! bulk memory that follows them. Long writes become many records, so the reader copies one piece
//! out while the writer copies the next in. Bulk memory is lent to readers a block at a time.
//!
//! Rules:
//! 1. One [`Streams`] exists for each seat of a node, and makes each ring's end once.
//! 2. The writer touches a piece only before it pushes the record that names it, and reuses a
//!    block only after it has seen the block's last record consumed.
//! 3. The rings point into `node`, which the struct keeps alive and drops last.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::cache::{LINE_BYTES, prefetch_for_read, prefetch_for_write};
use super::node::Node;
use super::ring::{Consumer, Producer, Ring, SLOT_BYTES};
use super::segment::BULK_BYTES;
use super::sleep::{News, Sleep};

const BLOCK_BYTES: usize = 16 << 10;
/// Half of them, so that one stalled reader leaves blocks for the others.
const BLOCKS_PER_READER_MAX: usize = BULK_BYTES / BLOCK_BYTES / 2;
/// Smaller pieces start the reader sooner, but each costs a record.
const PIECE_BYTES_MIN: usize = 4 << 10;
/// In a record's note, beside the count of its own bytes: its last 8 bytes name a piece.
const HAS_PIECE: u8 = 0x80;
const BYTES_BEFORE_PIECE_MAX: usize = SLOT_BYTES - 8;
/// A reader looks for a writer that sleeps on a full ring once in this many records.
const RECORDS_PER_ROOM_CHECK: u64 = 32;
/// The slot after next is the first that the reader is not polling.
const SLOTS_PREFETCHED_AHEAD: u64 = 2;
const PREFETCH_BYTES_MAX: usize = 2 << 10;

struct HeldBlock {
    offset: usize,
    used_bytes: usize,
    /// The block is free once this many records are consumed.
    records_end: u64,
}

struct Writer {
    producer: Producer<'static>,
    /// Oldest first. New pieces go into the last.
    blocks: VecDeque<HeldBlock>,
    /// After a short write: how many records the reader had consumed at most.
    blocked_at: Option<u64>,
}

impl Writer {
    fn return_blocks(&mut self, free_blocks: &mut Vec<usize>) {
        let consumed = self.producer.consumed();
        while let Some(block) = self.blocks.pop_front_if(|block| block.records_end <= consumed) {
            free_blocks.push(block.offset);
        }
    }
}

struct Reader {
    consumer: Consumer<'static>,
    from: usize,
}

pub(super) struct Streams {
    writers: Vec<Option<Writer>>,
    readers: Vec<Reader>,
    senders_seen: u32,
    free_blocks: Vec<usize>,
    node: Arc<Node>,
}

impl Streams {
    pub(super) fn join(file: impl AsFd, me: usize, ranks: usize) -> io::Result<Self> {
        Ok(Self {
            writers: (0..ranks).map(|_| None).collect(),
            readers: Vec::new(),
            senders_seen: 0,
            free_blocks: (0..BULK_BYTES).step_by(BLOCK_BYTES).rev().collect(),
            node: Arc::new(Node::join(file, me, ranks)?),
        })
    }

    pub(super) fn node(&self) -> &Arc<Node> {
        &self.node
    }

    fn ring(&self, from: usize, to: usize) -> Ring<'static> {
        // SAFETY: rule 3.
        unsafe { std::mem::transmute::<Ring<'_>, Ring<'static>>(self.node.segment.ring(from, to)) }
    }

    #[inline(always)]
    fn writer(&mut self, to: usize) -> &mut Writer {
        if self.writers[to].is_none() {
            self.open_writer(to);
        }
        self.writers[to].as_mut().expect("just opened")
    }

    #[cold]
    fn open_writer(&mut self, to: usize) {
        let (me, segment) = (self.node.me, &self.node.segment);
        // SAFETY: rule 1: this runs once for `to`.
        let producer = unsafe { Producer::new(self.ring(me, to)) };
        segment.control(to).senders[me / 64].fetch_or(1 << (me % 64), Relaxed);
        segment.presence(to).sender_count.fetch_add(1, Release);
        let blocks = VecDeque::with_capacity(BLOCKS_PER_READER_MAX);
        self.writers[to] = Some(Writer { producer, blocks, blocked_at: None });
    }

    /// Writes as much of `head` and then `body` as fits, and returns how many bytes that was.
    #[inline(always)]
    pub(super) fn write(&mut self, to: usize, head: &[u8], body: &[u8]) -> usize {
        let bytes = head.len() + body.len();
        if bytes > SLOT_BYTES {
            return self.write_records(to, head, body);
        }
        let writer = self.writer(to);
        if !push_inline(&mut writer.producer, head, body) {
            writer.blocked_at = Some(writer.producer.consumed_seen());
            return 0;
        }
        writer.blocked_at = None;
        self.node.wake([to]);
        bytes
    }

    #[inline(never)]
    fn write_records(&mut self, to: usize, mut head: &[u8], mut body: &[u8]) -> usize {
        let bytes = head.len() + body.len();
        let piece_bytes_max =
            (body.len() / 4).next_multiple_of(LINE_BYTES).clamp(PIECE_BYTES_MIN, BLOCK_BYTES);
        let mut woken = false;
        while head.len() + body.len() > 0 && self.writer(to).producer.has_room() {
            let wants_piece =
                head.len() <= BYTES_BEFORE_PIECE_MAX && head.len() + body.len() > SLOT_BYTES;
            if wants_piece && self.find_block(to, body.len().min(PIECE_BYTES_MIN)) {
                let written = self.push_piece(to, head, &body[..body.len().min(piece_bytes_max)]);
                (head, body) = (&[], &body[written..]);
                if !woken && body.len() > BLOCK_BYTES {
                    self.node.wake([to]);
                    woken = true;
                }
            } else if wants_piece && !self.writer(to).blocks.is_empty() {
                break;
            } else {
                // Other readers may hold every block for as long as they like; the ring alone is slow but sure.
                let (head_now, head_rest) = head.split_at(head.len().min(SLOT_BYTES));
                let (body_now, body_rest) =
                    body.split_at(body.len().min(SLOT_BYTES - head_now.len()));
                push_inline(&mut self.writer(to).producer, head_now, body_now);
                (head, body) = (head_rest, body_rest);
            }
        }
        let written = bytes - head.len() - body.len();
        let writer = self.writer(to);
        writer.blocked_at = (written < bytes).then(|| writer.producer.consumed_seen());
        if written > 0 {
            self.node.wake([to]);
            self.prefetch_next_piece(to, written);
        }
        written
    }

    /// Makes sure that the last block held for `to` has `bytes` free.
    fn find_block(&mut self, to: usize, bytes: usize) -> bool {
        let Self { writers, free_blocks, .. } = self;
        let writer = writers[to].as_mut().expect("the caller opened it");
        if writer.blocks.back().is_some_and(|block| BLOCK_BYTES - block.used_bytes >= bytes) {
            return true;
        }
        if writer.blocks.len() == BLOCKS_PER_READER_MAX {
            writer.return_blocks(free_blocks);
            if writer.blocks.len() == BLOCKS_PER_READER_MAX {
                return false;
            }
        }
        if free_blocks.is_empty() {
            let holders = writers.iter_mut().flatten().filter(|writer| !writer.blocks.is_empty());
            holders.for_each(|writer| writer.return_blocks(free_blocks));
        }
        let Some(offset) = free_blocks.pop() else { return false };
        self.writer(to).blocks.push_back(HeldBlock {
            offset,
            used_bytes: 0,
            records_end: u64::MAX,
        });
        true
    }

    /// Pushes `head` and as much of `body` as the last block takes, and returns how much of `body`.
    fn push_piece(&mut self, to: usize, head: &[u8], body: &[u8]) -> usize {
        let bulk = self.node.segment.bulk(self.node.me);
        let Writer { producer, blocks, .. } = self.writer(to);
        let block = blocks.back_mut().expect("the caller found one");
        let (offset, bytes) =
            (block.offset + block.used_bytes, body.len().min(BLOCK_BYTES - block.used_bytes));
        // SAFETY: rule 2: no record names this part of the block yet, and it lies within the bulk memory.
        unsafe { bulk.add(offset).as_ptr().copy_from_nonoverlapping(body.as_ptr(), bytes) };
        let pushed = producer.push(HAS_PIECE | head.len() as u8, |slot| {
            slot[..head.len()].copy_from_slice(head);
            slot[BYTES_BEFORE_PIECE_MAX..]
                .copy_from_slice(bytemuck::bytes_of(&[offset as u32, bytes as u32]));
        });
        assert!(pushed, "the caller saw room");
        prefetch_slot(producer);
        block.used_bytes += bytes.next_multiple_of(LINE_BYTES);
        block.records_end = producer.position();
        bytes
    }

    /// Guesses that the next write is like the last, and takes its lines back from the reader now.
    fn prefetch_next_piece(&mut self, to: usize, bytes: usize) {
        let bulk = self.node.segment.bulk(self.node.me).as_ptr();
        if let Some(block) = self.writer(to).blocks.back() {
            let end = BLOCK_BYTES.min(block.used_bytes + bytes.min(PREFETCH_BYTES_MAX));
            for at in (block.used_bytes..end).step_by(LINE_BYTES) {
                prefetch_for_write(bulk.wrapping_add(block.offset + at));
            }
        }
    }

    /// Passes on at most one record from each writer, as its index and bytes. Looking further would
    /// delay the rank's answer to the first.
    #[inline(always)]
    pub(super) fn read(&mut self, mut deliver: impl FnMut(usize, &[u8])) -> bool {
        if self.has_new_senders() {
            self.open_readers();
        }
        let node = &*self.node;
        let mut moved = false;
        for Reader { consumer, from } in &mut self.readers {
            let had_piece = consumer.pop(|note, slot| {
                if note & HAS_PIECE == 0 {
                    deliver(*from, &slot[..usize::from(note)]);
                    return false;
                }
                let place: [u32; 2] = bytemuck::pod_read_unaligned(&slot[BYTES_BEFORE_PIECE_MAX..]);
                let [offset, bytes] = place.map(|word| word as usize);
                assert!(offset + bytes <= BULK_BYTES);
                // SAFETY: rule 2: the writer leaves the piece alone until this record is consumed.
                let piece = unsafe {
                    std::slice::from_raw_parts(node.segment.bulk(*from).add(offset).as_ptr(), bytes)
                };
                if note != HAS_PIECE {
                    piece
                        .chunks(LINE_BYTES)
                        .take(16)
                        .for_each(|line| prefetch_for_read(line.as_ptr()));
                    deliver(*from, &slot[..usize::from(note & !HAS_PIECE)]);
                }
                deliver(*from, piece);
                true
            });
            let Some(had_piece) = had_piece else { continue };
            moved = true;
            if had_piece || consumer.position().is_multiple_of(RECORDS_PER_ROOM_CHECK) {
                Sleep::news_is_published();
                node.wake_if_waiting(*from, News::Room);
            }
        }
        moved
    }

    #[inline(always)]
    fn has_new_senders(&self) -> bool {
        self.node.segment.presence(self.node.me).sender_count.load(Acquire) != self.senders_seen
    }

    #[cold]
    fn open_readers(&mut self) {
        let (me, segment) = (self.node.me, &self.node.segment);
        self.senders_seen = segment.presence(me).sender_count.load(Acquire);
        let mut senders = segment.control(me).senders.each_ref().map(|word| word.load(Relaxed));
        self.readers
            .iter()
            .for_each(|reader| senders[reader.from / 64] &= !(1 << (reader.from % 64)));
        for from in (0..segment.ranks()).filter(|from| senders[from / 64] & 1 << (from % 64) != 0) {
            // SAFETY: rule 1: no reader of this ring exists yet.
            let consumer = unsafe { Consumer::new(self.ring(from, me)) };
            self.readers.push(Reader { consumer, from });
        }
    }

    /// Announces sleep, and returns whether there is no news to stay awake for.
    pub(super) fn announce_sleep(&mut self) -> bool {
        let wants_room = self.writers.iter().flatten().any(|writer| writer.blocked_at.is_some());
        self.node.segment.presence(self.node.me).sleep.announce(wants_room);
        let has_room = |writer: &mut Writer| {
            writer.blocked_at.is_some_and(|at| writer.producer.consumed() != at)
        };
        !self.has_new_senders()
            && self.readers.iter().all(|reader| reader.consumer.peek().is_none())
            && !self.writers.iter_mut().flatten().any(has_room)
    }

    pub(super) fn retract_sleep(&mut self) {
        self.node.segment.presence(self.node.me).sleep.retract();
        self.node.doorbell.silence();
    }
}

#[inline(always)]
fn push_inline(producer: &mut Producer<'_>, head: &[u8], body: &[u8]) -> bool {
    let bytes = head.len() + body.len();
    let pushed = producer.push(bytes as u8, |slot| {
        slot[..head.len()].copy_from_slice(head);
        crate::data::copy_bytes(&mut slot[head.len()..bytes], body);
    });
    prefetch_slot(producer);
    pushed
}

#[inline(always)]
fn prefetch_slot(producer: &Producer<'_>) {
    prefetch_for_write(
        std::ptr::from_ref(producer.ring.slot(producer.position() + SLOTS_PREFETCHED_AHEAD - 1))
            .cast(),
    );
}
