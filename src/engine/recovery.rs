//! The calls by which higher layers tell the engine of deaths and revocations, and ask about them.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::context_id::ContextId;
use super::matching::Key;
use super::operation::{Memory, OpId, Origin, Phase};
use super::protocol::Revoker;
use super::runtime::{Entered, Runtime};
use super::state::Engine;
use super::survival::{Ballot, Electorate, Fault, Note};
use crate::Error;
use crate::fabric::Peer;
use crate::fabric::router::Referee;

impl Runtime {
    /// Whether the rank has heard of any death or revocation. If not, nothing else need be asked.
    #[inline]
    pub(crate) fn has_faults(&self) -> bool {
        self.has_faults.load(Acquire)
    }
}

impl Entered<'_> {
    /// It comes before any call fails for a death or a revocation.
    pub(crate) fn expect_faults(&mut self) {
        self.runtime.has_faults.store(true, Release);
        self.runtime.observe_calls();
    }
}

impl Engine {
    pub(crate) fn report_faults_to(&mut self, referee: Referee, revoker: Revoker) {
        self.router.refer_to(referee.clone());
        self.protocol.report_faults_to(referee, revoker);
    }

    /// `peer`'s process has ended.
    pub(crate) fn bury(&mut self, peer: Peer, cause: &str) {
        self.router.abandon(peer);
        self.protocol.bury(peer, &cause);
    }

    /// The referee has no word of `peer`, whose connection is broken.
    pub(crate) fn lose(&mut self, peer: Peer, cause: &str) {
        self.protocol.lose(peer, &cause);
    }

    /// In the order in which the rank heard of them.
    pub(crate) fn deaths(&self) -> &[Peer] {
        self.protocol.faults().deaths()
    }

    pub(crate) fn fault(&self, context: ContextId) -> Option<&Fault> {
        self.protocol.faults().of(context)
    }

    /// Fails what it forbids, now and later.
    pub(crate) fn set_fault(&mut self, context: ContextId, fault: Fault) {
        self.protocol.set_fault(context, fault);
        self.end_watches(|_| true);
    }

    /// Why a wait for something under `key` must end.
    #[inline]
    pub(crate) fn hindrance(&self, key: Key) -> Option<&Error> {
        self.protocol.faults().hindrance(key)
    }

    /// Why the collectives of `context` fail.
    #[inline]
    pub(crate) fn hindrance_of_collectives(&self, context: ContextId) -> Option<&Error> {
        self.hindrance(Key { context: context.for_collectives(), source: 0, tag: 0 })
    }

    /// A receive from any source that a death does not fail, but [stalls](Self::stall).
    pub(crate) fn post_lasting_receive(&mut self, origin: Origin, memory: Memory) -> OpId {
        self.protocol.post_lasting_receive(origin, memory)
    }

    /// The death, yet to be acknowledged, for which nobody should wait for this receive.
    #[inline]
    pub(crate) fn stall(&self, id: OpId) -> Option<&Error> {
        (!self.protocol.faults().is_empty()).then_some(())?;
        let op = self.protocol.operations().get(id)?;
        self.hindrance(op.origin().key).filter(|_| matches!(op.phase(), Phase::Posted(_)))
    }

    /// Why a probe for `pattern` must fail.
    pub(crate) fn forbids_probe(&mut self, pattern: Key, peer: Option<Peer>) -> Option<Error> {
        self.hindrance(pattern)?;
        self.protocol.forbids_receive(pattern, peer)
    }

    /// `electorate` is asked in a communicator's first agreement.
    pub(crate) fn begin_agreement(
        &mut self,
        origin: Origin,
        electorate: impl FnOnce() -> Electorate,
        ballot: Ballot,
    ) -> OpId {
        let id = self.protocol.begin_agreement(origin, electorate, ballot);
        self.flush();
        id
    }

    /// Tells each of `peers` that the communicator of that name is revoked.
    pub(crate) fn announce_revocation(
        &mut self,
        peers: impl Iterator<Item = Peer>,
        communicator: u64,
        is_deep: bool,
    ) {
        let channels = &mut self.protocol.transfers_mut().channels;
        peers.for_each(|peer| {
            channels.queue_note(peer, Note::Revocation { communicator, is_deep }.encode())
        });
        self.flush();
    }
}
