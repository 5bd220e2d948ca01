//! The one wait function: spin, yield, then sleep until any fabric has news.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use smallvec::SmallVec;

use super::Engine;
use super::helper::HelperState;
use super::observation::{Need, QUIET_TIME, Sleeper, Wait};
use super::pacing::{Lull, Pause};
use super::runtime::{Entered, Watcher};
use crate::Result;

/// Counts a thread as waiting, also through a panic.
struct Waiter<'a, 'r>(&'a mut Entered<'r>);

impl Drop for Waiter<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.attendance.waiters -= 1;
    }
}

impl Entered<'_> {
    /// [`wait_for`](Self::wait_for) something that comes from outside the job.
    pub(crate) fn wait<T>(&mut self, outcome: impl FnMut(&mut Engine) -> Option<T>) -> Result<T> {
        self.wait_for(|| Wait::single("waiting for another job", Need::Outside), outcome)
    }

    /// Drives the engine until `outcome` gives something, or the rank is shut down. Before each
    /// sleep, `describe` says what for, in case that turns out to be a deadlock. One more look at
    /// `outcome` always follows it, so `describe` is also the place to ask a peer for a wake-up.
    ///
    /// `outcome` may also look at shared memory whose writer wakes this rank, or at state whose
    /// writer calls [`wake_waiters`](super::Runtime::wake_waiters).
    #[inline(always)]
    pub(crate) fn wait_for<T>(
        &mut self,
        describe: impl Fn() -> Wait,
        outcome: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<T> {
        if self.protocol.recorder.is_some() {
            return self.wait_recorded(describe, outcome);
        }
        self.wait_unrecorded(describe, outcome)
    }

    #[inline(always)]
    pub(super) fn wait_unrecorded<T>(
        &mut self,
        describe: impl Fn() -> Wait,
        mut outcome: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<T> {
        if self.protocol.has_own_work() {
            let Engine { protocol, router, .. } = &mut **self;
            protocol.flush(router);
        }
        self.attendance.waiters += 1;
        self.attendance.urgent = false;
        let waiter = Waiter(self);
        let mut lull = Lull::default();
        loop {
            let engine = &mut *waiter.0;
            if let Some(value) = outcome(engine) {
                return Ok(value);
            }
            if engine.do_chores() || engine.progress() {
                lull = Lull::default();
                if engine.runtime.engine.is_wanted() {
                    engine.yield_core();
                }
                continue;
            }
            if let Some(error) = &engine.protocol.failure {
                return Err(error.clone());
            }
            match engine.attendance.pacing.next_pause(&mut lull) {
                Pause::Spin
                    if engine.attendance.waiters == 1 && !engine.runtime.engine.is_wanted() =>
                {
                    std::hint::spin_loop()
                }
                Pause::Spin => engine.yield_core(),
                Pause::Yield(since) => {
                    engine.yield_core();
                    engine.attendance.pacing.has_yielded(since);
                }
                Pause::Sleep => {
                    let mut last_look = None;
                    engine.sleep_in(&describe, &mut |engine| {
                        last_look = outcome(engine);
                        last_look.is_some()
                    });
                    if let Some(value) = last_look {
                        return Ok(value);
                    }
                    engine.attendance.pacing.has_slept(&mut lull);
                }
            }
        }
    }

    /// As [`wait_for`](Self::wait_for), but gives up once nothing moves. A crowded rank that tests in
    /// a loop then yields, since the peer may need this core.
    pub(crate) fn test<T>(
        &mut self,
        mut outcome: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        let (mut found, first_poll) = (None, self.polls);
        let moved = self.drain(|engine| {
            found = outcome(engine);
            found.is_some()
        });
        let polls = first_poll..self.polls;
        if !moved && found.is_none() && self.attendance.pacing.yields_after_vain_test(polls) {
            self.yield_core();
        }
        found.or_else(|| outcome(self))
    }

    #[inline(never)]
    fn yield_core(&mut self) {
        self.share_news();
        self.engine.unlocked(std::thread::yield_now);
    }

    #[cold]
    fn sleep_in(&mut self, wait: &dyn Fn() -> Wait, is_over: &mut dyn FnMut(&mut Engine) -> bool) {
        self.sleep(&mut |engine| {
            // After the sleep was announced, so that any later change ends it; and before the last
            // look, as `wait_for` promises.
            let wait = wait();
            let is_over = is_over(engine);
            if !is_over {
                engine.attendance.asleep.push(Sleeper::me(wait));
            }
            is_over
        });
        let id = std::thread::current().id();
        self.attendance.asleep.retain(|sleeper| sleeper.id != id);
    }

    /// Sleeps until there is news, unless `is_over` after the fabrics know of the sleep.
    #[cold]
    fn sleep(&mut self, is_over: &mut dyn FnMut(&mut Engine) -> bool) {
        match self.attendance.watcher {
            Watcher::Thread | Watcher::NudgedThread => return self.sleep_behind_watcher(is_over),
            Watcher::Helper => {
                self.router.unpark();
                self.attendance.helper = HelperState::Resting;
            }
            Watcher::Nobody => {}
        }
        self.attendance.watcher = Watcher::Nobody;
        self.protocol.news = false;
        if self.router.prepare_to_park() && !is_over(self) {
            self.watch_fabrics();
        }
        self.router.unpark();
    }

    fn watch_fabrics(&mut self) {
        let (descriptors, nudge) = (self.descriptors(), &self.runtime.nudge);
        let mut watched: SmallVec<[PollFd<'_>; 4]> =
            descriptors.iter().chain([nudge]).map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        self.attendance.watcher = Watcher::Thread;
        let quiet = &self.runtime.quiet;
        self.engine.unlocked(|| {
            // A signal, as from a profiler's timer, cuts this short and only brings the report early.
            if !matches!(poll(&mut watched, Timespec::try_from(QUIET_TIME).ok().as_ref()), Ok(1..))
            {
                quiet.notify_one();
                let _ = retry_on_intr(|| poll(&mut watched, None));
            }
        });
        if std::mem::replace(&mut self.attendance.watcher, Watcher::Nobody) == Watcher::NudgedThread
        {
            let _ = rustix::io::read(nudge, &mut [0; 8]);
        }
        self.attendance.sleepers.drain(..).for_each(|sleeper| sleeper.unpark());
    }

    fn sleep_behind_watcher(&mut self, is_over: &mut dyn FnMut(&mut Engine) -> bool) {
        self.share_news();
        if is_over(self) {
            return;
        }
        let me = std::thread::current();
        if !self.attendance.sleepers.iter().any(|sleeper| sleeper.id() == me.id()) {
            self.attendance.sleepers.push(me);
        }
        self.engine.unlocked(std::thread::park);
    }
}

impl Engine {
    /// The fabrics' descriptors, with those of fabrics that were added since.
    pub(super) fn descriptors(&mut self) -> std::sync::Arc<[std::os::fd::OwnedFd]> {
        if self.attendance.descriptors.len() != self.router.fabric_count() {
            match self.router.descriptors() {
                Ok(descriptors) => self.attendance.descriptors = descriptors.into(),
                Err(cause) => self.shut_down(crate::Error::other(format!(
                    "{cause}; raise the limit with `ulimit -n`"
                ))),
            }
        }
        self.attendance.descriptors.clone()
    }
}
