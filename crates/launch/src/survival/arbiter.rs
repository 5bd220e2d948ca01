//! The launcher's record of deaths, revocations and repairs. It does no I/O, so a job of threads has one
//! too.
//!
//! A repair is a meeting with one place for each rank. The holder of a place who dies before the roster
//! is out is replaced. One who dies later is a dead member of the new communicator.

use std::collections::{HashMap, HashSet};

use super::{News, ProcessId, Request, Slot};
use crate::node_map::RANKS_MAX;

/// A program that cannot start would be tried for ever.
const REPLACEMENTS_PER_PLACE_MAX: usize = 4;

/// What the owner of an [`Arbiter`] has to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Tell every rank that watches.
    Tell(News),
    /// Start a job of one rank that runs the same program as one that has died.
    Replace {
        /// That one.
        dead: ProcessId,
        /// The new job's id.
        job: u64,
        /// Where the new rank is to arrive.
        slot: Slot,
    },
}

struct Place {
    holder: ProcessId,
    replacements: usize,
    /// Until the roster is out.
    address: Option<Vec<u8>>,
}

enum Meeting {
    Arriving { places: Vec<Place>, absent: usize },
    Admitting { holders: Vec<ProcessId>, awaited: HashSet<ProcessId> },
    Failed(String),
}

/// One for all jobs of a launcher.
#[derive(Default)]
pub struct Arbiter {
    /// The deaths and revocations, in order.
    history: Vec<News>,
    dead: HashMap<ProcessId, String>,
    revoked: HashSet<(u64, bool)>,
    meetings: HashMap<u64, Meeting>,
    orders: Vec<Order>,
}

impl Arbiter {
    /// What a rank that begins to watch has missed.
    pub fn history(&self) -> &[News] {
        &self.history
    }

    /// Whether [`bury`](Self::bury) has had it.
    pub fn is_dead(&self, process: ProcessId) -> bool {
        self.dead.contains_key(&process)
    }

    /// Those that have come of the calls so far.
    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.orders)
    }

    fn record(&mut self, news: News) {
        self.history.push(news.clone());
        self.orders.push(Order::Tell(news));
    }

    /// `process` acts no more.
    pub fn bury(&mut self, process: ProcessId, cause: &str) {
        if self.dead.insert(process, cause.into()).is_none() {
            self.record(News::Death { process, cause: cause.into() });
            for repair in Vec::from_iter(self.meetings.keys().copied()) {
                self.replace_the_dead(repair);
                self.excuse(repair, process);
            }
        }
    }

    /// Acts on the requests that are about communicators.
    pub fn hear(&mut self, request: Request) {
        match request {
            Request::Revoke { communicator, is_deep } => {
                if self.revoked.insert((communicator, is_deep)) {
                    self.record(News::Revocation { communicator, is_deep });
                }
            }
            Request::Arrive { slot, members, address } => {
                if !self.meetings.contains_key(&slot.repair) {
                    self.open(slot.repair, &members);
                }
                self.arrive(slot, address);
            }
            Request::Admit { slot } => {
                if let Some(Meeting::Admitting { holders, .. }) = self.meetings.get(&slot.repair)
                    && let Some(&holder) = holders.get(slot.rank)
                {
                    self.excuse(slot.repair, holder);
                }
            }
            Request::Watch | Request::Begin | Request::Suspect { .. } => {}
        }
    }

    fn open(&mut self, repair: u64, members: &[(ProcessId, usize)]) {
        let run = |&(first, count): &(ProcessId, usize)| {
            (first.rank..).take(count).map(move |rank| ProcessId { rank, ..first })
        };
        let place = |holder| Place { holder, replacements: 0, address: None };
        let places = Vec::from_iter(members.iter().flat_map(run).take(RANKS_MAX).map(place));
        self.meetings.insert(repair, Meeting::Arriving { absent: places.len(), places });
        self.replace_the_dead(repair);
    }

    fn replace_the_dead(&mut self, repair: u64) {
        let Some(Meeting::Arriving { places, absent }) = self.meetings.get_mut(&repair) else {
            return;
        };
        for (rank, place) in places.iter_mut().enumerate() {
            let Some(cause) = self.dead.get(&place.holder) else { continue };
            if place.replacements == REPLACEMENTS_PER_PLACE_MAX {
                let count = REPLACEMENTS_PER_PLACE_MAX;
                let error =
                    format!("{count} replacements for rank {rank} have died; the last: {cause}");
                return self.fail(repair, error);
            }
            let job = match crate::sys::random() {
                Ok(bytes) => u64::from_le_bytes(bytes),
                Err(error) => {
                    return self.fail(repair, format!("cannot draw random bytes: {error}"));
                }
            };
            let dead = std::mem::replace(&mut place.holder, ProcessId { job, rank: 0 });
            place.replacements += 1;
            *absent += usize::from(place.address.take().is_some());
            self.orders.push(Order::Replace { dead, job, slot: Slot { repair, rank } });
        }
    }

    fn fail(&mut self, repair: u64, error: String) {
        self.orders.push(Order::Tell(News::Repaired { repair, error: Some(error.clone()) }));
        self.meetings.insert(repair, Meeting::Failed(error));
    }

    fn arrive(&mut self, Slot { repair, rank }: Slot, address: Vec<u8>) {
        let (places, absent) = match self.meetings.get_mut(&repair) {
            Some(Meeting::Arriving { places, absent }) if rank < places.len() => (places, absent),
            Some(Meeting::Failed(error)) => {
                let error = error.clone();
                return self.fail(repair, error);
            }
            _ => return,
        };
        *absent -= usize::from(places[rank].address.replace(address).is_none());
        if *absent > 0 {
            return;
        }
        let replaced = (0..places.len()).filter(|&rank| places[rank].replacements > 0).collect();
        let addresses = places.iter_mut().filter_map(|place| place.address.take()).collect();
        let holders = Vec::from_iter(places.iter().map(|place| place.holder));
        self.orders.push(Order::Tell(News::Roster { repair, addresses, replaced }));
        let awaited = holders.iter().copied().collect();
        self.meetings.insert(repair, Meeting::Admitting { holders, awaited });
    }

    /// `process` has admitted the roster, or never will.
    fn excuse(&mut self, repair: u64, process: ProcessId) {
        if let Some(Meeting::Admitting { awaited, .. }) = self.meetings.get_mut(&repair)
            && awaited.remove(&process)
            && awaited.is_empty()
        {
            self.meetings.remove(&repair);
            self.orders.push(Order::Tell(News::Repaired { repair, error: None }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANKS: [ProcessId; 3] = [
        ProcessId { job: 1, rank: 0 },
        ProcessId { job: 1, rank: 1 },
        ProcessId { job: 1, rank: 2 },
    ];

    fn slot(rank: usize) -> Slot {
        Slot { repair: 7, rank }
    }

    fn arrive(arbiter: &mut Arbiter, rank: usize, address: u8) -> Vec<Order> {
        let members = ProcessId::runs(&RANKS);
        arbiter.hear(Request::Arrive { slot: slot(rank), members, address: vec![address] });
        arbiter.take_orders()
    }

    /// The process that the last order starts in the place of `rank`.
    #[track_caller]
    fn replacement(orders: &[Order], rank: usize) -> ProcessId {
        match orders.last() {
            Some(&Order::Replace { job, slot, .. }) if slot.rank == rank => {
                ProcessId { job, rank: 0 }
            }
            _ => panic!("{orders:?}"),
        }
    }

    #[test]
    fn whoever_dies_before_the_roster_is_replaced_and_whoever_dies_after_it_is_not_awaited() {
        let mut arbiter = Arbiter::default();
        arbiter.bury(RANKS[1], "killed");
        let first = replacement(&arrive(&mut arbiter, 0, 10), 1);
        arbiter.bury(RANKS[0], "killed");
        replacement(&arbiter.take_orders(), 0);
        assert_eq!([arrive(&mut arbiter, 1, 21), arrive(&mut arbiter, 2, 12)], [[], []]);
        let (addresses, replaced) = (vec![vec![20], vec![21], vec![12]], vec![0, 1]);
        let roster = Order::Tell(News::Roster { repair: 7, addresses, replaced });
        assert_eq!(arrive(&mut arbiter, 0, 20), [roster]);

        [0, 2].into_iter().for_each(|rank| arbiter.hear(Request::Admit { slot: slot(rank) }));
        assert_eq!(arbiter.take_orders(), []);
        arbiter.bury(first, "killed");
        let death = News::Death { process: first, cause: "killed".into() };
        let end = News::Repaired { repair: 7, error: None };
        assert_eq!(arbiter.take_orders(), [death, end].map(Order::Tell));
    }

    #[test]
    fn a_program_that_cannot_start_fails_the_repair_also_for_latecomers() {
        let mut arbiter = Arbiter::default();
        arbiter.bury(RANKS[1], "killed");
        let mut orders = arrive(&mut arbiter, 0, 0);
        for _ in 0..REPLACEMENTS_PER_PLACE_MAX {
            arbiter.bury(replacement(&orders, 1), "no such file");
            orders = arbiter.take_orders();
        }
        let error = Some("4 replacements for rank 1 have died; the last: no such file".into());
        let failure = Order::Tell(News::Repaired { repair: 7, error });
        assert_eq!(orders.last(), Some(&failure));
        assert_eq!(arrive(&mut arbiter, 2, 0), [failure]);
    }
}
