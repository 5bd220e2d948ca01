//! The messages that a rank still holds once all ranks have finished.

use std::collections::BTreeMap;

use super::communicators::Communicators;
use crate::context::RankState;
use crate::engine::{Envelope, Key};
use crate::fabric::Peer;
use crate::p2p::round::calls::{describe_their_call, disagreement, is_collective};
use crate::{Error, Result};

const KINDS_SHOWN_MAX: usize = 5;

/// Fails for a collective's message, since its sender made a call that this rank did not. Warns of
/// the program's own.
pub(crate) fn audit_leftovers(rank_state: &RankState) -> Result<()> {
    while rank_state.runtime().progress() {}
    let engine = rank_state.runtime().enter();
    let unread = engine.unread_disagreement();
    let messages = engine.unexpected_messages();
    let messages: Vec<_> =
        messages.map(|message| (message.peer, message.envelope, message.bytes)).collect();
    drop(engine);
    unread.map_or(Ok(()), Err)?;
    if messages.is_empty() {
        return Ok(());
    }

    let communicators = Communicators::of(rank_state);
    let (collective, own): (Vec<_>, Vec<_>) =
        messages.into_iter().partition(|(_, envelope, _)| is_collective(envelope.key));
    if !own.is_empty() {
        eprint!("{}", warning(rank_state.job().rank, &own, &communicators));
    }
    let Some(&(peer, envelope, _)) = collective.first() else { return Ok(()) };
    Err(match communicators.get(envelope.key) {
        Some(context) => disagreement(context, envelope),
        None => Error::Collective {
            rank: rank_state.job().rank,
            ours: "no such call on a communicator since dropped (--check shows more)".into(),
            other: peer.index(),
            theirs: describe_their_call(envelope),
        },
    })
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
