//! Every block goes straight to its destination, to a few partners at a time.

use std::ops::Range;

use crate::engine::recycle::List;
use crate::p2p::round::{Posted, Round};
use crate::{Error, Result};

/// How many transfers are under way at once. More hide latency, and give a crowded member fewer turns
/// to wait for; fewer keep a member from being flooded. Beyond the least, their bytes decide.
const WINDOW: Range<usize> = 16..256;
const WINDOW_BYTES: usize = 512 << 10;

/// Whom this member meets in each of `n` turns, itself in one of them. Meetings are mutual.
pub(crate) fn partner(round: Round<'_>, turn: usize) -> usize {
    let (rank, size) = (round.rank(), round.size());
    if size.is_power_of_two() { rank ^ turn } else { (turn + size - rank) % size }
}

/// Sends each member what `outgoing` gives for it, and receives from each into what `incoming` gives,
/// if anything. Members may cut their turns into different windows: the earliest unfinished meeting
/// is in the window of both its partners.
pub(crate) async fn exchange<'a, 'b>(
    round: Round<'_>,
    outgoing: &(dyn Fn(usize) -> Option<&'a [u8]> + Sync),
    incoming: &mut (dyn FnMut(usize) -> Option<&'b mut [u8]> + Send),
) -> Result<()> {
    let (rank, size) = (round.rank(), round.size());
    let mut own = incoming(rank);
    let mut partners = (0..size).map(|turn| partner(round, turn)).filter(|&it| it != rank);
    let mut posted: List<Posted<'_>> = List::with_capacity(WINDOW.end.min(2 * size));
    loop {
        let mut bytes = 0;
        while (posted.len() < WINDOW.start
            || posted.len() + 2 <= WINDOW.end && bytes < WINDOW_BYTES)
            && let Some(partner) = partners.next()
        {
            let (block, into) = (outgoing(partner), incoming(partner));
            bytes += block.map_or(0, <[u8]>::len) + into.as_deref().map_or(0, <[u8]>::len);
            let send = block.map(|block| round.post_send(partner, block)).transpose()?;
            posted.extend(into.map(|into| round.post_recv(partner, into)).transpose()?);
            posted.extend(send);
        }
        // After the first posts, so that the copy overlaps their transfers.
        if let Some((into, block)) = own.take().zip(outgoing(rank)) {
            copy_own(block, into)?;
        }
        if posted.is_empty() {
            return Ok(());
        }
        for transfer in posted.iter_mut() {
            transfer.await?;
        }
        posted.clear();
    }
}

/// Fails unless the message that a member has for itself fits its place.
#[inline]
pub(crate) fn check_own(block: &[u8], into: &[u8]) -> Result<()> {
    #[cold]
    fn refuse(sent: usize, expected: usize) -> Error {
        Error::Argument(format!("this rank sends itself {sent} bytes but expects {expected}"))
    }
    if block.len() == into.len() { Ok(()) } else { Err(refuse(block.len(), into.len())) }
}

/// The message that a member has for itself.
#[inline]
pub(crate) fn copy_own(block: &[u8], into: &mut [u8]) -> Result<()> {
    check_own(block, into).map(|()| crate::data::copy_bytes(into, block))
}
