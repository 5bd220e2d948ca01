//! The collectives of an intercommunicator.

mod typed;

use std::slice;

use self::typed::{
    allgather, allreduce, alltoall, broadcast, gather, reduce, reduce_scatter, scatter,
};
use super::neighbor::even;
use super::{Intent, Parts, check, slices_of};
use crate::collective::inter::{self, Root};
use crate::data::Element;
use crate::data::op::Op;
use crate::p2p::round::{Kind, Signature};
use crate::{Intercomm, Request, Result};

/// # Collectives
///
/// All ranks of both groups make the call, and data goes from each group to the other: a rank's
/// result holds nothing from its own.
///
/// [`Comm`](crate::Comm)'s collectives that are not listed here return an error.
impl Intercomm {
    /// Returns once every rank of both groups has called it.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        crate::collective::blocking(&self.context, Signature::plain(Kind::Barrier), async |round| {
            inter::barrier(round).await
        })
    }

    /// Starts a [`barrier`](Self::barrier).
    #[track_caller]
    pub fn ibarrier(&self) -> Result<Request<()>> {
        let signature = Signature::plain(Kind::Barrier);
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { inter::barrier(call.round()).await },
        )
    }

    /// Copies the root's `values` over those of every rank of the other group.
    ///
    /// ```
    /// use rmpi::Root;
    ///
    /// # rmpi::local(4, |world| {
    /// # let side = world.rank() / 2;
    /// # let inter = world.split(side, 0)?.intercomm(0, &world, 2 - 2 * side, 0)?;
    /// let root = [Root::Local, Root::This, Root::Remote(1), Root::Remote(1)][world.rank()];
    /// let mut news = [world.rank()];
    /// inter.broadcast(root, &mut news)?;
    /// assert_eq!(news, [[0], [1], [1], [1]][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast<T: Element>(&self, root: Root, values: &mut [T]) -> Result<()> {
        let signature = self.rooted(Intent::moving::<T>(Kind::Broadcast), root)?;
        crate::collective::blocking(&self.context, signature, async |round| {
            broadcast(round, root, values).await
        })
    }

    /// Starts a [`broadcast`](Self::broadcast). The request gives `values` back.
    #[track_caller]
    pub fn ibroadcast<T: Element>(
        &self,
        root: Root,
        mut values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let signature = self.rooted(Intent::moving::<T>(Kind::Broadcast), root)?;
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { broadcast(call.round(), root, &mut values).await.map(|()| values) },
        )
    }

    /// Gives the root the other group's `value`s, combined.
    #[track_caller]
    pub fn reduce<T: Element>(&self, root: Root, value: T, op: impl Op<T>) -> Result<Option<T>> {
        let mut total = value;
        self.reduce_into(root, &[value], slice::from_mut(&mut total), op)?;
        Ok((root == Root::This).then_some(total))
    }

    /// A [`reduce`](Self::reduce) of each element. The root uses only `output`, and the other group
    /// only `input`.
    #[track_caller]
    pub fn reduce_into<T: Element>(
        &self,
        root: Root,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        let signature = self.rooted(Intent::combining(Kind::Reduce, &op), root)?;
        crate::collective::blocking(&self.context, signature, async |round| {
            reduce(round, root, input, output, op).await
        })
    }

    /// Starts a [`reduce_into`](Self::reduce_into). Of the root's `values` only the length counts.
    #[track_caller]
    pub fn ireduce<T: Element>(
        &self,
        root: Root,
        values: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Option<Vec<T>>>> {
        let signature = self.rooted(Intent::combining(Kind::Reduce, &op), root)?;
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move {
                let (input, mut output) =
                    if root == Root::This { (Vec::new(), values) } else { (values, Vec::new()) };
                reduce(call.round(), root, &input, &mut output, op).await?;
                Ok((root == Root::This).then_some(output))
            },
        )
    }

    /// Gives every rank the other group's `value`s, combined. [`Intercomm`] has an example.
    #[track_caller]
    pub fn allreduce<T: Element>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut total = value;
        self.allreduce_into(&[value], slice::from_mut(&mut total), op)?;
        Ok(total)
    }

    /// An [`allreduce`](Self::allreduce) of each element.
    #[track_caller]
    pub fn allreduce_into<T: Element>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::same_length(input.len(), output.len())?;
        let signature = unrooted(Intent::combining(Kind::Allreduce, &op));
        crate::collective::blocking(&self.context, signature, async |round| {
            allreduce(round, input, output, op).await
        })
    }

    /// Starts an [`allreduce_into`](Self::allreduce_into).
    #[track_caller]
    pub fn iallreduce<T: Element>(
        &self,
        input: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            unrooted(Intent::combining(Kind::Allreduce, &op)),
            |call| async move {
                let mut output = bytemuck::zeroed_vec(input.len());
                allreduce(call.round(), &input, &mut output, op).await.map(|()| output)
            },
        )
    }

    /// Combines the other group's `input`s, and gives each rank of this group an equal block.
    #[track_caller]
    pub fn reduce_scatter<T: Element>(&self, input: &[T], op: impl Op<T>) -> Result<Vec<T>> {
        let block = check::divides(input.len(), self.size())?;
        self.reduce_scatterv(input, &vec![block; self.size()], op)
    }

    /// Starts a [`reduce_scatter`](Self::reduce_scatter).
    #[track_caller]
    pub fn ireduce_scatter<T: Element>(
        &self,
        input: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        let block = check::divides(input.len(), self.size())?;
        self.ireduce_scatterv(input, &vec![block; self.size()], op)
    }

    /// As [`reduce_scatter`](Self::reduce_scatter), but this group's rank `r` gets `counts[r]`
    /// elements.
    #[track_caller]
    pub fn reduce_scatterv<T: Element>(
        &self,
        input: &[T],
        counts: &[usize],
        op: impl Op<T>,
    ) -> Result<Vec<T>> {
        check::add_up(counts, self.size(), input.len())?;
        let signature = unrooted(Intent::combining(Kind::ReduceScatterv, &op));
        crate::collective::blocking(&self.context, signature, async |round| {
            reduce_scatter(round, input, counts[self.rank()], op).await
        })
    }

    /// Starts a [`reduce_scatterv`](Self::reduce_scatterv).
    #[track_caller]
    pub fn ireduce_scatterv<T: Element>(
        &self,
        input: Vec<T>,
        counts: &[usize],
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        check::add_up(counts, self.size(), input.len())?;
        let (signature, count) =
            (unrooted(Intent::combining(Kind::ReduceScatterv, &op)), counts[self.rank()]);
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { reduce_scatter(call.round(), &input, count, op).await },
        )
    }

    /// Gives the root the other group's `input`s, end to end.
    #[track_caller]
    pub fn gather<T: Element>(&self, root: Root, input: &[T]) -> Result<Option<Vec<T>>> {
        Ok(self.gatherv(root, input)?.map(Parts::into_values))
    }

    /// Starts a [`gather`](Self::gather).
    #[track_caller]
    pub fn igather<T: Element>(
        &self,
        root: Root,
        input: Vec<T>,
    ) -> Result<Request<Option<Vec<T>>>> {
        let signature = self.rooted(Intent::moving::<T>(Kind::Gatherv), root)?;
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { Ok(gather(call.round(), root, &input).await?.map(Parts::into_values)) },
        )
    }

    /// Gives the root the other group's `input`s, of any lengths.
    #[track_caller]
    pub fn gatherv<T: Element>(&self, root: Root, input: &[T]) -> Result<Option<Parts<T>>> {
        let signature = self.rooted(Intent::moving::<T>(Kind::Gatherv), root)?;
        crate::collective::blocking(&self.context, signature, async |round| {
            gather(round, root, input).await
        })
    }

    /// Starts a [`gatherv`](Self::gatherv).
    #[track_caller]
    pub fn igatherv<T: Element>(
        &self,
        root: Root,
        input: Vec<T>,
    ) -> Result<Request<Option<Parts<T>>>> {
        let signature = self.rooted(Intent::moving::<T>(Kind::Gatherv), root)?;
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { gather(call.round(), root, &input).await },
        )
    }

    /// Cuts the root's `input` into equal blocks for the ranks of the other group.
    #[track_caller]
    pub fn scatter<T: Element>(&self, root: Root, input: &[T]) -> Result<Vec<T>> {
        self.scatterv(root, if root == Root::This { self.equal_blocks(input)? } else { Vec::new() })
    }

    /// Starts a [`scatter`](Self::scatter).
    #[track_caller]
    pub fn iscatter<T: Element>(&self, root: Root, input: Vec<T>) -> Result<Request<Vec<T>>> {
        let blocks = if root == Root::This { self.equal_blocks(&input)? } else { Vec::new() };
        self.iscatterv(root, blocks.into_iter().map(<[T]>::to_vec).collect())
    }

    /// Gives each rank of the other group its own of the root's `parts`. The root's group gets
    /// nothing.
    #[track_caller]
    pub fn scatterv<T: Element>(
        &self,
        root: Root,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Vec<T>> {
        let parts = Vec::from_iter(parts);
        let signature = self.scatter_signature::<T>(root, parts.len())?;
        crate::collective::blocking(&self.context, signature, async |round| {
            scatter(round, root, slices_of(&parts)).await
        })
    }

    /// Starts a [`scatterv`](Self::scatterv).
    #[track_caller]
    pub fn iscatterv<T: Element>(&self, root: Root, parts: Vec<Vec<T>>) -> Result<Request<Vec<T>>> {
        let signature = self.scatter_signature::<T>(root, parts.len())?;
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { scatter(call.round(), root, slices_of(&parts)).await },
        )
    }

    /// Gives every rank the other group's `input`s, end to end.
    #[track_caller]
    pub fn allgather<T: Element>(&self, input: &[T]) -> Result<Vec<T>> {
        self.allgatherv(input).map(Parts::into_values)
    }

    /// Starts an [`allgather`](Self::allgather).
    #[track_caller]
    pub fn iallgather<T: Element>(&self, input: Vec<T>) -> Result<Request<Vec<T>>> {
        let signature = unrooted(Intent::moving::<T>(Kind::Allgatherv));
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { allgather(call.round(), &input).await.map(Parts::into_values) },
        )
    }

    /// Gives every rank the other group's `input`s, of any lengths.
    #[track_caller]
    pub fn allgatherv<T: Element>(&self, input: &[T]) -> Result<Parts<T>> {
        let signature = unrooted(Intent::moving::<T>(Kind::Allgatherv));
        crate::collective::blocking(&self.context, signature, async |round| {
            allgather(round, input).await
        })
    }

    /// Starts an [`allgatherv`](Self::allgatherv).
    #[track_caller]
    pub fn iallgatherv<T: Element>(&self, input: Vec<T>) -> Result<Request<Parts<T>>> {
        let signature = unrooted(Intent::moving::<T>(Kind::Allgatherv));
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { allgather(call.round(), &input).await },
        )
    }

    /// Cuts `input` into equal blocks for the ranks of the other group, and returns theirs for this
    /// one, end to end.
    #[track_caller]
    pub fn alltoall<T: Element>(&self, input: &[T]) -> Result<Vec<T>> {
        self.alltoallv(self.equal_blocks(input)?).map(Parts::into_values)
    }

    /// Starts an [`alltoall`](Self::alltoall).
    #[track_caller]
    pub fn ialltoall<T: Element>(&self, input: Vec<T>) -> Result<Request<Vec<T>>> {
        let ranks = self.remote_size();
        let block = check::divides(input.len(), ranks)?;
        let signature = unrooted(Intent::moving::<T>(Kind::Alltoallv));
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move {
                let blocks = (0..ranks).map(|rank| &input[even(rank, block)]).collect();
                alltoall(call.round(), blocks).await.map(Parts::into_values)
            },
        )
    }

    /// Sends each rank of the other group its own of `parts`, and returns what each had for this one.
    #[track_caller]
    pub fn alltoallv<T: Element>(
        &self,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Parts<T>> {
        let parts = Vec::from_iter(parts);
        check::one_for_each_rank("parts", parts.len(), self.remote_size())?;
        let signature = unrooted(Intent::moving::<T>(Kind::Alltoallv));
        crate::collective::blocking(&self.context, signature, async |round| {
            alltoall(round, slices_of(&parts)).await
        })
    }

    /// Starts an [`alltoallv`](Self::alltoallv).
    #[track_caller]
    pub fn ialltoallv<T: Element>(&self, parts: Vec<Vec<T>>) -> Result<Request<Parts<T>>> {
        check::one_for_each_rank("parts", parts.len(), self.remote_size())?;
        let signature = unrooted(Intent::moving::<T>(Kind::Alltoallv));
        crate::collective::nonblocking(
            &self.context,
            crate::context::Series::Main,
            signature,
            |call| async move { alltoall(call.round(), slices_of(&parts)).await },
        )
    }

    fn rooted(&self, intent: Intent, root: Root) -> Result<Signature> {
        let root = match root {
            Root::Remote(rank) => self.context.addressed().get(rank).map(|_| rank)?,
            Root::This | Root::Local => self.rank(),
        };
        Ok(Signature { root: root as u32, ..unrooted(intent) })
    }

    fn scatter_signature<T: Element>(&self, root: Root, parts: usize) -> Result<Signature> {
        if root == Root::This {
            check::one_for_each_rank("parts", parts, self.remote_size())?;
        }
        self.rooted(Intent::moving::<T>(Kind::Scatterv), root)
    }

    fn equal_blocks<'a, T>(&self, input: &'a [T]) -> Result<Vec<&'a [T]>> {
        let block = check::divides(input.len(), self.remote_size())?;
        Ok((0..self.remote_size()).map(|rank| &input[even(rank, block)]).collect())
    }
}

fn unrooted(Intent { kind, element, operator, .. }: Intent) -> Signature {
    Signature { operator, element, ..Signature::plain(kind) }
}
