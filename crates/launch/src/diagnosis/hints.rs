//! Advice, where the cause of a wait is evident.

use std::collections::{BTreeSet, HashMap};

use super::picture::name_ranks;
use super::{Need, NeedKind, Snapshot};

/// Ranks that make one mistake alike would otherwise each give a hint.
const RANKS_HINTS_MAX: usize = 3;

type Ranks<'a> = [Option<&'a Snapshot>];

/// The hints for a report, the most useful first.
pub(super) fn gather(ranks: &Ranks<'_>, cycle: &[usize]) -> Vec<String> {
    let own = ranks.iter().flatten().flat_map(|rank| &rank.hints).take(RANKS_HINTS_MAX).cloned();
    let mut hints: Vec<String> = differing_collectives(ranks).into_iter().collect();
    if hints.is_empty() {
        hints.extend(own);
    }
    if hints.is_empty() {
        hints.extend(explain_cycle(ranks, cycle));
    }
    hints.extend(awaited_but_finished(ranks));
    let is_unconfirmed = |rank: &&Snapshot| rank.still && !rank.lifelines.is_empty();
    if ranks.iter().all(|rank| rank.is_some_and(|rank| rank.finished))
        && ranks.iter().flatten().any(is_unconfirmed)
    {
        hints.push("a fabric has lost or garbled the last frames of a rank".into());
    }
    if needs(ranks).any(|(rank, need)| {
        need.kind == NeedKind::Send && ranks[rank].is_some_and(|rank| rank.checked)
    }) {
        hints.push(
            "under --check a standard send waits for its receive, as a long one always does".into(),
        );
    }
    hints
}

/// Those of ranks that are held up by them.
fn needs<'a>(ranks: &'a Ranks<'_>) -> impl Iterator<Item = (usize, &'a Need)> {
    let waiting = ranks.iter().enumerate().filter_map(|(rank, snapshot)| {
        Some((rank, snapshot.filter(|snapshot| snapshot.still && !snapshot.finished)?))
    });
    waiting.flat_map(|(rank, snapshot)| snapshot.needs().map(move |need| (rank, need)))
}

fn differing_collectives(ranks: &Ranks<'_>) -> Option<String> {
    let mut first_seen = HashMap::new();
    needs(ranks).filter(|(_, need)| need.kind == NeedKind::Collective).find_map(|(rank, need)| {
        let (other, theirs) =
            *first_seen.entry((&need.communicator, need.number?)).or_insert((rank, &need.name));
        (*theirs != need.name).then(|| {
            format!(
                "ranks disagree on a collective call on {}: rank {other} is in {theirs}, but rank {rank} is in {}",
                need.communicator, need.name
            )
        })
    })
}

fn explain_cycle(ranks: &Ranks<'_>, cycle: &[usize]) -> Option<String> {
    let link = |at: usize| {
        let next = cycle[(at + 1) % cycle.len()];
        ranks[cycle[at]]?.needs().find(|need| need.ranks.contains(&next))
    };
    let links: Vec<&Need> = (0..cycle.len()).map(link).collect::<Option<_>>()?;
    let first = links.first()?;
    let all_are = |kind| links.iter().all(|need| need.kind == kind);
    if let [rank] = cycle {
        return Some(format!("rank {rank} waits for itself"));
    }
    if all_are(NeedKind::Send) {
        return Some(
            "each rank of the cycle waits in a send, so none reaches its receive: use sendrecv, \
             or bsend, or isend with the wait after the receive"
                .into(),
        );
    }
    if all_are(NeedKind::Receive) {
        return Some(
            "each rank of the cycle receives before it sends: use sendrecv or irecv, or let one \
             send first"
                .into(),
        );
    }
    if all_are(NeedKind::Lock) {
        return Some(
            "each rank of the cycle holds a lock that the one before it waits for: take locks in \
             one order, such as by rank"
                .into(),
        );
    }
    if let Some(at) = links.iter().position(|need| need.kind == NeedKind::Lock) {
        let next = (at + 1) % cycle.len();
        return Some(format!(
            "rank {} holds a lock through its {}, which cannot end before rank {} has had that lock",
            cycle[next], links[next].name, cycle[at]
        ));
    }
    if all_are(NeedKind::Collective) {
        let other = links.iter().find(|need| need.communicator != first.communicator)?;
        return Some(format!(
            "all ranks must make their collective calls on {} and on {} in the same order",
            first.communicator, other.communicator
        ));
    }
    // A rank in a collective waits for one that is in a send or a receive.
    (0..cycle.len()).find_map(|at| {
        let next = (at + 1) % cycle.len();
        let is_point_to_point = matches!(links[next].kind, NeedKind::Send | NeedKind::Receive);
        (links[at].kind == NeedKind::Collective && is_point_to_point).then(|| {
            format!(
                "rank {} is in {}, which rank {} cannot reach before its {} is done",
                cycle[at], links[at].name, cycle[next], links[next].name
            )
        })
    })
}

fn awaited_but_finished(ranks: &Ranks<'_>) -> Option<String> {
    let has_finished = |&rank: &usize| {
        ranks.get(rank).copied().flatten().is_some_and(|it| it.finished && it.is_dead != Some(true))
    };
    let (mut waiting, mut finished) = (BTreeSet::new(), BTreeSet::new());
    let mut any_rank_will_do = false;
    for (rank, need) in needs(ranks) {
        any_rank_will_do |= need.ranks.is_empty() && need.kind != NeedKind::HeldLock;
        for other in need.ranks.iter().copied().filter(has_finished) {
            waiting.insert(rank);
            finished.insert(other);
        }
    }
    if finished.is_empty() {
        let all: Vec<usize> = (0..ranks.len()).filter(has_finished).collect();
        return (any_rank_will_do && !all.is_empty())
            .then(|| format!("{} finished, and will send no more", name_ranks(all)));
    }
    let (finished, waiting) = (name_ranks(finished), name_ranks(waiting));
    Some(format!("{finished} finished without making the call that {waiting} would need"))
}
