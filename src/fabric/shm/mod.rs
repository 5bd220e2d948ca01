//! The fabric within a node: rings and bulk buffers in one memfd, and single copies between
//! address spaces.

mod claim;
mod freight;
mod loans;
mod node;
mod pair;
mod remote;
mod ring;
mod rivalry;
mod segment;
mod shuttle;
mod sleep;
mod stream;
mod sync;

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

pub(crate) use self::loans::{Copied, Loan, Loans, Ticket};
pub(crate) use self::node::Node;
pub(crate) use self::segment::{ARENA_BYTES, Segment};
use self::stream::Streams;
use super::{Fabric, Inbox, Peer};

pub(crate) struct Shm {
    streams: Streams,
    /// By index within the node.
    peers: Vec<Option<Peer>>,
    index_of_peer: foldhash::HashMap<Peer, usize>,
    parked: bool,
}

impl Shm {
    /// Takes seat `me` of the `ranks` that share `file`. No seat may be taken twice.
    pub(crate) fn join(file: impl AsFd, me: usize, ranks: usize) -> io::Result<Self> {
        Ok(Self {
            streams: Streams::join(file, me, ranks)?,
            peers: vec![None; ranks],
            index_of_peer: Default::default(),
            parked: false,
        })
    }

    /// The address of the node's `index`th rank, known without asking it.
    pub(crate) fn address_of(index: usize) -> Vec<u8> {
        (index as u32).to_ne_bytes().to_vec()
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        self.streams.node()
    }

    /// The table for single copies with the peers added so far. Make it once.
    pub(super) fn loans(&self) -> Loans {
        Loans::new(
            self.node().clone(),
            self.index_of_peer.iter().map(|(&peer, &index)| (index, peer)),
        )
    }

    /// [`Fabric::send`] of two parts to the node's `index`th rank, inlined.
    #[inline(always)]
    pub(super) fn write(&mut self, index: usize, head: &[u8], body: &[u8]) -> usize {
        self.streams.write(index, head, body)
    }

    /// Writes both parts as one record, or nothing.
    #[inline(always)]
    pub(crate) fn write_whole(&mut self, index: usize, head: &[u8], body: &[u8]) -> bool {
        self.streams.write_whole(index, head, body)
    }

    /// Whether `bytes` for the node's `index`th rank fit a freight that this rank holds, which is
    /// quicker than a single copy.
    pub(crate) fn prefers_freight(&mut self, index: usize, bytes: usize) -> bool {
        bytes <= freight::FREIGHT_BYTES.min(crate::tuning::Tuning::get().pipelined_bytes_max)
            && self
                .streams
                .find_freight(index, bytes)
                .is_some_and(|depot| depot.rivalry.prefers_freight(bytes))
    }

    /// [`Fabric::poll`], inlined, giving each record as its own bytes and its piece.
    #[inline(always)]
    pub(super) fn read(&mut self, mut deliver: impl FnMut(Peer, &[u8], &[u8])) -> bool {
        let peers = &self.peers;
        self.streams.read(
            #[inline(always)]
            |from, head, piece| {
                deliver(peers[from].expect("a node's ranks are added at the start"), head, piece)
            },
        )
    }

    /// Reads one record from the node's `index`th rank, if it comes within so many looks. Its
    /// piece is expected to be at most `bytes_max`.
    #[inline(always)]
    pub(crate) fn read_from(
        &mut self,
        index: usize,
        looks: usize,
        bytes_max: usize,
        deliver: impl FnMut(&[u8], &[u8]),
    ) {
        self.streams.read_from(index, looks, bytes_max, deliver);
    }
}

impl Fabric for Shm {
    fn name(&self) -> &'static str {
        "shm"
    }

    fn address(&self) -> Vec<u8> {
        Self::address_of(self.node().me)
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<()> {
        let index = address.try_into().map(|bytes| u32::from_ne_bytes(bytes) as usize).ok();
        let index = index
            .filter(|&index| index < self.peers.len())
            .ok_or_else(|| io::Error::other("not a shm address"))?;
        self.peers[index] = Some(peer);
        self.index_of_peer.insert(peer, index);
        Ok(())
    }

    fn send(&mut self, peer: Peer, mut parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let index = *self
            .index_of_peer
            .get(&peer)
            .ok_or_else(|| io::Error::other("not a rank of this node"))?;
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
                [head, body, rest @ ..] if head.len() <= ring::SLOT_BYTES => {
                    (&**head, &**body, rest)
                }
                [body, rest @ ..] => (&[][..], &**body, rest),
            };
            let written = self.write(index, head, body);
            total += written;
            if written < head.len() + body.len() {
                // A thread that sleeps already has not asked to be woken for room.
                if self.parked && !self.streams.announce_sleep() {
                    self.node().wake([self.node().me]);
                }
                return Ok(total);
            }
        }
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        self.read(|peer, head, piece| {
            [head, piece]
                .into_iter()
                .filter(|part| !part.is_empty())
                .for_each(|part| inbox.deliver(peer, part))
        })
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.node().doorbell.descriptor()
    }

    fn prepare_to_park(&mut self) -> bool {
        self.parked = true;
        self.streams.announce_sleep()
    }

    fn unpark(&mut self) {
        self.parked = false;
        self.streams.retract_sleep();
    }
}

#[cfg(all(test, not(loom)))]
mod conformance {
    use super::{Segment, Shm};

    crate::fabric::conformance::suite!(node);

    fn node(ranks: usize) -> Vec<Shm> {
        let file = Segment::create_file().unwrap();
        (0..ranks).map(|me| Shm::join(&file, me, ranks).unwrap()).collect()
    }
}
