//! Copies to and from another rank's address space, by `process_vm_readv` and `process_vm_writev`.
//!
//! Rule: a pid is used only after its cookie was read through it, since it may mean another process
//! in this rank's namespace. Once the kernel has refused a rank, it is not asked again.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use super::node::Node;
use crate::data::copy_bytes;
use crate::sys::cpu::PAGE_BYTES;
use crate::sys::remote::{read, write};
use crate::tuning::Tuning;

const UNTRIED: i32 = 0;
const REFUSED: i32 = -1;
const KEPT_DETOUR_BYTES_MAX: usize = 2 << 20;

/// A rank's proven pid, or why there is none.
#[derive(Default)]
pub(super) struct Reach(AtomicI32);

impl Node {
    pub(super) fn may_reach(&self, rank: usize) -> bool {
        self.reach[rank].0.load(Relaxed) != REFUSED
    }

    /// `None` if the kernel refuses. `rank` must have written to this one before.
    pub(super) fn proven_pid(&self, rank: usize) -> Option<i32> {
        let reach = &self.reach[rank].0;
        if reach.load(Relaxed) == UNTRIED {
            let (presence, mut cookie) = (self.segment.presence(rank), [0; 8]);
            let pid = presence.pid.load(Relaxed) as i32;
            let is_proven = read(pid, presence.cookie_address.load(Relaxed) as usize, &mut cookie)
                && u64::from_ne_bytes(cookie) == presence.cookie.load(Relaxed);
            tracing::debug!(local_rank = rank, allowed = is_proven, "single-copy transfers");
            reach.store(if is_proven { pid } else { REFUSED }, Relaxed);
        }
        Some(reach.load(Relaxed)).filter(|&pid| pid > 0)
    }

    /// Fills `into` from `address` in `rank`'s memory, and returns whether the kernel did.
    pub(super) fn read_from(&self, rank: usize, address: usize, into: &mut [u8]) -> bool {
        if !needs_detour(into.as_ptr().addr(), address, into.len()) {
            return self.with_pid(rank, |pid| read(pid, address, into));
        }
        with_detour(address, into.len(), |detour| {
            let is_done = self.with_pid(rank, |pid| read(pid, address, detour));
            if is_done {
                copy_bytes(into, detour);
            }
            is_done
        })
    }

    /// Writes `bytes` at `address` in `rank`'s memory, and returns whether the kernel did.
    ///
    /// # Safety
    /// That rank has lent the memory to be written.
    pub(super) unsafe fn write_to(&self, rank: usize, address: usize, bytes: &[u8]) -> bool {
        // SAFETY: the caller's promise, and by the rule the pid is that rank's.
        let write = |bytes: &[u8]| self.with_pid(rank, |pid| unsafe { write(pid, address, bytes) });
        if !needs_detour(address, bytes.as_ptr().addr(), bytes.len()) {
            return write(bytes);
        }
        with_detour(address, bytes.len(), |detour| {
            copy_bytes(detour, bytes);
            write(detour)
        })
    }

    fn with_pid(&self, rank: usize, copy: impl FnOnce(i32) -> bool) -> bool {
        let is_done = self.proven_pid(rank).is_some_and(copy);
        if !is_done {
            self.reach[rank].0.store(REFUSED, Relaxed);
        }
        is_done
    }
}

/// Whether the kernel's copy between these addresses would go byte by byte.
fn needs_detour(to: usize, from: usize, bytes: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % PAGE_BYTES))
        && bytes >= Tuning::get().detour_bytes_min
}

/// Lends `bytes` that lie in their pages as `address` does, so that the kernel copies at full speed.
fn with_detour(address: usize, bytes: usize, copy: impl FnOnce(&mut [u8]) -> bool) -> bool {
    thread_local!(static ROOM: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut room = ROOM.try_with(Cell::take).unwrap_or_default();
    room.resize(room.len().max(bytes + PAGE_BYTES), 0);
    let start = address.wrapping_sub(room.as_ptr().addr()) % PAGE_BYTES;
    let is_done = copy(&mut room[start..][..bytes]);
    if bytes <= KEPT_DETOUR_BYTES_MAX {
        let _ = ROOM.try_with(|kept| kept.set(room));
    }
    is_done
}
