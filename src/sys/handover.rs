//! Passes a descriptor to another process of this host, in a datagram to an abstract unix socket.
//! That leaves nothing behind and needs no right over the other process.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::local_socket::{LocalSocket, address_of};
use super::random::random;

/// Travels with a descriptor, and says what it is for.
pub(crate) type Digest = [u8; 32];

/// Anybody on the host can see a socket's name, so a file counts only if it comes with the secret.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Address {
    name: u64,
    secret: u64,
}

pub(crate) struct Receiver {
    socket: LocalSocket,
    address: Address,
}

impl Address {
    pub(crate) fn send(self, file: BorrowedFd<'_>, digest: &Digest) -> io::Result<()> {
        let (mut room, files) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file]);
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&files));
        let parts = [IoSlice::new(bytemuck::bytes_of(&self.secret)), IoSlice::new(digest)];
        // Unread datagrams count against their sender, so each has a socket of its own.
        let (socket, to) = (LocalSocket::open()?, address_of(self.name));
        net::sendmsg_addr(socket, &to, &parts, &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }
}

impl Receiver {
    pub(crate) fn open() -> io::Result<Self> {
        let (socket, name) = LocalSocket::named()?;
        Ok(Self { socket, address: Address { name, secret: random()? } })
    }

    pub(crate) fn address(&self) -> Address {
        self.address
    }

    /// The file that has been sent already with `digest`, if there is one. It does not wait.
    pub(crate) fn receive(self, digest: &Digest) -> io::Result<Option<OwnedFd>> {
        loop {
            let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut room);
            let (mut secret, mut theirs) = ([0; 8], Digest::default());
            let parts = &mut [IoSliceMut::new(&mut secret), IoSliceMut::new(&mut theirs)];
            match net::recvmsg(&self.socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC) {
                Err(rustix::io::Errno::AGAIN) => return Ok(None),
                received => received?,
            };
            if u64::from_ne_bytes(secret) == self.address.secret && theirs == *digest {
                let file = control.drain().find_map(|message| match message {
                    RecvAncillaryMessage::ScmRights(mut files) => files.next(),
                    _ => None,
                });
                // The kernel drops a descriptor that the process has no room for.
                return file.map(Some).ok_or(rustix::io::Errno::MFILE.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;
    use crate::sys::memory::{create_file, file_bytes, grow_file};

    fn send(to: Address, bytes: usize, digest: u8) {
        let file = create_file("test").unwrap();
        grow_file(file.as_fd(), bytes).unwrap();
        to.send(file.as_fd(), &[digest; 32]).unwrap();
    }

    #[test]
    fn only_a_file_with_the_secret_and_the_digest_counts() {
        let receiver = Receiver::open().unwrap();
        let address = receiver.address();
        send(Address { secret: !address.secret, ..address }, 1, 7);
        send(address, 2, 8);
        send(address, 3, 7);
        let file = receiver.receive(&[7; 32]).unwrap().unwrap();
        assert_eq!(file_bytes(file.as_fd()).unwrap(), 3);
    }

    #[test]
    fn a_file_for_another_layout_is_no_answer() {
        let receiver = Receiver::open().unwrap();
        send(receiver.address(), 1, 8);
        assert!(receiver.receive(&[7; 32]).unwrap().is_none());
    }
}
