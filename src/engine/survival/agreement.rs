//! Agreement among a communicator's living members, whoever dies meanwhile. It does no I/O.
//!
//! A member's *view* is the set of members that it knows to be dead. The others form a tree. Votes go up
//! it, and count only in the view that they were made in. The root decides, and the decision goes down:
//! 2 log₄ n steps, and as many again after each death.
//!
//! A member that has the decision votes no more. It hands that to its neighbors in the tree, and again
//! whenever its view changes, so it never has to be asked and its program may go on.
//!
//! All survivors get one decision. A root decides only once every member that lives in its view has
//! voted there. None of those had an earlier decision then, and none takes a frame from the dead, so
//! none can ever come by one.

use std::any::Any;
use std::collections::VecDeque;

use foldhash::HashMap;

use super::faults::Faults;
use super::note::{Note, Tally};
use crate::Error;
use crate::engine::channel::{Channels, Transfers};
use crate::engine::context_id::ContextId;
use crate::engine::operation::OpId;
use crate::fabric::Peer;

const CHILDREN_MAX: usize = 4;

/// A communicator's members, in an order that they all share.
pub(crate) struct Electorate {
    /// Each with its id for the communicator.
    pub(crate) members: Box<[(Peer, ContextId)]>,
    pub(crate) me: usize,
    /// Keeps those of other jobs from being forgotten.
    pub(crate) _hold: Box<dyn Any + Send>,
}

/// Makes an operation's output of the decision. It runs under the engine's lock.
type Conclude = Box<dyn FnOnce(&Tally, &Electorate, &Channels) -> Box<dyn Any + Send> + Send>;

/// One member's part in one agreement.
pub(crate) struct Ballot {
    pub(crate) vote: Tally,
    pub(crate) conclude: Conclude,
}

/// The tree of one view, as one member sees it.
#[derive(Default)]
struct Position {
    view: Vec<usize>,
    parent: Option<usize>,
    children: Vec<usize>,
}

impl Position {
    fn of(electorate: &Electorate, faults: &Faults) -> Self {
        let all = 0..electorate.members.len();
        let (view, living): (Vec<_>, Vec<_>) =
            all.partition(|&member| faults.is_dead(electorate.members[member].0));
        let at = living.partition_point(|&member| member < electorate.me);
        let children = living.iter().skip(at * CHILDREN_MAX + 1).take(CHILDREN_MAX);
        let parent = at.checked_sub(1).map(|at| living[at / CHILDREN_MAX]);
        Self { view, parent, children: children.copied().collect() }
    }
}

/// One communicator's agreements, which are made one after the other.
struct Series {
    electorate: Electorate,
    position: Position,
    /// How many are decided.
    number: u64,
    /// The latest, which is kept until the next shows that all have it.
    decision: Option<Tally>,
    /// This member's vote in the current view is out.
    has_voted: bool,
    undecided: VecDeque<(OpId, Ballot)>,
    /// Those whose decisions name a death that this rank has yet to hear of.
    decided: VecDeque<(OpId, Conclude, Tally)>,
}

/// Each peer's latest, with the number of its agreement.
type Votes = HashMap<Peer, (u64, Tally)>;

impl Series {
    fn send(
        &self,
        channels: &mut Channels,
        to: usize,
        (number, is_decision): (u64, bool),
        tally: Tally,
    ) {
        let (peer, context) = self.electorate.members[to];
        channels.queue_note(peer, Note::Tally { context, number, is_decision, tally }.encode());
    }

    fn spread(&self, channels: &mut Channels, source: Option<Peer>) {
        let Some(decision) = &self.decision else { return };
        let neighbors = self.position.parent.iter().chain(&self.position.children);
        for &to in neighbors.filter(|&&to| Some(self.electorate.members[to].0) != source) {
            self.send(channels, to, (self.number - 1, true), decision.clone());
        }
    }

    fn decide(&mut self, channels: &mut Channels, decision: Tally, source: Option<Peer>) {
        let Some((id, ballot)) = self.undecided.pop_front() else { return };
        self.decided.push_back((id, ballot.conclude, decision.clone()));
        (self.number, self.decision, self.has_voted) = (self.number + 1, Some(decision), false);
        self.spread(channels, source);
    }

    /// This member's vote with those of all below it, once they are in.
    fn count(&self, votes: &Votes) -> Option<Tally> {
        let (_, ballot) = self.undecided.front().filter(|_| !self.has_voted)?;
        let mut tally = Tally { dead: self.position.view.clone(), ..ballot.vote.clone() };
        for &child in &self.position.children {
            let (number, vote) = votes.get(&self.electorate.members[child].0)?;
            (*number == self.number && vote.dead == tally.dead).then(|| tally.add(vote))?;
        }
        Some(tally)
    }

    fn advance(&mut self, votes: &Votes, Transfers { operations, channels }: &mut Transfers) {
        while let Some(tally) = self.count(votes) {
            match self.position.parent {
                Some(parent) => {
                    self.send(channels, parent, (self.number, false), tally);
                    self.has_voted = true;
                }
                None => self.decide(channels, tally, None),
            }
        }
        let is_known = |member: &usize| self.position.view.binary_search(member).is_ok();
        while self.decided.front().is_some_and(|(.., tally)| tally.dead.iter().all(is_known))
            && let Some((id, conclude, tally)) = self.decided.pop_front()
        {
            operations[id].set_output(conclude(&tally, &self.electorate, channels));
            operations.complete(id);
        }
    }
}

/// By communicator.
#[derive(Default)]
pub(in crate::engine) struct Agreements {
    series: HashMap<ContextId, Series>,
    /// These may come before this rank's first agreement.
    votes: HashMap<ContextId, Votes>,
}

impl Agreements {
    /// The operation `id` ends with the decision.
    pub(in crate::engine) fn begin(
        &mut self,
        (transfers, faults): (&mut Transfers, &Faults),
        (context, electorate): (ContextId, impl FnOnce() -> Electorate),
        (id, ballot): (OpId, Ballot),
    ) {
        let series = self.series.entry(context).or_insert_with(|| {
            let electorate = electorate();
            Series {
                position: Position::of(&electorate, faults),
                electorate,
                number: 0,
                decision: None,
                has_voted: false,
                undecided: VecDeque::new(),
                decided: VecDeque::new(),
            }
        });
        series.undecided.push_back((id, ballot));
        series.advance(self.votes.entry(context).or_default(), transfers);
    }

    /// `from` is not lost.
    pub(in crate::engine) fn hear(
        &mut self,
        transfers: &mut Transfers,
        from: Peer,
        (context, number, is_decision): (ContextId, u64, bool),
        tally: Tally,
    ) {
        let (votes, series) =
            (self.votes.entry(context).or_default(), self.series.get_mut(&context));
        match series {
            Some(series) if is_decision => {
                if number == series.number {
                    series.decide(&mut transfers.channels, tally, Some(from));
                }
                series.advance(votes, transfers);
            }
            _ if is_decision => {}
            series => {
                votes.insert(from, (number, tally));
                series.into_iter().for_each(|series| series.advance(votes, transfers));
            }
        }
    }

    /// Gives up those that wait for a member that is lost and not known to be dead, each with the cause.
    pub(in crate::engine) fn take_hopeless(
        &mut self,
        channels: &Channels,
        faults: &Faults,
    ) -> Vec<(OpId, Error)> {
        let mut hopeless = Vec::new();
        for (peer, error) in channels.losses().filter(|&(peer, _)| !faults.is_dead(peer)) {
            let has_it = |it: &&mut Series| it.electorate.members.iter().any(|it| it.0 == peer);
            for series in self.series.values_mut().filter(has_it) {
                let ids = series.undecided.drain(..).map(|it| it.0);
                let ids = ids.chain(series.decided.drain(..).map(|it| it.0));
                hopeless.extend(ids.map(|id| (id, error.clone())));
            }
        }
        hopeless
    }

    /// A peer has died.
    pub(in crate::engine) fn change_view(&mut self, transfers: &mut Transfers, faults: &Faults) {
        for (context, series) in &mut self.series {
            let position = Position::of(&series.electorate, faults);
            if position.view != series.position.view {
                (series.position, series.has_voted) = (position, false);
                series.spread(&mut transfers.channels, None);
                series.advance(self.votes.entry(*context).or_default(), transfers);
            }
        }
    }

    /// Gives up on all, and returns their operations.
    pub(in crate::engine) fn take_unfinished(&mut self) -> Vec<OpId> {
        let of = |(_, Series { undecided, decided, .. })| {
            undecided.into_iter().map(|(id, _)| id).chain(decided.into_iter().map(|(id, ..)| id))
        };
        self.series.drain().flat_map(of).collect()
    }
}
