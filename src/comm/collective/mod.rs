//! `Comm`'s collective methods: types and argument checks over the algorithms on bytes.

mod allgather;
mod alltoall;
mod broadcast;
mod check;
mod gather;
mod inter;
mod neighbor;
mod object;
mod parts;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;

use std::ops::Range;

pub use parts::Parts;

use crate::data::op::{NO_OPERATOR, Op};
use crate::data::{Element, ElementType};
use crate::p2p::round::{Kind, Round, Signature};
use crate::{Comm, Error, Request, Result};

/// What a rank says about its call, for the others to compare with theirs.
#[derive(Clone, Copy)]
struct Intent {
    kind: Kind,
    element: ElementType,
    root: usize,
    operator: u8,
}

impl Intent {
    #[inline]
    fn moving<T: Element>(kind: Kind) -> Self {
        Self { kind, element: ElementType::of::<T>(), root: 0, operator: NO_OPERATOR }
    }

    #[inline]
    fn combining<T: Element, O: Op<T>>(kind: Kind, _: &O) -> Self {
        Self { operator: O::CODE, ..Self::moving::<T>(kind) }
    }

    #[inline]
    fn root(self, root: usize) -> Self {
        Self { root, ..self }
    }
}

impl Comm {
    /// Every collective method passes through here before its algorithm starts.
    #[inline]
    fn signature(&self, intent: Intent) -> Result<Signature> {
        let Intent { kind, element, root, operator } = intent;
        if self.context.is_inter() {
            self.require_intra(kind.name())?;
        }
        if root >= self.size() {
            return Err(Error::Rank { rank: root, size: self.size() });
        }
        Ok(Signature { kind, root: root as u32, operator, element })
    }

    #[track_caller]
    #[inline]
    fn collective<R>(
        &self,
        intent: Intent,
        algorithm: impl AsyncFnOnce(Round<'_>) -> Result<R>,
    ) -> Result<R> {
        crate::collective::blocking(&self.context, self.signature(intent)?, algorithm)
    }

    #[track_caller]
    fn start_collective<R, F>(
        &self,
        intent: Intent,
        algorithm: impl FnOnce(crate::collective::Started) -> F,
    ) -> Result<Request<R>>
    where
        R: Send + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            self.signature(intent)?,
            algorithm,
        )
    }

    fn part_for_each_rank<P>(&self, parts: impl IntoIterator<Item = P>) -> Result<Vec<P>> {
        let parts = Vec::from_iter(parts);
        check::one_for_each_rank("parts", parts.len(), self.size())?;
        Ok(parts)
    }
}

/// Where ranges of elements lie in a buffer's bytes.
fn byte_places<T>(ranges: &[Range<usize>]) -> impl Fn(usize) -> Range<usize> + Sync {
    let element_bytes = size_of::<T>();
    move |rank| ranges[rank].start * element_bytes..ranges[rank].end * element_bytes
}

fn slices_of<T>(parts: &[impl AsRef<[T]>]) -> Vec<&[T]> {
    parts.iter().map(AsRef::as_ref).collect()
}

fn lengths_of<T>(parts: &[&[T]]) -> Vec<usize> {
    parts.iter().map(|part| part.len()).collect()
}
