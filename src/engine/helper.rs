//! Moves transfers and wakes futures while the program computes.
//!
//! The helper *rests* until a call returns with work outstanding. It then *ticks*: it looks in
//! every millisecond or two, which costs a program that keeps calling almost nothing. Once the
//! program has stopped calling, or at once for a long transfer or a future, it *watches* the transports
//! as a waiting thread would.

use std::os::fd::{AsFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::attendance::{HelperState, Watcher};
use super::need::QUIET_TIME;
use super::runtime::{Entered, Runtime};
use crate::error::{Error, panic_message};
use crate::sys::poll::watch_readable;

/// Timers round up, so this is one to two milliseconds.
const TICK: Duration = Duration::from_millis(1);
/// Each tick takes a core from a crowded rank, so those of one core share their ticks, up to so many.
const RANKS_PER_TICK_MAX: u32 = 32;
/// A program between two bursts should not pay a system call to wake the helper again.
const IDLE_TICKS_MAX: u32 = 8;
/// During a transfer the next piece is this close; longer polling would rob the computation.
const LINGER_TIME: Duration = Duration::from_micros(300);

enum Next {
    Again,
    Tick,
    Watch(Arc<[OwnedFd]>),
    Rest,
}

struct Helper {
    polls_seen: u64,
    idle_ticks: u32,
    last_moved: Instant,
}

impl Runtime {
    /// The helper's work, which never ends. It runs on the rank's helper thread.
    pub(crate) async fn help(&self) {
        let mut helper =
            Helper { polls_seen: 0, idle_ticks: IDLE_TICKS_MAX, last_moved: Instant::now() };
        let crowd = self.engine.lock().attendance.pacing.ranks_per_core();
        let (tick, mut next) = (TICK * crowd.clamp(1, RANKS_PER_TICK_MAX), Next::Again);
        loop {
            let was_called = match next {
                Next::Again => {
                    tokio::task::yield_now().await;
                    true
                }
                Next::Tick => tokio::time::timeout(tick, self.helper_call.notified()).await.is_ok(),
                Next::Watch(descriptors) => {
                    tokio::select! {
                        () = any_readable(&descriptors) => {}
                        () = self.ring_once_quiet() => {}
                        () = self.helper_call.notified() => {}
                    }
                    true
                }
                Next::Rest => {
                    self.helper_call.notified().await;
                    true
                }
            };
            // On a mere tick, a held lock says that the program is looking after the engine itself.
            let engine = if was_called { Some(self.engine.lock()) } else { self.engine.try_lock() };
            let turn = |engine| helper.take_turn(Entered { engine, runtime: self });
            next = match catch_unwind(AssertUnwindSafe(|| engine.map_or(Next::Tick, turn))) {
                Ok(next) => next,
                // The thread lives on, since it holds the control link too.
                Err(panic) => {
                    let cause = format!("a fabric panicked: {}", panic_message(&*panic));
                    self.enter().shut_down(Error::other(cause));
                    std::future::pending().await
                }
            };
            if matches!(next, Next::Again) && self.engine.is_wanted() {
                std::thread::yield_now();
            }
        }
    }

    /// Moves what can move, unless somebody is looking after the engine.
    pub(crate) fn look_in(&self) {
        let Some(engine) = self.engine.try_lock() else { return };
        let mut engine = Entered { engine, runtime: self };
        if engine.attendance.waiters == 0 && engine.attendance.watcher == Watcher::Nobody {
            engine.drain(|_| false);
        }
    }

    /// Never returns.
    async fn ring_once_quiet(&self) {
        tokio::time::sleep(QUIET_TIME).await;
        self.quiet.notify_one();
        std::future::pending().await
    }
}

impl Helper {
    fn take_turn(&mut self, mut engine: Entered<'_>) -> Next {
        engine.attendance.helper = HelperState::Called;
        if engine.attendance.watcher == Watcher::Helper {
            engine.attendance.watcher = Watcher::Nobody;
            engine.router.unpark();
        }
        let next = self.work(&mut engine);
        self.polls_seen = engine.polls;
        engine.attendance.helper = match next {
            Next::Again => HelperState::Called,
            Next::Tick => HelperState::Ticking,
            Next::Watch(_) => HelperState::Watching,
            Next::Rest => HelperState::Resting,
        };
        next
    }

    fn work(&mut self, engine: &mut Entered<'_>) -> Next {
        // The last waiter to leave calls again if there is need.
        if engine.attendance.watcher != Watcher::Nobody {
            return Next::Rest;
        }
        if engine.attendance.waiters > 0 {
            return Next::Tick;
        }
        if !engine.needs_driver() {
            engine.attendance.urgent = false;
            self.idle_ticks += 1;
            return if self.idle_ticks < IDLE_TICKS_MAX { Next::Tick } else { Next::Rest };
        }
        self.idle_ticks = 0;

        let program_is_polling = engine.polls != self.polls_seen;
        let moved = engine.drain(|_| false);
        // Deferred work lets other threads in, so everything is looked at afresh.
        let is_pressing = engine.attendance.urgent || engine.protocol.operations().has_awaited();
        if engine.attendance.waiters > 0
            || !engine.needs_driver()
            || (program_is_polling && !is_pressing)
        {
            return Next::Tick;
        }
        if moved {
            self.last_moved = Instant::now();
            return Next::Again;
        }
        if is_pressing && self.last_moved.elapsed() < LINGER_TIME {
            engine.engine.unlocked(std::thread::yield_now);
            return Next::Again;
        }
        if engine.awaits_device() {
            return Next::Tick;
        }
        if !engine.prepare_to_park() {
            engine.router.unpark();
            return Next::Again;
        }
        engine.protocol.take_news();
        engine.attendance.watcher = Watcher::Helper;
        Next::Watch(engine.descriptors())
    }
}

/// The descriptors are in the reactor only meanwhile, so that they cost nothing at other times.
async fn any_readable(descriptors: &[OwnedFd]) {
    let registered: Result<Vec<_>, _> =
        descriptors.iter().map(|fd| watch_readable(fd.as_fd())).collect();
    let Ok(registered) = registered else { return tokio::time::sleep(TICK).await };
    std::future::poll_fn(|context| {
        if registered.iter().any(|fd| fd.poll_read_ready(context).is_ready()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}
