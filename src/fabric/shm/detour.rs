//! Gives the kernel a buffer that lies better, where its copy between two processes would go byte by
//! byte. A second copy by vector instructions costs far less than that.

use std::cell::Cell;

use crate::data::copy_bytes;
use crate::sys::cpu::{PAGE_BYTES, is_slow_string_copy};
use crate::sys::remote::Process;
use crate::tuning::Tuning;

const KEPT_BYTES_MAX: usize = 2 << 20;

/// Fills `into` from `address` in `process`, and returns whether the kernel did.
pub(super) fn read(process: &Process, address: usize, into: &mut [u8]) -> bool {
    if !is_needed(into.as_ptr().addr(), address, into.len()) {
        return process.read(address, into);
    }
    with_buffer(address, into.len(), |buffer| {
        let is_done = process.read(address, buffer);
        if is_done {
            copy_bytes(into, buffer);
        }
        is_done
    })
}

/// Gives `write`, which writes at `address` in another process, `from` or a copy of it.
pub(super) fn write(address: usize, from: &[u8], write: impl FnOnce(&[u8]) -> bool) -> bool {
    if !is_needed(address, from.as_ptr().addr(), from.len()) {
        return write(from);
    }
    with_buffer(address, from.len(), |buffer| {
        copy_bytes(buffer, from);
        write(buffer)
    })
}

fn is_needed(to: usize, from: usize, bytes: usize) -> bool {
    is_slow_string_copy(to, from) && bytes >= Tuning::get().detour_bytes_min
}

/// Runs `copy` on `bytes` that lie in their pages as `address` does.
fn with_buffer(address: usize, bytes: usize, copy: impl FnOnce(&mut [u8]) -> bool) -> bool {
    thread_local!(static ROOM: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut room = ROOM.try_with(Cell::take).unwrap_or_default();
    room.resize(room.len().max(bytes + PAGE_BYTES), 0);
    let start = address.wrapping_sub(room.as_ptr().addr()) % PAGE_BYTES;
    let is_done = copy(&mut room[start..][..bytes]);
    if bytes <= KEPT_BYTES_MAX {
        let _ = ROOM.try_with(|kept| kept.set(room));
    }
    is_done
}
