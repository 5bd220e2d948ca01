//! Puts a survey into words: the cycle first, like ranks on one line, then the hints.

use std::collections::{BTreeSet, HashMap};

use super::{Need, NeedKind, Snapshot, Wait, cycle, hints, locks};

const GROUPS_MAX: usize = 24;
const CYCLE_RANKS_MAX: usize = 8;
const RANGES_MAX: usize = 12;
/// Fewer ranks read better one by one than as "rank r+1".
const SHIFTED_RANKS_MIN: usize = 3;
/// Joins the things that one rank does.
const AND: &str = "\n    and ";

/// Ranks in words, such as `rank 3` or `ranks 0-2, 5`, in the order given.
pub fn name_ranks(ranks: impl IntoIterator<Item = usize>) -> String {
    let mut ranges: Vec<(usize, usize)> = Vec::new();
    for rank in ranks {
        match ranges.last_mut() {
            Some((_, last)) if rank.checked_sub(1) == Some(*last) => *last = rank,
            _ => ranges.push((rank, rank)),
        }
    }
    let count = |ranges: &[(usize, usize)]| -> usize {
        ranges.iter().map(|(first, last)| last - first + 1).sum()
    };
    let (shown, rest) = ranges.split_at(ranges.len().min(RANGES_MAX));
    let name = |&(first, last): &(usize, usize)| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    let list = shown.iter().map(name).collect::<Vec<_>>().join(", ");
    match (count(shown), count(rest)) {
        (0, _) => "any rank".into(),
        (1, _) => format!("rank {list}"),
        (_, 0) => format!("ranks {list}"),
        (_, more) => format!("ranks {list} and {more} more"),
    }
}

/// `ranks` has `None` for one that did not answer.
pub(super) fn draw(headline: &str, ranks: &[Option<&Snapshot>]) -> String {
    let ranks = locks::name_holders(ranks);
    let ranks = &Vec::from_iter(ranks.iter().map(Option::as_ref));
    let cycle = cycle::find(ranks);
    let mut lines = vec![headline.to_owned()];
    if !cycle.is_empty() {
        lines.push(name_cycle(&cycle));
    }
    let groups = fold(ranks, &cycle);
    let (shown, rest) = groups.split_at(groups.len().min(GROUPS_MAX));
    lines.extend(shown.iter().map(|group| group.line(ranks)));
    if !rest.is_empty() {
        let rest: BTreeSet<usize> = rest.iter().flat_map(|group| group.members.clone()).collect();
        lines.push(format!("not shown: {}", name_ranks(rest)));
    }
    lines.extend(hints::gather(ranks, &cycle).iter().map(|hint| format!("hint: {hint}")));
    lines.join("\n  ")
}

fn name_cycle(cycle: &[usize]) -> String {
    let mut steps: Vec<String> = cycle.iter().chain(&cycle[..1]).map(usize::to_string).collect();
    if cycle.len() > CYCLE_RANKS_MAX {
        steps.splice(CYCLE_RANKS_MAX / 2..cycle.len() - 1, ["...".to_owned()]);
    }
    format!("cycle: rank {}", steps.join(" -> "))
}

/// Ranks that do the same.
struct Group {
    members: Vec<usize>,
    /// Their peers are alike in their distance, not in their number.
    is_shifted: bool,
}

fn name_peers(need: &Need, shifted_from: Option<usize>, size: usize) -> String {
    match (&need.ranks[..], shifted_from) {
        (&[peer], Some(rank)) if peer < size => match (peer + size - rank) % size {
            0 => "itself".into(),
            ahead if ahead <= size / 2 => format!("rank r+{ahead}"),
            ahead => format!("rank r-{}", size - ahead),
        },
        (peers, _) => name_ranks(peers.iter().copied()),
    }
}

fn fold(ranks: &[Option<&Snapshot>], cycle: &[usize]) -> Vec<Group> {
    // Whom a collective's member waits for depends on the algorithm, so it parts no ranks. Nor do
    // threads outside rmpi, which come and go.
    let likeness = |rank: usize, is_shifted: bool| {
        describe(ranks[rank], &mut |need| match need.kind {
            NeedKind::Collective => String::new(),
            _ => name_peers(need, is_shifted.then_some(rank), ranks.len()),
        })
    };
    let likenesses: Vec<[String; 2]> =
        (0..ranks.len()).map(|rank| [likeness(rank, false), likeness(rank, true)]).collect();
    let mut counts: HashMap<(usize, &str), usize> = HashMap::new();
    for (way, likeness) in likenesses.iter().flat_map(|both| both.iter().enumerate()) {
        *counts.entry((way, likeness)).or_default() += 1;
    }

    let (mut groups, mut places) = (Vec::<Group>::new(), HashMap::new());
    let mut is_placed = vec![false; ranks.len()];
    for rank in cycle.iter().copied().chain(0..ranks.len()) {
        if std::mem::replace(&mut is_placed[rank], true) {
            continue;
        }
        let [plain, shifted] = [0, 1].map(|way| counts[&(way, &*likenesses[rank][way])]);
        let is_shifted = shifted > plain && shifted >= SHIFTED_RANKS_MIN;
        let likeness = &likenesses[rank][usize::from(is_shifted)];
        let place = *places.entry(likeness).or_insert_with(|| {
            groups.push(Group { members: Vec::new(), is_shifted });
            groups.len() - 1
        });
        groups[place].members.push(rank);
    }
    groups.iter_mut().for_each(|group| group.members.sort_unstable());
    groups
}

impl Group {
    fn line(&self, ranks: &[Option<&Snapshot>]) -> String {
        let (first, mut needs_seen) = (self.members[0], 0..);
        let shifted_from = (self.is_shifted && self.members.len() > 1).then_some(first);
        let text = describe(ranks[first], &mut |need| match (need.kind, needs_seen.next()) {
            (NeedKind::Collective, Some(index)) => name_ranks(self.awaited(ranks, index)),
            _ => name_peers(need, shifted_from, ranks.len()),
        });
        let parts = [Some(text).filter(|text| !text.is_empty()), self.other_threads(ranks)];
        let text = Vec::from_iter(parts.into_iter().flatten()).join(AND);
        format!("{}: {text}", name_ranks(self.members.iter().copied()))
    }

    fn other_threads(&self, ranks: &[Option<&Snapshot>]) -> Option<String> {
        let count = |&rank: &usize| {
            ranks[rank].filter(|rank| !rank.finished).map_or(0, |rank| rank.other_threads)
        };
        let first = count(&self.members[0]);
        if self.members.iter().any(|rank| count(rank) != first) {
            let owners = self.members.iter().copied().filter(|rank| count(rank) > 0);
            return Some(format!("threads outside rmpi in {}", name_ranks(owners)));
        }
        let plural = if first == 1 { "" } else { "s" };
        (first > 0).then(|| format!("{first} thread{plural} outside rmpi"))
    }

    /// Whom the members wait for in their need number `index`: those outside the group, if any are.
    fn awaited(&self, ranks: &[Option<&Snapshot>], index: usize) -> Vec<usize> {
        let needs = self.members.iter().filter_map(|&rank| ranks[rank]?.needs().nth(index));
        let all: BTreeSet<usize> = needs.flat_map(|need| need.ranks.clone()).collect();
        let (inside, outside): (Vec<usize>, Vec<usize>) =
            all.into_iter().partition(|rank| self.members.binary_search(rank).is_ok());
        if outside.is_empty() { inside } else { outside }
    }
}

/// `peers` is called once for each need, in order.
fn describe(rank: Option<&Snapshot>, peers: &mut dyn FnMut(&Need) -> String) -> String {
    let Some(rank) = rank else {
        return "no answer: stopped, cut off, or not running rmpi yet".into();
    };
    let mut parts: Vec<String> = rank.waits.iter().map(|wait| describe_wait(wait, peers)).collect();
    if rank.finished {
        parts.insert(0, if rank.is_dead == Some(true) { "dead" } else { "finished" }.into());
    }
    parts.join(AND)
}

fn describe_wait(wait: &Wait, peers: &mut dyn FnMut(&Need) -> String) -> String {
    let mut needs: Vec<String> =
        wait.needs.iter().map(|need| describe_need(need, &peers(need))).collect();
    if wait.more > 0 {
        needs.push(format!("{} more", wait.more));
    }
    match &needs[..] {
        [] => wait.lead.clone(),
        [only] => format!("{} {only}", wait.lead).trim_start().to_owned(),
        several => format!("{}\n      {}", wait.lead, several.join("\n      ")),
    }
}

fn describe_need(need: &Need, peers: &str) -> String {
    let Need { name, communicator, site, .. } = need;
    let tag = need.number.map_or("any tag".into(), |tag| format!("tag {tag}"));
    let call = need.number.map_or(String::new(), |number| format!(" call {number}"));
    let text = match need.kind {
        NeedKind::Send => format!("{name} to {peers}, {tag}, on {communicator}"),
        NeedKind::Receive => format!("{name} from {peers}, {tag}, on {communicator}"),
        NeedKind::Collective => format!("{name},{call} on {communicator}, waiting for {peers}"),
        NeedKind::Lock if !need.ranks.is_empty() => {
            format!("{name} of {communicator}, which is held by {peers}")
        }
        NeedKind::Lock | NeedKind::HeldLock => format!("{name} of {communicator}"),
        NeedKind::Other if need.ranks.is_empty() => name.clone(),
        NeedKind::Other => format!("{name}, waiting for {peers}"),
    };
    if site.is_empty() { text } else { format!("{text}, at {site}") }
}
