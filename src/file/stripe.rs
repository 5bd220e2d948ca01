//! A stripe's bytes at its aggregator, and how a rank tells the aggregator where its own lie.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::data::copy_bytes;

/// `count` runs of one length, evenly spaced. The offset counts from the stripe's start.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StridedRuns {
    offset: u32,
    bytes: u32,
    count: u32,
    stride: u32,
}

impl StridedRuns {
    /// Adds a run, which lies beyond all of `run_list`.
    pub(super) fn push(run_list: &mut Vec<Self>, offset: u32, bytes: u32) {
        if let Some(last) = run_list.last_mut().filter(|last| last.bytes == bytes) {
            if last.count == 1 {
                last.stride = offset - last.offset;
            }
            if offset == last.offset + last.count * last.stride {
                last.count += 1;
                return;
            }
        }
        run_list.push(Self { offset, bytes, count: 1, stride: 0 });
    }

    /// Whether `run_list` holds runs within `bounds`, of `bytes` together. They may come from a peer.
    pub(super) fn fit(run_list: &[Self], bounds: [u32; 2], bytes: u32) -> bool {
        let add = |sum: u32, runs: &Self| {
            let last = runs.count.checked_sub(1)?.checked_mul(runs.stride)?;
            let end = last.checked_add(runs.offset)?.checked_add(runs.bytes)?;
            let is_inside = runs.bytes > 0 && bounds[0] <= runs.offset && end <= bounds[1];
            sum.checked_add(runs.count.checked_mul(runs.bytes)?).filter(|_| is_inside)
        };
        run_list.iter().try_fold(0, add) == Some(bytes)
    }

    fn runs(self, origin: usize) -> impl Iterator<Item = Range<usize>> {
        let start = move |index| (self.offset + index * self.stride) as usize - origin;
        (0..self.count).map(move |index| start(index)..start(index) + self.bytes as usize)
    }
}

/// The part of a stripe from the first byte that a rank asks for to the last.
#[derive(Default)]
pub(super) struct Stripe {
    origin: usize,
    pub(super) bytes: Vec<u8>,
    /// A bit for each byte that was put in.
    filled: Vec<u64>,
}

impl Stripe {
    pub(super) fn reset(&mut self, bounds: Range<usize>) {
        self.origin = bounds.start;
        self.bytes.resize(bounds.len(), 0);
        self.filled.clear();
        self.filled.resize(bounds.len().div_ceil(64), 0);
    }

    pub(super) fn put(&mut self, run_list: &[StridedRuns], mut packed: &[u8]) {
        let origin = self.origin;
        for run in run_list.iter().flat_map(|runs| runs.runs(origin)) {
            let from = packed.split_off(..run.len()).expect("the runs add up to the message");
            copy_bytes(&mut self.bytes[run.clone()], from);
            self.mark(run);
        }
    }

    pub(super) fn take(&self, run_list: &[StridedRuns], mut packed: &mut [u8]) {
        for run in run_list.iter().flat_map(|runs| runs.runs(self.origin)) {
            let to = packed.split_off_mut(..run.len()).expect("the runs add up to the message");
            copy_bytes(to, &self.bytes[run]);
        }
    }

    fn mark(&mut self, run: Range<usize>) {
        let (first, last) = (run.start / 64, (run.end - 1) / 64);
        let (head, tail) = (u64::MAX << (run.start % 64), u64::MAX >> (63 - (run.end - 1) % 64));
        if first == last {
            self.filled[first] |= head & tail;
        } else {
            self.filled[first] |= head;
            self.filled[first + 1..last].fill(u64::MAX);
            self.filled[last] |= tail;
        }
    }

    /// The first byte from `from` on that is filled, or that is not.
    fn find(&self, from: usize, is_filled: bool) -> Option<usize> {
        let flip = if is_filled { 0 } else { u64::MAX };
        let mut mask = u64::MAX << (from % 64);
        self.filled.iter().enumerate().skip(from / 64).find_map(|(index, word)| {
            let bits = (word ^ flip) & std::mem::replace(&mut mask, u64::MAX);
            (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)
        })
    }

    /// The longest ranges of `bytes` that are filled.
    pub(super) fn filled_parts(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.find(end, true)?;
            end = self.find(start, false).unwrap_or(self.bytes.len());
            Some(start..end)
        })
    }
}
