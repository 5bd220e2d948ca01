//! The program's memory while the provider has it: *sinks* that a peer writes for one message, parts of
//! windows, and this rank's own transfers.
//!
//! Closing a registration does not stop a write that has begun on every provider, and on a card it
//! breaks the connection of a write that follows. So a sink is closed by agreement: its writer posts
//! no more chunks, and answers once those under way have arrived. A window's members have agreed before
//! its part is closed.
//!
//! Rule: a region stays valid until [`Regions::try_close`] has said that it is closed, or the
//! endpoint is gone.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;

use foldhash::{HashMap, HashSet};

use super::links::{Links, Notice};
use super::packet::Kind;
use super::transfer::{Ended, Transfer};
use crate::fabric::{Peer, Target};
use crate::sys::ofi::{Motion, Registration};

/// Of all transfers together. It leaves bounce buffers for packets.
pub(super) const CHUNKS_IN_FLIGHT_MAX: usize = 32;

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

#[derive(Default)]
pub(super) struct Regions {
    last_id: u64,
    sinks: HashMap<u64, Sink>,
    windows: HashMap<u64, Registration>,
    /// Oldest first, each with the peer's number for its sink if it is a message.
    transfers: Vec<(Transfer, Option<u64>)>,
    /// The peers' sinks that they have asked to close.
    closed: HashSet<(Peer, u64)>,
    /// The transfers that are over, each with the bytes that it has moved.
    pub(super) ended: VecDeque<(u64, usize)>,
    /// The provider had no room for a chunk.
    pub(super) has_backlog: bool,
}

fn deregister(links: &mut Links, registration: Registration) -> io::Result<()> {
    let is_closed = links.endpoint().is_none_or(|endpoint| endpoint.deregister(registration));
    is_closed.then_some(()).ok_or_else(|| io::Error::other("libfabric keeps a registration open"))
}

impl Regions {
    pub(super) fn is_moving(&self) -> bool {
        !self.sinks.is_empty() || !self.transfers.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_moving() && self.windows.is_empty()
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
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
        let id = self.new_id();
        self.sinks.insert(id, Sink { peer, registration, writer: Writer::Active });
        Some((id, target))
    }

    /// Likewise.
    ///
    /// # Safety
    /// The rule.
    pub(super) unsafe fn open_window(
        &mut self,
        links: &mut Links,
        memory: *mut [u8],
    ) -> Option<(u64, Target)> {
        // SAFETY: the rule.
        let registration = unsafe { links.endpoint()?.register_window(memory) }.ok()?;
        let (id, target) =
            (self.new_id(), Target { address: registration.address, key: registration.key });
        self.windows.insert(id, registration);
        Some((id, target))
    }

    /// Notes that the last write to a sink has arrived.
    pub(super) fn seal(&mut self, id: u64) {
        self.sinks.get_mut(&id).into_iter().for_each(|sink| sink.writer = Writer::Stopped);
    }

    /// Whether `peer` has asked to close its `sink`. It is told so only once.
    pub(super) fn take_closing(&mut self, peer: Peer, sink: u64) -> bool {
        self.closed.remove(&(peer, sink))
    }

    /// Has [`advance`](Self::advance) make a transfer, to the peer's `sink` or else to a window.
    ///
    /// # Safety
    /// The rule. `memory` is writable if anything comes back.
    pub(super) unsafe fn open_transfer(
        &mut self,
        links: &mut Links,
        (to, sink): ((Peer, Target), Option<u64>),
        motion: Motion,
        memory: *mut [u8],
    ) -> u64 {
        let id = self.new_id();
        // SAFETY: the caller's promise.
        self.transfers.push((unsafe { Transfer::new(links, id, to, motion, memory) }, sink));
        id
    }

    fn transfer(&mut self, id: u64) -> Option<&mut Transfer> {
        self.transfers.iter_mut().map(|(transfer, _)| transfer).find(|it| it.id == id)
    }

    pub(super) fn hear(&mut self, links: &mut Links, notice: Notice) {
        match notice {
            Notice::Close(peer, sink) => {
                self.closed.insert((peer, sink));
                match self.transfers.iter_mut().find(|it| (it.0.peer, it.1) == (peer, Some(sink))) {
                    Some((transfer, _)) => transfer.stop(),
                    None => links.tell(peer, Kind::Closed, sink),
                }
            }
            Notice::Closed(peer, id) => {
                if self.sinks.get(&id).is_some_and(|sink| sink.peer == peer) {
                    self.seal(id);
                }
            }
            Notice::Chunk(chunk, buffer, outcome) => {
                if let Some(transfer) = self.transfer(chunk.transfer) {
                    transfer.complete_chunk(links, (chunk.range, buffer.as_ref()), outcome);
                }
                buffer.into_iter().for_each(|buffer| links.take_back(buffer));
            }
        }
    }

    /// Posts the chunks that there is room for, and ends the transfers that are over. After an error the
    /// endpoint must go.
    #[inline]
    pub(super) fn advance(&mut self, links: &mut Links) -> io::Result<()> {
        self.has_backlog = false;
        if self.transfers.is_empty() {
            return Ok(());
        }
        let mut in_flight: usize = self.transfers.iter().map(|it| it.0.chunks_in_flight).sum();
        for (transfer, _) in &mut self.transfers {
            while transfer.wants_to_post() && in_flight < CHUNKS_IN_FLIGHT_MAX {
                if !transfer.post_chunk(links) {
                    self.has_backlog |= transfer.has_more();
                    break;
                }
                in_flight += 1;
            }
        }
        for (transfer, sink) in self.transfers.extract_if(.., |it| it.0.is_over()) {
            if let Some(sink) = sink.filter(|&sink| self.closed.remove(&(transfer.peer, sink))) {
                links.tell(transfer.peer, Kind::Closed, sink);
            }
            let (id, Ended { bytes, was_staged, registration }) =
                (transfer.id, transfer.end(links));
            self.ended.push_back((id, bytes));
            *match (sink, was_staged) {
                (None, _) => &mut links.counts.one_sided,
                (_, true) => &mut links.counts.buffered,
                (_, false) => &mut links.counts.written,
            } += bytes as u64;
            registration.map_or(Ok(()), |it| deregister(links, it))?;
        }
        Ok(())
    }

    /// Returns whether the provider is done with a region. If not, it has been asked to be. After an
    /// error the endpoint must go.
    pub(super) fn try_close(&mut self, links: &mut Links, id: u64) -> io::Result<bool> {
        if let Some(registration) = self.windows.remove(&id) {
            return deregister(links, registration).map(|()| true);
        }
        let peer = if let Some(transfer) = self.transfer(id) {
            transfer.stop();
            let peer = transfer.peer;
            self.advance(links)?;
            if self.transfer(id).is_none() {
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
        let lost = || io::Error::other("a rank was lost in the middle of a transfer over ofi");
        links.address_of(peer).map(|_| false).ok_or_else(lost)
    }

    /// The endpoint is gone.
    pub(super) fn clear(&mut self) {
        self.sinks.clear();
        self.windows.clear();
        self.ended.extend(self.transfers.drain(..).map(|(transfer, _)| (transfer.id, 0)));
    }
}
