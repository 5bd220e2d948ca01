//! From the context in a message's key back to its communicator.

use std::collections::HashMap;
use std::sync::Arc;

use rmpi_launch::diagnosis::name_ranks;

use crate::context::{Context, RankState};
use crate::engine::ContextId;
use crate::engine::Key;
use crate::fabric::Peer;

/// One rank's live communicators.
pub(super) struct Communicators {
    by_id: HashMap<ContextId, Arc<Context>>,
    job_size: usize,
    has_had_foreign_peers: bool,
}

impl Communicators {
    pub(super) fn of(rank_state: &RankState) -> Self {
        let by_id =
            rank_state.contexts().into_iter().map(|context| (context.id(), context)).collect();
        Self {
            by_id,
            job_size: rank_state.job().size,
            has_had_foreign_peers: rank_state.directory().has_had_foreign_peers(),
        }
    }

    pub(super) fn get(&self, key: Key) -> Option<&Context> {
        self.by_id.get(&key.context.communicator()).map(Arc::as_ref)
    }

    /// As [`get`](Self::get), or else the communicator whose id was marked to make this one.
    fn parent(&self, key: Key) -> Option<&Context> {
        self.by_id.get(&key.context.unmarked()).map(Arc::as_ref)
    }

    /// Its rank in the world, unless it belongs to another job.
    pub(super) fn world_rank(&self, peer: Peer) -> Option<usize> {
        Some(peer.index()).filter(|&rank| rank < self.job_size)
    }

    pub(super) fn name_peer(&self, peer: Peer) -> String {
        self.world_rank(peer).map_or("another job".into(), |rank| format!("rank {rank}"))
    }

    /// Whether a process of another job could send on it.
    pub(super) fn spans_jobs(&self, key: Key) -> bool {
        let has_stranger = |context: &Context| {
            let mut peers =
                context.local().peers().iter().chain(context.addressed().peers().iter());
            peers.any(|&peer| self.world_rank(peer).is_none())
        };
        self.parent(key).map_or(self.has_had_foreign_peers, has_stranger)
    }

    /// The same on all its members. Its number counts those that its first member has made.
    pub(super) fn name(&self, key: Key) -> String {
        let context = match (key.context.unmarked(), self.parent(key)) {
            (ContextId::WORLD, _) => return "world".into(),
            (ContextId::SELF, _) => return "self".into(),
            (_, None) => return "a communicator that is not alive here".into(),
            (_, Some(context)) => context,
        };
        if let Some(name) = context.name() {
            return format!("{name:?}");
        }
        let Some(remote) = context.remote() else {
            return self.name_intra(context.noun(), context.local().peers(), context.local().ids());
        };
        let mut groups = [context.local(), remote];
        groups.sort_by_key(|group| group.peers()[0]);
        let [first, second] = groups.map(|group| self.name_group(group.peers()));
        format!("intercommunicator {} ({first} with {second})", groups[0].ids()[0].number())
    }

    pub(super) fn name_intra(&self, noun: &str, peers: &[Peer], ids: &[ContextId]) -> String {
        format!("{noun} {} ({})", ids[0].number(), self.name_group(peers))
    }

    fn name_group(&self, peers: &[Peer]) -> String {
        let ranks: Vec<_> = peers.iter().filter_map(|&peer| self.world_rank(peer)).collect();
        match ranks.len() {
            0 => "another job".into(),
            own if own < peers.len() => format!("{} and another job", name_ranks(ranks)),
            _ => name_ranks(ranks),
        }
    }
}
