//! Calls whose receivers do not know their lengths.
//!
//! Each is two calls: the first moves counts of elements, and the second fills an output of that
//! size. Both go through [`dispatch`](super::dispatch), so this serves one group and two alike.

use bytemuck::cast_slice;

use super::value::{Call, Intent, Operands};
use crate::collective::algorithm::neighbor;
use crate::collective::layout::{Input, Output, Places, Resize};
use crate::collective::operands::{Sink, Source, settle};
use crate::p2p::round::{Kind, Round};
use crate::{Error, Result};

pub(super) async fn run(round: Round<'_>, call: &mut Call<'_>) -> Result<()> {
    let (intent, input) = (call.intent, call.input);
    match &mut call.output {
        Output::Parts(values, starts)
            if matches!(intent.kind, Kind::NeighborAllgather | Kind::NeighborAlltoall) =>
        {
            from_neighbors(round, input, *values, starts).await
        }
        Output::Parts(values, starts) => {
            block_from_each(round, intent, input, *values, starts).await
        }
        Output::Vec(values) => block_from_root(round, intent, input, *values).await,
        _ => unreachable!("its lengths are known"),
    }
}

async fn step(
    round: Round<'_>,
    intent: Intent,
    kind: Kind,
    input: Input<'_>,
    sink: Sink<'_>,
) -> Result<()> {
    let source = if let Input::InPlace = input { Source::InPlace } else { Source::Direct(input) };
    Operands::new(Intent { kind, ..intent }, source, sink, None).steps(round).await
}

/// How many elements of `unit` bytes each of the first `blocks` has.
fn counts_of(input: Input<'_>, blocks: usize, unit: usize) -> Vec<usize> {
    (0..blocks).map(|block| input.block(block).len() / unit).collect()
}

async fn block_from_root(
    round: Round<'_>,
    intent: Intent,
    input: Input<'_>,
    values: &mut dyn Resize,
) -> Result<()> {
    let (peers, unit) = (round.context().remote_size(), values.element_bytes());
    let (counts, mut count);
    let (counting, counts, moving) = match intent.kind {
        Kind::BroadcastVec | Kind::BroadcastObject => {
            count = [values.count()];
            (Kind::Broadcast, Input::InPlace, Kind::Broadcast)
        }
        Kind::Scatter => {
            count = [input.block(0).len() / unit / peers];
            (Kind::Broadcast, Input::InPlace, Kind::ScatterInto)
        }
        _ => {
            let blocks = if intent.root.is_this_rank(round.context()) { peers } else { 0 };
            (counts, count) = (counts_of(input.cut(peers), blocks, unit), [0]);
            (Kind::ScatterInto, Input::Whole(cast_slice(&counts)), Kind::ScattervInto)
        }
    };
    step(round, intent, counting, counts, Sink::of(&mut count)).await?;
    step(round, intent, moving, input, Sink::Whole(values.resize(count[0]))).await
}

async fn block_from_each(
    round: Round<'_>,
    intent: Intent,
    input: Input<'_>,
    values: &mut dyn Resize,
    starts: &mut Vec<usize>,
) -> Result<()> {
    let (peers, unit) = (round.context().remote_size(), values.element_bytes());
    let (counting, moving, senders) = match intent.kind {
        Kind::Alltoallv | Kind::AlltoallObject => (Kind::Alltoall, Kind::AlltoallvInto, peers),
        Kind::Allgatherv | Kind::AllgatherObject => (Kind::Allgather, Kind::AllgathervInto, peers),
        _ => (
            Kind::Gather,
            Kind::GathervInto,
            if intent.root.is_this_rank(round.context()) { peers } else { 0 },
        ),
    };
    let (own, all);
    let counts = if counting == Kind::Alltoall {
        all = counts_of(input.cut(peers), peers, unit);
        Input::Whole(cast_slice(&all))
    } else {
        own = [input.block(0).len() / unit];
        Input::Whole(cast_slice(&own))
    };
    *starts = vec![0; senders + 1];
    step(round, intent, counting, counts, Sink::of(&mut starts[1..])).await?;
    for block in 0..senders {
        starts[block + 1] = starts[block].saturating_add(starts[block + 1]);
    }
    let output = Sink::Cut(values.resize(starts[senders]), Places::Starts(starts, unit));
    step(round, intent, moving, input, output).await
}

/// Neighbors exchange no counts: each message is received at whatever length it has.
async fn from_neighbors(
    round: Round<'_>,
    input: Input<'_>,
    values: &mut dyn Resize,
    starts: &mut Vec<usize>,
) -> Result<()> {
    let neighbors = round.context().neighbors().expect("the caller has found a topology");
    let (arrived, unit) =
        (neighbor::exchange_any(round, neighbors, input).await?, values.element_bytes());
    *starts = vec![0; arrived.len() + 1];
    for (source, bytes) in arrived.iter().map(Vec::len).enumerate() {
        if !bytes.is_multiple_of(unit) {
            return Err(Error::Argument(format!(
                "a neighbor sent {bytes} bytes, but this rank's elements have {unit} each"
            )));
        }
        starts[source + 1] = starts[source] + bytes / unit;
    }
    let mut output = values.resize(starts[arrived.len()]);
    for (source, bytes) in arrived.iter().enumerate() {
        output.unpack(starts[source] * unit, bytes);
    }
    settle(&mut output)
}
