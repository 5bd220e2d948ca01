//! A rank's end of a stream of messages.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::event::PollFlags;

use super::LinkError;
use crate::protocol::stream::Inbox;
use crate::protocol::wire::Message;
use crate::sys::socket;

/// Never reads past the message that it returns, so its socket is readable while another waits.
pub(super) struct Channel {
    socket: OwnedFd,
    inbox: Mutex<Inbox>,
    sending: Mutex<()>,
}

impl Channel {
    pub(super) fn new(socket: OwnedFd) -> Self {
        Self { socket, inbox: Mutex::default(), sending: Mutex::default() }
    }

    pub(super) fn send(
        &self,
        message: &impl Message,
        attached: Option<BorrowedFd<'_>>,
    ) -> Result<(), LinkError> {
        let _one_at_a_time = lock(&self.sending);
        Ok(socket::send_all(&self.socket, &message.encode(), attached)?)
    }

    pub(super) fn try_receive<M: Message>(
        &self,
        attached: &mut Option<OwnedFd>,
    ) -> Result<Option<M>, LinkError> {
        let mut inbox = lock(&self.inbox);
        let mut buffer = [0; 4096];
        loop {
            if let Some(message) = inbox.next()? {
                return Ok(Some(message));
            }
            let wanted = inbox.missing().min(buffer.len());
            match socket::receive(&self.socket, &mut buffer[..wanted], attached)? {
                0 => return Ok(None),
                count => inbox.extend(&buffer[..count]),
            }
        }
    }

    pub(super) fn receive<M: Message>(
        &self,
        attached: &mut Option<OwnedFd>,
    ) -> Result<M, LinkError> {
        loop {
            match self.try_receive(attached)? {
                Some(message) => return Ok(message),
                None => socket::wait(&self.socket, PollFlags::IN)?,
            }
        }
    }

    pub(super) fn into_socket(self) -> OwnedFd {
        self.socket
    }

    /// Whether no byte has arrived that is not part of a message already returned.
    pub(super) fn is_idle(&self) -> bool {
        rustix::io::ioctl_fionread(&self.socket) == Ok(0)
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// No code panics under these locks, and an abort must go through whatever else has.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
