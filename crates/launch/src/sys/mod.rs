//! What the launcher asks of Linux. All of the crate's `unsafe` is under this module.

pub(crate) mod raw;
pub(crate) mod socket;

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::MemfdFlags;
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
    let mask = rustix::thread::sched_getaffinity(None)?;
    Ok((0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect())
}
