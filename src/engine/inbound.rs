//! Cuts each peer's stream into frames, wherever the transport has cut it, and steers each frame and
//! payload to the part that it is for. The bytes may be anything.

use super::active::Handler;
use super::channel::Transfers;
use super::frame::{ActiveHeader, Decoded, Frame, LONG_HEADER_BYTES, Violation};
use super::matching::{Envelope, Key};
use super::operation::{OpId, Operation, Operations, Phase};
use super::receive::{Body, Matcher, Message};
use super::rendezvous::Rendezvous;
use crate::data::Landing;
use crate::fabric::Peer;

const UNASKED: Violation = "data that no receive asked for";

/// The parts that frames are for.
pub(super) struct Destinations<'a> {
    pub(super) transfers: &'a mut Transfers,
    pub(super) matcher: &'a mut Matcher,
    pub(super) rendezvous: &'a mut Rendezvous,
    pub(super) handler: &'a mut Option<Box<dyn Handler>>,
}

/// How far one peer's stream has come.
#[derive(Default)]
enum Position {
    #[default]
    BetweenFrames,
    Header {
        bytes: [u8; LONG_HEADER_BYTES],
        length: usize,
    },
    /// In a payload, which goes on at `offset` of a receive.
    Matched {
        receive: OpId,
        offset: usize,
        left: usize,
    },
    /// In an eager payload that had no receive when it began.
    Unmatched {
        envelope: Envelope,
        payload: Vec<u8>,
        left: usize,
    },
    /// In the landing that a receive offers to a send.
    Landing {
        send: OpId,
        receive: OpId,
        known: Vec<u8>,
    },
    Note {
        known: Vec<u8>,
        bytes: usize,
    },
    /// In an active message, whose handler has had the payload up to `at`.
    Active {
        header: ActiveHeader,
        at: usize,
    },
}

#[derive(Default)]
pub(super) struct Inbound {
    by_peer: Vec<Position>,
    /// The peers whose position is [`Position::Unmatched`].
    unmatched: Vec<Peer>,
    /// Those that are whole and unread, with their senders.
    notes: Vec<(Peer, Vec<u8>)>,
}

impl Inbound {
    #[inline]
    pub(super) fn is_between_frames(&self, peer: Peer) -> bool {
        matches!(self.by_peer.get(peer.index()), None | Some(Position::BetweenFrames))
    }

    /// Drops the frame that is under way from a lost peer, or with `None` from all.
    pub(super) fn abandon(&mut self, peer: Option<Peer>) {
        match peer {
            Some(peer) => *self.position(peer) = Position::BetweenFrames,
            None => self.by_peer.clear(),
        }
        self.unmatched.retain(|&other| peer.is_some_and(|peer| peer != other));
    }

    #[inline]
    pub(super) fn has_unmatched(&self) -> bool {
        !self.unmatched.is_empty()
    }

    #[inline]
    pub(super) fn has_notes(&self) -> bool {
        !self.notes.is_empty()
    }

    pub(super) fn take_notes(&mut self) -> Vec<(Peer, Vec<u8>)> {
        std::mem::take(&mut self.notes)
    }

    /// Gives a new receive a message that is still arriving, so that the rest is copied only once.
    /// Returns whether there was one.
    pub(super) fn adopt(&mut self, transfers: &mut Transfers, matcher: &Matcher, id: OpId) -> bool {
        let op = &transfers.operations[id];
        let (pattern, named): (Key, _) = (op.origin().key, op.peer());
        let is_wanted = |peer: &Peer| {
            named.is_none_or(|named| named == *peer)
                && matches!(&self.by_peer[peer.index()], Position::Unmatched { envelope, .. } if pattern.admits(envelope.key))
        };
        let Some(index) = self.unmatched.iter().position(is_wanted) else { return false };
        let peer = self.unmatched.swap_remove(index);
        let position = self.position(peer);
        let Position::Unmatched { envelope, payload, left } = std::mem::take(position) else {
            unreachable!("it was just found")
        };
        *position = Position::Matched { receive: id, offset: payload.len(), left };
        matcher.bind_eager(transfers, id, peer, (envelope, payload.len() + left));
        store(&mut transfers.operations, id, 0, &payload);
        transfers.operations.settle(id, payload.len());
        transfers.channels.recycle(payload);
        true
    }

    fn position(&mut self, peer: Peer) -> &mut Position {
        if self.by_peer.len() <= peer.index() {
            self.by_peer.resize_with(peer.index() + 1, Position::default);
        }
        &mut self.by_peer[peer.index()]
    }

    /// The memory where `peer`'s next bytes belong, if they are part of a contiguous receive.
    pub(super) fn place<'a>(
        &mut self,
        operations: &'a mut Operations,
        peer: Peer,
    ) -> Option<&'a mut [u8]> {
        let &mut Position::Matched { receive, offset, left } = self.position(peer) else {
            return None;
        };
        operations.get_mut(receive)?.sink()?.slice_mut(offset..offset + left)
    }

    /// Counts the next `count` bytes of a matched payload as in their place.
    pub(super) fn advance(&mut self, operations: &mut Operations, peer: Peer, count: usize) {
        let position = self.position(peer);
        let Position::Matched { receive, offset, left } = *position else {
            unreachable!("a payload is under way")
        };
        *position = match left - count {
            0 => Position::BetweenFrames,
            left => Position::Matched { receive, offset: offset + count, left },
        };
        if operations.is_in_phase(receive, peer, Phase::Receiving) {
            operations.settle(receive, count);
        }
    }

    /// Takes the next bytes of `peer`'s stream. After an error the peer must be given up.
    pub(super) fn take(
        &mut self,
        to: &mut Destinations<'_>,
        peer: Peer,
        mut bytes: &[u8],
    ) -> Result<(), Violation> {
        while !bytes.is_empty() {
            bytes = &bytes[self.take_piece(to, peer, bytes)?..];
        }
        Ok(())
    }

    /// Consumes a header or a payload, or the part of one that is here, and returns its length.
    fn take_piece(
        &mut self,
        to: &mut Destinations<'_>,
        peer: Peer,
        bytes: &[u8],
    ) -> Result<usize, Violation> {
        let position = self.position(peer);
        let (frame, taken) = match position {
            Position::BetweenFrames => match Frame::decode(bytes) {
                Decoded::Frame(Frame::Eager { envelope, bytes: length }, start)
                    if start + length <= bytes.len() =>
                {
                    let payload = &bytes[start..start + length];
                    to.matcher.handle_eager(to.transfers, peer, envelope, payload)?;
                    return Ok(start + length);
                }
                Decoded::Frame(frame, header_bytes) => (frame, header_bytes),
                Decoded::Incomplete => {
                    *position = Position::Header { bytes: [0; LONG_HEADER_BYTES], length: 0 };
                    return Ok(0);
                }
                Decoded::Invalid(violation) => return Err(violation),
            },
            Position::Header { bytes: header, length } => {
                let known = *length;
                *length = LONG_HEADER_BYTES.min(known + bytes.len());
                header[known..*length].copy_from_slice(&bytes[..*length - known]);
                match Frame::decode(&header[..*length]) {
                    Decoded::Frame(frame, header_bytes) => (frame, header_bytes - known),
                    Decoded::Incomplete => return Ok(bytes.len()),
                    Decoded::Invalid(violation) => return Err(violation),
                }
            }
            &mut Position::Matched { receive, offset, left } => {
                let piece = &bytes[..left.min(bytes.len())];
                store(&mut to.transfers.operations, receive, offset, piece);
                self.advance(&mut to.transfers.operations, peer, piece.len());
                return Ok(piece.len());
            }
            Position::Unmatched { payload, left, .. } => {
                let piece = &bytes[..bytes.len().min(*left)];
                payload.extend_from_slice(piece);
                *left -= piece.len();
                if *left == 0
                    && let Position::Unmatched { envelope, payload, .. } = std::mem::take(position)
                {
                    self.unmatched.retain(|&other| other != peer);
                    let message = Message {
                        peer,
                        envelope,
                        bytes: payload.len(),
                        body: Body::Eager(payload),
                    };
                    to.matcher.handle_message(to.transfers, to.rendezvous, message)?;
                }
                return Ok(piece.len());
            }
            Position::Landing { send, receive, known } => {
                let piece = &bytes[..bytes.len().min(size_of::<Landing>() - known.len())];
                known.extend_from_slice(piece);
                if let Ok(landing) = Landing::try_from(&known[..]) {
                    let pair = (*send, *receive);
                    *position = Position::BetweenFrames;
                    to.rendezvous.handle_clear_to_land(to.transfers, peer, pair, &landing)?;
                }
                return Ok(piece.len());
            }
            Position::Note { known, bytes: length } => {
                let piece = &bytes[..bytes.len().min(*length - known.len())];
                known.extend_from_slice(piece);
                if known.len() == *length
                    && let Position::Note { known, .. } = std::mem::take(position)
                {
                    self.notes.push((peer, known));
                }
                return Ok(piece.len());
            }
            &mut Position::Active { header, at } => {
                let piece = &bytes[..bytes.len().min(header.payload_bytes as usize - at)];
                *position = to.handle_active(peer, header, at, piece)?;
                return Ok(piece.len());
            }
        };
        *position = to.handle_frame(peer, frame)?;
        if matches!(position, Position::Unmatched { .. }) {
            self.unmatched.push(peer);
        }
        Ok(taken)
    }
}

/// Puts `piece` into a receive's memory, if it still has any.
fn store(operations: &mut Operations, receive: OpId, offset: usize, piece: &[u8]) {
    if let Some(sink) = operations.get_mut(receive).and_then(Operation::sink) {
        sink.unpack(offset, piece);
    }
}

impl Destinations<'_> {
    /// Acts on a header whose payload, if any, is still to come.
    fn handle_frame(&mut self, peer: Peer, frame: Frame) -> Result<Position, Violation> {
        let Self { transfers, matcher, rendezvous, .. } = self;
        let Transfers { operations, channels } = transfers;
        match frame {
            Frame::Eager { envelope, bytes: 0 } => {
                let message = Message { peer, envelope, bytes: 0, body: Body::Eager(Vec::new()) };
                matcher.handle_message(transfers, rendezvous, message)?;
            }
            Frame::Eager { envelope, bytes } => {
                if let Some(receive) = matcher.begin_eager(transfers, peer, envelope, bytes)? {
                    return Ok(Position::Matched { receive, offset: 0, left: bytes });
                }
                let mut payload = transfers.channels.spare_buffer();
                payload.reserve(bytes);
                return Ok(Position::Unmatched { envelope, payload, left: bytes });
            }
            Frame::RequestToSend { envelope, bytes, send, key } => {
                if key.is_none() {
                    channels.hear_request(peer, bytes);
                }
                let message = Message { peer, envelope, bytes, body: Body::Request { send, key } };
                matcher.handle_message(transfers, rendezvous, message)?;
            }
            Frame::ClearToWrite { send, receive, key, target } => {
                rendezvous.handle_clear_to_write(
                    transfers,
                    peer,
                    (send, receive),
                    (key, target),
                )?;
            }
            Frame::ClearToSend { send, receive, offset, bytes } => {
                Rendezvous::handle_clear_to_send(
                    transfers,
                    peer,
                    (send, receive),
                    (offset, bytes),
                )?;
            }
            Frame::ClearToLand { send, receive } => {
                return Ok(Position::Landing { send, receive, known: Vec::new() });
            }
            Frame::Data { receive, .. } | Frame::Done { receive, .. }
                if !operations.is_in_phase(receive, peer, Phase::Receiving) =>
            {
                return Err(UNASKED);
            }
            Frame::Data { receive, offset, bytes } => {
                let length = operations[receive].completion().bytes;
                let fits = bytes > 0 && offset.checked_add(bytes).is_some_and(|end| end <= length);
                return fits
                    .then_some(Position::Matched { receive, offset, left: bytes })
                    .ok_or(UNASKED);
            }
            Frame::Done { receive, bytes } => {
                if let Some(transfer) = operations[receive].transfer() {
                    transfer.has_landed();
                }
                operations[receive].exposed().inspect(|exposed| exposed.seal());
                operations.settle(receive, bytes);
            }
            Frame::Retract { send } => matcher.handle_retract(transfers, peer, send),
            Frame::Retracted { send } => Rendezvous::handle_retracted(operations, peer, send),
            Frame::Active(header) if header.payload_bytes > 0 => {
                return Ok(Position::Active { header, at: 0 });
            }
            Frame::Active(header) => return self.handle_active(peer, header, 0, &[]),
            Frame::Note { bytes } => return Ok(Position::Note { known: Vec::new(), bytes }),
            Frame::Ping => channels.queue_control(peer, Frame::Pong),
            Frame::Pong => {
                channels.to(peer).hear_pong();
                operations.announce_news();
            }
            Frame::Credit { bytes } => channels.to(peer).add_credit(bytes),
        }
        Ok(Position::BetweenFrames)
    }

    fn handle_active(
        &mut self,
        peer: Peer,
        header: ActiveHeader,
        at: usize,
        piece: &[u8],
    ) -> Result<Position, Violation> {
        let handler = self.handler.as_mut().ok_or("an active message that nothing here handles")?;
        handler.receive(self.transfers, peer, &header, at, piece)?;
        Ok(match at + piece.len() {
            at if at < header.payload_bytes as usize => Position::Active { header, at },
            _ => Position::BetweenFrames,
        })
    }
}
