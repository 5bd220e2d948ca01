//! Byte streams between one rank and the others of its node.
//!
//! A long write becomes many records, so the reader copies one piece out while the writer copies
//! the next in. Pieces lie in the writer's bounce buffers, each of which serves one reader at a time.
//!
//! Rule: a local rank joins its node once, so it has one [`Streams`]. That opens each pair once,
//! and drops the pairs before the node.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use super::node::Node;
use super::pair::{BYTES_BEFORE_PIECE_MAX, Pair};
use super::ring::SLOT_BYTES;
use super::segment::{BOUNCE_AREA_BYTES, BOUNCE_BYTES};
use super::senders::Senders;
use crate::fabric::transport::Body;
use crate::sys::cpu::LINE_BYTES;
use crate::tuning::Tuning;

/// Smaller pieces start the reader sooner, but each costs a record.
const PIECE_BYTES_MIN: usize = 4 << 10;
/// With so many, a pair gives back those that were consumed before it takes more.
const BOUNCES_BEFORE_RETURN: usize = 8;
/// On a wide node, each rank makes do with half of its room for bounce buffers.
const NARROW_RANKS_MAX: usize = 32;
const RECORDS_PER_READ_MAX: usize = 16;
const UNOPENED: u32 = u32::MAX;
/// So few pairs cost less to poll for ever than their knocks would.
const ALWAYS_POLLED_MAX: usize = 4;
/// Vain looks at a pair that cost about as much as a knock, while its lines stay in the cache.
const IDLE_POLLS_MAX: u32 = 128;
/// The same where other ranks evict those lines between two polls.
const CROWDED_IDLE_POLLS_MAX: u32 = 2;

pub(super) struct Streams {
    /// Those that are polled come first.
    pairs: Vec<Pair>,
    polled: usize,
    /// For each rank of the node, its place in `pairs`.
    places: Vec<u32>,
    knocks_seen: u32,
    is_crowded: bool,
    /// In the order in which they were given back.
    free_bounces: VecDeque<usize>,
    /// Half of them, so that one stalled reader leaves some for the others.
    bounces_per_reader_max: usize,
    node: Arc<Node>,
}

impl Streams {
    pub(super) fn join(file: impl AsFd, me: usize, ranks: usize) -> io::Result<Self> {
        let room =
            if ranks <= NARROW_RANKS_MAX { BOUNCE_AREA_BYTES } else { BOUNCE_AREA_BYTES / 2 };
        let bounces =
            (room.min(Tuning::get().bounce_bytes) / BOUNCE_BYTES).max(2 * BOUNCES_BEFORE_RETURN);
        Ok(Self {
            pairs: Vec::new(),
            polled: 0,
            places: vec![UNOPENED; ranks],
            knocks_seen: 0,
            is_crowded: false,
            free_bounces: (0..bounces).map(|index| index * BOUNCE_BYTES).collect(),
            bounces_per_reader_max: bounces / 2,
            node: Arc::new(Node::join(file, me, ranks)?),
        })
    }

    #[inline]
    pub(super) fn node(&self) -> &Arc<Node> {
        &self.node
    }

    pub(super) fn expect_crowding(&mut self) {
        self.is_crowded = true;
    }

    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.is_crowded
    }

    fn idle_polls_max(&self) -> u32 {
        if self.is_crowded { CROWDED_IDLE_POLLS_MAX } else { IDLE_POLLS_MAX }
    }

    /// How many pairs a poll looks at.
    #[cfg(test)]
    pub(super) fn polled(&self) -> usize {
        self.polled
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

    fn swap(&mut self, one: usize, other: usize) {
        self.pairs.swap(one, other);
        for place in [one, other] {
            self.places[self.pairs[place].other] = place as u32;
        }
    }

    fn start_polling(&mut self, other: usize) {
        let place = self.open(other);
        if place >= self.polled {
            self.pairs[place].idle_polls = 0;
            self.swap(place, self.polled);
            self.polled += 1;
        }
    }

    /// Writes as much of `head` and then `body` as fits, and returns how many bytes that was.
    pub(super) fn write(&mut self, to: usize, head: &[u8], body: Body<'_>) -> usize {
        self.open(to);
        if self.write_whole(to, head, body.len(), |room| body.copy_into(0, room)) {
            head.len() + body.len()
        } else {
            self.write_records(to, head, body)
        }
    }

    /// Writes `head` and so many `bytes` that `fill` gives as one record, or nothing.
    #[inline(always)]
    pub(super) fn write_whole(
        &mut self,
        to: usize,
        head: &[u8],
        bytes: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let Some(pair) = self.pairs.get_mut(self.places[to] as usize) else { return false };
        let is_written = pair.write_whole(head, bytes, fill);
        if is_written {
            pair.set_blocked(false);
            pair.announce_records(&self.node);
        }
        is_written
    }

    #[inline(never)]
    fn write_records(&mut self, to: usize, mut head: &[u8], body: Body<'_>) -> usize {
        let (place, bytes) = (self.places[to] as usize, head.len() + body.len());
        let piece_bytes_max =
            (body.len() / 4).next_multiple_of(LINE_BYTES).clamp(PIECE_BYTES_MIN, BOUNCE_BYTES);
        let (mut done, mut has_announced) = (0, false);
        while (!head.is_empty() || done < body.len()) && self.pairs[place].has_room() {
            let left = body.len() - done;
            let wants_piece =
                head.len() <= BYTES_BEFORE_PIECE_MAX && head.len() + left > SLOT_BYTES;
            if wants_piece && self.find_bounce(place, left.min(PIECE_BYTES_MIN)) {
                let pair = &mut self.pairs[place];
                done += pair.push_piece(head, body, done..done + left.min(piece_bytes_max));
                head = &[];
                if body.len() - done > BOUNCE_BYTES && !std::mem::replace(&mut has_announced, true)
                {
                    pair.announce_records(&self.node);
                }
            } else if wants_piece && self.pairs[place].bounce_count() > 0 {
                break;
            } else {
                // Other readers may hold every bounce buffer for as long as they like; slots alone
                // are slow but sure.
                let (head_now, head_rest) = head.split_at(head.len().min(SLOT_BYTES));
                let now = left.min(SLOT_BYTES - head_now.len());
                let fill = |room: &mut [u8]| body.copy_into(done, room);
                assert!(self.pairs[place].write_whole(head_now, now, fill));
                (head, done) = (head_rest, done + now);
            }
        }
        let written = bytes - head.len() - (body.len() - done);
        self.pairs[place].set_blocked(written < bytes);
        if written > 0 {
            self.pairs[place].announce_records(&self.node);
        }
        if written < bytes {
            // A rank that is about to sleep looks for room only in the pairs that it polls.
            self.start_polling(to);
        }
        written
    }

    /// Nothing more will be written to `other`.
    pub(super) fn abandon(&mut self, other: usize) {
        let Some(pair) = self.pairs.get_mut(self.places[other] as usize) else { return };
        pair.set_blocked(false);
        if self.node.has_ended(other) {
            pair.forfeit_bounces(&mut self.free_bounces);
        }
    }

    /// Makes sure that the last bounce buffer of the pair at `place` has `bytes` free.
    fn find_bounce(&mut self, place: usize, bytes: usize) -> bool {
        let Self { pairs, free_bounces, .. } = self;
        let pair = &mut pairs[place];
        if pair.last_bounce_takes(bytes) {
            return true;
        }
        // A crowded pair gets its own buffer back, whose pages both ranks have mapped already.
        if self.is_crowded || pair.bounce_count() >= BOUNCES_BEFORE_RETURN {
            pair.return_bounces(free_bounces);
            if pair.bounce_count() == self.bounces_per_reader_max {
                return false;
            }
        }
        if free_bounces.is_empty() {
            pairs
                .iter_mut()
                .filter(|pair| pair.bounce_count() > 0)
                .for_each(|pair| pair.return_bounces(free_bounces));
        }
        // The oldest has left its reader's own cache. A crowded rank's reader may share this core.
        let free = if self.is_crowded { free_bounces.pop_back() } else { free_bounces.pop_front() };
        free.map(|offset| pairs[place].add_bounce(offset)).is_some()
    }

    /// Passes on records with their writer's index. It takes more than one from a writer only in a
    /// burst, and while `deliver` asks for more, since looking further would delay the rank's answer.
    #[inline(always)]
    pub(super) fn read(&mut self, mut deliver: impl FnMut(usize, &[u8], &[u8]) -> bool) -> bool {
        if self.has_knocks() {
            self.answer_knocks();
        }
        let (mut moved, mut idle_polls_most) = (false, 0);
        for pair in &mut self.pairs[..self.polled] {
            pair.idle_polls = pair.idle_polls.saturating_add(1);
            for _ in 0..RECORDS_PER_READ_MAX {
                if !pair.has_record() {
                    break;
                }
                let (from, mut wants_more) = (pair.other, false);
                pair.read(
                    &self.node,
                    #[inline(always)]
                    |head, piece| wants_more = deliver(from, head, piece),
                );
                moved = true;
                if !(wants_more && pair.is_in_burst()) {
                    break;
                }
            }
            idle_polls_most = idle_polls_most.max(pair.idle_polls);
        }
        if self.polled > ALWAYS_POLLED_MAX && idle_polls_most >= self.idle_polls_max() {
            self.ignore_idle_pairs();
        }
        moved
    }

    #[inline(never)]
    fn ignore_idle_pairs(&mut self) {
        let idle_polls_max = self.idle_polls_max();
        for place in (0..self.polled).rev() {
            let pair = &mut self.pairs[place];
            if pair.idle_polls < idle_polls_max {
                continue;
            }
            pair.idle_polls = 0;
            if pair.is_blocked() {
                continue;
            }
            self.node.segment.senders(self.node.me).ignore(pair.other);
            if !pair.has_record() {
                self.polled -= 1;
                self.swap(place, self.polled);
            }
        }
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
    fn senders(&self) -> Senders<'_> {
        self.node.segment.senders(self.node.me)
    }

    #[inline]
    fn has_knocks(&self) -> bool {
        self.senders().knocks() != self.knocks_seen
    }

    #[inline(never)]
    fn answer_knocks(&mut self) {
        self.knocks_seen = self.senders().knocks();
        let node = self.node.clone();
        node.segment.senders(node.me).listed().for_each(|from| self.start_polling(from));
    }

    /// Announces sleep, and returns whether there is no news to stay awake for.
    pub(super) fn announce_sleep(&mut self) -> bool {
        let wants_room = self.pairs[..self.polled].iter().any(|pair| pair.is_blocked());
        self.node.segment.header(self.node.me).sleep.announce(wants_room);
        !self.has_knocks() && !self.pairs[..self.polled].iter_mut().any(|pair| pair.has_news())
    }

    pub(super) fn retract_sleep(&mut self) {
        self.node.segment.header(self.node.me).sleep.retract();
        self.node.doorbell.silence();
    }
}
