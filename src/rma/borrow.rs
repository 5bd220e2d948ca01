//! Where Rust's references meet a window: slices of its parts, and buffers that the engine borrows.
//!
//! Rules:
//! 1. While any rank can access a part of a typed window, its lock is held: by that rank, or, for
//!    those that come by frames during a fence or a post, by the part's owner. The owner's engine
//!    refuses all other RMA operations, and a single copy or the card needs its origin to hold the
//!    lock. So the exclusive lock keeps everybody out, whatever the other ranks do or forget.
//! 2. The engine has a borrowed buffer only during the call, since an epoch can be forgotten. An
//!    access with [`Until::Return`] has let go of all its buffers by then, and any of its operands.
//! 3. A request's vector is given to the engine with the operation that points into it.
#![allow(unsafe_code)]

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::{Pod, cast_slice_mut};

use super::memory::{Mapping, controls_end};
use super::place::Place;
use super::raw::RawWindow;
use super::remote::{Access, Address, Keeper, Until};
use super::span::Span;
use crate::data::op::atomic::Change;
use crate::data::{Region, RegionMut};
use crate::engine::Exclusion;
use crate::engine::{OpId, Wait};
use crate::p2p::Site;
use crate::p2p::round::Kind;
use crate::sys::ofi::Atomic;
use crate::{Element, Error, Request, Result};

/// A rank's own part of a typed window, under its exclusive lock.
pub(super) struct LockedPart<'w> {
    raw: &'w RawWindow,
    span: Span,
    site: Site,
}

impl<'w> LockedPart<'w> {
    pub(super) fn new(raw: &'w RawWindow, site: Site) -> Result<Self> {
        assert!(raw.is_guarded);
        let rank = raw.comm.rank();
        raw.lock(rank, Exclusion::Exclusive, site)?;
        Ok(Self { raw, span: raw.members[rank].span, site })
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: rule 1, and the window that it borrows keeps the memory.
        unsafe { self.span.as_slice() }
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`.
        unsafe { self.span.as_mut_slice() }
    }
}

impl Drop for LockedPart<'_> {
    fn drop(&mut self) {
        // A rank's own lock is given back in place, which cannot fail.
        let _ = self.raw.begin_unlock(self.raw.comm.rank(), Exclusion::Exclusive, self.site);
        let _ = self.raw.pause();
    }
}

/// All parts of a shared window, which nobody can write any more.
#[derive(Clone)]
pub(super) struct FrozenParts {
    span: Span,
    _mapping: Arc<Mapping>,
}

impl FrozenParts {
    /// A collective call on a typed, shared window.
    #[track_caller]
    pub(super) fn new(raw: RawWindow) -> Result<Self> {
        let (rank, size) = (raw.comm.rank(), raw.comm.size());
        raw.barrier(Kind::Freeze)?;
        raw.lock(rank, Exclusion::Exclusive, Location::caller())?;
        raw.holds.remove(rank, Exclusion::Exclusive);
        raw.mapping.control(rank).freeze();
        raw.barrier(Kind::Freeze)?;
        // Shared memory is asked, since a fabric can forge the barrier.
        if let Some(other) = (0..size).find(|&other| !raw.mapping.control(other).is_frozen()) {
            let (ours, theirs) = ("freeze".into(), "another call".into());
            return Err(Error::disagreement(rank, ours, other, theirs).at(Location::caller()));
        }
        let bytes = raw.members.iter().map(|member| member.bytes).sum();
        Ok(Self {
            span: raw.mapping.part(controls_end(size), bytes),
            _mapping: raw.mapping.clone(),
        })
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: each part's owner holds its exclusive lock for ever, and has no guard to write with.
        unsafe { self.span.as_slice() }
    }
}

/// What an access does with its buffer, which has the length of its place.
#[derive(Clone, Copy)]
pub(super) enum Direction<'o> {
    Put,
    Get,
    /// With the operands. The buffer gets the old values.
    Fetch(Change, &'o [u8]),
}

/// An access on buffers that are borrowed for one call.
pub(super) enum Borrowed<'b> {
    Put(&'b [u8]),
    Get(&'b mut [u8]),
    /// With the operands, and room for the old values.
    Update(Change, &'b [u8], Option<&'b mut [u8]>),
}

impl Borrowed<'_> {
    /// # Safety
    /// Rule 2 or 3.
    unsafe fn unbind(self) -> Access {
        // SAFETY: the caller's promise.
        let source = |bytes: &[u8]| unsafe { Region::of(bytes).unbind() };
        // SAFETY: the caller's promise.
        let sink = |bytes: &mut [u8]| unsafe { RegionMut::of(bytes).unbind() };
        match self {
            Self::Put(values) => Access::Put(source(values)),
            Self::Get(values) => Access::Get(sink(values)),
            Self::Update(change, operands, old) => {
                Access::Update(change, source(operands), old.map(sink))
            }
        }
    }
}

impl RawWindow {
    /// Returns once the buffers are free, and any values have been fetched.
    pub(super) fn access_borrowed(
        &self,
        to: (usize, &Place<'_>),
        access: Borrowed<'_>,
        site: Site,
    ) -> Result<()> {
        // SAFETY: rule 2.
        self.access(to, unsafe { access.unbind() }, Until::Return, site).map(drop)
    }

    /// Has the card apply `atomic` at an offset of a part. Any earlier values replace the operands.
    pub(super) fn apply_borrowed(
        &self,
        at: (Address, usize),
        atomic: Atomic,
        values: &mut [u8],
    ) -> Result<()> {
        // SAFETY: rule 2; the call waits.
        let values = unsafe { RegionMut::of(values).unbind() };
        let outcome = self.engine().apply_on_card(at, atomic, values);
        outcome.inspect_err(|_| self.has_stray_atomic.store(true, Ordering::Relaxed))
    }

    /// An update whose old values arrive by the next flush.
    pub(super) fn fetch_by_flush(
        &self,
        to: (usize, &Place<'_>),
        (change, operands): (Change, &[u8]),
        old: RegionMut<'static>,
        site: Site,
    ) -> Result<()> {
        // SAFETY: rule 2.
        let access = Access::Update(change, unsafe { Region::of(operands).unbind() }, Some(old));
        self.access(to, access, Until::Flush, site).map(drop)
    }

    /// Starts an access at `offset` of `rank`'s part. The request hands `values` back.
    pub(super) fn start_access<T: Pod + Element>(
        &self,
        (rank, offset): (usize, usize),
        direction: Direction<'_>,
        mut values: Vec<T>,
        site: Site,
    ) -> Result<Request<Vec<T>>> {
        let buffer = cast_slice_mut(&mut values);
        // SAFETY: the next lines see to rule 3.
        let Some(id) = unsafe { self.start_on((rank, offset), direction, buffer, site) }? else {
            return Ok(Request::ready(values));
        };
        self.engine().entrust(id, Box::new(values));
        Ok(Request::of_collective(self.comm.context.runtime(), id))
    }

    /// # Safety
    /// Rule 3, for `buffer` and the operation that this returns.
    unsafe fn start_on(
        &self,
        (rank, offset): (usize, usize),
        direction: Direction<'_>,
        buffer: &mut [u8],
        site: Site,
    ) -> Result<Option<OpId>> {
        let place = Place { offset, bytes: buffer.len(), shape: None };
        let access = match direction {
            Direction::Put => Borrowed::Put(buffer),
            Direction::Get => Borrowed::Get(buffer),
            Direction::Fetch(change, operands) => Borrowed::Update(change, operands, Some(buffer)),
        };
        // SAFETY: the caller's promise, and rule 2 for the operands.
        self.access((rank, &place), unsafe { access.unbind() }, Until::Collected, site)
    }

    /// Ends all access to the memory that is attached at `offset`, and gives the last share of its
    /// keeper. `None` if there is none.
    pub(super) fn take_back(&self, offset: usize, site: Site) -> Result<Option<Keeper>> {
        assert!(self.own_keeper.is_none(), "this rank still has a span of it");
        let _alone = LockedPart::new(self, site)?;
        let mut engine = self.engine();
        let Some(keeper) = engine.detach(self.id(), offset) else { return Ok(None) };
        // The answer to a get may have been written, and not yet dropped.
        let is_alone = |_: &mut _| (Arc::strong_count(&keeper) == 1).then_some(());
        engine.wait_for(|| Wait::vague("detach").at(site), is_alone)?;
        Ok(Some(keeper))
    }

    /// A collective call, which does the same for a part that is one buffer of the program's.
    #[track_caller]
    pub(super) fn into_keeper(mut self) -> Result<Keeper> {
        self.barrier(Kind::FreeWindow)?;
        (self.members[self.comm.rank()].span, self.own_keeper) = (Span::EMPTY, None);
        let keeper = self.take_back(0, Location::caller())?;
        Ok(keeper.expect("it has been there since the window was made"))
    }
}
