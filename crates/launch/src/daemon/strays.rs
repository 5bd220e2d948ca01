//! Descendants of ranks that have left their rank's process group, as `timeout` and a shell with
//! job control do.
//!
//! They are known by a variable that they inherit. Adopting orphans would find them too, but would
//! make the launcher reap for the whole job, and a program that hosts one adopt what is not its own.
//! A process in a session of its own means to outlive its parent, and is left alone.

use std::collections::HashSet;
use std::io;

use rustix::process::{Pid, Signal};

use crate::sys::{self, raw};

const MARK_VARIABLE: &str = "RMPI_DAEMON";

/// What one daemon's ranks have in their environment, and no other process has.
pub(super) struct Mark(String);

impl Mark {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(format!("{:016x}", u64::from_ne_bytes(sys::random()?))))
    }

    pub(super) fn variable(&self) -> (&'static str, String) {
        (MARK_VARIABLE, self.0.clone())
    }

    /// Looks again after each kill, for a child that was forked meanwhile.
    pub(super) fn kill_bearers(&self) {
        let mut killed = HashSet::new();
        loop {
            let before = killed.len();
            for pid in processes_of_this_session().filter(|&pid| self.is_on(pid)) {
                if killed.insert(pid) {
                    let _ = rustix::process::kill_process(pid, Signal::KILL);
                }
            }
            if killed.len() == before {
                return;
            }
        }
    }

    fn is_on(&self, pid: Pid) -> bool {
        let entry = format!("{MARK_VARIABLE}={}", self.0);
        let environment = std::fs::read(format!("/proc/{}/environ", pid.as_raw_pid()));
        environment.is_ok_and(|all| all.split(|&byte| byte == 0).any(|one| one == entry.as_bytes()))
    }
}

pub(super) fn processes_of_this_session() -> impl Iterator<Item = Pid> {
    let session = raw::session_of(rustix::process::getpid());
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter(move |&pid| raw::session_of(pid) == session)
}
