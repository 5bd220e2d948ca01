//! The members who share a lease: whether they have posted a step, and waking those who wait for it.
//!
//! A member that goes to sleep leaves its *wish* in its head, and sets its bit among the sleepers of
//! what it waits for. Whoever posts looks there afterwards, with a fence between the two steps on both
//! sides, and wakes only those whose wish is fulfilled. It wakes a few at most. Each member that has
//! slept does the same when it stops waiting, so the rest are woken in logarithmic time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, fence};

use super::base::{Base, Lease};
use super::layout::{FlagRing, Head, MEMBERS_MAX, Sleepers};
use super::pool::Agreed;
use super::tree::{self, Group};
use crate::engine::Conditions;
use crate::fabric::Peer;

/// Each is a system call.
pub(super) const WAKES_MAX: usize = 4;

/// That one member has posted a step, or all have.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    pub(crate) step: u64,
    pub(crate) member: Option<usize>,
}

impl Wish {
    const CODES_PER_STEP: u64 = 2 * MEMBERS_MAX as u64;

    /// Those that it is about, of so many.
    #[inline]
    pub(crate) fn members(self, members: usize) -> Range<usize> {
        self.member.map_or(0..members, |member| member..member + 1)
    }

    pub(crate) fn encode(self) -> u64 {
        self.step * Self::CODES_PER_STEP + self.member.map_or(0, |member| member as u64 + 1)
    }

    fn decode(code: u64) -> Self {
        let member = ((code % Self::CODES_PER_STEP) as usize).checked_sub(1);
        Self { step: code / Self::CODES_PER_STEP, member }
    }
}

pub(crate) struct Team {
    bases: Box<[Base]>,
    path: Box<[Group]>,
    agreed: Agreed,
}

impl Team {
    pub(super) fn new(agreed: Agreed) -> Arc<Self> {
        Arc::new(Self {
            bases: agreed.leases().iter().map(|&lease| Base::of(agreed.node(), lease)).collect(),
            path: tree::path(agreed.leases().len(), agreed.me()).into(),
            agreed,
        })
    }

    #[inline]
    pub(crate) fn me(&self) -> usize {
        self.agreed.me()
    }

    #[inline]
    pub(crate) fn members(&self) -> usize {
        self.bases.len()
    }

    pub(super) fn has_bulk(&self) -> bool {
        self.agreed.leases().iter().copied().all(Lease::has_bulk)
    }

    /// The core on which `member` last waited.
    pub(crate) fn core_hint(&self, member: usize) -> &AtomicU32 {
        self.agreed.node().core_hint(self.agreed.leases()[member].local_rank())
    }

    #[inline]
    pub(super) fn base(&self, member: usize) -> &Base {
        &self.bases[member]
    }

    #[inline]
    pub(super) fn head(&self, member: usize) -> &Head {
        self.bases[member].head()
    }

    /// The groups of the tree that hold this member, from the lowest.
    #[inline]
    pub(super) fn path(&self) -> &[Group] {
        &self.path
    }

    /// The host of the group that holds all members, if they meet in a tree.
    #[inline]
    pub(super) fn top(&self) -> Option<usize> {
        self.path.last().map(|group| group.host)
    }

    /// A reader has probably taken this member's own line away, so it is left out.
    #[inline]
    pub(super) fn others(&self) -> impl Iterator<Item = &FlagRing> {
        let others = self.bases.iter().enumerate().filter(|&(member, _)| member != self.me());
        others.map(|(_, base)| &base.head().own)
    }

    /// For a wish of this member's, whose step it has posted itself.
    #[inline(always)]
    pub(crate) fn is_fulfilled(&self, Wish { step, member }: Wish) -> bool {
        match (member, self.top()) {
            (Some(member), _) => self.head(member).own.has_posted(step),
            (None, Some(top)) => self.head(top).group.has_posted(step),
            (None, None) => self.others().all(|flags| flags.has_posted(step)),
        }
    }

    #[inline]
    fn sleepers(&self, awaited: Option<usize>) -> &Sleepers {
        awaited.map_or(&self.head(0).awaiting_all, |member| &self.head(member).awaiting_owner)
    }

    /// Follows this member's post, which `may_complete` a step.
    #[inline(always)]
    pub(super) fn announce(&self, may_complete: bool) {
        fence(SeqCst);
        self.wake(self.sleepers(Some(self.me())));
        if may_complete {
            self.wake(self.sleepers(None));
        }
    }

    #[inline(always)]
    fn wake(&self, sleepers: &Sleepers) {
        if sleepers.0[..self.members().div_ceil(64)].iter().any(|bits| bits.load(Relaxed) != 0) {
            self.wake_some(sleepers);
        }
    }

    #[cold]
    fn wake_some(&self, sleepers: &Sleepers) {
        let bit = |member: usize| (&sleepers.0[member / 64], 1 << (member % 64));
        let is_claimed = |&member: &usize| {
            let (bits, bit) = bit(member);
            bits.load(Acquire) & bit != 0
                && self.may_wake(member)
                && bits.fetch_and(!bit, AcqRel) & bit != 0
        };
        // Members that wake others at the same time begin in different places.
        let others = (self.me() + 1..self.members()).chain(0..self.me());
        for member in others.filter(is_claimed).take(WAKES_MAX) {
            #[cfg(test)]
            super::tests::note_wake(member);
            self.agreed.node().wake([self.agreed.leases()[member].local_rank()]);
        }
    }

    fn may_wake(&self, member: usize) -> bool {
        let wish = Wish::decode(self.head(member).wish.load(Relaxed));
        self.is_fulfilled(wish)
            && (wish.member.is_some() || self.head(self.me()).own.has_posted(wish.step))
    }
}

impl Conditions for Team {
    fn holds(&self, wish: u64) -> bool {
        self.is_fulfilled(Wish::decode(wish))
    }

    fn subscribe(&self, wish: u64) {
        let me = self.me();
        self.head(me).wish.store(wish, Relaxed);
        self.sleepers(Wish::decode(wish).member).0[me / 64].fetch_or(1 << (me % 64), Release);
        fence(SeqCst);
    }

    fn unsubscribe(&self, wish: u64) {
        let (me, sleepers) = (self.me(), self.sleepers(Wish::decode(wish).member));
        sleepers.0[me / 64].fetch_and(!(1 << (me % 64)), AcqRel);
        fence(SeqCst);
        self.wake(sleepers);
    }

    fn awaited(&self, wish: u64) -> Vec<Peer> {
        let wish = Wish::decode(wish);
        let (step, members) = (wish.step, wish.members(self.members()));
        let absent = members.filter(|&member| !self.head(member).own.has_posted(step));
        absent.map(|member| self.agreed.peer(member)).collect()
    }
}
