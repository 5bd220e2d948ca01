//! Which host, or virtual node, each rank runs on. It needs to know nothing of the hosts' insides.

use std::collections::{BTreeMap, BTreeSet};

use crate::hosts::Host;
use crate::node_map::{RANKS_MAX, number_densely};

/// No kernel would start more, and refusing them early takes no memory.
const RANKS_PER_HOST_MAX: usize = 1 << 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    /// Exactly this many ranks go on a node before the next, or in turns.
    pub(crate) per_node: Option<usize>,
    /// Ranks are dealt to the nodes so many at a time, instead of filling each.
    pub(crate) turn: Option<usize>,
    /// The nodes' ranks are numbered so many at a time, instead of as they were dealt.
    pub(crate) numbering_turn: Option<usize>,
    /// The slots that a rank takes, if more than one.
    pub(crate) width: Option<usize>,
    pub(crate) oversubscribe: bool,
}

/// What one program asks for.
pub(crate) struct Demand {
    pub(crate) ranks: Option<usize>,
    /// Hosts of its own, instead of a share of the job's.
    pub(crate) hosts: Option<Vec<Host>>,
}

#[derive(Debug)]
pub(crate) struct Placement {
    pub(crate) ranks_of_app: Vec<usize>,
    pub(crate) node_of_rank: Vec<u32>,
    pub(crate) host_of_node: Vec<Host>,
    pub(crate) virtual_nodes: bool,
}

/// Hosts, and how many ranks each has been given.
pub(crate) struct Pool {
    hosts: Vec<Host>,
    given: Vec<usize>,
    /// Made by the first program, so that each costs only as much as its own ranks.
    room: Option<Room>,
}

/// What a pool can still take.
#[derive(Default)]
struct Room {
    /// By host: how many ranks it gets unasked, and how many at most.
    fair: Vec<usize>,
    most: Vec<usize>,
    /// The hosts below the first, and by how many ranks in all.
    unfilled: BTreeSet<usize>,
    fair_ranks: u128,
    /// The hosts below the second, each after its ranks beyond the first.
    emptiest_first: BTreeSet<(usize, usize)>,
}

impl Room {
    /// Counts `host` as having been `given` so many ranks, or with `is_counted` false undoes that.
    fn count(&mut self, host: usize, given: usize, is_counted: bool) {
        let (lack, excess) =
            (self.fair[host].saturating_sub(given), given.saturating_sub(self.fair[host]));
        if is_counted {
            self.fair_ranks += lack as u128;
            self.unfilled.extend((lack > 0).then_some(host));
            self.emptiest_first.extend((given < self.most[host]).then_some((excess, host)));
        } else {
            self.fair_ranks -= lack as u128;
            self.unfilled.remove(&host);
            self.emptiest_first.remove(&(excess, host));
        }
    }

    /// Deals `ranks` to the hosts in turns, as far as they are `fair`, and spreads what is left evenly
    /// over those that allow it.
    fn deal(&mut self, given: &mut [usize], ranks: usize, turn: usize) -> Vec<usize> {
        let mut taken = Vec::with_capacity(ranks);
        for is_fair in [true, false] {
            let hosts: Vec<usize> = match is_fair {
                true => self.unfilled.iter().copied().take(ranks).collect(),
                false => {
                    self.emptiest_first.iter().map(|it| it.1).take(ranks - taken.len()).collect()
                }
            };
            hosts.iter().for_each(|&host| self.count(host, given[host], false));
            let (turn, limits) = if is_fair { (turn, &self.fair) } else { (1, &self.most) };
            deal(given, (hosts.clone(), turn), limits, ranks, &mut taken);
            hosts.iter().for_each(|&host| self.count(host, given[host], true));
        }
        taken
    }
}

impl Pool {
    pub(crate) fn new(hosts: Vec<Host>, given: impl Fn(&Host) -> usize) -> Self {
        Self { given: hosts.iter().map(given).collect(), hosts, room: None }
    }

    /// How many ranks a host gets unasked.
    fn slots(&self, index: usize, rules: &Rules) -> usize {
        let host = &self.hosts[index];
        match (host.cpus, rules.width) {
            (Some(cpus), Some(width)) => host.slots.min(cpus / width),
            (None, Some(width)) if host.stated => host.slots / width,
            _ => host.slots,
        }
    }

    /// How many it takes at most, if its slots are stated.
    fn limit(&self, index: usize, rules: &Rules) -> usize {
        let by_cpus = self.hosts[index].cpus.map_or(0, |cpus| cpus / rules.width.unwrap_or(1));
        by_cpus.max(self.slots(index, rules))
    }

    fn measure(&self, rules: &Rules) -> Room {
        let most = |(index, host): (usize, &Host)| match host.stated && !rules.oversubscribe {
            true => self.limit(index, rules),
            false => host.slots_max.unwrap_or(if host.slots == 0 { 0 } else { usize::MAX }),
        };
        let fair = |index| rules.per_node.unwrap_or(self.slots(index, rules));
        let (fair, most) = (
            (0..self.hosts.len()).map(fair).collect(),
            self.hosts.iter().enumerate().map(most).collect(),
        );
        let mut room = Room { fair, most, ..Room::default() };
        self.given.iter().enumerate().for_each(|(host, &given)| room.count(host, given, true));
        room
    }

    /// The index of each rank's host. All calls have the same `rules`.
    fn take(&mut self, ranks: Option<usize>, rules: &Rules) -> Result<Vec<usize>, String> {
        let measured = self.room.take().unwrap_or_else(|| self.measure(rules));
        let left = self.room.insert(measured);
        let room = left.fair_ranks.try_into().unwrap_or(usize::MAX);
        let ranks = check_size(ranks.unwrap_or(room.max(1)), self.hosts.len())?;
        if let Some(per_node) = rules.per_node.filter(|_| ranks > room) {
            let hosts = self.hosts.len();
            return Err(format!(
                "{ranks} ranks do not fit: {hosts} hosts have room for {room}, at {per_node} a node"
            ));
        }

        let taken = left.deal(&mut self.given, ranks, rules.turn.unwrap_or(usize::MAX));

        let remedy = if rules.oversubscribe { "raise max_slots" } else { "add --oversubscribe" };
        let each = rules.width.map(|width| format!(" of {width} slots each")).unwrap_or_default();
        if taken.len() < ranks {
            let wanted = self.given.iter().sum::<usize>() + ranks - taken.len();
            let limit = |host: &Host| {
                host.slots_max.filter(|_| rules.oversubscribe).or(host.cpus).unwrap_or(host.slots)
            };
            let slots: usize = self.hosts.iter().map(limit).sum();
            return Err(format!("{wanted} ranks{each} exceed the hosts' {slots} slots: {remedy}"));
        }
        if let Some(&index) = taken.iter().find(|&&index| self.given[index] > left.most[index]) {
            let (given, Host { name, slots, cpus, .. }) = (self.given[index], &self.hosts[index]);
            let slots = cpus.unwrap_or(*slots);
            return Err(format!(
                "{given} ranks{each} exceed the {slots} slots of {name}: {remedy}"
            ));
        }
        match rules.numbering_turn.or(rules.turn.is_none().then_some(usize::MAX)) {
            Some(turn) => Ok(renumbered(&taken, turn)),
            None => Ok(taken),
        }
    }
}

/// Gives each of `hosts` a `turn` of ranks, round after round and up to its limit, until `ranks` are
/// taken.
fn deal(
    given: &mut [usize],
    (mut hosts, turn): (Vec<usize>, usize),
    limits: &[usize],
    ranks: usize,
    taken: &mut Vec<usize>,
) {
    while !hosts.is_empty() {
        hosts.retain(|&host| {
            let count = turn.min(ranks - taken.len()).min(limits[host].saturating_sub(given[host]));
            given[host] += count;
            taken.extend(std::iter::repeat_n(host, count));
            count > 0
        });
    }
}

/// As many ranks on each host, numbered a `turn` at a time.
fn renumbered(host_of_rank: &[usize], turn: usize) -> Vec<usize> {
    let (mut counts, mut taken) = (BTreeMap::<_, usize>::new(), Vec::new());
    host_of_rank.iter().for_each(|&host| *counts.entry(host).or_default() += 1);
    let (hosts, counts): (Vec<usize>, Vec<usize>) = counts.into_iter().unzip();
    let turns = ((0..hosts.len()).collect(), turn);
    deal(&mut vec![0; hosts.len()], turns, &counts, host_of_rank.len(), &mut taken);
    taken.into_iter().map(|index| hosts[index]).collect()
}

/// Programs without hosts of their own share `shared`, or else this machine with its `cpus`.
pub(crate) fn place(
    demands: Vec<Demand>,
    shared: Option<Pool>,
    rules: &Rules,
    cpus: impl Fn() -> usize,
) -> Result<Placement, String> {
    let this_machine = Host::bare("localhost");
    if shared.is_none() && demands.iter().all(|demand| demand.hosts.is_none()) {
        let fitting =
            || rules.per_node.unwrap_or_else(|| (cpus() / rules.width.unwrap_or(1)).max(1));
        let ranks_of_app: Vec<usize> =
            demands.iter().map(|demand| demand.ranks.unwrap_or_else(fitting)).collect();
        let size = check_size(ranks_of_app.iter().copied().fold(0, usize::saturating_add), 1)?;
        let per_node = rules.per_node.unwrap_or(size);
        let nodes = size.div_ceil(per_node);
        let by_node = rules.numbering_turn.or(rules.turn) == Some(1);
        let node = |rank: usize| if by_node { rank % nodes } else { rank / per_node } as u32;
        return Ok(Placement {
            ranks_of_app,
            node_of_rank: (0..size).map(node).collect(),
            host_of_node: vec![this_machine; nodes],
            virtual_nodes: nodes > 1,
        });
    }

    let mut shared = shared.unwrap_or_else(|| Pool::new(vec![this_machine], |_| 0));
    let (mut ranks_of_app, mut hosts, mut host_of_rank) =
        (Vec::new(), shared.hosts.clone(), Vec::new());
    for demand in demands {
        let mut own = demand.hosts.map(|hosts| Pool::new(hosts, |_| 0));
        let first = if own.is_some() { hosts.len() } else { 0 };
        let taken = own.as_mut().unwrap_or(&mut shared).take(demand.ranks, rules)?;
        ranks_of_app.push(taken.len());
        host_of_rank.extend(taken.iter().map(|index| first + index));
        hosts.extend(own.into_iter().flat_map(|own| own.hosts));
        check_size(host_of_rank.len(), hosts.len())?;
    }
    Ok(Placement::on(&hosts, &host_of_rank, ranks_of_app))
}

impl Placement {
    /// `hosts` may name a host several times.
    pub(crate) fn on(hosts: &[Host], host_of_rank: &[usize], ranks_of_app: Vec<usize>) -> Self {
        let identities = number_densely(hosts.iter().map(Host::identity));
        let node_of_rank = number_densely(host_of_rank.iter().map(|&host| identities[host]));
        let mut host_of_node = Vec::new();
        for (&node, &host) in node_of_rank.iter().zip(host_of_rank) {
            if node as usize == host_of_node.len() {
                host_of_node.push(hosts[host].clone());
            }
        }
        Self { ranks_of_app, node_of_rank, host_of_node, virtual_nodes: false }
    }
}

fn check_size(ranks: usize, hosts: usize) -> Result<usize, String> {
    if ranks > RANKS_MAX {
        return Err(format!("{ranks} ranks are more than the {RANKS_MAX} that a job can have"));
    }
    if ranks.div_ceil(hosts) > RANKS_PER_HOST_MAX {
        return Err(format!("{ranks} ranks are more than {RANKS_PER_HOST_MAX} for each host"));
    }
    Ok(ranks)
}
