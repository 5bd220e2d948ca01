//! The order of a target's commands.
//!
//! Each block of memory remembers the last command that used it, and the next comes after that. Kernels
//! run on one lane. A copy takes the other, beside them, unless it has to follow one.
//!
//! Rules:
//! 1. A command names only blocks of this queue, within their bounds.
//! 2. Host memory is a stage's, which waits for its command before any use, or else the command is
//!    waited for before the borrow ends.
#![allow(unsafe_code)]

use std::fmt::Display;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use rmpi::offload_support::Landing;
use rmpi::{Error, Result};
use smallvec::SmallVec;

use crate::backend::{Address, Backend, Command, Event, Family, Function, Lane, Outcome, Passed};
use crate::meter::{Label, Meter};
use crate::{Extent, locked};

/// The end of a command.
#[derive(Clone)]
pub(crate) struct Mark(Arc<Marked>);

struct Marked {
    event: Box<dyn Event>,
    lane: Lane,
    /// Spares asking the driver again.
    is_done: AtomicBool,
}

impl Mark {
    pub(crate) fn test(&self) -> Outcome<bool> {
        let is_done = self.0.is_done.load(Acquire) || self.0.event.test()?;
        self.0.is_done.fetch_or(is_done, Release);
        Ok(is_done)
    }

    pub(crate) fn wait(&self) -> Outcome<()> {
        if !self.0.is_done.load(Acquire) {
            self.0.event.wait()?;
            self.0.is_done.store(true, Release);
        }
        Ok(())
    }

    /// Whether it has come, well or not.
    pub(crate) fn has_ended(&self) -> bool {
        self.test() != Ok(false)
    }

    pub(crate) fn event(&self) -> &dyn Event {
        &*self.0.event
    }

    pub(crate) fn lane(&self) -> Lane {
        self.0.lane
    }
}

/// An allocation on a device.
pub(crate) struct Block {
    /// `None` for memory that is not ours to free.
    owner: Option<Arc<dyn Backend>>,
    memory: u64,
    pub(crate) bytes: usize,
    last: Mutex<Option<Mark>>,
}

impl Block {
    /// Memory of a C program's or of another rank's.
    ///
    /// # Safety
    /// The queue that is given it can use so many `bytes`, until its last command on them is done.
    pub(crate) unsafe fn borrowed(memory: u64, bytes: usize) -> Arc<Self> {
        Arc::new(Self { owner: None, memory, bytes, last: Mutex::default() })
    }

    /// The last command that has used it.
    pub(crate) fn last(&self) -> Option<Mark> {
        locked(&self.last).clone()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: a command is given a reference to each block that it names.
        self.owner.iter().for_each(|owner| unsafe { owner.free(self.memory) });
    }
}

/// A run of a block.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) block: Arc<Block>,
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
}

impl Span {
    pub(crate) fn all_of(block: Arc<Block>) -> Self {
        Self { offset: 0, bytes: block.bytes, block }
    }

    pub(crate) fn cut(&self, offset: usize, bytes: usize) -> Self {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset);
        Self { block: self.block.clone(), offset: self.offset + offset, bytes }
    }

    pub(crate) fn address(&self) -> Address {
        assert!(self.offset <= self.block.bytes && self.bytes <= self.block.bytes - self.offset);
        Address { memory: self.block.memory, offset: self.offset }
    }

    /// As a kernel's argument.
    pub(crate) fn passed(&self, element: u32, is_written: bool) -> Passed {
        Passed::Memory { at: self.address(), bytes: self.bytes, element, is_written }
    }
}

/// Where a command stands among the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    /// Behind all kernels so far.
    Kernel,
    /// Behind the last commands on its blocks.
    Following,
    /// At once. It only reads, the last command to write is done, and the caller sees to it that the
    /// next comes after.
    Unordered,
}

pub(crate) struct Queue {
    backend: Arc<dyn Backend>,
    /// This rank in its world.
    rank: usize,
    submitting: Mutex<()>,
    /// The failure of a signal that was dropped.
    unreported: Mutex<Option<Error>>,
    meter: Option<Meter>,
}

impl Deref for Queue {
    type Target = Arc<dyn Backend>;

    fn deref(&self) -> &Self::Target {
        &self.backend
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some(error) = locked(&self.unreported).take() {
            eprintln!("rmpi: warning: nothing waited for a failure: {error}");
        }
    }
}

impl Queue {
    pub(crate) fn new(backend: Arc<dyn Backend>, rank: usize, meter: Option<Meter>) -> Self {
        Self { backend, rank, submitting: Mutex::default(), unreported: Mutex::default(), meter }
    }

    pub(crate) fn is_rank(&self) -> bool {
        self.traits().family == Family::Rank
    }

    /// Names the rank and the target.
    pub(crate) fn blame(&self, cause: impl Display) -> String {
        format!("rank {}, {}: {cause}", self.rank, self.traits().name)
    }

    pub(crate) fn error(&self, cause: impl Display) -> Error {
        Error::other(self.blame(cause))
    }

    /// Waits for `mark`, and fails too if earlier work has, which no signal has reported.
    pub(crate) fn wait(&self, mark: &Mark) -> Result<()> {
        mark.event().claim(true);
        let outcome = mark.wait();
        self.meter.iter().for_each(Meter::collect);
        match (outcome, self.take_unreported()) {
            (Ok(()), None) => locked(&self.unreported).take().map_or(Ok(()), Err),
            (Err(cause), Some(earlier)) if cause != earlier => {
                Err(self.error(format_args!("{cause}; and before that, {earlier}")))
            }
            (Err(cause), _) | (_, Some(cause)) => Err(self.error(cause)),
        }
    }

    /// Has the next [`wait`](Self::wait) fail.
    pub(crate) fn report_later(&self, error: Error) {
        locked(&self.unreported).get_or_insert(error);
    }

    pub(crate) fn allocate_block(&self, bytes: usize) -> Outcome<Arc<Block>> {
        Ok(self.own(self.allocate(bytes.max(1))?, bytes))
    }

    pub(crate) fn allocate_landing_block(&self, bytes: usize) -> Option<(Arc<Block>, Landing)> {
        self.allocate_landing(bytes).map(|(memory, landing)| (self.own(memory, bytes), landing))
    }

    fn own(&self, memory: u64, bytes: usize) -> Arc<Block> {
        Arc::new(Block { owner: Some(self.backend.clone()), memory, bytes, last: Mutex::default() })
    }

    pub(crate) fn zero(&self, to: &Span, label: Label<'_>) -> Result<Mark> {
        let command = Command::Zero { to: to.address(), bytes: to.bytes };
        // SAFETY: rule 1.
        unsafe { self.issue(Turn::Following, &[&to.block], &[], command, label) }
    }

    /// The two are as long, and apart.
    pub(crate) fn copy(&self, from: &Span, to: &Span, label: Label<'_>) -> Result<Mark> {
        assert_eq!(from.bytes, to.bytes);
        let command = Command::Copy { from: from.address(), to: to.address(), bytes: to.bytes };
        // SAFETY: rule 1.
        unsafe { self.issue(Turn::Following, &[&from.block, &to.block], &[], command, label) }
    }

    /// # Safety
    /// Rule 2, for as many bytes at `from` as `to` has.
    pub(crate) unsafe fn start_upload(
        &self,
        from: *const u8,
        to: &Span,
        label: Label<'_>,
    ) -> Result<Mark> {
        let command = Command::Upload { from, to: to.address(), bytes: to.bytes };
        // SAFETY: rule 1, and the caller's promise.
        unsafe { self.issue(Turn::Following, &[&to.block], &[], command, label) }
    }

    /// # Safety
    /// Rule 2, for as many bytes at `to` as `from` has.
    pub(crate) unsafe fn start_download(
        &self,
        from: &Span,
        to: *mut u8,
        turn: Turn,
        label: Label<'_>,
    ) -> Result<Mark> {
        let command = Command::Download { from: from.address(), to, bytes: from.bytes };
        // SAFETY: rule 1, and the caller's promise.
        unsafe { self.issue(turn, &[&from.block], &[], command, label) }
    }

    pub(crate) fn upload_directly(&self, from: &[u8], to: &Span, label: Label<'_>) -> Result<()> {
        assert_eq!(from.len(), to.bytes);
        // SAFETY: rule 2.
        self.wait(&unsafe { self.start_upload(from.as_ptr(), to, label) }?)
    }

    pub(crate) fn download_directly(
        &self,
        from: &Span,
        to: &mut [u8],
        label: Label<'_>,
    ) -> Result<()> {
        assert_eq!(from.bytes, to.len());
        // SAFETY: rule 2.
        self.wait(&unsafe { self.start_download(from, to.as_mut_ptr(), Turn::Following, label) }?)
    }

    /// # Safety
    /// `function` is this queue's, takes these `arguments`, and stays within them. Their memory is of
    /// `blocks`.
    pub(crate) unsafe fn launch(
        &self,
        (function, extent): (&dyn Function, Extent),
        (arguments, blocks): (&[Passed], &[&Block]),
        turn: Turn,
        label: Label<'_>,
    ) -> Result<Mark> {
        // SAFETY: the caller's promise.
        unsafe {
            self.issue(turn, blocks, &[], Command::Launch { function, extent, arguments }, label)
        }
    }

    /// Has later kernels, and later commands on `blocks`, wait for `events`.
    ///
    /// # Safety
    /// They are this queue's, or CUDA's for CUDA.
    pub(crate) unsafe fn follow(&self, events: &[&dyn Event], blocks: &[&Block]) -> Result<Mark> {
        let handles = Vec::from_iter(events.iter().map(|event| event.handle()));
        // SAFETY: the caller's promise.
        unsafe { self.issue(Turn::Kernel, blocks, &handles, Command::Marker, Label::MESSAGES) }
    }

    /// # Safety
    /// The rules, and those of [`Backend::submit`].
    unsafe fn issue(
        &self,
        turn: Turn,
        blocks: &[&Block],
        after: &[u64],
        command: Command<'_>,
        label: Label<'_>,
    ) -> Result<Mark> {
        let command = if command.is_empty() { Command::Marker } else { command };
        let blocks = if turn == Turn::Unordered { &[] } else { blocks };
        let _alone = locked(&self.submitting);
        let mut lane = if turn == Turn::Kernel { Lane::Compute } else { Lane::Copy };
        let mut copies = SmallVec::<[Mark; 4]>::new();
        // A rank runs all its commands in order.
        for last in blocks.iter().filter(|_| !self.is_rank()).filter_map(|block| block.last()) {
            // OpenCL's failures show in no later command, and asking it costs nothing.
            if self.traits().family == Family::OpenCl {
                last.test().map_err(|cause| self.error(cause))?;
            }
            if last.lane() == Lane::Copy {
                copies.extend((!last.0.is_done.load(Acquire)).then_some(last));
            } else if lane == Lane::Copy && !last.test().map_err(|cause| self.error(cause))? {
                lane = Lane::Compute;
            }
        }
        let copies = copies.iter().filter(|_| lane == Lane::Compute).map(|it| it.event().handle());
        let after: SmallVec<[u64; 4]> = after.iter().copied().chain(copies).collect();
        // SAFETY: the caller's promise, under the lock.
        let event = unsafe { self.backend.submit(lane, &after, command) }
            .map_err(|cause| self.error(cause))?;
        let mark = Mark(Arc::new(Marked { event, lane, is_done: AtomicBool::new(false) }));
        for block in blocks {
            *locked(&block.last) = Some(mark.clone());
        }
        if let Some(meter) = &self.meter {
            meter.note(&mark, &command, label);
        }
        Ok(mark)
    }
}
