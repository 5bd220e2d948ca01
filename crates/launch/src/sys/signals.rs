//! Signals as a descriptor to read.
//!
//! Rule: every pointer passed is null or to a local of the right type that outlives the call, and
//! no handler is ever installed.
#![allow(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::time::Duration;

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};

/// A scheduler signals every daemon, and maybe the head too. Within this time all that is one signal.
pub(crate) const ECHO_TIME: Duration = Duration::from_secs(2);

/// The signals that the launcher passes on or ends with.
pub(crate) struct Signals(OwnedFd);

impl Signals {
    /// Call it before starting any thread, so that they all inherit the mask.
    pub(crate) fn catch() -> io::Result<Self> {
        // With SIGTTIN blocked, reading the terminal from the background fails and stops nobody.
        let caught = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGTTIN];
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        // SAFETY: the module's rule; all zeroes is an empty set.
        let descriptor = unsafe {
            let mut set = zeroed();
            for signal in caught.into_iter().chain(hangup) {
                libc::sigaddset(&mut set, signal);
            }
            // An inherited SIG_IGN would have the kernel discard our children's statuses.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, null_mut());
            libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
        };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel has just made this descriptor, so nobody else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor) }))
    }

    pub(crate) fn next(&self) -> Option<i32> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        info.first_chunk().map(|number| i32::from_ne_bytes(*number))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Whether `signal` is ignored, as `nohup` arranges for `SIGHUP`.
pub(super) fn is_ignored(signal: i32) -> bool {
    has_action(signal, libc::SIG_IGN)
}

/// Keeps `signal` from killing a program that has not asked for it. That may still do so.
pub(crate) fn ignore_by_default(signal: i32) {
    if has_action(signal, libc::SIG_DFL) {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

fn has_action(signal: i32, handler: libc::sighandler_t) -> bool {
    // SAFETY: the module's rule; all zeroes is a valid `sigaction`.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == handler
    }
}

/// Keeps every signal from this thread, and from those it starts, while it lives.
pub(crate) struct Blocked(libc::sigset_t);

impl Blocked {
    pub(crate) fn all() -> Self {
        // SAFETY: the module's rule; all zeroes is an empty set.
        unsafe {
            let (mut all, mut before) = (zeroed(), zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            Self(before)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the module's rule.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, null_mut()) };
    }
}

/// Whether receiving `signal` ends the job, rather than being passed on to it.
pub(crate) fn ends_job(signal: i32) -> bool {
    matches!(signal, SIGINT | SIGTERM | SIGHUP | SIGQUIT)
}

/// Whether `signal` means what a program wants it to.
pub(crate) fn is_users(signal: i32) -> bool {
    matches!(signal, SIGUSR1 | SIGUSR2)
}

/// Such as `signal 9 (SIGKILL)`.
pub(crate) fn describe(signal: i32) -> String {
    let name = match signal {
        SIGHUP => "SIGHUP",
        SIGINT => "SIGINT",
        SIGQUIT => "SIGQUIT",
        SIGTERM => "SIGTERM",
        SIGUSR1 => "SIGUSR1",
        SIGUSR2 => "SIGUSR2",
        libc::SIGILL => "SIGILL",
        libc::SIGTRAP => "SIGTRAP",
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGKILL => "SIGKILL",
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGPIPE => "SIGPIPE",
        libc::SIGALRM => "SIGALRM",
        libc::SIGXCPU => "SIGXCPU",
        libc::SIGXFSZ => "SIGXFSZ",
        libc::SIGSYS => "SIGSYS",
        _ => return format!("signal {signal}"),
    };
    format!("signal {signal} ({name})")
}
