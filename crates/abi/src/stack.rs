//! Room for a call from a thread with a tiny stack. A collective can take more than the 16 KiB that are
//! all of the smallest.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// With less left, a call runs on a stack of its own, which takes two system calls to make.
const LEFT_BYTES_MIN: usize = 32 << 10;
const OWN_BYTES: usize = 256 << 10;

const NEVER: u8 = 0;
const UNTIL_INIT: u8 = 1;
const ALWAYS: u8 = 2;

/// Which calls look at their stack.
static LOOKS: AtomicU8 = AtomicU8::new(UNTIL_INIT);

#[inline(always)]
pub fn may_be_small() -> bool {
    LOOKS.load(Relaxed) != NEVER
}

/// Only the thread that has made the calls so far may make more.
pub fn expect_one_thread() {
    let _ = LOOKS.compare_exchange(UNTIL_INIT, NEVER, Relaxed, Relaxed);
}

pub fn expect_any_thread() {
    LOOKS.store(ALWAYS, Relaxed);
}

/// A coroutine's stack is not the thread's, and seems to have nothing left or very much.
#[inline(never)]
pub fn is_small() -> bool {
    stacker::remaining_stack().is_some_and(|bytes| (1..LEFT_BYTES_MIN).contains(&bytes))
}

#[cold]
pub fn on_its_own(call: &mut dyn FnMut() -> i32) -> i32 {
    expect_any_thread();
    stacker::grow(OWN_BYTES, call)
}
