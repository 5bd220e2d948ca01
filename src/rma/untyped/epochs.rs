//! Which calls a C program's open epochs allow.

use std::panic::Location;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, fence};

use super::Window;
use crate::engine::Exclusion;
use crate::locked::MutexExt;
use crate::p2p::round::Kind;
use crate::rma::remote::Thoroughness;
use crate::rma::targets::{TargetState, TargetStates};
use crate::{Error, Group, Result};

/// The values of [`Epochs::access`] that are no count of locks.
const IDLE: isize = 0;
const FENCE: isize = -1;
const START: isize = -2;
const LOCK_ALL: isize = -3;

pub(super) struct Epochs {
    pub(super) targets: TargetStates,
    /// How many single locks are held, or which other epoch is open.
    access: AtomicIsize,
    /// A fence opens an epoch only if an access follows it.
    is_fenced: AtomicBool,
    started: Mutex<Vec<usize>>,
    posted: Mutex<Option<Vec<usize>>>,
}

#[cold]
fn refuse<T>(cause: &str) -> Result<T> {
    Err(Error::Epoch(cause.into()))
}

#[cold]
fn still_open<T>(access: isize) -> Result<T> {
    refuse(match access {
        FENCE => "the accesses since the last MPI_Win_fence need another one first",
        START => "an epoch from MPI_Win_start is open: call MPI_Win_complete first",
        LOCK_ALL => "an epoch from MPI_Win_lock_all is open: call MPI_Win_unlock_all first",
        _ => "this rank holds a lock on the window: call MPI_Win_unlock first",
    })
}

impl Epochs {
    pub(super) fn new(size: usize) -> Self {
        Self {
            targets: TargetStates::new(std::iter::repeat_n(TargetState::Closed, size)),
            access: AtomicIsize::new(IDLE),
            is_fenced: AtomicBool::new(false),
            started: Mutex::default(),
            posted: Mutex::default(),
        }
    }

    fn open(&self, epoch: isize) -> Result<()> {
        self.access.compare_exchange(IDLE, epoch, AcqRel, Acquire).map(drop).or_else(still_open)
    }

    fn close(&self, epoch: isize, opener: &str) -> Result<()> {
        match self.access.compare_exchange(epoch, IDLE, AcqRel, Acquire) {
            Ok(_) => Ok(()),
            Err(_) => refuse(&format!("no epoch from {opener} is open")),
        }
    }

    /// Whether the open epoch is one of locks.
    #[inline]
    pub(super) fn is_passive(&self) -> bool {
        matches!(self.access.load(Acquire), LOCK_ALL | 1..)
    }

    fn require_no_post(&self) -> Result<()> {
        match *self.posted.locked() {
            Some(_) => refuse("an epoch from MPI_Win_post is open: call MPI_Win_wait first"),
            None => Ok(()),
        }
    }
}

impl Window {
    /// Comes before an access to a target that is not ready.
    #[track_caller]
    #[cold]
    pub(super) fn prepare(&self, rank: usize) -> Result<()> {
        let Epochs { targets, access, is_fenced, .. } = &self.epochs;
        self.raw.member(rank)?;
        let opens_fence =
            || matches!(access.compare_exchange(IDLE, FENCE, AcqRel, Acquire), Ok(_) | Err(FENCE));
        if is_fenced.load(Relaxed) && opens_fence() {
            targets.set(rank, TargetState::Open);
        }
        targets.prepare(&self.raw, rank, Location::caller())
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let all = self.raw.comm.group();
        let outsider = || Error::Argument("the group has a rank that the window has not".into());
        (0..group.size()).map(|rank| group.translate(rank, &all)?.ok_or_else(outsider)).collect()
    }

    /// `MPI_Win_fence`.
    #[track_caller]
    pub fn fence(&self, is_last: bool) -> Result<()> {
        let site = Location::caller();
        self.epochs.require_no_post()?;
        let flushed = match self.epochs.access.load(Acquire) {
            IDLE => Ok(()),
            FENCE => {
                self.epochs.targets.close_all(&self.raw, site)?;
                self.epochs.access.store(IDLE, Release);
                self.raw.flush(None, Thoroughness::Target, ("fence", site))
            }
            other => return still_open(other),
        };
        self.epochs.is_fenced.store(!is_last, Relaxed);
        self.raw.barrier(Kind::Fence).and(flushed)
    }

    /// `MPI_Win_lock`. `None` takes no lock, since the program says that nobody else holds one.
    #[track_caller]
    #[inline]
    pub fn lock(&self, rank: usize, exclusion: Option<Exclusion>) -> Result<()> {
        let Epochs { targets, access, .. } = &self.epochs;
        self.raw.member(rank)?;
        if targets.is_in_epoch(rank) && access.load(Acquire) > IDLE {
            return refuse(&format!("this rank holds the lock on rank {rank} already"));
        }
        let one_more = |locks| (locks >= IDLE).then_some(locks + 1);
        access.fetch_update(AcqRel, Acquire, one_more).or_else(still_open)?;
        let site = Location::caller();
        let locked = exclusion.map(|kind| self.raw.lock(rank, kind, site));
        locked.transpose().inspect_err(|_| _ = access.fetch_sub(1, AcqRel))?;
        let state = match exclusion {
            None => TargetState::Open,
            Some(Exclusion::Shared) => TargetState::Shared,
            Some(Exclusion::Exclusive) => TargetState::Exclusive,
        };
        targets.set(rank, state);
        Ok(())
    }

    /// `MPI_Win_unlock`.
    #[track_caller]
    #[inline]
    pub fn unlock(&self, rank: usize) -> Result<()> {
        let (Epochs { targets, access, .. }, site) = (&self.epochs, Location::caller());
        self.raw.member(rank)?;
        if !targets.is_in_epoch(rank) || access.load(Acquire) <= IDLE {
            return refuse(&format!("this rank holds no lock from MPI_Win_lock on rank {rank}"));
        }
        let unlocked = targets.close(&self.raw, rank, site);
        access.fetch_sub(1, AcqRel);
        unlocked.and(self.raw.flush(Some(rank), Thoroughness::Target, ("unlock", site)))
    }

    /// `MPI_Win_lock_all`. Only the parts that the program could load from are locked at once.
    #[track_caller]
    pub fn lock_all(&self, needs_locks: bool) -> Result<()> {
        let targets = &self.epochs.targets;
        self.epochs.open(LOCK_ALL)?;
        for (rank, member) in self.raw.members.iter().enumerate() {
            targets.set(rank, if needs_locks { TargetState::LockDue } else { TargetState::Open });
            if member.local_rank.is_some() {
                targets.prepare(&self.raw, rank, Location::caller())?;
            }
        }
        Ok(())
    }

    /// `MPI_Win_unlock_all`.
    #[track_caller]
    pub fn unlock_all(&self) -> Result<()> {
        let site = Location::caller();
        self.epochs.close(LOCK_ALL, "MPI_Win_lock_all")?;
        let unlocked = self.epochs.targets.close_all(&self.raw, site);
        unlocked.and(self.raw.flush(None, Thoroughness::Target, ("unlock", site)))
    }

    /// `MPI_Win_flush` and its `_local` and `_all` forms.
    #[track_caller]
    #[inline(always)]
    pub fn flush(&self, rank: Option<usize>, thoroughness: Thoroughness) -> Result<()> {
        let is_open = match rank {
            Some(rank) => self.epochs.targets.is_in_epoch(rank),
            None => self.epochs.access.load(Acquire) != IDLE,
        };
        if !is_open {
            rank.map(|rank| self.raw.member(rank)).transpose()?;
            return refuse("a flush needs an epoch from MPI_Win_lock or MPI_Win_lock_all");
        }
        self.raw.flush(rank, thoroughness, ("flush", Location::caller()))
    }

    /// `MPI_Win_sync`.
    #[inline]
    pub fn sync(&self) {
        fence(SeqCst);
        let _ = self.raw.pause();
    }

    /// `MPI_Win_post`.
    pub fn post(&self, origins: &Group) -> Result<()> {
        self.epochs.require_no_post()?;
        let origins = self.ranks_of(origins)?;
        self.raw.post(&origins);
        *self.epochs.posted.locked() = Some(origins);
        Ok(())
    }

    /// `MPI_Win_start`.
    #[track_caller]
    pub fn start(&self, targets: &Group) -> Result<()> {
        let targets = self.ranks_of(targets)?;
        self.epochs.open(START)?;
        self.raw.start(&targets, Location::caller())?;
        targets.iter().for_each(|&rank| self.epochs.targets.set(rank, TargetState::Open));
        *self.epochs.started.locked() = targets;
        Ok(())
    }

    /// `MPI_Win_complete`.
    #[track_caller]
    pub fn complete(&self) -> Result<()> {
        self.epochs.close(START, "MPI_Win_start")?;
        let targets = std::mem::take(&mut *self.epochs.started.locked());
        targets.iter().for_each(|&rank| self.epochs.targets.set(rank, TargetState::Closed));
        self.raw.complete(&targets, Location::caller())
    }

    fn take_origins(&self) -> Result<Vec<usize>> {
        let origins = self.epochs.posted.locked().take();
        origins.map_or_else(|| refuse("no epoch from MPI_Win_post is open"), Ok)
    }

    /// `MPI_Win_wait`.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        self.raw.wait(&self.take_origins()?, Location::caller())
    }

    /// `MPI_Win_test`.
    pub fn test(&self) -> Result<bool> {
        let origins = self.take_origins()?;
        let is_over = self.raw.test(&origins)?;
        *self.epochs.posted.locked() = (!is_over).then_some(origins);
        Ok(is_over)
    }

    /// Fails unless [`free`](Self::free) may follow.
    pub fn require_no_epoch(&self) -> Result<()> {
        self.epochs.require_no_post()?;
        match self.epochs.access.load(Acquire) {
            IDLE => Ok(()),
            other => still_open(other),
        }
    }

    /// A collective call, after which no rank touches this one's part.
    #[track_caller]
    pub fn free(&self) -> Result<()> {
        self.raw.free()
    }
}
