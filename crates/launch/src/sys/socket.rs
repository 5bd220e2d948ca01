//! Unix sockets that may carry a descriptor, and never raise `SIGPIPE`.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

/// Sends what fits without blocking.
pub(crate) fn send(
    socket: impl AsFd,
    bytes: &[u8],
    attached: Option<BorrowedFd<'_>>,
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if attached.is_some() {
        control.push(SendAncillaryMessage::ScmRights(attached.as_slice()));
    }
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    Ok(rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags)?)
}

pub(crate) fn send_all(
    socket: impl AsFd,
    mut bytes: &[u8],
    mut attached: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    while !bytes.is_empty() {
        match send(&socket, bytes, attached) {
            Ok(sent) => (bytes, attached) = (&bytes[sent..], None),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                wait(&socket, PollFlags::OUT)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Takes what has arrived, without blocking: 0 bytes if nothing has, an error at the stream's end.
pub(crate) fn receive(
    socket: impl AsFd,
    buffer: &mut [u8],
    attached: &mut Option<OwnedFd>,
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let got =
        match rustix::net::recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut control, flags) {
            Err(rustix::io::Errno::AGAIN) => return Ok(0),
            other => other?,
        };
    if got.flags.contains(ReturnFlags::CTRUNC) {
        return Err(rustix::io::Errno::MFILE.into());
    }
    if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() {
        *attached = descriptors.next();
    }
    if got.bytes == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(got.bytes) }
}

/// Blocks until `descriptor` is ready or has hung up.
pub(crate) fn wait(descriptor: impl AsFd, readiness: PollFlags) -> io::Result<()> {
    retry_on_intr(|| rustix::event::poll(&mut [PollFd::new(&descriptor, readiness)], None))?;
    Ok(())
}

/// A unix datagram socket that does not block.
pub(crate) fn datagram() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?)
}
