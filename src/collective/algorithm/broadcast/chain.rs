//! Cost for `m` bytes in `k` pieces: `n + k - 2` steps. No member sends more than `m` bytes.
//!
//! The members form a line that starts at the root. Each passes one piece on while the next arrives.

use crate::Result;
use crate::collective::algorithm::pattern::{neighbors, shift};
use crate::collective::blocks::Pieces;
use crate::collective::select;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, root: usize, buffer: &mut [u8]) -> Result<()> {
    let (before, after) = neighbors(round, 1);
    let (from, to) = ((round.rank() != root).then_some(before), (after != root).then_some(after));
    let mut held_start = None;
    for piece in Pieces::new(buffer.len(), select::chain_piece_bytes(), 1) {
        let (held, arriving) = buffer[..piece.end].split_at_mut(piece.start);
        shift(round, held_start.and(to), &held[held_start.unwrap_or(0)..], from, arriving).await?;
        held_start = Some(piece.start);
    }
    shift(round, to, &buffer[held_start.unwrap_or(0)..], None, &mut []).await
}
