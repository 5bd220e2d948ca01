//! The integers that stand for objects: what `MPI_*_toint` gives, and the handles of MPICH's ABI.
//!
//! A number belongs to an object's memory, so a pooled request keeps its own. Looking one up takes
//! no lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use crate::guarded::Guarded;

/// The standard keeps all values below this for constants.
pub const FIRST: u32 = 4096;
/// MPICH's handles have other uses for the bits above.
pub const END: u32 = 1 << 26;

const CHUNK_LENGTH: usize = 4096;

type Chunk = [AtomicUsize; CHUNK_LENGTH];

/// The address for each number, or 0. A chunk is made when it is first needed, and never freed.
static CHUNKS: [AtomicPtr<Chunk>; END as usize / CHUNK_LENGTH] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

struct Unused {
    returned: Vec<u32>,
    fresh: u32,
}

static UNUSED: Guarded<Unused> = Guarded::new(Unused { returned: Vec::new(), fresh: FIRST });

#[inline(always)]
fn entry(number: u32) -> Option<&'static AtomicUsize> {
    let chunk = CHUNKS.get(number as usize / CHUNK_LENGTH)?.load(Acquire);
    // SAFETY: it is null or a leaked box.
    Some(&unsafe { chunk.as_ref() }?[number as usize % CHUNK_LENGTH])
}

/// The address that has `number`, or 0.
#[inline(always)]
pub fn address_of(number: u32) -> usize {
    entry(number).map_or(0, |entry| entry.load(Acquire))
}

/// An object's number, which it gives back when it is dropped.
pub struct Number(AtomicU32);

impl Number {
    pub const fn unassigned() -> Self {
        Self(AtomicU32::new(0))
    }

    /// 0 until it is assigned.
    #[inline(always)]
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    /// Makes it stand for `address`, unless it does already.
    pub fn assign(&self, address: usize) -> u32 {
        let mut unused = UNUSED.lock();
        if self.get() == 0 {
            let number = unused.returned.pop().unwrap_or_else(|| unused.take_fresh());
            entry(number).expect("its chunk was made").store(address, Release);
            self.0.store(number, Relaxed);
        }
        self.get()
    }
}

impl Unused {
    fn take_fresh(&mut self) -> u32 {
        let number = self.fresh;
        assert!(number < END, "the program holds {END} handles, and there are no more");
        if entry(number).is_none() {
            let chunk = Box::new([const { AtomicUsize::new(0) }; CHUNK_LENGTH]);
            CHUNKS[number as usize / CHUNK_LENGTH].store(Box::into_raw(chunk), Release);
        }
        self.fresh += 1;
        number
    }
}

impl Drop for Number {
    #[inline]
    fn drop(&mut self) {
        if let number @ 1.. = self.get() {
            entry(number).expect("its chunk was made").store(0, Release);
            UNUSED.lock().returned.push(number);
        }
    }
}
