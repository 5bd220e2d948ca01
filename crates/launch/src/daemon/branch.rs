//! One `ssh` or `srun`, and the daemons behind it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::CStr;
use std::io::{self, PipeReader, Read};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::connection::Connection;
use super::context::{Context, Event, Token};
use super::framing::{self, MARK};
use super::program::{c_string, entry, find_program};
use super::remote_command::RemoteCommand;
use crate::liveness::{self, Silence};
use crate::protocol::stream::Inbox;
use crate::protocol::tree::{Down, End, Reach, Remote, Up};
use crate::protocol::wire::Message;
use crate::sys::poller::Watched;
use crate::sys::process::{Process, Recipe};
use crate::sys::{self, signals};

/// How much of what ssh last said, or of a line that is no daemon's, is kept.
const TEXT_BYTES_MAX: usize = 4096;

/// How long ssh may take to exit, with its reason, once its stream has ended.
const STATUS_PATIENCE: Duration = Duration::from_millis(500);

/// What ssh says when sshd turns a login away for having too many under way (`MaxStartups`).
const TURNED_AWAY: [&str; 2] = ["_exchange_identification: ", "Exceeded MaxStartups"];
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// Hosts to be reached, and by when.
pub(super) struct Attempt {
    pub(super) reach: Reach,
    pub(super) hosts: Vec<Remote>,
    /// For srun.
    pub(super) step_options: Vec<String>,
    pub(super) deadline: Instant,
}

pub(super) struct Branch {
    pub(super) key: u64,
    reach: Reach,
    hosts: Vec<Remote>,
    deadline: Instant,
    host_numbers: HashSet<usize>,
    process: Process,
    exit: Watched<OwnedFd>,
    link: Option<Connection>,
    stderr: Option<Watched<PipeReader>>,
    last_words: Vec<u8>,
    /// Through srun, the line that has begun to arrive.
    line: Vec<u8>,
    /// By name: one daemon over ssh, all of them through srun.
    streams: HashMap<String, DaemonStream>,
    /// Daemons that have yet to greet.
    awaited: usize,
    /// The hosts that have fallen silent, or that srun says have failed.
    culprits: Option<String>,
}

#[derive(Default)]
struct DaemonStream {
    /// What has arrived before the greeting, such as a login script's output.
    before_greeting: Vec<u8>,
    inbox: Option<Inbox>,
    silence: Silence,
}

impl Branch {
    pub(super) fn start(attempt: &Attempt, context: &mut Context) -> Result<Self, String> {
        let Attempt { reach, hosts, .. } = attempt;
        Self::try_start(attempt, context).map_err(|error| {
            format!(
                "cannot run {} to reach {}: {}",
                tool(reach),
                names(hosts),
                sys::explain(&error)
            )
        })
    }

    fn try_start(attempt: &Attempt, context: &mut Context) -> io::Result<Self> {
        let (Attempt { reach, hosts, step_options, deadline }, key) = (attempt, context.new_key());
        let token = |event| Token::Branch(key, event);
        let command = RemoteCommand::new(reach, hosts, step_options)?;
        let path =
            find_program(&command.args[0], std::env::var_os("PATH").as_deref(), &[".".as_ref()])?;
        let env = command.env.iter().map(|(name, value)| entry(name, value));
        let env = env.collect::<io::Result<Vec<_>>>()?;
        let (ours, theirs) = UnixStream::pair()?;
        let (stderr, their_stderr) = io::pipe()?;
        rustix::io::ioctl_fionbio(&stderr, true)?;
        let (process, exit) = Process::start(&Recipe {
            path: &c_string(path)?,
            args: &command.args.iter().map(c_string).collect::<io::Result<Vec<_>>>()?,
            env: &env.iter().map(AsRef::as_ref).collect::<Vec<&CStr>>(),
            directory: None,
            stdio: [theirs.as_fd(), theirs.as_fd(), their_stderr.as_fd()],
            link: None,
            cpus: None,
            // Unlike SIGKILL, this lets srun cancel its step.
            orphan_signal: libc::SIGTERM,
        })?;

        let mut link = Connection::new(context.watch(ours.into(), token(Event::Link))?);
        let (direct, first_words) = match reach.ssh {
            Some(_) => (&hosts[..1], command.preamble),
            None => (&hosts[..], Down::Roll { hosts: hosts.to_vec() }.encode()),
        };
        link.send(first_words.into());
        context
            .set_timer(deadline.saturating_duration_since(Instant::now()), token(Event::Overdue));
        context.set_timer(liveness::beat(reach.silence_ms), token(Event::Beat));
        Ok(Self {
            key,
            reach: reach.clone(),
            hosts: hosts.to_vec(),
            deadline: *deadline,
            host_numbers: hosts.iter().map(|remote| remote.host).collect(),
            process,
            exit: context.watch(exit, token(Event::Exit))?,
            link: Some(link),
            stderr: Some(context.watch(stderr, token(Event::Stderr))?),
            last_words: Vec::new(),
            line: Vec::new(),
            streams: direct.iter().map(|one| (one.name.clone(), DaemonStream::default())).collect(),
            awaited: direct.len(),
            culprits: None,
        })
    }

    /// Whether a message for `addressee`, or for everybody, goes this way. The head launches
    /// nothing on a host before it is ready, so a daemon misses nothing before its greeting.
    pub(super) fn leads_to(&self, addressee: Option<usize>) -> bool {
        self.awaited < self.streams.len()
            && addressee.is_none_or(|host| self.host_numbers.contains(&host))
    }

    pub(super) fn send(&mut self, frame: Arc<[u8]>) {
        if let Some(link) = &mut self.link {
            link.send(frame);
        }
    }

    /// Returns `Break` if the branch is lost. It has then reported that to the head, or set a timer
    /// for the next attempt.
    pub(super) fn handle(
        &mut self,
        event: Event,
        context: &mut Context,
    ) -> ControlFlow<Option<Attempt>> {
        let Err(why) = self.try_handle(event, context) else { return ControlFlow::Continue(()) };
        self.read_stderr();
        if let Some(attempt) = self.next_attempt(context) {
            return ControlFlow::Break(Some(attempt));
        }
        let direct = self.hosts.iter().filter_map(|one| Some((one, self.streams.get(&one.name)?)));
        let culprits = direct.filter(|(_, stream)| self.awaited == 0 || stream.inbox.is_none());
        let culprits = names(&culprits.map(|(one, _)| one.clone()).collect::<Vec<_>>());
        let culprits = self.culprits.take().unwrap_or(culprits);
        let mut cause = match (self.awaited, &self.reach.daemon) {
            (0, _) => format!("lost the daemon on {culprits}: {why}"),
            (_, Some(path)) => format!("cannot start {} on {culprits}: {why}", path.display()),
            (_, None) => format!("cannot start a copy of rmpirun on {culprits}: {why}"),
        };
        for line in String::from_utf8_lossy(&self.last_words).trim().lines() {
            cause += &format!("\n  {}", line.trim_end());
        }
        let hosts = self.hosts.iter().map(|remote| remote.host).collect();
        context.news.push_back(Up::Lost { hosts, cause });
        self.link = None;
        self.terminate();
        ControlFlow::Break(None)
    }

    fn next_attempt(&self, context: &mut Context) -> Option<Attempt> {
        // Logins that were turned away together come back apart.
        let delay = RETRY_DELAY + RETRY_DELAY * (self.key % 8) as u32 / 8;
        let said = String::from_utf8_lossy(&self.last_words);
        let is_turned_away =
            self.awaited > 0 && TURNED_AWAY.iter().any(|words| said.contains(words));
        (is_turned_away && Instant::now() + 2 * delay < self.deadline).then(|| {
            context.set_timer(delay, Token::Branch(self.key, Event::Retry));
            Attempt {
                reach: self.reach.clone(),
                hosts: self.hosts.clone(),
                step_options: Vec::new(),
                deadline: self.deadline,
            }
        })
    }

    fn try_handle(&mut self, event: Event, context: &mut Context) -> Result<(), String> {
        let tool = tool(&self.reach);
        match event {
            Event::Link | Event::Stderr => {
                // srun reports a dead daemon before it ends the others, whose news would mislead.
                if self.read_stderr() && self.reach.ssh.is_none() && self.awaited == 0 {
                    self.heed_srun(&mut context.news)?;
                }
                self.read_link(context).map(drop)
            }
            Event::Exit => {
                while self.read_link(context)? {}
                Err(match self.process.end() {
                    Some(End::Exited { code }) => format!("{tool} exited with code {code}"),
                    Some(End::Killed { signal }) => {
                        format!("{tool} was killed by {}", signals::describe(signal))
                    }
                    _ => format!("{tool} ended"),
                })
            }
            Event::Beat => self.beat(context),
            Event::Unlinked => Err(format!("{tool} closed the link")),
            Event::Overdue if self.awaited > 0 => {
                let seconds = self.reach.patience_ms as f64 / 1000.0;
                Err(format!("no answer through {tool} in {seconds} s (see --launch-timeout)"))
            }
            _ => Ok(()),
        }
    }

    /// Sends a heartbeat, and fails if a daemon that has greeted has sent none for too long.
    fn beat(&mut self, context: &mut Context) -> Result<(), String> {
        let timeout_ms = self.reach.silence_ms;
        context.set_timer(liveness::beat(timeout_ms), Token::Branch(self.key, Event::Beat));
        if self.leads_to(None) {
            self.send(Down::Beat { timeout_ms }.encode().into());
        }
        let is_silent = |one: &&Remote| {
            let stream = self.streams.get_mut(&one.name);
            stream.is_some_and(|stream| stream.inbox.is_some() && stream.silence.lengthen())
        };
        let silent: Vec<Remote> = self.hosts.iter().filter(is_silent).cloned().collect();
        if silent.is_empty() {
            return Ok(());
        }
        self.culprits = Some(names(&silent));
        let seconds = timeout_ms as f64 / 1000.0;
        Err(format!("no sign of life for {seconds} s (see --silence-timeout)"))
    }

    /// Reads once, and says whether there was anything.
    fn read_link(&mut self, context: &mut Context) -> Result<bool, String> {
        let Some(link) = &mut self.link else { return Ok(false) };
        link.flush();
        let bytes = match link.receive(&mut context.buffer, &mut None) {
            Ok(bytes) => bytes,
            Err(_) => {
                self.link = None;
                context.set_timer(STATUS_PATIENCE, Token::Branch(self.key, Event::Unlinked));
                return Ok(false);
            }
        };
        if self.reach.ssh.is_some() {
            self.take(&self.hosts[0].name.clone(), bytes, &mut context.news)?;
            return Ok(!bytes.is_empty());
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.pop_if(|last| *last == b'\n').is_some()
                && let Some((name, bytes)) = framing::unwrap(&std::mem::take(&mut self.line))
            {
                self.take(name, &bytes, &mut context.news)?;
            }
            keep_tail(&mut self.line);
        }
        Ok(!bytes.is_empty())
    }

    /// Takes the next bytes of the daemon on host `name`.
    fn take(&mut self, name: &str, bytes: &[u8], news: &mut VecDeque<Up>) -> Result<(), String> {
        let stream = self.streams.get_mut(name).ok_or(format!("a daemon answered from {name}"))?;
        if !bytes.is_empty() {
            stream.silence.end();
        }
        let had_greeted = stream.inbox.is_some();
        let Some(inbox) = stream.extend(bytes)? else { return Ok(()) };
        while let Some(message) = inbox.next().map_err(|error| error.to_string())? {
            news.extend(Some(message).filter(|message| !matches!(message, Up::Beat)));
        }
        if !had_greeted {
            self.awaited -= 1;
            if self.reach.ssh.is_some() {
                // What ssh said while logging in explains no later failure.
                self.read_stderr();
                self.last_words.clear();
                let (host, hosts) = (self.hosts[0].host, self.hosts[1..].to_vec());
                self.send(Down::YouAre { host }.encode().into());
                self.send(Down::Grow { host, reach: self.reach.clone(), hosts }.encode().into());
            }
            if self.awaited == 0 {
                self.send(Down::Beat { timeout_ms: self.reach.silence_ms }.encode().into());
            }
        }
        Ok(())
    }

    /// Passes on what Slurm says, such as that time is up, unless it is of a daemon's death.
    fn heed_srun(&mut self, news: &mut VecDeque<Up>) -> Result<(), String> {
        let whole =
            self.last_words.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let text = String::from_utf8_lossy(&self.last_words[..whole]).into_owned();
        let dead = |line| Some(str::strip_prefix(line, "srun: error: ")?.split_once(": task")?.0);
        if let Some(hosts) = text.lines().find_map(dead) {
            self.culprits = Some(hosts.to_owned());
            return Err("srun saw it die".into());
        }
        self.last_words.drain(..whole);
        news.extend(text.lines().map(|line| Up::Note { text: line.to_owned() }));
        Ok(())
    }

    /// Reads once, and says whether there was anything.
    fn read_stderr(&mut self) -> bool {
        // One read takes as much as a pipe holds.
        let mut buffer = [0; 64 << 10];
        match self.stderr.as_mut().map(|pipe| pipe.source.read(&mut buffer)) {
            Some(Ok(0)) => self.stderr = None,
            Some(Ok(count)) => {
                self.last_words.extend_from_slice(&buffer[..count]);
                keep_tail(&mut self.last_words);
                return true;
            }
            _ => {}
        }
        false
    }

    /// A daemon exits when its input ends. One that has not greeted has started nothing.
    pub(super) fn hang_up(&mut self) {
        match &self.link {
            Some(link) if self.awaited == 0 => link.hang_up(),
            _ => self.process.signal(libc::SIGTERM),
        }
    }

    pub(super) fn await_exit(self, deadline: Instant) {
        if !self.exits_within(deadline.saturating_duration_since(Instant::now())) {
            self.terminate();
        }
    }

    /// Gives the process a moment to clean up before it is dropped, and so killed.
    fn terminate(&self) {
        self.process.signal(libc::SIGTERM);
        self.exits_within(STATUS_PATIENCE);
    }

    fn exits_within(&self, time: Duration) -> bool {
        let time = Timespec::try_from(time).unwrap_or_default();
        rustix::event::poll(&mut [PollFd::new(&self.exit, PollFlags::IN)], Some(&time)) == Ok(1)
    }
}

impl DaemonStream {
    /// The stream's messages, once it has greeted.
    fn extend(&mut self, bytes: &[u8]) -> Result<Option<&mut Inbox>, String> {
        let mut rest = bytes;
        while self.inbox.is_none() {
            let Some(end) = rest.iter().position(|&byte| byte == b'\n') else {
                self.before_greeting.extend_from_slice(rest);
                keep_tail(&mut self.before_greeting);
                return Ok(None);
            };
            let line = [&std::mem::take(&mut self.before_greeting), &rest[..end]].concat();
            rest = &rest[end + 1..];
            if let Some(theirs) = String::from_utf8_lossy(&line).strip_prefix(MARK) {
                let ours = framing::identity();
                if theirs != ours {
                    return Err(format!("the rmpirun there is {theirs:?}, and this one {ours:?}"));
                }
                self.inbox = Some(Inbox::default());
            }
        }
        self.inbox.iter_mut().for_each(|inbox| inbox.extend(rest));
        Ok(self.inbox.as_mut())
    }
}

fn keep_tail(text: &mut Vec<u8>) {
    text.drain(..text.len().saturating_sub(TEXT_BYTES_MAX));
}

fn tool(reach: &Reach) -> &'static str {
    if reach.ssh.is_some() { "ssh" } else { "srun" }
}

fn names(hosts: &[Remote]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<&str> = hosts.iter().take(SHOWN).map(|remote| remote.name.as_str()).collect();
    match hosts.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_scripts_chatter_is_skipped_however_it_is_cut() {
        let ready = Up::Ready { host: 3 };
        let bytes = [b"Welcome!\nno newline", &framing::greeting()[..], &ready.encode()].concat();
        for size in 1..bytes.len() {
            let mut stream = DaemonStream::default();
            bytes.chunks(size).for_each(|piece| _ = stream.extend(piece).unwrap());
            assert_eq!(stream.inbox.unwrap().next(), Ok(Some(ready.clone())));
        }
    }

    #[test]
    fn another_version_is_refused_by_name() {
        let greeting = format!("{MARK}0.0.0 middle-endian\n");
        let error = DaemonStream::default().extend(greeting.as_bytes()).err().unwrap();
        assert!(error.contains("0.0.0") && error.contains(env!("CARGO_PKG_VERSION")), "{error}");
    }
}
