//! Short messages, sent and received with no operation in the table, where the transport is quick.
//!
//! The general way takes longer than such a message's journey between two cores. Each function here
//! declines unless it would do just what the general way does.

use super::frame::{Frame, SHORT_HEADER_BYTES};
use super::matching::{Envelope, Key};
use super::protocol::Protocol;
use super::send::{Mode, Send};
use crate::data::{ElementType, copy_bytes};
use crate::fabric::router::Router;
use crate::fabric::{Peer, Receiver};

/// A longer message may come in several records, and gains too little to matter.
const RECEIVED_BYTES_MAX: usize = 4 << 10;
/// About a microsecond, in which nothing else moves.
const LOOKS_MAX: usize = 40;

/// Sends `payload` if the transport takes it inline.
#[inline(always)]
pub(super) fn send(
    protocol: &mut Protocol,
    router: &mut Router,
    send: &Send,
    payload: &[u8],
) -> bool {
    let channel = protocol.transfers_mut().channels.to(send.peer);
    if send.mode == Mode::Synchronous
        || !channel.has_credit_for(payload.len())
        || !channel.is_clear()
    {
        return false;
    }
    let header = Frame::Eager { envelope: send.envelope, bytes: payload.len() }.encode();
    let is_sent = router.send_inline(send.peer, &header.as_bytes()[..SHORT_HEADER_BYTES], payload);
    if is_sent {
        channel.spend_credit(payload.len());
    }
    is_sent
}

pub(super) struct Wanted {
    pub(super) peer: Peer,
    pub(super) pattern: Key,
    pub(super) element: ElementType,
    pub(super) may_spin: bool,
}

/// Receives the peer's next message into `buffer`, if it comes soon and is the one wanted.
#[inline(always)]
pub(super) fn receive(
    protocol: &mut Protocol,
    router: &mut Router,
    Wanted { peer, pattern, element, may_spin }: Wanted,
    buffer: &mut [u8],
) -> Option<(Envelope, usize)> {
    if buffer.len() > RECEIVED_BYTES_MAX
        || protocol.operations().has_unfinished()
        || protocol.channels().has_backlog()
        || !protocol.unexpected().is_empty()
        || !protocol.expects_frame(peer)
    {
        return None;
    }
    let mut received = None;
    router.poll_peer(
        peer,
        if may_spin { LOOKS_MAX } else { 1 },
        buffer.len(),
        #[inline(always)]
        |head, piece| match Frame::whole_eager(head, piece) {
            Some((envelope, payload))
                if pattern.admits(envelope.key)
                    && envelope.element == element
                    && payload.len() <= buffer.len() =>
            {
                copy_bytes(&mut buffer[..payload.len()], payload);
                protocol.transfers_mut().channels.consumed_eager(peer, payload.len());
                received = Some((envelope, payload.len()));
            }
            _ => keep_record(protocol, peer, head, piece),
        },
    );
    if protocol.channels().has_backlog() {
        protocol.flush(router);
    }
    received
}

#[inline(never)]
fn keep_record(protocol: &mut Protocol, peer: Peer, head: &[u8], piece: &[u8]) {
    protocol.deliver_record(peer, head, piece);
}
