//! Every block goes straight to its destination, to a few partners at a time.

use std::ops::Range;

use smallvec::SmallVec;

use crate::collective::layout::BlocksMut;
use crate::p2p::round::{Posted, Round};
use crate::{Error, Result};

/// Partners served at once. More hide latency; fewer keep a member from being flooded.
const WINDOW: usize = 8;

/// Whom this member meets in each of `n` turns, itself in one of them. Meetings are mutual.
pub(crate) fn partner(round: Round<'_>, turn: usize) -> usize {
    let (rank, size) = (round.rank(), round.size());
    if size.is_power_of_two() { rank ^ turn } else { (turn + size - rank) % size }
}

/// Sends each member what `outgoing` gives for it, if anything, and receives a block from each of
/// `senders`.
pub(crate) async fn exchange<'a>(
    round: Round<'_>,
    outgoing: &(dyn Fn(usize) -> Option<&'a [u8]> + Sync),
    mut output: BlocksMut<'_>,
    senders: Range<usize>,
) -> Result<()> {
    for first in (0..round.size()).step_by(WINDOW) {
        let mut posted = SmallVec::new();
        post_window(round, first, outgoing, &mut output, &senders, &mut posted)?;
        for transfer in &mut posted {
            transfer.await?;
        }
    }
    Ok(())
}

fn post_window<'a: 'b, 'b>(
    round: Round<'b>,
    first_turn: usize,
    outgoing: &dyn Fn(usize) -> Option<&'a [u8]>,
    output: &'b mut BlocksMut<'_>,
    senders: &Range<usize>,
    posted: &mut SmallVec<[Posted<'b>; 2 * WINDOW]>,
) -> Result<()> {
    let partners =
        (first_turn..round.size().min(first_turn + WINDOW)).map(|turn| partner(round, turn));
    let mut in_window = partners.clone().filter(|partner| senders.contains(partner));
    let senders: [Option<usize>; WINDOW] = std::array::from_fn(|_| in_window.next());
    let blocks = output.take(senders);
    let mut own = None;
    for (sender, block) in senders.into_iter().zip(blocks) {
        match sender {
            Some(sender) if sender == round.rank() => own = Some(block),
            Some(sender) => posted.push(round.post_recv(sender, block)?),
            None => {}
        }
    }
    for partner in partners.filter(|&partner| partner != round.rank()) {
        if let Some(block) = outgoing(partner) {
            posted.push(round.post_send(partner, block)?);
        }
    }
    // Last, so that the copy overlaps the transfers.
    own.zip(outgoing(round.rank())).map_or(Ok(()), |(into, block)| copy_own(block, into))
}

/// The message that a member has for itself.
pub(crate) fn copy_own(block: &[u8], into: &mut [u8]) -> Result<()> {
    if block.len() != into.len() {
        let (sent, expected) = (block.len(), into.len());
        return Err(Error::Argument(format!(
            "this rank sends itself {sent} bytes but expects {expected}"
        )));
    }
    crate::data::copy_bytes(into, block);
    Ok(())
}
