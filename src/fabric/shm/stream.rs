//! Byte streams between one rank and the others of its node.
//!
//! A long write becomes many records, so the reader copies one piece out while the writer copies
//! the next in. Pieces lie in the writer's bounce buffers, each of which serves one reader at a time.
//!
//! Rule: a local rank joins its node once, so it has one [`Streams`]. That opens each pair once,
//! and drops the pairs before the node.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::node::Node;
use super::pair::{BOUNCE_BYTES, BOUNCES_PER_READER_MAX, BYTES_BEFORE_PIECE_MAX, Pair};
use super::pipeline::{HeldPipelines, Unused};
use super::ring::SLOT_BYTES;
use super::segment::{BOUNCE_AREA_BYTES, PIPELINE_BYTES};
use crate::sys::cpu::LINE_BYTES;
use crate::tuning::Tuning;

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
    free_bounces: Vec<usize>,
    /// Those that no pair has.
    free_pipelines: Unused,
    node: Arc<Node>,
}

impl Streams {
    pub(super) fn join(file: impl AsFd, me: usize, ranks: usize) -> io::Result<Self> {
        Ok(Self {
            pairs: Vec::new(),
            places: vec![UNOPENED; ranks],
            senders_seen: 0,
            free_bounces: (0..BOUNCE_AREA_BYTES).step_by(BOUNCE_BYTES).rev().collect(),
            free_pipelines: Unused::all(),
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
            segment.header(to).sender_count.fetch_add(1, Release);
        }

        let bytes = head.len() + body.len();
        let piece_bytes_max =
            (body.len() / 4).next_multiple_of(LINE_BYTES).clamp(PIECE_BYTES_MIN, BOUNCE_BYTES);
        let (mut has_woken, mut awaits_pipeline) = (false, false);
        if body.len() > BOUNCE_BYTES
            && head.len() <= BYTES_BEFORE_PIECE_MAX
            && self.pairs[place].has_room()
            && self.find_pipeline(to, body.len()).is_some()
        {
            let written;
            (written, awaits_pipeline) =
                self.pairs[place].push_pipeline(head, body, || self.node.wake([to]));
            if written > 0 {
                (head, body, has_woken) = (&[], &body[written..], true);
            }
        }
        while !awaits_pipeline && head.len() + body.len() > 0 && self.pairs[place].has_room() {
            let wants_piece =
                head.len() <= BYTES_BEFORE_PIECE_MAX && head.len() + body.len() > SLOT_BYTES;
            if wants_piece && self.find_bounce(place, body.len().min(PIECE_BYTES_MIN)) {
                let written =
                    self.pairs[place].push_piece(head, &body[..body.len().min(piece_bytes_max)]);
                (head, body) = (&[], &body[written..]);
                if body.len() > BOUNCE_BYTES && !std::mem::replace(&mut has_woken, true) {
                    self.node.wake([to]);
                }
            } else if wants_piece && self.pairs[place].bounce_count() > 0 {
                break;
            } else {
                // Other readers may hold every bounce buffer for as long as they like; slots alone
                // are slow but sure.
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

    /// Whether `bytes` for `to` fit a pipeline buffer that this rank holds, and are quicker in it than
    /// by a single copy.
    pub(super) fn pipelines(&mut self, to: usize, bytes: usize) -> bool {
        bytes <= PIPELINE_BYTES.min(Tuning::get().pipelined_bytes_max)
            && self.find_pipeline(to, bytes).is_some_and(|held| held.trial.prefers_pipeline(bytes))
    }

    /// The pipeline buffers for `other`, if this rank holds one or can be given one.
    fn find_pipeline(&mut self, other: usize, bytes: usize) -> Option<&mut HeldPipelines> {
        let place = self.open(other);
        let held = &mut self.pairs[place].pipelines;
        held.stock(&mut self.free_pipelines, bytes).then_some(held)
    }

    /// Makes sure that the last bounce buffer of the pair at `place` has `bytes` free.
    fn find_bounce(&mut self, place: usize, bytes: usize) -> bool {
        let Self { pairs, free_bounces, .. } = self;
        let pair = &mut pairs[place];
        if pair.last_bounce_takes(bytes) {
            return true;
        }
        if pair.bounce_count() == BOUNCES_PER_READER_MAX {
            pair.return_bounces(free_bounces);
            if pair.bounce_count() == BOUNCES_PER_READER_MAX {
                return false;
            }
        }
        if free_bounces.is_empty() {
            pairs
                .iter_mut()
                .filter(|pair| pair.bounce_count() > 0)
                .for_each(|pair| pair.return_bounces(free_bounces));
        }
        free_bounces.pop().map(|offset| pairs[place].add_bounce(offset)).is_some()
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

    #[inline]
    fn has_new_senders(&self) -> bool {
        self.node.segment.header(self.node.me).sender_count.load(Acquire) != self.senders_seen
    }

    #[cold]
    fn open_senders(&mut self) {
        let (me, segment) = (self.node.me, &self.node.segment);
        self.senders_seen = segment.header(me).sender_count.load(Acquire);
        let senders = segment.control(me).senders.each_ref().map(|word| word.load(Relaxed));
        for from in (0..segment.ranks()).filter(|from| senders[from / 64] & 1 << (from % 64) != 0) {
            self.open(from);
        }
    }

    /// Announces sleep, and returns whether there is no news to stay awake for.
    pub(super) fn announce_sleep(&mut self) -> bool {
        self.node
            .segment
            .header(self.node.me)
            .sleep
            .announce(self.pairs.iter().any(Pair::is_blocked));
        !self.has_new_senders() && !self.pairs.iter_mut().any(Pair::has_news)
    }

    pub(super) fn retract_sleep(&mut self) {
        self.node.segment.header(self.node.me).sleep.retract();
        self.node.doorbell.silence();
    }
}
