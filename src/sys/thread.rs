//! This process's threads, as `/proc` shows them, and their signal masks.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::{fs, io};

use rustix::process::{PTracer, Pid, set_ptracer};

/// Their kernel ids. `None` if `/proc` does not say.
pub(crate) fn ids() -> Option<impl Iterator<Item = u32>> {
    let entries: Vec<_> = fs::read_dir("/proc/self/task").ok()?.collect::<Result<_, _>>().ok()?;
    Some(entries.into_iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}

pub(crate) struct Status {
    pub(crate) id: u32,
    /// Bit `n` stands for signal `n + 1`.
    pub(crate) blocked_signals: u64,
    pub(crate) name: String,
    pub(crate) is_running: bool,
    /// How often it has gone to sleep.
    pub(crate) switches: u64,
}

/// `None` if the thread has ended.
pub(crate) fn status(id: u32) -> io::Result<Option<Status>> {
    let text = match fs::read(format!("/proc/self/task/{id}/status")) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
            return Ok(None);
        }
        bytes => String::from_utf8_lossy(&bytes?).into_owned(),
    };
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let blocked_signals = field("SigBlk:").and_then(|mask| u64::from_str_radix(mask, 16).ok());
    Ok(Some(Status {
        id,
        blocked_signals: blocked_signals.ok_or(io::ErrorKind::InvalidData)?,
        name: field("Name:").unwrap_or_default().to_owned(),
        is_running: field("State:").is_some_and(|state| state.starts_with(['R', 'D'])),
        switches: field("voluntary_ctxt_switches:").and_then(|it| it.parse().ok()).unwrap_or(0),
    }))
}

/// Whether a thread sleeps with no time limit until another of this process wakes it.
pub(crate) fn awaits_sibling(id: u32) -> bool {
    let call = fs::read_to_string(format!("/proc/self/task/{id}/syscall")).unwrap_or_default();
    let [number, _, operation, _, "0x0", ..] = Vec::from_iter(call.split(' '))[..] else {
        return false;
    };
    number.parse() == Ok(libc::SYS_futex)
        && i64::from_str_radix(operation.trim_start_matches("0x"), 16)
            .is_ok_and(|operation| operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0)
}

/// The processor time that a thread has used, in the kernel's ticks.
pub(crate) fn ticks_used(id: u32) -> Option<u64> {
    /// Where `utime` is among the fields after the name; `stime` follows.
    const USER_TIME_FIELD: usize = 11;
    let stat = fs::read_to_string(format!("/proc/self/task/{id}/stat")).ok()?;
    let fields = stat.rsplit_once(") ")?.1.split(' ').skip(USER_TIME_FIELD).take(2);
    fields.map(|ticks| ticks.parse::<u64>().ok()).sum()
}

/// Adds `mask`, in the form of [`Status::blocked_signals`], to this thread's, and gives what it had.
pub(crate) fn block_signals(mask: u64) -> libc::sigset_t {
    // SAFETY: all zeroes is an empty set, and the calls keep no pointer to one.
    unsafe {
        let (mut set, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        for bit in (0..64).filter(|bit| mask >> bit & 1 == 1) {
            libc::sigaddset(&mut set, bit + 1);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, &mut before);
        before
    }
}

/// The signals that [`spawn_deaf`] leaves as they are. At first, those of a thread's own faults.
static SPARED: AtomicU64 = AtomicU64::new(
    1 << (libc::SIGSEGV - 1)
        | 1 << (libc::SIGBUS - 1)
        | 1 << (libc::SIGFPE - 1)
        | 1 << (libc::SIGILL - 1)
        | 1 << (libc::SIGSYS - 1),
);

/// From now on, [`spawn_deaf`] leaves these signals as they are too.
pub(crate) fn spare_signals(mask: u64) {
    SPARED.fetch_or(mask, Relaxed);
}

/// Starts a thread that takes none of the program's signals, which that may block in order to wait for
/// them.
pub(crate) fn spawn_deaf<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    while_deaf(|| std::thread::Builder::new().name(name.into()).spawn(work))
}

/// The threads that `start` makes take none of the program's signals either.
pub(super) fn while_deaf<T>(start: impl FnOnce() -> T) -> T {
    let before = block_signals(!SPARED.load(Relaxed));
    let outcome = start();
    // SAFETY: it keeps no pointer to the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    outcome
}

/// Under Yama, lets `tracer` and its descendants copy to and from this process. Without Yama they
/// need no leave, and the call fails harmlessly.
pub(crate) fn allow_tracer(tracer: u32) {
    if let Some(tracer) = Pid::from_raw(tracer as i32) {
        let _ = set_ptracer(PTracer::ProcessID(tracer));
    }
}

/// How long this thread has run.
pub(crate) fn cpu_time_ns() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Ends the process as a crash would, with nothing flushed or said.
pub(crate) fn kill_own_process() -> ! {
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    // Process 1 of a namespace is deaf to its own SIGKILL.
    std::process::abort()
}
