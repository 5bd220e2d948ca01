//! A collective call on a C program's memory, which can be run, started, and started again.

use std::any::Any;
use std::borrow::Borrow;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use super::stage::{Stage, all_writable, readable, writable};
use super::{Label, List, Memory, Operator, Run, Ticket};
use crate::collective::{self, Call, Input, Intent, Output, Places, Started};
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
    /// A rank's own block in a gather, which is shorter than its place on the side that receives.
    /// It travels with the rest of that place.
    Padded(Memory),
    /// Buffers that each receive only so many bytes.
    Cropped(List<Memory>, usize),
}

impl Side {
    #[inline]
    fn buffers(&self) -> &[Memory] {
        match self {
            Self::InPlace => &[],
            Self::Whole(memory) | Self::Cut(memory, _) | Self::Padded(memory) => {
                slice::from_ref(memory)
            }
            Self::Blocks(blocks) | Self::Cropped(blocks, _) => blocks,
        }
    }

    /// The buffer that holds this rank's block, and where that lies in its packed form.
    fn own_place(&self, context: &Context) -> (&Memory, Range<usize>) {
        let rank = context.rank();
        match self {
            Self::Whole(all) => {
                let bytes = all.bytes() / context.remote_size();
                (all, rank * bytes..(rank + 1) * bytes)
            }
            Self::Cut(all, starts) => (all, starts[rank]..starts[rank + 1]),
            _ => (&self.buffers()[rank], 0..self.buffers()[rank].bytes()),
        }
    }

    #[inline]
    fn places(&self) -> Option<Places<'_>> {
        if let Self::Cut(_, starts) = self { Some(Places::Starts(starts, 1)) } else { None }
    }

    /// The length of a block, if the side has blocks of their own lengths.
    #[inline]
    pub fn block_bytes(&self, block: usize) -> Option<usize> {
        match self {
            Self::InPlace | Self::Whole(_) | Self::Padded(_) | Self::Cropped(..) => None,
            Self::Cut(_, starts) => Some(starts.get(block + 1)? - starts[block]),
            Self::Blocks(blocks) => blocks.get(block).map(Memory::bytes),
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
    #[inline(always)]
    pub fn new(kind: Kind, send: Side, receive: Side) -> Self {
        Self { kind, root: Root::Remote(0), operator: None, neighbors: None, send, receive }
    }

    /// On an ordinary communicator the root is `Remote`.
    #[inline(always)]
    pub fn rooted(self, root: Root) -> Self {
        Self { root, ..self }
    }

    /// For a reduction or a scan.
    #[inline(always)]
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
        let (context, mut stages) = (&*comm.context, Stages::default());
        collective::run(context, stages.call(self, self.intent(), context))?;
        stages.write_back(self, context);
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
        intent.check(&comm.context)?;
        let started = Started::new(&comm.context, series, intent.signature(&comm.context));
        let steps = |started: Started| async move {
            let (round, mut stages) = (started.round(), Stages::default());
            collective::steps(round, stages.call(call.borrow(), intent, round.context())).await?;
            stages.write_back(call.borrow(), round.context());
            Ok(Box::new(()) as Box<dyn Any + Send>)
        };
        Ok(Ticket(started.spawn(&comm.context, steps)))
    }

    /// The buffers that it only reads on `comm`, and those that it may write.
    pub fn buffers(&self, comm: &Comm) -> [&[Memory]; 2] {
        match [self.send.buffers(), self.receive.buffers()] {
            [_, broadcast] if self.is_source(&comm.context) => [broadcast, &[]],
            both => both,
        }
    }

    /// Its element type is the one that all its buffers have, if any. Empty ones say nothing.
    #[inline(always)]
    fn intent(&self) -> Intent {
        let mut label = None;
        for side in [&self.send, &self.receive] {
            for own in side.buffers().iter().filter(|it| it.bytes() > 0).map(Memory::label) {
                label = Some(if label.is_none_or(|it| it == own) { own } else { Label::BYTES });
            }
        }
        intent(self.kind, self.root, self.operator.as_ref(), label.unwrap_or(Label::BYTES))
    }
}

#[inline]
fn intent(kind: Kind, root: Root, operator: Option<&Operator>, label: Label) -> Intent {
    let operator = operator.map_or(NO_OPERATOR, |operator| operator.code);
    Intent { kind, element: label.0, operator, root, takes_inter: true }
}

/// The copies of those sides of a call that cannot be used in place.
#[derive(Default)]
struct Stages<'c> {
    send: Option<Stage<'c>>,
    receive: Option<Stage<'c>>,
}

impl<'c> Stages<'c> {
    #[inline(always)]
    fn call(&mut self, collective: &'c Collective, intent: Intent, context: &Context) -> Call<'_> {
        let Collective { operator, neighbors, .. } = collective;
        Call {
            intent,
            input: collective.input(&mut self.send, context),
            output: collective.output(&mut self.receive, context),
            reducer: operator.as_ref().map(Operator::reducer),
            neighbors: neighbors.as_ref().map(|neighbors| &*neighbors.0),
        }
    }

    #[inline(always)]
    fn write_back(&self, collective: &Collective, context: &Context) {
        // Memory that a call only reads may be constant, so no copy goes back to it.
        if let Some(stage) = &self.receive
            && !(collective.lacks_output(context) || collective.is_source(context))
        {
            stage.write_back();
        }
    }
}

impl Collective {
    #[inline(always)]
    fn input<'s, 'c>(&'c self, stage: &'s mut Option<Stage<'c>>, context: &Context) -> Input<'s> {
        // The buffer in which the input of a careless program may lie.
        let written = match self.receive.buffers() {
            [whole] => Some(whole),
            blocks => blocks.get(context.rank()),
        };
        match &self.send {
            Side::InPlace => Input::InPlace,
            send @ (Side::Whole(memory) | Side::Cut(memory, _)) => {
                let bytes = readable(memory, written)
                    .unwrap_or_else(|| &stage.insert(Stage::copy_of(send.buffers())).packed);
                send.places().map_or(Input::Whole(bytes), |places| Input::Placed(bytes, places))
            }
            Side::Blocks(blocks) if blocks.iter().all(|it| readable(it, written).is_some()) => {
                Input::Apart(blocks)
            }
            Side::Blocks(blocks) => {
                let Stage { packed, starts, .. } = stage.insert(Stage::copy_of(blocks));
                Input::Placed(packed, Places::Starts(starts, 1))
            }
            Side::Padded(own) => {
                let (room, place) = self.receive.own_place(context);
                Input::Whole(&stage.insert(Stage::padded(own, room, place)).packed)
            }
            Side::Cropped(..) => unreachable!("only the side that receives is cropped"),
        }
    }

    #[inline(always)]
    fn output<'s, 'c>(&'c self, stage: &'s mut Option<Stage<'c>>, context: &Context) -> Output<'s> {
        match &self.receive {
            _ if self.lacks_output(context) => {
                Output::of(&mut stage.insert(Stage::blank(self.send.buffers())).packed)
            }
            Side::InPlace => Output::InPlace,
            receive @ (Side::Whole(memory) | Side::Cut(memory, _)) => {
                let bytes = writable(memory)
                    .unwrap_or_else(|| &mut stage.insert(self.output_stage(context)).packed);
                match receive.places() {
                    Some(places) => Output::Placed(BytesMut::plain(bytes), places),
                    None => Output::of(bytes),
                }
            }
            Side::Blocks(blocks) => all_writable(blocks).map(Output::Apart).unwrap_or_else(|| {
                let Stage { packed, starts, .. } = stage.insert(self.output_stage(context));
                Output::Placed(BytesMut::plain(packed), Places::Starts(starts, 1))
            }),
            Side::Cropped(blocks, bytes) => {
                Output::of(&mut stage.insert(Stage::cropped(blocks, *bytes)).packed)
            }
            Side::Padded(_) => unreachable!("only the side that sends is padded"),
        }
    }

    fn output_stage(&self, context: &Context) -> Stage<'_> {
        let is_in_place = self.kind != Kind::Broadcast && matches!(self.send, Side::InPlace);
        let make =
            if is_in_place || self.is_source(context) { Stage::copy_of } else { Stage::blank };
        make(self.receive.buffers())
    }

    /// The first rank of an exscan need not give an output, but the algorithm takes one.
    #[inline]
    fn lacks_output(&self, context: &Context) -> bool {
        self.kind == Kind::Exscan && context.rank() == 0 && matches!(self.send, Side::Whole(_))
    }

    fn is_source(&self, context: &Context) -> bool {
        self.kind == Kind::Broadcast && self.root.is_this_rank(context)
    }
}
