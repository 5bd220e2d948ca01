//! Runs real processes for tests, each under a deadline.
//!
//! This package also builds the programs that those tests run, and so owns the suites in `tests/`
//! that run them: cargo tells a test only about the programs of its own package.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

/// Far more than any test needs on a loaded machine: reaching it means a hang.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// `program`, shielded from any batch job or `RMPI_` setting that the tests run under.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let prefixes = [
            "RMPI_",
            "SLURM",
            "PBS_",
            "PE_HOSTFILE",
            "LSB_",
            "PMI",
            "OMPI_",
            "I_MPI_",
            "PYTHONUNBUFFERED",
        ];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs a [`Command`] under [`DEADLINE`].
pub trait Run {
    /// Starts the process, and collects its output in the background.
    fn start(&mut self) -> Running;

    /// Starts the process and waits for its end.
    fn run(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        let mut child = self.spawn().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let (sender, lines) = mpsc::channel();
        if let Some(mut stdout) = child.stdout.take().map(BufReader::new) {
            thread::spawn(move || {
                let mut line = Vec::new();
                while stdout.read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
                    let _ = sender.send(std::mem::take(&mut line));
                }
            });
        }
        let stderr = child.stderr.take().map(|mut stderr| {
            thread::spawn(move || {
                let mut bytes = Vec::new();
                let _ = stderr.read_to_end(&mut bytes);
                String::from_utf8_lossy(&bytes).into_owned()
            })
        });
        Running { child, lines, stderr, description: format!("{:?}", self.get_args()) }
    }
}

/// A process that is killed when this is dropped.
pub struct Running {
    /// The process itself.
    pub child: Child,
    lines: mpsc::Receiver<Vec<u8>>,
    stderr: Option<JoinHandle<String>>,
    description: String,
}

impl Running {
    /// The next line of stdout, which [`finish`](Self::finish) then leaves out.
    pub fn line(&mut self) -> String {
        match self.lines.recv_timeout(DEADLINE) {
            Ok(line) => String::from_utf8_lossy(&line).trim_end().to_owned(),
            Err(error) => self.give_up(&format!("printed no line: {error}")),
        }
    }

    /// Sends `signal` to the process.
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the end of the process, and panics if it hangs.
    pub fn finish(mut self) -> Outcome {
        let began = Instant::now();
        let status = loop {
            match self.child.try_wait().unwrap() {
                Some(status) => break status,
                None if began.elapsed() < DEADLINE => thread::sleep(Duration::from_millis(2)),
                None => self.give_up("hung"),
            }
        };
        let bytes: Vec<u8> =
            std::iter::from_fn(|| self.lines.recv_timeout(DEADLINE).ok()).flatten().collect();
        Outcome {
            code: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&bytes).into_owned(),
            stdout_bytes: bytes,
            stderr: self.kill(),
        }
    }

    fn give_up(&mut self, why: &str) -> ! {
        let stderr = self.kill();
        panic!("{} {why}\n{stderr}", self.description)
    }

    /// Returns stderr.
    fn kill(&mut self) -> String {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let Some(reader) = self.stderr.take() else { return String::new() };
        eventually("stderr closes", || reader.is_finished());
        reader.join().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a process ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// Minus the signal's number, if one killed the process.
    pub code: i32,
    /// Standard output, with invalid UTF-8 replaced.
    pub stdout: String,
    /// Standard output as it was written.
    pub stdout_bytes: Vec<u8>,
    /// Standard error.
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the exit code is 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.fails(0, &[])
    }

    /// Asserts the exit code, and that stderr holds each of `phrases`.
    #[track_caller]
    pub fn fails(self, code: i32, phrases: &[&str]) -> Self {
        let Self { stdout, stderr, .. } = &self;
        assert_eq!(self.code, code, "\nstdout: {stdout:.2000}\nstderr: {stderr}");
        for phrase in phrases {
            assert!(stderr.contains(phrase), "no `{phrase}` in stderr: {stderr}");
        }
        self
    }

    /// The lines of stdout, sorted, since ranks print in any order.
    pub fn lines(&self) -> Vec<&str> {
        let mut lines: Vec<&str> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// The value of `key=value` on each of the sorted lines that has one, joined by spaces.
    pub fn column(&self, key: &str) -> String {
        let words = self.lines().into_iter().flat_map(str::split_whitespace);
        words
            .filter_map(|word| word.strip_prefix(key)?.strip_prefix('='))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// Polls `holds` until it is true, and panics with `what` at the deadline.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < DEADLINE, "it never came true that {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// The letter that `ps` shows for the process; `None` if it is gone or a zombie.
pub fn process_state(pid: &str) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|state| !"ZX".contains(*state))
}

#[cfg(test)]
mod tests {
    /// Cargo finds no suite by itself, so one that neither manifest lists would never run.
    #[test]
    fn every_suite_belongs_to_a_package() {
        let manifests =
            [include_str!("../Cargo.toml"), include_str!("../../../Cargo.toml")].concat();
        let suites =
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests")).unwrap();
        for path in suites.map(|entry| entry.unwrap().path()) {
            let name = path.file_name().unwrap().to_str().unwrap();
            let root = if path.is_dir() { format!("{name}/main.rs") } else { name.to_owned() };
            if name.ends_with(".rs") || path.join("main.rs").exists() {
                assert!(manifests.contains(&format!("tests/{root}\"")), "no manifest lists {root}");
            }
        }
    }
}
