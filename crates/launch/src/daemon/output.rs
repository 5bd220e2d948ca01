//! Cuts what a rank prints into whole lines.

use std::io::{self, PipeReader, PipeWriter};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::context::{Context, Token};
use crate::sys::poller::Watched;

/// A longer line is passed on in pieces, so that binary output needs no unbounded memory.
const LINE_BYTES_MAX: usize = 1 << 20;

/// How long an unfinished line waits before a terminal is shown it.
pub(super) const PROMPT_DELAY: Duration = Duration::from_millis(100);

pub(super) struct Output {
    /// `None` once every writer has closed it.
    pipe: Option<Watched<PipeReader>>,
    unfinished: Vec<u8>,
    unfinished_since: Instant,
}

impl Output {
    pub(super) fn open(token: Token, context: &Context) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        let pipe = Some(context.watch(reader, token)?);
        Ok((Self { pipe, unfinished: Vec::new(), unfinished_since: Instant::now() }, writer))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.pipe.is_none()
    }

    /// Reads once, and returns the lines that this completes.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Vec<u8> {
        let Some(pipe) = &self.pipe else { return Vec::new() };
        let fresh = match rustix::io::read(pipe, &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Vec::new(),
            Ok(0) | Err(_) => {
                self.pipe = None;
                return self.take_unfinished();
            }
            Ok(count) => &buffer[..count],
        };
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

    /// Reads all that the pipe holds now, but does not chase a writer that keeps going.
    pub(super) fn drain(&mut self, buffer: &mut [u8]) -> Vec<u8> {
        let held = self.pipe.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
        // One read more finds the pipe's end.
        let reads = (held.unwrap_or(0) as usize).div_ceil(buffer.len()) + 1;
        (0..reads).map(|_| self.read(buffer)).collect::<Vec<_>>().concat()
    }

    pub(super) fn take_unfinished(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }

    /// How long the unfinished line has waited, if there is one.
    pub(super) fn waited(&self) -> Option<Duration> {
        (!self.unfinished.is_empty()).then(|| self.unfinished_since.elapsed())
    }
}
