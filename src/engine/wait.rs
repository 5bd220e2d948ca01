//! The wait function: spin, yield, then sleep until any transport has news.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::attendance::{HelperState, Watcher};
use super::need::{Need, QUIET_TIME, Sleeper, Wait};
use super::observer::{Name, name_call};
use super::pacing::{Lull, Pause};
use super::runtime::Entered;
use super::state::Engine;
use crate::Result;
use crate::sys::poll::{wait_readable, wait_readable_through_signals};

/// A wait sleeps only after milliseconds, so looking at a device this often adds a tenth at most.
const DEVICE_NAP: Duration = Duration::from_micros(150);

type Condition<'a> = &'a mut dyn FnMut(&mut Engine) -> bool;

/// Counts a thread as waiting, also through a panic.
struct Waiter<'a, 'r>(&'a mut Entered<'r>);

impl Drop for Waiter<'_, '_> {
    fn drop(&mut self) {
        self.0.attendance.waiters -= 1;
        self.0.router.set_waiting(self.0.attendance.waiters > 0);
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
    /// writer calls [`wake_waiters`](super::runtime::Runtime::wake_waiters).
    #[inline]
    pub(crate) fn wait_for<T>(
        &mut self,
        describe: impl Fn() -> Wait,
        mut outcome: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<T> {
        let mut found = None;
        let is_over =
            &mut |engine: &mut Engine| outcome(engine).map(|it| found = Some(it)).is_some();
        self.wait_until(&describe, is_over, None)?;
        Ok(found.expect("the wait is over"))
    }

    /// [`wait_for`](Self::wait_for), but gives `None` after the `deadline`. A wait that has one can be
    /// no part of a deadlock.
    pub(crate) fn wait_before<T>(
        &mut self,
        deadline: Option<Instant>,
        describe: impl Fn() -> Wait,
        mut outcome: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<Option<T>> {
        let (mut found, is_late) = (None, || deadline.is_some_and(|it| Instant::now() >= it));
        let is_over = &mut |engine: &mut Engine| {
            found = outcome(engine);
            found.is_some() || is_late()
        };
        self.wait_until(&describe, is_over, deadline)?;
        // However short the time, what has arrived counts.
        Ok(found.or_else(|| self.test(outcome)))
    }

    /// Not generic, so that a program holds one copy of the loop.
    fn wait_until(
        &mut self,
        describe: &dyn Fn() -> Wait,
        is_over: Condition<'_>,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let observer = self.runtime.recorder();
        let _timed =
            observer.and_then(|observer| observer.begin_wait(&|| self.name_wait(&describe())));
        self.router.set_waiting(true);
        if self.protocol.has_own_work() {
            self.flush();
        }
        self.attendance.waiters += 1;
        self.attendance.urgent = false;
        let waiter = Waiter(self);
        let mut lull = Lull::default();
        loop {
            let engine = &mut *waiter.0;
            if is_over(engine) {
                return Ok(());
            }
            if engine.run_deferred() || engine.progress() {
                lull = Lull::default();
                if engine.runtime.engine.is_wanted() {
                    engine.yield_core();
                }
                continue;
            }
            if let Some(error) = engine.protocol.channels().failure() {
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
                Pause::Sleep if engine.awaits_device() => {
                    engine.share_news();
                    engine.engine.unlocked(|| std::thread::sleep(DEVICE_NAP));
                }
                Pause::Sleep => {
                    if engine.sleep_in(describe, is_over, deadline) {
                        return Ok(());
                    }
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
        if !moved && found.is_none() {
            self.count_vain_test();
            if self.attendance.pacing.yields_after_vain_test(polls) {
                self.yield_core();
            }
        }
        found.or_else(|| outcome(self))
    }

    #[inline(never)]
    pub(super) fn yield_core(&mut self) {
        self.share_news();
        self.engine.unlocked(std::thread::yield_now);
    }

    #[cold]
    fn name_wait(&self, wait: &Wait) -> Name {
        let site_of = |need: &Need| match *need {
            Need::Operation(id) => self.site_of(id),
            Need::Unposted(origin, _) | Need::Steps(origin) => Some(origin.site),
            Need::List(_) | Need::Unlisted | Need::Peer(_) | Need::Lock(..) | Need::Outside => None,
        };
        let site = wait.site.or(wait.watched.as_ref().map(|(origin, ..)| origin.site));
        name_call(wait.call, site.or_else(|| wait.needs.iter().find_map(site_of)))
    }

    /// Returns whether the last look before the sleep found the wait over.
    #[cold]
    fn sleep_in(
        &mut self,
        describe: &dyn Fn() -> Wait,
        is_over: Condition<'_>,
        deadline: Option<Instant>,
    ) -> bool {
        let mut was_over = false;
        self.sleep(
            &mut |engine| {
                // After the sleep was announced, so that any later change ends it; and before the last
                // look, as `wait_for` promises.
                let wait = describe();
                was_over = is_over(engine);
                if !was_over && deadline.is_none() {
                    engine.attendance.asleep.push(Sleeper::me(wait));
                }
                was_over
            },
            deadline,
        );
        let id = std::thread::current().id();
        self.attendance.asleep.retain(|sleeper| sleeper.id != id);
        was_over
    }

    /// Sleeps until there is news, unless `is_over` after the transports know of the sleep.
    #[cold]
    fn sleep(&mut self, is_over: Condition<'_>, deadline: Option<Instant>) {
        let time = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match self.attendance.watcher {
            Watcher::Thread | Watcher::NudgedThread => {
                return self.sleep_behind_watcher(is_over, time);
            }
            Watcher::Helper => {
                self.router.unpark();
                self.attendance.helper = HelperState::Resting;
            }
            Watcher::Nobody => {}
        }
        self.attendance.watcher = Watcher::Nobody;
        self.protocol.take_news();
        if self.prepare_to_park() && !is_over(self) {
            self.watch_transports(time);
        }
        self.router.unpark();
    }

    fn watch_transports(&mut self, time: Option<Duration>) {
        let (descriptors, nudge) = (self.descriptors(), &self.runtime.nudge);
        let watched: SmallVec<[BorrowedFd<'_>; 4]> =
            descriptors.iter().map(AsFd::as_fd).chain([nudge.as_fd()]).collect();
        self.attendance.watcher = Watcher::Thread;
        let quiet = &self.runtime.quiet;
        self.engine.unlocked(|| {
            // A signal, as from a profiler's timer, cuts this short and only brings the report early.
            let woken = wait_readable(&watched, time.or(Some(QUIET_TIME)));
            if time.is_none() && !matches!(woken, Ok(true)) {
                quiet.notify_one();
                let _ = wait_readable_through_signals(&watched, None);
            }
        });
        if std::mem::replace(&mut self.attendance.watcher, Watcher::Nobody) == Watcher::NudgedThread
        {
            nudge.clear();
        }
        self.attendance.sleepers.drain(..).for_each(|sleeper| sleeper.unpark());
    }

    fn sleep_behind_watcher(&mut self, is_over: Condition<'_>, time: Option<Duration>) {
        self.share_news();
        if is_over(self) {
            return;
        }
        let me = std::thread::current();
        if !self.attendance.sleepers.iter().any(|sleeper| sleeper.id() == me.id()) {
            self.attendance.sleepers.push(me);
        }
        self.engine.unlocked(|| time.map_or_else(std::thread::park, std::thread::park_timeout));
    }
}
