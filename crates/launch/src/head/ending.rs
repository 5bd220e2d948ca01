//! How a run ends. The first failure decides the exit code, and is the only one reported: the
//! deaths that follow are the launcher's own doing.

use std::io;
use std::time::{Duration, Instant};

use super::Head;
use crate::protocol::tree::Down;
use crate::sys::signals;

/// Between SIGTERM and SIGKILL after a failure, which should end the job within a second.
const FAILURE_GRACE: Duration = Duration::from_millis(500);
/// Between a signal passed on and SIGKILL: time for a handler to save its work.
const SIGNAL_GRACE: Duration = Duration::from_secs(3);
/// After SIGKILL, how long hosts have to confirm that their ranks are gone.
const CONFIRMATION_PATIENCE: Duration = Duration::from_millis(1500);
/// How long a report of a lost peer is held back, in case that peer's own failure arrives.
pub(super) const SUSPICION_PATIENCE: Duration = Duration::from_millis(600);
/// The exit code of `timeout(1)`.
const TIMED_OUT: i32 = 124;

#[derive(Default)]
pub(super) struct Ending {
    code: Option<i32>,
    timeout: Option<Instant>,
    /// The time is up, and the ranks are being asked what they are doing.
    timed_out: bool,
    /// A failure that another rank's probably caused, and when to report it if no other has come.
    suspicion: Option<(Instant, i32, String)>,
    stopping: bool,
    /// When ranks are waited for no longer.
    give_up: Option<Instant>,
    given_up: bool,
    /// The user wants it over, so output that nobody reads is not waited for either.
    impatient: bool,
    interrupted_here: bool,
}

impl Ending {
    pub(super) fn new(timeout: Option<Duration>) -> Self {
        Self { timeout: timeout.map(|timeout| Instant::now() + timeout), ..Self::default() }
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.stopping
    }

    pub(super) fn has_failed(&self) -> bool {
        self.code.is_some()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let believed = self.suspicion.as_ref().map(|(when, ..)| *when);
        [self.timeout, believed, self.give_up].into_iter().flatten().min()
    }
}

impl Head {
    /// Ends all jobs now.
    pub(super) fn fail(&mut self, code: i32, text: &str) {
        if !self.ending.stopping {
            self.fail_later(code, text);
            self.stop(libc::SIGTERM, FAILURE_GRACE);
        }
    }

    /// Lets the jobs run on, to a failing exit code.
    pub(super) fn fail_later(&mut self, code: i32, text: &str) {
        if !self.ending.stopping {
            self.ending.code.get_or_insert(code);
            self.console.say(text);
        }
    }

    /// Fails, unless a firsthand failure is heard of soon.
    pub(super) fn suspect(&mut self, code: i32, text: String) {
        self.ending.suspicion.get_or_insert((Instant::now() + SUSPICION_PATIENCE, code, text));
    }

    /// A second signal to `rmpirun` itself cuts the grace short.
    pub(super) fn interrupted_here(&mut self, signal: i32) {
        // `timeout` and some shells send SIGTERM or SIGHUP twice, to the process and to its group.
        if std::mem::replace(&mut self.ending.interrupted_here, true) && signal == libc::SIGINT {
            self.stop(libc::SIGKILL, Duration::ZERO);
        }
        self.interrupt("the launcher", signal);
    }

    pub(super) fn interrupt(&mut self, who: &str, signal: i32) {
        let text = format!("{who} got {}: ending the job", signals::describe(signal));
        self.insist(128 + signal, &text, signal);
    }

    fn insist(&mut self, code: i32, text: &str, signal: i32) {
        self.ending.impatient = true;
        if !self.ending.stopping {
            self.fail_later(code, text);
            self.stop(signal, SIGNAL_GRACE);
        }
    }

    pub(super) fn output_failed(&mut self, error: &io::Error) {
        if error.kind() != io::ErrorKind::BrokenPipe {
            self.fail(1, &format!("cannot write the job's output: {error}"));
        } else if !self.ending.stopping {
            // End quietly, as any program does when the reader of its pipe has closed it.
            self.ending.code.get_or_insert(128 + libc::SIGPIPE);
            self.stop(libc::SIGTERM, FAILURE_GRACE);
        }
    }

    fn stop(&mut self, signal: i32, grace: Duration) {
        self.ending.stopping = true;
        self.ending.give_up = Some(Instant::now() + grace + CONFIRMATION_PATIENCE);
        self.jobs.retain(|_, job| job.unlaunched.is_none());
        self.daemon.obey(Down::Stop { job: None, signal, grace_ms: grace.as_millis() as u64 });
    }

    pub(super) fn time_out_once_pictured(&mut self) {
        if !self.watch.is_taking_pictures() && std::mem::take(&mut self.ending.timed_out) {
            let seconds = self.options.timeout.unwrap_or_default().as_secs_f64();
            self.insist(TIMED_OUT, &format!("the job timed out after {seconds} s"), libc::SIGTERM);
        }
    }

    pub(super) fn handle_deadlines(&mut self, now: Instant) {
        if self.ending.timeout.take_if(|when| *when <= now).is_some() {
            self.ending.timed_out = true;
            self.open_pictures();
        }
        if let Some((_, code, text)) = self.ending.suspicion.take_if(|(when, ..)| *when <= now) {
            self.fail(code, &text);
        }
        self.ending.given_up |= self.ending.give_up.take_if(|when| *when <= now).is_some();
    }

    pub(super) fn awaits_no_rank(&self) -> bool {
        self.jobs.is_empty() || self.ending.given_up
    }

    /// The exit code, once there is nothing more to wait for.
    pub(super) fn exit_code(&mut self) -> Option<u8> {
        if !self.awaits_no_rank() {
            return None;
        }
        if let Some((_, code, text)) = self.ending.suspicion.take() {
            self.fail(code, &text);
        }
        let done = self.console.is_idle() || (self.ending.impatient && self.ending.given_up);
        done.then(|| self.ending.code.unwrap_or(0) as u8)
    }
}
