//! The link between a rank and whatever launched it.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use rustix::event::PollFlags;

use super::channel::Channel;
use super::claim::{self, Inherited};
use super::unmanaged::Unmanaged;
use super::{Command, Job, LinkError, pmi};
use crate::diagnosis::{Inquiry, Report};
use crate::profile::{Records, RoundTrip, now_ns};
use crate::protocol::link::{ADDRESS_BYTES_MAX, BIG_ENDIAN, FromRank, ToRank, VERSION};
use crate::protocol::spare::{Spare, network_namespace};
use crate::survival::{News, Request};
use crate::sys::{raw, socket};

/// How long an abort waits for another thread to let go of stdout.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);

/// How long a rank that has lost a peer gives the launcher in its own process to report a spawned
/// rank's failure, which ends the process.
const SPAWNER_PATIENCE: Duration = Duration::from_secs(3);

/// Enough for a doorbell, and for all neighbors of a halo plan at once.
pub(super) const LOCAL_SOCKETS: usize = 32;

/// News from the launcher.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Every rank of the job has called [`Link::finish`].
    AllFinished,
    /// The answer to [`Link::spawn`].
    Spawned {
        /// The number that the caller gave its request.
        request: u64,
        /// `Ok` once every new rank has claimed its link. `Err` says why they never will, and
        /// those that had started are killed.
        outcome: Result<(), String>,
    },
    /// The launcher wants a [`Link::report`].
    #[doc(hidden)]
    Inquiry(Inquiry),
    /// The answer to [`Link::ask_clock`].
    #[doc(hidden)]
    Clock(RoundTrip),
    /// Only a rank that has asked to [watch](Request::Watch) gets these.
    #[doc(hidden)]
    Survival(News),
}

/// A rank's link to `rmpirun`, or to a launcher that speaks PMI-1 or PMIx.
///
/// It needs no async runtime. A rank that has claimed its link and exits before
/// [`finish`](Self::finish) ends the job with an error.
pub struct Link {
    job: Job,
    node_memory: Option<OwnedFd>,
    launcher: Launcher,
}

#[derive(Clone)]
enum Launcher {
    Rmpirun(Arc<Channel>),
    Other(Arc<Unmanaged>),
}

impl Link {
    /// Takes this process's place in its job. `None` means no launcher, so a world of one.
    ///
    /// A second call is an error. The rank's own children cannot claim its link: they get `None`.
    pub fn claim() -> Result<Option<Link>, LinkError> {
        static CLAIMED: AtomicBool = AtomicBool::new(false);
        if CLAIMED.swap(true, Ordering::Relaxed) {
            return Err(LinkError::AlreadyClaimed);
        }
        let inherited = claim::inherited()?;
        // When one rank fails the others are killed, with whatever their buffers hold.
        if inherited.is_some() {
            raw::buffer_c_streams_by_line();
        }
        match inherited {
            None => Ok(None),
            Some(Inherited::Rmpirun(socket)) => Self::greet(Channel::new(socket)).map(Some),
            Some(Inherited::Pmi(socket)) => Self::join_other(Some(socket)).map(Some),
            Some(Inherited::Pmix) => Self::join_other(None).map(Some),
        }
    }

    fn join_other(socket: Option<OwnedFd>) -> Result<Link, LinkError> {
        let (unmanaged, job, node_memory) = Unmanaged::join(socket)?;
        Ok(Link { job, node_memory, launcher: Launcher::Other(unmanaged) })
    }

    /// Under PMI-1 or PMIx, what stands in for [`exchange`](Self::exchange) at less cost.
    #[doc(hidden)]
    pub fn address_book(&self) -> Option<pmi::AddressBook> {
        let Launcher::Other(other) = &self.launcher else { return None };
        other.pmi.clone().map(pmi::AddressBook::new)
    }

    /// Under PMI-1 or PMIx, this rank's connections within its node. Only the first call has any.
    #[doc(hidden)]
    pub fn take_neighbors(&self) -> pmi::Neighbors {
        let Launcher::Other(other) = &self.launcher else { return pmi::Neighbors::default() };
        std::mem::take(&mut super::channel::lock(&other.neighbors))
    }

    /// A link for a world of one, such as [`Job::alone`], so that it too can [`spawn`](Self::spawn).
    /// It has no node memory. A process may make any number of these, whatever it has claimed.
    pub fn alone(job: Job) -> Result<Link, LinkError> {
        let launcher = Launcher::Other(Arc::new(Unmanaged::new(None)?));
        Ok(Link { job, node_memory: None, launcher })
    }

    fn greet(channel: Channel) -> Result<Link, LinkError> {
        if channel.is_idle() {
            return Err(LinkError::AlreadyClaimed);
        }
        let mut node_memory = None;
        let ToRank::Welcome { welcome } = channel.receive(&mut node_memory)? else {
            return Err(LinkError::AlreadyClaimed);
        };
        let job = Job::from_welcome(*welcome)?;
        // `scancel --signal` reaches the ranks of a step without passing their daemon.
        if std::env::var_os("SLURM_JOB_ID").is_some() {
            crate::sys::signals::ignore_by_default(libc::SIGUSR1);
        }
        let wrapped = job.tracer_pid != Some(std::os::unix::process::parent_id());
        let pulse = wrapped.then(std::io::pipe).transpose()?;
        let hello = FromRank::Hello { version: VERSION, big_endian: BIG_ENDIAN };
        channel.send(&hello, pulse.as_ref().map(|(watched, _)| watched.as_fd()))?;
        // The kernel closes this end when the process dies, which is its whole purpose.
        std::mem::forget(pulse.map(|(_, held)| held));
        Ok(Link { job, node_memory, launcher: Launcher::Rmpirun(Arc::new(channel)) })
    }

    /// The job, and this rank's place in it.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// An empty memfd that exactly the ranks of this (virtual) node share, for them to size and
    /// map. `None` with the fabric `tcp`, and after the first call.
    pub fn take_node_memory(&mut self) -> Option<OwnedFd> {
        self.node_memory.take()
    }

    /// Unix datagram sockets of the network namespace of `rmpirun`, or else of the node's first
    /// rank, if this rank is in another. Only those reach the abstract names of the node's other
    /// ranks. It comes before all notices.
    pub fn local_sockets(&self) -> Result<Vec<OwnedFd>, LinkError> {
        let is_apart = |spare: Spare| spare.network != network_namespace();
        let channel = match &self.launcher {
            Launcher::Other(other) => {
                let mut neighbors = super::channel::lock(&other.neighbors);
                return Ok(std::mem::take(&mut neighbors.local_sockets));
            }
            Launcher::Rmpirun(channel) if Spare::from_environment().is_some_and(is_apart) => {
                channel
            }
            Launcher::Rmpirun(_) => return Ok(Vec::new()),
        };
        let ask = |_| {
            channel.send(&FromRank::AskSocket, None)?;
            let mut socket = None;
            while channel.receive::<ToRank>(&mut socket)? != ToRank::Socket {}
            socket.ok_or_else(|| {
                LinkError::Setup("rmpirun is out of descriptors: raise `ulimit -n`".into())
            })
        };
        (0..LOCAL_SOCKETS).map(ask).collect()
    }

    /// Publishes this rank's address, of at most 4 KiB, and returns those of all ranks in order.
    ///
    /// It blocks. All ranks call it once, before anybody waits for notices, or none does.
    pub fn exchange(&self, address: &[u8]) -> Result<Vec<Vec<u8>>, LinkError> {
        self.allgather(pmi::ADDRESS_KEY, address)
    }

    /// A second [`exchange`](Self::exchange), for ranks whose network
    /// [is negotiable](super::Network::is_negotiable). All call it once, right after the first, or none does.
    pub fn exchange_votes(&self, vote: &[u8]) -> Result<Vec<Vec<u8>>, LinkError> {
        self.allgather("vote", vote)
    }

    fn allgather(&self, key: &str, address: &[u8]) -> Result<Vec<Vec<u8>>, LinkError> {
        if address.len() > ADDRESS_BYTES_MAX {
            let text = format!("an address of {} bytes exceeds {ADDRESS_BYTES_MAX}", address.len());
            return Err(LinkError::Setup(text));
        }
        match &self.launcher {
            Launcher::Other(other) => match &other.pmi {
                Some(pmi) => pmi.allgather(key, address),
                None => Ok(vec![address.to_vec()]),
            },
            Launcher::Rmpirun(channel) => {
                channel.send(&FromRank::Address { address: address.to_vec() }, None)?;
                loop {
                    return match channel.receive(&mut None)? {
                        ToRank::Addresses { addresses } if addresses.len() == self.job.size => {
                            Ok(addresses)
                        }
                        ToRank::Inquiry { .. } => continue,
                        _ => Err(LinkError::Protocol("expected an address for each rank".into())),
                    };
                }
            }
        }
    }

    /// Readable when [`next_notice`](Self::next_notice) may have something. An edge-triggered
    /// caller takes notices until there is none.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        match &self.launcher {
            Launcher::Rmpirun(channel) => channel.as_fd(),
            Launcher::Other(other) => other.as_fd(),
        }
    }

    /// The next notice, if one has arrived. It never blocks. An error means the launcher is gone.
    pub fn next_notice(&self) -> Result<Option<Notice>, LinkError> {
        let message = match &self.launcher {
            Launcher::Rmpirun(channel) => channel.try_receive(&mut None)?,
            Launcher::Other(other) => other.try_receive()?,
        };
        let notice = |message| match message {
            ToRank::AllFinished => Ok(Notice::AllFinished),
            ToRank::Spawned { request, error } => {
                Ok(Notice::Spawned { request, outcome: error.map_or(Ok(()), Err) })
            }
            ToRank::Inquiry { inquiry } => Ok(Notice::Inquiry(inquiry)),
            ToRank::Survival { news } => Ok(Notice::Survival(news)),
            ToRank::Clock { asked, told } => {
                Ok(Notice::Clock(RoundTrip { asked, told, answered: now_ns() }))
            }
            ToRank::Welcome { .. } | ToRank::Addresses { .. } | ToRank::Socket => {
                Err(LinkError::Protocol("a message out of turn".into()))
            }
        };
        message.map(notice).transpose()
    }

    /// Asks for a new job, whose world is the ranks of `commands` in order. It does not block: the
    /// answer is a [`Notice::Spawned`] with the same `request`, a number of the caller's choosing.
    ///
    /// - The new ranks find `parent` in [`Job::parent`] and their command's index in [`Job::app`].
    ///   Their job has an id, a secret and node memory of its own, so `parent` must hold all that
    ///   they need to reach the caller. It is never on a command line or in the environment.
    /// - A missing program, an unreachable host, or a rank that exits before it has claimed its
    ///   link is an `Err` in the answer, and harms nobody. From then on the jobs share their fate:
    ///   a failure in one ends all. Each has its own closing barrier.
    /// - A caller whose network is [`loopback_only`](super::Network::loopback_only), and who names
    ///   [`Command::hosts`], must listen with a copy in which that is false. The new job is
    ///   `loopback_only` just if the caller's is and all its ranks are on the caller's host.
    /// - Without `rmpirun` a thread of this process is the launcher, and [`close`](Self::close)
    ///   waits for the spawned jobs. Only other hosts then need an `rmpirun`, which is looked for
    ///   beside this program and on the `PATH`.
    pub fn spawn(&self, request: u64, commands: &[Command], parent: &str) -> Result<(), LinkError> {
        if !self.takes_reports() && commands.iter().any(|command| command.survives == Some(true)) {
            return Err(LinkError::Setup("only rmpirun can let a job survive its ranks".into()));
        }
        let directory = std::env::current_dir().unwrap_or_default();
        let (commands, parent) = (commands.to_vec(), parent.to_owned());
        let message = FromRank::Spawn { request, commands, directory, parent };
        match &self.launcher {
            Launcher::Rmpirun(channel) => channel.send(&message, None),
            Launcher::Other(other) => other.spawn(&self.job, &message),
        }
    }

    /// Whether the launcher is `rmpirun`, which watches for deadlocks. Under others the ranks do.
    #[doc(hidden)]
    pub fn takes_reports(&self) -> bool {
        matches!(self.launcher, Launcher::Rmpirun(_))
    }

    /// Tells `rmpirun` of this rank's waits. If it is gone, the notices say so.
    #[doc(hidden)]
    pub fn report(&self, report: Report) {
        let Launcher::Rmpirun(channel) = &self.launcher else { return };
        report.flush_if_last();
        let _ = channel.send(&FromRank::Report { report }, None);
    }

    /// Returns whether the launcher is `rmpirun`. No other takes such requests.
    #[doc(hidden)]
    pub fn ask(&self, request: Request) -> bool {
        self.tell_rmpirun(&FromRank::Survival { request });
        self.takes_reports()
    }

    /// Gives `rmpirun` what this rank has recorded.
    #[doc(hidden)]
    pub fn hand_over(&self, records: Records) {
        self.tell_rmpirun(&FromRank::Records { records: Box::new(records) });
    }

    /// Asks `rmpirun` for a [`Notice::Clock`].
    #[doc(hidden)]
    pub fn ask_clock(&self) {
        self.tell_rmpirun(&FromRank::AskClock { asked: now_ns() });
    }

    /// Asks for the clock, and blocks for the answer. It comes before the [`exchange`](Self::exchange).
    #[doc(hidden)]
    pub fn compare_clocks(&self) -> Result<RoundTrip, LinkError> {
        self.ask_clock();
        loop {
            if let Notice::Clock(trip) = self.wait_notice()? {
                return Ok(trip);
            }
        }
    }

    /// Ignores a failure: if the launcher is gone, the next notice is an error.
    fn tell_rmpirun(&self, message: &FromRank) {
        if let Launcher::Rmpirun(channel) = &self.launcher {
            let _ = channel.send(message, None);
        }
    }

    /// Blocks for the next notice. It is for a caller that alone takes this link's notices.
    pub fn wait_notice(&self) -> Result<Notice, LinkError> {
        loop {
            match self.next_notice()? {
                Some(notice) => return Ok(notice),
                None => socket::wait(self.descriptor(), PollFlags::IN)?,
            }
        }
    }

    /// Says that this rank is done, without blocking. [`Notice::AllFinished`] comes once all the
    /// job's ranks have said so, which makes it the job's closing barrier.
    pub fn finish(&self) -> Result<(), LinkError> {
        match &self.launcher {
            Launcher::Rmpirun(channel) => channel.send(&FromRank::Finish, None),
            Launcher::Other(other) => other.finish(),
        }
    }

    /// Disconnects from the launcher, after [`Notice::AllFinished`]. A process that has spawned jobs
    /// without `rmpirun` waits here until they have ended.
    pub fn close(&self) {
        if let Launcher::Other(other) = &self.launcher {
            other.close();
        }
    }

    /// Flushes stdout and ends the job with exit code `code`. The launcher prints
    /// `rank R (host): {cause}`.
    pub fn abort(&self, code: i32, cause: &str) -> ! {
        self.end_job(code, cause, false)
    }

    /// As [`abort`](Self::abort), for a rank that has only lost a peer. If that peer has died, its
    /// death is what `rmpirun` reports, even when this news arrives first.
    pub fn abort_for_lost_peer(&self, code: i32, cause: &str) -> ! {
        self.end_job(code, cause, true)
    }

    fn end_job(&self, code: i32, cause: &str, secondhand: bool) -> ! {
        // The shell keeps only the low byte, and 256 must not read as success.
        let code = if code != 0 && code as u8 == 0 { 1 } else { i32::from(code as u8) };
        let launcher = self.launcher.clone();
        let line = format!("rank {} ({}): {cause}\n", self.job.rank, self.job.processor_name);
        let message = FromRank::Abort { code, cause: cause.to_owned(), secondhand };
        let end = move || {
            static ENDING: Once = Once::new();
            if secondhand && matches!(&launcher, Launcher::Other(other) if other.has_spawned()) {
                std::thread::sleep(SPAWNER_PATIENCE);
            }
            ENDING.call_once(|| {
                let told = matches!(&launcher, Launcher::Rmpirun(channel)
                    if channel.send(&message, None).is_ok());
                if !told {
                    let _ = rustix::io::write(std::io::stderr(), line.as_bytes());
                }
                if let Launcher::Other(other) = &launcher {
                    other.pmi.iter().for_each(|pmi| pmi.abort(code));
                }
            });
            raw::exit_now(code)
        };
        let end_anyway = end.clone();
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(FLUSH_PATIENCE);
            end_anyway()
        });
        let _ = std::io::stdout().flush();
        raw::flush_c_streams();
        end()
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Link").field("job", &self.job).finish_non_exhaustive()
    }
}
