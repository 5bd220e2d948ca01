//! What guards one rank's part of a window: the program's lock, and the latch that makes
//! accumulates atomic. It lies beside the part, so ranks that map it need nobody's help, and the
//! owner's engine uses it for those that do not.
//!
//! The lock is fair. Writers take tickets. A reader waits only while a writer holds the lock or is
//! next, and all who waited come in when that writer leaves. While readers hold it more may join,
//! so readers never wait for each other, in whatever order they lock several parts.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use bytemuck::{Pod, Zeroable, cast};

use super::span::{Span, gather, scatter};
use crate::data::copy_bytes;
use crate::data::op::atomic::{Change, Effect};
use crate::engine::Exclusion;
use crate::sys::doorbell::Doorbell;

/// The longest value that a program is taken to poll while others update it.
const POLLED_BYTES_MAX: usize = 32;

/// The latch is held for nanoseconds, unless its holder has lost its core.
const LATCH_SPINS_MAX: u64 = 200;
/// So many looks cost about what the system calls do that find a holder dead.
const LOOKS_PER_SEARCH: u64 = 256;

/// What a request for the lock waits for.
#[derive(Clone, Copy)]
pub(crate) enum Turn {
    Now,
    Ticket(u16),
    AfterWriter(u16),
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Queue {
    readers: u16,
    waiting_readers: u16,
    next_ticket: u16,
    serving: u16,
}

impl Queue {
    fn has_writer(self) -> bool {
        self.next_ticket != self.serving
    }
}

/// The ranks to wake, by their local ranks among those who map the part, which share bits.
#[derive(Clone, Copy)]
pub(crate) struct Sleepers(u64);

impl Sleepers {
    fn bit(local_rank: usize) -> u64 {
        1 << (local_rank % u64::BITS as usize)
    }

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn contains(self, local_rank: usize) -> bool {
        self.0 & Self::bit(local_rank) != 0
    }
}

/// What a rank writes in a latch that it holds: in a job that survives, the name of a doorbell of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Holder(pub(crate) u64);

impl Holder {
    /// One whose death would end the job.
    pub(crate) const ANONYMOUS: Self = Self(1);
}

/// Zero, or its [`Holder`].
#[repr(C, align(128))]
struct Latch(AtomicU64);

impl Latch {
    #[inline(always)]
    fn take_from(&self, before: u64, Holder(name): Holder) -> bool {
        self.0.compare_exchange(before, name, Acquire, Relaxed).is_ok()
    }

    #[inline(always)]
    fn hold(&self, holder: Holder) {
        if !self.take_from(0, holder) {
            self.contend(holder);
        }
    }

    #[inline(always)]
    fn release(&self) {
        self.0.store(0, Release);
    }

    /// It may hold the engine's lock, and so cannot wait to be told of a death.
    #[cold]
    fn contend(&self, holder: Holder) {
        for look in 1_u64.. {
            let other = self.0.load(Relaxed);
            let may_be_orphan =
                look.is_multiple_of(LOOKS_PER_SEARCH) && Holder(other) != Holder::ANONYMOUS;
            if (other == 0 || may_be_orphan && Doorbell::is_gone(other))
                && self.take_from(other, holder)
            {
                return;
            }
            if look <= LATCH_SPINS_MAX { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
    }
}

/// Valid when zeroed.
#[repr(C)]
pub(crate) struct Control {
    queue: AtomicU64,
    sleepers: AtomicU64,
    is_frozen: AtomicBool,
    /// In a job that survives: how many locks the part's owner has asked for in place, and not given back.
    engagements: AtomicI32,
    latch: Latch,
}

impl Control {
    /// Joins the queue for the lock. `None` if it is full.
    #[inline]
    pub(crate) fn request(&self, exclusion: Exclusion) -> Option<Turn> {
        let mut turn = Turn::Now;
        let join = |word| {
            let mut queue: Queue = cast(word);
            if exclusion == Exclusion::Exclusive {
                let is_free = queue.readers == 0 && !queue.has_writer();
                turn = if is_free { Turn::Now } else { Turn::Ticket(queue.next_ticket) };
                queue.next_ticket = queue.next_ticket.wrapping_add(1);
                return queue.has_writer().then(|| cast(queue));
            }
            if queue.readers > 0 || !queue.has_writer() {
                (turn, queue.readers) = (Turn::Now, queue.readers.checked_add(1)?);
            } else {
                turn = Turn::AfterWriter(queue.serving);
                queue.waiting_readers = queue.waiting_readers.checked_add(1)?;
            }
            Some(cast(queue))
        };
        self.queue.fetch_update(SeqCst, Relaxed, join).ok().map(|_| turn)
    }

    /// Once it has, the caller holds the lock.
    #[inline]
    pub(crate) fn has_come(&self, turn: Turn) -> bool {
        let queue = || cast::<u64, Queue>(self.queue.load(SeqCst));
        match turn {
            Turn::Now => true,
            Turn::Ticket(ticket) => {
                matches!(queue(), Queue { readers: 0, serving, .. } if serving == ticket)
            }
            Turn::AfterWriter(ticket) => queue().serving != ticket,
        }
    }

    /// Asks to be woken by the next release. The caller must then look at its turn once more.
    pub(crate) fn announce_sleep(&self, local_rank: usize) {
        self.sleepers.fetch_or(Sleepers::bit(local_rank), SeqCst);
    }

    /// The caller holds the lock, and must wake those whom this returns.
    #[inline]
    pub(crate) fn release(&self, exclusion: Exclusion) -> Sleepers {
        let mut lets_in = false;
        let leave = |word| {
            let mut queue: Queue = cast(word);
            if exclusion == Exclusion::Exclusive {
                queue.readers = std::mem::take(&mut queue.waiting_readers);
                queue.serving = queue.serving.wrapping_add(1);
                lets_in = queue.readers > 0 || queue.has_writer();
            } else {
                queue.readers -= 1;
                lets_in = queue.readers == 0 && queue.has_writer();
            }
            Some(cast(queue))
        };
        let _ = self.queue.fetch_update(SeqCst, Relaxed, leave);
        Sleepers(if lets_in { self.sleepers.swap(0, SeqCst) } else { 0 })
    }

    /// The caller holds the exclusive lock, and never gives it back or writes again.
    pub(crate) fn freeze(&self) {
        self.is_frozen.store(true, Release);
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.is_frozen.load(Acquire)
    }

    pub(crate) fn count_engagements(&self, more: i32) {
        self.engagements.fetch_add(more, SeqCst);
    }

    pub(crate) fn is_engaged(&self) -> bool {
        self.engagements.load(SeqCst) != 0
    }

    /// For `holder` to update its part.
    #[inline(always)]
    pub(crate) fn held_by(&self, holder: Holder) -> Updater<'_> {
        Updater { latch: &self.latch, holder }
    }
}

/// One rank's way to update one part.
#[derive(Clone, Copy)]
pub(crate) struct Updater<'c> {
    latch: &'c Latch,
    holder: Holder,
}

impl Updater<'_> {
    /// [`update`](Self::update) with no copies, if it is arithmetic on one run. Returns whether it was
    /// made. A window that `is_guarded` lets safe code race with it, and so needs the copies.
    #[allow(unsafe_code)]
    pub(crate) fn try_combine(
        self,
        runs: &[Span],
        change: Change,
        operands: &[u8],
        is_guarded: bool,
    ) -> bool {
        let (&[run], Effect::Combine(kernel), false) = (runs, change.effect, is_guarded) else {
            return false;
        };
        if run.bytes() <= POLLED_BYTES_MAX {
            return false;
        }
        self.latch.hold(self.holder);
        // SAFETY: the latch, on a long run of a C program's window.
        unsafe { run.combine(kernel, operands) };
        self.latch.release();
        true
    }

    /// Applies `change` to the whole elements in `runs`, at one stroke for all other updates.
    /// `scratch` and `old`, which gets their earlier values, are as long as the runs together.
    ///
    /// A latch rather than atomic instructions lets long updates use vectors, and serves elements
    /// of any size and alignment.
    #[inline(always)]
    pub(crate) fn update(
        self,
        runs: &[Span],
        change: Change,
        operands: &[u8],
        scratch: &mut [u8],
        old: Option<&mut [u8]>,
    ) {
        self.latch.hold(self.holder);
        if old.is_some() || !matches!(change.effect, Effect::Replace) {
            gather(runs, scratch);
        }
        if let Some(old) = old {
            copy_bytes(old, scratch);
        }
        match change.effect {
            Effect::Keep => {}
            Effect::Replace => scatter(runs, operands),
            Effect::Swap => {
                let (new, expected) = operands.split_at(scratch.len());
                if scratch == expected {
                    scatter(runs, new);
                }
            }
            Effect::Combine(kernel) => {
                kernel.apply(scratch, operands);
                scatter(runs, scratch);
            }
        }
        self.latch.release();
    }
}

#[cfg(test)]
mod tests {
    use super::Exclusion::{Exclusive, Shared};
    use super::*;

    fn control() -> Control {
        let (queue, sleepers, is_frozen, engagements) = Default::default();
        Control { queue, sleepers, is_frozen, engagements, latch: Latch(AtomicU64::new(0)) }
    }

    #[test]
    fn writers_and_groups_of_readers_take_turns() {
        let control = control();
        let ask = |exclusion| control.request(exclusion).unwrap();
        let come = |turns: [Turn; 4]| turns.map(|turn| control.has_come(turn));
        let (reader, first, late_reader, second) =
            (ask(Shared), ask(Exclusive), ask(Shared), ask(Exclusive));
        assert_eq!(come([reader, first, late_reader, second]), [true, false, true, false]);

        control.announce_sleep(3);
        assert!(control.release(Shared).is_empty());
        assert!(control.release(Shared).contains(3));
        let (one, other) = (ask(Shared), ask(Shared));
        assert_eq!(come([first, one, other, second]), [true, false, false, false]);

        control.release(Exclusive);
        assert_eq!(come([first, one, other, second]), [false, true, true, false]);
        control.release(Shared);
        control.release(Shared);
        assert!(control.has_come(second));
    }

    #[test]
    fn a_latch_is_taken_from_the_dead_and_not_from_the_living() {
        let (control, other) = (control(), Doorbell::new().unwrap());
        control.latch.hold(Holder(other.name()));
        std::thread::scope(|scope| {
            let taker = scope.spawn(|| control.latch.hold(Holder::ANONYMOUS));
            std::thread::sleep(std::time::Duration::from_millis(50));
            assert!(!taker.is_finished());
            drop(other);
        });
        assert_eq!(control.latch.0.into_inner(), Holder::ANONYMOUS.0);
    }

    #[test]
    fn a_full_queue_refuses_rather_than_wraps() {
        for exclusion in [Shared, Exclusive] {
            let control = control();
            let admitted = std::iter::from_fn(|| control.request(exclusion)).take(1 << 17).count();
            assert_eq!(admitted, usize::from(u16::MAX));
        }
    }
}
