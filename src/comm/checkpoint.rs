//! Checkpoints in memory, each rank's with a copy on another node.
//!
//! Every save makes a new *generation*. A rank drops older ones only after a barrier has shown that all
//! ranks have the new one, so at any moment some generation is whole.

use std::collections::BTreeMap;
use std::panic::Location;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::context::NodeMap;
use crate::data::object;
use crate::{Comm, Error, Result};

/// A generation, and the rank whose state it is.
type Label = (u64, usize);

/// Each rank's latest state, which outlives the rank: a partner on another node keeps a copy.
///
/// A process makes one, and keeps it across [repairs](Comm::repair). `docs/survival.md` has an example.
#[derive(Default)]
pub struct Checkpoint {
    states: BTreeMap<Label, Vec<u8>>,
    /// The latest generation that is known to have been whole, or 0.
    whole: u64,
}

/// What all ranks of a communicator hold.
struct Survey {
    /// By rank.
    labels: Vec<Vec<Label>>,
    nodes: NodeMap,
    whole: u64,
}

impl Survey {
    /// The rank at the same place on the next node, or else the next rank.
    fn partner(&self, rank: usize) -> usize {
        let (node, count) = (self.nodes.node_of(rank), self.nodes.count());
        let place = self.nodes.members(node).partition_point(|&other| (other as usize) < rank);
        let next = self.nodes.members((node + 1) % count);
        next[(place + usize::from(count == 1)) % next.len()] as usize
    }

    /// For each rank, one that holds its state of `generation`: if possible itself.
    fn holders(&self, generation: u64) -> Vec<Option<usize>> {
        let mut holders = vec![None; self.labels.len()];
        for (holder, labels) in self.labels.iter().enumerate() {
            for &(_, rank) in labels.iter().filter(|label| label.0 == generation) {
                if let Some(known) =
                    holders.get_mut(rank).filter(|it| it.is_none() || holder == rank)
                {
                    *known = Some(holder);
                }
            }
        }
        holders
    }

    /// Newest first.
    fn generations(&self) -> Vec<u64> {
        let mut all = Vec::from_iter(self.labels.iter().flatten().map(|label| label.0));
        all.sort_unstable_by(|one, other| other.cmp(one));
        all.dedup();
        all
    }
}

impl Checkpoint {
    /// One that holds nothing. It is no collective call.
    pub fn new() -> Self {
        Self::default()
    }

    /// Saves this rank's `state`. It is a collective call. If it fails, [`restore`](Self::restore) gives
    /// all ranks the state before, or all ranks this one.
    #[track_caller]
    pub fn save(&mut self, comm: &Comm, state: &(impl Serialize + ?Sized)) -> Result<()> {
        let state = object::encode(state, None)?;
        let survey = self.survey(comm)?;
        let generation = survey.generations().first().map_or(1, |newest| newest + 1);
        self.states.insert((generation, comm.rank()), state);
        self.protect(comm, &survey, generation)
    }

    /// This rank's state from the latest save that all ranks have, or `None` if there is none. It is a
    /// collective call on a communicator with the same ranks, such as a repaired one.
    ///
    /// It fails on all ranks if some rank and its partner have both died since.
    #[track_caller]
    pub fn restore<T: DeserializeOwned>(&mut self, comm: &Comm) -> Result<Option<T>> {
        let (survey, me) = (self.survey(comm)?, comm.rank());
        self.whole = survey.whole;
        let whole = survey.generations().into_iter().find_map(|generation| {
            Some((generation, survey.holders(generation).into_iter().collect::<Option<Vec<_>>>()?))
        });
        let Some((generation, holders)) = whole.filter(|&(found, _)| found >= survey.whole) else {
            let lost = survey.holders(survey.whole).iter().position(Option::is_none);
            return lost.filter(|_| survey.whole > 0).map_or(Ok(None), |rank| {
                Err(Error::other(format!(
                    "both copies of rank {rank}'s checkpoint are lost: it and its partner have died"
                )))
            });
        };
        let wards = (0..comm.size()).filter(|&rank| holders[rank] == me && rank != me);
        let returned =
            comm.alltoall_sparse(wards.map(|rank| (rank, &self.states[&(generation, rank)])))?;
        self.states.extend(returned.into_iter().map(|(_, state)| ((generation, me), state)));
        self.protect(comm, &survey, generation)?;
        Ok(Some(object::decode(&self.states[&(generation, me)], me, Location::caller())?.0))
    }

    #[track_caller]
    fn survey(&self, comm: &Comm) -> Result<Survey> {
        comm.require_intra("a checkpoint")?;
        // A replacement is of another job, so only names tell who shares a host.
        let own = (
            comm.processor_name().to_owned(),
            self.whole,
            Vec::from_iter(self.states.keys().copied()),
        );
        let all: Vec<(String, u64, Vec<Label>)> = comm.allgather_object(&own)?;
        Ok(Survey {
            nodes: NodeMap::new(all.iter().map(|(host, ..)| host), comm.rank()),
            whole: all.iter().map(|&(_, whole, _)| whole).max().unwrap_or(0),
            labels: all.into_iter().map(|(.., labels)| labels).collect(),
        })
    }

    /// Gives each partner the state of `generation`, unless it has that, and then drops all others.
    #[track_caller]
    fn protect(&mut self, comm: &Comm, survey: &Survey, generation: u64) -> Result<()> {
        let (me, partner) = (comm.rank(), survey.partner(comm.rank()));
        let own = self.states.get(&(generation, me)).ok_or("a checkpoint arrived damaged")?;
        let lacks_it = partner != me && !survey.labels[partner].contains(&(generation, me));
        let copies = comm.alltoall_sparse(lacks_it.then_some((partner, own)))?;
        self.states.extend(copies.into_iter().map(|(rank, state)| ((generation, rank), state)));
        comm.barrier()?;
        self.whole = generation;
        let is_ours = |rank| rank == me || rank < comm.size() && survey.partner(rank) == me;
        self.states.retain(|&(of, rank), _| of == generation && is_ours(rank));
        Ok(())
    }
}

impl std::fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Checkpoint").field("saves", &self.whole).finish_non_exhaustive()
    }
}
