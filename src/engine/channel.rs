//! What a rank keeps for each peer that it talks to: credit, and the frames on their way out.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;

use smallvec::SmallVec;

use super::frame::{Frame, Header, PAYLOAD_BYTES_MAX};
use super::inbound::Inbound;
use super::operation::{OpId, Operations};
use super::protocol::Protocol;
use crate::Error;
use crate::fabric::Peer;
use crate::fabric::router::Router;

/// What an unexpected message takes beside its payload, so that empty ones use credit too.
const MESSAGE_OVERHEAD_BYTES: usize = 192;
const FRAMES_PER_WRITE_MAX: usize = 64;
/// Scattered data is packed in pieces that stay in cache.
const PACKED_BYTES_MAX: usize = 64 << 10;

pub(super) fn credit_cost(bytes: usize) -> usize {
    bytes + MESSAGE_OVERHEAD_BYTES
}

pub(super) enum Payload {
    None,
    /// This part of a send's contiguous memory.
    Of(OpId, Range<usize>),
    Packed(Vec<u8>),
}

pub(super) struct Outgoing {
    pub(super) header: Header,
    pub(super) payload: Payload,
    /// The send that is a step further once this frame is out.
    pub(super) settles: Option<OpId>,
}

impl Outgoing {
    fn parts<'a>(&'a self, operations: &'a Operations) -> [&'a [u8]; 2] {
        let payload = match &self.payload {
            Payload::None => &[][..],
            Payload::Of(id, range) => {
                &operations[*id].memory.source_slice().expect("it is contiguous")[range.clone()]
            }
            Payload::Packed(bytes) => bytes,
        };
        [self.header.as_bytes(), payload]
    }
}

/// A part of a long message that has yet to be cut into frames.
pub(super) struct Stream {
    pub(super) send: OpId,
    pub(super) receive: OpId,
    pub(super) range: Range<usize>,
}

#[derive(Default)]
pub(super) struct Channel {
    /// What this rank may still send eagerly.
    pub(super) credit: usize,
    /// What the peer has spent on messages that this rank has consumed since.
    pub(super) credit_owed: usize,
    pub(super) backlogged: bool,
    pub(super) awaits_pong: bool,
    /// The engine's count of polls when a nonblocking send last went out at once.
    pub(super) last_write_poll: Option<u64>,
    pub(super) lost: Option<Box<Error>>,
    pub(super) inbound: Inbound,
    frames: VecDeque<Outgoing>,
    /// How much of the first frame the fabric has taken.
    pub(super) front_bytes_sent: usize,
    /// Cut only when `frames` is empty, so that other messages pass between their frames.
    streams: VecDeque<Stream>,
}

impl Channel {
    pub(super) fn close(&mut self, error: Error) {
        *self =
            Self { backlogged: self.backlogged, lost: Some(Box::new(error)), ..Self::default() };
    }

    pub(super) fn queued_frames(&self) -> usize {
        self.frames.len()
    }

    /// Whether a new frame would be the next to go.
    #[inline(always)]
    pub(super) fn is_clear(&self) -> bool {
        self.frames.is_empty()
    }
}

impl Protocol {
    #[inline(always)]
    pub(super) fn channel(&mut self, peer: Peer) -> &mut Channel {
        if !matches!(self.channels.get(peer.index()), Some(Some(_))) {
            self.open_channel(peer);
        }
        self.channels[peer.index()].as_mut().expect("just opened")
    }

    #[cold]
    fn open_channel(&mut self, peer: Peer) {
        if self.channels.len() <= peer.index() {
            self.channels.resize_with(peer.index() + 1, || None);
        }
        let lost = self.failure.clone().map(Box::new);
        let credit = if lost.is_some() { 0 } else { self.credit_bytes };
        self.channels[peer.index()] =
            Some(Box::new(Channel { credit, lost, ..Channel::default() }));
    }

    /// `peer`'s channel, noted as having something to send, unless the peer is lost.
    fn backlog(&mut self, peer: Peer) -> Option<&mut Channel> {
        self.news = true;
        if !std::mem::replace(&mut self.channel(peer).backlogged, true) {
            self.backlogged.push(peer);
        }
        Some(self.channel(peer)).filter(|channel| channel.lost.is_none())
    }

    pub(super) fn queue(&mut self, peer: Peer, outgoing: Outgoing) {
        if let Some(channel) = self.backlog(peer) {
            channel.frames.push_back(outgoing);
        }
    }

    pub(super) fn queue_control(&mut self, peer: Peer, frame: Frame) {
        self.queue(
            peer,
            Outgoing { header: frame.encode(), payload: Payload::None, settles: None },
        );
    }

    /// The send is owed one more step, until the stream is out.
    pub(super) fn queue_stream(&mut self, peer: Peer, stream: Stream) {
        self.operations[stream.send].owed += 1;
        if let Some(channel) = self.backlog(peer) {
            channel.streams.push_back(stream);
        }
    }

    /// An eager message of `bytes` from `peer` no longer takes memory here.
    #[inline(always)]
    pub(super) fn consumed_eager(&mut self, peer: Peer, bytes: usize) {
        let batch_bytes = self.credit_bytes / 2;
        let channel = self.channel(peer);
        channel.credit_owed += credit_cost(bytes);
        if channel.credit_owed >= batch_bytes {
            self.return_credit(peer);
        }
    }

    #[cold]
    pub(super) fn return_credit(&mut self, peer: Peer) {
        let bytes = std::mem::take(&mut self.channel(peer).credit_owed);
        if bytes > 0 {
            self.queue_control(peer, Frame::Credit { bytes });
        }
    }

    /// Writes what the fabrics will take, and returns whether they took anything.
    #[inline(never)]
    pub(super) fn flush(&mut self, router: &mut Router) -> bool {
        let mut moved = false;
        let mut index = 0;
        while let Some(&peer) = self.backlogged.get(index) {
            moved |= self.flush_channel(router, peer);
            let channel = self.channel(peer);
            channel.backlogged = !(channel.frames.is_empty() && channel.streams.is_empty());
            if channel.backlogged {
                index += 1;
            } else {
                self.backlogged.swap_remove(index);
            }
        }
        moved
    }

    /// One write, so that a long message keeps neither the lock nor the other peers waiting.
    pub(super) fn flush_channel(&mut self, router: &mut Router, peer: Peer) -> bool {
        if self.channel(peer).frames.is_empty() && !self.cut_frame(peer) {
            return false;
        }
        let channel = self.channels[peer.index()].as_deref().expect("it is open");
        let frames = channel.frames.iter().take(FRAMES_PER_WRITE_MAX);
        let parts =
            frames.flat_map(|frame| frame.parts(&self.operations)).filter(|part| !part.is_empty());
        let mut parts: SmallVec<[IoSlice<'_>; 2 * FRAMES_PER_WRITE_MAX]> =
            parts.map(IoSlice::new).collect();
        let mut unsent = &mut parts[..];
        IoSlice::advance_slices(&mut unsent, channel.front_bytes_sent);
        let taken = router.send(peer, unsent);
        drop(parts);
        match taken {
            Ok(0) => return false,
            Ok(bytes) => self.retire_frames(peer, bytes),
            Err(cause) => self.lose(peer, &cause),
        }
        true
    }

    fn retire_frames(&mut self, peer: Peer, bytes: usize) {
        self.channel(peer).front_bytes_sent += bytes;
        loop {
            let channel = self.channels[peer.index()].as_deref_mut().expect("it is open");
            let Some(front) = channel.frames.front() else { return };
            let frame_bytes = front.parts(&self.operations).iter().map(|part| part.len()).sum();
            let Some(rest) = channel.front_bytes_sent.checked_sub(frame_bytes) else { return };
            channel.front_bytes_sent = rest;
            let Outgoing { payload, settles, .. } =
                channel.frames.pop_front().expect("it has a front");
            if let Payload::Packed(buffer) = payload {
                self.recycle(buffer);
            }
            if let Some(send) = settles {
                self.settle(send, 1);
            }
        }
    }

    /// Moves the next piece of the oldest stream into the queue of frames.
    fn cut_frame(&mut self, peer: Peer) -> bool {
        let Some(Stream { send, receive, range }) = self.channel(peer).streams.pop_front() else {
            return false;
        };
        let contiguous = self.operations[send].memory.source_slice().is_some();
        let piece = range.start
            ..range
                .end
                .min(range.start + if contiguous { PAYLOAD_BYTES_MAX } else { PACKED_BYTES_MAX });
        let header = Frame::Data { receive, offset: piece.start, bytes: piece.len() }.encode();
        let rest = piece.end..range.end;
        let payload = self.payload_of(send, piece);
        let channel = self.channel(peer);
        channel.frames.push_back(Outgoing {
            header,
            payload,
            settles: rest.is_empty().then_some(send),
        });
        if !rest.is_empty() {
            channel.streams.push_front(Stream { send, receive, range: rest });
        }
        true
    }

    pub(super) fn payload_of(&mut self, send: OpId, range: Range<usize>) -> Payload {
        if self.operations[send].memory.source_slice().is_some() {
            return Payload::Of(send, range);
        }
        let mut packed = self.spare_buffer();
        self.operations[send].memory.source().pack(range, &mut packed);
        Payload::Packed(packed)
    }
}
