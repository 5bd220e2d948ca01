//! Accesses to a window of bytes: in place where the part is mapped, and else by the card or by frames.

use smallvec::{SmallVec, smallvec};

use super::card_atomics;
use super::control::Updater;
use super::place::Place;
use super::raw::RawWindow;
use super::remote::{Access, Until};
use super::span::{Span, gather, scatter};
use crate::data::op::atomic::Change;
use crate::data::{Region, RegionMut};
use crate::engine::OpId;
use crate::p2p::Site;
use crate::{Error, Result};

/// With its operands and old values, a batch fits the nearest cache.
const BATCH_BYTES_MAX: usize = 8 << 10;
/// Holds any one number.
pub(super) const SHORT_BYTES_MAX: usize = 32;

impl RawWindow {
    /// The shortcut for a put or a get: those bytes of `rank`'s part, if they are mapped.
    #[inline]
    pub(super) fn mapped(&self, rank: usize, offset: usize, bytes: usize) -> Option<Span> {
        self.members.get(rank)?.span.cut(offset, bytes)
    }

    /// The shortcut for an update of a few mapped bytes, as many as `old` has. Returns whether it
    /// applied.
    #[inline(always)]
    pub(super) fn try_update(
        &self,
        (rank, offset): (usize, usize),
        change: Change,
        operands: &[u8],
        old: &mut [u8],
    ) -> bool {
        if self.has_card_atomics {
            return false;
        }
        let mut scratch = [0; SHORT_BYTES_MAX];
        let (Some(member), Some(scratch)) = (self.members.get(rank), scratch.get_mut(..old.len()))
        else {
            return false;
        };
        let (Some(local_rank), Some(run)) = (member.local_rank, member.span.cut(offset, old.len()))
        else {
            return false;
        };
        self.mapping.updater(local_rank).update(&[run], change, operands, scratch, Some(old));
        true
    }

    /// Any access. It returns an operation only for [`Until::Collected`], and only if one is needed.
    #[inline(never)]
    pub(super) fn access(
        &self,
        (rank, place): (usize, &Place<'_>),
        access: Access,
        until: Until,
        site: Site,
    ) -> Result<Option<OpId>> {
        let member = self.member(rank)?;
        if place.bytes == 0 {
            return Ok(None);
        }
        let (offset, bytes) = place.reach();
        if !self.is_dynamic && (offset > member.bytes || bytes > member.bytes - offset) {
            return Err(self.out_of_bounds(rank, offset, bytes).at(site));
        }
        if let (true, Access::Update(change, ..)) = (self.has_card_atomics, &access)
            && let Some(word) = card_atomics::word_for(*change, place)
        {
            let Access::Update(change, operands, old) = access else { unreachable!() };
            self.update_on_card((rank, place), (change, word), (operands, old), site)?;
            return Ok(None);
        }
        let Some(updater) = member.local_rank.map(|local_rank| self.mapping.updater(local_rank))
        else {
            let to = self.address(rank, site);
            if self.uses_card {
                return self.engine().access_beside_card(to, place, access, until);
            }
            return self.engine().access(to, (place, self.is_dynamic), access, until);
        };
        if !self.is_dynamic {
            self.access_in_place(updater, place, access, |offset, bytes| {
                member.span.cut(offset, bytes)
            });
            return Ok(None);
        }
        let (engine, mut stray) = (self.engine(), None);
        let find = |offset, bytes| engine.attached(self.id(), offset, bytes);
        place.for_each_run(0..place.bytes, |offset, bytes| {
            stray = stray.or(find(offset, bytes).is_none().then_some((offset, bytes)));
        });
        if let Some((offset, bytes)) = stray {
            return Err(self.out_of_bounds(rank, offset, bytes).at(site));
        }
        self.access_in_place(updater, place, access, find);
        Ok(None)
    }

    #[cold]
    fn out_of_bounds(&self, rank: usize, offset: usize, bytes: usize) -> Error {
        let member = self.members[rank];
        let (noun, unit, start) = match self.is_guarded {
            true => ("elements", member.unit, (offset / member.unit) as i128),
            false => ("bytes", 1, offset as isize as i128),
        };
        let access = format!("{noun} {start}..{}", start + (bytes / unit) as i128);
        let message = match self.is_dynamic {
            true => format!("{access} lie outside the memory that rank {rank} has attached"),
            false => format!(
                "{access} lie outside rank {rank}'s part of the window, which has {}",
                member.bytes / unit
            ),
        };
        Error::OutOfBounds { target: rank, message }
    }

    /// `find` has every run of `place`.
    fn access_in_place(
        &self,
        updater: Updater<'_>,
        place: &Place<'_>,
        access: Access,
        find: impl Fn(usize, usize) -> Option<Span>,
    ) {
        let find = |offset, bytes| find(offset, bytes).expect("its bounds were checked");
        let (change, source, mut sink) = match access {
            Access::Put(source) => (None, source, None),
            Access::Get(sink) => (None, Region::of::<u8>(&[]), Some(sink)),
            Access::Update(change, operands, old) => (Some(change), operands, old),
        };
        let is_one_copy = change.is_none()
            && place.shape.is_none()
            && source.as_slice().is_some()
            && sink.as_ref().is_none_or(RegionMut::is_contiguous);
        let step = if is_one_copy { place.bytes } else { BATCH_BYTES_MAX };
        let (mut runs, mut packed_source) = (SmallVec::<[Span; 1]>::new(), Vec::new());
        let [mut scratch, mut fetched]: [SmallVec<[u8; 256]>; 2] = [smallvec![], smallvec![]];

        for packed in place.batches(step, change.map_or(1, |change| change.element_bytes)) {
            runs.clear();
            place.for_each_run(packed.clone(), |offset, bytes| runs.push(find(offset, bytes)));
            let wanted = match change {
                Some(change) => {
                    change.operand_bytes(packed.start)..change.operand_bytes(packed.end)
                }
                None if sink.is_some() => 0..0,
                None => packed.clone(),
            };
            let data = source.as_slice().map(|all| &all[wanted.clone()]).unwrap_or_else(|| {
                packed_source.clear();
                source.pack(wanted, &mut packed_source);
                &packed_source
            });
            let is_staged = sink.as_ref().is_some_and(|sink| !sink.is_contiguous());
            let old = if is_staged {
                fetched.resize(packed.len(), 0);
                Some(&mut fetched[..])
            } else {
                sink.as_mut().and_then(|sink| sink.slice_mut(packed.clone()))
            };
            match (change, old) {
                (Some(change), None)
                    if updater.try_combine(&runs, change, data, self.is_guarded) => {}
                (Some(change), old) => {
                    scratch.resize(packed.len(), 0);
                    updater.update(&runs, change, data, &mut scratch, old);
                }
                (None, Some(values)) => gather(&runs, values),
                (None, None) => scatter(&runs, data),
            }
            if let (Some(sink), true) = (&mut sink, is_staged) {
                sink.unpack(packed.start, &fetched);
            }
        }
    }
}
