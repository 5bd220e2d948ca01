//! Cuts what a rank prints into whole lines.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};

use super::context::{Context, Token};
use crate::protocol::tree::Sink;
use crate::sys::poller::Watched;

/// A longer line is passed on in pieces, so that binary output needs no unbounded memory.
const LINE_BYTES_MAX: usize = 1 << 20;
/// A terminal holds at most so much beyond what it reports.
const UNREPORTED_BYTES_MAX: usize = 128 << 10;

/// How long an unfinished line waits before it is shown.
const PROMPT_DELAY: Duration = Duration::from_millis(100);
/// The same in a pipe, which may lead to a log, where another rank's line would cut it in two.
const SHARED_PIPE_DELAY: Duration = Duration::from_secs(2);

pub(super) struct Output {
    /// `None` once every writer has closed it.
    source: Option<Watched<OwnedFd>>,
    /// `None` if lines always wait for their end.
    delay: Option<Duration>,
    unfinished: Vec<u8>,
    unfinished_since: Instant,
}

/// A terminal that leaves its output as it is: the end to read, and the end to write.
fn open_terminal(rows: u16, columns: u16) -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = termios::tcgetattr(&writer)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &modes)?;
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&writer, size)?;
    Ok((reader, writer))
}

impl Output {
    /// Also gives the rank's end. With `is_alone`, no other rank writes to `sink`.
    pub(super) fn open(
        sink: Sink,
        is_alone: bool,
        token: Token,
        context: &Context,
    ) -> io::Result<(Self, OwnedFd)> {
        // A host has only so many terminals, and a pipe loses nothing but colour.
        let (terminal, delay) = match sink {
            Sink::Terminal { rows, columns } => {
                (open_terminal(rows, columns).ok(), Some(PROMPT_DELAY))
            }
            Sink::Pipe => (None, Some(if is_alone { PROMPT_DELAY } else { SHARED_PIPE_DELAY })),
            Sink::File => (None, None),
        };
        let pipe = || io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
        let (reader, writer) = terminal.map_or_else(pipe, Ok)?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        let (source, unfinished_since) = (Some(context.watch(reader, token)?), Instant::now());
        Ok((Self { source, delay, unfinished: Vec::new(), unfinished_since }, writer))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.source.is_none()
    }

    /// Reads once, and returns the lines that this completes.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Vec<u8> {
        let count = self.read_into(buffer);
        if self.is_closed() { self.take_unfinished() } else { self.cut(&buffer[..count]) }
    }

    fn read_into(&mut self, buffer: &mut [u8]) -> usize {
        let Some(source) = &self.source else { return 0 };
        match rustix::io::read(source, buffer) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.source = None,
            Ok(count) => return count,
        }
        0
    }

    fn cut(&mut self, fresh: &[u8]) -> Vec<u8> {
        let whole = fresh.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        if whole > 0 || self.unfinished.is_empty() {
            self.unfinished_since = Instant::now();
        }
        if whole == 0 && self.unfinished.len() < LINE_BYTES_MAX {
            self.unfinished.extend_from_slice(fresh);
            return Vec::new();
        }
        let mut lines = std::mem::replace(&mut self.unfinished, fresh[whole..].to_vec());
        lines.extend_from_slice(&fresh[..whole]);
        lines
    }

    /// All that has been written by now. It does not chase a writer that keeps going.
    pub(super) fn drain(&mut self, buffer: &mut [u8]) -> Vec<u8> {
        let held = self.source.as_ref().and_then(|source| rustix::io::ioctl_fionread(source).ok());
        let mut bytes = self.take_unfinished();
        let end = bytes.len() + held.unwrap_or(0) as usize + UNREPORTED_BYTES_MAX;
        while bytes.len() < end
            && let count @ 1.. = self.read_into(buffer)
        {
            bytes.extend_from_slice(&buffer[..count]);
        }
        bytes
    }

    pub(super) fn take_unfinished(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }

    /// How much longer the unfinished line waits, if there is one and it is ever to be shown.
    pub(super) fn patience(&self) -> Option<Duration> {
        let delay = self.delay.filter(|_| !self.unfinished.is_empty())?;
        // A bar that redraws itself is no line of a log.
        let delay = if self.unfinished.contains(&b'\r') { PROMPT_DELAY } else { delay };
        Some(delay.saturating_sub(self.unfinished_since.elapsed()))
    }
}
