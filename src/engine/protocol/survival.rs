//! The steps of the protocol that follow a death or a revocation.

use std::fmt::Display;
use std::sync::Arc;

use super::Protocol;
use crate::engine::context_id::ContextId;
use crate::engine::matching::Key;
use crate::engine::operation::{Memory, OpId, Origin, Phase};
use crate::engine::survival::{Agreements, Ballot, Electorate, Fault, Faults, Note};
use crate::fabric::Peer;
use crate::fabric::router::Referee;

/// Hears that a peer has revoked a communicator, without the engine's lock.
pub(crate) type Revoker = Arc<dyn Fn(u64, bool) + Send + Sync>;

#[derive(Default)]
pub(super) struct Survival {
    pub(super) faults: Faults,
    pub(super) agreements: Agreements,
    pub(super) referee: Option<Referee>,
    revoker: Option<Revoker>,
}

/// The engine drops it once it has let go of its lock.
struct Revocation(Revoker, u64, bool);

impl Drop for Revocation {
    fn drop(&mut self) {
        self.0(self.1, self.2);
    }
}

impl Protocol {
    #[inline]
    pub(in crate::engine) fn faults(&self) -> &Faults {
        &self.survival.faults
    }

    pub(in crate::engine) fn report_faults_to(&mut self, referee: Referee, revoker: Revoker) {
        (self.survival.referee, self.survival.revoker) = (Some(referee), Some(revoker));
    }

    /// Gives up on a peer whose process has ended.
    pub(in crate::engine) fn bury(&mut self, peer: Peer, cause: &dyn Display) {
        if self.survival.faults.bury(peer) {
            self.lose(peer, cause);
            self.survival.agreements.change_view(&mut self.transfers, &self.survival.faults);
        }
    }

    /// Posts a receive from any source, which stays posted when a rank dies.
    pub(in crate::engine) fn post_lasting_receive(
        &mut self,
        origin: Origin,
        memory: Memory,
    ) -> OpId {
        if self.faults().hindrance(Key { source: 0, ..origin.key }).is_some() {
            return self.post_receive(origin, None, memory);
        }
        let id = self.post_allowed_receive(origin, None, memory);
        self.operations_mut()[id].outlasts_deaths = true;
        id
    }

    /// Ends what `fault` forbids and has no match yet. What has one ends by itself.
    pub(in crate::engine) fn set_fault(&mut self, context: ContextId, fault: Fault) {
        let is_total = fault.all.is_some();
        self.survival.faults.set(context, fault);
        let is_ours = |key: Key| key.context.unmarked() == context;
        let unfinished = self.operations().unfinished().filter(|(_, op)| is_ours(op.origin().key));
        let hindered = unfinished.filter_map(|(id, op)| {
            Some((id, op.phase(), self.faults().hindrance(op.origin().key)?.clone()))
        });
        for (id, phase, error) in hindered.collect::<Vec<_>>() {
            match phase {
                Phase::Posted(_) if is_total || !self.operations()[id].outlasts_deaths => {
                    self.fail(id, error)
                }
                // Its receiver may be reading its memory already, and so has to agree.
                Phase::Requested if self.operations()[id].completion().error.is_none() => {
                    self.operations_mut()[id].note_error(Box::new(error));
                    self.retract(id);
                }
                _ => {}
            }
        }
        self.discard_forbidden_messages();
        self.operations_mut().announce_news();
    }

    /// No receive will ever take them, and they hold their senders' credit.
    fn discard_forbidden_messages(&mut self) {
        let faults = &self.survival.faults;
        let is_forbidden = |key| faults.hindrance(key).is_some();
        self.matcher.discard_eager(&mut self.transfers.channels, is_forbidden);
    }

    pub(in crate::engine) fn begin_agreement(
        &mut self,
        origin: Origin,
        electorate: impl FnOnce() -> Electorate,
        ballot: Ballot,
    ) -> OpId {
        let (id, _) = self.operations_mut().insert(Phase::Running, origin, None, Memory::Nothing);
        if let Some(error) = self.channels().failure().cloned() {
            self.operations_mut().fail(id, error);
            return id;
        }
        if !self.faults().is_empty() {
            self.discard_forbidden_messages();
        }
        let Survival { faults, agreements, .. } = &mut self.survival;
        let context = origin.key.context.unmarked();
        agreements.begin((&mut self.transfers, faults), (context, electorate), (id, ballot));
        self.fail_hopeless_agreements();
        id
    }

    pub(super) fn fail_hopeless_agreements(&mut self) {
        let Survival { faults, agreements, .. } = &mut self.survival;
        for (id, error) in agreements.take_hopeless(&self.transfers.channels, faults) {
            self.operations_mut().fail(id, error);
        }
    }

    #[cold]
    pub(super) fn read_notes(&mut self) {
        for (from, bytes) in self.inbound.take_notes() {
            match Note::decode(&bytes) {
                _ if self.transfers.channels.to(from).is_lost() => {}
                Some(Note::Tally { context, number, is_decision, tally }) => {
                    let about = (context, number, is_decision);
                    self.survival.agreements.hear(&mut self.transfers, from, about, tally);
                }
                Some(Note::Revocation { communicator, is_deep }) => {
                    if let Some(revoker) = self.survival.revoker.clone() {
                        self.operations_mut().drop_later(Box::new(Revocation(
                            revoker,
                            communicator,
                            is_deep,
                        )));
                    }
                }
                None => self.reject(from, "a note that makes no sense"),
            }
        }
    }
}
