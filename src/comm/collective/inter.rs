//! The collectives of an intercommunicator.

use std::convert::identity;
use std::slice;

use super::owned::{Apart, InPlace, Unsized, reducer};
use super::parts::Parts;
use super::{blocks_of, check};
use crate::collective::{Intent, Root, Sink, Source};
use crate::data::op::Op;
use crate::data::{Datatype, blank_vec};
use crate::p2p::round::Kind;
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
        let intent = Intent::moving::<u8>(Kind::Barrier).inter();
        self.run(intent, Source::InPlace, Sink::IN_PLACE)
    }

    /// Starts a [`barrier`](Self::barrier).
    #[track_caller]
    pub fn ibarrier(&self) -> Result<Request<()>> {
        let intent = Intent::moving::<u8>(Kind::Barrier).inter();
        self.start(intent, InPlace, InPlace, None, drop)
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
    pub fn broadcast<T: Datatype>(&self, root: Root, values: &mut [T]) -> Result<()> {
        let intent = Intent::moving::<T>(Kind::Broadcast).inter_root(root);
        self.run(intent, Source::InPlace, Sink::of(values))
    }

    /// Starts a [`broadcast`](Self::broadcast). The request gives `values` back.
    #[track_caller]
    pub fn ibroadcast<T: Datatype>(&self, root: Root, values: Vec<T>) -> Result<Request<Vec<T>>> {
        let intent = Intent::moving::<T>(Kind::Broadcast).inter_root(root);
        self.start(intent, InPlace, values, None, identity)
    }

    /// Gives the root the other group's `value`s, combined.
    #[track_caller]
    pub fn reduce<T: Datatype>(&self, root: Root, value: T, op: impl Op<T>) -> Result<Option<T>> {
        let mut total = value;
        self.reduce_into(root, &[value], slice::from_mut(&mut total), op)?;
        Ok((root == Root::This).then_some(total))
    }

    /// A [`reduce`](Self::reduce) of each element. The root uses only `output`, and the other group
    /// only `input`.
    #[track_caller]
    pub fn reduce_into<T: Datatype>(
        &self,
        root: Root,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        let intent = Intent::combining(Kind::Reduce, &op).inter_root(root);
        self.run_with(intent, Source::of(input), output, op)
    }

    /// Starts a [`reduce_into`](Self::reduce_into). Of the root's `values` only the length counts.
    #[track_caller]
    pub fn ireduce<T: Datatype>(
        &self,
        root: Root,
        values: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Option<Vec<T>>>> {
        let is_root = root == Root::This;
        let (input, output) = if is_root { (Vec::new(), values) } else { (values, Vec::new()) };
        let intent = Intent::combining(Kind::Reduce, &op).inter_root(root);
        self.start(intent, input, output, reducer(op), move |total| is_root.then_some(total))
    }

    /// Gives every rank the other group's `value`s, combined. [`Intercomm`] has an example.
    #[track_caller]
    pub fn allreduce<T: Datatype>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut total = value;
        self.allreduce_into(&[value], slice::from_mut(&mut total), op)?;
        Ok(total)
    }

    /// An [`allreduce`](Self::allreduce) of each element.
    #[track_caller]
    pub fn allreduce_into<T: Datatype>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::same_length(input.len(), output.len())?;
        let intent = Intent::combining(Kind::Allreduce, &op).inter();
        self.run_with(intent, Source::of(input), output, op)
    }

    /// Starts an [`allreduce_into`](Self::allreduce_into).
    #[track_caller]
    pub fn iallreduce<T: Datatype>(
        &self,
        input: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        let output = blank_vec(input.len());
        let intent = Intent::combining(Kind::Allreduce, &op).inter();
        self.start(intent, input, output, reducer(op), identity)
    }

    /// Combines the other group's `input`s, and gives each rank of this group an equal block.
    #[track_caller]
    pub fn reduce_scatter<T: Datatype>(&self, input: &[T], op: impl Op<T>) -> Result<Vec<T>> {
        let block = check::divides(input.len(), self.size())?;
        self.reduce_scatterv(input, &vec![block; self.size()], op)
    }

    /// Starts a [`reduce_scatter`](Self::reduce_scatter).
    #[track_caller]
    pub fn ireduce_scatter<T: Datatype>(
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
    pub fn reduce_scatterv<T: Datatype>(
        &self,
        input: &[T],
        counts: &[usize],
        op: impl Op<T>,
    ) -> Result<Vec<T>> {
        check::add_up(counts, self.size(), input.len())?;
        let mut output = blank_vec(counts[self.rank()]);
        let intent = Intent::combining(Kind::ReduceScatterv, &op).inter();
        self.run_with(intent, Source::of(input), &mut output, op).map(|()| output)
    }

    /// Starts a [`reduce_scatterv`](Self::reduce_scatterv).
    #[track_caller]
    pub fn ireduce_scatterv<T: Datatype>(
        &self,
        input: Vec<T>,
        counts: &[usize],
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        check::add_up(counts, self.size(), input.len())?;
        let output = blank_vec(counts[self.rank()]);
        let intent = Intent::combining(Kind::ReduceScatterv, &op).inter();
        self.start(intent, input, output, reducer(op), identity)
    }

    /// Gives the root the other group's `input`s, end to end.
    #[track_caller]
    pub fn gather<T: Datatype>(&self, root: Root, input: &[T]) -> Result<Option<Vec<T>>> {
        Ok(self.gatherv(root, input)?.map(Parts::into_values))
    }

    /// Starts a [`gather`](Self::gather).
    #[track_caller]
    pub fn igather<T: Datatype>(
        &self,
        root: Root,
        input: Vec<T>,
    ) -> Result<Request<Option<Vec<T>>>> {
        let intent = Intent::moving::<T>(Kind::Gatherv).inter_root(root);
        let finish = move |all: Parts<T>| (root == Root::This).then(|| all.into_values());
        self.start(intent, input, Parts::unfilled(), None, finish)
    }

    /// Gives the root the other group's `input`s, of any lengths.
    #[track_caller]
    pub fn gatherv<T: Datatype>(&self, root: Root, input: &[T]) -> Result<Option<Parts<T>>> {
        let intent = Intent::moving::<T>(Kind::Gatherv).inter_root(root);
        Ok((root == Root::This).then_some(self.run_for_parts(intent, Source::of(input))?))
    }

    /// Starts a [`gatherv`](Self::gatherv).
    #[track_caller]
    pub fn igatherv<T: Datatype>(
        &self,
        root: Root,
        input: Vec<T>,
    ) -> Result<Request<Option<Parts<T>>>> {
        let intent = Intent::moving::<T>(Kind::Gatherv).inter_root(root);
        self.start(intent, input, Parts::unfilled(), None, move |all| {
            (root == Root::This).then_some(all)
        })
    }

    /// Cuts the root's `input` into equal blocks for the ranks of the other group.
    #[track_caller]
    pub fn scatter<T: Datatype>(&self, root: Root, input: &[T]) -> Result<Vec<T>> {
        if root == Root::This {
            check::divides(input.len(), self.remote_size())?;
        }
        let intent = Intent::moving::<T>(Kind::Scatterv).inter_root(root);
        self.run_for_vec(intent, Source::of(input))
    }

    /// Starts a [`scatter`](Self::scatter).
    #[track_caller]
    pub fn iscatter<T: Datatype>(&self, root: Root, input: Vec<T>) -> Result<Request<Vec<T>>> {
        if root == Root::This {
            check::divides(input.len(), self.remote_size())?;
        }
        let intent = Intent::moving::<T>(Kind::Scatterv).inter_root(root);
        self.start(intent, input, Unsized(Vec::new()), None, |own| own.0)
    }

    /// Gives each rank of the other group its own of the root's `parts`. The root's group gets
    /// nothing.
    #[track_caller]
    pub fn scatterv<T: Datatype>(
        &self,
        root: Root,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Vec<T>> {
        let parts = Vec::from_iter(parts);
        if root == Root::This {
            check::one_for_each_rank("parts", parts.len(), self.remote_size())?;
        }
        let intent = Intent::moving::<T>(Kind::Scatterv).inter_root(root);
        self.run_for_vec(intent, blocks_of(&parts))
    }

    /// Starts a [`scatterv`](Self::scatterv).
    #[track_caller]
    pub fn iscatterv<T: Datatype>(
        &self,
        root: Root,
        parts: Vec<Vec<T>>,
    ) -> Result<Request<Vec<T>>> {
        if root == Root::This {
            check::one_for_each_rank("parts", parts.len(), self.remote_size())?;
        }
        let intent = Intent::moving::<T>(Kind::Scatterv).inter_root(root);
        self.start(intent, Apart(parts), Unsized(Vec::new()), None, |own| own.0)
    }

    /// Gives every rank the other group's `input`s, end to end.
    #[track_caller]
    pub fn allgather<T: Datatype>(&self, input: &[T]) -> Result<Vec<T>> {
        self.allgatherv(input).map(Parts::into_values)
    }

    /// Starts an [`allgather`](Self::allgather).
    #[track_caller]
    pub fn iallgather<T: Datatype>(&self, input: Vec<T>) -> Result<Request<Vec<T>>> {
        let intent = Intent::moving::<T>(Kind::Allgatherv).inter();
        self.start(intent, input, Parts::unfilled(), None, Parts::into_values)
    }

    /// Gives every rank the other group's `input`s, of any lengths.
    #[track_caller]
    pub fn allgatherv<T: Datatype>(&self, input: &[T]) -> Result<Parts<T>> {
        let intent = Intent::moving::<T>(Kind::Allgatherv).inter();
        self.run_for_parts(intent, Source::of(input))
    }

    /// Starts an [`allgatherv`](Self::allgatherv).
    #[track_caller]
    pub fn iallgatherv<T: Datatype>(&self, input: Vec<T>) -> Result<Request<Parts<T>>> {
        let intent = Intent::moving::<T>(Kind::Allgatherv).inter();
        self.start(intent, input, Parts::unfilled(), None, identity)
    }

    /// Cuts `input` into equal blocks for the ranks of the other group, and returns theirs for this
    /// one, end to end.
    #[track_caller]
    pub fn alltoall<T: Datatype>(&self, input: &[T]) -> Result<Vec<T>> {
        check::divides(input.len(), self.remote_size())?;
        let intent = Intent::moving::<T>(Kind::Alltoallv).inter();
        self.run_for_parts(intent, Source::of(input)).map(Parts::into_values)
    }

    /// Starts an [`alltoall`](Self::alltoall).
    #[track_caller]
    pub fn ialltoall<T: Datatype>(&self, input: Vec<T>) -> Result<Request<Vec<T>>> {
        check::divides(input.len(), self.remote_size())?;
        let intent = Intent::moving::<T>(Kind::Alltoallv).inter();
        self.start(intent, input, Parts::unfilled(), None, Parts::into_values)
    }

    /// Sends each rank of the other group its own of `parts`, and returns what each had for this one.
    #[track_caller]
    pub fn alltoallv<T: Datatype>(
        &self,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Parts<T>> {
        let parts = Vec::from_iter(parts);
        check::one_for_each_rank("parts", parts.len(), self.remote_size())?;
        let intent = Intent::moving::<T>(Kind::Alltoallv).inter();
        self.run_for_parts(intent, blocks_of(&parts))
    }

    /// Starts an [`alltoallv`](Self::alltoallv).
    #[track_caller]
    pub fn ialltoallv<T: Datatype>(&self, parts: Vec<Vec<T>>) -> Result<Request<Parts<T>>> {
        check::one_for_each_rank("parts", parts.len(), self.remote_size())?;
        let intent = Intent::moving::<T>(Kind::Alltoallv).inter();
        self.start(intent, Apart(parts), Parts::unfilled(), None, identity)
    }
}
