//! The origin's side of accesses that the network card carries out, with no help from the target.
//!
//! Only a put or get from one contiguous buffer to one run goes this way. The card keeps no order, so an
//! access waits for those that it must not overtake, and frames wait for all.
//!
//! The target's engine cannot refuse such an access. So where the owner may hold references into its
//! part, an origin uses the card only while it holds the part's lock, and unlocks only once that is over.

use super::engine::WindowEngine;
use super::op::COPIED_BYTES_MAX;
use super::origin::{Access, Address, Revoker, Until};
use super::registry::CardAccess;
use super::synchronise::Call;
use crate::Result;
use crate::data::RegionMut;
use crate::engine::{Engine, Memory, Need, OpId, Phase, Wait};
use crate::fabric::Target;
use crate::rma::place::Place;
use crate::sys::ofi::{Atomic, Motion};

/// An origin waits rather than have more under way in one window.
const UNDER_WAY_MAX: usize = 64;

impl WindowEngine<'_> {
    pub(crate) fn use_card(&mut self, window: u64, targets: Box<[Option<Target>]>) {
        self.service().window(window).card.targets = targets;
    }

    /// Waits for those of the card's accesses so far that `matter`.
    pub(super) fn await_card(
        &mut self,
        window: u64,
        (call, site): Call,
        matters: impl Fn(&CardAccess) -> bool,
    ) -> Result<()> {
        let mut service = self.service();
        let exposure = service.window(window);
        let awaited = exposure.card.under_way.iter().filter(|access| matters(access));
        let awaited: Vec<_> =
            awaited.map(|it| (it.id, exposure.of.members.peers[it.rank])).collect();
        for (id, peer) in awaited {
            let describe = || Wait::all(call, [Need::Peer(peer)]).at(site);
            self.wait_for(describe, |engine: &mut Engine| engine.is_done(id).then_some(()))?;
            self.obstacle(Some(peer)).map_or(Ok(()), Err)?;
        }
        let service = self.service();
        if let Some(exposure) = service.windows.by_id.get_mut(&window) {
            exposure.card.under_way.retain(|access| !service.operations.is_done(access.id));
        }
        Ok(())
    }

    /// Where `offset` of a part lies for the card, if that may go there now.
    fn card_target(&mut self, to: Address, offset: usize) -> Option<Target> {
        let mut service = self.service();
        let exposure = service.window(to.window);
        let is_admitted = !exposure.of.is_guarded || exposure.of.holds.has(to.rank);
        let part = (*exposure.card.targets.get(to.rank)?).filter(|_| is_admitted)?;
        Some(Target { address: part.address.wrapping_add(offset as u64), ..part })
    }

    /// As [`access`](Self::access), within the bounds of a window that uses the card.
    pub(crate) fn access_beside_card(
        &mut self,
        to: Address,
        place: &Place<'_>,
        mut access: Access,
        until: Until,
    ) -> Result<Option<OpId>> {
        let (call, bytes) = (("an access to a window", to.site), place.bytes);
        let (range, writes) =
            (place.offset..place.offset.wrapping_add(bytes), matches!(access, Access::Put(_)));
        // A neighbor has a target only for atomics.
        let peer = self.peer_at(to.window, to.rank);
        let is_fit = place.shape.is_none()
            && self.rdma().is_some_and(|rdma| rdma.reaches(peer))
            && match &mut access {
                Access::Put(data) => data.as_slice().is_some(),
                Access::Get(sink) => sink.slice_mut(0..bytes).is_some(),
                Access::Update(..) => false,
            };
        if is_fit {
            let mut service = self.service();
            let under_way = &service.window(to.window).card.under_way;
            let surplus = under_way.len().checked_sub(UNDER_WAY_MAX).map(|at| under_way[at].id);
            self.await_card(to.window, call, |other| {
                let meets = other.range.start < range.end && range.start < other.range.end;
                Some(other.id) == surplus
                    || other.rank == to.rank && meets && (writes || other.writes)
            })?;
        }
        let is_clear = is_fit && self.has_no_frames_under_way(to.window, to.rank);
        let Some(target) = self.card_target(to, place.offset).filter(|_| is_clear) else {
            self.await_card(to.window, call, |other| other.rank == to.rank)?;
            return self.access(to, (place, false), access, until);
        };

        let is_copied = writes && bytes <= COPIED_BYTES_MAX;
        let (motion, memory) = match access {
            Access::Put(data) if is_copied => {
                let data = data.as_slice().expect("it is contiguous");
                (Motion::Write, Memory::Copied(data[..bytes].to_vec()))
            }
            Access::Put(data) => (Motion::Write, Memory::Source(data)),
            Access::Get(sink) => (Motion::Read, Memory::Sink(sink)),
            Access::Update(..) => unreachable!("an update is not fit"),
        };
        let id = self.start_on_card((to, target), motion, memory, bytes)?;
        let access = CardAccess { id, rank: to.rank, range, writes, is_copied };
        self.service().window(to.window).card.under_way.push_back(access);
        match until {
            Until::Return if !is_copied => return self.finish_on_card(to, id).map(|()| None),
            Until::Collected if !is_copied => return Ok(Some(id)),
            _ => self.service().operations.detach(id),
        }
        Ok(None)
    }

    /// Applies `atomic` to a run, and waits for that. The caller has flushed, and has the right to the part.
    pub(crate) fn apply_on_card(
        &mut self,
        (to, offset): (Address, usize),
        atomic: Atomic,
        values: RegionMut<'static>,
    ) -> Result<()> {
        let target =
            self.card_target(to, offset).expect("an epoch on such a window takes its locks");
        let bytes = values.bytes();
        let id =
            self.start_on_card((to, target), Motion::Atomic(atomic), Memory::Sink(values), bytes)?;
        self.finish_on_card(to, id)
    }

    fn start_on_card(
        &mut self,
        (to, target): (Address, Target),
        motion: Motion,
        memory: Memory,
        bytes: usize,
    ) -> Result<OpId> {
        let phase = if motion == Motion::Write { Phase::Sending } else { Phase::Receiving };
        let id = self.service().insert_access(to, phase, memory, (bytes, 1))?;
        let peer = self.peer_at(to.window, to.rank);
        self.access_by_rdma(id, (peer, target), motion);
        Ok(id)
    }

    fn finish_on_card(&mut self, to: Address, id: OpId) -> Result<()> {
        let peer = self.peer_at(to.window, to.rank);
        Revoker { engine: self, id: Some(id) }.await_access(to, peer)
    }
}
