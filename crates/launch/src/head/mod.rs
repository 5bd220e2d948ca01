//! The head: it launches jobs, answers their ranks, and decides how it all ends.
//!
//! A job and those that it spawns end together: a failure in one ends them all, unless it is a death that
//! its job [survives](survival).

mod console;
mod ending;
mod job;
mod launch;
mod mailbox;
mod output_files;
mod profile;
mod ranks;
mod roster;
mod spawn;
mod stdin;
mod survival;
mod watch;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use self::console::Console;
use self::ending::Ending;
use self::job::Job;
use self::mailbox::{Letter, Mailbox};
pub(crate) use self::output_files::OutputFiles;
use self::profile::Profile;
use self::roster::Roster;
use self::stdin::StdinReader;
use self::survival::Survival;
use self::watch::Watch;
use crate::binding::Binding;
use crate::cli::Options;
use crate::daemon::{Daemon, Token};
use crate::hosts::Host;
use crate::placement::Placement;
use crate::protocol::tree::{Down, ROOT, Up};
use crate::rank::{Fabrics, Network};
use crate::sys;
use crate::sys::poller::{Poller, Watched};
use crate::sys::signals::{self, ECHO_TIME, Signals};

/// Runs `rmpirun`'s job, and returns its exit code.
pub(crate) fn run(
    options: Options,
    hosts: Option<Vec<Host>>,
    placement: &Placement,
    binding: Binding,
) -> Result<u8, String> {
    let explain = |error| sys::explain(&error);
    let mut head = Head::new(options, hosts).map_err(explain)?;
    let watch = |signals| head.poller.watch(signals, Token::Signals.into());
    head.signals = Some(Signals::catch().and_then(watch).map_err(explain)?);
    head.launch_first(placement, binding)?;
    head.serve().map_err(explain)
}

/// Serves the spawn requests of the process that this thread is in, which `rmpirun` did not start.
/// Returns an exit code once `link` has closed and the spawned jobs have ended, or one has failed.
pub(crate) fn run_embedded(
    link: OwnedFd,
    fabrics: Fabrics,
    network: Network,
) -> Result<u8, String> {
    let explain = |error| sys::explain(&error);
    let options = Options { fabrics, network, ..Options::from_environment()? };
    let mut head = Head::new(options, None).map_err(explain)?;
    head.daemon.adopt(link).map_err(explain)?;
    head.add_job(Job::adopted(head.options.network.loopback_only));
    head.serve().map_err(explain)
}

struct Head {
    options: Options,
    /// The hosts on which spawned jobs go by default.
    shared_hosts: Option<Vec<Host>>,
    poller: Poller,
    /// `None` inside a program, whose signals are its own.
    signals: Option<Watched<Signals>>,
    mailbox: Watched<Mailbox>,
    /// The root of the tree. Every message to a daemon goes through it.
    daemon: Daemon,
    roster: Roster,
    console: Console,
    stdin: Option<StdinReader>,
    /// The jobs that have a rank left.
    jobs: BTreeMap<usize, Job>,
    jobs_launched: usize,
    ending: Ending,
    watch: Watch,
    survival: Survival,
    /// By signal: when it last went to the ranks, and whether a daemon had received it.
    passed_on: BTreeMap<i32, (Instant, bool)>,
    /// With `--report` or `--trace`, until they are written.
    profile: Option<Profile>,
}

impl Head {
    fn new(options: Options, shared_hosts: Option<Vec<Host>>) -> io::Result<Self> {
        sys::raise_descriptor_limit();
        let poller = Poller::new()?;
        let mailbox = poller.watch(Mailbox::new()?, Token::Owner.into())?;
        Ok(Self {
            daemon: Daemon::new(ROOT, &poller)?,
            roster: Roster::new(),
            console: Console::new(&options, mailbox.source.sender()),
            ending: Ending::new(options.timeout),
            watch: Watch::default(),
            survival: Survival::default(),
            passed_on: BTreeMap::new(),
            profile: (options.report || options.trace.is_some()).then(Profile::new),
            signals: None,
            stdin: None,
            jobs: BTreeMap::new(),
            jobs_launched: 0,
            options,
            shared_hosts,
            poller,
            mailbox,
        })
    }

    fn serve(&mut self) -> io::Result<u8> {
        loop {
            self.hear_all();
            self.keep_watch(Instant::now());
            self.time_out_once_pictured();
            self.hear_all();
            self.publish_records();
            if let Some(code) = self.exit_code() {
                self.daemon.shut_down();
                return Ok(code);
            }
            let deadline = [
                self.daemon.deadline(),
                self.ending.deadline(),
                self.watch.deadline(),
                self.survival.deadline(),
            ]
            .into_iter()
            .flatten()
            .min();
            for token in self.poller.wait(deadline)? {
                match Token::from(token) {
                    Token::Owner => self.read_mail(),
                    Token::Signals => self.read_signals(),
                    token => self.daemon.handle(token),
                }
            }
            self.daemon.handle_timers();
            self.handle_deadlines(Instant::now());
            self.judge_suspects(Instant::now());
        }
    }

    fn hear_all(&mut self) {
        while let Some(news) = self.daemon.next_news() {
            self.hear(news);
        }
    }

    fn hear(&mut self, news: Up) {
        match news {
            Up::Ready { host } => self.host_is_ready(host),
            Up::Lost { hosts, cause } => self.hosts_are_lost(&hosts, &cause),
            Up::FromRank { job, rank, message } => self.hear_rank(job, rank, message),
            Up::Ended { job, rank, end } => self.rank_ended(job, rank, end),
            Up::Gone { job, rank } => self.rank_is_gone(job, rank),
            Up::Output { host, job, rank, stream, bytes } => {
                self.console.print(host, (job, rank), stream, bytes);
            }
            Up::InputTaken => self.stdin.iter().for_each(StdinReader::read_on),
            Up::Signalled { signal, .. } if signals::is_users(signal) => self.pass_on(signal, true),
            Up::Signalled { host, signal } => {
                let who = format!("the daemon on {}", self.roster.name(host));
                self.interrupt(&who, signal);
            }
            Up::Beat => {}
            Up::Note { text } => self.console.say(&text),
        }
    }

    fn read_mail(&mut self) {
        for letter in self.mailbox.source.take() {
            match letter {
                Letter::Input { host, bytes } => self.daemon.obey(Down::Input { host, bytes }),
                Letter::Written { host, bytes, outcome } => {
                    if let Some((host, bytes)) = self.console.written(host, bytes) {
                        self.daemon.obey(Down::Written { host, bytes });
                    }
                    if let Err(error) = outcome {
                        self.output_failed(&error);
                    }
                }
            }
        }
    }

    /// Gives the ranks SIGUSR1 or SIGUSR2, which a daemon or the head itself has received.
    fn pass_on(&mut self, signal: i32, is_from_daemon: bool) {
        let is_echo = |&(at, was_from_daemon): &(Instant, bool)| {
            (is_from_daemon || was_from_daemon) && at.elapsed() < ECHO_TIME
        };
        if self.passed_on.get(&signal).is_some_and(is_echo) {
            return;
        }
        self.passed_on.insert(signal, (Instant::now(), is_from_daemon));
        let order = match signal == libc::SIGUSR1 && self.open_pictures() {
            true => Down::SignalHandlers { signal },
            false => Down::Signal { signal },
        };
        self.daemon.obey(order);
    }

    fn read_signals(&mut self) {
        while let Some(signal) = self.signals.as_ref().and_then(|signals| signals.source.next()) {
            match signal {
                _ if signals::ends_job(signal) => self.interrupted_here(signal),
                // The ranks are in process groups of their own, which the terminal does not stop.
                libc::SIGTSTP => {
                    self.daemon.obey(Down::Signal { signal: libc::SIGSTOP });
                    let stop = rustix::process::Signal::STOP;
                    let _ = rustix::process::kill_process(rustix::process::getpid(), stop);
                }
                libc::SIGTTIN => {}
                _ if signals::is_users(signal) => self.pass_on(signal, false),
                _ => self.daemon.obey(Down::Signal { signal }),
            }
        }
    }
}
