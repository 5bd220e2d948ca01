//! Checks of one rank's own arguments. They come before the call takes its turn, so a rank that
//! fails one has sent nothing and may call again.

use std::ops::Range;

use crate::engine::recycle::List;
use crate::{Error, Result};

#[cold]
#[track_caller]
pub(super) fn refuse<T>(complaint: std::fmt::Arguments<'_>) -> Result<T> {
    Err(Error::argument(complaint))
}

#[inline]
#[track_caller]
pub(super) fn same_length(input: usize, output: usize) -> Result<()> {
    if input == output {
        return Ok(());
    }
    refuse(format_args!("the input has {input} elements but the output has {output}"))
}

/// `buffer` must have `block` elements for each rank.
#[inline]
#[track_caller]
pub(super) fn holds_blocks(buffer: &str, length: usize, ranks: usize, block: usize) -> Result<()> {
    if block.checked_mul(ranks) == Some(length) {
        return Ok(());
    }
    let needed = block as u128 * ranks as u128;
    refuse(format_args!(
        "the {buffer} has {length} elements, but {block} for each of {ranks} ranks make {needed}"
    ))
}

/// The length of each rank's block.
#[inline]
#[track_caller]
pub(super) fn divides(length: usize, ranks: usize) -> Result<usize> {
    if length.is_multiple_of(ranks) {
        return Ok(length / ranks);
    }
    refuse(format_args!("{length} elements do not divide evenly among {ranks} ranks"))
}

#[track_caller]
pub(super) fn one_for_each_rank(what: &str, given: usize, ranks: usize) -> Result<()> {
    if given == ranks {
        return Ok(());
    }
    refuse(format_args!("there are {given} {what} for {ranks} ranks"))
}

#[track_caller]
pub(super) fn add_up(counts: &[usize], ranks: usize, length: usize) -> Result<()> {
    one_for_each_rank("counts", counts.len(), ranks)?;
    let total: u128 = counts.iter().map(|&count| count as u128).sum();
    if total == length as u128 {
        return Ok(());
    }
    refuse(format_args!("the counts add up to {total} but the input has {length} elements"))
}

/// Checks ranges of a buffer to send from.
#[track_caller]
pub(super) fn readable(ranges: &[Range<usize>], ranks: usize, length: usize) -> Result<()> {
    one_for_each_rank("ranges", ranges.len(), ranks)?;
    match ranges.iter().enumerate().find(|(_, range)| range.start > range.end || range.end > length)
    {
        Some((rank, range)) => refuse(format_args!(
            "rank {rank}'s range {range:?} is not within a buffer of {length} elements"
        )),
        None => Ok(()),
    }
}

/// Checks ranges of a buffer to receive into.
#[track_caller]
pub(super) fn writable(ranges: &[Range<usize>], ranks: usize, length: usize) -> Result<()> {
    readable(ranges, ranks, length)?;
    let filled = || ranges.iter().enumerate().filter(|(_, range)| !range.is_empty());
    if filled().is_sorted_by(|(_, first), (_, second)| first.end <= second.start) {
        return Ok(());
    }
    let mut sorted: List<_> = filled().collect();
    sorted.sort_unstable_by_key(|&(rank, range)| (range.start, rank));
    match sorted.array_windows().find(|[(_, first), (_, second)]| first.end > second.start) {
        Some([(one, first), (other, second)]) => refuse(format_args!(
            "rank {one}'s range {first:?} overlaps rank {other}'s range {second:?}"
        )),
        None => Ok(()),
    }
}

/// What a rank sends to itself must fill the range that it keeps for itself.
#[track_caller]
pub(super) fn own_part(sent: usize, range: &Range<usize>) -> Result<()> {
    if sent == range.len() {
        return Ok(());
    }
    refuse(format_args!(
        "this rank sends itself {sent} elements, but its range {range:?} has {}",
        range.len()
    ))
}

#[track_caller]
pub(super) fn fits_count(output: usize, count: usize) -> Result<()> {
    if output == count {
        return Ok(());
    }
    refuse(format_args!("this rank's count is {count} but the output has {output} elements"))
}
