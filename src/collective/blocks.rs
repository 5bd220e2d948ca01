//! How buffers divide into blocks and pieces.

use std::ops::Range;

/// Blocks that fill a buffer in member order, given by where each starts. Block `n` starts at the
/// buffer's end.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a>(pub(super) &'a (dyn Fn(usize) -> usize + Sync));

impl Blocks<'_> {
    pub(super) fn start(self, member: usize) -> usize {
        self.0(member)
    }

    pub(super) fn of(self, member: usize) -> Range<usize> {
        self.span(member..member + 1)
    }

    pub(super) fn span(self, members: Range<usize>) -> Range<usize> {
        self.start(members.start)..self.start(members.end)
    }

    /// Where the blocks of `members` lie in a buffer that begins with the block of `first`.
    pub(super) fn span_from(self, first: usize, members: Range<usize>) -> Range<usize> {
        let (base, span) = (self.start(first), self.span(members));
        span.start - base..span.end - base
    }
}

/// The block of `member`, where all have one length.
pub(super) fn even(member: usize, block_bytes: usize) -> Range<usize> {
    member * block_bytes..(member + 1) * block_bytes
}

/// The length of one block, from this member's own or else from the buffer of all `members`.
#[inline]
pub(super) fn block_bytes(members: usize, own: Option<&[u8]>, all: &[u8]) -> usize {
    own.map_or_else(|| all.len() / members, <[u8]>::len)
}

/// Where each block starts when `members` share `bytes` as evenly as whole elements allow.
pub(super) fn shares(
    bytes: usize,
    element_bytes: usize,
    members: usize,
) -> impl Fn(usize) -> usize + Sync {
    let elements = bytes / element_bytes;
    let (each, spare) = (elements / members, elements % members);
    move |member| (member * each + member.min(spare)) * element_bytes
}

/// Cuts a buffer into pieces of whole elements and nearly one length. An empty buffer has one
/// piece, so that its members still meet.
#[derive(Clone)]
pub(super) struct Pieces {
    next_start: Option<usize>,
    piece_bytes: usize,
    bytes: usize,
}

impl Pieces {
    pub(super) fn new(bytes: usize, piece_bytes_max: usize, element_bytes: usize) -> Self {
        let piece_bytes = if bytes <= piece_bytes_max {
            bytes
        } else {
            bytes.div_ceil(bytes.div_ceil(piece_bytes_max)).next_multiple_of(element_bytes)
        };
        Self { next_start: Some(0), piece_bytes, bytes }
    }
}

impl Iterator for Pieces {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let start = self.next_start?;
        let end = self.bytes.min(start + self.piece_bytes);
        self.next_start = (end < self.bytes).then_some(end);
        Some(start..end)
    }
}

/// The same piece of an input, if there is one.
pub(super) fn piece_of<'a>(input: Option<&'a [u8]>, piece: &Range<usize>) -> Option<&'a [u8]> {
    input.map(|input| &input[piece.clone()])
}

/// Two ranges of one buffer that do not overlap.
pub(super) fn two_of(
    buffer: &mut [u8],
    first: Range<usize>,
    second: Range<usize>,
) -> (&mut [u8], &mut [u8]) {
    let [first, second] = buffer.get_disjoint_mut([first, second]).expect("blocks do not overlap");
    (first, second)
}
