//! Moves bytes through a connected socket: the hot path.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};

use crate::fabric::{Inbox, Peer};
use crate::sys::tcp;

/// A larger buffer takes more small frames in one call, and copies more of a large one twice.
const STAGING_BYTES: usize = 64 << 10;
/// Up to here, copying the parts together costs less than having the kernel walk them.
const GATHER_BYTES_MAX: usize = 8 << 10;
/// From here, a copy saved is worth more than reading the frames that follow in the same call.
const DIRECT_BYTES_MIN: usize = 16 << 10;
/// Read beyond a payload that goes straight to its place: enough for the next header, and little of
/// the payload behind it.
const LOOKAHEAD_BYTES: usize = 256;
/// Reads from one peer before the others have their turn.
const READS_MAX: usize = 4;

/// The one buffer that all peers share. It holds nothing between calls.
pub(super) struct Staging(Box<[u8]>);

impl Staging {
    pub(super) fn new() -> Self {
        Self(vec![0; STAGING_BYTES].into())
    }

    /// Sends what fits of `parts`, which hold `total` bytes, in one system call.
    #[inline]
    pub(super) fn send(
        &mut self,
        socket: &OwnedFd,
        parts: &[IoSlice<'_>],
        total: usize,
    ) -> io::Result<usize> {
        let socket = socket.as_fd();
        if let [only] = parts {
            tcp::send(socket, only)
        } else if total <= GATHER_BYTES_MAX {
            let mut end = 0;
            for part in parts {
                self.0[end..end + part.len()].copy_from_slice(part);
                end += part.len();
            }
            tcp::send(socket, &self.0[..end])
        } else {
            let first = parts.iter().position(|part| !part.is_empty()).unwrap_or(0);
            tcp::send_parts(socket, &parts[first..parts.len().min(first + tcp::PARTS_MAX)])
        }
    }

    /// Hands what has arrived to `inbox`, and returns whether there was any. The stream's end is
    /// an error.
    #[inline]
    pub(super) fn receive(
        &mut self,
        socket: &OwnedFd,
        peer: Peer,
        inbox: &mut dyn Inbox,
    ) -> io::Result<bool> {
        for reads in 0..READS_MAX {
            let (direct, staging) = match inbox.lend(peer) {
                direct if direct.len() >= DIRECT_BYTES_MIN => {
                    (direct, &mut self.0[..LOOKAHEAD_BYTES])
                }
                _ => (&mut [][..], &mut self.0[..]),
            };
            let lent = direct.len();
            let count = match tcp::receive(socket.as_fd(), direct, staging)? {
                Some(0) => return Err(closed()),
                Some(count) => count,
                None => return Ok(reads > 0),
            };
            if lent > 0 {
                inbox.filled(peer, count.min(lent));
            }
            if count > lent {
                inbox.deliver(peer, &staging[..count - lent]);
            }
            // A short read has emptied the socket.
            if count < lent + staging.len() {
                break;
            }
        }
        Ok(true)
    }
}

/// Best before `socket` connects to `peer`: once it has begun to pace, it never stops.
pub(super) fn tune(socket: &impl AsFd, peer: SocketAddr) -> io::Result<()> {
    let socket = socket2::SockRef::from(socket);
    if peer.ip().to_canonical().is_loopback() {
        // Loopback has no congestion, and a default that paces, such as BBR, only slows it down.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    socket.set_tcp_nodelay(true)
}

/// Closing a socket with unread bytes resets it, which throws away what it has yet to send.
pub(super) fn discard_unread(socket: &OwnedFd) {
    if let Ok(unread @ 1..) = tcp::unread_bytes(socket.as_fd()) {
        // If this fails, the connection is broken already.
        let _ = tcp::receive(socket.as_fd(), &mut [], &mut vec![0; unread]);
    }
}

#[cold]
fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed its tcp connection")
}
