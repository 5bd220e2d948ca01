//! An alltoall whose blocks have any lengths.
//!
//! Cost: one step. A member posts a table with an entry for each member, and behind it its short
//! blocks. It reads only the flags of those from whom it expects something, and touches no memory of
//! a pair's own. Long blocks then go by messages.

use super::pieces;
use super::steps::Steps;
use crate::Result;
use crate::collective::algorithm::pattern::direct::copy_own;
use crate::collective::layout::{BlocksMut, Input};
use crate::data::copy_bytes;

/// Where a block starts in the payload if it is short, and its length.
type Entry = [u32; 2];

/// The longest block that is posted.
#[inline]
pub(super) fn short_bytes_max(members: usize) -> usize {
    pieces::posted_block_bytes_max(members) - size_of::<Entry>()
}

/// Two lengths of 4 GiB or more seem alike here, and their messages tell them apart.
#[inline]
fn stated(bytes: usize) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}

/// Moves the short blocks, and compares the lengths of all that have `bytes_min` or more. Returns
/// whether this member has long ones left.
pub(super) async fn alltoall_short(
    mut steps: Steps<'_>,
    input: Input<'_>,
    output: &mut BlocksMut<'_>,
    bytes_min: usize,
) -> Result<bool> {
    let (me, members) = (steps.me(), steps.members());
    let (short_max, table_bytes) = (short_bytes_max(members), members * size_of::<Entry>());
    let (mut posted_bytes, mut has_long) = (table_bytes, false);
    for member in steps.others() {
        let bytes = outgoing(input, output, member).len();
        posted_bytes += if bytes <= short_max { bytes } else { 0 };
        has_long |= bytes > short_max;
    }
    steps.state_length(posted_bytes);
    steps.room(posted_bytes).await?;
    let (fill, others) = (steps.filler(), steps.others());
    let (draft, mut end) = (steps.draft(posted_bytes).0, table_bytes);
    for member in others {
        let block = outgoing(input, output, member);
        let entry: Entry = [end as u32, stated(block.len())];
        draft[member * size_of::<Entry>()..][..size_of::<Entry>()]
            .copy_from_slice(bytemuck::bytes_of(&entry));
        if block.len() <= short_max {
            fill(&mut draft[end..][..block.len()], block);
            end += block.len();
        }
    }
    steps.post_draft();

    match (input, output.block(me)) {
        (Input::InPlace, _) => {}
        (_, own) if own.len() > short_max => has_long = true,
        (_, own) => copy_own(input.block(me), own)?,
    }
    for member in steps.others() {
        let block = output.block(member);
        if block.len() < bytes_min {
            continue;
        }
        steps.post_of(member, posted_bytes).await?;
        let their_bytes = steps.flags().summary(member).bytes as usize;
        // Element types need agree only where something travels.
        if block.is_empty() {
            steps.check_block(member, [0, 0])?;
        } else {
            steps.check(member, their_bytes)?;
        }
        let payload = steps.flags().payload(member, their_bytes);
        let [start, bytes]: Entry =
            bytemuck::pod_read_unaligned(&payload[me * size_of::<Entry>()..][..size_of::<Entry>()]);
        if bytes != stated(block.len()) {
            steps.check_block(member, [bytes as usize, block.len()])?;
        }
        if block.len() <= short_max {
            copy_bytes(block, &payload[start as usize..][..block.len()]);
        } else {
            has_long = true;
        }
    }
    Ok(has_long)
}

#[inline]
fn outgoing<'a>(input: Input<'a>, output: &'a mut BlocksMut<'_>, member: usize) -> &'a [u8] {
    if let Input::InPlace = input { output.block(member) } else { input.block(member) }
}
