//! Byte streams between one rank and the others of its node.
//!
//! A long write becomes many records, so the reader copies one piece out while the writer copies
//! the next in. The rank's bulk memory is lent to readers a block at a time.
//!
//! Rule: one [`Streams`] exists for each seat of a node. It opens each pair once, and drops the
//! pairs before the node.
#![allow(unsafe_code)]

use std::io;

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::freight::{Depot, Unused};
use super::node::Node;
use super::pair::{BLOCK_BYTES, BLOCKS_PER_READER_MAX, BYTES_BEFORE_PIECE_MAX, Pair};
use super::ring::SLOT_BYTES;
use super::segment::BULK_BYTES;
use crate::sys::cpu::LINE_BYTES;

/// Smaller pieces start the reader sooner, but each costs a record.
const PIECE_BYTES_MIN: usize = 4 << 10;
const RECORDS_PER_READ_MAX: usize = 16;
const UNOPENED: u32 = u32::MAX;

pub(super) struct Streams {
    /// Only those in use, since each is polled.
    pairs: Vec<Pair>,
    /// For each rank of the node, its place in `pairs`.
    places: Vec<u32>,
    senders_seen: u32,
    free_blocks: Vec<usize>,
    /// Those that no pair has.
    free_freights: Unused,
    node: Arc<Node>,
}

impl Streams {
    pub(super) fn join(file: impl AsFd, me: usize, ranks: usize) -> io::Result<Self> {
        Ok(Self {
            pairs: Vec::new(),
            places: vec![UNOPENED; ranks],
            senders_seen: 0,
            free_blocks: (0..BULK_BYTES).step_by(BLOCK_BYTES).rev().collect(),
            free_freights: Unused::all(),
            node: Arc::new(Node::join(file, me, ranks)?),
        })
    }

    pub(super) fn node(&self) -> &Arc<Node> {
        &self.node
    }

    /// The place of the pair with `other`.
    fn open(&mut self, other: usize) -> usize {
        if self.places[other] == UNOPENED {
            self.places[other] = self.pairs.len() as u32;
            // SAFETY: the rule.
            self.pairs.push(unsafe { Pair::new(&self.node, other) });
        }
        self.places[other] as usize
    }

    /// Writes as much of `head` and then `body` as fits, and returns how many bytes that was.
    #[inline(always)]
    pub(super) fn write(&mut self, to: usize, head: &[u8], body: &[u8]) -> usize {
        if self.write_whole(to, head, body) {
            head.len() + body.len()
        } else {
            self.write_records(to, head, body)
        }
    }

    /// Writes both parts as one record, or nothing.
    #[inline(always)]
    pub(super) fn write_whole(&mut self, to: usize, head: &[u8], body: &[u8]) -> bool {
        let Some(pair) = self.pairs.get_mut(self.places[to] as usize) else { return false };
        let is_written = pair.has_written && pair.write_whole(head, body);
        if is_written {
            pair.set_blocked(false);
            self.node.wake([to]);
        }
        is_written
    }

    #[inline(never)]
    fn write_records(&mut self, to: usize, mut head: &[u8], mut body: &[u8]) -> usize {
        let place = self.open(to);
        if !std::mem::replace(&mut self.pairs[place].has_written, true) {
            let (me, segment) = (self.node.me, &self.node.segment);
            segment.control(to).senders[me / 64].fetch_or(1 << (me % 64), Relaxed);
            segment.presence(to).sender_count.fetch_add(1, Release);
        }

        let bytes = head.len() + body.len();
        let piece_bytes_max =
            (body.len() / 4).next_multiple_of(LINE_BYTES).clamp(PIECE_BYTES_MIN, BLOCK_BYTES);
        let (mut has_woken, mut awaits_freight) = (false, false);
        if body.len() > BLOCK_BYTES
            && head.len() <= BYTES_BEFORE_PIECE_MAX
            && self.pairs[place].has_room()
            && self.find_freight(to, body.len()).is_some()
        {
            let written;
            (written, awaits_freight) =
                self.pairs[place].push_freight(head, body, || self.node.wake([to]));
            if written > 0 {
                (head, body, has_woken) = (&[], &body[written..], true);
            }
        }
        while !awaits_freight && head.len() + body.len() > 0 && self.pairs[place].has_room() {
            let wants_piece =
                head.len() <= BYTES_BEFORE_PIECE_MAX && head.len() + body.len() > SLOT_BYTES;
            if wants_piece && self.find_block(place, body.len().min(PIECE_BYTES_MIN)) {
                let written =
                    self.pairs[place].push_piece(head, &body[..body.len().min(piece_bytes_max)]);
                (head, body) = (&[], &body[written..]);
                if body.len() > BLOCK_BYTES && !std::mem::replace(&mut has_woken, true) {
                    self.node.wake([to]);
                }
            } else if wants_piece && self.pairs[place].block_count() > 0 {
                break;
            } else {
                // Other readers may hold every block for as long as they like; slots alone are slow but sure.
                let (head_now, head_rest) = head.split_at(head.len().min(SLOT_BYTES));
                let (body_now, body_rest) =
                    body.split_at(body.len().min(SLOT_BYTES - head_now.len()));
                assert!(self.pairs[place].write_whole(head_now, body_now));
                (head, body) = (head_rest, body_rest);
            }
        }
        let written = bytes - head.len() - body.len();
        self.pairs[place].set_blocked(written < bytes);
        if written > 0 {
            self.node.wake([to]);
        }
        written
    }

    /// The depot for `other`, if it holds a freight or can be given one.
    pub(super) fn find_freight(&mut self, other: usize, bytes: usize) -> Option<&mut Depot> {
        let place = self.open(other);
        let depot = &mut self.pairs[place].depot;
        depot.stock(&mut self.free_freights, bytes).then_some(depot)
    }

    /// Makes sure that the last block of the pair at `place` has `bytes` free.
    fn find_block(&mut self, place: usize, bytes: usize) -> bool {
        let Self { pairs, free_blocks, .. } = self;
        let pair = &mut pairs[place];
        if pair.last_block_takes(bytes) {
            return true;
        }
        if pair.block_count() == BLOCKS_PER_READER_MAX {
            pair.return_blocks(free_blocks);
            if pair.block_count() == BLOCKS_PER_READER_MAX {
                return false;
            }
        }
        if free_blocks.is_empty() {
            pairs
                .iter_mut()
                .filter(|pair| pair.block_count() > 0)
                .for_each(|pair| pair.return_blocks(free_blocks));
        }
        free_blocks.pop().map(|offset| pairs[place].add_block(offset)).is_some()
    }

    /// Passes on records with their writer's index: outside a burst only one from each writer, since
    /// looking further would delay the rank's answer to it.
    #[inline(always)]
    pub(super) fn read(&mut self, mut deliver: impl FnMut(usize, &[u8], &[u8])) -> bool {
        if self.has_new_senders() {
            self.open_senders();
        }
        let mut moved = false;
        for pair in &mut self.pairs {
            for _ in 0..RECORDS_PER_READ_MAX {
                if !pair.has_record() {
                    break;
                }
                let from = pair.other;
                pair.read(
                    &self.node,
                    #[inline(always)]
                    |head, piece| deliver(from, head, piece),
                );
                moved = true;
                if !pair.is_in_burst() {
                    break;
                }
            }
        }
        moved
    }

    #[inline(always)]
    pub(super) fn read_from(
        &mut self,
        from: usize,
        looks: usize,
        bytes_max: usize,
        deliver: impl FnMut(&[u8], &[u8]),
    ) {
        let Some(pair) = self.pairs.get_mut(self.places[from] as usize) else { return };
        if pair.awaits_record(looks, bytes_max) {
            pair.read(&self.node, deliver);
        }
    }

    #[inline(always)]
    fn has_new_senders(&self) -> bool {
        self.node.segment.presence(self.node.me).sender_count.load(Acquire) != self.senders_seen
    }

    #[cold]
    fn open_senders(&mut self) {
        let (me, segment) = (self.node.me, &self.node.segment);
        self.senders_seen = segment.presence(me).sender_count.load(Acquire);
        let senders = segment.control(me).senders.each_ref().map(|word| word.load(Relaxed));
        for from in (0..segment.ranks()).filter(|from| senders[from / 64] & 1 << (from % 64) != 0) {
            self.open(from);
        }
    }

    /// Announces sleep, and returns whether there is no news to stay awake for.
    pub(super) fn announce_sleep(&mut self) -> bool {
        self.node
            .segment
            .presence(self.node.me)
            .sleep
            .announce(self.pairs.iter().any(Pair::is_blocked));
        !self.has_new_senders() && !self.pairs.iter_mut().any(Pair::has_news)
    }

    pub(super) fn retract_sleep(&mut self) {
        self.node.segment.presence(self.node.me).sleep.retract();
        self.node.doorbell.silence();
    }
}
