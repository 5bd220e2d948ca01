//! Gives up on a connection whose other host has stopped answering, on the helper thread.
//!
//! The two kernels do the asking, by keepalives and retransmissions, so a peer that computes or is
//! stopped in a debugger still answers. `TCP_USER_TIMEOUT` would not do: it also ends a connection
//! whose reader merely leaves its window full.
//!
//! Rule: the fabric may close the descriptor at any time, so it is only asked for options, and an
//! answer counts only if the socket's cookie is still the same afterwards.
#![allow(unsafe_code)]

use std::io;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytemuck::Pod;
use rustix::net::sockopt;

use super::keyring::Identity;
use super::mailbox::Mailbox;

/// The kernel's bounds on keepalive settings.
const KEEPALIVE_SECONDS_MAX: u64 = 32767;
const KEEPALIVE_COUNT_MAX: u32 = 127;

/// The start of the kernel's `tcp_info`.
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Info {
    _states: [u8; 2],
    retransmits: u8,
    probes: u8,
    _others: [u32; 12],
    last_data_ms: u32,
    last_ack_ms: u32,
}

/// Tells `mailbox` if `peer`'s host leaves `stream` unanswered for `timeout`.
pub(super) fn watch(
    stream: &TcpStream,
    peer: Identity,
    timeout: Duration,
    mailbox: &Arc<Mailbox>,
) -> io::Result<()> {
    if stream.peer_addr()?.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    let share = |parts: u64| {
        Duration::from_secs((timeout.as_secs() / parts).clamp(1, KEEPALIVE_SECONDS_MAX))
    };
    sockopt::set_tcp_keepidle(stream, share(4))?;
    sockopt::set_tcp_keepintvl(stream, share(10))?;
    sockopt::set_tcp_keepcnt(stream, KEEPALIVE_COUNT_MAX)?;
    sockopt::set_socket_keepalive(stream, true)?;
    if let Some(cookie) = cookie_of(stream.as_raw_fd()) {
        tokio::spawn(keep_watch(
            stream.as_raw_fd(),
            cookie,
            peer,
            timeout,
            Arc::downgrade(mailbox),
        ));
    }
    Ok(())
}

async fn keep_watch(
    socket: RawFd,
    cookie: u64,
    peer: Identity,
    timeout: Duration,
    mailbox: Weak<Mailbox>,
) {
    let mut silence = Duration::ZERO;
    loop {
        tokio::time::sleep(timeout.saturating_sub(silence).max(timeout / 10)).await;
        let info = option::<Info>(socket, libc::IPPROTO_TCP, libc::TCP_INFO);
        let Some(info) = info.filter(|_| cookie_of(socket) == Some(cookie)) else { return };
        silence = Duration::from_millis(info.last_ack_ms.min(info.last_data_ms).into());
        // One question may just have been asked, after a long pause of the asker's own.
        if silence >= timeout && info.retransmits.max(info.probes) > 1 {
            break;
        }
    }
    let seconds = timeout.as_secs_f64();
    let cause = format!("no sign of life over tcp for {seconds} s (see --silence-timeout)");
    if let Some(mailbox) = mailbox.upgrade() {
        mailbox.post((peer, Err(io::Error::new(io::ErrorKind::TimedOut, cause))));
    }
}

fn cookie_of(socket: RawFd) -> Option<u64> {
    option(socket, libc::SOL_SOCKET, libc::SO_COOKIE)
}

fn option<T: Pod>(socket: RawFd, level: i32, name: i32) -> Option<T> {
    let (mut value, mut bytes) = (T::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `bytes`, and any bytes are a `T`. By the rule, whatever the
    // descriptor now stands for is left as it is.
    let code =
        unsafe { libc::getsockopt(socket, level, name, (&raw mut value).cast(), &mut bytes) };
    (code == 0).then_some(value)
}
