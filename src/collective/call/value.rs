//! A collective call as a value.

use std::panic::Location;

use crate::collective::layout::{Input, Output};
use crate::collective::operands::{Sink, Source, Stage};
use crate::context::{Context, Neighbors};
use crate::data::op::{NO_OPERATOR, Op, Reducer};
use crate::data::{Datatype, ElementType};
use crate::p2p::Site;
use crate::p2p::round::{Kind, Signature};
use crate::{Error, Result};

/// A rank's part in a collective that has a root, on an [`Intercomm`](crate::Intercomm). Data moves
/// between the root and all ranks of the other group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank is the root: `MPI_ROOT`.
    This,
    /// Another rank of this group is, so this one takes no part: `MPI_PROC_NULL`.
    Local,
    /// The root is this rank of the other group.
    Remote(usize),
}

/// A rank of an ordinary communicator, or of an intercommunicator's other group.
impl From<usize> for Root {
    fn from(rank: usize) -> Self {
        Self::Remote(rank)
    }
}

impl Root {
    pub(crate) fn is_this_rank(self, context: &Context) -> bool {
        self == if context.is_inter() { Self::This } else { Self::Remote(context.rank()) }
    }
}

/// What a rank says about its call, for the others to compare with theirs.
#[derive(Clone, Copy)]
pub(crate) struct Intent {
    pub(crate) kind: Kind,
    pub(crate) element: ElementType,
    pub(crate) operator: u8,
    /// Within one group it is `Remote`, and `Remote(0)` if the call has none.
    pub(crate) root: Root,
    /// Whether the caller's arguments make sense between two groups.
    pub(crate) takes_inter: bool,
}

impl Intent {
    #[inline]
    pub(crate) fn moving<T: Datatype>(kind: Kind) -> Self {
        let element = ElementType::of::<T>();
        Self { kind, element, operator: NO_OPERATOR, root: Root::Remote(0), takes_inter: false }
    }

    #[inline]
    pub(crate) fn combining<T: Datatype, O: Op<T>>(kind: Kind, _: &O) -> Self {
        Self { operator: O::CODE, ..Self::moving::<T>(kind) }
    }

    #[inline]
    pub(crate) fn root(self, root: usize) -> Self {
        Self { root: Root::Remote(root), ..self }
    }

    /// The same call on an intercommunicator.
    pub(crate) fn inter(self) -> Self {
        Self { takes_inter: true, ..self }
    }

    pub(crate) fn inter_root(self, root: Root) -> Self {
        Self { root, ..self.inter() }
    }

    /// Fails unless the call suits the communicator.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn check(&self, context: &Context) -> Result<()> {
        self.check_at(context, Location::caller())
    }

    #[inline(always)]
    pub(super) fn check_at(&self, context: &Context, site: Site) -> Result<()> {
        #[cold]
        fn refuse(kind: Kind) -> Error {
            Error::Argument(format!("{} does not take an intercommunicator", kind.name()))
        }
        match (self.root, context.remote_size()) {
            _ if context.is_inter() && !self.takes_inter => Err(refuse(self.kind).at(site)),
            (Root::Remote(rank), size) if rank >= size => {
                Err(Error::no_such_rank(rank, size).at(site))
            }
            _ => Ok(()),
        }
    }

    /// Whether the call needs what its output holds beforehand.
    pub(crate) fn reads_output(&self, context: &Context, is_in_place: bool) -> bool {
        match self.kind {
            Kind::Broadcast => self.root.is_this_rank(context),
            Kind::ScatterInto | Kind::ScattervInto => false,
            // A null peer's block stays as it is.
            Kind::NeighborAllgather | Kind::NeighborAlltoall => true,
            _ => is_in_place,
        }
    }

    /// Whether this rank gets a result.
    pub(crate) fn writes_output(&self, context: &Context) -> bool {
        let (is_root, has_remote_root) =
            (self.root.is_this_rank(context), matches!(self.root, Root::Remote(_)));
        match self.kind {
            Kind::Broadcast => has_remote_root && !is_root,
            Kind::ScatterInto | Kind::ScattervInto => has_remote_root,
            Kind::Reduce | Kind::Gather | Kind::GathervInto => is_root,
            Kind::Exscan => context.rank() > 0,
            _ => true,
        }
    }

    /// Of a call that has passed its [`check`](Self::check).
    #[inline(always)]
    pub(crate) fn signature(&self, context: &Context) -> Signature {
        let Self { kind, element, operator, root, .. } = *self;
        let root = if let Root::Remote(rank) = root { rank } else { context.rank() };
        Signature { kind, root: root as u32, operator, element }
    }
}

/// One rank's whole part in a collective, whichever language or form asked for it. The caller has
/// checked that its buffers fit each other.
pub(crate) struct Call<'a> {
    pub(crate) intent: Intent,
    pub(crate) input: Input<'a>,
    pub(crate) output: Output<'a>,
    /// Of a reduction or scan.
    pub(crate) reducer: Option<&'a dyn Reducer>,
    /// Of a neighbor collective, if they are not the communicator's own.
    pub(crate) neighbors: Option<&'a Neighbors>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(intent: Intent, input: Input<'a>, output: Output<'a>) -> Self {
        Self { intent, input, output, reducer: None, neighbors: None }
    }
}

/// A [`Call`] on a Rust program's buffers, which may be scattered.
pub(crate) struct Operands<'a> {
    pub(crate) intent: Intent,
    source: Source<'a>,
    sink: Sink<'a>,
    reducer: Option<&'a dyn Reducer>,
    /// Of the source and of the sink. A caller sets one that it has had to copy beforehand.
    pub(crate) stages: [Option<Stage>; 2],
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub(crate) fn new(
        intent: Intent,
        source: Source<'a>,
        sink: Sink<'a>,
        reducer: Option<&'a dyn Reducer>,
    ) -> Self {
        Self { intent, source, sink, reducer, stages: [None, None] }
    }

    /// Copies the sides that need it.
    #[inline(always)]
    pub(super) fn stage(&mut self, context: &Context) -> Result<()> {
        let Self { intent, source, sink, stages: [from, to], .. } = self;
        if source.needs_stage() {
            *from = Some(source.stage()?);
        }
        if sink.needs_stage() && to.is_none() {
            let is_in_place = matches!(source, Source::InPlace) && from.is_none();
            *to = Some(sink.stage(intent.reads_output(context, is_in_place)));
        }
        Ok(())
    }

    /// The call on bytes, which comes next. [`write_back`](Self::write_back) follows its success.
    #[inline(always)]
    pub(super) fn call(&mut self) -> Call<'_> {
        let Self { intent, source, sink, reducer, stages: [from, to] } = self;
        let (input, output) = (source.open(from.as_ref()), sink.open(to.as_mut()));
        Call { intent: *intent, input, output, reducer: *reducer, neighbors: None }
    }

    #[inline(always)]
    pub(super) fn write_back(&mut self, context: &Context) -> Result<()> {
        match &mut self.stages[1] {
            Some(stage) if self.intent.writes_output(context) => self.sink.write_back(stage),
            _ => Ok(()),
        }
    }
}
