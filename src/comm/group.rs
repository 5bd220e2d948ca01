//! Groups, and communicators made from them.

use std::fmt;
use std::sync::Arc;

use bytemuck::cast_slice_mut;
use foldhash::{HashMap, HashSet};

use crate::context::{Hold, Members, RankState};
use crate::fabric::Peer;
use crate::p2p::round::{Kind, Signature};
use crate::{Comm, Error, Result, collective};

/// Processes in an order, with no message space: MPI's group. Nothing that it does communicates.
///
/// ```
/// # rmpi::local(4, |world| {
/// let workers = world.group().exclude([0])?;
/// assert_eq!(workers.translate(0, &world.group())?, Some(1));
/// if let Some(workers) = world.create(&workers)? {
///     assert_eq!(workers.allgather(&[world.rank()])?, [1, 2, 3]);
/// }
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Group {
    rank_state: Arc<RankState>,
    peers: Arc<[Peer]>,
    _foreign_peers: Hold,
}

/// How alike two groups or two communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    /// One communicator, or groups with the same members in the same order.
    Identical,
    /// Two communicators with the same members in the same order.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

impl Group {
    pub(super) fn new(rank_state: &Arc<RankState>, peers: Arc<[Peer]>) -> Self {
        Self {
            _foreign_peers: rank_state.directory().hold(peers.iter()),
            rank_state: rank_state.clone(),
            peers,
        }
    }

    /// The number of members, which may be 0.
    pub fn size(&self) -> usize {
        self.peers.len()
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.position(Peer::new(self.rank_state.job().rank))
    }

    /// The members with these `ranks`, in that order.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Group> {
        let mut seen = vec![false; self.size()];
        let pick = |rank| {
            let peer = self.peer(rank)?;
            if std::mem::replace(&mut seen[rank], true) {
                return Err(Error::Argument(format!("rank {rank} is given twice")));
            }
            Ok(peer)
        };
        Ok(Self::new(&self.rank_state, ranks.into_iter().map(pick).collect::<Result<_>>()?))
    }

    /// The members without these `ranks`.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Group> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// This group's members, and after them the rest of `other`'s.
    pub fn union(&self, other: &Group) -> Group {
        let rest = other.difference(self);
        Self::new(&self.rank_state, self.peers.iter().chain(&*rest.peers).copied().collect())
    }

    /// This group's members that are in `other` too.
    pub fn intersection(&self, other: &Group) -> Group {
        self.filter(other, true)
    }

    /// This group's members that are not in `other`.
    pub fn difference(&self, other: &Group) -> Group {
        self.filter(other, false)
    }

    /// The rank in `other` of the member that has `rank` here, if it is in both.
    pub fn translate(&self, rank: usize, other: &Group) -> Result<Option<usize>> {
        Ok(other.position(self.peer(rank)?))
    }

    /// Never [`Comparison::Congruent`].
    pub fn compare(&self, other: &Group) -> Comparison {
        if self.peers == other.peers {
            Comparison::Identical
        } else if self.size() == other.size() && self.difference(other).size() == 0 {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    fn peer(&self, rank: usize) -> Result<Peer> {
        let size = self.size();
        self.peers.get(rank).copied().ok_or_else(|| {
            Error::Argument(format!("rank {rank} is out of range: the group has {size} members"))
        })
    }

    fn position(&self, peer: Peer) -> Option<usize> {
        self.peers.iter().position(|&member| member == peer)
    }

    fn filter(&self, other: &Group, is_in_other: bool) -> Group {
        let others: HashSet<Peer> = other.peers.iter().copied().collect();
        let kept = self.peers.iter().filter(|peer| others.contains(peer) == is_in_other);
        Self::new(&self.rank_state, kept.copied().collect())
    }

    /// Each member's rank in `parent`.
    fn ranks_in(&self, parent: &Members) -> Result<Vec<u32>> {
        let ranks: HashMap<Peer, u32> = parent.peers().iter().copied().zip(0..).collect();
        let find = |(rank, peer)| {
            ranks.get(peer).copied().ok_or_else(|| {
                Error::Argument(format!("the group's rank {rank} is not in the communicator"))
            })
        };
        self.peers.iter().enumerate().map(find).collect()
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}

impl Comm {
    /// The communicator's ranks; of an intercommunicator, those on this side.
    pub fn group(&self) -> Group {
        Group::new(self.context.rank_state(), self.context.local().peers().clone())
    }

    /// Of two intercommunicators, it gives the result for the less alike side.
    pub fn compare(&self, other: &Comm) -> Comparison {
        if Arc::ptr_eq(&self.context, &other.context) {
            return Comparison::Identical;
        }
        if self.context.is_inter() != other.context.is_inter() {
            return Comparison::Unequal;
        }
        let remote = |comm: &Comm| {
            Group::new(comm.context.rank_state(), comm.context.addressed().peers().clone())
        };
        let sides = self.group().compare(&other.group()).max(remote(self).compare(&remote(other)));
        sides.max(Comparison::Congruent)
    }

    /// A communicator of `group`, for the ranks that are in it. All ranks of this one make the call.
    /// They may give different groups that share no member. [`Group`] has an example.
    #[track_caller]
    pub fn create(&self, group: &Group) -> Result<Option<Comm>> {
        let (ranks, rank) = (group.ranks_in(self.context.local())?, group.rank());
        // The two sides of an intercommunicator find each other by having one color.
        let color = rank.map(|_| if self.context.is_inter() { 0 } else { ranks[0] as usize });
        let made = self.split_by(Kind::Create, color, rank.unwrap_or(0) as i64)?;
        match &made {
            Some(comm) if comm.context.local().peers() != &group.peers => {
                let theirs = comm.group().ranks_in(self.context.local())?;
                Err(Error::argument(format!(
                    "ranks disagree on a group: this one gave {ranks:?}, but the calls make {theirs:?}"
                )))
            }
            _ => Ok(made),
        }
    }

    /// As [`create`](Self::create), but only the members of `group` need to call. `tag` tells apart
    /// calls that several threads make at once, and has nothing to do with the tags of messages.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// if world.rank() >= 2 {
    ///     let pair = world.create_group(&world.group().include([3, 2])?, 0)?;
    ///     assert_eq!(pair.map(|pair| pair.rank()), Some(3 - world.rank()));
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn create_group(&self, group: &Group, tag: u32) -> Result<Option<Comm>> {
        self.require_intra("create_group")?;
        let ranks = group.ranks_in(self.context.local())?;
        let Some(rank) = group.rank() else { return Ok(None) };
        let id = self.context.rank_state().fresh_context_id();
        let mut ids = vec![id; group.size()];
        let may_die = group.peers.iter().any(|&peer| self.context.is_mortal(peer));
        collective::blocking(
            &self.context.aside(tag),
            Signature::plain(Kind::CreateGroup),
            async |round| {
                let (round, ids) = (round.among(&ranks, rank), cast_slice_mut(&mut ids));
                match may_die {
                    true => collective::allgather_directly(round, ids).await,
                    false => collective::allgather_among(round, ids).await,
                }
            },
        )?;
        let members = Members::new(group.peers.clone(), ids.into());
        Ok(Some(Comm::new(self.context.gathered(id, members, None)?)))
    }
}
