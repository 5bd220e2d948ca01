//! What each member of a new window offers to the others' network cards, and what comes of all offers.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::memory::Exposed;
use super::raw::RawWindow;
use super::remote::Published;
use crate::fabric::{Offload, Peer, Rdma, Target};

/// Nothing, when zeroed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CardOffer {
    target: Target,
    /// An [`Offload`].
    offload: u64,
}

impl CardOffer {
    /// Registers this rank's `part`, if a card lies between it and any of `peers`, and can use it.
    pub(super) fn make(
        rdma: &Arc<dyn Rdma>,
        peers: &[Peer],
        part: &Exposed,
    ) -> Option<(Self, Option<Published>)> {
        let mut far = peers.iter().filter(|&&peer| rdma.reaches(peer));
        far.next().filter(|&&peer| rdma.offload(peer) > Offload::Nothing)?;
        let (published, target) = match part.span.bytes() {
            0 => (None, Target::default()),
            _ => part.register(rdma).map(|(published, target)| (Some(published), target))?,
        };
        // Offsets tell which elements are aligned only if the part is.
        let has_atomics = (published.is_none() || part.span.start().cast::<u64>().is_aligned())
            && peers.iter().all(|&peer| rdma.offload(peer) == Offload::Atomics);
        let offload = if has_atomics { Offload::Atomics } else { Offload::Copies };
        Some((Self { target, offload: offload as u64 }, published))
    }

    fn has(&self, offload: Offload) -> bool {
        self.offload >= offload as u64
    }
}

impl RawWindow {
    /// `offers` are by rank. All members come to the same answer about atomics.
    pub(super) fn accept_card_offers(&mut self, offers: &[CardOffer]) {
        let mut engine = self.engine();
        let Some(rdma) = engine.rdma() else { return };
        let has_atomics = offers.iter().all(|offer| offer.has(Offload::Atomics));
        let members = offers.iter().zip(self.comm.context.local().peers().iter());
        let targets: Box<[_]> = members
            .map(|(offer, &peer)| {
                let is_far = || rdma.reaches(peer) && rdma.offload(peer) > Offload::Nothing;
                (has_atomics || offer.has(Offload::Copies) && is_far()).then_some(offer.target)
            })
            .collect();
        let uses_card = targets.iter().any(Option::is_some);
        engine.use_card(self.id(), targets);
        drop(engine);
        (self.uses_card, self.has_card_atomics) = (uses_card, has_atomics);
    }
}
