//! The way into the engine, and what must happen on the way out.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, mem};

use tokio::sync::Notify;

use super::attendance::{HelperState, Watcher};
use super::lock::{Guard, Lock};
use super::observer::Observer;
use super::operation::{Deferred, Waiter};
use super::pacing::Crowding;
use super::state::Engine;
use crate::fabric::Peer;
use crate::fabric::router::Router;
use crate::sys::poll::Event;

/// A call that must not wait stops draining after this many rounds, however busy the peers are.
const DRAIN_ROUNDS_MAX: usize = 64;
/// About what a call that looks at all its requests spends on each.
const SCAN_TIME_PER_REQUEST: Duration = Duration::from_nanos(16);
/// A shorter scan is over before a peer has filled its ring.
const LONG_SCAN_REQUESTS_MIN: usize = 1 << 10;
/// Draining for so many scans' time leaves scanning a small share of a loop's.
const SCANS_PER_DRAIN_MAX: u32 = 8;

/// One rank's engine, shared by its threads.
pub(crate) struct Runtime {
    pub(super) engine: Lock<Engine>,
    /// Wakes the thread that is the watcher.
    pub(super) nudge: Event,
    pub(super) helper_call: Notify,
    /// Rings when a sleep on the transports has become a long one.
    pub(super) quiet: Notify,
    pub(super) tested_in_vain: Notify,
    pub(super) has_faults: AtomicBool,
    observes_calls: AtomicBool,
    /// The engine's observer, for those who do not hold the lock.
    observer: OnceLock<Arc<dyn Observer>>,
}

impl Runtime {
    /// Until [`help`](Self::help) runs there is no helper, and only calls make progress.
    pub(crate) fn new(
        me: Peer,
        job_size: usize,
        router: Router,
        crowding: Crowding,
    ) -> io::Result<Arc<Self>> {
        let engine = Engine::new(me, job_size, router, crowding)?;
        Ok(Arc::new(Self {
            engine: Lock::new(engine),
            nudge: Event::new()?,
            helper_call: Notify::new(),
            quiet: Notify::new(),
            tested_in_vain: Notify::new(),
            has_faults: AtomicBool::new(false),
            observes_calls: AtomicBool::new(false),
            observer: OnceLock::new(),
        }))
    }

    #[inline]
    pub(crate) fn enter(&self) -> Entered<'_> {
        Entered { engine: self.engine.lock(), runtime: self }
    }

    /// Moves what can move without waiting, and returns whether anything did.
    pub(crate) fn progress(&self) -> bool {
        self.enter().drain(|_| false)
    }

    /// Has every waiting thread look at its condition again, after a change outside the engine.
    pub(crate) fn wake_waiters(&self) {
        self.enter().protocol.operations_mut().announce_news();
    }

    /// Does nothing if the rank has an observer already.
    pub(crate) fn record_with(&self, observer: Arc<dyn Observer>) {
        if self.observer.set(observer.clone()).is_ok() {
            self.observe_calls();
            self.enter().report_to(observer);
        }
    }

    /// Has all later collectives take their slow way in, where they may be checked, recorded, counted or
    /// forbidden. The fast way then tests one flag for all of that.
    pub(crate) fn observe_calls(&self) {
        self.observes_calls.store(true, Release);
    }

    #[inline]
    pub(crate) fn observes_calls(&self) -> bool {
        self.observes_calls.load(Acquire)
    }

    #[inline]
    pub(crate) fn recorder(&self) -> Option<&dyn Observer> {
        self.observer.get().map(Arc::as_ref)
    }

    /// The recorder, for something that may outlive the rank's communicators.
    pub(crate) fn shared_recorder(&self) -> Option<Arc<dyn Observer>> {
        self.observer.get().cloned()
    }
}

/// The engine, locked. Dropping it wakes whoever has to know of what happened.
pub(crate) struct Entered<'a> {
    pub(super) engine: Guard<'a, Engine>,
    pub(super) runtime: &'a Runtime,
}

impl Entered<'_> {
    /// Makes progress without waiting, until `enough` or until nothing moves. Returns whether
    /// anything did.
    pub(crate) fn drain(&mut self, mut enough: impl FnMut(&mut Engine) -> bool) -> bool {
        self.drain_until(&mut enough)
    }

    /// [`drain`](Self::drain) for a caller that will look at so many `requests` next, and may do so
    /// again and again. It goes on until the peers have been silent for as long as that scan takes.
    /// Otherwise each scan would find only what one ring holds, and the loop would be quadratic.
    pub(crate) fn drain_before_scan(&mut self, requests: usize) {
        if !self.drain(|_| false) || requests < LONG_SCAN_REQUESTS_MIN {
            return;
        }
        let scan_time = SCAN_TIME_PER_REQUEST * requests.try_into().unwrap_or(u32::MAX);
        let began = Instant::now();
        let (mut end, latest_end) = (began + scan_time, began + SCANS_PER_DRAIN_MAX * scan_time);
        while Instant::now() < end {
            let moved = self.drain(|_| false);
            if moved {
                end = latest_end.min(Instant::now() + scan_time);
            }
            // A peer that slept may have woken on this very core.
            if !moved || self.runtime.engine.is_wanted() {
                self.yield_core();
            }
        }
    }

    fn drain_until(&mut self, enough: &mut dyn FnMut(&mut Engine) -> bool) -> bool {
        let mut moved = false;
        for _ in 0..DRAIN_ROUNDS_MAX {
            moved |= self.run_deferred();
            if enough(self) || (moved && self.runtime.engine.is_wanted()) {
                break;
            }
            if !self.progress() {
                self.attendance.vain.polls += 1;
                break;
            }
            moved = true;
        }
        moved
    }

    /// Runs wakers, destructors and nonblocking collectives without the lock. Returns whether
    /// there were any.
    #[inline]
    pub(super) fn run_deferred(&mut self) -> bool {
        let any = self.protocol.operations().has_deferred();
        if any {
            self.run_all_deferred();
        }
        any
    }

    #[inline(never)]
    fn run_all_deferred(&mut self) {
        while let Some(work) = self.protocol.operations_mut().take_deferred() {
            match work {
                Deferred::Wake(Waiter::Task(task)) => self.resume(task),
                Deferred::Wake(Waiter::Future(waker)) => self.run_unlocked(|| waker.wake()),
                Deferred::Drop(value) => {
                    self.run_unlocked(|| drop(value));
                    // A thread may be waiting for a window's memory to be let go.
                    self.protocol.operations_mut().announce_news();
                }
            }
        }
    }

    /// Runs the program's code. Its panic has been printed, and must not unwind into an unrelated
    /// call, whose operation may be half collected. Dropping the payload could panic again.
    pub(super) fn run_unlocked(&mut self, work: impl FnOnce()) {
        self.share_news();
        let _ = self.engine.unlocked(|| catch_unwind(AssertUnwindSafe(work))).map_err(mem::forget);
    }

    /// Wakes those who sleep, if something has happened since they last looked.
    #[inline]
    pub(super) fn share_news(&mut self) {
        if self.protocol.take_news() && self.attendance.watcher != Watcher::Nobody {
            self.wake_sleepers();
        }
    }

    #[cold]
    fn wake_sleepers(&mut self) {
        match self.attendance.watcher {
            // It passes the news on to the other sleepers.
            Watcher::Thread => {
                self.attendance.watcher = Watcher::NudgedThread;
                self.runtime.nudge.set();
            }
            Watcher::Helper if self.protocol.has_own_work() => self.call_helper(),
            _ => {}
        }
    }

    /// Sees to it that work moves on after the caller has left.
    #[inline]
    fn arm_helper(&mut self) {
        let is_needed = match self.attendance.helper {
            HelperState::Resting => true,
            HelperState::Ticking => {
                self.attendance.urgent || self.protocol.operations().has_awaited()
            }
            HelperState::Called | HelperState::Watching => false,
        };
        if is_needed && self.attendance.waiters == 0 {
            self.call_helper();
        }
    }

    #[cold]
    fn call_helper(&mut self) {
        if mem::replace(&mut self.attendance.helper, HelperState::Called) != HelperState::Called {
            // Unlocked, since the helper may get this very core at once.
            let call = &self.runtime.helper_call;
            self.engine.unlocked(|| call.notify_one());
        }
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.run_deferred();
        self.share_news();
        if self.needs_driver() {
            self.arm_helper();
        }
    }
}

impl Deref for Entered<'_> {
    type Target = Engine;

    #[inline]
    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl DerefMut for Entered<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }
}
