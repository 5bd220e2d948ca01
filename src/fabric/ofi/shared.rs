//! The state that the engine, its exposed regions and the driver share, behind one lock.
//!
//! The lock is never held while the engine has a packet, since that may expose or close a region.
#![allow(unsafe_code)]

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::links::{Links, Notice};
use super::regions::Regions;
use crate::fabric::{Offload, Peer, Rdma, RemoteKey, Target};
use crate::locked::MutexExt;
use crate::sys::limits::locked_bytes_max;
use crate::sys::ofi::{Atomic, Endpoint, Motion};
use crate::sys::poll::Event;

/// rxm pins about half of this for itself, but only once packets flow, when a refusal would be a hang.
pub(super) const LOCKED_BYTES_MIN: usize = 64 << 20;

/// Keeps a job's endpoints open, though never called again, until the last in this process has halted.
/// The shm provider would otherwise unmap memory that the other ranks of a `local` job still use.
pub(super) struct Retirement(Mutex<Vec<Endpoint>>);

impl Retirement {
    pub(super) fn of_job(token: u64) -> Arc<Self> {
        static BY_JOB: Mutex<Vec<(u64, Weak<Retirement>)>> = Mutex::new(Vec::new());
        let mut jobs = BY_JOB.locked();
        jobs.retain(|(_, retirement)| retirement.strong_count() > 0);
        let known = jobs.iter().filter(|(job, _)| *job == token).find_map(|(_, it)| it.upgrade());
        known.unwrap_or_else(|| {
            let new = Arc::new(Self(Mutex::default()));
            jobs.push((token, Arc::downgrade(&new)));
            new
        })
    }
}

fn key_of(id: u64) -> RemoteKey {
    RemoteKey::decode(id).expect("regions count from 1")
}

pub(super) struct State {
    pub(super) links: Links,
    pub(super) regions: Regions,
    notices: Vec<Notice>,
    retirement: Option<Arc<Retirement>>,
    /// The engine has polled since the driver last looked.
    pub(super) was_polled: bool,
    /// The engine sleeps on [`Shared::news`].
    pub(super) is_parked: bool,
    /// [`Shared::news`] is set.
    has_signalled: bool,
    /// The driver sleeps for longer than a backlog should wait.
    pub(super) driver_rests: bool,
}

impl State {
    /// Lets the provider move, and returns whether anything did.
    #[inline]
    pub(super) fn progress(&mut self) -> bool {
        let outcome = self.links.progress(&mut self.notices).and_then(|moved| {
            self.notices.drain(..).for_each(|notice| self.regions.hear(&mut self.links, notice));
            self.regions.advance(&mut self.links).map(|()| moved)
        });
        outcome.unwrap_or_else(|cause| {
            self.halt(&cause);
            true
        })
    }

    /// The same, for a caller that is not the engine's poll.
    pub(super) fn progress_aside(&mut self) -> bool {
        let first = self.links.arrivals.len();
        let moved = self.progress();
        self.links.copy_arrivals(first);
        moved
    }

    /// # Safety
    /// As for [`Regions::open_transfer`].
    unsafe fn start(
        &mut self,
        to: ((Peer, Target), Option<u64>),
        motion: Motion,
        memory: *mut [u8],
    ) -> RemoteKey {
        // SAFETY: the caller's promise.
        let id = unsafe { self.regions.open_transfer(&mut self.links, to, motion, memory) };
        self.regions.advance(&mut self.links).unwrap_or_else(|cause| self.halt(&cause));
        key_of(id)
    }

    /// Loses every peer. From then on the provider touches none of the program's memory.
    #[cold]
    pub(super) fn halt(&mut self, cause: &io::Error) {
        let endpoint = self.links.halt(cause);
        match self.retirement.take() {
            Some(retired) => retired.0.locked().extend(endpoint),
            None => drop(endpoint),
        }
        self.notices.clear();
        self.regions.clear();
    }

    pub(super) fn has_news(&self) -> bool {
        self.links.has_news() || !self.regions.ended.is_empty()
    }

    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        self.links.has_backlog() || self.regions.has_backlog
    }
}

pub(super) struct Shared {
    state: Mutex<State>,
    /// The engine's descriptor.
    pub(super) news: Event,
    pub(super) driver_call: Notify,
    /// How long a peer may leave the provider without an answer.
    pub(super) timeout: Duration,
    pub(super) offload: Offload,
}

impl Shared {
    pub(super) fn new(
        links: Links,
        retirement: Option<Arc<Retirement>>,
        (timeout, offload): (Duration, Offload),
    ) -> io::Result<Self> {
        let state = State {
            links,
            regions: Regions::default(),
            notices: Vec::new(),
            retirement,
            was_polled: false,
            is_parked: false,
            has_signalled: false,
            driver_rests: false,
        };
        Ok(Self {
            state: state.into(),
            news: Event::new()?,
            driver_call: Notify::new(),
            timeout,
            offload,
        })
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.locked()
    }

    pub(super) fn try_lock(&self) -> Option<MutexGuard<'_, State>> {
        match self.state.try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::Poisoned(state)) => Some(state.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Wakes an engine that sleeps, if there is news for it.
    #[inline]
    pub(super) fn signal(&self, state: &mut State) {
        if state.is_parked && !state.has_signalled && state.has_news() {
            state.has_signalled = true;
            self.news.set();
        }
    }

    pub(super) fn unpark(&self) {
        let mut state = self.lock();
        state.is_parked = false;
        if std::mem::take(&mut state.has_signalled) {
            self.news.clear();
        }
    }

    /// Runs `work`, and then wakes whoever has to know of what it did.
    #[inline]
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let outcome = work(&mut state);
        self.signal(&mut state);
        if state.has_backlog() && std::mem::take(&mut state.driver_rests) {
            drop(state);
            self.driver_call.notify_one();
        }
        outcome
    }
}

impl Rdma for Shared {
    fn reaches(&self, peer: Peer) -> bool {
        self.lock().links.carries_packets_for(peer)
    }

    fn offload(&self, peer: Peer) -> Offload {
        self.lock().links.address_of(peer).map_or(Offload::Nothing, |_| self.offload)
    }

    fn has_atomic(&self, atomic: Atomic) -> bool {
        let mut state = self.lock();
        state
            .links
            .endpoint()
            .is_some_and(|it| it.chunk_bytes_max(Motion::Atomic(atomic), true) > 0)
    }

    unsafe fn publish(&self, memory: *mut [u8]) -> Option<(RemoteKey, Target)> {
        let mut state = self.lock();
        let State { regions, links, .. } = &mut *state;
        // SAFETY: the caller's promise, and `close` keeps the rule of regions.
        let (id, target) = unsafe { regions.open_window(links, memory) }?;
        // A window must not take the locked memory that the provider will need for itself.
        let leaves_enough = locked_bytes_max().is_none()
            || links.endpoint().is_some_and(|endpoint| endpoint.can_pin(LOCKED_BYTES_MIN / 2));
        drop(state);
        if !leaves_enough {
            self.close(key_of(id));
        }
        leaves_enough.then(|| (key_of(id), target))
    }

    unsafe fn access(&self, to: (Peer, Target), motion: Motion, memory: *mut [u8]) -> RemoteKey {
        // SAFETY: likewise.
        self.with(|state| unsafe { state.start((to, None), motion, memory) })
    }

    unsafe fn expose(&self, peer: Peer, memory: *mut [u8]) -> Option<(RemoteKey, Target)> {
        let State { regions, links, .. } = &mut *self.lock();
        // SAFETY: the caller's promise, and `close` keeps the rule of regions.
        let (id, target) = unsafe { regions.open_sink(links, peer, memory) }?;
        Some((key_of(id), target))
    }

    fn seal(&self, key: RemoteKey) {
        self.lock().regions.seal(key.0.get());
    }

    unsafe fn write(
        &self,
        (peer, key, target): (Peer, RemoteKey, Target),
        memory: *const [u8],
    ) -> Option<RemoteKey> {
        self.with(|state| {
            let (to, sink) = ((peer, target), key.0.get());
            // SAFETY: likewise, and nothing comes back.
            (!state.regions.take_closing(peer, sink)).then(|| unsafe {
                state.start((to, Some(sink)), Motion::Stream, memory.cast_mut())
            })
        })
    }

    fn take_ended(&self) -> Option<(RemoteKey, usize)> {
        let State { regions, links, .. } = &mut *self.lock();
        // The engine must hear of a loss first, or a flush could take a failed write for done.
        let (id, bytes) = regions.ended.pop_front_if(|_| links.losses.is_empty())?;
        Some((key_of(id), bytes))
    }

    fn close(&self, key: RemoteKey) {
        let mut began = None;
        let mut is_closed = |state: &mut State| {
            let outcome = match state.regions.try_close(&mut state.links, key.0.get()) {
                Ok(false) if began.get_or_insert_with(Instant::now).elapsed() > self.timeout => {
                    Err(io::Error::other("a transfer over ofi could not be called off in time"))
                }
                outcome => outcome,
            };
            // The peer may be in this very loop, and waiting for this rank's answer.
            if let Ok(false) = outcome {
                state.progress_aside();
            }
            outcome.inspect_err(|cause| state.halt(cause)).unwrap_or(true)
        };
        while !self.with(&mut is_closed) {
            std::thread::yield_now();
        }
    }
}
