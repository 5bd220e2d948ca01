//! The messages and receives that a rank still holds once all ranks have finished.

use std::collections::BTreeMap;

use super::communicators::Communicators;
use super::needs::name_site;
use crate::context::RankState;
use crate::engine::{ANY, Envelope, Key, Origin, Unmet};
use crate::fabric::Peer;
use crate::p2p::round::calls::{
    describe_their_call, differs_from_own_call, disagreement, is_collective, may_stay_open,
};
use crate::{Error, Result};

const KINDS_SHOWN_MAX: usize = 5;

/// Fails for a collective's message, since its sender made a call that this rank did not. Warns of
/// the program's own.
pub(crate) fn audit_leftovers(rank_state: &RankState) -> Result<()> {
    let engine = rank_state.runtime().enter();
    let unread = engine.unread_disagreement();
    let messages = engine.unexpected_messages();
    let messages: Vec<_> =
        messages.map(|message| (message.peer, message.envelope, message.bytes)).collect();
    drop(engine);
    unread.map_or(Ok(()), Err)?;
    if messages.is_empty() && !rank_state.is_checked() {
        return Ok(());
    }

    let (rank, communicators) = (rank_state.job().rank, Communicators::of(rank_state));
    if rank_state.is_checked() {
        warn_of_receives(rank_state, &communicators);
    }
    let (collective, own): (Vec<_>, Vec<_>) =
        messages.into_iter().partition(|(_, envelope, _)| is_collective(envelope.key));
    if !own.is_empty() {
        eprint!("{}", warning(rank, &own, &communicators));
    }
    let is_left_open = |&(_, envelope, _): &(Peer, Envelope, usize)| {
        let context = communicators.get(envelope.key);
        may_stay_open(envelope.key)
            && !context.is_some_and(|it| differs_from_own_call(it, envelope))
    };
    let (left_open, collective): (Vec<_>, Vec<_>) = collective.into_iter().partition(is_left_open);
    if let Some(&(peer, envelope, _)) = left_open.first() {
        let (sender, call) = (communicators.name_peer(peer), describe_their_call(envelope));
        eprintln!("rmpi: warning: rank {rank} finished with {sender}'s nonblocking {call} open");
    }
    let Some(&(peer, envelope, _)) = collective.first() else { return Ok(()) };
    Err(match communicators.get(envelope.key) {
        Some(context) => disagreement(context, envelope),
        None => Error::disagreement(
            rank,
            "no such call on a communicator since dropped (--check shows more)".into(),
            peer.index(),
            describe_their_call(envelope),
        ),
    })
}

/// Of those that never got a message.
fn warn_of_receives(rank_state: &RankState, communicators: &Communicators) {
    let operations = rank_state.runtime().observe().operations;
    let receives = operations.into_iter().filter_map(|(unmet, _)| match unmet {
        Unmet::Receive(Origin { site, key }, peer) if !is_collective(key) => {
            let sender = peer.map_or("any rank".into(), |peer| communicators.name_peer(peer));
            let tag = if key.tag == ANY { "any tag".into() } else { format!("tag {}", key.tag) };
            let (communicator, site) = (communicators.name(key), name_site(site));
            Some(format!("  irecv from {sender}, {tag}, on {communicator}, at {site}\n"))
        }
        _ => None,
    });
    let receives: Vec<_> = receives.collect();
    let (rank, count) = (rank_state.job().rank, receives.len());
    if count > 0 {
        let plural = if count == 1 { "" } else { "s" };
        let shown = receives[..count.min(KINDS_SHOWN_MAX)].concat();
        eprint!(
            "rmpi: warning: rank {rank} finished with {count} receive{plural} pending\n{shown}"
        );
    }
}

fn warning(
    rank: usize,
    messages: &[(Peer, Envelope, usize)],
    communicators: &Communicators,
) -> String {
    let counted = |count: usize| format!("{count} message{}", if count == 1 { "" } else { "s" });
    let mut kinds: BTreeMap<_, (Key, usize, usize)> = BTreeMap::new();
    for &(peer, Envelope { key, .. }, bytes) in messages {
        let (_, count, total_bytes) =
            kinds.entry((peer, key.context, key.tag)).or_insert((key, 0, 0));
        (*count, *total_bytes) = (*count + 1, total_bytes.saturating_add(bytes));
    }
    let mut text =
        format!("rmpi: warning: rank {rank} never received {}\n", counted(messages.len()));
    for (&(peer, ..), &(key, count, bytes)) in kinds.iter().take(KINDS_SHOWN_MAX) {
        let (sender, communicator) = (communicators.name_peer(peer), communicators.name(key));
        text += &format!(
            "  {} from {sender}, tag {}, on {communicator}: {bytes} bytes\n",
            counted(count),
            key.tag
        );
    }
    let rest: usize = kinds.values().skip(KINDS_SHOWN_MAX).map(|&(_, count, _)| count).sum();
    if rest > 0 {
        text += &format!("  and {rest} more\n");
    }
    text
}
