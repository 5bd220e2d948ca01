//! Whether a collective's buffers fit each other, and what this rank does with them.

use crate::Result;
use crate::collective::{Intent, Places, Root, Source, Stage};
use crate::comm::collective::check::{self, refuse};
use crate::comm::collective::neighbor::neighbors;
use crate::context::Context;
use crate::data::{ElementType, Region};
use crate::p2p::round::Kind;

/// What a program asks for, before its buffers are looked at.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    /// The form with equal blocks.
    pub(super) kind: Kind,
    pub(super) root: Root,
    pub(super) operator: u8,
}

/// Which of its sides a rank uses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Both,
    /// Its input alone.
    Gives,
    /// Its output alone, as one block.
    Takes,
    /// In place, its output is the block that it sends.
    GivesOutput,
    /// In place, its output has the blocks that it sends.
    DealsOutput,
    /// In place, it gives all its output, and receives so many bytes at the start of it.
    KeepsBlock(usize),
}

impl Role {
    /// The copies that must be made before the `output` is opened for writing.
    #[inline]
    pub(super) fn stages(
        self,
        intent: Intent,
        input: &Source<'_>,
        output: &Source<'_>,
        context: &Context,
    ) -> Result<[Option<Stage>; 2]> {
        let is_read = || {
            intent.reads_output(context, matches!(input, Source::InPlace))
                || matches!(output, Source::Cut(..))
        };
        Ok(match self {
            Self::KeepsBlock(_) => {
                let lengths =
                    (0..context.size()).map(|rank| bytes_of(output, rank, context.size()));
                let mut stage = output.stage()?;
                stage.cut(lengths);
                [Some(stage), None]
            }
            // A device's memory is open either for reading or for writing.
            Self::Both if output.is_foreign() && is_read() => [None, Some(output.stage()?)],
            _ => [None, None],
        })
    }
}

/// The length of one of a side's `blocks`.
fn bytes_of(side: &Source<'_>, block: usize, blocks: usize) -> usize {
    match side {
        Source::InPlace | Source::Direct(_) => 0,
        Source::Whole(all) => all.bytes() / blocks,
        Source::Cut(_, places) => places.of(block).len(),
        Source::Blocks(all) => all[block].bytes(),
    }
}

fn count_of(region: &Region<'_>) -> usize {
    region.bytes() / region.element().bytes()
}

/// Fails unless `side` divides into so many `blocks`.
#[track_caller]
fn check_blocks(side: &Source<'_>, blocks: usize, is_written: bool) -> Result<()> {
    match side {
        Source::Whole(all) if blocks > 0 => check::divides(count_of(all), blocks).map(drop),
        Source::Cut(all, Places::Ranges(ranges, _)) if is_written => {
            check::writable(ranges, blocks, count_of(all))
        }
        Source::Cut(all, Places::Ranges(ranges, _)) => {
            check::readable(ranges, blocks, count_of(all))
        }
        Source::Blocks(all) => check::one_for_each_rank("blocks", all.len(), blocks),
        _ => Ok(()),
    }
}

/// Fails unless a reduce-scatter's ranges follow each other, and leave nothing out.
#[track_caller]
fn check_consecutive(side: &Source<'_>) -> Result<()> {
    let Source::Cut(all, Places::Ranges(ranges, _)) = side else { return Ok(()) };
    let end = ranges.iter().try_fold(0, |end, range| (range.start == end).then_some(range.end));
    match count_of(all) {
        count if end == Some(count) => Ok(()),
        count => {
            refuse(format_args!("the ranges {ranges:?} must follow each other from 0 to {count}"))
        }
    }
}

/// The type of a side's elements. Blocks of several types count as bytes.
#[inline]
fn element_of(side: &Source<'_>) -> Option<ElementType> {
    let elements = side.regions().iter().map(Region::element);
    elements.reduce(|one, other| if one == other { one } else { ElementType::BYTES })
}

#[inline]
fn is_uneven(side: &Source<'_>) -> bool {
    matches!(side, Source::Cut(..) | Source::Blocks(_))
}

/// `output` is what the side that receives holds now.
#[track_caller]
#[inline]
pub(super) fn check(
    Asked { kind, root, operator }: Asked,
    input: &Source<'_>,
    output: &Source<'_>,
    context: &Context,
) -> Result<(Intent, Role)> {
    let (is_inter, is_in_place) = (context.is_inter(), matches!(input, Source::InPlace));
    if !is_inter && !matches!(root, Root::Remote(_)) {
        return refuse(format_args!("the root {root:?} is for an intercommunicator: give a rank"));
    }
    let takes_inter = match kind {
        Kind::Barrier | Kind::Broadcast => true,
        Kind::Scan | Kind::Exscan | Kind::NeighborAllgather | Kind::NeighborAlltoall => false,
        _ if is_inter && is_in_place => {
            return refuse(format_args!("an intercommunicator has no {} in place", kind.name()));
        }
        _ => true,
    };
    let form = match (kind, is_uneven(input) || is_uneven(output)) {
        (Kind::Gather, true) => Kind::GathervInto,
        (Kind::ScatterInto, true) => Kind::ScattervInto,
        (Kind::Allgather, true) => Kind::AllgathervInto,
        (Kind::Alltoall, true) => Kind::AlltoallvInto,
        (Kind::ReduceScatter, is_uneven) if is_uneven || is_inter => Kind::ReduceScatterv,
        _ => kind,
    };
    let mut intent =
        Intent { kind: form, element: ElementType::BYTES, operator, root, takes_inter };
    intent.check(context)?;

    let mut role = match (kind, root.is_this_rank(context), is_in_place) {
        (Kind::Gather | Kind::Reduce, false, false) => Role::Gives,
        (Kind::Gather, false, true) => Role::GivesOutput,
        (Kind::ScatterInto, false, _) => Role::Takes,
        (Kind::ScatterInto, true, true) => Role::DealsOutput,
        _ => Role::Both,
    };
    intent.element = match (element_of(input), element_of(output)) {
        (given, _) if role == Role::Gives => given,
        (Some(given), Some(taken)) if role == Role::Both && given != taken => {
            if !given.resembles(taken) {
                return refuse(format_args!(
                    "the input holds {given} but the output holds {taken}"
                ));
            }
            Some(ElementType::BYTES)
        }
        (given, taken) => taken.or(given),
    }
    .unwrap_or(ElementType::BYTES);

    match role {
        Role::Both | Role::DealsOutput => check_lengths(kind, input, output, context)?,
        Role::GivesOutput | Role::Takes if output.regions().len() != 1 => {
            return refuse(format_args!("in place, a rank that is not the root has one block"));
        }
        _ => {}
    }
    if kind == Kind::ReduceScatter && is_in_place {
        role = Role::KeepsBlock(bytes_of(output, context.rank(), context.size()));
    }
    Ok((intent, role))
}

/// Of a rank that uses both its sides.
#[track_caller]
fn check_lengths(
    kind: Kind,
    input: &Source<'_>,
    output: &Source<'_>,
    context: &Context,
) -> Result<()> {
    let (peers, is_in_place) = (context.remote_size(), matches!(input, Source::InPlace));
    // How many blocks each side has, if it is cut.
    let (gives, takes) = match kind {
        Kind::Gather | Kind::Allgather => (None, Some(peers)),
        Kind::ScatterInto => (Some(peers), None),
        Kind::ReduceScatter => (Some(context.size()), None),
        Kind::Alltoall => (Some(peers), Some(peers)),
        Kind::NeighborAllgather => (None, Some(neighbors(context)?.sources.len())),
        Kind::NeighborAlltoall => {
            let neighbors = neighbors(context)?;
            (Some(neighbors.destinations.len()), Some(neighbors.sources.len()))
        }
        _ => (None, None),
    };
    let given = if is_in_place { output } else { input };
    if let Some(blocks) = gives {
        check_blocks(given, blocks, false)?;
    }
    if let Some(blocks) = takes {
        check_blocks(output, blocks, true)?;
    }
    if kind == Kind::ReduceScatter {
        check_consecutive(given)?;
    }

    // The block that passes from one side to the other, or one that is like it.
    let own = match kind {
        _ if is_in_place => return Ok(()),
        Kind::NeighborAllgather if !is_uneven(output) && takes != Some(0) => 0,
        Kind::NeighborAllgather | Kind::NeighborAlltoall => return Ok(()),
        Kind::Allreduce | Kind::ReduceScatter => context.rank(),
        _ if context.is_inter() => return Ok(()),
        _ => context.rank(),
    };
    let length = |side, blocks: Option<usize>| {
        blocks.map_or_else(|| bytes_of(side, 0, 1), |it| bytes_of(side, own, it))
    };
    let lengths = [length(input, gives), length(output, takes)];
    if lengths[0] == lengths[1] {
        return Ok(());
    }
    let [given, taken] =
        [(input, gives, lengths[0]), (output, takes, lengths[1])].map(|(side, blocks, bytes)| {
            let count = bytes / element_of(side).map_or(1, ElementType::bytes);
            format!(
                "{count} elements{}",
                if blocks.is_some() { " in this rank's block" } else { "" }
            )
        });
    refuse(format_args!("the input has {given} but the output has {taken}"))
}
