//! What a waiting rank can tell from the messages that it has not received.

use super::communicators::Communicators;
use crate::engine::{ANY, Envelope, Key, Unmet};
use crate::fabric::Peer;
use crate::p2p::round::calls::{differs_from_own_call, disagreement, is_collective};

/// A wait on very many requests is not searched through.
const NEEDS_TRIED_MAX: usize = 64;

/// The most telling hint of `rank`, which waits for `needs`.
pub(super) fn find(
    rank: usize,
    needs: impl Iterator<Item = Unmet>,
    messages: &[(Peer, Envelope)],
    communicators: &Communicators,
) -> Option<String> {
    let other_call = messages.iter().find_map(|&(_, envelope)| {
        let context = communicators.get(envelope.key).filter(|_| is_collective(envelope.key))?;
        differs_from_own_call(context, envelope)
            .then(|| disagreement(context, envelope).to_string())
    });
    other_call.or_else(|| {
        needs.take(NEEDS_TRIED_MAX).find_map(|unmet| match unmet {
            Unmet::Receive(origin, peer) if !is_collective(origin.key) => {
                near_miss(rank, (origin.key, peer), messages, communicators)
            }
            _ => None,
        })
    })
}

/// A message that the receive would match, but for one thing.
fn near_miss(
    rank: usize,
    (wanted, wanted_peer): (Key, Option<Peer>),
    messages: &[(Peer, Envelope)],
    communicators: &Communicators,
) -> Option<String> {
    let own = messages.iter().filter(|(_, envelope)| !is_collective(envelope.key));
    let misses = own.filter_map(|&(peer, Envelope { key, .. })| {
        let differences = [
            wanted.tag != ANY && wanted.tag != key.tag,
            wanted.context != key.context,
            wanted_peer.is_some_and(|wanted| wanted != peer),
        ];
        let which = differences.iter().position(|&differs| differs)?;
        (!differences[which + 1..].contains(&true)).then_some((which, peer, key))
    });
    let (which, peer, key) = misses.min_by_key(|&(which, ..)| which)?;
    let (sender, tag) = (communicators.name_peer(peer), key.tag);
    let pending = format!("rank {rank} has a pending message from {sender} with tag {tag}");
    Some(match which {
        0 => format!("{pending}, but waits for tag {}", wanted.tag),
        1 => format!(
            "{pending} on {}, but waits on {}",
            communicators.name(key),
            communicators.name(wanted)
        ),
        _ => format!("{pending}, but waits for {}", communicators.name_peer(wanted_peer?)),
    })
}
