//! The other end of a unix socket.
//!
//! Rule: every pointer passed is to a local of the type that the call writes.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// Who made or connected the other end.
pub(crate) struct Credentials {
    /// `None` if that process is outside this pid namespace.
    pub(crate) pid: Option<u32>,
    pub(crate) is_same_user: bool,
}

/// rustix's form of this call keeps the pid in a type that must not be 0, which it can be.
pub(crate) fn credentials(socket: impl AsFd) -> io::Result<Credentials> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (socket, mut bytes) = (socket.as_fd().as_raw_fd(), size_of_val(&peer) as libc::socklen_t);
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: the module's rule.
    if unsafe { libc::getsockopt(socket, level, option, (&raw mut peer).cast(), &mut bytes) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(Credentials {
        pid: u32::try_from(peer.pid).ok().filter(|&pid| pid != 0),
        is_same_user: peer.uid == rustix::process::geteuid().as_raw(),
    })
}

/// Whether the other end has yet to read some of what was sent.
pub(crate) fn has_unread(socket: impl AsFd) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the module's rule.
    let status = unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    status == 0 && bytes > 0
}
