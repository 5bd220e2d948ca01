//! Which threads could act for a rank.
//!
//! A rank that is a process has all of them. A rank of a `local` job shares its process with other
//! ranks and a test harness, and has only its own thread and that thread's descendants. The kernel
//! keeps no such lineage, but a new thread inherits its creator's signal mask, which `/proc` shows.
//! So the rank's thread blocks a few unused real-time signals, in a combination of its own: its
//! *mark*. A thread that blocks them for reasons of its own can only stand in the way of a proof.
//!
//! A pool that is older than the job, as rayon's global one may be, lacks the mark. Its threads count
//! while they compute, if they descend from the thread that began the job or from a finished job.
#![allow(unsafe_code)]

use std::fs;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::sys::cpu::kernel_thread_id;

/// Libraries take real-time signals from the two ends of the range, 34 and 64.
const FIRST_SIGNAL: u32 = 41;
const SIGNALS: u32 = 20;
/// All marks have as many signals, so none contains another. This gives 15,504 of them.
const SIGNALS_PER_MARK: u32 = 5;
/// How long a census waits for threads to show their own masks, and in what steps.
const SETTLING_PATIENCE: Duration = Duration::from_millis(500);
const SETTLING_STEP: Duration = Duration::from_millis(2);
/// How tokio names the threads of a runtime, which may be older than the job and so unmarked.
const POOL_NAME_PREFIX: &str = "tokio-r";

pub(crate) const HELPER_THREAD_NAME: &str = "rmpi-helper";
const ALL_MARKS: u64 = ((1 << SIGNALS) - 1) << (FIRST_SIGNAL - 1);

/// Those of the ranks that exist.
static LIVE_MARKS: Mutex<Vec<u64>> = Mutex::new(Vec::new());

fn live_marks() -> MutexGuard<'static, Vec<u64>> {
    LIVE_MARKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The threads of one rank.
pub(crate) enum Threads {
    WholeProcess,
    /// With the mark, as a signal mask.
    Marked(u64, Arc<Census>),
}

/// The process's threads, read once an inquiry for all ranks of a `local` job.
pub(crate) struct Census {
    latest: Mutex<(u64, Option<Vec<Resident>>)>,
    /// The name of the thread that began the job, which its nameless descendants have too.
    founder: Option<String>,
}

impl Census {
    /// For a job that this thread begins.
    pub(crate) fn new() -> Arc<Self> {
        let founder = Resident::read(kernel_thread_id()).flatten().map(|thread| thread.name);
        Arc::new(Self { latest: Mutex::default(), founder })
    }

    /// Whether a thread of no rank's might be at work for one.
    fn might_serve_ranks(&self, thread: &Resident) -> bool {
        let marks = thread.blocked_signals & ALL_MARKS;
        let is_stray = match marks {
            0 => self.founder.as_ref() == Some(&thread.name),
            _ => !live_marks().iter().any(|mark| mark & !marks == 0),
        };
        thread.name.starts_with(POOL_NAME_PREFIX)
            || (thread.is_running && is_stray && thread.name != HELPER_THREAD_NAME)
    }
}

struct Resident {
    id: u32,
    blocked_signals: u64,
    name: String,
    is_running: bool,
}

impl Threads {
    pub(crate) fn with_new_mark(census: &Arc<Census>) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let candidates =
            std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed) % (1 << SIGNALS));
        let mark = candidates.into_iter().find(|bits| bits.count_ones() == SIGNALS_PER_MARK);
        let mark = u64::from(mark.expect("they come round")) << (FIRST_SIGNAL - 1);
        live_marks().push(mark);
        Self::Marked(mark, census.clone())
    }

    /// Makes this thread one of them.
    pub(super) fn join(&self) {
        let Self::Marked(mark, _) = self else { return };
        let mut set = MaybeUninit::<libc::sigset_t>::uninit();
        // SAFETY: `sigemptyset` initialises the set, and the calls keep no pointer to it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for bit in (0..64).filter(|bit| mark >> bit & 1 == 1) {
                libc::sigaddset(set.as_mut_ptr(), bit + 1);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), std::ptr::null_mut());
        }
    }

    /// Their ids, but for the caller's, which is the helper's. `None` if `/proc` does not say.
    pub(super) fn list(&self, inquiry: u64) -> Option<Vec<u32>> {
        let Self::Marked(mark, census) = self else {
            return Some(thread_ids()?.filter(|&id| id != kernel_thread_id()).collect());
        };
        let mut latest = census.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.0 != inquiry {
            let give_up = Instant::now() + SETTLING_PATIENCE;
            let read = |id| Resident::read_settled(id, give_up);
            *latest = (inquiry, thread_ids().and_then(|ids| ids.filter_map(read).collect()));
        }
        let is_ours = |thread: &&Resident| {
            thread.blocked_signals & mark == *mark || census.might_serve_ranks(thread)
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

fn thread_ids() -> Option<impl Iterator<Item = u32>> {
    let entries: Vec<_> = fs::read_dir("/proc/self/task").ok()?.collect::<Result<_, _>>().ok()?;
    Some(entries.into_iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}

impl Resident {
    /// The C library blocks all signals while a thread starts, starts another or ends. In a busy
    /// harness some thread always does, and would seem to have every mark.
    fn read_settled(id: u32, give_up: Instant) -> Option<Option<Self>> {
        loop {
            match Self::read(id)? {
                Some(thread)
                    if thread.blocked_signals & ALL_MARKS == ALL_MARKS
                        && Instant::now() < give_up =>
                {
                    std::thread::sleep(SETTLING_STEP)
                }
                thread => return Some(thread),
            }
        }
    }

    /// `None` if the thread has ended, and `Some(None)` if there is no telling.
    fn read(id: u32) -> Option<Option<Self>> {
        let status = match fs::read(format!("/proc/self/task/{id}/status")) {
            Ok(status) => String::from_utf8_lossy(&status).into_owned(),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
                return None;
            }
            Err(_) => return Some(None),
        };
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let blocked_signals = field("SigBlk:").and_then(|mask| u64::from_str_radix(mask, 16).ok());
        let name = field("Name:").unwrap_or_default().to_owned();
        let is_running = field("State:").is_some_and(|state| state.starts_with(['R', 'D']));
        Some(blocked_signals.map(|blocked_signals| Self { id, blocked_signals, name, is_running }))
    }
}

/// The processor time that a thread has used, in the kernel's ticks.
pub(super) fn ticks_used(id: u32) -> Option<u64> {
    /// Where `utime` is among the fields after the name; `stime` follows.
    const USER_TIME_FIELD: usize = 11;
    let stat = fs::read_to_string(format!("/proc/self/task/{id}/stat")).ok()?;
    let fields = stat.rsplit_once(") ")?.1.split(' ').skip(USER_TIME_FIELD).take(2);
    fields.map(|ticks| ticks.parse::<u64>().ok()).sum()
}
