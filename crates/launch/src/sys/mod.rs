//! What the launcher asks of Linux. All of the crate's `unsafe` is under this module.

pub(crate) mod affinity;
pub(crate) mod peer;
pub(crate) mod pmix;
pub(crate) mod poller;
pub(crate) mod process;
pub(crate) mod raw;
pub(crate) mod signals;
pub(crate) mod socket;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::fs::MemfdFlags;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit};

/// This machine's name, without a lookup.
pub(crate) fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    // The kernel never cuts a request this small short.
    const { assert!(N <= 256) };
    let mut bytes = [0; N];
    let flags = rustix::rand::GetRandomFlags::empty();
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, flags))?;
    Ok(bytes)
}

/// The CPUs that this thread may use, or fewer under a cgroup quota.
pub(crate) fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The empty memory that the ranks of one node share.
pub(crate) fn node_memory() -> io::Result<OwnedFd> {
    Ok(rustix::fs::memfd_create("rmpi-node", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?)
}

/// Lifts the soft limit on descriptors to the hard one, for this process and its children.
pub(crate) fn raise_descriptor_limit() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    // Should this fail, running out later says what to raise.
    let _ =
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// The CPUs that this thread may run on, in rising order.
pub(crate) fn allowed_cpus() -> io::Result<Vec<usize>> {
    Ok(affinity::CpuMask::of_this_thread()?.cpus().collect())
}

/// Writes everything, even to a descriptor that somebody else has made nonblocking.
pub(crate) fn write_all(descriptor: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&descriptor, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN) => socket::wait(&descriptor, PollFlags::OUT)?,
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// The error's text, with the limit to raise if it has one.
pub(crate) fn explain(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::MFILE) => format!("{error}: raise the hard limit of `ulimit -n`"),
        Some(Errno::FBIG) => format!("{error}: raise `ulimit -f`"),
        Some(Errno::NFILE) => format!("{error}: raise the sysctl fs.file-max"),
        Some(Errno::AGAIN) => format!("{error}: raise `ulimit -u` or the cgroup's pids.max"),
        Some(Errno::NOEXEC) => format!("{error}: it is for another machine, or lacks a #! line"),
        _ => error.to_string(),
    }
}
