//! Finds out which launcher, if any, started this process as a rank.
//!
//! A launcher's variables are inherited by every descendant, so they prove nothing: the rank is the
//! process that also holds the descriptor. One that lacks it is either the child of a rank, and a
//! world of one, or a rank whose wrapper closed it, which asks rmpirun's daemon for it again.
//! To tell them apart, a rank holds an abstract socket named after its process id.

use std::env;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};

use rustix::event::PollFlags;
use rustix::fs::FileType;

use super::LinkError;
use crate::protocol::link::LINK_VARIABLE;
use crate::protocol::spare::Spare;
use crate::sys::{raw, socket};

/// What other launchers tell a process its rank by. They give no size, so the first cannot know.
const FOREIGN_RANKS: [&str; 6] = [
    "PMIX_RANK",
    "PALS_RANKID",
    "ALPS_APP_PE",
    "FLUX_TASK_RANK",
    "JSM_NAMESPACE_RANK",
    "MPIRUN_RANK",
];

/// A launcher's socket, now closed on `exec`.
pub(super) enum Inherited {
    Rmpirun(OwnedFd),
    Pmi(OwnedFd),
}

pub(super) fn inherited() -> Result<Option<Inherited>, LinkError> {
    // rmpirun hides `PMI_FD` from its ranks, so where both are set PMI is the nearer launcher.
    let (variable, found) = if let Ok(number) = env::var("PMI_FD") {
        ("PMI_FD", take_socket(&number, None).map(Inherited::Pmi))
    } else if let Ok(value) = env::var(LINK_VARIABLE) {
        let socket = value.split_once(':').and_then(|(fd, inode)| {
            take_socket(fd, Some(inode))
                .or_else(|| (!descends_from_a_rank()).then(|| ask_daemon(inode))?)
        });
        (LINK_VARIABLE, socket.map(Inherited::Rmpirun))
    } else {
        return refuse_foreign_launchers().map(|()| None);
    };
    if found.is_some() {
        // The mark lasts as long as the process. Without one, its children merely get an error.
        std::mem::forget(mark(std::process::id()).and_then(|name| UnixDatagram::bind_addr(&name)));
    } else if !descends_from_a_rank() {
        return Err(LinkError::Setup(format!(
            "the descriptor that {variable} names was closed before this program started: a \
             wrapper must pass it on (in Python, close_fds=False), or unset {variable} to run \
             the program on its own"
        )));
    }
    Ok(found)
}

fn take_socket(number: &str, inode: Option<&str>) -> Option<OwnedFd> {
    let number: RawFd = number.parse().ok()?;
    let socket = raw::copy_inherited(number)?;
    let status = rustix::fs::fstat(&socket).ok()?;
    let genuine = FileType::from_raw_mode(status.st_mode) == FileType::Socket
        && inode.is_none_or(|inode| inode == status.st_ino.to_string());
    genuine.then(|| {
        raw::close_on_exec(number);
        socket
    })
}

/// The link with this `inode`, unless it has been claimed or the daemon cannot be reached.
fn ask_daemon(inode: &str) -> Option<OwnedFd> {
    let (spare, (ours, theirs)) = (Spare::from_environment()?, UnixStream::pair().ok()?);
    let (asking, mut link) = (socket::datagram().ok()?, None);
    rustix::net::connect(&asking, &spare.address().ok()?).ok()?;
    socket::send_all(&asking, &spare.request(inode.parse().ok()?), Some(theirs.as_fd())).ok()?;
    drop(theirs);
    socket::wait(&ours, PollFlags::IN).ok()?;
    socket::receive(&ours, &mut [0], &mut link).ok().and(link)
}

fn mark(pid: u32) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("rmpi-rank-{pid}"))
}

fn descends_from_a_rank() -> bool {
    let parent = |pid: &u32| {
        let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let is_marked = |pid| UnixDatagram::unbound()?.connect_addr(&mark(pid)?);
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent)
        .any(|pid| is_marked(pid).is_ok())
}

/// Several tasks of a launcher that we cannot talk to would each be a world of one.
fn refuse_foreign_launchers() -> Result<(), LinkError> {
    let several = |name| env::var(name).ok()?.parse::<usize>().ok().filter(|&tasks| tasks > 1);
    let is_later_rank = |name: &str| env::var(name).is_ok_and(|rank| rank.parse() != Ok(0_usize));
    let advice = if let Some(tasks) = several("SLURM_STEP_NUM_TASKS") {
        format!(
            "srun started {tasks} tasks without PMI, so they cannot find each other: use `srun \
             --mpi=pmi2`, or rmpirun (or unset SLURM_STEP_NUM_TASKS to run each on its own)"
        )
    } else if let Some(tasks) = several("OMPI_COMM_WORLD_SIZE") {
        format!(
            "Open MPI's mpirun started {tasks} processes, which cannot find each other through \
             it: use rmpirun (or unset OMPI_COMM_WORLD_SIZE to run each on its own)"
        )
    } else if let Some(name) = FOREIGN_RANKS.into_iter().find(|name| is_later_rank(name)) {
        format!(
            "{name} says that this is one of several processes, but their launcher offers no PMI-1 \
             through which they could find each other: use rmpirun (or unset {name} to run each on \
             its own)"
        )
    } else if env::var_os("PMI_PORT").is_some() {
        "this launcher offers PMI on a port: drop mpiexec's -pmi-port, or use rmpirun".to_owned()
    } else {
        return Ok(());
    };
    Err(LinkError::Setup(advice))
}
