//! A collective call on a C program's memory, which can be run, started, and started again.

use std::any::Any;
use std::borrow::Borrow;
use std::slice;
use std::sync::Arc;

use super::stage::Stage;
use super::{Label, List, Memory, Operator, Run, Ticket};
use crate::collective::{self, Call, Input, Intent, Output, Places, Slices, Started};
use crate::context::{Context, Neighbors, Series};
use crate::data::BytesMut;
use crate::data::op::NO_OPERATOR;
use crate::p2p::round::Kind;
use crate::{Comm, Result, Root};

/// What a rank sends, or where it receives.
pub enum Side {
    /// `MPI_IN_PLACE`, or a side that the call lacks.
    InPlace,
    /// One buffer.
    Whole(Memory),
    /// One buffer, with where each rank's block starts in its packed form and where the last ends.
    Cut(Memory, List<usize>),
    /// A buffer for each rank or neighbor.
    Blocks(List<Memory>),
}

impl Side {
    #[inline]
    fn buffers(&self) -> &[Memory] {
        match self {
            Self::InPlace => &[],
            Self::Whole(memory) | Self::Cut(memory, _) => slice::from_ref(memory),
            Self::Blocks(blocks) => blocks,
        }
    }
}

/// `None` is `MPI_IN_PLACE`.
impl From<Option<Memory>> for Side {
    #[inline]
    fn from(memory: Option<Memory>) -> Self {
        memory.map_or(Self::InPlace, Self::Whole)
    }
}

/// The rank of each block of a neighbor collective, in the order in which messages match.
#[derive(Clone)]
pub struct Neighborhood(Arc<Neighbors>);

impl Neighborhood {
    /// From those that this rank receives from, and those that it sends to.
    pub fn new(sources: &[usize], destinations: &[usize]) -> Self {
        Self(Arc::new(Neighbors::of_graph(sources, destinations)))
    }
}

/// A collective call whose arguments have been checked against each other.
pub struct Collective {
    kind: Kind,
    root: Root,
    operator: Option<Operator>,
    neighbors: Option<Neighborhood>,
    send: Side,
    receive: Side,
}

impl Collective {
    /// A broadcast has only the side that receives.
    #[inline]
    pub fn new(kind: Kind, send: Side, receive: Side) -> Self {
        Self { kind, root: Root::Remote(0), operator: None, neighbors: None, send, receive }
    }

    /// On an ordinary communicator the root is `Remote`.
    #[inline]
    pub fn rooted(self, root: Root) -> Self {
        Self { root, ..self }
    }

    /// For a reduction or a scan.
    #[inline]
    pub fn with(self, operator: Operator) -> Self {
        Self { operator: Some(operator), ..self }
    }

    /// For a neighbor collective.
    #[inline]
    pub fn among(self, neighbors: Neighborhood) -> Self {
        Self { neighbors: Some(neighbors), ..self }
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(&self, comm: &Comm) -> Result<()> {
        let mut staged = Staged::new(self, &comm.context);
        collective::run(&comm.context, staged.call(self.intent()))?;
        staged.write_back();
        Ok(())
    }

    /// Runs a call on contiguous buffers, which needs no staging. An `input` of `None` is
    /// `MPI_IN_PLACE`. It gives `None`, having done nothing, if the call needs a `Collective`.
    #[track_caller]
    #[inline(always)]
    pub fn run_plain(
        comm: &Comm,
        kind: Kind,
        root: usize,
        operator: Option<&Operator>,
        input: Option<Run>,
        output: Run,
    ) -> Option<Result<()>> {
        if comm.context.is_inter() || output.bytes == 0 || root >= comm.size() {
            return None;
        }
        let intent = intent(kind, Root::Remote(root), operator, output.label);
        let (input, output) = Run::slices(input, output)?;
        let call =
            Call::new(intent, input.map_or(Input::InPlace, Input::Whole), Output::of(output));
        Some(collective::run(
            &comm.context,
            Call { reducer: operator.map(Operator::reducer), ..call },
        ))
    }

    /// Has the engine run `call`, which is shared if it is to be started again.
    #[track_caller]
    pub fn start(call: impl Borrow<Self> + Send + 'static, comm: &Comm) -> Result<Ticket> {
        // `--check` holds a program to the standard's one order.
        let series = if comm.context.is_checked() { Series::Main } else { Series::Apart };
        let intent = call.borrow().intent();
        let started = Started::new(&comm.context, series, intent.signature(&comm.context)?);
        let steps = |started: Started| async move {
            let mut staged = Staged::new(call.borrow(), started.round().context());
            collective::steps(started.round(), staged.call(intent)).await?;
            staged.write_back();
            Ok(Box::new(()) as Box<dyn Any + Send>)
        };
        Ok(Ticket(started.spawn(&comm.context, steps)))
    }

    /// Its element type is the one that all its buffers have, if any. Empty ones say nothing.
    fn intent(&self) -> Intent {
        let buffers = self.send.buffers().iter().chain(self.receive.buffers());
        let mut labels = buffers.filter(|memory| memory.bytes() > 0).map(Memory::label);
        let label = labels.next().filter(|&first| labels.all(|label| label == first));
        intent(self.kind, self.root, self.operator.as_ref(), label.unwrap_or(Label::BYTES))
    }
}

#[inline]
fn intent(kind: Kind, root: Root, operator: Option<&Operator>, label: Label) -> Intent {
    let operator = operator.map_or(NO_OPERATOR, |operator| operator.code);
    Intent { kind, element: label.0, operator, root, takes_inter: true }
}

/// A call's buffers as slices.
struct Staged<'c> {
    collective: &'c Collective,
    send: StagedSide<'c>,
    receive: StagedSide<'c>,
    /// Memory that a call only reads may be constant, so no copy goes back to it.
    is_written: bool,
}

enum StagedSide<'c> {
    InPlace,
    Whole(Stage<'c>),
    /// With where each block starts, and the last ends.
    Cut(Stage<'c>, List<usize>),
    Apart(List<Stage<'c>>),
}

impl Slices for List<Stage<'_>> {
    fn block(&self, index: usize) -> &[u8] {
        &self[index]
    }
}

impl<'c> Staged<'c> {
    fn new(collective: &'c Collective, context: &Context) -> Self {
        let Collective { kind, root, send, receive, .. } = collective;
        // The buffer in which the input of a careless program may lie.
        let written = match receive.buffers() {
            [whole] => Some(whole),
            blocks => blocks.get(context.rank()),
        };
        let stage = |memory| {
            written.map_or_else(|| Stage::of(memory), |written| Stage::apart_from(memory, written))
        };
        let staged_send = match send {
            Side::InPlace => StagedSide::InPlace,
            Side::Whole(memory) => StagedSide::Whole(stage(memory)),
            Side::Cut(memory, starts) => {
                StagedSide::Cut(stage(memory), starts.iter().copied().collect())
            }
            Side::Blocks(blocks) => StagedSide::Apart(blocks.iter().map(stage).collect()),
        };
        // The first rank of an exscan need not give an output, but the algorithm takes one.
        let lacks_output =
            *kind == Kind::Exscan && context.rank() == 0 && matches!(send, Side::Whole(_));
        let is_source = *kind == Kind::Broadcast && root.is_this_rank(context);
        let is_read = is_source || *kind != Kind::Broadcast && matches!(send, Side::InPlace);
        let copy = if is_read { Stage::packed } else { Stage::blank };
        let receive = match receive {
            _ if lacks_output => StagedSide::Whole(Stage::blank(send.buffers())),
            Side::InPlace => StagedSide::InPlace,
            Side::Whole(memory) | Side::Cut(memory, _) => StagedSide::Whole(
                Stage::direct(memory).unwrap_or_else(|| copy(slice::from_ref(memory))),
            ),
            Side::Blocks(blocks) => StagedSide::for_receiving(blocks, copy),
        };
        let is_written = !(lacks_output || is_source);
        Self { collective, send: staged_send, receive, is_written }
    }

    fn call(&mut self, intent: Intent) -> Call<'_> {
        let input = match &self.send {
            StagedSide::InPlace => Input::InPlace,
            StagedSide::Whole(stage) => Input::Whole(stage),
            StagedSide::Cut(stage, starts) => Input::Placed(stage, Places::Starts(starts, 1)),
            StagedSide::Apart(stages) => Input::Apart(stages),
        };
        let output = match &mut self.receive {
            StagedSide::InPlace => Output::InPlace,
            StagedSide::Whole(stage) => Output::of(stage),
            StagedSide::Cut(stage, starts) => {
                Output::Placed(BytesMut::new(stage), Places::Starts(starts, 1))
            }
            StagedSide::Apart(stages) => {
                Output::Apart(stages.iter_mut().map(|stage| &mut **stage).collect())
            }
        };
        let reducer = self.collective.operator.as_ref().map(Operator::reducer);
        let neighbors = self.collective.neighbors.as_ref().map(|neighbors| &*neighbors.0);
        Call { intent, input, output, reducer, neighbors }
    }

    fn write_back(&self) {
        if let (StagedSide::Whole(stage) | StagedSide::Cut(stage, _), true) =
            (&self.receive, self.is_written)
        {
            stage.write_back();
        }
    }
}

impl<'c> StagedSide<'c> {
    /// It copies only blocks that overlap, or are not contiguous.
    fn for_receiving(blocks: &'c [Memory], copy: fn(&'c [Memory]) -> Stage<'c>) -> Self {
        let cut = |stage| {
            let ends = blocks.iter().scan(0, |end, block| {
                *end += block.bytes();
                Some(*end)
            });
            Self::Cut(stage, [0].into_iter().chain(ends).collect())
        };
        let in_place =
            Stage::abutting(blocks).map(cut).or_else(|| Stage::disjoint(blocks).map(Self::Apart));
        in_place.unwrap_or_else(|| cut(copy(blocks)))
    }
}
