//! A running job of `ranks.rs`, whose processes a test can harm.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Outcome, Run, Running, Scratch, eventually, process_state, program, rmpirun};

const LAST_ORDERS: &str = "last-orders";

/// `rmpirun`, for which every host is this machine and a shell stands in for ssh.
pub fn launcher(options: &str) -> Command {
    let mut command = rmpirun(&format!("--interface lo {options}"));
    command.env("RMPI_SSH", r#"sh -c 'exec sh -c "$1"'"#);
    command
}

pub fn signal(pid: &str, signal: Signal) {
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
}

pub struct Job {
    pub running: Running,
    /// Process ids, by rank.
    pub ranks: Vec<String>,
    pub daemons: Vec<String>,
    /// The job's working and temporary directory.
    home: Scratch,
    is_under_way: bool,
}

impl Job {
    /// Random traffic, which goes on until the job is harmed or told to finish.
    pub fn traffic(launcher: Command, size: usize, seed: u64) -> Self {
        Self::start(launcher, size, &["traffic", &seed.to_string(), LAST_ORDERS])
    }

    /// Returns once every rank's process exists, which may be before it has joined the job.
    pub fn start(mut launcher: Command, size: usize, args: &[&str]) -> Self {
        let home = Scratch::new();
        launcher.arg(program("fault-ranks")).args(args).env("TMPDIR", &home.0).current_dir(&home.0);
        let (ranks, daemons) = (vec![String::new(); size], vec![String::new(); size]);
        let mut job = Self { running: launcher.start(), ranks, daemons, home, is_under_way: false };
        while job.ranks.iter().any(String::is_empty) {
            job.read_line();
        }
        job
    }

    /// Waits until no rank is one of these processes.
    pub fn replaces(&mut self, dead: &[String]) {
        while self.ranks.iter().any(|pid| dead.contains(pid)) {
            self.read_line();
        }
    }

    fn read_line(&mut self) {
        match Vec::from_iter(self.running.line().split(' '))[..] {
            ["under", "way"] => self.is_under_way = true,
            [rank, pid, daemon] => {
                let rank: usize = rank.parse().unwrap();
                (self.ranks[rank], self.daemons[rank]) = (pid.into(), daemon.into());
            }
            ref words => panic!("a rank said {words:?}"),
        }
    }

    /// Waits until messages have travelled.
    pub fn under_way(mut self) -> Self {
        while !self.is_under_way {
            self.read_line();
        }
        self
    }

    /// Like [`traffic`](Self::traffic), with repairs. It keeps a file in `directory`.
    pub fn survivors(launcher: Command, size: usize, seed: u64, directory: &Scratch) -> Self {
        let (seed, directory) = (seed.to_string(), directory.0.to_str().unwrap());
        Self::start(launcher, size, &["survive", &seed, LAST_ORDERS, directory])
    }

    pub fn call_last_orders(&self) {
        self.home.file(LAST_ORDERS, "");
    }

    /// Ends the traffic, which must all have been intact.
    pub fn finishes_unharmed(self) {
        self.call_last_orders();
        let stderr = self.ends(|| {}).succeeds().stderr;
        assert!(stderr.lines().all(|line| line.contains("virtual nodes")), "{stderr}");
    }

    /// Waits for the launcher's exit, calls `then`, and checks that nothing is left.
    pub fn ends(self, then: impl FnOnce()) -> Outcome {
        let outcome = self.running.finish();
        then();
        let mut processes = self.ranks.iter().chain(&self.daemons).peekable();
        eventually("no rank or daemon is left", || {
            while processes.next_if(|pid| process_state(pid).is_none()).is_some() {}
            processes.peek().is_none()
        });
        let mut files = self.home.0.read_dir().unwrap().flatten();
        assert!(files.all(|file| file.file_name() == LAST_ORDERS), "a file is left");
        assert!(!outcome.stderr.contains("wrong byte"), "{outcome:?}");
        outcome
    }
}
