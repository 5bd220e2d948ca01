//! Gives up on a connection whose other host has stopped answering, on the helper thread.
//!
//! The two kernels do the asking, by keepalives and retransmissions, so a peer that computes or is
//! stopped in a debugger still answers. `TCP_USER_TIMEOUT` would not do: it also ends a connection
//! whose reader merely leaves its window full.
//!
//! Rule: the fabric may close the descriptor at any time, so it is only asked for options, and an
//! answer counts only if the socket's cookie is still the same afterwards.

use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::keyring::Identity;
use super::mailbox::Mailbox;
use crate::sys::poll::task;
use crate::sys::tcp;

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
    tcp::keep_alive(stream.as_fd(), timeout / 4, timeout / 10)?;
    if let Some(cookie) = tcp::cookie(stream.as_raw_fd()) {
        tokio::spawn(task(keep_watch(
            stream.as_raw_fd(),
            cookie,
            peer,
            timeout,
            Arc::downgrade(mailbox),
        )));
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
        let info = tcp::info(socket);
        let Some(info) = info.filter(|_| tcp::cookie(socket) == Some(cookie)) else { return };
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
