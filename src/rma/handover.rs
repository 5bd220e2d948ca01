//! Hands a window's file to the node's other ranks: a datagram to an abstract unix socket that each
//! opens for the purpose. That leaves nothing behind and needs no right over their processes.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::rand::{GetRandomFlags, getrandom};

/// Anybody on the host can see a socket's name, so a file counts only if it comes with the secret.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Invitation {
    name: u64,
    secret: u64,
}

pub(super) struct Mailbox {
    socket: OwnedFd,
    pub(super) invitation: Invitation,
}

fn open_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?)
}

impl Invitation {
    fn address(self) -> io::Result<SocketAddrUnix> {
        Ok(SocketAddrUnix::new_abstract_name(format!("rmpi-window-{:x}", self.name).as_bytes())?)
    }

    /// `digest` stands for the file's layout.
    pub(super) fn send(self, file: BorrowedFd<'_>, digest: u64) -> io::Result<()> {
        let (mut room, files) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file]);
        let mut cargo = SendAncillaryBuffer::new(&mut room);
        cargo.push(SendAncillaryMessage::ScmRights(&files));
        let note = (self.secret ^ digest).to_ne_bytes();
        // Unread datagrams count against their sender, so each has a socket of its own.
        let (socket, to) = (open_socket()?, self.address()?);
        net::sendmsg_addr(socket, &to, &[IoSlice::new(&note)], &mut cargo, SendFlags::NOSIGNAL)?;
        Ok(())
    }
}

impl Mailbox {
    pub(super) fn open() -> io::Result<Self> {
        let (socket, mut invitation) = (open_socket()?, Invitation::default());
        getrandom(bytemuck::bytes_of_mut(&mut invitation), GetRandomFlags::empty())?;
        net::bind(&socket, &invitation.address()?)?;
        Ok(Self { socket, invitation })
    }

    /// The file that has been sent already, with the same `digest`.
    pub(super) fn collect(self, digest: u64) -> io::Result<OwnedFd> {
        loop {
            let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let (mut cargo, mut note) = (RecvAncillaryBuffer::new(&mut room), [0; 8]);
            let parts = &mut [IoSliceMut::new(&mut note)];
            net::recvmsg(&self.socket, parts, &mut cargo, RecvFlags::CMSG_CLOEXEC)?;
            if u64::from_ne_bytes(note) == self.invitation.secret ^ digest {
                let file = cargo.drain().find_map(|message| match message {
                    RecvAncillaryMessage::ScmRights(mut files) => files.next(),
                    _ => None,
                });
                // The kernel drops a descriptor that the process has no room for.
                return file.ok_or(rustix::io::Errno::MFILE.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;
    use crate::rma::mapping::create_file;

    #[test]
    fn a_file_without_the_secret_is_passed_over() {
        let mailbox = Mailbox::open().unwrap();
        let guess = Invitation { secret: !mailbox.invitation.secret, ..mailbox.invitation };
        guess.send(create_file(1).unwrap().as_fd(), 7).unwrap();
        mailbox.invitation.send(create_file(2).unwrap().as_fd(), 7).unwrap();
        assert_eq!(rustix::fs::fstat(mailbox.collect(7).unwrap()).unwrap().st_size, 2);
    }
}
