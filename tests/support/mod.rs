//! Runs real processes for tests, each under a deadline.
#![allow(dead_code, reason = "each test program uses a part")]

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

/// Far more than any test needs on a loaded machine: reaching it means a hang.
pub const DEADLINE: Duration = Duration::from_secs(90);

pub const RMPIRUN: &str = env!("CARGO_BIN_EXE_rmpirun");

/// `program`, shielded from any batch job or `RMPI_` setting that the tests run under.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let prefixes = ["RMPI_", "SLURM", "PBS_", "PMI_", "OMPI_"];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// `rmpirun` with `options`, which are split at spaces.
pub fn rmpirun(options: &str) -> Command {
    let mut command = command(RMPIRUN);
    command.args(options.split_whitespace());
    command
}

/// `rmpirun OPTIONS sh -c SCRIPT`.
pub fn rmpirun_sh(options: &str, script: &str) -> Command {
    let mut command = rmpirun(options);
    command.args(["sh", "-c", script]);
    command
}

/// The path of an example, built now if this run of cargo has left it out.
pub fn example(name: &str) -> PathBuf {
    static ONE_BUILD_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_BUILD_AT_A_TIME.lock();
    let directory = Path::new(RMPIRUN).parent().unwrap();
    let path = directory.join("examples").join(name);
    if is_newer_than_its_sources(&path) != Some(true) {
        let profile = directory.file_name().filter(|name| *name != "debug");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--quiet", "--example", name]);
        let built = cargo.arg("--profile").arg(profile.unwrap_or("dev".as_ref())).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    }
    path
}

/// Asking cargo instead would build the library again if the tests were given other features.
fn is_newer_than_its_sources(program: &Path) -> Option<bool> {
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let built = changed(program)?;
    let rule = std::fs::read_to_string(program.with_extension("d")).ok()?;
    let mut sources = rule.split_whitespace().skip(1).map(Path::new);
    Some(sources.all(|source| changed(source).is_some_and(|time| time <= built)))
}

/// A program that uses the launcher's link and nothing else; see `link_probe.rs`.
pub fn probe() -> PathBuf {
    example("link-probe")
}

pub trait Run {
    fn start(&mut self) -> Running;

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

/// Killed when dropped.
pub struct Running {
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

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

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

#[derive(Debug)]
pub struct Outcome {
    /// Minus the signal's number, if one killed the process.
    pub code: i32,
    pub stdout: String,
    pub stdout_bytes: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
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

/// A directory that is removed when dropped.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Self {
        // Process ids repeat between the namespaces of rigs that run side by side.
        let name = format!("scratch-{:016x}", RandomState::new().hash_one(std::process::id()));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Copies a program in another process: one forked by a thread here while the copy was open
    /// for writing would keep it from being run.
    pub fn program(&self, name: &str, original: impl AsRef<OsStr>) -> PathBuf {
        let path = self.0.join(name);
        command("install").arg("-D").arg(original).arg(&path).run().succeeds();
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
