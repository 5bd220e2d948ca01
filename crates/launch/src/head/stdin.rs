//! Reads the launcher's stdin for a rank that cannot share it: one on another host, or any when
//! it is a terminal, which only the foreground process group may read.

use std::io::{self, IsTerminal};
use std::sync::mpsc;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::Errno;

use super::mailbox::{Letter, Sender};
use crate::sys::socket;

const PIECE_BYTES: usize = 256 << 10;

/// No signal tells a running background job that it has been brought to the foreground, so while
/// the terminal holds input that is not ours, it is tried again this often.
const BACKGROUND_RETRY: Duration = Duration::from_millis(500);

pub(super) struct StdinReader {
    taken: mpsc::Sender<()>,
}

impl StdinReader {
    pub(super) fn start(host: usize, mail: Sender) -> io::Result<Self> {
        let (taken, go_on) = mpsc::channel();
        std::thread::Builder::new().name("stdin".into()).spawn(move || {
            let mut buffer = vec![0; PIECE_BYTES];
            loop {
                let count = read(&mut buffer);
                mail.post(Letter::Input { host, bytes: buffer[..count].to_vec() });
                if count == 0 || go_on.recv().is_err() {
                    return;
                }
            }
        })?;
        Ok(Self { taken })
    }

    /// The rank has taken the last piece.
    pub(super) fn read_on(&self) {
        let _ = self.taken.send(());
    }
}

/// An error counts as the end.
fn read(buffer: &mut [u8]) -> usize {
    while socket::wait(io::stdin(), PollFlags::IN).is_ok() {
        match rustix::io::read(io::stdin(), &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(Errno::IO) if io::stdin().is_terminal() => std::thread::sleep(BACKGROUND_RETRY),
            outcome => return outcome.unwrap_or(0),
        }
    }
    0
}
