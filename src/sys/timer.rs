//! The timers that can send this process a signal while all its threads sleep.
#![allow(unsafe_code)]

use std::fs;

/// Where `/proc` lists no timers, so many ids are tried. The kernel gives them out from 0.
const IDS_TRIED: i64 = 64;

/// One from `timer_create`.
struct Timer {
    id: i64,
    signal: i32,
}

/// Whether a timer is armed, or its signal has yet to be dealt with by one of the threads `asleep`.
pub(crate) fn may_interrupt(mut asleep: impl Iterator<Item = u32>) -> bool {
    let timers = created_timers();
    let signals = timers.iter().map(|timer| timer.signal).chain([libc::SIGALRM]);
    let mask = signals.fold(0, |mask, signal| mask | 1_u64.unbounded_shl(signal as u32 - 1));
    // In this order, so that one which fires meanwhile is seen by the second look.
    is_alarm_armed() || timers.iter().any(is_armed) || asleep.any(|id| in_hand(id) & mask != 0)
}

/// `alarm` and `setitimer` share this one.
fn is_alarm_armed() -> bool {
    let zero = libc::timeval { tv_sec: 0, tv_usec: 0 };
    let mut setting = libc::itimerval { it_interval: zero, it_value: zero };
    // SAFETY: it writes only `setting`.
    unsafe { libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, &raw mut setting) };
    (setting.it_value.tv_sec, setting.it_value.tv_usec) != (0, 0)
}

fn is_armed(timer: &Timer) -> bool {
    // The interval and the time left, each as seconds and nanoseconds.
    let mut setting: [[libc::c_long; 2]; 2] = Default::default();
    // SAFETY: it writes only `setting`, which has the kernel's layout, and refuses an unknown id.
    unsafe { libc::syscall(libc::SYS_timer_gettime, timer.id, &raw mut setting) };
    setting[1] != [0, 0]
}

/// Those that signal, and run on while the process sleeps.
fn created_timers() -> Vec<Timer> {
    let Ok(list) = fs::read_to_string("/proc/self/timers") else {
        return (0..IDS_TRIED).map(|id| Timer { id, signal: libc::SIGALRM }).collect();
    };
    let parse = |entry: &str| {
        let field = |name| entry.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        // The clocks of processor time have negative ids.
        if field("notify:")?.starts_with("none") || field("ClockID:")?.starts_with('-') {
            return None;
        }
        let signal = field("signal:")?.split('/').next()?.parse().ok().filter(|&it| it > 0)?;
        Some(Timer { id: entry.lines().next()?.trim().parse().ok()?, signal })
    };
    format!("\n{list}").split("\nID:").filter_map(parse).collect()
}

/// The signals with handlers that are pending for a thread, or blocked, as each is in its handler.
fn in_hand(thread: u32) -> u64 {
    let status = fs::read(format!("/proc/self/task/{thread}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mask = |name| {
        let field = status.lines().find_map(|line| line.strip_prefix(name));
        field.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
    };
    mask("SigCgt:") & (mask("SigBlk:") | mask("SigPnd:") | mask("ShdPnd:"))
}
