//! An allocator that shows the fuzzers a huge allocation, and the use of freed memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Twice the longest frame, since a vector may double.
const ALLOCATION_BYTES_MAX: usize = 8 << 20;
/// Blocks of this length are overwritten when they are freed.
pub const POISONED_BYTES: usize = 1013;

static LARGEST_ALLOCATION: AtomicUsize = AtomicUsize::new(0);

struct Measuring;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.fetch_max(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if layout.size() == POISONED_BYTES {
                // Volatile, or the compiler would drop writes to memory that is about to be freed.
                (0..POISONED_BYTES).for_each(|index| memory.add(index).write_volatile(0xDD));
            }
            System.dealloc(memory, layout)
        }
    }
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

pub fn assert_no_huge_allocation(case: &str) {
    let largest = LARGEST_ALLOCATION.load(Ordering::Relaxed);
    assert!(largest <= ALLOCATION_BYTES_MAX, "{case} allocated {largest} bytes");
}
