//! Puts the locks of windows, held and awaited, into the terms of a snapshot.

use rmpi_launch::diagnosis::{Need, NeedKind, Wait};

use super::communicators::Communicators;
use super::needs::name_site;
use crate::engine::Exclusion;
use crate::engine::{ANY, Key};
use crate::fabric::Peer;
use crate::p2p::Site;
use crate::rma::HeldLock;

impl Communicators {
    fn describe_lock(
        &self,
        kind: NeedKind,
        (peers, ids): (&[Peer], &[crate::engine::ContextId]),
        (target, exclusion): (usize, Exclusion),
        site: Option<Site>,
    ) -> Need {
        let lock = if exclusion == Exclusion::Shared { "a shared" } else { "the exclusive" };
        Need {
            kind,
            name: format!("{lock} lock on {}'s part", self.name_peer(peers[target])),
            ranks: Vec::new(),
            number: Some(target as u32),
            communicator: self.name_intra("window", peers, ids),
            site: site.map(name_site).unwrap_or_default(),
        }
    }

    pub(super) fn describe_awaited_lock(
        &self,
        window: u64,
        lock: (usize, Exclusion),
        site: Option<Site>,
    ) -> Wait {
        let members = self
            .get(Key {
                context: crate::engine::ContextId::from_bits(window),
                source: ANY,
                tag: ANY,
            })
            .map(|it| it.local());
        let need = members.map(|group| {
            self.describe_lock(NeedKind::Lock, (group.peers(), group.ids()), lock, site)
        });
        Wait { lead: "waiting for".into(), needs: need.into_iter().collect(), more: 0 }
    }

    /// All of them, since only the whole job can tell which ones others wait for.
    pub(super) fn describe_held_locks(&self, locks: &[HeldLock]) -> Option<Wait> {
        let describe = |HeldLock { members, target, exclusion, site }: &HeldLock| {
            let window = (&members.peers[..], bytemuck::cast_slice(&members.ids));
            self.describe_lock(NeedKind::HeldLock, window, (*target, *exclusion), Some(site))
        };
        let needs: Vec<_> = locks.iter().map(describe).collect();
        (!needs.is_empty()).then(|| Wait { lead: "holding".into(), needs, more: 0 })
    }
}
