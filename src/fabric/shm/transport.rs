//! Shared memory as the router sees it. A peer's handle is its local rank.

use std::cell::OnceCell;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::exposed::ExposedRegions;
use super::node::Node;
use super::ring::SLOT_BYTES;
use super::stream::Streams;
use crate::data::copy_bytes;
use crate::fabric::transport::{Body, Capabilities, Handle, Receiver, Transport};
use crate::fabric::{Peer, RemoteMemory};
use crate::tuning::Tuning;

pub(crate) struct Shm {
    streams: Streams,
    /// By local rank.
    peers: Vec<Option<Peer>>,
    is_parked: bool,
    regions: OnceCell<Arc<ExposedRegions>>,
}

impl Shm {
    /// Joins as local rank `me` of the `ranks` that share `file`.
    pub(crate) fn join(file: impl AsFd, me: usize, ranks: usize) -> io::Result<Self> {
        let streams = Streams::join(file, me, ranks)?;
        Ok(Self { streams, peers: vec![None; ranks], is_parked: false, regions: OnceCell::new() })
    }

    /// It is known without asking that rank.
    pub(crate) fn address_of(local_rank: usize) -> Vec<u8> {
        (local_rank as u32).to_ne_bytes().to_vec()
    }

    #[inline]
    pub(crate) fn node(&self) -> &Arc<Node> {
        self.streams.node()
    }

    /// Says that ranks share cores.
    pub(crate) fn expect_crowding(&mut self) {
        self.streams.expect_crowding();
    }

    #[inline]
    pub(crate) fn set_waiting(&self, is_waiting: bool) {
        if !self.streams.is_crowded() {
            let Node { segment, me, .. } = &**self.node();
            segment.regions(*me).is_waiting.store(is_waiting.into(), Relaxed);
        }
    }

    #[cfg(test)]
    pub(super) fn polled_pairs(&self) -> usize {
        self.streams.polled()
    }
}

impl Transport for Shm {
    fn name(&self) -> &'static str {
        "shm"
    }

    #[inline]
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            eager_bytes_max: Tuning::get().shm_eager_bytes_max,
            gains_by_coalescing: false,
            writes_in_place: true,
        }
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<Handle> {
        let local_rank = address.try_into().map(u32::from_ne_bytes).ok();
        let local_rank = local_rank
            .filter(|&local_rank| (local_rank as usize) < self.peers.len())
            .ok_or_else(|| io::Error::other("not a shm address"))?;
        self.peers[local_rank as usize] = Some(peer);
        Ok(Handle(local_rank))
    }

    fn send(&mut self, to: Handle, mut parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut total = 0;
        loop {
            // A short part shares its record with the next, as a frame's header with its payload.
            let (head, body): (&[u8], &[u8]);
            (head, body, parts) = match parts {
                [] => return Ok(total),
                [empty, rest @ ..] if empty.is_empty() => {
                    parts = rest;
                    continue;
                }
                [head, body, rest @ ..] if head.len() <= SLOT_BYTES => (&**head, &**body, rest),
                [body, rest @ ..] => (&[][..], &**body, rest),
            };
            let written = self.send_in_place(to, head, Body::Slice(body));
            total += written;
            if written < head.len() + body.len() {
                return Ok(total);
            }
        }
    }

    fn send_in_place(&mut self, Handle(to): Handle, header: &[u8], body: Body<'_>) -> usize {
        let written = self.streams.write(to as usize, header, body);
        // A thread that sleeps already has not asked to be woken for room.
        if written < header.len() + body.len() && self.is_parked && !self.streams.announce_sleep() {
            self.node().wake([self.node().me]);
        }
        written
    }

    #[inline(always)]
    fn send_inline(&mut self, Handle(to): Handle, header: &[u8], payload: &[u8]) -> bool {
        self.streams.write_whole(
            to as usize,
            header,
            payload.len(),
            #[inline(always)]
            |room| copy_bytes(room, payload),
        )
    }

    #[inline(always)]
    fn poll(&mut self, receiver: &mut impl Receiver) -> bool {
        let peers = &self.peers;
        self.streams.read(
            #[inline(always)]
            |from, head, piece| {
                let peer = peers[from].expect("a node's ranks are added at the start");
                receiver.deliver_record(peer, head, piece)
            },
        )
    }

    #[inline(always)]
    fn poll_peer(
        &mut self,
        Handle(from): Handle,
        looks: usize,
        bytes_max: usize,
        deliver: impl FnMut(&[u8], &[u8]),
    ) {
        self.streams.read_from(from as usize, looks, bytes_max, deliver);
    }

    fn remote_memory(&self) -> Option<Arc<dyn RemoteMemory>> {
        let peers = self.peers.iter().enumerate();
        let local_ranks = peers.filter_map(|(local_rank, &peer)| Some((peer?, local_rank)));
        let make = || Arc::new(ExposedRegions::new(self.node().clone(), local_ranks.collect()));
        Some(self.regions.get_or_init(make).clone())
    }

    fn abandon(&mut self, Handle(dead): Handle) {
        self.streams.abandon(dead as usize);
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.node().doorbell.descriptor()
    }

    fn prepare_to_park(&mut self) -> bool {
        self.is_parked = true;
        self.streams.announce_sleep()
    }

    fn unpark(&mut self) {
        self.is_parked = false;
        self.streams.retract_sleep();
    }
}
