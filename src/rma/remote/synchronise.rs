//! The origin's side of flushes, locks, and the signals of post and complete.

use std::panic::Location;

use smallvec::SmallVec;

use super::engine::{WindowEngine, service};
use super::op::{Opcode, Refusal, RmaOp};
use super::origin::Address;
use super::registry::{Service, Signal};
use crate::engine::{ContextId, Engine, Exclusion, Memory, Need, OpId, Phase, Wait};
use crate::fabric::Peer;
use crate::rma::control::{Control, Sleepers, Turn};
use crate::{Error, Result};

/// A call's name and site.
pub(super) type Call = (&'static str, &'static Location<'static>);

/// Says why a wait for a lock must end.
type Hindrance<'a> = &'a dyn Fn(&Engine) -> Option<Error>;

/// Where a flush sees accesses done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Thoroughness {
    /// The origin's buffers are free.
    Origin,
    /// The target's memory has been written too.
    Target,
}

/// Whom a flush is for.
#[derive(Clone, Copy)]
pub(crate) enum Targets<'a> {
    One(usize),
    Among(&'a dyn Fn(usize) -> bool),
}

impl Targets<'_> {
    fn include(self, rank: usize) -> bool {
        match self {
            Self::One(only) => rank == only,
            Self::Among(is_target) => is_target(rank),
        }
    }
}

impl From<Option<usize>> for Targets<'_> {
    /// `None` is everybody.
    #[inline]
    fn from(rank: Option<usize>) -> Self {
        rank.map_or(Self::Among(&|_| true), Self::One)
    }
}

impl Service<'_> {
    /// Sends an RMA operation that is answered with a plain yes.
    fn ask(&mut self, to: Address, opcode: Opcode, detail: u32) -> Result<OpId> {
        let answer = self.insert_access(to, Phase::Receiving, Memory::Nothing, (0, 1))?;
        let (peer, rma) = self.window(to.window).op_to(to.rank, opcode);
        self.queue_op((peer, RmaOp { detail, answer, ..rma }));
        Ok(answer)
    }

    /// The same, for a flush to wait for.
    fn ask_for_flush(&mut self, to: Address, opcode: Opcode, detail: u32) -> Result<()> {
        let answer = self.ask(to, opcode, detail)?;
        self.operations.detach(answer);
        let link = self.link(to.window, to.rank);
        (link.is_dirty, link.last_answered) = (false, Some(answer));
        Ok(())
    }

    fn forgo_signals(&mut self, id: u64, ranks: &[usize], signal: Signal) {
        ranks.iter().for_each(|&rank| self.link(id, rank).signals[signal as usize] -= 1);
    }

    fn take_signals(&mut self, id: u64, ranks: &[usize], signal: Signal) -> bool {
        let has_all = ranks.iter().all(|&rank| self.link(id, rank).signals[signal as usize] > 0);
        if has_all {
            self.forgo_signals(id, ranks, signal);
        }
        has_all
    }
}

impl WindowEngine<'_> {
    /// Follows [`Control::release`].
    #[cold]
    pub(crate) fn wake_for_lock(&mut self, window: u64, sleepers: Sleepers) {
        self.service().wake_for_lock(window, sleepers);
        self.flush();
    }

    /// It arrives after every access that went before it.
    pub(crate) fn signal(&mut self, id: u64, ranks: &[usize], signal: Signal) {
        let (opcode, mut service) =
            ([Opcode::Posted, Opcode::Completed][signal as usize], self.service());
        for &rank in ranks {
            let window = service.window(id);
            if rank == window.of.rank {
                service.hear_signal(id, rank, signal);
            } else {
                let rma = window.op_to(rank, opcode);
                service.queue_op(rma);
            }
        }
        self.flush();
    }

    /// Consumes one signal from each of `ranks`, now or when it comes.
    pub(crate) fn forgo_signals(&mut self, id: u64, ranks: &[usize], signal: Signal) {
        self.service().forgo_signals(id, ranks, signal);
    }

    /// Consumes one signal from each of `ranks`, if all have sent one or do so without a wait.
    pub(crate) fn test_signals(&mut self, id: u64, ranks: &[usize], signal: Signal) -> bool {
        self.test(|engine| service(engine).take_signals(id, ranks, signal).then_some(())).is_some()
    }

    pub(super) fn peer_at(&mut self, window: u64, rank: usize) -> Peer {
        self.service().window(window).of.members.peers[rank]
    }

    /// Consumes one signal from each of `ranks`.
    pub(crate) fn await_signals(
        &mut self,
        id: u64,
        ranks: &[usize],
        signal: Signal,
        (call, site): Call,
    ) -> Result<()> {
        let context = ContextId::from_bits(id);
        ranks.iter().try_for_each(|&rank| {
            let peer = self.peer_at(id, rank);
            let describe = || Wait::all(call, [Need::Peer(peer)]).at(site);
            self.wait_for(describe, |engine| {
                match service(engine).take_signals(id, &[rank], signal) {
                    true => Some(Ok(())),
                    // A member that lives may have given up for another's death.
                    false => engine
                        .obstacle(Some(peer))
                        .or_else(|| engine.hindrance_of_collectives(context).cloned())
                        .map(Err),
                }
            })?
        })
    }

    /// Waits for the accesses by frames or by the card to `targets`. Fails if one of them has.
    pub(crate) fn flush_window(
        &mut self,
        window: u64,
        targets: Targets<'_>,
        thoroughness: Thoroughness,
        (call, site): Call,
    ) -> Result<()> {
        let ranks: SmallVec<[usize; 8]> = match targets {
            Targets::One(rank) => [rank].into_iter().collect(),
            Targets::Among(is_target) => self
                .service()
                .window(window)
                .links
                .keys()
                .copied()
                .filter(|&rank| is_target(rank))
                .collect(),
        };
        let mut outcome = Ok(());
        for &rank in &ranks {
            if thoroughness == Thoroughness::Target && self.service().link(window, rank).is_dirty {
                let to = Address { window, rank, site };
                outcome = outcome.and(self.service().ask_for_flush(to, Opcode::Flush, 0));
            }
        }
        outcome = outcome.and(self.await_card(window, (call, site), |access| {
            targets.include(access.rank)
                && (thoroughness == Thoroughness::Target || !access.is_copied)
        }));
        for rank in ranks {
            let (peer, mut all) = (self.peer_at(window, rank), self.service());
            let link = all.link(window, rank);
            let awaited = [link.last_answered, link.last_long_write];
            let describe = || Wait::all(call, [Need::Peer(peer)]).at(site);
            let is_done =
                |engine: &mut Engine| awaited.iter().flatten().all(|&id| engine.is_done(id));
            self.wait_for(describe, |engine| is_done(engine).then_some(()))?;
            let refusal = self.service().link(window, rank).refusal.take().map(|error| *error);
            outcome =
                outcome.and(refusal.or_else(|| self.obstacle(Some(peer))).map_or(Ok(()), Err));
        }
        outcome
    }

    /// Waits in the queue of a part that this rank has mapped.
    #[cold]
    pub(crate) fn await_turn(
        &mut self,
        to: Address,
        (control, turn): (&Control, Option<Turn>),
        (exclusion, hindrance): (Exclusion, Hindrance<'_>),
    ) -> Result<()> {
        let turn = turn.ok_or_else(|| Refusal::QueueFull.into_error(to.rank))?;
        let local_rank = self.service().window(to.window).of.local_rank;
        let describe = || {
            // A wait is described just before its last look, so only a real sleep costs a frame.
            control.announce_sleep(local_rank);
            Wait::single("lock", Need::Lock(to.window, to.rank, exclusion)).at(to.site)
        };
        self.wait_for(describe, |engine| match control.has_come(turn) {
            true => Some(Ok(())),
            false => hindrance(engine).map(Err),
        })?
    }

    pub(crate) fn lock_by_frames(
        &mut self,
        to: Address,
        (exclusion, hindrance): (Exclusion, Hindrance<'_>),
    ) -> Result<()> {
        let answer = self.service().ask(to, Opcode::Lock, exclusion as u32)?;
        let describe =
            || Wait::single("lock", Need::Lock(to.window, to.rank, exclusion)).at(to.site);
        self.wait_for(describe, |engine| match engine.collect(answer) {
            Some(completion) => Some(completion.error.map_or(Ok(()), |error| Err(*error))),
            None => hindrance(engine).inspect(|_| _ = engine.revoke(answer)).map(Err),
        })?
    }

    /// A flush must follow.
    pub(crate) fn begin_unlock(&mut self, to: Address, exclusion: Exclusion) -> Result<()> {
        self.await_card(to.window, ("unlock", to.site), |access| access.rank == to.rank)?;
        if let Some(get) = self.service().link(to.window, to.rank).last_long_get {
            let peer = self.peer_at(to.window, to.rank);
            let describe = || Wait::all("unlock", [Need::Peer(peer)]).at(to.site);
            self.wait_for(describe, |engine| engine.is_done(get).then_some(()))?;
        }
        self.service().ask_for_flush(to, Opcode::Unlock, exclusion as u32)
    }
}
