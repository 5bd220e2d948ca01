//! The packets to and from all peers, on one endpoint.
//!
//! Providers promise no order of completions, so packets are numbered. Nor do they bound what they
//! buffer, so packets are paid for with credit, which comes back once the engine has taken them.

use std::io::{self, ErrorKind, IoSlice};
use std::mem;
use std::time::Duration;

use rmpi_launch::diagnosis::Flow;

use super::link::{Health, Link};
use super::packet::{HEADER_BYTES, Header, Kind};
use crate::data::copy_bytes;
use crate::fabric::Peer;
use crate::sys::ofi::{Address, Buffer, Chunk, Completion, Endpoint, Work};

/// A provider that injects more makes a second copy of it.
const INJECTED_BYTES_MAX: usize = 256;
/// More than it takes for every posted operation to complete.
const DRAINING_POLLS_MAX: usize = 256;

/// The next piece of a peer's stream.
pub(super) enum Payload {
    /// A whole packet of so many bytes.
    Buffered(Buffer, usize),
    Copied(Vec<u8>),
}

impl Payload {
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Buffered(buffer, bytes) => &buffer[HEADER_BYTES..*bytes],
            Self::Copied(bytes) => bytes,
        }
    }
}

/// What has happened to a region, by its number.
pub(super) enum Notice {
    Close(Peer, u64),
    Closed(Peer, u64),
    Chunk(Chunk, Option<Buffer>, io::Result<()>),
}

/// The payload bytes that this rank has sent in each way.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) injected: u64,
    pub(super) buffered: u64,
    /// Of messages, in place.
    pub(super) written: u64,
    /// Of windows, in either direction.
    pub(super) one_sided: u64,
}

pub(super) struct Links {
    me: Peer,
    token: u64,
    /// `None` after [`halt`](Self::halt).
    endpoint: Option<Endpoint>,
    by_peer: Vec<Option<Box<Link>>>,
    /// The peers that have had a packet or a transfer.
    contacted: Vec<Peer>,
    /// The peers that have refused packets.
    backlogged: Vec<Peer>,
    /// The peers whose last send fell short.
    stalled: Vec<Peer>,
    /// The last is the one in cache.
    send_buffers: Vec<Buffer>,
    /// Those that are yet to be posted again.
    receive_buffers: Vec<Buffer>,
    payload_bytes_max: usize,
    injected_bytes_max: usize,
    /// So that a peer that takes nothing leaves some for the others.
    buffers_per_peer_max: usize,
    completions: Vec<Completion>,
    /// For the engine, in order.
    pub(super) arrivals: Vec<(Peer, Payload)>,
    pub(super) losses: Vec<(Peer, io::Error)>,
    pub(super) counts: Counts,
}

fn copy_of(error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string())
}

impl Links {
    pub(super) fn new(
        (me, token): (Peer, u64),
        mut endpoint: Endpoint,
        mut send_buffers: Vec<Buffer>,
        survives: bool,
    ) -> io::Result<Self> {
        let sizes = endpoint.sizes();
        let mut receive_buffers = send_buffers.split_off(sizes.sends);
        while endpoint.receive(&mut receive_buffers)? {}
        // An injection that fails does not say to whom, and so costs every peer.
        let injected_bytes_max =
            if survives { 0 } else { endpoint.inject_bytes_max().min(INJECTED_BYTES_MAX) };
        Ok(Self {
            injected_bytes_max,
            me,
            token,
            endpoint: Some(endpoint),
            by_peer: Vec::new(),
            contacted: Vec::new(),
            backlogged: Vec::new(),
            stalled: Vec::new(),
            send_buffers,
            receive_buffers,
            payload_bytes_max: sizes.buffer_bytes - HEADER_BYTES,
            buffers_per_peer_max: sizes.sends.div_ceil(2),
            completions: Vec::new(),
            arrivals: Vec::new(),
            losses: Vec::new(),
            counts: Counts::default(),
        })
    }

    pub(super) fn add(&mut self, peer: Peer, name: &[u8], is_near: bool) -> io::Result<()> {
        if self.link(peer).is_none() {
            let address = self.endpoint().ok_or(ErrorKind::NotConnected)?.insert(name)?;
            self.by_peer.resize_with(self.by_peer.len().max(peer.index() + 1), || None);
            self.by_peer[peer.index()] = Some(Box::new(Link::new(address, is_near)));
        }
        Ok(())
    }

    pub(super) fn endpoint(&mut self) -> Option<&mut Endpoint> {
        self.endpoint.as_mut()
    }

    #[inline]
    fn link(&self, peer: Peer) -> Option<&Link> {
        self.by_peer.get(peer.index())?.as_deref()
    }

    #[inline]
    fn live_link(&mut self, peer: Peer) -> Option<&mut Link> {
        self.by_peer.get_mut(peer.index())?.as_deref_mut().filter(|link| link.loss.is_none())
    }

    /// `None` if the peer is lost, or not this transport's.
    pub(super) fn address_of(&self, peer: Peer) -> Option<Address> {
        self.link(peer).filter(|link| link.loss.is_none()).map(|link| link.address)
    }

    pub(super) fn carries_packets_for(&self, peer: Peer) -> bool {
        self.link(peer).is_some_and(|link| link.loss.is_none() && !link.is_near)
    }

    /// What a transfer needs, with the free bounce buffers.
    pub(super) fn way_to(
        &mut self,
        peer: Peer,
    ) -> Option<(Address, &mut Endpoint, &mut Vec<Buffer>)> {
        let link = self.live_link(peer)?;
        let address = link.address;
        if link.liveness.is_none() {
            link.liveness = Some(Default::default());
            self.contacted.push(peer);
        }
        Some((address, self.endpoint.as_mut()?, &mut self.send_buffers))
    }

    /// A transfer is done with a bounce buffer.
    pub(super) fn take_back(&mut self, buffer: Buffer) {
        self.send_buffers.push(buffer);
    }

    /// Whether a packet has come from `peer`, or why none will.
    pub(super) fn has_heard_from(&self, peer: Peer) -> io::Result<bool> {
        let link = self.link(peer).ok_or(ErrorKind::NotFound)?;
        link.loss.as_ref().map_or(Ok(link.has_spoken), |loss| Err(copy_of(loss)))
    }

    pub(super) fn traffic(&self, peer: Peer) -> Flow {
        self.link(peer).map_or_else(Flow::default, |link| link.traffic)
    }

    #[inline]
    fn has_room(&self, peer: Peer) -> bool {
        !self.send_buffers.is_empty()
            && self.link(peer).is_some_and(|link| {
                link.loss.is_none()
                    && link.refused.is_empty()
                    && link.has_credit_for(self.payload_bytes_max)
                    && link.buffers_in_flight < self.buffers_per_peer_max
            })
    }

    /// Whether the engine has something to do.
    pub(super) fn has_news(&self) -> bool {
        !self.arrivals.is_empty()
            || !self.losses.is_empty()
            || self.stalled.iter().any(|&peer| self.has_room(peer))
    }

    /// The engine will try the sends that have room now, if it still wants to.
    pub(super) fn forget_room(&mut self) {
        let mut stalled = mem::take(&mut self.stalled);
        stalled.retain(|&peer| !self.has_room(peer));
        self.stalled = stalled;
    }

    /// Whether something waits for room in the provider, which no descriptor announces.
    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        !self.backlogged.is_empty()
    }

    /// Takes as much of `parts` as there is room for.
    #[inline]
    pub(super) fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let total: usize = parts.iter().map(|part| part.len()).sum();
        let (mut parts, mut part, mut taken) = (parts.iter(), &[][..], 0);
        while taken < total && self.has_room(peer) {
            let (me, bytes) = (self.me, self.payload_bytes_max.min(total - taken));
            let link = self.live_link(peer).expect("it has room");
            let header = link.next_header(Kind::Stream, me, bytes).encode(self.token);
            let buffer = self.send_buffers.last_mut().expect("there is room");
            buffer[..HEADER_BYTES].copy_from_slice(&header);
            let mut room = &mut buffer[HEADER_BYTES..][..bytes];
            while !room.is_empty() {
                if part.is_empty() {
                    part = parts.next().expect("they hold `total` bytes");
                }
                let (piece, place);
                (piece, part) = part.split_at(part.len().min(room.len()));
                (place, room) = room.split_at_mut(piece.len());
                copy_bytes(place, piece);
            }
            if !self.post(peer, Kind::Stream, HEADER_BYTES + bytes) {
                let buffer = self.send_buffers.last().expect("it was not taken");
                self.hold(peer, Kind::Stream, buffer[..HEADER_BYTES + bytes].to_vec());
            }
            taken += bytes;
        }
        if let Some(loss) = self.link(peer).and_then(|link| link.loss.as_ref()) {
            return Err(copy_of(loss));
        }
        self.stalled.retain(|&other| other != peer);
        if taken < total {
            self.stalled.push(peer);
        }
        Ok(taken)
    }

    /// Sends a packet that is not of the stream, now or as soon as the provider has room.
    pub(super) fn tell(&mut self, peer: Peer, kind: Kind, region: u64) {
        let (me, token) = (self.me, self.token);
        if let Some(link) = self.live_link(peer) {
            let header = link.next_header(kind, me, 0).encode(token);
            self.hold(peer, kind, [&header[..], &region.to_ne_bytes()].concat());
            self.post_backlog();
        }
    }

    /// Offers the provider so many `bytes` of the last send buffer. Returns whether it took them.
    #[inline]
    fn post(&mut self, peer: Peer, kind: Kind, bytes: usize) -> bool {
        let (Some(endpoint), Some(link)) = (&mut self.endpoint, &mut self.by_peer[peer.index()])
        else {
            return false;
        };
        let liveness = link.liveness.get_or_insert_with(|| {
            self.contacted.push(peer);
            Default::default()
        });
        let is_injected = kind != Kind::Probe && bytes <= self.injected_bytes_max;
        let outcome = match self.send_buffers.last() {
            Some(buffer) if is_injected => endpoint.inject(link.address, &buffer[..bytes]),
            _ => endpoint.send(link.address, (&mut self.send_buffers, bytes), peer.index() as u32),
        };
        match outcome {
            Ok(true) => {
                liveness.note_taken();
                link.buffers_in_flight += usize::from(!is_injected);
                let Counts { injected, buffered, .. } = &mut self.counts;
                *if is_injected { injected } else { buffered } += (bytes - HEADER_BYTES) as u64;
                true
            }
            Ok(false) => false,
            Err(cause) => {
                self.lose(peer, cause);
                false
            }
        }
    }

    #[cold]
    fn hold(&mut self, peer: Peer, kind: Kind, packet: Vec<u8>) {
        let Some(link) = self.live_link(peer) else { return };
        link.refused.push_back((kind, packet));
        if !self.backlogged.contains(&peer) {
            self.backlogged.push(peer);
        }
    }

    /// Returns whether the provider took any.
    fn post_backlog(&mut self) -> bool {
        let (mut peers, mut moved) = (mem::take(&mut self.backlogged), false);
        peers.retain(|&peer| {
            while let Some((kind, packet)) =
                self.live_link(peer).and_then(|it| it.refused.pop_front())
            {
                let is_copied = self
                    .send_buffers
                    .last_mut()
                    .map(|it| it[..packet.len()].copy_from_slice(&packet));
                if is_copied.is_none() || !self.post(peer, kind, packet.len()) {
                    return self
                        .live_link(peer)
                        .map(|it| it.refused.push_front((kind, packet)))
                        .is_some();
                }
                moved = true;
            }
            false
        });
        self.backlogged = peers;
        moved
    }

    /// Lets the provider move, and returns whether anything did.
    #[inline]
    pub(super) fn progress(&mut self, notices: &mut Vec<Notice>) -> io::Result<bool> {
        let Some(endpoint) = &mut self.endpoint else { return Ok(false) };
        // Only now, so that an answer to the last packet has not waited for it.
        while endpoint.receive(&mut self.receive_buffers)? {}
        endpoint.poll(&mut self.completions)?;
        let moved = !self.completions.is_empty();
        if moved {
            let mut completions = mem::take(&mut self.completions);
            completions.drain(..).try_for_each(|completion| self.complete(completion, notices))?;
            self.completions = completions;
        }
        Ok(moved | (self.has_backlog() && self.post_backlog()))
    }

    #[inline]
    fn complete(&mut self, completion: Completion, notices: &mut Vec<Notice>) -> io::Result<()> {
        match (completion.work, completion.outcome) {
            (Some(Work::Receive(buffer)), Ok(bytes)) => self.accept(buffer, bytes, notices),
            // A stranger's packet may be too long, or break off.
            (Some(Work::Receive(buffer)), Err(_)) => self.receive_buffers.push(buffer),
            (Some(Work::Send(buffer, peer)), outcome) => {
                let peer = Peer::new(peer as usize);
                self.send_buffers.push(buffer);
                self.live_link(peer).into_iter().for_each(|link| link.buffers_in_flight -= 1);
                outcome.err().into_iter().for_each(|cause| self.lose(peer, cause));
            }
            (Some(Work::Chunk(chunk, buffer)), outcome) => {
                notices.push(Notice::Chunk(chunk, buffer, outcome.map(drop)))
            }
            // Some stream has a gap, and there is no telling whose.
            (None, outcome) => return outcome.map(drop),
        }
        Ok(())
    }

    #[inline]
    fn accept(&mut self, buffer: Buffer, bytes: usize, notices: &mut Vec<Notice>) {
        let header = buffer.get(..bytes).and_then(|packet| Header::decode(packet, self.token));
        let link = header.and_then(|it| self.by_peer.get_mut(it.from.index())?.as_deref_mut());
        let Some((header, link)) = header.zip(link.filter(|link| link.loss.is_none())) else {
            return self.receive_buffers.push(buffer);
        };
        let (from, payload) = (header.from, &buffer[HEADER_BYTES..bytes]);
        link.hear(header);
        match (header.kind, payload.try_into().map(u64::from_ne_bytes)) {
            (Kind::Stream, _) if link.admit(header.sequence, payload) => {
                self.arrivals.push((from, Payload::Buffered(buffer, bytes)));
                while let Some(payload) = link.next_early() {
                    self.arrivals.push((from, Payload::Copied(payload)));
                }
                return;
            }
            (Kind::Greeting, _) => self.tell(from, Kind::Credit, 0),
            (Kind::Close, Ok(region)) => notices.push(Notice::Close(from, region)),
            (Kind::Closed, Ok(region)) => notices.push(Notice::Closed(from, region)),
            _ => {}
        }
        self.receive_buffers.push(buffer);
    }

    /// Frees the buffers of the arrivals from `first` on, which the engine may not take for a while.
    pub(super) fn copy_arrivals(&mut self, first: usize) {
        for (_, payload) in &mut self.arrivals[first..] {
            if let Payload::Buffered(..) = payload
                && let copy = Payload::Copied(payload.bytes().to_vec())
                && let Payload::Buffered(buffer, _) = mem::replace(payload, copy)
            {
                self.receive_buffers.push(buffer);
            }
        }
    }

    /// Takes back a payload that the engine has had.
    #[inline]
    pub(super) fn consume(&mut self, peer: Peer, payload: Payload) {
        let link = self.by_peer[peer.index()].as_mut().expect("it has sent");
        if link.consume(payload.bytes().len()) {
            self.tell(peer, Kind::Credit, 0);
        }
        if let Payload::Buffered(buffer, _) = payload {
            self.receive_buffers.push(buffer);
        }
    }

    /// Counts `time` as passed. It probes idle links, since providers tell of a fault only when they send.
    pub(super) fn examine(&mut self, time: Duration, timeout: Duration) {
        for peer in self.contacted.clone() {
            let Some(link) = self.live_link(peer) else { continue };
            let is_busy = !link.refused.is_empty() || link.buffers_in_flight > 0;
            match link.liveness.get_or_insert_default().examine(time, is_busy, timeout) {
                Health::Fine => {}
                Health::NeedsProbe => self.tell(peer, Kind::Probe, 0),
                Health::Unreachable => {
                    let seconds = timeout.as_secs_f64();
                    let cause =
                        format!("no sign of life over ofi for {seconds} s (see --silence-timeout)");
                    self.lose(peer, io::Error::new(ErrorKind::TimedOut, cause));
                }
            }
        }
    }

    #[cold]
    pub(super) fn lose(&mut self, peer: Peer, cause: io::Error) {
        if let Some(link) = self.live_link(peer) {
            (link.loss, link.refused) = (Some(copy_of(&cause)), Default::default());
            let loss = (!link.is_near).then_some((peer, cause));
            self.losses.extend(loss);
        }
    }

    /// Loses every peer, and gives the endpoint away.
    #[cold]
    pub(super) fn halt(&mut self, cause: &io::Error) -> Option<Endpoint> {
        (0..self.by_peer.len()).for_each(|index| self.lose(Peer::new(index), copy_of(cause)));
        self.backlogged.clear();
        let mut endpoint = self.endpoint.take()?;
        // rxm handles what is still queued only after it has freed the connections, and may crash.
        for _ in 0..DRAINING_POLLS_MAX {
            self.completions.clear();
            if endpoint.poll(&mut self.completions).is_err() || self.completions.is_empty() {
                break;
            }
        }
        Some(endpoint)
    }
}
