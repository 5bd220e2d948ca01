//! Pipeline buffers: long buffers that two ranks pass back and forth, as they do a fast box.
//!
//! A core fills lines that it has just read several times faster than any others, and the reader
//! empties one piece while the writer fills the next. A rank has a few of them behind its bounce
//! buffers, and gives one for good to each of the first ranks that it has much to write to.
//!
//! A stream that is longer than the buffer gets no answer in time, so its writer *keeps* the buffer
//! and refills it. The buffer is larger than a core's own cache, which its lines have left by then.

use std::iter::StepBy;
use std::ops::Range;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::segment::{PIPELINE_BYTES, PIPELINES};
use super::trial::Trial;

/// How much of a buffer a longer stream uses. A shorter lap at the end of each frame would leave
/// its lines in the reader's own cache for the next.
const LAP_BYTES: usize = 2 << 20;
const _: () = assert!(PIPELINES.end < IS_LAST);

const PIECE_BYTES_RANGE: (usize, usize) = (4 << 10, 32 << 10);

/// Refilling a kept pipeline buffer takes its lines from the reader. Between cores that share no
/// cache that goes at about half of this, and bounce buffers are quicker.
const REFILL_BYTES_PER_SECOND_MIN: f32 = 4e9;
const REFILL_TRIAL_BYTES: usize = 128 << 10;
/// Failed trials then cost about 3%, and a refill that was merely interrupted loses little.
const REFILL_REST: Duration = Duration::from_millis(2);

/// Flags beside the offset by which a record names its piece.
const IS_READERS: usize = 1 << 31;
const IS_LAST: usize = 1 << 30;

/// The right to write a pipeline buffer.
pub(super) struct PipelineBuffer {
    /// Whether it lies in its holder's buffer memory, and not in the other rank's.
    pub(super) is_own: bool,
    pub(super) offset: usize,
    /// If its holder has filled it and kept it: how many records the reader must first have consumed.
    pub(super) kept_until: Option<u64>,
}

impl PipelineBuffer {
    /// How a record names the piece that starts `at` this byte. One that `is_last` hands the
    /// pipeline buffer over.
    pub(super) fn name_piece(&self, at: usize, is_last: bool) -> usize {
        (self.offset + at)
            | if self.is_own { 0 } else { IS_READERS }
            | if is_last { IS_LAST } else { 0 }
    }
}

/// Whether a write can go on in a pipeline buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Readiness {
    Now,
    /// Once the reader has consumed its last record, which is worth waiting for.
    OnceRead,
    Not,
}

/// Where a piece lies, as its reader sees it.
pub(super) struct PiecePlace {
    pub(super) is_own: bool,
    pub(super) offset: usize,
    is_last: bool,
}

impl PiecePlace {
    #[inline]
    pub(super) fn new(name: usize) -> Self {
        let [is_own, is_last] = [IS_READERS, IS_LAST].map(|flag| name & flag != 0);
        Self { is_own, offset: name % IS_LAST, is_last }
    }
}

/// Cuts what a pipeline buffer takes of `bytes` into pieces, and says which is the last. The first
/// are short, to start the reader soon.
pub(super) fn pieces(bytes: usize, is_long: bool) -> impl Iterator<Item = (Range<usize>, bool)> {
    let bytes = bytes.min(if is_long { LAP_BYTES } else { PIPELINE_BYTES });
    let piece_at = move |at: usize| {
        let end = bytes.min(
            at + (at / 2).next_multiple_of(64).clamp(PIECE_BYTES_RANGE.0, PIECE_BYTES_RANGE.1),
        );
        (at..end, end == bytes)
    };
    std::iter::successors(Some(piece_at(0)), move |(last, is_end)| {
        (!is_end).then(|| piece_at(last.end))
    })
}

/// A rank's pipeline buffers that no pair has.
pub(super) struct Unused(StepBy<Range<usize>>);

impl Unused {
    pub(super) fn all() -> Self {
        Self(PIPELINES.step_by(PIPELINE_BYTES))
    }
}

/// The pipeline buffers that a rank holds for one other, and how fast they have been.
#[derive(Default)]
pub(super) struct HeldPipelines {
    /// The one that arrived last is at the end.
    held: SmallVec<[PipelineBuffer; 2]>,
    has_given_own: bool,
    reading_since: Option<Instant>,
    slow_refill: Option<Instant>,
    pub(super) trial: Trial,
}

impl HeldPipelines {
    /// Returns whether it holds a pipeline buffer for `bytes`, after adding an unused one if it
    /// may. A long stream keeps one, so it needs another to leave to the other rank.
    pub(super) fn stock(&mut self, unused: &mut Unused, bytes: usize) -> bool {
        if (self.held.is_empty() || bytes > PIPELINE_BYTES) && !self.has_given_own {
            self.held.extend(unused.0.next().map(|offset| PipelineBuffer {
                is_own: true,
                offset,
                kept_until: None,
            }));
            self.has_given_own = true;
        }
        !self.held.is_empty()
    }

    pub(super) fn take(&mut self) -> PipelineBuffer {
        self.held.pop().expect("it was stocked")
    }

    /// Whether this rank holds both of the pair's buffers, so that the other has none.
    pub(super) fn holds_both(&self) -> bool {
        self.held.len() > 1
    }

    pub(super) fn keep(&mut self, pipeline: PipelineBuffer, until: u64) {
        self.held.push(PipelineBuffer { kept_until: Some(until), ..pipeline });
    }

    /// Whether the buffer that [`take`](Self::take) would give can be written. There must be one.
    pub(super) fn readiness(&self, consumed: impl FnOnce() -> u64, will_keep: bool) -> Readiness {
        let Some(until) = self.held.last().expect("it was stocked").kept_until else {
            return Readiness::Now;
        };
        if will_keep && self.slow_refill.is_some_and(|at| at.elapsed() < REFILL_REST) {
            return Readiness::Not;
        }
        match (consumed() >= until, will_keep) {
            (true, _) => Readiness::Now,
            (false, true) => Readiness::OnceRead,
            (false, false) => Readiness::Not,
        }
    }

    /// Whether a refill that has written `bytes` so far should end.
    pub(super) fn gives_up_refill(&mut self, bytes: usize, since: Instant) -> bool {
        let is_slow = bytes >= REFILL_TRIAL_BYTES
            && (bytes as f32) < since.elapsed().as_secs_f32() * REFILL_BYTES_PER_SECOND_MIN;
        if is_slow {
            self.slow_refill = Some(Instant::now());
        }
        is_slow
    }

    /// Notes a piece of a pipeline buffer, which this rank holds if the piece is its last.
    #[inline(never)]
    pub(super) fn begins_to_read(&mut self, PiecePlace { is_own, offset, is_last }: PiecePlace) {
        let at = (offset - PIPELINES.start) % PIPELINE_BYTES;
        if at == 0 {
            self.reading_since = Some(Instant::now());
        }
        if is_last {
            self.held.push(PipelineBuffer { is_own, offset: offset - at, kept_until: None });
            if let Some(since) = self.reading_since {
                self.trial.has_read(at, since.elapsed());
            }
        }
    }
}
