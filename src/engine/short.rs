//! Short messages within a node, sent and received with no operation in the table.
//!
//! The general way takes longer than such a message's journey between two cores. Each function here
//! declines unless it would do just what the general way does.

use super::Engine;
use super::channel::credit_cost;
use super::frame::{Envelope, Frame, SHORT_HEADER_BYTES};
use super::inbound::Inbound;
use super::matching::Key;
use super::send::{Mode, Send};
use crate::data::{ElementType, copy_bytes};
use crate::fabric::Peer;
use crate::fabric::router::RecordInbox;

/// A longer message may come in several records, and gains too little to matter.
const RECEIVED_BYTES_MAX: usize = 4 << 10;
/// About a microsecond, in which nothing else moves.
const LOOKS_MAX: usize = 40;

impl Engine {
    /// Sends `payload` if shared memory takes it at once, as one record.
    #[inline(always)]
    pub(crate) fn try_send_short(&mut self, send: &Send, payload: &[u8]) -> bool {
        let Some(Some(channel)) = self.protocol.channels.get_mut(send.peer.index()) else {
            return false;
        };
        let cost = credit_cost(payload.len()) | self.protocol.recording_mask;
        if send.mode == Mode::Synchronous || cost > channel.credit || !channel.is_clear() {
            return false;
        }
        let Some((shm, index)) = self.router.shm_to(send.peer) else { return false };
        let header = Frame::Eager { envelope: send.envelope, bytes: payload.len() }.encode();
        let is_sent = shm.write_whole(index, &header.as_bytes()[..SHORT_HEADER_BYTES], payload);
        if is_sent {
            channel.credit -= cost;
        }
        is_sent
    }

    /// Receives the next message from `peer` into `buffer`, if it comes soon and fits `pattern`, and
    /// the engine has nothing else to do. Returns its envelope and length.
    #[inline(always)]
    pub(crate) fn try_receive_short(
        &mut self,
        peer: Peer,
        pattern: Key,
        element: ElementType,
        buffer: &mut [u8],
    ) -> Option<(Envelope, usize)> {
        if buffer.len() | self.protocol.recording_mask > RECEIVED_BYTES_MAX
            || self.has_work()
            || !self.protocol.unexpected.is_empty()
        {
            return None;
        }
        let channel = self.protocol.channels.get(peer.index())?.as_deref()?;
        if !matches!(channel.inbound, Inbound::BetweenFrames) || channel.lost.is_some() {
            return None;
        }
        let looks = if self.attendance.pacing.is_crowded() { 1 } else { LOOKS_MAX };
        let ((shm, index), protocol) = (self.router.shm_to(peer)?, &mut self.protocol);
        let mut received = None;
        shm.read_from(
            index,
            looks,
            buffer.len(),
            #[inline(always)]
            |head, piece| match Frame::whole_eager(head, piece) {
                Some((envelope, payload))
                    if pattern.admits(envelope.key)
                        && envelope.element == element
                        && payload.len() <= buffer.len() =>
                {
                    copy_bytes(&mut buffer[..payload.len()], payload);
                    protocol.consumed_eager(peer, payload.len());
                    received = Some((envelope, payload.len()));
                }
                _ => keep_record(protocol, peer, head, piece),
            },
        );
        if !self.protocol.backlogged.is_empty() {
            self.protocol.flush(&mut self.router);
        }
        received
    }
}

#[inline(never)]
fn keep_record(inbox: &mut impl RecordInbox, peer: Peer, head: &[u8], piece: &[u8]) {
    inbox.deliver_record(peer, head, piece);
}
