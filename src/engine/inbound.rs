//! Cuts each peer's stream into frames, wherever the fabric has cut it, and steers payloads to
//! their place. The bytes may be anything: a frame that makes no sense loses the peer.

use std::io;

use super::frame::{Decoded, Envelope, Frame, LONG_HEADER_BYTES};
use super::operation::{OpId, Phase};
use super::protocol::Protocol;
use super::receive::{Body, Message};
use super::send::outgrows_cache;
use super::window::Arrival;
use crate::data::copy_to_memory;
use crate::fabric::router::RecordInbox;
use crate::fabric::{Inbox, Peer};

pub(super) type Violation = &'static str;

#[derive(Default)]
pub(super) enum Inbound {
    #[default]
    BetweenFrames,
    Header {
        bytes: [u8; LONG_HEADER_BYTES],
        length: usize,
    },
    /// A payload that belongs at `offset` of a receive.
    Matched {
        receive: OpId,
        offset: usize,
        left: usize,
    },
    /// An eager payload that had no receive when it began.
    Unmatched {
        envelope: Envelope,
        payload: Vec<u8>,
        left: usize,
    },
    /// The payload of an order for a window.
    Order(Box<Arrival>),
}

impl RecordInbox for Protocol {
    #[inline(always)]
    fn deliver_record(&mut self, peer: Peer, head: &[u8], piece: &[u8]) {
        // One whole message is the case to be quick for.
        let channel = self.channel(peer);
        if matches!(channel.inbound, Inbound::BetweenFrames)
            && channel.lost.is_none()
            && let Some((envelope, payload)) = Frame::whole_eager(head, piece)
        {
            return self.handle_whole_eager(peer, envelope, payload);
        }
        self.deliver_pieces(peer, head);
        self.deliver_pieces(peer, piece);
    }
}

impl Inbox for Protocol {
    fn deliver(&mut self, peer: Peer, bytes: &[u8]) {
        self.deliver_pieces(peer, bytes);
    }

    fn lend(&mut self, peer: Peer) -> &mut [u8] {
        let Inbound::Matched { receive, offset, left } = self.channel(peer).inbound else {
            return self.lend_window(peer);
        };
        let sink = self.operations.get_mut(receive).and_then(|op| op.memory.sink());
        sink.and_then(|sink| sink.slice_mut(offset..offset + left)).unwrap_or_default()
    }

    fn filled(&mut self, peer: Peer, count: usize) {
        if count > self.lend(peer).len() {
            self.lose(peer, &"its fabric filled more than was lent");
        } else if count > 0 && matches!(self.channel(peer).inbound, Inbound::Order(_)) {
            let _ = self.continue_order(peer, None, count);
        } else if count > 0 {
            self.advance_matched(peer, count);
        }
    }

    fn lost(&mut self, peer: Peer, cause: io::Error) {
        self.lose(peer, &cause);
    }
}

impl Protocol {
    #[inline(never)]
    fn deliver_pieces(&mut self, peer: Peer, mut bytes: &[u8]) {
        while !bytes.is_empty() && self.channel(peer).lost.is_none() {
            match self.take_piece(peer, bytes) {
                Ok(taken) => bytes = &bytes[taken..],
                Err(violation) => self.lose(peer, &format_args!("it sent {violation}")),
            }
        }
    }

    /// Consumes a header or a payload, or the part of one that is here, and returns its length.
    #[inline(always)]
    fn take_piece(&mut self, peer: Peer, bytes: &[u8]) -> Result<usize, Violation> {
        let inbound = &mut self.channel(peer).inbound;
        match inbound {
            Inbound::BetweenFrames => match Frame::decode(bytes) {
                Decoded::Frame(Frame::Eager { envelope, bytes: length }, start)
                    if start + length <= bytes.len() =>
                {
                    self.handle_whole_eager(peer, envelope, &bytes[start..start + length]);
                    Ok(start + length)
                }
                Decoded::Frame(Frame::Window(order), start) => {
                    self.begin_order(peer, order, &bytes[start..]).map(|taken| start + taken)
                }
                Decoded::Frame(frame, header_bytes) => {
                    self.handle_frame(peer, frame).map(|()| header_bytes)
                }
                Decoded::Incomplete => {
                    *inbound = Inbound::Header { bytes: [0; LONG_HEADER_BYTES], length: 0 };
                    Ok(0)
                }
                Decoded::Invalid(violation) => Err(violation),
            },
            Inbound::Header { bytes: header, length } => {
                let known = *length;
                *length = LONG_HEADER_BYTES.min(known + bytes.len());
                header[known..*length].copy_from_slice(&bytes[..*length - known]);
                match Frame::decode(&header[..*length]) {
                    Decoded::Frame(frame, header_bytes) => {
                        *inbound = Inbound::BetweenFrames;
                        self.handle_frame(peer, frame).map(|()| header_bytes - known)
                    }
                    Decoded::Incomplete => Ok(bytes.len()),
                    Decoded::Invalid(violation) => Err(violation),
                }
            }
            &mut Inbound::Matched { receive, offset, left } => {
                let piece = &bytes[..left.min(bytes.len())];
                if let Some(op) = self.operations.get_mut(receive)
                    && let Some(sink) = op.memory.sink()
                {
                    let is_long = outgrows_cache(op.completion.bytes);
                    match sink.slice_mut(offset..offset + piece.len()).filter(|_| is_long) {
                        Some(place) => copy_to_memory(place, piece),
                        None => sink.unpack(offset, piece),
                    }
                }
                self.advance_matched(peer, piece.len());
                Ok(piece.len())
            }
            Inbound::Order(_) => self.continue_order(peer, Some(bytes), bytes.len()),
            Inbound::Unmatched { payload, left, .. } => {
                let piece = &bytes[..bytes.len().min(*left)];
                payload.extend_from_slice(piece);
                *left -= piece.len();
                if *left == 0
                    && let Inbound::Unmatched { envelope, payload, .. } = std::mem::take(inbound)
                {
                    self.handle_message(Message {
                        peer,
                        envelope,
                        bytes: payload.len(),
                        body: Body::Eager(payload),
                    });
                }
                Ok(piece.len())
            }
        }
    }

    #[inline(always)]
    fn advance_matched(&mut self, peer: Peer, count: usize) {
        let inbound = &mut self.channel(peer).inbound;
        let Inbound::Matched { receive, offset, left } = inbound else {
            unreachable!("a payload is under way")
        };
        let receive = *receive;
        (*offset, *left) = (*offset + count, *left - count);
        if *left == 0 {
            *inbound = Inbound::BetweenFrames;
        }
        if self.is_in_phase(receive, peer, Phase::Receiving) {
            self.settle(receive, count);
        }
    }

    /// Whether `id` names an operation in `phase` whose other side is `peer`.
    #[inline(always)]
    pub(super) fn is_in_phase(&self, id: OpId, peer: Peer, phase: Phase) -> bool {
        self.operations.get(id).is_some_and(|op| op.phase == phase && op.peer == Some(peer))
    }

    /// Acts on a header whose payload, if any, is still to come.
    #[inline(always)]
    fn handle_frame(&mut self, peer: Peer, frame: Frame) -> Result<(), Violation> {
        match frame {
            Frame::Eager { envelope, bytes: 0 } => self.handle_whole_eager(peer, envelope, &[]),
            Frame::Eager { envelope, bytes } => {
                self.channel(peer).inbound = self.begin_eager(peer, envelope, bytes)
            }
            Frame::Offer { envelope, bytes, send, loan } => {
                if loan.is_none() && bytes <= self.credit_bytes {
                    // It may have offered for want of credit, of which a smaller job grants less.
                    self.return_credit(peer);
                }
                self.handle_message(Message {
                    peer,
                    envelope,
                    bytes,
                    body: Body::Offer { send, loan },
                });
            }
            Frame::Share { send, receive, loan } => self.handle_share(peer, send, receive, loan)?,
            Frame::Accept { send, receive, offset, bytes } => {
                self.handle_accept(peer, send, receive, offset, bytes)?
            }
            Frame::Data { receive, offset, bytes } => {
                let fits = |length: usize| {
                    bytes > 0 && offset.checked_add(bytes).is_some_and(|end| end <= length)
                };
                if !self.is_in_phase(receive, peer, Phase::Receiving)
                    || !fits(self.operations[receive].completion.bytes)
                {
                    return Err("data that no receive asked for");
                }
                self.channel(peer).inbound = Inbound::Matched { receive, offset, left: bytes };
            }
            Frame::Pushed { receive, bytes }
                if self.is_in_phase(receive, peer, Phase::Receiving) =>
            {
                self.settle(receive, bytes)
            }
            Frame::Pushed { .. } => return Err("data that no receive asked for"),
            Frame::Retract { send } => self.handle_retract(peer, send),
            Frame::Retracted { send } => self.handle_retracted(peer, send),
            Frame::Window(order) => _ = self.begin_order(peer, order, &[])?,
            Frame::Ping => self.queue_control(peer, Frame::Pong),
            Frame::Pong => (self.channel(peer).awaits_pong, self.news) = (false, true),
            Frame::Credit { bytes } => {
                let channel = self.channel(peer);
                channel.credit = channel.credit.saturating_add(bytes);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn begin_eager(&mut self, peer: Peer, envelope: Envelope, bytes: usize) -> Inbound {
        if let Some(receive) = self.take_posted(envelope.key) {
            self.bind(receive, peer, envelope, bytes);
            self.consumed_eager(peer, bytes);
            return Inbound::Matched { receive, offset: 0, left: bytes };
        }
        let mut payload = self.spare_buffer();
        payload.reserve(bytes);
        Inbound::Unmatched { envelope, payload, left: bytes }
    }
}
