//! Nonblocking calls on a file. Each is its blocking twin, run in turn by a thread of the file's.
//!
//! The thread exists only while there is work, and the search for deadlocks takes it for one of the
//! program's: a rank is alive while that thread reads or writes, and still while it waits.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::opened::Opened;
use super::transfer::Party;
use crate::engine::Wait;
use crate::error::panic_message;
use crate::p2p::Site;
use crate::{Error, Request, Result};

/// A program that starts one call after another should not pay for a thread each.
const LINGER_TIME: Duration = Duration::from_millis(10);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Backlog {
    jobs: VecDeque<Job>,
    has_thread: bool,
}

#[derive(Default)]
pub(super) struct Queue {
    backlog: Mutex<Backlog>,
    arrived: Condvar,
    unfinished: AtomicUsize,
}

impl Queue {
    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(self: &Arc<Self>, job: Job) {
        let mut backlog = self.backlog();
        backlog.jobs.push_back(job);
        let had_thread = std::mem::replace(&mut backlog.has_thread, true);
        drop(backlog);
        if had_thread {
            return self.arrived.notify_one();
        }
        let (queue, builder) = (self.clone(), std::thread::Builder::new().name("rmpi file".into()));
        if builder.spawn(move || queue.work(LINGER_TIME)).is_err() {
            // The other ranks count on this call, so it is better late than failed.
            self.work(Duration::ZERO);
        }
    }

    fn work(&self, linger: Duration) {
        loop {
            let waited =
                self.arrived.wait_timeout_while(self.backlog(), linger, |it| it.jobs.is_empty());
            let mut backlog = waited.unwrap_or_else(PoisonError::into_inner).0;
            let Some(job) = backlog.jobs.pop_front() else { return backlog.has_thread = false };
            drop(backlog);
            job();
        }
    }
}

impl Opened {
    /// Has `work` done after the earlier calls of its `party`.
    pub(crate) fn start<T: Send + 'static>(
        self: &Arc<Self>,
        party: Party,
        site: Site,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Request<T> {
        let file = self.clone();
        self.enqueue(party, site, move || work(&file))
    }

    /// As [`start`](Self::start), but `work` does not keep the file open.
    pub(super) fn enqueue<T: Send + 'static>(
        &self,
        party: Party,
        site: Site,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Request<T> {
        let (request, promise) = crate::collective::elsewhere(&self.company.comm.context, site);
        let queue = self.queues[party as usize].clone();
        queue.unfinished.fetch_add(1, Release);
        self.queues[party as usize].push(Box::new(move || {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            queue.unfinished.fetch_sub(1, Release);
            promise(outcome.unwrap_or_else(|panic| {
                Err(Error::other(format!("a call on a file panicked: {}", panic_message(&*panic))))
            }));
        }));
        request
    }

    /// Waits until the nonblocking calls of `party` are over.
    pub(super) fn await_queue(&self, party: Party, site: Site) -> Result<()> {
        let is_idle = || self.queues[party as usize].unfinished.load(Acquire) == 0;
        if is_idle() {
            return Ok(());
        }
        let describe = || Wait::vague("a call on a file").at(site);
        let mut engine = self.company.comm.context.runtime().enter();
        engine.wait_for(describe, |_| is_idle().then_some(()))
    }
}
