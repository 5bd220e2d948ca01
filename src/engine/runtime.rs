//! The way into the engine, and what must happen on the way out.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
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
/// Looking at so many requests takes about as long as a poll that makes a system call.
const REQUESTS_PER_POLL: usize = 64;
/// A yield takes about as long as so many such polls.
const POLLS_PER_YIELD: usize = 64;

/// One rank's engine, shared by its threads.
pub(crate) struct Runtime {
    pub(super) engine: Lock<Engine>,
    /// Wakes the thread that is the watcher.
    pub(super) nudge: Event,
    pub(super) helper_call: Notify,
    /// Rings when a sleep on the transports has become a long one.
    pub(super) quiet: Notify,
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

    /// It must come before the rank has communicators.
    pub(crate) fn record_with(&self, observer: Arc<dyn Observer>) {
        self.enter().report_to(observer.clone());
        self.observer.get_or_init(|| observer);
    }

    #[inline]
    pub(crate) fn recorder(&self) -> Option<&dyn Observer> {
        self.observer.get().map(Arc::as_ref)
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
    /// again and again. While peers keep sending, it goes on for about as long as that look takes.
    /// Otherwise each look would find only what one ring holds, and the loop would be quadratic.
    pub(crate) fn drain_before_scan(&mut self, requests: usize) {
        if !self.drain(|_| false) {
            return;
        }
        let polls = requests / REQUESTS_PER_POLL;
        let (mut drains_left, mut vain_polls) = (polls, 0);
        while drains_left > 0 && vain_polls < polls && !self.runtime.engine.is_wanted() {
            if self.drain(|_| false) {
                (drains_left, vain_polls) = (drains_left - 1, 0);
            } else if self.is_crowded() && vain_polls + POLLS_PER_YIELD <= polls {
                vain_polls += POLLS_PER_YIELD;
                self.share_news();
                self.engine.unlocked(std::thread::yield_now);
            } else {
                vain_polls += 1;
            }
        }
    }

    fn drain_until(&mut self, enough: &mut dyn FnMut(&mut Engine) -> bool) -> bool {
        let mut moved = false;
        for _ in 0..DRAIN_ROUNDS_MAX {
            moved |= self.run_deferred();
            if enough(self) || (moved && self.runtime.engine.is_wanted()) || !self.progress() {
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
    fn run_unlocked(&mut self, work: impl FnOnce()) {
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
