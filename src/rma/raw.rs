//! A window of bytes, and its synchronisation. It checks bounds, and leaves epochs to its caller.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

use super::control::{Control, Turn};
use super::holds::Holds;
use super::memory::{Exposed, Mapping};
use super::remote::WindowEngine;
use super::remote::{Address, Keeper, Signal, Targets, Thoroughness};
use super::span::Span;
use crate::engine::{Engine, Exclusion};
use crate::p2p::Site;
use crate::p2p::round::{Kind, Signature};
use crate::{Comm, Error, Result, collective};

/// A program that spins on a window looks after its engine this often, and yields if it is crowded.
const CALLS_PER_PAUSE: u8 = 64;

#[derive(Clone, Copy)]
pub(super) struct Member {
    /// Empty unless this rank has mapped its part.
    pub(super) span: Span,
    /// Among the ranks that share the mapping, if it is one of them.
    pub(super) local_rank: Option<usize>,
    /// It is the program's memory, and a single copy may reach it.
    pub(super) is_exposed: bool,
    pub(super) bytes: usize,
    pub(super) unit: usize,
}

pub(super) struct RawWindow {
    /// The window's own communicator, whose id is the window's.
    pub(super) comm: Comm,
    pub(super) members: Box<[Member]>,
    pub(super) mapping: Arc<Mapping>,
    /// Keeps this rank's own span valid, whatever becomes of the engine's table of windows.
    pub(super) own_keeper: Option<Keeper>,
    pub(super) holds: Arc<Holds>,
    /// Some members are reached by frames.
    pub(super) is_served: bool,
    /// On every node, the ranks take each other's locks in place.
    pub(super) is_mapped_by_neighbors: bool,
    pub(super) is_dynamic: bool,
    /// The program may hold references into its part.
    pub(super) is_guarded: bool,
    /// Another rank may need this one's engine or core, while this one never has to wait.
    pub(super) must_pause: bool,
    /// This rank's network card reaches some part.
    pub(super) uses_card: bool,
    /// See [`card_atomics`](super::card_atomics).
    pub(super) has_card_atomics: bool,
    /// One of those has failed and may yet land, so this rank gives no mapped lock back.
    pub(super) has_stray_atomic: AtomicBool,
    /// From when all members have made it until they have all freed it.
    pub(super) is_in_use: AtomicBool,
}

impl RawWindow {
    #[inline]
    pub(super) fn id(&self) -> u64 {
        self.comm.context.id().bits()
    }

    #[inline]
    pub(super) fn engine(&self) -> WindowEngine<'_> {
        WindowEngine::enter(self.comm.context.runtime())
    }

    #[inline]
    pub(super) fn member(&self, rank: usize) -> Result<&Member> {
        match self.members.get(rank) {
            Some(member) => Ok(member),
            None => Err(Error::no_such_rank(rank, self.members.len())),
        }
    }

    #[inline]
    pub(super) fn address(&self, rank: usize, site: Site) -> Address {
        Address { window: self.id(), rank, site }
    }

    /// Returns once this rank holds the lock on `rank`'s part.
    #[inline]
    pub(super) fn lock(&self, rank: usize, exclusion: Exclusion, site: Site) -> Result<()> {
        let control = self.member(rank)?.local_rank.map(|it| self.mapping.control(it));
        self.comm.context.count_call();
        self.require_living(rank)?;
        self.mapping.count_engagements(control.is_some().into());
        match control.map(|control| (control, control.request(exclusion))) {
            Some((_, Some(Turn::Now))) => {}
            queued => self.await_lock(self.address(rank, site), queued, exclusion)?,
        }
        self.holds.add(rank, exclusion, site);
        Ok(())
    }

    /// `queued` is `None` if the lock is not mapped.
    fn await_lock(
        &self,
        to: Address,
        queued: Option<(&Control, Option<Turn>)>,
        exclusion: Exclusion,
    ) -> Result<()> {
        let hindrance = |engine: &Engine| self.lock_hindrance(engine, to.rank);
        match queued {
            Some(queued) => self.engine().await_turn(to, queued, (exclusion, &hindrance)),
            None => self.engine().lock_by_frames(to, (exclusion, &hindrance)),
        }
    }

    /// Why the lock on `rank`'s part may never come. Its owner's engine gives back what a dead rank has
    /// taken by frames. But the queue does not name those who are in it, and only their neighbors can tell
    /// that they are in none.
    fn lock_hindrance(&self, engine: &Engine, rank: usize) -> Option<Error> {
        let context = &self.comm.context;
        engine.fault(context.id())?.all.clone().or_else(|| {
            let (nodes, peers) = (context.nodes(), context.local().peers());
            let may_hold = |&member: &usize| {
                let is_beside =
                    self.is_mapped_by_neighbors && nodes.node_of(member) == nodes.node_of(rank);
                let local_rank = self.members[member].local_rank;
                member == rank
                    || is_beside
                        && local_rank.is_none_or(|it| self.mapping.control(it).is_engaged())
            };
            let dead = engine.deaths().iter().filter_map(|&peer| context.local().position(peer));
            dead.filter(may_hold).find_map(|member| engine.obstacle(Some(peers[member])))
        })
    }

    /// Fails if `rank` has died, or the window is revoked.
    #[inline(always)]
    fn require_living(&self, rank: usize) -> Result<()> {
        #[cold]
        fn look(window: &RawWindow, rank: usize) -> Result<()> {
            let (context, engine) = (&window.comm.context, window.engine());
            let revoked = engine.fault(context.id()).and_then(|fault| fault.all.clone());
            revoked
                .or_else(|| engine.obstacle(Some(context.local().peers()[rank])))
                .map_or(Ok(()), Err)
        }
        if self.comm.context.runtime().has_faults() { look(self, rank) } else { Ok(()) }
    }

    /// Gives back a lock that this rank holds. A [`flush`](Self::flush) must follow.
    pub(super) fn begin_unlock(&self, rank: usize, exclusion: Exclusion, site: Site) -> Result<()> {
        self.holds.remove(rank, exclusion);
        let Some(local_rank) = self.members[rank].local_rank else {
            return self.engine().begin_unlock(self.address(rank, site), exclusion);
        };
        // A killed thread rank gets here too: one of its threads unwinds, and the others see errors.
        // It must keep the lock as a process would, or those who come later would wait behind the
        // turns that others have given up for its death.
        let is_dead =
            self.comm.context.runtime().has_faults() && self.engine().obstacle(None).is_some();
        if is_dead || self.has_stray_atomic.load(Relaxed) {
            return Ok(());
        }
        let sleepers = self.mapping.control(local_rank).release(exclusion);
        self.mapping.count_engagements(-1);
        if !sleepers.is_empty() {
            self.engine().wake_for_lock(self.id(), sleepers);
        }
        Ok(())
    }

    /// Waits for the accesses to `targets`.
    #[inline(always)]
    pub(super) fn flush<'t>(
        &self,
        targets: impl Into<Targets<'t>>,
        thoroughness: Thoroughness,
        call: (&'static str, Site),
    ) -> Result<()> {
        if thoroughness == Thoroughness::Target {
            // Two ranks that each put, flush and then get must not both miss the other's write.
            fence(SeqCst);
        }
        match targets.into() {
            Targets::One(rank) if self.members[rank].local_rank.is_some() => {
                self.require_living(rank)?
            }
            _ if !self.is_served => {}
            targets => self.flush_frames(targets, thoroughness, call)?,
        }
        self.pause()
    }

    #[inline(never)]
    fn flush_frames(
        &self,
        targets: Targets<'_>,
        thoroughness: Thoroughness,
        call: (&'static str, Site),
    ) -> Result<()> {
        self.engine().flush_window(self.id(), targets, thoroughness, call)
    }

    /// Belongs in every call that a program may repeat until another rank has written. Sooner or later it
    /// fails if the window is revoked.
    #[inline]
    pub(super) fn pause(&self) -> Result<()> {
        if self.must_pause && self.count_call() { Err(Error::Revoked) } else { Ok(()) }
    }

    /// Returns whether the window was found revoked.
    #[inline(never)]
    fn count_call(&self) -> bool {
        thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
        CALLS.replace(CALLS.get().wrapping_add(1)).is_multiple_of(CALLS_PER_PAUSE) && {
            self.engine().test(|_| None::<()>);
            self.comm.context.require_unrevoked().is_err()
        }
    }

    /// A barrier, which reports name after `kind`.
    #[track_caller]
    pub(super) fn barrier(&self, kind: Kind) -> Result<()> {
        let signature = Signature::plain(kind);
        collective::blocking(&self.comm.context, signature, async |round| {
            collective::barrier(round).await
        })
    }

    /// Adds memory to this rank's part of a dynamic window, unless it overlaps some that is there.
    pub(super) fn attach(&self, offset: usize, Exposed { span, keeper }: &Exposed) -> bool {
        self.engine().attach(self.id(), offset, *span, keeper)
    }

    pub(super) fn post(&self, origins: &[usize]) {
        self.engine().signal(self.id(), origins, Signal::Posted);
    }

    pub(super) fn start(&self, targets: &[usize], site: Site) -> Result<()> {
        self.engine().await_signals(self.id(), targets, Signal::Posted, ("start", site))
    }

    /// The targets hear of it even if an access has failed.
    pub(super) fn complete(&self, targets: &[usize], site: Site) -> Result<()> {
        // The signal follows the writes, so only one that may be refused, or that the card makes, needs
        // an answer.
        let needs_answer = self.is_dynamic || self.is_guarded || self.uses_card;
        let thoroughness = if needs_answer { Thoroughness::Target } else { Thoroughness::Origin };
        let is_target = |rank| targets.contains(&rank);
        let outcome = self.flush(Targets::Among(&is_target), thoroughness, ("complete", site));
        self.engine().signal(self.id(), targets, Signal::Completed);
        outcome
    }

    pub(super) fn wait(&self, origins: &[usize], site: Site) -> Result<()> {
        let call = ("the end of a post", site);
        self.engine().await_signals(self.id(), origins, Signal::Completed, call)
    }

    /// Does what [`wait`](Self::wait) would if that need not block, and returns whether it did.
    pub(super) fn test(&self, origins: &[usize]) -> Result<bool> {
        let is_over = self.engine().test_signals(self.id(), origins, Signal::Completed);
        let may_go_on = is_over || !self.comm.context.runtime().has_faults();
        if may_go_on { Ok(is_over) } else { self.comm.context.require_whole().map(|()| false) }
    }

    /// A collective call, after which no rank touches this one's part. Only dropping may follow.
    #[track_caller]
    pub(super) fn free(&self) -> Result<()> {
        let site = std::panic::Location::caller();
        let flushed = self.flush(None, Thoroughness::Target, ("freeing a window", site));
        self.barrier(Kind::FreeWindow)?;
        self.is_in_use.store(false, Relaxed);
        flushed
    }
}

impl Drop for RawWindow {
    fn drop(&mut self) {
        let (is_in_use, id) = (*self.is_in_use.get_mut(), self.id());
        let mut engine = self.engine();
        if !is_in_use {
            return engine.close_window(id);
        }
        // Only a forgotten epoch leaves writes under way, which must not outlive the window.
        let call = ("dropping a window", std::panic::Location::caller());
        let _ = engine.flush_window(id, None.into(), Thoroughness::Target, call);
        engine.leave_window(id);
    }
}
