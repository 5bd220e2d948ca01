//! The link of a process that `rmpirun` did not start: one under PMI-1 or PMIx, or one on its own.
//!
//! Such a process spawns jobs by running a launcher itself, on a thread that its first spawn starts.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

use rustix::event::{EventfdFlags, epoll};

use super::channel::{Channel, lock};
use super::pmi::{self, Bootstrap, Neighbors};
use super::{Job, LinkError};
use crate::protocol::link::{FromRank, ToRank};
use crate::sys::signals::Blocked;
use crate::{head, sys};

pub(super) struct Unmanaged {
    pub(super) pmi: Option<Arc<dyn Bootstrap>>,
    /// From the node's meeting, until they are taken.
    pub(super) neighbors: Mutex<Neighbors>,
    /// Readable when any of the other descriptors is.
    any: OwnedFd,
    /// Without PMI, the closing barrier of one rank.
    finished: OwnedFd,
    said_finish: AtomicBool,
    embedded: Mutex<Option<(Channel, JoinHandle<()>)>>,
}

impl Unmanaged {
    pub(super) fn new(pmi: Option<Arc<dyn Bootstrap>>) -> io::Result<Self> {
        let link = Self {
            pmi,
            neighbors: Mutex::default(),
            any: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            finished: rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            said_finish: AtomicBool::new(false),
            embedded: Mutex::default(),
        };
        match &link.pmi {
            Some(pmi) => pmi.descriptors().into_iter().try_for_each(|source| link.watch(source))?,
            None => link.watch(link.finished.as_fd())?,
        }
        Ok(link)
    }

    /// Joins through PMI-1 on `socket`, or without one through PMIx, and returns the node's memory
    /// too. It blocks until every rank has called it.
    pub(super) fn join(
        socket: Option<OwnedFd>,
    ) -> Result<(Arc<Self>, Job, Option<OwnedFd>), LinkError> {
        sys::raise_descriptor_limit();
        let pmi = pmi::connect(socket)?;
        let link = Arc::new(Self::new(Some(pmi.clone()))?);
        // Before anything else can fail, since the other ranks now wait for this one.
        link.abort_on_early_exit(pmi.place().rank);
        let (job, memory, neighbors) = pmi::join(&*pmi)?;
        *lock(&link.neighbors) = neighbors;
        Ok((link, job, memory))
    }

    /// Slurm lets the other tasks wait for ever for one that has exited. Hydra and Open MPI,
    /// known by their variables, end the job themselves, and with the rank's own exit code.
    fn abort_on_early_exit(self: &Arc<Self>, rank: usize) {
        static RANK: OnceLock<(Arc<Unmanaged>, u32, String)> = OnceLock::new();
        extern "C" fn check() {
            // A forked child runs its parent's exit handlers too.
            if let Some((link, pid, name)) = RANK.get()
                && *pid == std::process::id()
                && !link.said_finish.load(Ordering::Relaxed)
            {
                sys::raw::flush_c_streams();
                let call = "it never called MPI_Finalize, or in Rust World::finalize";
                let line =
                    format!("{name}: exited without finishing its part in the job: {call}\n");
                let _ = sys::write_all(io::stderr(), line.as_bytes());
                link.pmi.iter().for_each(|pmi| pmi.abort(1));
            }
        }
        if ["MPI_LOCALRANKID", "OMPI_COMM_WORLD_RANK"].map(std::env::var_os) == [None, None] {
            let name = format!("rank {rank} ({})", sys::hostname());
            RANK.get_or_init(|| (Arc::clone(self), std::process::id(), name));
            sys::raw::at_exit(check);
        }
    }

    fn watch(&self, source: BorrowedFd<'_>) -> io::Result<()> {
        Ok(epoll::add(&self.any, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?)
    }

    pub(super) fn try_receive(&self) -> Result<Option<ToRank>, LinkError> {
        let all_finished = match &self.pmi {
            Some(pmi) => pmi.last_fence_is_over()?,
            None => rustix::io::read(&self.finished, &mut [0; 8]).is_ok(),
        };
        match &*lock(&self.embedded) {
            _ if all_finished => Ok(Some(ToRank::AllFinished)),
            Some((channel, _)) => channel.try_receive(&mut None),
            None => Ok(None),
        }
    }

    pub(super) fn finish(&self) -> Result<(), LinkError> {
        self.said_finish.store(true, Ordering::Relaxed);
        match &self.pmi {
            Some(pmi) => pmi.begin_last_fence(),
            None => Ok(sys::write_all(&self.finished, &1_u64.to_ne_bytes())?),
        }
    }

    pub(super) fn spawn(self: &Arc<Self>, job: &Job, request: &FromRank) -> Result<(), LinkError> {
        let mut embedded = lock(&self.embedded);
        let (channel, _) = match &mut *embedded {
            Some(running) => running,
            absent => absent.insert(self.start_launcher(job)?),
        };
        channel.send(request, None)
    }

    /// It never blocks, since an abort asks.
    pub(super) fn has_spawned(&self) -> bool {
        self.embedded.try_lock().map_or(true, |embedded| embedded.is_some())
    }

    fn start_launcher(self: &Arc<Self>, job: &Job) -> io::Result<(Channel, JoinHandle<()>)> {
        let (ours, theirs) = UnixStream::pair()?;
        self.watch(ours.as_fd())?;
        // Held until the process exits, so that no other thread hears first of a lost launcher.
        let still_open = theirs.try_clone()?;
        let (link, fabrics, network) = (Arc::downgrade(self), job.fabrics, job.network.clone());
        let serve = move || {
            let code = head::run_embedded(theirs.into(), fabrics, network).unwrap_or_else(|why| {
                let _ = sys::write_all(io::stderr(), format!("rmpirun: {why}\n").as_bytes());
                1
            });
            if code != 0 {
                link.upgrade()
                    .iter()
                    .flat_map(|link| &link.pmi)
                    .for_each(|pmi| pmi.abort(code.into()));
                sys::raw::exit_now(code.into());
            }
            drop(still_open);
        };
        // The program's signals stay with its own threads.
        let _blocked = Blocked::all();
        let thread = std::thread::Builder::new().name("rmpi-launcher".into()).spawn(serve)?;
        Ok((Channel::new(ours.into()), thread))
    }

    /// Waits for the spawned jobs, as `rmpirun` would: they cannot outlive this process.
    pub(super) fn close(&self) {
        let embedded = lock(&self.embedded).take();
        if let Some((channel, thread)) = embedded {
            let _ = epoll::delete(&self.any, &channel);
            let _ = rustix::net::shutdown(&channel, rustix::net::Shutdown::Write);
            let _ = thread.join();
        }
        self.pmi.iter().for_each(|pmi| pmi.finalize());
    }
}

impl AsFd for Unmanaged {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.any.as_fd()
    }
}
