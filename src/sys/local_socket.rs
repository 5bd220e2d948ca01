//! Datagram sockets with abstract names, by which the ranks of a node reach each other.
//!
//! Such a name belongs to the network namespace in which its socket was made. So a rank in a namespace
//! of its own uses sockets that the launcher or the node's first rank has made for it, again and again.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, OnceLock};

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::random::random;
use crate::locked::MutexExt;

/// With its name, once it has one.
type Socket = (OwnedFd, Option<u64>);

/// Those that are not in use, if this rank was given any.
static GIVEN: OnceLock<Mutex<VecDeque<Socket>>> = OnceLock::new();

fn given() -> Option<MutexGuard<'static, VecDeque<Socket>>> {
    Some(GIVEN.get()?.locked())
}

/// From now on, uses only these sockets, unless there are none.
pub(crate) fn adopt(sockets: Vec<OwnedFd>) {
    if !sockets.is_empty() {
        GIVEN
            .get_or_init(|| Mutex::new(sockets.into_iter().map(|socket| (socket, None)).collect()));
    }
}

pub(super) fn address_of(name: u64) -> SocketAddrUnix {
    let mut path = *b"rmpi-0000000000000000";
    for (index, digit) in path[5..].iter_mut().enumerate() {
        *digit = b"0123456789abcdef"[(name >> (4 * index)) as usize & 15];
    }
    SocketAddrUnix::new_abstract_name(&path).expect("the name is short")
}

/// It does not block. It is `None` only while it is dropped.
pub(super) struct LocalSocket(Option<Socket>);

impl LocalSocket {
    pub(super) fn open() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        Ok(Self(Some(match given() {
            Some(mut given) => given.pop_front().ok_or(rustix::io::Errno::NOBUFS)?,
            None => (net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?, None),
        })))
    }

    /// One with its name, which is random so that nobody can take it first.
    pub(super) fn named() -> io::Result<(Self, u64)> {
        let mut opened = Self::open()?;
        let (socket, known) = opened.0.as_mut().expect("it is open");
        let name = known.map_or_else(random, Ok)?;
        if known.is_none() {
            net::bind(socket, &address_of(name))?;
            *known = Some(name);
        }
        Ok((opened, name))
    }
}

impl AsFd for LocalSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().expect("it is open").0.as_fd()
    }
}

impl Drop for LocalSocket {
    fn drop(&mut self) {
        given().iter_mut().for_each(|given| given.extend(self.0.take()));
    }
}
