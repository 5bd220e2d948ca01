//! Moves bytes through a connected socket: the hot path.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::{Errno, readv};
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, recv, send, sendmsg};

use crate::fabric::{Inbox, Peer};

/// A larger buffer takes more small frames in one call, and copies more of a large one twice.
const STAGING_BYTES: usize = 64 << 10;
/// Up to here, copying the parts together costs less than having the kernel walk them.
const GATHER_BYTES_MAX: usize = 8 << 10;
/// From here, a copy saved is worth more than reading the frames that follow in the same call.
const LOAN_BYTES_MIN: usize = 16 << 10;
/// Read beyond a loan: enough for the next header, and little of the payload behind it.
const LOOKAHEAD_BYTES: usize = 256;
/// Reads from one peer before the others have their turn.
const READS_MAX: usize = 4;
/// The kernel's `IOV_MAX`.
const PARTS_MAX: usize = 1024;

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
        let flags = SendFlags::NOSIGNAL;
        let sent = if let [only] = parts {
            send(socket, only, flags)
        } else if total <= GATHER_BYTES_MAX {
            let mut end = 0;
            for part in parts {
                self.0[end..end + part.len()].copy_from_slice(part);
                end += part.len();
            }
            send(socket, &self.0[..end], flags)
        } else {
            let first = parts.iter().position(|part| !part.is_empty()).unwrap_or(0);
            let parts = &parts[first..parts.len().min(first + PARTS_MAX)];
            sendmsg(socket, parts, &mut SendAncillaryBuffer::default(), flags)
        };
        match sent {
            Ok(count) => Ok(count),
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            Err(cause) => Err(cause.into()),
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
            let loan = inbox.lend(peer);

            let (lent, staging, read) = if loan.len() >= LOAN_BYTES_MIN {
                let (lent, staging) = (loan.len(), &mut self.0[..LOOKAHEAD_BYTES]);
                let read = readv(socket, &mut [IoSliceMut::new(loan), IoSliceMut::new(staging)]);
                (lent, staging, read)
            } else {
                let read = recv(socket, &mut self.0[..], RecvFlags::empty());
                (0, &mut self.0[..], read.map(|(count, _)| count))
            };
            let count = match read {
                Ok(0) => return Err(closed()),
                Ok(count) => count,
                Err(Errno::AGAIN | Errno::INTR) => return Ok(reads > 0),
                Err(cause) => return Err(cause.into()),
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
    if let Ok(unread @ 1..) = rustix::io::ioctl_fionread(socket) {
        // If this fails, the connection is broken already.
        let _ = recv(socket, &mut vec![0; unread as usize][..], RecvFlags::empty());
    }
}

#[cold]
fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed its tcp connection")
}
