//! One rank, from its start until nothing of it is left.

use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::Pid;

use super::connection::Connection;
use super::context::{Context, Event, Token};
use super::other_mpi::{self, Lookout};
use super::output::Output;
use super::program::Program;
use crate::protocol::link::{FromRank, LINK_VARIABLE, ToRank, Welcome};
use crate::protocol::spare::SPARE_VARIABLE;
use crate::protocol::stream::Inbox;
use crate::protocol::tree::{End, Plan, Stdin, Stream, Up};
use crate::protocol::wire::Message;
use crate::sys::poller::Watched;
use crate::sys::process::{LINK_DESCRIPTOR, Process};
use crate::sys::socket;

/// The descriptors that the daemon holds for a rank: stdout, stderr and pidfd, and both ends of its
/// link and of the pipe that signals it if the daemon dies.
pub(super) const DESCRIPTORS_PER_RANK: usize = 7;

/// How long a rank's descendants, such as a `tee`, may go on printing after it has exited.
const LINGER: Duration = Duration::from_secs(2);

/// How long an exit status is awaited after the link has closed: it tells more than the closing.
const STATUS_PATIENCE: Duration = Duration::from_millis(500);

/// A timer for an unfinished line is not worth a second one that is only so much earlier.
const TIMER_SLACK: Duration = Duration::from_millis(50);

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// Everything that differs between the ranks of one program.
pub(super) struct Start<'a> {
    pub(super) welcome: Welcome,
    pub(super) memory: Option<BorrowedFd<'a>>,
    pub(super) variables: Vec<(&'static str, String)>,
    pub(super) cpus: Option<&'a [usize]>,
    pub(super) null: BorrowedFd<'a>,
}

#[derive(Default)]
pub(super) struct Rank {
    pub(super) key: u64,
    pub(super) job: usize,
    pub(super) rank: usize,
    /// `None` for the process that the daemon lives in.
    process: Option<Process>,
    /// `None` once the process has ended.
    exit: Option<Watched<OwnedFd>>,
    _image: Option<Rc<OwnedFd>>,
    link: Option<Connection>,
    /// The rank's own end and its inode, until it is claimed.
    unclaimed: Option<(UnixStream, u64)>,
    inbox: Inbox,
    pulse: Option<Watched<OwnedFd>>,
    outputs: Vec<Output>,
    input: Option<Watched<PipeWriter>>,
    unsent_input: Vec<u8>,
    /// When the earliest timer for an unfinished line is due.
    prompt_due: Option<Instant>,
    /// It has claimed its link, and has neither finished nor aborted.
    owes_a_farewell: bool,
    /// For a program's first rank in a job of several, until it joins.
    lookout: Option<Lookout>,
    stopping: bool,
    /// Its descendants are not waited for any longer.
    overdue: bool,
}

impl Rank {
    pub(super) fn start(
        job: usize,
        plan: &Plan,
        program: &Program,
        mut start: Start<'_>,
        context: &mut Context,
    ) -> io::Result<Self> {
        let (key, rank) = (context.new_key(), start.welcome.rank);
        let token = |event| Token::Rank(key, event);
        let ranks_in = |apps| plan.apps.iter().take(apps).map(|app| app.ranks).sum::<usize>();
        let mut lookout =
            (rank == ranks_in(start.welcome.app) && ranks_in(usize::MAX) > 1).then(Lookout::new);
        if let Some(lookout) = &mut lookout {
            context.set_timer(lookout.next_pause(), token(Event::Look));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut link = Connection::new(context.watch(ours.into(), token(Event::Link))?);
        link.send_with(
            &ToRank::Welcome { welcome: Box::new(start.welcome) }.encode(),
            start.memory,
        )?;
        let inode = rustix::fs::fstat(&theirs)?.st_ino;
        start.variables.push((LINK_VARIABLE, format!("{LINK_DESCRIPTOR}:{inode}")));
        start.variables.push((SPARE_VARIABLE, context.spare.to_string()));
        start.variables.push(context.mark.variable());

        let is_alone = plan.parent.is_none() && matches!(&plan.apps[..], [app] if app.ranks == 1);
        let open = |sink, event| Output::open(sink, is_alone, token(event), context);
        let (stdout, their_stdout) = open(plan.stdout, Event::Stdout)?;
        let (stderr, their_stderr) = open(plan.stderr, Event::Stderr)?;
        let (their_input, input) =
            (plan.stdin == Stdin::Forwarded { rank }).then(io::pipe).transpose()?.unzip();
        let own_stdin = io::stdin();
        let stdin = match &their_input {
            Some(pipe) => pipe.as_fd(),
            None if plan.stdin == (Stdin::Shared { rank }) => own_stdin.as_fd(),
            None => start.null,
        };
        let watch_input = |pipe: PipeWriter| {
            rustix::io::ioctl_fionbio(&pipe, true)?;
            context.watch(pipe, token(Event::Stdin))
        };
        let input = input.map(watch_input).transpose()?;

        let stdio = [stdin, their_stdout.as_fd(), their_stderr.as_fd()];
        let (process, exit) = program.start(stdio, theirs.as_fd(), &start.variables, start.cpus)?;
        Ok(Self {
            key,
            job,
            rank,
            process: Some(process),
            exit: Some(context.watch(exit, token(Event::Exit))?),
            _image: program.image.clone(),
            link: Some(link),
            unclaimed: Some((theirs, inode)),
            outputs: vec![stdout, stderr],
            input,
            lookout,
            ..Self::default()
        })
    }

    /// The process that the daemon lives in. It is gone when its link closes.
    pub(super) fn adopted(link: OwnedFd, context: &mut Context) -> io::Result<Self> {
        let key = context.new_key();
        let link = Connection::new(context.watch(link, Token::Rank(key, Event::Link))?);
        Ok(Self { key, link: Some(link), ..Self::default() })
    }

    pub(super) fn send(&mut self, frame: Arc<[u8]>) {
        if let Some(link) = &mut self.link {
            link.send(frame);
        }
    }

    pub(super) fn signal(&self, signal: i32) {
        if let Some(process) = &self.process {
            process.signal(signal);
        }
    }

    pub(super) fn group(&self) -> Option<Pid> {
        self.process.as_ref().map(Process::group)
    }

    /// The rank's end of its link, if that is what `request` is for.
    pub(super) fn link_for(&self, request: &[u8], context: &Context) -> Option<BorrowedFd<'_>> {
        let (link, inode) = self.unclaimed.as_ref()?;
        (request == context.spare.request(*inode)).then(|| link.as_fd())
    }

    pub(super) fn stop(&mut self, signal: i32, grace: Duration, context: &mut Context) {
        self.stopping = true;
        self.signal(signal);
        self.signal(libc::SIGCONT);
        context.set_timer(grace, Token::Rank(self.key, Event::Overdue));
    }

    pub(super) fn handle(&mut self, event: Event, context: &mut Context) {
        match event {
            Event::Link => self.read_link(context),
            Event::Pulse => {
                self.read_link(context);
                self.pulse = None;
                self.await_status(context);
            }
            Event::Unlinked if self.exit.is_some() => self.report(End::Left, context),
            Event::Unlinked => {}
            Event::Exit => {
                let Some(end) = self.process.as_ref().and_then(Process::end) else { return };
                self.read_link(context);
                (self.exit, self.link, self.pulse, self.input) = (None, None, None, None);
                self.report(end, context);
                if !self.stopping && !self.outputs.iter().all(Output::is_closed) {
                    context.set_timer(LINGER, Token::Rank(self.key, Event::Overdue));
                }
            }
            Event::Overdue => {
                self.signal(libc::SIGKILL);
                self.overdue = true;
            }
            // With nothing to write, only the reader's closing makes the pipe ready.
            Event::Stdin if self.unsent_input.is_empty() => self.input = None,
            Event::Stdin => self.write_input(context),
            Event::Stdout => self.read_output(Stream::Stdout, context),
            Event::Stderr => self.read_output(Stream::Stderr, context),
            Event::Prompt => self.show_prompts(context),
            Event::Look => self.look_for_other_mpi(context),
            Event::Beat | Event::Retry => {}
        }
    }

    /// Returns whether the rank and its output have ended, in which case the caller drops it.
    pub(super) fn retire(&mut self, context: &mut Context) -> bool {
        let gone = match self.process {
            Some(_) => {
                self.exit.is_none() && (self.overdue || self.outputs.iter().all(Output::is_closed))
            }
            None => self.link.is_none() || self.stopping,
        };
        if gone {
            self.flush_output(context);
            context.news.push_back(Up::Gone { job: self.job, rank: self.rank });
        }
        gone
    }

    fn report(&mut self, end: End, context: &mut Context) {
        self.flush_output(context);
        context.news.push_back(Up::Ended { job: self.job, rank: self.rank, end });
    }

    fn look_for_other_mpi(&mut self, context: &mut Context) {
        let (Some(lookout), Some(process)) = (&mut self.lookout, &self.process) else { return };
        match other_mpi::warning(self.rank, process.id()) {
            Some(text) => context.news.push_back(Up::Note { text }),
            None => context.set_timer(lookout.next_pause(), Token::Rank(self.key, Event::Look)),
        }
    }

    fn await_status(&self, context: &mut Context) {
        if self.owes_a_farewell {
            context.set_timer(STATUS_PATIENCE, Token::Rank(self.key, Event::Unlinked));
        }
    }

    fn read_link(&mut self, context: &mut Context) {
        while let Some(link) = &mut self.link {
            link.flush();
            let mut attached = None;
            match link.receive(&mut context.buffer, &mut attached) {
                Ok([]) => return,
                Ok(bytes) => self.inbox.extend(bytes),
                Err(_) => {
                    self.link = None;
                    return self.await_status(context);
                }
            }
            if let Some(pulse) = attached {
                self.pulse = context.watch(pulse, Token::Rank(self.key, Event::Pulse)).ok();
            }
            while let Some(message) = self.inbox.next().transpose() {
                let message = message.unwrap_or_else(|error| {
                    (self.link, self.inbox) = (None, Inbox::default());
                    let cause = format!("wrote on descriptor {LINK_DESCRIPTOR}, its link: {error}");
                    FromRank::Abort { code: 1, cause, secondhand: false }
                });
                self.relay(message, context);
            }
        }
    }

    fn relay(&mut self, message: FromRank, context: &mut Context) {
        match message {
            FromRank::Hello { .. } => {
                (self.owes_a_farewell, self.unclaimed, self.lookout) = (true, None, None);
            }
            FromRank::AskSocket => {
                let (frame, socket) = (ToRank::Socket.encode(), socket::datagram().ok());
                let attached = socket.as_ref().map(AsFd::as_fd);
                // A rank that has gone shows as the end of what it sends.
                return self.link.iter_mut().for_each(|link| _ = link.send_with(&frame, attached));
            }
            FromRank::Finish => self.owes_a_farewell = false,
            FromRank::Abort { .. } => {
                self.owes_a_farewell = false;
                self.flush_output(context);
            }
            _ => {}
        }
        context.news.push_back(Up::FromRank { job: self.job, rank: self.rank, message });
    }

    fn read_output(&mut self, stream: Stream, context: &mut Context) {
        if context.output_is_paused() {
            return;
        }
        let output = &mut self.outputs[stream as usize];
        let lines = output.read(&mut context.buffer);
        context.output(self.job, self.rank, stream, lines);
        if let Some(patience) = output.patience()
            && self.prompt_due.is_none_or(|due| Instant::now() + patience + TIMER_SLACK < due)
        {
            self.prompt_due = Some(Instant::now() + patience);
            context.set_timer(patience, Token::Rank(self.key, Event::Prompt));
        }
    }

    fn show_prompts(&mut self, context: &mut Context) {
        self.prompt_due = None;
        for stream in STREAMS {
            // The rest of the line may be in the pipe.
            self.read_output(stream, context);
            let output = &mut self.outputs[stream as usize];
            if !context.output_is_paused() && output.patience() == Some(Duration::ZERO) {
                context.output(self.job, self.rank, stream, output.take_unfinished());
            }
        }
    }

    /// Passes on all that has been printed so far, even while output is paused.
    fn flush_output(&mut self, context: &mut Context) {
        for (output, stream) in self.outputs.iter_mut().zip(STREAMS) {
            let bytes = output.drain(&mut context.buffer);
            context.output(self.job, self.rank, stream, bytes);
        }
    }

    /// Does nothing unless this is the rank that reads stdin.
    pub(super) fn give_input(&mut self, bytes: &[u8], context: &mut Context) {
        if bytes.is_empty() {
            self.input = None;
        } else if self.input.is_some() {
            self.unsent_input.extend_from_slice(bytes);
            self.write_input(context);
        }
    }

    fn write_input(&mut self, context: &mut Context) {
        let Some(pipe) = &mut self.input else { return };
        match rustix::io::write(&*pipe, &self.unsent_input) {
            Ok(count) => drop(self.unsent_input.drain(..count)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => return self.input = None,
        }
        pipe.want(false, !self.unsent_input.is_empty());
        if self.unsent_input.is_empty() {
            context.news.push_back(Up::InputTaken);
        }
    }
}
