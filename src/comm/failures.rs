//! What a program does about dead ranks: revoke, agree and shrink, as MPI's fault tolerance has them.

use std::any::Any;
use std::panic::Location;

use crate::context::{Context, Members};
use crate::engine::{Ballot, Channels, ContextId, Electorate, Origin, Tally};
use crate::fabric::Peer;
use crate::p2p::round::calls::key_of_agreement;
use crate::{Comm, Error, Request, Result};

/// The outcome of [`Comm::agree`], which is the same on all ranks that survive.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agreement {
    /// The bits that all living ranks have set.
    pub flag: u32,
    /// Names a dead rank, unless all ranks had [acknowledged](Comm::acknowledge_failures) every death.
    pub failure: Option<Error>,
}

/// # Failures
///
/// Ranks die only in a job that is started with `rmpirun --survive`. [`repair`](Self::repair) is the
/// usual way to go on, and `docs/survival.md` has the rules.
impl Comm {
    /// Makes every rank's calls on this communicator fail with [`Error::Revoked`], those that wait now and
    /// all later ones. It is no collective call. Only the methods of this section still work.
    pub fn revoke(&self) {
        self.context.revoke(false);
    }

    /// Whether this rank has heard of a [`revoke`](Self::revoke).
    pub fn is_revoked(&self) -> bool {
        self.context.is_revoked()
    }

    /// The ranks that this one knows to have died, in the order in which it heard of them.
    pub fn failed_ranks(&self) -> Vec<usize> {
        let ranks =
            self.dead_members().into_iter().map(|peer| self.context.addressed().position(peer));
        ranks.flatten().collect()
    }

    pub(crate) fn dead_members(&self) -> Vec<Peer> {
        self.context.dead_members(&self.context.runtime().enter())
    }

    /// Lets receives from [`Any`](crate::Any) source go on in spite of the first `count` of the
    /// [`failed_ranks`](Self::failed_ranks). Returns how many are acknowledged in all.
    pub fn acknowledge_failures(&self, count: usize) -> usize {
        self.context.acknowledge(count)
    }

    /// Gives all living ranks the bitwise and of their flags, whoever dies meanwhile. It is a collective
    /// call, but counts apart from the others, so ranks may come to it from different ones.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// assert_eq!(world.agree(!(1 << world.rank()))?.flag, !0b111);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn agree(&self, flag: u32) -> Result<Agreement> {
        self.iagree(flag).wait()
    }

    /// Starts an [`agree`](Self::agree).
    #[track_caller]
    pub fn iagree(&self, flag: u32) -> Request<Agreement> {
        // Between two groups, each gets the other's flags.
        let heard = group_index(&self.context) ^ usize::from(self.context.is_inter());
        self.vote(flag, None, move |tally, electorate, channels| {
            let newest = tally.dead.last().filter(|_| tally.acknowledged < tally.dead.len());
            let failure =
                newest.and_then(|&member| channels.obstacle(Some(electorate.members[member].0)));
            Agreement { flag: tally.flags[heard], failure }
        })
    }

    /// A communicator of the living ranks, in their order here. All get the same, whoever dies meanwhile,
    /// so it may have members that have died since. It counts as an [`agree`](Self::agree).
    #[track_caller]
    pub fn shrink(&self) -> Result<Comm> {
        let (id, voting) = self.begin_shrink();
        self.of_survivors(id, voting.wait()?)
    }

    /// Gives this rank's id for the new communicator, and the agreement on its members.
    #[track_caller]
    pub(crate) fn begin_shrink(&self) -> (ContextId, Request<Tally>) {
        let id = self.context.rank_state().fresh_context_id();
        (id, self.vote(0, Some(id), |tally, _, _| tally.clone()))
    }

    pub(crate) fn of_survivors(&self, id: ContextId, Tally { mut ids, .. }: Tally) -> Result<Comm> {
        ids.sort_unstable();
        let mut start = 0;
        let groups = self.context.groups().map(|group| {
            let range = start..start + group.peers().len();
            start = range.end;
            let living = ids.iter().filter(|(member, _)| range.contains(member));
            let peers = living.clone().map(|(member, _)| group.peers()[member - range.start]);
            Members::new(peers.collect(), living.map(|&(_, id)| id).collect())
        });
        let mut groups = Vec::from_iter(groups);
        let (local, remote) = (groups.remove(group_index(&self.context)), groups.pop());
        if remote.as_ref().is_some_and(|remote| remote.peers().is_empty()) {
            // Nothing can be made of one group, so the error is of the deaths.
            self.context.require_whole()?;
        }
        Ok(Comm::new(self.context.gathered(id, local, remote)?.without_ancestors()))
    }

    /// `id` is this rank's for a communicator that is to come of it.
    #[track_caller]
    fn vote<T: Send + 'static>(
        &self,
        flag: u32,
        id: Option<ContextId>,
        conclude: impl FnOnce(&Tally, &Electorate, &Channels) -> T + Send + 'static,
    ) -> Request<T> {
        let (context, group) = (&*self.context, group_index(&self.context));
        context.count_call();
        let me = context.rank() + group * context.remote_size();
        let mut flags = [u32::MAX; 2];
        flags[group] = flag;
        let ids = Vec::from_iter(id.map(|id| (me, id)));
        let ballot = Ballot {
            vote: Tally { flags, acknowledged: context.acknowledge(0), dead: Vec::new(), ids },
            conclude: Box::new(|tally, electorate, channels| {
                Box::new(conclude(tally, electorate, channels)) as Box<dyn Any + Send>
            }),
        };
        let electorate = || {
            let members = |group: &Members| {
                Vec::from_iter(group.peers().iter().copied().zip(group.ids().iter().copied()))
            };
            let members = context.groups().flat_map(members).collect();
            Electorate { members, me, _hold: Box::new(context.foreign_peers().clone()) }
        };
        let origin = Origin { site: Location::caller(), key: key_of_agreement(context) };
        let id = context.runtime().enter().begin_agreement(origin, electorate, ballot);
        Request::of_collective(context.runtime(), id)
    }
}

/// The place of this rank's group among the communicator's.
fn group_index(context: &Context) -> usize {
    usize::from(context.groups().next().is_some_and(|first| !std::ptr::eq(first, context.local())))
}
