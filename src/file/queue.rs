//! Nonblocking calls on a file. Each is its blocking twin, run in turn by a thread of the file's.
//!
//! The thread exists only while there is work, and the deadlock detector takes it for one of the
//! program's: the rank counts as active while that thread reads or writes, and not while it waits.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::locked::MutexExt;

/// Who makes a call, in MPI's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordination {
    /// This rank alone.
    Independent,
    /// All ranks that have the file open.
    Collective,
}

pub(crate) const THREAD_NAME: &str = "rmpi file";
/// A program that starts one call after another should not pay for a thread each.
const LINGER_TIME: Duration = Duration::from_millis(10);

/// It calls its argument once it no longer counts as unfinished.
type Job = Box<dyn FnOnce(&dyn Fn()) + Send>;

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
    pub(super) fn is_idle(&self) -> bool {
        self.unfinished.load(Acquire) == 0
    }

    pub(super) fn push(self: &Arc<Self>, job: Job) {
        self.unfinished.fetch_add(1, Release);
        let mut backlog = self.backlog.locked();
        backlog.jobs.push_back(job);
        let had_thread = std::mem::replace(&mut backlog.has_thread, true);
        drop(backlog);
        if had_thread {
            return self.arrived.notify_one();
        }
        let queue = self.clone();
        if crate::sys::thread::spawn_deaf(THREAD_NAME, move || queue.work(LINGER_TIME)).is_err() {
            // The other ranks count on this call, so this thread makes it rather than fail.
            self.work(Duration::ZERO);
        }
    }

    fn work(&self, linger: Duration) {
        loop {
            let waited = self
                .arrived
                .wait_timeout_while(self.backlog.locked(), linger, |it| it.jobs.is_empty());
            let mut backlog = waited.unwrap_or_else(PoisonError::into_inner).0;
            let Some(job) = backlog.jobs.pop_front() else { return backlog.has_thread = false };
            drop(backlog);
            job(&|| _ = self.unfinished.fetch_sub(1, Release));
        }
    }
}
