//! Copies to and from another rank's address space, by `process_vm_readv` and `process_vm_writev`.
//!
//! Rule: a pid is used only after its cookie was read through it, since it may mean another process
//! in this rank's namespace. Once the kernel has refused a rank, it is not asked again.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use super::node::Node;
use crate::data::{PAGE_BYTES, copy_bytes, string_copy_crawls};

const UNTRIED: libc::pid_t = 0;
const REFUSED: libc::pid_t = -1;
/// A shorter copy is over before a second one has paid, however slowly it goes.
const DETOUR_BYTES_MIN: usize = 1 << 10;
const KEPT_DETOUR_BYTES_MAX: usize = 2 << 20;

/// A rank's proven pid, or why there is none.
#[derive(Default)]
pub(super) struct Reach(AtomicI32);

impl Node {
    pub(super) fn may_reach(&self, rank: usize) -> bool {
        self.reach[rank].0.load(Relaxed) != REFUSED
    }

    /// `None` if the kernel refuses. `rank` must have written to this one before.
    pub(super) fn proven_pid(&self, rank: usize) -> Option<libc::pid_t> {
        let reach = &self.reach[rank].0;
        if reach.load(Relaxed) == UNTRIED {
            let (presence, mut cookie) = (self.segment.presence(rank), [0; 8]);
            let pid = presence.pid.load(Relaxed) as libc::pid_t;
            let is_proven = read(pid, presence.cookie_address.load(Relaxed) as usize, &mut cookie)
                && u64::from_ne_bytes(cookie) == presence.cookie.load(Relaxed);
            tracing::debug!(local_rank = rank, allowed = is_proven, "single-copy transfers");
            reach.store(if is_proven { pid } else { REFUSED }, Relaxed);
        }
        Some(reach.load(Relaxed)).filter(|&pid| pid > 0)
    }

    /// Fills `into` from `address` in `rank`'s memory, and returns whether the kernel did.
    pub(super) fn read_from(&self, rank: usize, address: usize, into: &mut [u8]) -> bool {
        if into.len() < DETOUR_BYTES_MIN || !string_copy_crawls(into.as_ptr().addr(), address) {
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
        let write = |bytes: &[u8]| {
            let local =
                libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
            // SAFETY: the caller's promise and the rule cover the other side; `local` is only read.
            self.with_pid(rank, |pid| unsafe {
                libc::process_vm_writev(pid, &local, 1, &remote(address, bytes), 1, 0)
                    == bytes.len() as isize
            })
        };
        if bytes.len() < DETOUR_BYTES_MIN || !string_copy_crawls(address, bytes.as_ptr().addr()) {
            return write(bytes);
        }
        with_detour(address, bytes.len(), |detour| {
            copy_bytes(detour, bytes);
            write(detour)
        })
    }

    fn with_pid(&self, rank: usize, copy: impl FnOnce(libc::pid_t) -> bool) -> bool {
        let is_done = self.proven_pid(rank).is_some_and(copy);
        if !is_done {
            self.reach[rank].0.store(REFUSED, Relaxed);
        }
        is_done
    }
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

fn remote(address: usize, like: &[u8]) -> libc::iovec {
    libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(address), iov_len: like.len() }
}

fn read(pid: libc::pid_t, address: usize, into: &mut [u8]) -> bool {
    let remote = remote(address, into);
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    // SAFETY: this writes only `into`, and the kernel checks that the other side is mapped.
    unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) == into.len() as isize }
}
