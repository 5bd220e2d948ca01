//! Child processes that cannot outlive their parent.
//!
//! A child starts as with `vfork`: it borrows the parent's memory until `exec`, so starting it
//! costs the same however large the parent is. `std::process` would copy the address space to set
//! an affinity or pass a descriptor.
//!
//! Rules:
//! 1. The parent's thread is suspended until the child has called `exec` or exited, so what the
//!    child reads stays alive, and nobody else uses its stack or that thread's `errno`.
//! 2. The child only makes system calls: it neither allocates, locks nor panics.
//! 3. Signals are blocked until the child has reset their handlers, which would run in the
//!    parent's memory.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::process::{Pid, PidfdFlags, WaitId, WaitIdOptions};

use super::affinity::CpuMask;
use super::signals::{self, Blocked};
use crate::protocol::tree::End;

/// Where a rank finds its link: above the numbers that shell scripts use.
pub(crate) const LINK_DESCRIPTOR: RawFd = 50;

const CHILD_STACK_BYTES: usize = 64 << 10;
const F_SETSIG: c_int = 10;

pub(crate) struct Recipe<'a> {
    pub(crate) path: &'a CStr,
    pub(crate) args: &'a [CString],
    pub(crate) env: &'a [&'a CStr],
    pub(crate) directory: Option<&'a CStr>,
    pub(crate) stdio: [BorrowedFd<'a>; 3],
    /// Becomes [`LINK_DESCRIPTOR`].
    pub(crate) link: Option<BorrowedFd<'a>>,
    pub(crate) cpus: Option<CpuMask>,
    /// What the child's process group is sent if this process dies.
    pub(crate) orphan_signal: c_int,
}

/// The leader of a new process group. Dropping it kills the group and reaps the leader.
pub(crate) struct Process {
    pid: Pid,
    _lifeline: (PipeReader, PipeWriter),
}

impl Process {
    /// Also returns a descriptor that becomes readable when the process has ended.
    pub(crate) fn start(recipe: &Recipe<'_>) -> io::Result<(Self, OwnedFd)> {
        let lifeline = io::pipe()?;
        let pid = vfork_exec(recipe, [lifeline.0.as_raw_fd(), lifeline.1.as_raw_fd()])?;
        let process = Self { pid, _lifeline: lifeline };
        let ended = rustix::process::pidfd_open(process.pid, PidfdFlags::empty())
            .or_else(|_| process.watch_from_a_thread())?;
        Ok((process, ended))
    }

    /// For kernels and sandboxes without `pidfd_open`.
    fn watch_from_a_thread(&self) -> io::Result<OwnedFd> {
        let (ended, held) = io::pipe()?;
        let pid = self.pid;
        std::thread::Builder::new().stack_size(CHILD_STACK_BYTES).spawn(move || {
            let _ = wait(pid, WaitIdOptions::NOWAIT);
            drop(held);
        })?;
        Ok(ended.into())
    }

    pub(crate) fn id(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    /// Signals the whole group. The leader is reaped last, so its number is never another's.
    pub(crate) fn signal(&self, signal: c_int) {
        // SAFETY: it takes no pointers.
        unsafe { libc::kill(-self.pid.as_raw_pid(), signal) };
    }

    pub(crate) fn group(&self) -> Pid {
        self.pid
    }

    /// How the leader ended, if it has.
    pub(crate) fn end(&self) -> Option<End> {
        match wait(self.pid, WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG) {
            Ok(status) => status.map(|status| match status.terminating_signal() {
                Some(signal) => End::Killed { signal },
                None => End::Exited { code: status.exit_status().unwrap_or(1) },
            }),
            // A program that hosts a launcher ignores SIGCHLD, or has reaped our child itself.
            Err(_) => Some(End::Exited { code: 0 }),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        // The leader may have left its group. One stuck in the kernel is not waited for.
        if self.end().is_none() {
            let _ = rustix::process::kill_process(self.pid, rustix::process::Signal::KILL);
        }
        let _ = wait(self.pid, WaitIdOptions::NOHANG);
    }
}

fn wait(
    pid: Pid,
    options: WaitIdOptions,
) -> rustix::io::Result<Option<rustix::process::WaitIdStatus>> {
    let options = options | WaitIdOptions::EXITED;
    rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), options))
}

struct Child<'a> {
    recipe: &'a Recipe<'a>,
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    lifeline: [RawFd; 2],
    keep_ignoring_hangup: bool,
    error: AtomicI32,
}

fn vfork_exec(recipe: &Recipe<'_>, lifeline: [RawFd; 2]) -> io::Result<Pid> {
    let end = [std::ptr::null()];
    let child = Child {
        recipe,
        args: recipe.args.iter().map(|arg| arg.as_ptr()).chain(end).collect(),
        env: recipe.env.iter().map(|entry| entry.as_ptr()).chain(end).collect(),
        lifeline,
        keep_ignoring_hangup: signals::is_ignored(libc::SIGHUP),
        error: AtomicI32::new(0),
    };
    let mut stack = Vec::<u8>::with_capacity(CHILD_STACK_BYTES);
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end.map_addr(|top| top & !63);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let _blocked = Blocked::all();
    // SAFETY: rules 1 and 3; `top` is the aligned end of a stack that nothing else uses.
    let pid =
        unsafe { libc::clone(enter, top.cast(), flags, (&raw const child).cast_mut().cast()) };
    let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
    match child.error.load(Ordering::Acquire) {
        0 => Ok(pid),
        error => {
            let _ = wait(pid, WaitIdOptions::empty());
            Err(io::Error::from_raw_os_error(error))
        }
    }
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: rule 1: this is the `Child` of the suspended `vfork_exec`.
    let child = unsafe { &*child.cast::<Child<'_>>() };
    let Err(error) = exec(child);
    child.error.store(error.raw_os_error().unwrap_or(libc::EINVAL), Ordering::Release);
    127
}

fn exec(child: &Child<'_>) -> io::Result<std::convert::Infallible> {
    let recipe = child.recipe;
    let check = |result: c_int| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
    rustix::process::setpgid(None, None)?;
    if let Some(directory) = recipe.directory {
        rustix::process::chdir(directory)?;
    }
    if let Some(cpus) = &recipe.cpus {
        cpus.apply()?;
    }
    let link = recipe.link.map(|link| (LINK_DESCRIPTOR, link));
    // SAFETY: rules 2 and 3. The child has descriptors and handlers of its own, and both lists are
    // of C strings and end with null.
    unsafe {
        // Covers the moment before the lifeline is tied.
        libc::prctl(libc::PR_SET_PDEATHSIG, recipe.orphan_signal as libc::c_ulong);
        // When one end of a pipe closes, the kernel signals the owner of the other. So the group is
        // signalled even if the parent dies of SIGKILL, in whichever order its descriptors close.
        // Tying it here leaves the program no moment in which to start a child that escapes.
        for end in child.lifeline {
            libc::fcntl(end, libc::F_SETOWN, -rustix::process::getpid().as_raw_pid());
            libc::fcntl(end, F_SETSIG, recipe.orphan_signal);
            libc::fcntl(end, libc::F_SETFL, libc::O_ASYNC);
        }
        for (target, source) in (0..).zip(recipe.stdio).chain(link) {
            check(libc::dup2(source.as_fd().as_raw_fd(), target))?;
            check(libc::fcntl(target, libc::F_SETFD, 0))?;
        }
        for signal in 1..=libc::SIGRTMAX() {
            if !(signal == libc::SIGHUP && child.keep_ignoring_hangup) {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        libc::execve(recipe.path.as_ptr(), child.args.as_ptr(), child.env.as_ptr());
    }
    Err(io::Error::last_os_error())
}

#[cfg(test)]
mod tests {
    use rustix::event::PollFlags;

    use super::*;

    #[test]
    fn an_exit_is_seen_with_and_without_a_pidfd() {
        let null = std::fs::File::open("/dev/null").unwrap();
        let (process, ended) = Process::start(&Recipe {
            path: c"/bin/sh",
            args: &[c"sh".into(), c"-c".into(), c"exit 7".into()],
            env: &[],
            directory: None,
            stdio: [null.as_fd(); 3],
            link: None,
            cpus: None,
            orphan_signal: libc::SIGKILL,
        })
        .unwrap();
        for ended in [process.watch_from_a_thread().unwrap(), ended] {
            crate::sys::socket::wait(ended, PollFlags::IN).unwrap();
            assert_eq!(process.end(), Some(End::Exited { code: 7 }));
        }
    }
}
