//! The link between a rank and whatever launched it.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use rustix::event::PollFlags;

use super::channel::Channel;
use super::claim::{self, Inherited};
use super::pmi::{self, Pmi};
use super::{Job, LinkError};
use crate::protocol::link::{BIG_ENDIAN, CARD_BYTES_MAX, FromRank, ToRank, VERSION};
use crate::sys::{self, raw, socket};

/// How long an abort waits for another thread to let go of stdout.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);

/// News from the launcher.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Every rank of the job has called [`Link::finish`].
    AllFinished,
}

/// A rank's link to `rmpirun`, or to a launcher that speaks PMI-1.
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
    Pmi(Arc<Pmi>),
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
        match claim::inherited()? {
            None => Ok(None),
            Some(Inherited::Rmpirun(socket)) => Self::greet(Channel::new(socket)).map(Some),
            Some(Inherited::Pmi(socket)) => {
                let (pmi, job, node_memory) = pmi::join(socket)?;
                Ok(Some(Link { job, node_memory, launcher: Launcher::Pmi(Arc::new(pmi)) }))
            }
        }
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

    /// Gives every rank the card, of at most 4 KiB, of every rank, indexed by rank.
    ///
    /// It blocks. All ranks call it once, before anybody waits for notices, or none does.
    pub fn exchange(&self, card: &[u8]) -> Result<Vec<Vec<u8>>, LinkError> {
        if card.len() > CARD_BYTES_MAX {
            let text = format!("a card of {} bytes exceeds {CARD_BYTES_MAX}", card.len());
            return Err(LinkError::Setup(text));
        }
        match &self.launcher {
            Launcher::Pmi(pmi) => pmi.allgather("card", card),
            Launcher::Rmpirun(channel) => {
                channel.send(&FromRank::Card { card: card.to_vec() }, None)?;
                match channel.receive(&mut None)? {
                    ToRank::Cards { cards } if cards.len() == self.job.size => Ok(cards),
                    _ => Err(LinkError::Protocol("expected a card for each rank".into())),
                }
            }
        }
    }

    /// Readable when [`next_notice`](Self::next_notice) may have something. An edge-triggered
    /// caller takes notices until there is none.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        match &self.launcher {
            Launcher::Rmpirun(channel) => channel.as_fd(),
            Launcher::Pmi(pmi) => pmi.as_fd(),
        }
    }

    /// The next notice, if one has arrived. It never blocks. An error means the launcher is gone.
    pub fn next_notice(&self) -> Result<Option<Notice>, LinkError> {
        match &self.launcher {
            Launcher::Pmi(pmi) => Ok(pmi.barrier_is_over()?.then_some(Notice::AllFinished)),
            Launcher::Rmpirun(channel) => match channel.try_receive(&mut None)? {
                None => Ok(None),
                Some(ToRank::AllFinished) => Ok(Some(Notice::AllFinished)),
                Some(_) => Err(LinkError::Protocol("a message out of turn".into())),
            },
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
            Launcher::Pmi(pmi) => pmi.enter_barrier(),
        }
    }

    /// Takes leave of the launcher, after [`Notice::AllFinished`].
    pub fn close(&self) {
        if let Launcher::Pmi(pmi) = &self.launcher {
            pmi.finalize();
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
            ENDING.call_once(|| {
                let told = matches!(&launcher, Launcher::Rmpirun(channel)
                    if channel.send(&message, None).is_ok());
                if !told {
                    let _ = rustix::io::write(std::io::stderr(), line.as_bytes());
                }
                if let Launcher::Pmi(pmi) = &launcher {
                    pmi.abort(code);
                }
            });
            sys::raw::exit_now(code)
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
