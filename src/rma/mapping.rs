//! The memory of one window on one node: a control for each seat, then the parts. It is a memfd of
//! its own, so the kernel takes it back when the last rank unmaps it or dies.
//!
//! Rule: the file is at least as long as the mapping, and nobody shrinks it.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::context::Hold;
use crate::engine::window::{Backing, Control, Span};
use crate::sys::cpu::PAGE_BYTES;

pub(super) struct Mapping {
    all: Span,
    seats: usize,
    own_seat: usize,
    /// Members from other jobs stay known for as long as the engine serves them.
    _foreign_peers: Hold,
}

/// Where the parts may start.
pub(super) fn controls_end(seats: usize) -> usize {
    (seats * size_of::<Control>()).next_multiple_of(PAGE_BYTES)
}

/// Zeroed, for the ranks of a node to share.
pub(super) fn create_file(bytes: usize) -> io::Result<OwnedFd> {
    // The kernel would grant any length, and kill the rank that touches too much of it.
    let machine = rustix::system::sysinfo();
    if bytes as u64 / u64::from(machine.mem_unit) > (machine.totalram + machine.totalswap) as u64 {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let file = memfd_create("rmpi-window", MemfdFlags::CLOEXEC)?;
    ftruncate(&file, bytes as u64)?;
    Ok(file)
}

impl Mapping {
    /// Of `file`, or else of private memory.
    pub(super) fn new(
        file: Option<BorrowedFd<'_>>,
        bytes: usize,
        (own_seat, seats): (usize, usize),
        guests: Hold,
    ) -> io::Result<Self> {
        assert!(controls_end(seats) <= bytes);
        let (anywhere, access) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
        let start = match file {
            Some(file) if (fstat(file)?.st_size as usize) < bytes => {
                return Err(io::Error::other("the node's ranks disagree on its length"));
            }
            // SAFETY: the kernel picks the address, so no memory in use is replaced.
            Some(file) => unsafe { mmap(anywhere, bytes, access, MapFlags::SHARED, file, 0)? },
            // SAFETY: as above.
            None => unsafe { mmap_anonymous(anywhere, bytes, access, MapFlags::PRIVATE)? },
        };
        // SAFETY: it stays mapped until `self` is dropped.
        let all = unsafe { Span::new(start.cast(), bytes) };
        Ok(Self { all, seats, own_seat, _foreign_peers: guests })
    }

    /// Whoever keeps it must keep the mapping.
    pub(super) fn part(&self, offset: usize, bytes: usize) -> Span {
        self.all.cut(offset, bytes).expect("the parts were laid out in the mapping")
    }

    #[inline(always)]
    pub(super) fn control(&self, seat: usize) -> &Control {
        assert!(seat < self.seats);
        // SAFETY: the mapping starts with that many, which are valid when zeroed and all atomics.
        unsafe { NonNull::new_unchecked(self.all.start()).cast::<Control>().add(seat).as_ref() }
    }
}

impl Backing for Mapping {
    fn own_control(&self) -> &Control {
        self.control(self.own_seat)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever holds a span of it holds a share of it.
        let _ = unsafe { munmap(self.all.start().cast(), self.all.bytes()) };
    }
}
