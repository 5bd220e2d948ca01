//! Communicators that join two groups.

use std::ops::Deref;

use bytemuck::cast_slice_mut;

use super::split::{dup, remote_entries};
use crate::context::Members;
use crate::engine::ContextId;
use crate::p2p::round::{Kind, Round, Signature};
use crate::{Comm, Error, Group, Request, Result, collective};

/// A communicator between two groups that share no member, from [`Comm::intercomm`].
///
/// It dereferences to a [`Comm`] for point-to-point calls, in which ranks are those of the other,
/// *remote* group. [`rank`](Comm::rank) and [`size`](Comm::size) describe this, the *local* one.
///
/// ```
/// # rmpi::local(5, |world| {
/// let is_ocean = world.rank() < 3;
/// let model = world.split(usize::from(is_ocean), 0)?;
/// let other = model.intercomm(0, &world, if is_ocean { 3 } else { 0 }, 0)?;
///
/// let their_ranks = other.allreduce(1, rmpi::op::Sum)?;
/// assert_eq!(their_ranks, other.remote_size());
/// assert_eq!(other.merge(!is_ocean)?.rank(), world.rank());
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Intercomm(pub(crate) Comm);

impl Intercomm {
    /// The number of ranks in the other group.
    pub fn remote_size(&self) -> usize {
        self.context.remote_size()
    }

    /// The other group.
    pub fn remote_group(&self) -> Group {
        Group::new(self.context.rank_state(), self.context.addressed().peers().clone())
    }

    /// One communicator of both groups. The group that is `high` comes second; if both say the same,
    /// their order is arbitrary. All ranks of a group must say the same.
    #[track_caller]
    pub fn merge(&self, high: bool) -> Result<Comm> {
        collective::blocking(&self.context, Signature::plain(Kind::Merge), async |round| {
            merge(round, high).await
        })
    }

    /// The same groups with a message space of their own.
    #[track_caller]
    pub fn dup(&self) -> Result<Intercomm> {
        self.0.dup().map(Self)
    }

    /// Starts a [`dup`](Self::dup).
    #[track_caller]
    pub fn idup(&self) -> Result<Request<Intercomm>> {
        collective::nonblocking(&self.context, Signature::plain(Kind::Dup), |call| async move {
            dup(call.round()).await.map(Self)
        })
    }

    /// Joins the ranks of one color on this side with those of that color on the other, as
    /// [`Comm::split`] orders them. A rank gets nothing if either side has no such rank.
    #[track_caller]
    pub fn split(&self, color: impl Into<Option<usize>>, key: i64) -> Result<Option<Intercomm>> {
        Ok(self.split_by(Kind::Split, color.into(), key)?.map(Self))
    }

    /// Joins `group`, a part of this side, with the part that the other side gives. A rank gets
    /// nothing if it is no member, or if the other part is empty.
    #[track_caller]
    pub fn create(&self, group: &Group) -> Result<Option<Intercomm>> {
        Ok(self.0.create(group)?.map(Self))
    }
}

impl Deref for Intercomm {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.0
    }
}

async fn merge(round: Round<'_>, high: bool) -> Result<Comm> {
    let parent = round.context();
    let id = parent.rank_state().fresh_context_id();
    let mut ours = vec![[id.bits(), u64::from(high)]; parent.size()];
    collective::allgather(round, None, cast_slice_mut(&mut ours)).await?;
    let theirs = remote_entries(round, &ours).await?;
    if [&ours[..], &theirs].iter().any(|side| side.iter().any(|entry| entry[1] != side[0][1])) {
        return Err(Error::Argument("the ranks of one group differ on `high` in a merge".into()));
    }

    let mut sides = [(parent.local(), &ours[..]), (parent.addressed(), &theirs[..])];
    sides.sort_by_key(|(members, entries)| {
        let first = parent.rank_state().processes(members.peers()).next();
        (entries[0][1], first.map(|process| (process.job, process.rank)))
    });
    let ids =
        sides.iter().flat_map(|(_, entries)| *entries).map(|entry| ContextId::from_bits(entry[0]));
    let peers = sides.iter().flat_map(|(members, _)| members.peers().iter().copied());
    Ok(Comm::new(parent.gathered(id, Members::new(peers.collect(), ids.collect()), None)?))
}
