//! How the threads that block on the user's streams reach the head's loop.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use rustix::event::EventfdFlags;

pub(super) enum Letter {
    /// Read from stdin, for the rank on `host`; empty at its end.
    Input { host: usize, bytes: Vec<u8> },
    /// One piece of output has been written. The launcher's own lines have no host.
    Written { host: Option<usize>, bytes: usize, outcome: io::Result<()> },
}

pub(super) struct Mailbox {
    letters: mpsc::Receiver<Letter>,
    sender: Sender,
}

#[derive(Clone)]
pub(super) struct Sender {
    letters: mpsc::Sender<Letter>,
    bell: Arc<OwnedFd>,
}

impl Mailbox {
    pub(super) fn new() -> io::Result<Self> {
        let bell = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (sender, letters) = mpsc::channel();
        Ok(Self { letters, sender: Sender { letters: sender, bell: Arc::new(bell) } })
    }

    pub(super) fn sender(&self) -> Sender {
        self.sender.clone()
    }

    pub(super) fn take(&self) -> Vec<Letter> {
        let _ = rustix::io::read(self, &mut [0; 8]);
        self.letters.try_iter().collect()
    }
}

impl AsFd for Mailbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sender.bell.as_fd()
    }
}

impl Sender {
    /// A letter to a head that has finished is dropped.
    pub(super) fn post(&self, letter: Letter) {
        let _ = self.letters.send(letter);
        let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
    }
}
