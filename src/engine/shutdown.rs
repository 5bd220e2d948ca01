//! What a rank sees to before it says that it has finished, so that once all have, every message
//! is with its receiver, which reports those that nobody received.

use super::matching::Key;
use super::need::{Need, Wait};
use super::operation::{OpId, Phase};
use super::runtime::Entered;
use crate::fabric::Peer;
use crate::{Error, Result};

impl Entered<'_> {
    /// Waits for the nonblocking collectives whose requests were dropped, but for those `left`.
    pub(crate) fn finish_collectives(&mut self, left: fn(Key) -> bool) -> Result<()> {
        let unfinished = self.protocol.operations().unfinished();
        let unfinished = unfinished.filter(|(_, op)| !left(op.origin().key));
        let running: Vec<OpId> =
            unfinished.filter(|(_, op)| op.phase() == Phase::Running).map(|(id, _)| id).collect();
        running.into_iter().try_for_each(|id| {
            let describe = || Wait::all("shutdown", [Need::Operation(id)]);
            self.wait_for(describe, |engine| engine.is_done(id).then_some(()))
        })
    }

    /// Waits until all that was sent to the job's `size` ranks has reached them, or their memory.
    pub(crate) fn confirm_deliveries(&mut self, size: usize) -> Result<()> {
        let traffic = self.router.traffic();
        let channels = &mut self.protocol.transfers_mut().channels;
        let may_be_under_way = |&peer: &Peer| {
            let has_sent = traffic.get(peer.index()).is_some_and(|flow| flow.sent > 0);
            channels.get(peer).is_some_and(|channel| has_sent || !channel.is_clear())
        };
        let peers: Vec<Peer> = (0..size).map(Peer::new).filter(may_be_under_way).collect();
        peers.iter().for_each(|&peer| channels.ping(peer));
        peers.into_iter().try_for_each(|peer| {
            let describe = || Wait::all("shutdown", [Need::Peer(peer)]);
            self.wait_for(describe, |engine| {
                engine
                    .protocol
                    .channels()
                    .get(peer)
                    .is_none_or(|channel| !channel.awaits_pong())
                    .then_some(())
            })
        })
    }

    /// The first disagreement that failed a collective whose request had been dropped.
    pub(crate) fn unread_disagreement(&self) -> Option<Error> {
        self.protocol.operations().unread_disagreement().cloned()
    }
}
