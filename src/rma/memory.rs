//! The memory behind a window's parts: a node's mapping, or a buffer of the program's.
//!
//! Rules:
//! 1. Whoever keeps a [`Span`] from here keeps the [`Mapping`] or the keeper that it came with.
//! 2. A mapped file is at least as long as the mapping, and nobody shrinks it.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use bytemuck::Pod;

use super::control::{Control, Holder, Updater};
use super::remote::{Backing, Keeper, Published};
use super::span::Span;
use crate::Element;
use crate::context::{Hold, RankState};
use crate::data::raw::Memory;
use crate::fabric::{ExposedRegion, Grant, Rdma, RemoteMemory, Target};
use crate::sys::cpu::PAGE_BYTES;
use crate::sys::doorbell::Doorbell;
use crate::sys::memory;

/// The memory of one window on one node: a [`Control`] for each local rank, then the parts. It is a
/// memfd of its own, so the kernel takes it back when the last rank unmaps it or dies.
pub(super) struct Mapping {
    pages: memory::Mapping,
    bytes: usize,
    local_rank: usize,
    local_size: usize,
    holder: Holder,
    /// The one that `holder` names, if the rank has none for its node.
    _doorbell: Option<Doorbell>,
    /// Members from other jobs stay known for as long as the engine serves them.
    _foreign_peers: Hold,
}

/// Where the parts may start.
pub(super) fn controls_end(local_size: usize) -> usize {
    (local_size * size_of::<Control>()).next_multiple_of(PAGE_BYTES)
}

/// Zeroed, for the ranks of a node to share.
pub(super) fn create_file(bytes: usize) -> io::Result<OwnedFd> {
    // The kernel would grant any length, and kill the rank that touches too much of it.
    if bytes as u64 > memory::machine_bytes() {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let file = memory::create_file("rmpi-window")?;
    memory::grow_file(file.as_fd(), bytes)?;
    Ok(file)
}

impl Mapping {
    /// Of `file`, or else of private memory. `mortal` is this rank, if its neighbors may outlive it.
    pub(super) fn new(
        file: Option<BorrowedFd<'_>>,
        bytes: usize,
        (local_rank, local_size): (usize, usize),
        (mortal, _foreign_peers): (Option<&RankState>, Hold),
    ) -> io::Result<Self> {
        assert!(controls_end(local_size) <= bytes);
        if file.map(memory::file_bytes).transpose()?.is_some_and(|length| length < bytes) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let pages = memory::Mapping::new(file, bytes)?;
        let (holder, _doorbell) = match mortal.map(RankState::node) {
            None => (Holder::ANONYMOUS, None),
            Some(Some(node)) => (Holder(node.doorbell_name()), None),
            Some(None) => Doorbell::new().map(|it| (Holder(it.name()), Some(it)))?,
        };
        Ok(Self { pages, bytes, local_rank, local_size, holder, _doorbell, _foreign_peers })
    }

    /// Comes before this rank joins a lock's queue in place, and after it has released that lock.
    #[inline]
    pub(super) fn count_engagements(&self, more: i32) {
        if self.holder != Holder::ANONYMOUS {
            self.own_control().count_engagements(more);
        }
    }

    #[inline]
    pub(super) fn updater(&self, local_rank: usize) -> Updater<'_> {
        self.control(local_rank).held_by(self.holder)
    }

    pub(super) fn part(&self, offset: usize, bytes: usize) -> Span {
        // SAFETY: rules 1 and 2.
        let all = unsafe { Span::new(self.pages.start().as_ptr(), self.bytes) };
        all.cut(offset, bytes).expect("the parts were laid out in the mapping")
    }

    #[inline]
    pub(super) fn control(&self, local_rank: usize) -> &Control {
        assert!(local_rank < self.local_size);
        // SAFETY: the mapping starts with that many, which are valid when zeroed and all atomics.
        unsafe { self.pages.start().cast::<Control>().add(local_rank).as_ref() }
    }
}

impl Backing for Mapping {
    fn own_control(&self) -> &Control {
        self.control(self.local_rank)
    }

    fn own_updater(&self) -> Updater<'_> {
        self.updater(self.local_rank)
    }
}

/// A buffer of the program's that other ranks may access, and what keeps it alive.
pub(super) struct Exposed {
    pub(super) span: Span,
    pub(super) keeper: Keeper,
}

impl Exposed {
    pub(super) fn vector<T: Pod + Element>(values: Vec<T>) -> Self {
        let (start, len, capacity) = values.into_raw_parts();
        // SAFETY: the memory is the keeper's until that is dropped: rule 1.
        let span = unsafe { Span::new(start.cast(), len * size_of::<T>()) };
        Self { span, keeper: Arc::new(Vector::<T> { span, capacity, element: PhantomData }) }
    }

    /// Lets the ranks of the node make single copies, under `name`.
    pub(super) fn publish(&self, remote: &Arc<dyn RemoteMemory>, name: u64) -> Option<Published> {
        let memory = std::ptr::slice_from_raw_parts_mut(self.span.start(), self.span.bytes());
        // SAFETY: the keeper is dropped after the region, and the kernel's copies keep the rules of
        // a span.
        let region = unsafe { ExposedRegion::new(remote, memory, Grant::Both { name }) }?;
        Some((region, self.keeper.clone()))
    }

    /// Lets the cards of those who are given the target use it.
    pub(super) fn register(&self, rdma: &Arc<dyn Rdma>) -> Option<(Published, Target)> {
        let memory = std::ptr::slice_from_raw_parts_mut(self.span.start(), self.span.bytes());
        // SAFETY: as in `publish`.
        let (region, target) = unsafe { ExposedRegion::published(rdma, memory) }?;
        Some(((region, self.keeper.clone()), target))
    }

    /// A C program keeps its own memory alive.
    pub(super) fn untyped(memory: &Memory) -> Self {
        // SAFETY: the rule of `Memory`.
        let span = unsafe { Span::new(memory.start().expect("it is contiguous"), memory.bytes()) };
        Self { span, keeper: Arc::new(()) }
    }
}

/// Undoes [`Exposed::vector`], given the last share of its keeper.
pub(super) fn into_vector<T: Pod + Element>(keeper: Keeper) -> Vec<T> {
    let vector = keeper.downcast::<Vector<T>>().ok().and_then(Arc::into_inner);
    vector.expect("it is this window's, and nobody shares it").take()
}

/// The memory of a vector, which no `Vec` claims while others write to it.
struct Vector<T> {
    span: Span,
    capacity: usize,
    element: PhantomData<T>,
}

impl<T> Vector<T> {
    fn take(&mut self) -> Vec<T> {
        let Self { span, capacity, .. } = *self;
        (self.span, self.capacity) = (Span::EMPTY, 0);
        if capacity == 0 {
            return Vec::new();
        }
        // SAFETY: these are the parts of a vector whose elements take any bytes, and are taken once.
        unsafe { Vec::from_raw_parts(span.start().cast(), span.bytes() / size_of::<T>(), capacity) }
    }
}

impl<T> Drop for Vector<T> {
    fn drop(&mut self) {
        self.take();
    }
}
