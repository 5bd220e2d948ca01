//! Which host, or virtual node, each rank runs on. It needs to know nothing of the hosts' insides.

use crate::hosts::Host;
use crate::node_map::{RANKS_MAX, number_densely};

#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    /// Exactly this many ranks go on a node before the next, or in turn with `by_node`.
    pub(crate) per_node: Option<usize>,
    /// Ranks are dealt to the nodes in turn, instead of filling each.
    pub(crate) by_node: bool,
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
}

impl Pool {
    pub(crate) fn new(hosts: Vec<Host>, given: impl Fn(&Host) -> usize) -> Self {
        Self { given: hosts.iter().map(given).collect(), hosts }
    }

    fn slots(&self, index: usize, rules: &Rules) -> usize {
        let host = &self.hosts[index];
        if host.stated { host.slots / rules.width.unwrap_or(1) } else { host.slots }
    }

    /// The index of each rank's host.
    fn take(&mut self, ranks: Option<usize>, rules: &Rules) -> Result<Vec<usize>, String> {
        let all = 0..self.hosts.len();
        let fair: Vec<usize> =
            all.clone().map(|index| rules.per_node.unwrap_or(self.slots(index, rules))).collect();
        let room = all.clone().map(|index| fair[index].saturating_sub(self.given[index]));
        let room = room.fold(0, usize::saturating_add);
        let ranks = check_size(ranks.unwrap_or(room.max(1)))?;
        if let Some(per_node) = rules.per_node.filter(|_| ranks > room) {
            let hosts = self.hosts.len();
            return Err(format!(
                "{ranks} ranks do not fit: {hosts} hosts have room for {room}, at {per_node} a node"
            ));
        }

        let mut taken = Vec::with_capacity(ranks);
        if rules.by_node {
            self.deal(all.clone().collect(), &fair, ranks, &mut taken);
        } else {
            all.clone().for_each(|index| self.deal(vec![index], &fair, ranks, &mut taken));
        }
        // What is left is spread evenly, over the hosts that allow it.
        let most: Vec<usize> = (all.clone())
            .map(|index| match &self.hosts[index] {
                host if host.stated && !rules.oversubscribe => self.slots(index, rules),
                host => host.slots_max.unwrap_or(if host.slots == 0 { 0 } else { usize::MAX }),
            })
            .collect();
        let mut emptiest_first: Vec<usize> = all.clone().collect();
        emptiest_first.sort_by_key(|&index| self.given[index].saturating_sub(fair[index]));
        self.deal(emptiest_first, &most, ranks, &mut taken);

        let remedy = if rules.oversubscribe { "raise max_slots" } else { "add --oversubscribe" };
        let each = rules.width.map(|width| format!(" of {width} slots each")).unwrap_or_default();
        if taken.len() < ranks {
            let wanted = self.given.iter().sum::<usize>() + ranks - taken.len();
            let limit =
                |host: &Host| host.slots_max.filter(|_| rules.oversubscribe).unwrap_or(host.slots);
            let slots: usize = self.hosts.iter().map(limit).sum();
            return Err(format!("{wanted} ranks{each} exceed the hosts' {slots} slots: {remedy}"));
        }
        if let Some(&index) = taken.iter().find(|&&index| self.given[index] > most[index]) {
            let (given, Host { name, slots, .. }) = (self.given[index], &self.hosts[index]);
            return Err(format!(
                "{given} ranks{each} exceed the {slots} slots of {name}: {remedy}"
            ));
        }
        if !rules.by_node {
            taken.sort_unstable();
        }
        Ok(taken)
    }

    /// Gives each of `turns` a rank in turn, up to its limit, until `ranks` are taken.
    fn deal(
        &mut self,
        mut turns: Vec<usize>,
        limits: &[usize],
        ranks: usize,
        taken: &mut Vec<usize>,
    ) {
        while !turns.is_empty() {
            turns.retain(|&index| {
                let accepts = taken.len() < ranks && self.given[index] < limits[index];
                if accepts {
                    self.given[index] += 1;
                    taken.push(index);
                }
                accepts
            });
        }
    }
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
        let size = check_size(ranks_of_app.iter().copied().fold(0, usize::saturating_add))?;
        let per_node = rules.per_node.unwrap_or(size);
        let nodes = size.div_ceil(per_node);
        let node = |rank: usize| if rules.by_node { rank % nodes } else { rank / per_node } as u32;
        return Ok(Placement {
            ranks_of_app,
            node_of_rank: (0..size).map(node).collect(),
            host_of_node: vec![this_machine; nodes],
            virtual_nodes: nodes > 1,
        });
    }

    let mut shared = shared.unwrap_or_else(|| Pool::new(vec![this_machine], |_| 0));
    let (mut ranks_of_app, mut hosts, mut host_of_rank) = (Vec::new(), Vec::new(), Vec::new());
    for demand in demands {
        let mut own = demand.hosts.map(|hosts| Pool::new(hosts, |_| 0));
        let pool = own.as_mut().unwrap_or(&mut shared);
        let taken = pool.take(demand.ranks, rules)?;
        ranks_of_app.push(taken.len());
        host_of_rank.extend(taken.iter().map(|index| hosts.len() + index));
        hosts.extend_from_slice(&pool.hosts);
    }
    check_size(host_of_rank.len())?;
    let identities = number_densely(hosts.iter().map(Host::identity));
    let node_of_rank = number_densely(host_of_rank.iter().map(|&host| identities[host]));
    let mut host_of_node = Vec::new();
    for (&node, &host) in node_of_rank.iter().zip(&host_of_rank) {
        if node as usize == host_of_node.len() {
            host_of_node.push(hosts[host].clone());
        }
    }
    Ok(Placement { ranks_of_app, node_of_rank, host_of_node, virtual_nodes: false })
}

fn check_size(ranks: usize) -> Result<usize, String> {
    if ranks > RANKS_MAX {
        return Err(format!("{ranks} ranks are more than the {RANKS_MAX} that a job can have"));
    }
    Ok(ranks)
}
