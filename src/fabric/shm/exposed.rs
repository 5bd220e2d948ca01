//! Remote memory within a node: a table of each rank's exposed regions, in shared memory, and the
//! kernel's copies between address spaces. A key is an entry's index and generation.
//!
//! Rule: a peer copies only under a claim, within the region's bounds and in the direction that it
//! allows.
#![allow(unsafe_code)]

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use super::claim::COPIES_MAX;
use super::detour;
use super::node::Node;
use super::segment::{REGIONS, RegionEntry};
use crate::fabric::{Copied, Peer, RemoteKey, RemoteMemory};
use crate::sys::remote::Process;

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

impl ExposedRegions {
    pub(super) fn new(node: Arc<Node>, local_ranks: HashMap<Peer, usize>) -> Self {
        let processes = (0..node.local_size()).map(|_| Process::default()).collect();
        Self { node, vacant: Mutex::new((0..REGIONS).rev().collect()), local_ranks, processes }
    }

    fn vacant(&self) -> MutexGuard<'_, Vec<usize>> {
        self.vacant.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn own_entry(&self, index: usize) -> &RegionEntry {
        &self.node.segment.regions(self.node.me)[index]
    }

    /// Runs `copy` on the owner's process and the address of `offset`, if the rule allows it.
    fn under_claim(
        &self,
        (peer, key): (Peer, RemoteKey),
        (offset, bytes): (usize, usize),
        writes: bool,
        copy: impl FnOnce(&Process, usize) -> bool,
    ) -> Copied {
        let Some(&local_rank) = self.local_ranks.get(&peer) else { return Copied::Unclaimed };
        let (process, segment) = (&self.processes[local_rank], &self.node.segment);
        let Some(entry) = segment.regions(local_rank).get(index_of(key)) else {
            return Copied::Unclaimed;
        };
        if !process.identify(|| segment.header(local_rank).identity())
            || !entry.claim.claim((key.0.get() >> 32) as u32)
        {
            return Copied::Unclaimed;
        }
        let is_done = (entry.writable.load(Relaxed) != 0) == writes
            && offset.checked_add(bytes).is_some_and(|end| end as u64 <= entry.bytes.load(Relaxed))
            && copy(process, entry.address.load(Relaxed) as usize + offset);
        entry.claim.release();
        if is_done { Copied::Done } else { Copied::Refused }
    }
}

impl RemoteMemory for ExposedRegions {
    fn reaches(&self, peer: Peer) -> bool {
        self.local_ranks.get(&peer).is_some_and(|&rank| !self.processes[rank].is_refused())
    }

    unsafe fn expose(&self, memory: *mut [u8], writable_chunks: Option<u32>) -> Option<RemoteKey> {
        let index = self.vacant().pop()?;
        let entry = self.own_entry(index);
        entry.address.store(memory.cast::<u8>().expose_provenance() as u64, Relaxed);
        entry.bytes.store(memory.len() as u64, Relaxed);
        entry.writable.store(writable_chunks.is_some().into(), Relaxed);
        let generation = entry.claim.open(writable_chunks.unwrap_or(COPIES_MAX));
        NonZeroU64::new(u64::from(generation) << 32 | (index as u64 + 1)).map(RemoteKey)
    }

    fn take_chunk(&self, key: RemoteKey) -> bool {
        self.own_entry(index_of(key)).claim.take()
    }

    fn take_rest(&self, key: RemoteKey) -> u32 {
        self.own_entry(index_of(key)).claim.take_rest()
    }

    unsafe fn close(&self, key: RemoteKey) {
        self.own_entry(index_of(key)).claim.close();
        self.vacant().push(index_of(key));
    }

    fn read(&self, peer: Peer, key: RemoteKey, offset: usize, into: &mut [u8]) -> Copied {
        let part = (offset, into.len());
        self.under_claim((peer, key), part, false, |process, address| {
            detour::read(process, address, into)
        })
    }

    fn write(&self, peer: Peer, key: RemoteKey, offset: usize, from: &[u8]) -> Copied {
        self.under_claim((peer, key), (offset, from.len()), true, |process, address| {
            // SAFETY: the rule.
            let write = |bytes: &[u8]| unsafe { process.write(address, bytes) };
            detour::write(address, from, write)
        })
    }
}
