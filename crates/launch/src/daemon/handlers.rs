//! The processes that are ready for a signal which would kill any other.

use rustix::process::Pid;

use crate::sys::raw;

/// The C library keeps this one for itself. A thread blocks it only for a moment, with all others.
const LIBRARY_SIGNAL: i32 = 32;

fn is_ready(pid: Pid, signal: i32) -> Option<bool> {
    let read = |file| std::fs::read(format!("/proc/{}/{file}", pid.as_raw_pid())).ok();
    let status = read("status")?;
    let status = String::from_utf8_lossy(&status);
    let mask = |name| {
        u64::from_str_radix(status.lines().find_map(|it| it.strip_prefix(name))?.trim(), 16).ok()
    };
    let (caught, blocked, has) = (mask("SigCgt:")?, mask("SigBlk:")?, |mask: u64, signal: i32| {
        mask >> (signal - 1) & 1 == 1
    });
    // `sigwait` unblocks what it waits for.
    let is_waiting = || read("wchan").is_some_and(|place| place.starts_with(b"do_sigtimedwait"));
    Some(
        has(caught, signal)
            || (has(blocked, signal) && !has(blocked, LIBRARY_SIGNAL))
            || is_waiting(),
    )
}

/// Sends `signal` to those in `groups` that catch it, or block it to wait for it. A wrapper's child may
/// do so where the wrapper does not.
pub(super) fn signal_handlers(groups: &[Pid], signal: i32) {
    let is_member =
        |&pid: &Pid| groups.iter().any(|group| group.as_raw_pid() == raw::group_of(pid));
    for pid in super::strays::processes_of_this_session().filter(is_member) {
        if is_ready(pid, signal) == Some(true) {
            raw::kill(pid, signal);
        }
    }
}
