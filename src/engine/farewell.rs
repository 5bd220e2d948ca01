//! What a rank sees to before it says that it has finished, so that once all have, every message
//! is with its receiver, to be missed there.

use super::Engine;
use super::frame::Frame;
use super::observation::{Need, Wait};
use super::operation::{OpId, Phase};
use super::runtime::Entered;
use crate::fabric::Peer;
use crate::{Error, Result};

impl Entered<'_> {
    /// Waits for the nonblocking collectives whose requests were dropped.
    pub(crate) fn finish_collectives(&mut self) -> Result<()> {
        let unfinished = self.protocol.operations.iter_unfinished();
        let running: Vec<OpId> =
            unfinished.filter(|(_, op)| op.phase == Phase::Running).map(|(id, _)| id).collect();
        running.into_iter().try_for_each(|id| {
            let describe = || Wait::all("shutdown", [Need::Operation(id)]);
            self.wait_for(describe, |engine| engine.is_done(id).then_some(()))
        })
    }

    /// Waits until all that was sent to the job's `size` ranks has reached them, or their memory.
    pub(crate) fn confirm_deliveries(&mut self, size: usize) -> Result<()> {
        let Engine { protocol, router, .. } = &mut **self;
        let may_be_under_way = |&peer: &Peer| {
            router.traffic().get(peer.index()).is_some_and(|flow| flow.sent > 0)
                || protocol.channels[peer.index()]
                    .as_ref()
                    .is_some_and(|channel| !channel.is_clear())
        };
        let peers = (0..size.min(protocol.channels.len())).map(Peer::new);
        let peers: Vec<Peer> = peers.filter(may_be_under_way).collect();
        for &peer in &peers {
            let channel = protocol.channel(peer);
            channel.awaits_pong = channel.lost.is_none();
            protocol.queue_control(peer, Frame::Ping);
        }
        peers.into_iter().try_for_each(|peer| {
            let describe = || Wait::all("shutdown", [Need::Peer(peer)]);
            self.wait_for(describe, |engine| {
                (!engine.protocol.channel(peer).awaits_pong).then_some(())
            })
        })
    }

    /// The first disagreement that failed a collective whose request had been dropped.
    pub(crate) fn unread_disagreement(&self) -> Option<Error> {
        self.protocol.unread_disagreement.clone()
    }
}
