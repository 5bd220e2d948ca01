//! Wakes a sleeping rank of the same node: a datagram to its abstract unix socket. That needs no
//! descriptor passing and leaves no file, and a stranger who rings can only cause an idle look.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

use super::local_socket::{LocalSocket, address_of};

pub(crate) struct Doorbell {
    socket: LocalSocket,
    name: u64,
}

impl Doorbell {
    pub(crate) fn new() -> io::Result<Self> {
        LocalSocket::named().map(|(socket, name)| Self { socket, name })
    }

    pub(crate) fn name(&self) -> u64 {
        self.name
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    #[cold]
    pub(crate) fn ring(&self, name: u64) {
        let address = address_of(name);
        let send = |socket: &LocalSocket| net::sendto(socket, &[0], SendFlags::NOSIGNAL, &address);
        // Unread datagrams count against their sender, so ours may be full while the sleeper's is
        // empty. A fresh socket fails only if the sleeper has datagrams waiting, or has gone.
        if send(&self.socket) == Err(Errno::AGAIN) {
            let _ = LocalSocket::open().map(|fresh| send(&fresh));
        }
    }

    /// Whether the doorbell called `name` is known to be no more. The kernel closes it only once all its
    /// process's threads have ended, and this needs no pid, which may mean another in this namespace.
    #[cold]
    pub(crate) fn is_gone(name: u64) -> bool {
        LocalSocket::open().is_ok_and(|socket| {
            let outcome = net::connect(&socket, &address_of(name));
            let _ = net::connect_unspec(&socket);
            outcome == Err(Errno::CONNREFUSED)
        })
    }

    pub(crate) fn silence(&self) {
        for _ in 0..16 {
            if net::recv(&self.socket, &mut [0; 1], RecvFlags::empty()).is_err() {
                break;
            }
        }
    }
}
