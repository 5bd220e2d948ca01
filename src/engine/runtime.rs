//! The way into the engine, and what must happen on the way out.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::Notify;

use super::helper::HelperState;
use super::lock::{Guard, Lock};
use super::observation::Sleeper;
use super::observer::Observer;
use super::pacing::{Crowding, Pacing};
use super::protocol::{Chore, Protocol};
use super::task::Tasks;
use super::{DRAIN_ROUNDS_MAX, Engine};
use crate::fabric::Peer;
use crate::fabric::router::Router;

/// Who sleeps on the fabrics' descriptors. Only one may, since waking consumes the signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Watcher {
    Nobody,
    Thread,
    /// A thread that was told to wake up, and has yet to.
    NudgedThread,
    Helper,
}

/// Who is looking after the engine.
pub(super) struct Attendance {
    /// How many threads are in the wait function.
    pub(super) waiters: usize,
    pub(super) watcher: Watcher,
    /// Waiters that sleep while another thread is the watcher.
    pub(super) sleepers: Vec<Thread>,
    /// What each sleeping waiter waits for, the watcher too.
    pub(super) asleep: Vec<Sleeper>,
    pub(super) helper: HelperState,
    /// A long transfer was posted, and nobody has waited since.
    pub(super) urgent: bool,
    pub(super) pacing: Pacing,
    /// The fabrics' descriptors.
    pub(super) descriptors: Arc<[OwnedFd]>,
}

/// One rank's engine, shared by its threads.
pub(crate) struct Runtime {
    pub(super) engine: Lock<Engine>,
    pub(super) tasks: Tasks,
    /// Wakes the thread that is the watcher.
    pub(super) nudge: OwnedFd,
    pub(super) helper_call: Notify,
    /// Rings when a sleep on the fabrics has become a long one.
    pub(super) quiet: Notify,
    /// The protocol's, for those who do not hold the lock.
    pub(super) recorder: OnceLock<Arc<dyn Observer>>,
}

impl Runtime {
    /// Until [`help`](Self::help) runs there is no helper, and only calls make progress.
    pub(crate) fn new(
        me: Peer,
        job_size: usize,
        mut router: Router,
        crowding: Crowding,
    ) -> io::Result<Arc<Self>> {
        let attendance = Attendance {
            waiters: 0,
            watcher: Watcher::Nobody,
            sleepers: Vec::new(),
            asleep: Vec::with_capacity(1),
            helper: HelperState::Called,
            urgent: false,
            pacing: Pacing::new(crowding),
            descriptors: router.descriptors()?.into(),
        };
        let protocol = Protocol::new(me, job_size, router.loans());
        let engine = Engine {
            protocol,
            router,
            attendance,
            polls: 0,
            lists: Vec::new(),
            vacant_lists: Vec::new(),
        };
        Ok(Arc::new(Self {
            engine: Lock::new(engine),
            tasks: Tasks::default(),
            nudge: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            helper_call: Notify::new(),
            quiet: Notify::new(),
            recorder: OnceLock::new(),
        }))
    }

    #[inline(always)]
    pub(crate) fn enter(&self) -> Entered<'_> {
        Entered { engine: self.engine.lock(), runtime: self }
    }

    /// Moves what can move without waiting, and returns whether anything did.
    pub(crate) fn progress(&self) -> bool {
        self.enter().drain(|_| false)
    }

    /// Has every waiting thread look at its condition again, after a change outside the engine.
    pub(crate) fn wake_waiters(&self) {
        self.enter().protocol.news = true;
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
        let mut moved = false;
        for _ in 0..DRAIN_ROUNDS_MAX {
            moved |= self.do_chores();
            if enough(self) || (moved && self.runtime.engine.is_wanted()) || !self.progress() {
                break;
            }
            moved = true;
        }
        moved
    }

    /// Runs wakers, destructors and nonblocking collectives without the lock. Returns whether
    /// there were any.
    #[inline(always)]
    pub(super) fn do_chores(&mut self) -> bool {
        let any = !self.protocol.chores.is_empty();
        if any {
            self.do_all_chores();
        }
        any
    }

    #[cold]
    fn do_all_chores(&mut self) {
        while !self.protocol.chores.is_empty() {
            let (chores, tasks) = (std::mem::take(&mut self.protocol.chores), &self.runtime.tasks);
            let drops = chores.iter().any(|chore| matches!(chore, Chore::Drop(_)));
            self.share_news();
            self.engine.unlocked(|| {
                for chore in chores {
                    // Its panic has been printed, and must not unwind into an unrelated call, whose
                    // operation may be half collected. Dropping the payload could panic again.
                    let _ = catch_unwind(AssertUnwindSafe(|| match chore {
                        Chore::Wake(waker) => waker.wake(),
                        Chore::Drop(value) => drop(value),
                    }))
                    .map_err(std::mem::forget);
                }
                tasks.run_ready();
            });
            // A thread may be waiting for a window's memory to be let go.
            self.protocol.news |= drops;
        }
    }

    /// Wakes those who sleep, if something has happened since they last looked.
    #[inline(always)]
    pub(super) fn share_news(&mut self) {
        if std::mem::take(&mut self.protocol.news) && self.attendance.watcher != Watcher::Nobody {
            self.wake_sleepers();
        }
    }

    #[cold]
    fn wake_sleepers(&mut self) {
        match self.attendance.watcher {
            // It passes the news on to the other sleepers.
            Watcher::Thread => {
                self.attendance.watcher = Watcher::NudgedThread;
                let _ = rustix::io::write(&self.runtime.nudge, &1_u64.to_ne_bytes());
            }
            Watcher::Helper if self.protocol.has_own_work() => self.call_helper(),
            _ => {}
        }
    }

    /// Sees to it that work moves on after the caller has left.
    #[inline(always)]
    fn arm_helper(&mut self) {
        let is_needed = match self.attendance.helper {
            HelperState::Resting => true,
            HelperState::Ticking => self.attendance.urgent || self.protocol.awaited > 0,
            HelperState::Called | HelperState::Watching => false,
        };
        if is_needed && self.attendance.waiters == 0 {
            self.call_helper();
        }
    }

    #[cold]
    fn call_helper(&mut self) {
        if std::mem::replace(&mut self.attendance.helper, HelperState::Called)
            != HelperState::Called
        {
            // Unlocked, since the helper may get this very core at once.
            let call = &self.runtime.helper_call;
            self.engine.unlocked(|| call.notify_one());
        }
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.do_chores();
        self.share_news();
        if self.needs_driver() {
            self.arm_helper();
        }
    }
}

impl Deref for Entered<'_> {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl DerefMut for Entered<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }
}
