//! The lock of the engine and of collective segments. Unlocking is a plain store: a locked instruction
//! there would wait for the cache line of the message that was just written.
//!
//! Rule: only the thread that set `held` touches `value`, until it clears `held`.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

const SPINS_MAX: u32 = 100;
const YIELDS_MAX: u32 = 200;
/// Nobody wakes a contender, so one that has waited long naps instead.
const NAP: Duration = Duration::from_micros(50);

pub(crate) struct Lock<T> {
    held: AtomicBool,
    contenders: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the rule hands `value` from thread to thread.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            held: AtomicBool::new(false),
            contenders: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        self.acquire();
        Guard { lock: self, value: PhantomData }
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        (!self.held.swap(true, Acquire)).then(|| Guard { lock: self, value: PhantomData })
    }

    /// A holder that stays long must look at this, and let go.
    #[inline]
    pub(super) fn is_wanted(&self) -> bool {
        self.contenders.load(Relaxed) > 0
    }

    #[inline]
    fn acquire(&self) {
        if self.held.swap(true, Acquire) {
            self.contend();
        }
    }

    #[cold]
    fn contend(&self) {
        self.contenders.fetch_add(1, Relaxed);
        for attempt in 0_u32.. {
            if !self.held.load(Relaxed) && !self.held.swap(true, Acquire) {
                break;
            }
            match attempt.checked_sub(SPINS_MAX) {
                None => std::hint::spin_loop(),
                Some(..YIELDS_MAX) => std::thread::yield_now(),
                Some(_) => std::thread::sleep(NAP),
            }
        }
        self.contenders.fetch_sub(1, Relaxed);
    }
}

pub(crate) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    value: PhantomData<&'a mut T>,
}

impl<T> Guard<'_, T> {
    /// Runs `work` without the lock, and takes it again, also if `work` panics.
    #[inline]
    pub(super) fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Relock<'a, T>(&'a Lock<T>);

        impl<T> Drop for Relock<'_, T> {
            #[inline]
            fn drop(&mut self) {
                self.0.acquire();
            }
        }

        self.lock.held.store(false, Release);
        let _relock = Relock(self.lock);
        work()
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the rule; `unlocked` borrows the guard while it does not hold the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.held.store(false, Release);
    }
}
