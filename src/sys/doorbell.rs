//! Wakes a sleeping rank of the same node: a datagram to its abstract unix socket. That needs no
//! descriptor passing and leaves no file, and a stranger who rings can only cause an idle look.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

pub(crate) struct Doorbell {
    socket: OwnedFd,
    name: u64,
}

fn open_socket() -> rustix::io::Result<OwnedFd> {
    net::socket_with(
        AddressFamily::UNIX,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )
}

fn address_of(name: u64) -> SocketAddrUnix {
    let mut path = *b"rmpi-0000000000000000";
    for (index, digit) in path[5..].iter_mut().enumerate() {
        *digit = b"0123456789abcdef"[(name >> (4 * index)) as usize & 15];
    }
    SocketAddrUnix::new_abstract_name(&path).expect("the name is short")
}

impl Doorbell {
    /// `name` is random, so that nobody can take it first.
    pub(crate) fn new(name: u64) -> io::Result<Self> {
        let socket = open_socket()?;
        net::bind(&socket, &address_of(name))?;
        Ok(Self { socket, name })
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
        let send = |socket: &OwnedFd| net::sendto(socket, &[0], SendFlags::NOSIGNAL, &address);
        // Unread datagrams count against their sender, so ours may be full while the sleeper's is
        // empty. A fresh socket fails only if the sleeper has datagrams waiting, or has gone.
        if send(&self.socket) == Err(Errno::AGAIN) {
            let _ = open_socket().and_then(|fresh| send(&fresh));
        }
    }

    pub(crate) fn silence(&self) {
        for _ in 0..16 {
            if net::recv(&self.socket, &mut [0; 1], RecvFlags::empty()).is_err() {
                break;
            }
        }
    }
}
