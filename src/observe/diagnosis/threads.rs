//! Which threads could act for a rank.
//!
//! A rank that is a process has all of them. A rank of a `local` job shares its process with other
//! ranks and a test harness, and has only its own thread and that thread's descendants. The kernel
//! keeps no such lineage, but a new thread inherits its creator's signal mask, which `/proc` shows.
//! So the rank's thread blocks a few unused real-time signals, in a combination of its own: its
//! *mark*. A thread that blocks them for reasons of its own can at worst keep a deadlock from being
//! proved.
//!
//! A pool that is older than the job, as rayon's global one may be, lacks the mark. Its threads count
//! while they compute, if they descend from the thread that began the job or from a finished job.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::locked::MutexExt;
use crate::sys::cpu::kernel_thread_id;
use crate::sys::ofi;
use crate::sys::thread::{self, Status};

/// Libraries take real-time signals from the two ends of the range, 34 and 64.
const FIRST_SIGNAL: u32 = 41;
const SIGNALS: u32 = 20;
/// All marks have as many signals, so none contains another. This gives 15,504 of them.
const SIGNALS_PER_MARK: u32 = 5;
/// How long a scan waits for threads to show their own masks, and in what steps.
const SETTLING_PATIENCE: Duration = Duration::from_millis(500);
const SETTLING_STEP: Duration = Duration::from_millis(2);
/// How tokio names the threads of a runtime, which may be older than the job and so unmarked.
const POOL_NAME_PREFIX: &str = "tokio-r";

pub(crate) const HELPER_THREAD_NAME: &str = "rmpi-helper";
const ALL_MARKS: u64 = ((1 << SIGNALS) - 1) << (FIRST_SIGNAL - 1);

/// The marks of the ranks that exist.
static LIVE_MARKS: Mutex<Vec<u64>> = Mutex::new(Vec::new());

fn live_marks() -> MutexGuard<'static, Vec<u64>> {
    LIVE_MARKS.locked()
}

/// The threads of one rank.
pub(crate) enum Threads {
    WholeProcess,
    /// With the mark, as a signal mask.
    Marked(u64, Arc<ThreadScan>),
}

/// The process's threads, read once an inquiry for all ranks of a `local` job.
pub(crate) struct ThreadScan {
    /// With the number of the inquiry that it was read for.
    latest: Mutex<(u64, Option<Vec<Status>>)>,
    /// The name of the thread that began the job, which its nameless descendants have too.
    creator_name: Option<String>,
}

impl ThreadScan {
    /// For a job that this thread begins.
    pub(crate) fn new() -> Arc<Self> {
        thread::spare_signals(ALL_MARKS);
        let creator_name =
            thread::status(kernel_thread_id()).ok().flatten().map(|thread| thread.name);
        Arc::new(Self { latest: Mutex::default(), creator_name })
    }

    /// Whether a thread that belongs to no rank might be working for one.
    fn might_serve_ranks(&self, thread: &Status) -> bool {
        let marks = thread.blocked_signals & ALL_MARKS;
        let is_stray = match marks {
            0 => self.creator_name.as_ref() == Some(&thread.name),
            _ => !live_marks().iter().any(|mark| mark & !marks == 0),
        };
        thread.name.starts_with(POOL_NAME_PREFIX)
            || (thread.is_running && is_stray && thread.name != HELPER_THREAD_NAME)
    }
}

impl Threads {
    pub(crate) fn with_new_mark(scan: &Arc<ThreadScan>) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let candidates =
            std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed) % (1 << SIGNALS));
        let mark = candidates.into_iter().find(|bits| bits.count_ones() == SIGNALS_PER_MARK);
        let mark = u64::from(mark.expect("they come round")) << (FIRST_SIGNAL - 1);
        live_marks().push(mark);
        Self::Marked(mark, scan.clone())
    }

    /// Makes this thread one of them.
    pub(super) fn join(&self) {
        if let Self::Marked(mark, _) = self {
            thread::block_signals(*mark);
        }
    }

    /// Their ids, but for the caller's, which is the helper's. `None` if `/proc` does not say.
    pub(super) fn list(&self, inquiry: u64) -> Option<Vec<u32>> {
        let Self::Marked(mark, scan) = self else {
            let may_act = |&id: &u32| id != kernel_thread_id() && !is_of_library(id);
            return Some(thread::ids()?.filter(may_act).collect());
        };
        let mut latest = scan.latest.locked();
        if latest.0 != inquiry {
            let give_up = Instant::now() + SETTLING_PATIENCE;
            let read = |id| settled_status(id, give_up).transpose();
            *latest = (
                inquiry,
                thread::ids().and_then(|ids| ids.filter_map(read).collect::<io::Result<_>>().ok()),
            );
        }
        let is_ours = |thread: &&Status| {
            thread.blocked_signals & mark == *mark || scan.might_serve_ranks(thread)
        };
        Some(latest.1.as_ref()?.iter().filter(is_ours).map(|thread| thread.id).collect())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Self::Marked(own, _) = self {
            live_marks().retain(|mark| mark != own);
        }
    }
}

/// Whether PMIx or libfabric started it.
fn is_of_library(id: u32) -> bool {
    let names = [rmpi_launch::rank::PMIX_THREAD_NAME, ofi::THREAD_NAME].map(|name| name.to_bytes());
    matches!(thread::status(id), Ok(Some(thread)) if names.contains(&thread.name.as_bytes()))
}

/// The C library blocks all signals while a thread starts, starts another or ends. In a busy test
/// harness some thread always does, and would seem to have every mark, so this waits a little.
fn settled_status(id: u32, give_up: Instant) -> io::Result<Option<Status>> {
    loop {
        match thread::status(id)? {
            Some(thread)
                if thread.blocked_signals & ALL_MARKS == ALL_MARKS && Instant::now() < give_up =>
            {
                std::thread::sleep(SETTLING_STEP)
            }
            thread => return Ok(thread),
        }
    }
}
