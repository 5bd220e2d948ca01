//! What a rank keeps for each peer that it talks to: credit, the frames on their way out, and
//! whether the peer is lost.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;

use smallvec::SmallVec;

use super::frame::{Frame, Header, PAYLOAD_BYTES_MAX};
use super::operation::{OpId, Operations};
use crate::Error;
use crate::data::{FOREIGN_PIECE_BYTES, Transfer};
use crate::fabric::router::Router;
use crate::fabric::{Body, Peer};

/// Eager bytes that all peers together may have waiting at one rank, unless they are very many.
const UNEXPECTED_BYTES_MAX: usize = 32 << 20;
const CREDIT_BYTES_RANGE: (usize, usize) = (128 << 10, PAYLOAD_BYTES_MAX);
/// What an unexpected message takes beside its payload, so that empty ones use credit too.
const MESSAGE_OVERHEAD_BYTES: usize = 192;
const FRAMES_PER_WRITE_MAX: usize = 64;
/// For a transport that has no buffers of its own, scattered data is packed in pieces that stay in
/// cache.
const PACKED_BYTES_MAX: usize = 64 << 10;
/// For one that has, queued frames up to here are joined, which costs less than a write each.
const JOINED_FRAME_BYTES_MAX: usize = 128;
const JOINED_BYTES_MAX: usize = 1 << 10;

/// The two parts that every step of a transfer works on.
pub(crate) struct Transfers {
    pub(crate) operations: Operations,
    pub(crate) channels: Channels,
}

pub(crate) enum Payload {
    None,
    /// This part of a send's memory. Unless that is one slice, it is packed as it goes out.
    Of(OpId, Range<usize>),
    Packed(Vec<u8>),
}

/// Whether `part` of a send's memory can be read without waiting for a device. Its receiver may have
/// been promised the message, so after a failure there is no way on with that peer.
#[inline]
pub(super) fn is_fetched(transfer: Option<&dyn Transfer>, part: Range<usize>) -> io::Result<bool> {
    let unreadable = |error| io::Error::other(format!("a message for it cannot be read: {error}"));
    transfer.map_or(Ok(true), |transfer| transfer.fetch(part).map_err(unreadable))
}

pub(crate) struct Outgoing {
    /// `None` for the rest of the frame before it.
    header: Option<Header>,
    payload: Payload,
    /// The send that is a step further once this frame is out.
    settles: Option<OpId>,
}

impl Outgoing {
    pub(crate) fn new(frame: Frame, payload: Payload, settles: Option<OpId>) -> Self {
        Self::headed(frame.encode(), payload, settles)
    }

    pub(super) fn headed(header: Header, payload: Payload, settles: Option<OpId>) -> Self {
        Self { header: Some(header), payload, settles }
    }

    /// `None` if the payload has yet to be packed.
    fn parts<'a>(&'a self, operations: &'a Operations) -> Option<[&'a [u8]; 2]> {
        let payload = match &self.payload {
            Payload::None => &[][..],
            Payload::Of(id, range) => &operations[*id].source()?[range.clone()],
            Payload::Packed(bytes) => bytes,
        };
        Some([self.header(), payload])
    }

    /// The way to its payload, if that is in foreign memory.
    fn transfer<'a>(&self, operations: &'a Operations) -> Option<&'a dyn Transfer> {
        if let Payload::Of(id, _) = self.payload { operations[id].transfer() } else { None }
    }

    fn header(&self) -> &[u8] {
        self.header.as_ref().map_or(&[], Header::as_bytes)
    }

    fn bytes(&self) -> usize {
        self.header().len()
            + match &self.payload {
                Payload::None => 0,
                Payload::Of(_, range) => range.len(),
                Payload::Packed(bytes) => bytes.len(),
            }
    }

    /// Writes what follows the first `sent` bytes into the transport's buffers, and returns how much.
    fn send_in_place(
        &self,
        operations: &Operations,
        (router, peer): (&mut Router, Peer),
        sent: usize,
    ) -> usize {
        let header = self.header().get(sent..).unwrap_or_default();
        let skipped = sent.saturating_sub(self.header().len());
        let mut send = |body: Body<'_>| router.send_in_place(peer, header, body);
        match (self.parts(operations), &self.payload) {
            (Some([_, payload]), _) => send(Body::Slice(&payload[skipped..])),
            (None, Payload::Of(id, range)) => {
                let (op, start) = (&operations[*id], range.start + skipped);
                let pack = |offset, into: &mut [u8]| op.pack_into(start + offset, into);
                send(Body::Unpacked(range.end - start, &pack))
            }
            (None, _) => unreachable!("only a send's memory can be scattered"),
        }
    }
}

/// A part of a long message that has yet to be cut into frames.
pub(super) struct Stream {
    pub(super) send: OpId,
    pub(super) receive: OpId,
    pub(super) range: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Channel {
    /// What this rank may still send eagerly.
    credit: usize,
    /// What the peer has spent on messages that this rank has consumed since.
    credit_owed: usize,
    is_backlogged: bool,
    awaits_pong: bool,
    /// The engine's count of polls when a write that could have waited last went out at once.
    last_write_poll: Option<u64>,
    lost: Option<Box<Error>>,
    frames: VecDeque<Outgoing>,
    /// How much of the first frame the transport has taken.
    front_bytes_sent: usize,
    /// Cut only when `frames` is empty, so that other messages pass between their frames.
    streams: VecDeque<Stream>,
}

impl Channel {
    fn close(&mut self, error: Error) {
        let (is_backlogged, lost) = (self.is_backlogged, Some(Box::new(error)));
        *self = Self { is_backlogged, lost, ..Self::default() };
    }

    #[inline]
    pub(crate) fn is_lost(&self) -> bool {
        self.lost.is_some()
    }

    pub(crate) fn queued_frames(&self) -> usize {
        self.frames.len()
    }

    /// Whether a new frame would be the next to go.
    #[inline]
    pub(super) fn is_clear(&self) -> bool {
        self.frames.is_empty()
    }

    fn is_idle(&self) -> bool {
        self.frames.is_empty() && self.streams.is_empty()
    }

    /// Whether an eager message of `bytes` can be paid for. A lost peer has no credit.
    #[inline]
    pub(super) fn has_credit_for(&self, bytes: usize) -> bool {
        bytes + MESSAGE_OVERHEAD_BYTES <= self.credit
    }

    #[inline]
    pub(super) fn spend_credit(&mut self, bytes: usize) {
        self.credit -= bytes + MESSAGE_OVERHEAD_BYTES;
    }

    pub(super) fn add_credit(&mut self, bytes: usize) {
        self.credit = self.credit.saturating_add(bytes);
    }

    /// Notes a write that could wait for others, and returns whether it is the first since `poll`.
    pub(crate) fn begins_burst(&mut self, poll: u64) -> bool {
        self.last_write_poll.replace(poll) != Some(poll)
    }

    pub(super) fn is_in_burst(&self, poll: u64) -> bool {
        self.last_write_poll == Some(poll)
    }

    /// Counts bytes of the first frame that the transport took before it was queued.
    pub(super) fn skip_sent(&mut self, bytes: usize) {
        self.front_bytes_sent += bytes;
    }

    pub(super) fn awaits_pong(&self) -> bool {
        self.awaits_pong
    }

    pub(super) fn hear_pong(&mut self) {
        self.awaits_pong = false;
    }
}

pub(crate) struct Channels {
    /// Made on first use.
    by_peer: Vec<Option<Box<Channel>>>,
    /// The peers whose channels have frames to send.
    backlogged: Vec<Peer>,
    /// A frame was queued, which a sleeping thread may have to write.
    has_news: bool,
    /// What each peer may send eagerly before it hears from this rank.
    credit_bytes: usize,
    /// How many things of a higher layer's wait for peers' active messages.
    services: usize,
    spare_buffers: Vec<Vec<u8>>,
    /// Set once, when the rank can communicate no more.
    failure: Option<Error>,
    first_loss: Option<Error>,
}

impl Channels {
    pub(super) fn new(job_size: usize) -> Self {
        let (least, most) = CREDIT_BYTES_RANGE;
        Self {
            by_peer: Vec::new(),
            backlogged: Vec::new(),
            has_news: false,
            credit_bytes: (UNEXPECTED_BYTES_MAX / job_size).clamp(least, most),
            services: 0,
            spare_buffers: Vec::new(),
            failure: None,
            first_loss: None,
        }
    }

    #[inline]
    pub(super) fn get(&self, peer: Peer) -> Option<&Channel> {
        self.by_peer.get(peer.index())?.as_deref()
    }

    /// Opens it if need be.
    #[inline]
    pub(crate) fn to(&mut self, peer: Peer) -> &mut Channel {
        if self.get(peer).is_none() {
            self.open(peer);
        }
        self.by_peer[peer.index()].as_mut().expect("just opened")
    }

    #[cold]
    fn open(&mut self, peer: Peer) {
        self.by_peer.resize_with(self.by_peer.len().max(peer.index() + 1), || None);
        let lost = self.failure.clone().map(Box::new);
        let credit = if lost.is_some() { 0 } else { self.credit_bytes };
        self.by_peer[peer.index()] = Some(Box::new(Channel { credit, lost, ..Channel::default() }));
    }

    /// Drops all that is known of `peer`, unless it has frames to send. Returns whether it did.
    pub(super) fn forget(&mut self, peer: Peer) -> bool {
        let is_idle = !self.backlogged.contains(&peer);
        if let (true, Some(channel)) = (is_idle, self.by_peer.get_mut(peer.index())) {
            *channel = None;
        }
        is_idle
    }

    /// Drops the frames for `peer`, now and later. The operations that they refer to must fail.
    pub(super) fn close(&mut self, peer: Peer, error: &Error) {
        self.to(peer).close(error.clone());
        self.first_loss.get_or_insert_with(|| error.clone());
    }

    /// The same for all peers.
    pub(super) fn close_all(&mut self, error: &Error) {
        self.failure = Some(error.clone());
        self.by_peer.iter_mut().flatten().for_each(|channel| channel.close(error.clone()));
    }

    /// It changes with every eager message that is sent or consumed.
    pub(super) fn credit_digest(&self) -> u64 {
        let channels = self.by_peer.iter().flatten();
        channels
            .map(|it| it.credit as u64 + ((it.credit_owed as u64) << 32))
            .fold(0, u64::wrapping_add)
    }

    /// All the credit that a sender has with one receiver.
    pub(super) fn credit_bytes(&self) -> usize {
        self.credit_bytes
    }

    /// Why the rank can communicate no more.
    #[inline]
    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    #[inline]
    pub(super) fn first_loss(&self) -> Option<&Error> {
        self.first_loss.as_ref()
    }

    /// The peers that are lost, ascending, and why.
    pub(super) fn losses(&self) -> impl Iterator<Item = (Peer, &Error)> {
        let peers = (0..self.by_peer.len()).map(Peer::new);
        peers.filter_map(|peer| Some((peer, self.get(peer)?.lost.as_deref()?)))
    }

    /// Why nothing more can come from `peer`, or from anybody.
    pub(crate) fn obstacle(&self, peer: Option<Peer>) -> Option<Error> {
        self.failure().or_else(|| self.get(peer?)?.lost.as_deref()).cloned()
    }

    /// Counts something that needs the engine driven while no operation is unfinished, or ends one.
    pub(crate) fn count_service(&mut self, begins: bool) {
        self.services = if begins { self.services + 1 } else { self.services - 1 };
    }

    #[inline]
    pub(super) fn has_services(&self) -> bool {
        self.services > 0
    }

    #[inline]
    pub(crate) fn has_backlog(&self) -> bool {
        !self.backlogged.is_empty()
    }

    pub(super) fn has_news(&self) -> bool {
        self.has_news
    }

    #[inline]
    pub(super) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// `peer`'s channel, noted as having something to send, unless the peer is lost.
    fn backlog(&mut self, peer: Peer) -> Option<&mut Channel> {
        self.has_news = true;
        if !std::mem::replace(&mut self.to(peer).is_backlogged, true) {
            self.backlogged.push(peer);
        }
        Some(self.to(peer)).filter(|channel| !channel.is_lost())
    }

    pub(crate) fn queue(&mut self, peer: Peer, outgoing: Outgoing) {
        if let Some(channel) = self.backlog(peer) {
            channel.frames.push_back(outgoing);
        }
    }

    /// Queues a frame that has no payload.
    pub(crate) fn queue_control(&mut self, peer: Peer, frame: Frame) {
        self.queue(peer, Outgoing::new(frame, Payload::None, None));
    }

    pub(super) fn queue_note(&mut self, peer: Peer, note: Vec<u8>) {
        let frame = Frame::Note { bytes: note.len() };
        self.queue(peer, Outgoing::new(frame, Payload::Packed(note), None));
    }

    /// The send is owed one more step, until the stream is out.
    pub(super) fn queue_stream(&mut self, operations: &mut Operations, peer: Peer, stream: Stream) {
        operations[stream.send].owe_one_more();
        if let Some(channel) = self.backlog(peer) {
            channel.streams.push_back(stream);
        }
    }

    /// Asks for a pong, which shows that all frames before it have arrived.
    pub(super) fn ping(&mut self, peer: Peer) {
        let channel = self.to(peer);
        channel.awaits_pong = !channel.is_lost();
        self.queue_control(peer, Frame::Ping);
    }

    /// An eager message of `bytes` from `peer` no longer takes memory here.
    #[inline]
    pub(super) fn consumed_eager(&mut self, peer: Peer, bytes: usize) {
        let batch_bytes = self.credit_bytes / 2;
        let channel = self.to(peer);
        channel.credit_owed += bytes + MESSAGE_OVERHEAD_BYTES;
        if channel.credit_owed >= batch_bytes {
            self.return_credit(peer);
        }
    }

    /// `peer` has asked to send `bytes`. That may be for want of credit, of which a rank of a smaller
    /// job expects more.
    pub(super) fn hear_request(&mut self, peer: Peer, bytes: usize) {
        if bytes <= self.credit_bytes {
            self.return_credit(peer);
        }
    }

    #[cold]
    fn return_credit(&mut self, peer: Peer) {
        let bytes = std::mem::take(&mut self.to(peer).credit_owed);
        if bytes > 0 {
            self.queue_control(peer, Frame::Credit { bytes });
        }
    }

    /// Whether a frame waits for a device, which has no way to end a sleep.
    pub(super) fn awaits_device(&self, operations: &Operations) -> bool {
        let channels = self.backlogged.iter().filter_map(|&peer| self.get(peer));
        channels.filter_map(|it| it.frames.front()?.transfer(operations)).next().is_some()
    }

    /// The `index`th peer that has frames to send.
    pub(super) fn backlogged(&self, index: usize) -> Option<Peer> {
        self.backlogged.get(index).copied()
    }

    /// Takes that peer off the list if it has none left, and returns whether it did.
    pub(super) fn retire_backlogged(&mut self, index: usize) -> bool {
        let channel = self.to(self.backlogged[index]);
        let is_idle = channel.is_idle();
        if is_idle {
            channel.is_backlogged = false;
            self.backlogged.swap_remove(index);
        }
        is_idle
    }

    /// Makes one write, so that a long message keeps neither the lock nor the other peers waiting.
    /// Returns whether the transport took anything. After an error the peer must be given up.
    pub(super) fn write(
        &mut self,
        operations: &mut Operations,
        router: &mut Router,
        peer: Peer,
    ) -> io::Result<bool> {
        if self.to(peer).frames.is_empty() && !self.cut_frame(operations, peer) {
            return Ok(false);
        }
        let Channel { frames, front_bytes_sent, .. } = self.to(peer);
        if let Payload::Of(id, range) = &frames[0].payload {
            let unsent = range.start + front_bytes_sent.saturating_sub(frames[0].header().len());
            if !is_fetched(operations[*id].transfer(), unsent..range.end)? {
                return Ok(false);
            }
        }
        let (taken, has_room) = match router.capabilities(peer).writes_in_place {
            true => self.write_in_place(operations, router, peer),
            false => self.write_gathered(operations, router, peer)?,
        };
        self.retire_frames(operations, peer, taken);
        // A transport signals room only after a short write, so a sleeper must be told of the rest.
        self.has_news |= has_room && !self.to(peer).is_idle();
        Ok(taken > 0)
    }

    /// Returns how many bytes the transport took, and whether that was all that it was offered.
    fn write_in_place<'a>(
        &'a mut self,
        operations: &'a Operations,
        router: &mut Router,
        peer: Peer,
    ) -> (usize, bool) {
        let channel = self.to(peer);
        let (mut sent, mut total) = (channel.front_bytes_sent, 0);
        let mut frames = channel.frames.iter().take(FRAMES_PER_WRITE_MAX).peekable();
        let short_parts = |frame: &'a Outgoing| {
            frame.parts(operations).filter(|_| frame.bytes() <= JOINED_FRAME_BYTES_MAX)
        };
        let mut joined = SmallVec::<[u8; JOINED_BYTES_MAX]>::new();
        while let Some(frame) = frames.next() {
            // Foreign memory is fetched once its frame is the first.
            if total > 0 && frame.transfer(operations).is_some() {
                break;
            }
            let next_parts = frames.peek().and_then(|next| short_parts(next));
            let (taken, bytes) = match (short_parts(frame), next_parts) {
                (Some(parts), Some(_)) => {
                    joined.clear();
                    parts.iter().for_each(|part| joined.extend_from_slice(part));
                    while joined.len() + JOINED_FRAME_BYTES_MAX <= JOINED_BYTES_MAX
                        && let Some(parts) = frames.peek().and_then(|next| short_parts(next))
                    {
                        parts.iter().for_each(|part| joined.extend_from_slice(part));
                        frames.next();
                    }
                    (router.send_in_place(peer, &[], Body::Slice(&joined[sent..])), joined.len())
                }
                _ => (frame.send_in_place(operations, (router, peer), sent), frame.bytes()),
            };
            total += taken;
            if std::mem::take(&mut sent) + taken < bytes {
                return (total, false);
            }
        }
        (total, true)
    }

    /// The same in one call, which may be a system call.
    fn write_gathered(
        &mut self,
        operations: &Operations,
        router: &mut Router,
        peer: Peer,
    ) -> io::Result<(usize, bool)> {
        self.pack_front(operations, peer);
        let channel = self.to(peer);
        if let (0, Some(front)) = (channel.front_bytes_sent, channel.frames.front_mut())
            && let (Some(mut header), Some([_, payload])) = (front.header, front.parts(operations))
        {
            header.pad_for(payload);
            front.header = Some(header);
        }
        let frames = channel.frames.iter().take(FRAMES_PER_WRITE_MAX);
        let parts = frames.map_while(|frame| frame.parts(operations)).flatten();
        let mut parts: SmallVec<[IoSlice<'_>; 2 * FRAMES_PER_WRITE_MAX]> =
            parts.filter(|part| !part.is_empty()).map(IoSlice::new).collect();
        let mut unsent = &mut parts[..];
        IoSlice::advance_slices(&mut unsent, channel.front_bytes_sent);
        let taken = router.send(peer, unsent)?;
        Ok((taken, taken == unsent.iter().map(|part| part.len()).sum()))
    }

    fn retire_frames(&mut self, operations: &mut Operations, peer: Peer, bytes: usize) {
        self.to(peer).front_bytes_sent += bytes;
        loop {
            let channel = self.to(peer);
            let Some(frame_bytes) = channel.frames.front().map(Outgoing::bytes) else { return };
            let Some(rest) = channel.front_bytes_sent.checked_sub(frame_bytes) else { return };
            channel.front_bytes_sent = rest;
            let Outgoing { payload, settles, .. } =
                channel.frames.pop_front().expect("it is there");
            if let Payload::Packed(buffer) = payload {
                self.recycle(buffer);
            }
            if let Some(send) = settles {
                operations.settle(send, 1);
            }
        }
    }

    /// Moves the next piece of the oldest stream into the queue of frames.
    fn cut_frame(&mut self, operations: &Operations, peer: Peer) -> bool {
        let channel = self.to(peer);
        let Some(Stream { send, receive, range }) = channel.streams.pop_front() else {
            return false;
        };
        let bytes_max =
            operations[send].transfer().map_or(PAYLOAD_BYTES_MAX, |_| FOREIGN_PIECE_BYTES);
        let end = range.end.min(range.start + bytes_max);
        let frame = Frame::Data { receive, offset: range.start, bytes: end - range.start };
        let settles = (end == range.end).then_some(send);
        channel.frames.push_back(Outgoing::new(
            frame,
            Payload::Of(send, range.start..end),
            settles,
        ));
        if end < range.end {
            channel.streams.push_front(Stream { send, receive, range: end..range.end });
        }
        true
    }

    /// Packs the next piece of the first frame's payload, unless that is one slice.
    fn pack_front(&mut self, operations: &Operations, peer: Peer) {
        let is_unpacked = |front: &mut Outgoing| front.parts(operations).is_none();
        let Some(Outgoing { header, payload: Payload::Of(send, range), settles }) =
            self.to(peer).frames.pop_front_if(is_unpacked)
        else {
            return;
        };
        let (end, mut packed) =
            (range.end.min(range.start + PACKED_BYTES_MAX), self.spare_buffer());
        operations[send].pack(range.start..end, &mut packed);
        let frames = &mut self.to(peer).frames;
        if end < range.end {
            let payload = Payload::Of(send, end..range.end);
            frames.push_front(Outgoing { header: None, payload, settles });
        }
        let settles = settles.filter(|_| end == range.end);
        frames.push_front(Outgoing { header, payload: Payload::Packed(packed), settles });
    }

    /// An empty vector for a payload, reused if one is at hand.
    pub(crate) fn spare_buffer(&mut self) -> Vec<u8> {
        self.spare_buffers.pop().unwrap_or_default()
    }

    pub(crate) fn recycle(&mut self, mut buffer: Vec<u8>) {
        // The longer a buffer, the fewer may lie under it: 8 MiB at most, whatever their sizes.
        const BYTES_TIMES_DEPTH_MAX: usize = 1 << 20;
        if buffer.capacity().max(256) * (self.spare_buffers.len() + 1) <= BYTES_TIMES_DEPTH_MAX {
            buffer.clear();
            self.spare_buffers.push(buffer);
        }
    }
}
