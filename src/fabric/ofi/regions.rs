//! The program's buffers while the provider has them: *sinks* that a peer writes, and *sources* that
//! this rank writes from. Each is registered for one message.
//!
//! Closing a registration does not stop a write that has begun on every provider, and on a card it
//! breaks the connection of a write that follows. So a sink is closed by agreement: its writer posts
//! no more chunks, and answers once those under way have arrived.
//!
//! Rule: a region stays valid until [`Regions::try_close`] has said that it is closed, or the
//! endpoint is gone.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;

use foldhash::{HashMap, HashSet};

use super::links::{Links, Notice};
use super::packet::Kind;
use crate::fabric::{Peer, Target};
use crate::sys::ofi::Registration;

/// Larger chunks spread a call thinner; smaller ones let packets pass sooner, and make a revocation
/// wait less.
const CHUNK_BYTES_MAX: usize = 1 << 20;
/// Of all sources together.
pub(super) const CHUNKS_IN_FLIGHT_MAX: usize = 32;
/// Enough to keep the wire busy.
const CHUNKS_PER_SOURCE_MAX: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    Active,
    AskedToStop,
    Stopped,
}

struct Sink {
    peer: Peer,
    registration: Registration,
    writer: Writer,
}

struct Source {
    id: u64,
    peer: Peer,
    memory: *const [u8],
    registration: Option<Registration>,
    /// The peer's number for its sink.
    sink: u64,
    target: Target,
    posted_bytes: usize,
    chunks_in_flight: usize,
    is_stopped: bool,
}

// SAFETY: the rule; any thread may read the memory.
unsafe impl Send for Source {}

impl Source {
    fn has_more(&self) -> bool {
        !self.is_stopped && self.posted_bytes < self.memory.len()
    }
}

#[derive(Default)]
pub(super) struct Regions {
    last_id: u64,
    sinks: HashMap<u64, Sink>,
    /// Oldest first.
    sources: Vec<Source>,
    /// The peers' sinks that they have asked to close.
    closed: HashSet<(Peer, u64)>,
    /// The sources that are over, each with the bytes that it has written.
    pub(super) written: VecDeque<(u64, usize)>,
    pub(super) written_bytes: u64,
    /// The provider had no room for a chunk.
    pub(super) has_backlog: bool,
}

fn deregister(links: &mut Links, registration: Registration) -> io::Result<()> {
    let is_closed = links.endpoint().is_none_or(|endpoint| endpoint.deregister(registration));
    is_closed.then_some(()).ok_or_else(|| io::Error::other("libfabric keeps a registration open"))
}

impl Regions {
    pub(super) fn is_empty(&self) -> bool {
        self.sinks.is_empty() && self.sources.is_empty()
    }

    /// `None` if the memory cannot be registered, as under a low `ulimit -l`.
    ///
    /// # Safety
    /// The rule.
    pub(super) unsafe fn open_sink(
        &mut self,
        links: &mut Links,
        peer: Peer,
        memory: *mut [u8],
    ) -> Option<(u64, Target)> {
        // SAFETY: the rule.
        let registration = unsafe { links.endpoint()?.register_sink(memory) }.ok()?;
        let target = Target { address: registration.address, key: registration.key };
        self.last_id += 1;
        self.sinks.insert(self.last_id, Sink { peer, registration, writer: Writer::Active });
        Some((self.last_id, target))
    }

    /// Notes that the last write to a sink has arrived.
    pub(super) fn seal(&mut self, id: u64) {
        self.sinks.get_mut(&id).into_iter().for_each(|sink| sink.writer = Writer::Stopped);
    }

    /// Has [`advance`](Self::advance) write `memory` to a sink. `None` if that is closed, or as above.
    ///
    /// # Safety
    /// The rule.
    pub(super) unsafe fn open_source(
        &mut self,
        links: &mut Links,
        (peer, sink, target): (Peer, u64, Target),
        memory: *const [u8],
    ) -> Option<u64> {
        if self.closed.remove(&(peer, sink)) {
            return None;
        }
        // SAFETY: the rule.
        let registration = unsafe { links.endpoint()?.register_source(memory) }.ok()?;
        self.last_id += 1;
        self.sources.push(Source {
            id: self.last_id,
            peer,
            memory,
            registration,
            sink,
            target,
            posted_bytes: 0,
            chunks_in_flight: 0,
            is_stopped: false,
        });
        Some(self.last_id)
    }

    pub(super) fn hear(&mut self, links: &mut Links, notice: Notice) {
        match notice {
            Notice::Close(peer, sink) => {
                self.closed.insert((peer, sink));
                match self.sources.iter_mut().find(|it| (it.peer, it.sink) == (peer, sink)) {
                    Some(source) => source.is_stopped = true,
                    None => links.tell(peer, Kind::Closed, sink),
                }
            }
            Notice::Closed(peer, id) => {
                if self.sinks.get(&id).is_some_and(|sink| sink.peer == peer) {
                    self.seal(id);
                }
            }
            Notice::Written(id, outcome) => {
                let Some(source) = self.sources.iter_mut().find(|it| it.id == id) else { return };
                source.chunks_in_flight -= 1;
                outcome.unwrap_or_else(|cause| links.lose(source.peer, cause));
            }
        }
    }

    /// Posts the chunks that there is room for, and ends the sources that are over. After an error the
    /// endpoint must go.
    #[inline]
    pub(super) fn advance(&mut self, links: &mut Links) -> io::Result<()> {
        self.has_backlog = false;
        if self.sources.is_empty() {
            return Ok(());
        }
        let mut in_flight: usize = self.sources.iter().map(|it| it.chunks_in_flight).sum();
        for source in &mut self.sources {
            while source.has_more()
                && source.chunks_in_flight < CHUNKS_PER_SOURCE_MAX
                && in_flight < CHUNKS_IN_FLIGHT_MAX
            {
                if !Self::post_chunk(links, source) {
                    self.has_backlog |= source.has_more();
                    break;
                }
                in_flight += 1;
            }
        }
        for source in self.sources.extract_if(.., |it| !it.has_more() && it.chunks_in_flight == 0) {
            if self.closed.remove(&(source.peer, source.sink)) {
                links.tell(source.peer, Kind::Closed, source.sink);
            }
            // Bytes for a lost peer may not have arrived.
            let bytes = links.address_of(source.peer).map_or(0, |_| source.posted_bytes);
            self.written.push_back((source.id, bytes));
            self.written_bytes += bytes as u64;
            source.registration.map_or(Ok(()), |it| deregister(links, it))?;
        }
        Ok(())
    }

    /// Returns whether the provider took it.
    fn post_chunk(links: &mut Links, source: &mut Source) -> bool {
        let Source { peer, memory, target, posted_bytes: at, .. } = *source;
        let Some((address, endpoint)) = links.address_of(peer).zip(links.endpoint()) else {
            source.is_stopped = true;
            return false;
        };
        let bytes = (memory.len() - at).min(CHUNK_BYTES_MAX).min(endpoint.write_bytes_max());
        let chunk = std::ptr::slice_from_raw_parts(memory.cast::<u8>().wrapping_add(at), bytes);
        let to = (address, target.address.wrapping_add(at as u64), target.key);
        // SAFETY: the rule; a source is not closed while it has a chunk in flight.
        match unsafe { endpoint.write(to, (chunk, source.registration.as_ref()), source.id) } {
            Ok(true) => {
                source.posted_bytes += bytes;
                source.chunks_in_flight += 1;
                true
            }
            Ok(false) => false,
            Err(cause) => {
                source.is_stopped = true;
                links.lose(peer, cause);
                false
            }
        }
    }

    /// Returns whether the provider is done with a region. If not, it has been asked to be. After an
    /// error the endpoint must go.
    pub(super) fn try_close(&mut self, links: &mut Links, id: u64) -> io::Result<bool> {
        let peer = if let Some(source) = self.sources.iter_mut().find(|it| it.id == id) {
            source.is_stopped = true;
            let peer = source.peer;
            self.advance(links)?;
            if self.sources.iter().all(|it| it.id != id) {
                return Ok(true);
            }
            peer
        } else {
            let Some(sink) = self.sinks.get_mut(&id) else { return Ok(true) };
            match sink.writer {
                Writer::Active => links.tell(sink.peer, Kind::Close, id),
                Writer::AskedToStop => {}
                Writer::Stopped => {
                    let sink = self.sinks.remove(&id).expect("it was just found");
                    return deregister(links, sink.registration).map(|()| true);
                }
            }
            sink.writer = Writer::AskedToStop;
            sink.peer
        };
        let lost = || io::Error::other("a rank was lost in the middle of a long message over ofi");
        links.address_of(peer).map(|_| false).ok_or_else(lost)
    }

    /// The endpoint is gone.
    pub(super) fn clear(&mut self) {
        self.sinks.clear();
        self.written.extend(self.sources.drain(..).map(|source| (source.id, 0)));
    }
}
