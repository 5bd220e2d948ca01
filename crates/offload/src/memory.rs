//! Memory for the length of one operation: *stages* on the host, which are pinned where that helps, and
//! *scratch* on the device. Both are slow to allocate, so they are reused.
//!
//! Rule: a stage's bytes are used, reused or freed only after its last command has ended.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use bytemuck::{Pod, Zeroable};
use rmpi::Result;
use rmpi::offload_support::Landing;

use crate::backend::{Backend, Family, Pinned};
use crate::builtin::Builtins;
use crate::locked;
use crate::meter::Label;
use crate::queue::{Block, Mark, Queue, Span, Turn};

/// What each kind of pool keeps when it is not in use.
const KEPT_BYTES_MAX: usize = 256 << 20;
/// Copying less to a stage is quicker than one more wait for the device.
pub(crate) const UNSTAGED_BYTES_MIN: usize = 256 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(256))]
struct Aligned([u8; 256]);

/// Bytes of the host's, as aligned as a device's.
pub(crate) struct HostMemory(Vec<Aligned>);

impl HostMemory {
    pub(crate) fn zeroed(bytes: usize) -> Option<Self> {
        bytemuck::try_zeroed_vec(bytes.div_ceil(size_of::<Aligned>())).ok().map(Self)
    }
}

impl Deref for HostMemory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for HostMemory {
    fn deref_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// A size that similar requests share, and that wastes a quarter at most beyond the smallest.
fn size_class(bytes: usize) -> usize {
    let step = (1 << bytes.max(1).ilog2() >> 2).max(4 << 10);
    bytes.max(1).checked_next_multiple_of(step).unwrap_or(bytes)
}

/// Spare things by their size, oldest first.
struct Pool<T> {
    spare: BTreeMap<usize, VecDeque<T>>,
    bytes: usize,
    /// The size that came back last, which a loop will want again.
    latest: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { spare: BTreeMap::new(), bytes: 0, latest: 0 }
    }
}

impl<T> Pool<T> {
    fn take(&mut self, bytes: usize, is_usable: impl FnOnce(&mut T) -> bool) -> Option<T> {
        let taken = self.spare.get_mut(&bytes)?.pop_front_if(is_usable)?;
        self.bytes -= bytes;
        Some(taken)
    }

    fn put(&mut self, bytes: usize, spare: T) {
        self.spare.entry(bytes).or_default().push_back(spare);
        (self.bytes, self.latest) = (self.bytes + bytes, bytes);
    }

    /// Gives up what is beyond the limit and idle, but nothing of the latest size.
    fn trim(&mut self, is_idle: fn(&mut T) -> bool) -> Vec<T> {
        let (mut surplus, wanted) = (Vec::new(), self.latest);
        if self.bytes <= KEPT_BYTES_MAX {
            return surplus;
        }
        for (&bytes, spare) in self.spare.iter_mut().filter(|(bytes, _)| **bytes != wanted) {
            while self.bytes > KEPT_BYTES_MAX
                && let Some(idle) = spare.pop_front_if(is_idle)
            {
                self.bytes -= bytes;
                surplus.push(idle);
            }
        }
        surplus
    }
}

enum Backing {
    Pinned(Arc<dyn Backend>, Pinned),
    Heap(#[expect(dead_code, reason = "it is reached by `start`")] HostMemory),
}

struct Staging {
    start: *mut u8,
    capacity: usize,
    last: Option<Mark>,
    backing: Backing,
}

// SAFETY: it owns its bytes.
unsafe impl Send for Staging {}

impl Staging {
    fn is_idle(&mut self) -> bool {
        self.last.take_if(|last| last.has_ended());
        self.last.is_none()
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.last.take().map(|last| last.wait());
        if let Backing::Pinned(backend, pinned) = &self.backing {
            // SAFETY: the rule.
            unsafe { backend.free_pinned(pinned) };
        }
    }
}

fn is_idle(block: &mut Arc<Block>) -> bool {
    block.last().is_none_or(|last| last.has_ended())
}

/// A target's queue, with its pools.
pub(crate) struct Device {
    stages: Mutex<Pool<Staging>>,
    scratch: Mutex<Pool<Arc<Block>>>,
    /// The backend limits these.
    landings: Mutex<Pool<(Arc<Block>, Landing)>>,
    pub(crate) builtins: Builtins,
    queue: Queue,
}

impl Deref for Device {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.queue
    }
}

impl Device {
    pub(crate) fn new(queue: Queue) -> Arc<Self> {
        let (stages, scratch, landings, builtins) = Default::default();
        Arc::new(Self { stages, scratch, landings, builtins, queue })
    }

    /// Memory with any contents. A full device gets its spare scratch back first.
    pub(crate) fn block(&self, bytes: usize) -> Result<Arc<Block>> {
        let again = |_| {
            let spare = std::mem::take(&mut *locked(&self.scratch));
            drop(spare);
            self.allocate_block(bytes)
        };
        let no_room = |cause| self.error(format_args!("no memory for {bytes} bytes: {cause}"));
        self.allocate_block(bytes).or_else(again).map_err(no_room)
    }

    /// Frees the spare memory that is beyond the limit. That may wait for kernels, so it is not for
    /// the engine's lock.
    pub(crate) fn trim(&self) {
        let stages = locked(&self.stages).trim(Staging::is_idle);
        let scratch = locked(&self.scratch).trim(is_idle);
        drop((stages, scratch));
    }

    /// Copies `from` to the device, and waits for that.
    pub(crate) fn upload(self: &Arc<Self>, from: &[u8], to: &Span, label: Label<'_>) -> Result<()> {
        if !self.prepare_copy(to)? {
            return self.upload_directly(from, to, label);
        }
        let mut stage = self.stage(from.len())?;
        stage.bytes()?.copy_from_slice(from);
        self.wait(&stage.upload(to, label)?)
    }

    /// The way back.
    pub(crate) fn download(
        self: &Arc<Self>,
        from: &Span,
        to: &mut [u8],
        label: Label<'_>,
    ) -> Result<()> {
        if !self.prepare_copy(from)? {
            return self.download_directly(from, to, label);
        }
        let mut stage = self.stage(to.len())?;
        self.wait(&stage.download(from, Turn::Following, label)?)?;
        to.copy_from_slice(stage.bytes()?);
        Ok(())
    }

    /// Returns whether a blocking copy takes a stage. With memory that is not pinned, CUDA waits for
    /// earlier kernels within its call, where it would hold up other threads' commands.
    fn prepare_copy(&self, span: &Span) -> Result<bool> {
        match (self.traits().family, span.bytes < UNSTAGED_BYTES_MIN) {
            (Family::Cuda, false) => {
                span.block.last().map_or(Ok(()), |last| self.wait(&last)).map(|()| false)
            }
            (family, _) => Ok(family == Family::Cuda),
        }
    }

    /// Its commands come after those of its last user.
    pub(crate) fn scratch(self: &Arc<Self>, bytes: usize) -> Result<Scratch> {
        let capacity = size_class(bytes);
        let spare = locked(&self.scratch).take(capacity, |_| true);
        // OpenCL goes on after a failure, but not on the memory that it was in.
        let has_failed = |block: &Arc<Block>| block.last().is_some_and(|last| last.test().is_err());
        let spare =
            spare.filter(|block| self.traits().family != Family::OpenCl || !has_failed(block));
        let block = spare.map_or_else(|| self.block(capacity), Ok)?;
        Ok(Scratch { span: Span::all_of(block).cut(0, bytes), device: self.clone() })
    }

    /// It never waits, and has any contents.
    pub(crate) fn stage(self: &Arc<Self>, bytes: usize) -> Result<Stage> {
        let capacity = size_class(bytes);
        let spare = locked(&self.stages).take(capacity, Staging::is_idle);
        let staging = spare.map_or_else(|| self.new_staging(capacity), Ok)?;
        Ok(Stage { staging: Some(staging), bytes, device: self.clone() })
    }

    /// The same, but a program that is far ahead of its device waits for a stage to come free.
    pub(crate) fn stage_in_turn(self: &Arc<Self>, bytes: usize) -> Result<Stage> {
        self.trim();
        let mut stages = locked(&self.stages);
        let is_full = stages.bytes > KEPT_BYTES_MAX;
        let Some(mut staging) = stages.take(size_class(bytes), |_| is_full) else {
            drop(stages);
            return self.stage(bytes);
        };
        drop(stages);
        // Its failure is its last user's to report.
        staging.last.take().map(|last| last.wait());
        Ok(Stage { staging: Some(staging), bytes, device: self.clone() })
    }

    fn new_staging(&self, capacity: usize) -> Result<Staging> {
        let no_room =
            |cause| self.error(format_args!("no host memory for {capacity} bytes: {cause}"));
        let (start, backing) = match self.allocate_pinned(capacity).map_err(no_room)? {
            Some(pinned) => {
                // SAFETY: it is new, and has so many bytes.
                unsafe { pinned.start.write_bytes(0, capacity) };
                (pinned.start, Backing::Pinned(Arc::clone(self), pinned))
            }
            None => {
                let mut memory =
                    HostMemory::zeroed(capacity).ok_or_else(|| no_room("out of memory".into()))?;
                (memory.0.as_mut_ptr().cast(), Backing::Heap(memory))
            }
        };
        Ok(Staging { start, capacity, last: None, backing })
    }

    /// An idle one, since another rank will write to it. `None` if the target has none.
    pub(crate) fn take_landing(&self, bytes: usize) -> Option<(Arc<Block>, Landing)> {
        let capacity = bytes.checked_next_power_of_two()?;
        let spare = locked(&self.landings).take(capacity, |(block, _)| is_idle(block));
        spare.or_else(|| self.allocate_landing_block(capacity))
    }

    /// The other rank has done with it.
    pub(crate) fn put_landing(&self, landing: (Arc<Block>, Landing)) {
        locked(&self.landings).put(landing.0.bytes, landing);
    }
}

/// Device memory that goes back to its pool.
pub(crate) struct Scratch {
    span: Span,
    device: Arc<Device>,
}

impl Deref for Scratch {
    type Target = Span;

    fn deref(&self) -> &Span {
        &self.span
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        locked(&self.device.scratch).put(self.span.block.bytes, self.span.block.clone());
    }
}

/// Host memory that a device reads or writes while the program goes on.
pub(crate) struct Stage {
    /// Until it is dropped.
    staging: Option<Staging>,
    bytes: usize,
    device: Arc<Device>,
}

impl Stage {
    fn staging(&mut self) -> &mut Staging {
        self.staging.as_mut().expect("it has not been dropped")
    }

    /// Waits for its last command.
    pub(crate) fn bytes(&mut self) -> Result<&mut [u8]> {
        if let Some(last) = self.staging().last.clone() {
            last.wait().map_err(|cause| self.device.error(cause))?;
            self.staging().last = None;
        }
        // SAFETY: the rule, and it has so many bytes, all initialised.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.staging().start, self.bytes) })
    }

    /// Starts copying its first bytes to `to`.
    pub(crate) fn upload(mut self, to: &Span, label: Label<'_>) -> Result<Mark> {
        let from = self.bytes()?[..to.bytes].as_ptr();
        // SAFETY: the rule.
        let mark = unsafe { self.device.start_upload(from, to, label) }?;
        Ok(self.staging().last.insert(mark).clone())
    }

    /// Starts filling it.
    pub(crate) fn download(&mut self, from: &Span, turn: Turn, label: Label<'_>) -> Result<Mark> {
        let to = self.bytes()?[..from.bytes].as_mut_ptr();
        // SAFETY: the rule.
        let mark = unsafe { self.device.start_download(from, to, turn, label) }?;
        Ok(self.staging().last.insert(mark).clone())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take() {
            locked(&self.device.stages).put(staging.capacity, staging);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_class_holds_its_bytes_and_wastes_little() {
        for bytes in [0, 1, 4096, 4097, 100_000, (1 << 20) + 1, 5 << 30] {
            let class = size_class(bytes);
            assert!(class >= bytes && class <= (bytes + bytes / 4).max(bytes + 4096), "{bytes}");
            assert_eq!(size_class(class), class);
        }
    }
}
