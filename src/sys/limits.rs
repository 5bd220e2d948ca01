//! The limits of the process and the host that a failed system call may have run into.

use std::io;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    ProcessDescriptors,
    HostDescriptors,
    Ports,
    /// From `epoll_ctl`. Other calls mean a full disk by the same code.
    EpollWatches,
}

impl Limit {
    pub(crate) fn behind(cause: &io::Error) -> Option<Self> {
        match Errno::from_io_error(cause)? {
            Errno::MFILE => Some(Self::ProcessDescriptors),
            Errno::NFILE => Some(Self::HostDescriptors),
            Errno::ADDRNOTAVAIL | Errno::ADDRINUSE => Some(Self::Ports),
            Errno::NOSPC => Some(Self::EpollWatches),
            _ => None,
        }
    }
}

/// What `ulimit -n` says.
pub(crate) fn descriptors_max() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// What `ulimit -l` says, in bytes. `None` is no limit.
pub(crate) fn locked_bytes_max() -> Option<u64> {
    getrlimit(Resource::Memlock).current
}
