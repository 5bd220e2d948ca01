//! Calls on nonblocking tcp sockets that the standard library lacks. No send raises `SIGPIPE`.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags, sockopt};

/// The kernel's `IOV_MAX`.
pub(crate) const PARTS_MAX: usize = 1024;
/// The kernel's bounds on keepalive settings.
const KEEPALIVE_TIME_RANGE: (Duration, Duration) =
    (Duration::from_secs(1), Duration::from_secs(32767));
const KEEPALIVE_COUNT_MAX: u32 = 127;

/// `None` if the call would have had to wait.
#[inline]
fn unless_blocked(outcome: rustix::io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Err(Errno::AGAIN | Errno::INTR) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

/// Returns how many bytes there was room for.
#[inline]
pub(crate) fn send(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    Ok(unless_blocked(net::send(socket, bytes, SendFlags::NOSIGNAL))?.unwrap_or(0))
}

/// As [`send`], for up to [`PARTS_MAX`] parts.
pub(crate) fn send_parts(socket: BorrowedFd<'_>, parts: &[IoSlice<'_>]) -> io::Result<usize> {
    let sent =
        net::sendmsg(socket, parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL);
    Ok(unless_blocked(sent)?.unwrap_or(0))
}

/// Fills `first` and then `second`. Returns `None` if nothing has arrived, and 0 at the stream's end.
#[inline]
pub(crate) fn receive(
    socket: BorrowedFd<'_>,
    first: &mut [u8],
    second: &mut [u8],
) -> io::Result<Option<usize>> {
    unless_blocked(if first.is_empty() {
        net::recv(socket, second, RecvFlags::empty()).map(|(count, _)| count)
    } else {
        rustix::io::readv(socket, &mut [IoSliceMut::new(first), IoSliceMut::new(second)])
    })
}

pub(crate) fn unread_bytes(socket: BorrowedFd<'_>) -> io::Result<usize> {
    Ok(rustix::io::ioctl_fionread(socket)? as usize)
}

/// Gives a listener the longest backlog that the host allows.
pub(crate) fn lengthen_backlog(listener: impl AsFd) -> io::Result<()> {
    Ok(net::listen(listener, i32::MAX)?)
}

/// Has the kernel probe a connection that has been `idle`, every `interval`, as often as it may.
pub(crate) fn keep_alive(
    socket: BorrowedFd<'_>,
    idle: Duration,
    interval: Duration,
) -> io::Result<()> {
    let allowed = |time: Duration| {
        Duration::from_secs(time.as_secs()).clamp(KEEPALIVE_TIME_RANGE.0, KEEPALIVE_TIME_RANGE.1)
    };
    sockopt::set_tcp_keepidle(socket, allowed(idle))?;
    sockopt::set_tcp_keepintvl(socket, allowed(interval))?;
    sockopt::set_tcp_keepcnt(socket, KEEPALIVE_COUNT_MAX)?;
    Ok(sockopt::set_socket_keepalive(socket, true)?)
}

/// The start of the kernel's `tcp_info`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Info {
    _states: [u8; 2],
    pub(crate) retransmits: u8,
    pub(crate) probes: u8,
    _others: [u32; 12],
    pub(crate) last_data_ms: u32,
    pub(crate) last_ack_ms: u32,
}

/// Of whichever socket has that number now.
pub(crate) fn info(socket: RawFd) -> Option<Info> {
    option(socket, libc::IPPROTO_TCP, libc::TCP_INFO)
}

/// Tells a socket from any other that has had or will have its number.
pub(crate) fn cookie(socket: RawFd) -> Option<u64> {
    option(socket, libc::SOL_SOCKET, libc::SO_COOKIE)
}

fn option<T: Pod>(socket: RawFd, level: i32, name: i32) -> Option<T> {
    let (mut value, mut bytes) = (T::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `bytes`, and any bytes are a `T`. Reading these two options
    // leaves whatever the descriptor now stands for as it is.
    let code =
        unsafe { libc::getsockopt(socket, level, name, (&raw mut value).cast(), &mut bytes) };
    (code == 0).then_some(value)
}
