//! A socket to a child, on which the daemon never blocks.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use crate::sys::poller::Watched;
use crate::sys::socket;

pub(super) struct Connection {
    socket: Watched<OwnedFd>,
    /// A broadcast is held once, however many children are slow to read it.
    queue: VecDeque<Arc<[u8]>>,
    /// How much of the queue's first entry has gone.
    sent: usize,
}

impl Connection {
    pub(super) fn new(socket: Watched<OwnedFd>) -> Self {
        Self { socket, queue: VecDeque::new(), sent: 0 }
    }

    /// Sends a frame with a descriptor. A child that is behind in its reading gets only the frame.
    pub(super) fn send_with(
        &mut self,
        frame: &[u8],
        attached: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let sent =
            if self.queue.is_empty() { socket::send(&self.socket, frame, attached)? } else { 0 };
        if sent < frame.len() {
            self.send(frame[sent..].into());
        }
        Ok(())
    }

    pub(super) fn send(&mut self, frame: Arc<[u8]>) {
        self.queue.push_back(frame);
        self.flush();
    }

    pub(super) fn flush(&mut self) {
        while let Some(frame) = self.queue.front() {
            match socket::send(&self.socket, &frame[self.sent..], None) {
                Ok(count) if self.sent + count < frame.len() => self.sent += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                // A child that has gone shows as the end of what it sends.
                Ok(_) | Err(_) => {
                    self.queue.pop_front();
                    self.sent = 0;
                }
            }
        }
        self.socket.want(true, !self.queue.is_empty());
    }

    /// What has arrived, which may be nothing. An error at the stream's end.
    pub(super) fn receive<'a>(
        &self,
        buffer: &'a mut [u8],
        attached: &mut Option<OwnedFd>,
    ) -> io::Result<&'a [u8]> {
        socket::receive(&self.socket, buffer, attached).map(|count| &buffer[..count])
    }

    /// The child reads the end of its input, and may still write.
    pub(super) fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Write);
    }
}
