//! Watches what the calling thread allocates.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug, Default)]
pub struct Allocations {
    pub count: usize,
    pub bytes: usize,
}

thread_local!(static SEEN: Cell<Allocations> = const { Cell::new(Allocations { count: 0, bytes: 0 }) });

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Allocations { count, bytes } = SEEN.get();
        SEEN.set(Allocations { count: count + 1, bytes: bytes.saturating_add(layout.size()) });
        // SAFETY: the caller's promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises.
        unsafe { System.dealloc(memory, layout) }
    }
}

pub fn during<T>(work: impl FnOnce() -> T) -> (T, Allocations) {
    SEEN.set(Allocations::default());
    (work(), SEEN.get())
}
