//! Remote memory within a node: a table of each rank's exposed regions, in shared memory, and the
//! kernel's copies between address spaces. A key is an entry's index and generation.
//!
//! Rule: a peer copies only under a claim, within the region's bounds and in the direction that it
//! allows.
#![allow(unsafe_code)]

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::claim::UNLIMITED;
use super::detour;
use super::node::Node;
use super::segment::{REGIONS, RegionEntry};
use crate::fabric::{Copied, Grant, Peer, RemoteKey, RemoteMemory};
use crate::locked::MutexExt;
use crate::sys::remote::Process;

const READ: u32 = 1;
const WRITE: u32 = 2;
/// A copy is over long before its owner has yielded so often, unless its rank has died or lost its core.
const LOOKS_PER_SEARCH: u32 = 1 << 10;

pub(super) struct ExposedRegions {
    node: Arc<Node>,
    vacant: Mutex<Vec<usize>>,
    local_ranks: HashMap<Peer, usize>,
    /// By local rank.
    processes: Vec<Process>,
}

/// Beyond the table if the key was forged.
fn index_of(key: RemoteKey) -> usize {
    (key.0.get() as u32).wrapping_sub(1) as usize
}

fn key_of(index: usize, generation: u32) -> Option<RemoteKey> {
    NonZeroU64::new(u64::from(generation) << 32 | (index as u64 + 1)).map(RemoteKey)
}

impl ExposedRegions {
    pub(super) fn new(node: Arc<Node>, local_ranks: HashMap<Peer, usize>) -> Self {
        let processes = (0..node.local_size()).map(|_| Process::default()).collect();
        Self { node, vacant: Mutex::new((0..REGIONS).rev().collect()), local_ranks, processes }
    }

    fn own_entry(&self, index: usize) -> &RegionEntry {
        &self.node.segment.regions(self.node.me).entries[index]
    }

    /// Runs `copy` on the owner's process and the address of `offset`, if the rule allows it.
    fn under_claim(
        &self,
        (peer, key): (Peer, RemoteKey),
        (offset, bytes): (usize, usize),
        right: u32,
        copy: impl FnOnce(&Process, usize) -> bool,
    ) -> Copied {
        let Some(&local_rank) = self.local_ranks.get(&peer) else { return Copied::Unclaimed };
        let (process, segment) = (&self.processes[local_rank], &self.node.segment);
        let Some(entry) = segment.regions(local_rank).entries.get(index_of(key)) else {
            return Copied::Unclaimed;
        };
        if !process.identify(|| segment.header(local_rank).identity()) {
            return Copied::Unclaimed;
        }
        let claimants = &segment.regions(self.node.me).claimants;
        // The claim publishes this.
        claimants.fetch_add(1, Relaxed);
        if !entry.claim.claim((key.0.get() >> 32) as u32) {
            claimants.fetch_sub(1, Release);
            return Copied::Unclaimed;
        }
        let is_done = entry.rights.load(Relaxed) & right != 0
            && offset.checked_add(bytes).is_some_and(|end| end as u64 <= entry.bytes.load(Relaxed))
            && copy(process, entry.address.load(Relaxed) as usize + offset);
        entry.claim.release();
        claimants.fetch_sub(1, Release);
        if is_done { Copied::Done } else { Copied::Refused }
    }
}

impl RemoteMemory for ExposedRegions {
    fn reaches(&self, peer: Peer) -> bool {
        self.local_ranks.get(&peer).is_some_and(|&rank| !self.processes[rank].is_refused())
    }

    fn is_attended(&self, peer: Peer) -> bool {
        let segment = &self.node.segment;
        self.local_ranks.get(&peer).is_some_and(|&rank| {
            segment.regions(rank).is_waiting.load(Relaxed) != 0
                && !segment.header(rank).sleep.is_announced()
        })
    }

    unsafe fn expose(&self, memory: *mut [u8], grant: Grant) -> Option<RemoteKey> {
        let (rights, copies, name, spared_entries) = match grant {
            Grant::Read => (READ, UNLIMITED, 0, 0),
            Grant::Write { chunks: UNLIMITED.. } => return None,
            Grant::Write { chunks } => (WRITE, chunks, 0, 0),
            // These last, and must leave room for messages.
            Grant::Both { name } => (READ | WRITE, UNLIMITED, name, REGIONS / 2),
        };
        let index =
            Some(self.vacant.locked()).filter(|vacant| vacant.len() > spared_entries)?.pop()?;
        let entry = self.own_entry(index);
        entry.address.store(memory.cast::<u8>().expose_provenance() as u64, Relaxed);
        entry.bytes.store(memory.len() as u64, Relaxed);
        entry.rights.store(rights, Relaxed);
        entry.name.store(name, Relaxed);
        key_of(index, entry.claim.open(copies))
    }

    fn find(&self, peer: Peer, name: u64) -> Option<RemoteKey> {
        let mut entries =
            self.node.segment.regions(*self.local_ranks.get(&peer)?).entries.iter().enumerate();
        entries.find_map(|(index, entry)| {
            // First, so that the key is stale if the rest is of another region.
            let generation = entry.claim.generation();
            let is_meant =
                entry.rights.load(Relaxed) == READ | WRITE && entry.name.load(Relaxed) == name;
            key_of(index, generation).filter(|_| is_meant)
        })
    }

    fn take_chunk(&self, key: RemoteKey) -> bool {
        self.own_entry(index_of(key)).claim.take()
    }

    fn take_rest(&self, key: RemoteKey) -> u32 {
        self.own_entry(index_of(key)).claim.take_rest()
    }

    unsafe fn close(&self, key: RemoteKey) {
        // No claim is new, so a rank that is once seen to have none, or to have ended, is out of it.
        let (node, mut cleared, mut looks) = (&self.node, 0, 0_u32);
        self.own_entry(index_of(key)).claim.close(|| {
            looks = looks.wrapping_add(1);
            let is_out = |&rank: &usize| {
                node.segment.regions(rank).claimants.load(Acquire) == 0 || node.has_ended(rank)
            };
            if looks.is_multiple_of(LOOKS_PER_SEARCH) {
                cleared += (cleared..node.local_size()).take_while(is_out).count();
            }
            cleared == node.local_size()
        });
        self.vacant.locked().push(index_of(key));
    }

    fn read(&self, peer: Peer, key: RemoteKey, offset: usize, into: &mut [u8]) -> Copied {
        let part = (offset, into.len());
        self.under_claim((peer, key), part, READ, |process, address| {
            detour::read(process, address, into)
        })
    }

    fn write(&self, peer: Peer, key: RemoteKey, offset: usize, from: &[u8]) -> Copied {
        self.under_claim((peer, key), (offset, from.len()), WRITE, |process, address| {
            // SAFETY: the rule.
            let write = |bytes: &[u8]| unsafe { process.write(address, bytes) };
            detour::write(address, from, write)
        })
    }
}
