//! A collective call as a value.

use crate::collective::layout::{Input, Output};
use crate::context::{Context, Neighbors};
use crate::data::op::{NO_OPERATOR, Op, Reducer};
use crate::data::{Element, ElementType};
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
    pub(crate) fn moving<T: Element>(kind: Kind) -> Self {
        let element = ElementType::of::<T>();
        Self { kind, element, operator: NO_OPERATOR, root: Root::Remote(0), takes_inter: false }
    }

    #[inline]
    pub(crate) fn combining<T: Element, O: Op<T>>(kind: Kind, _: &O) -> Self {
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
    #[inline(always)]
    pub(crate) fn check(&self, context: &Context) -> Result<()> {
        #[cold]
        fn refuse(kind: Kind) -> Error {
            Error::Argument(format!("{} does not take an intercommunicator", kind.name()))
        }
        match (self.root, context.remote_size()) {
            _ if context.is_inter() && !self.takes_inter => Err(refuse(self.kind)),
            (Root::Remote(rank), size) if rank >= size => Err(Error::Rank { rank, size }),
            _ => Ok(()),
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

    #[inline]
    pub(crate) fn with(self, reducer: &'a dyn Reducer) -> Self {
        Self { reducer: Some(reducer), ..self }
    }
}
