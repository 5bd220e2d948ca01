//! An open file underneath, and its collective calls other than reads and writes.

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use super::disk::{AccessMode, Disk};
use super::group::{Call, FileGroup};
use super::queue::{Coordination, Queue};
use crate::engine::Wait;
use crate::error::panic_message;
use crate::p2p::Site;
use crate::p2p::round::Kind;
use crate::rma::Counter;
use crate::{Comm, Error, Request, Result, collective};

pub(super) struct Opened {
    pub(super) group: Arc<FileGroup>,
    pub(super) disk: Disk,
    pub(super) own_pointer: AtomicU64,
    pub(super) shared_pointer: Arc<Counter>,
    /// By [`Coordination`]. A rank's own transfers must not wait behind those that need other ranks.
    pub(super) queues: [Arc<Queue>; 2],
    /// The first write or sync that failed. A request may have been dropped, and the kernel tells
    /// only one sync of bytes that it has lost.
    failed_write: OnceLock<Error>,
}

impl Opened {
    /// `mode` stands for `access_mode`, and the ranks compare it.
    #[track_caller]
    pub(super) fn open(
        parent: &Comm,
        path: &Path,
        access_mode: AccessMode,
        mode: i64,
    ) -> Result<Self> {
        let (group, site) = (FileGroup::new(parent, path)?, std::panic::Location::caller());
        let call = group.call(Kind::FileOpen, site);
        call.require_same("mode", mode)?;
        let first = call.on_root("open", || Disk::open(path, access_mode))?;
        Self::join(group, first, (path, access_mode), site)
    }

    /// Rank 0 has the file open as `first`, and the others open `path`.
    #[track_caller]
    pub(super) fn join(
        group: FileGroup,
        first: Option<Disk>,
        (path, access_mode): (&Path, AccessMode),
        site: Site,
    ) -> Result<Self> {
        let open = || {
            Disk::open(path, access_mode.on_existing()).map_err(|error| match error.kind() {
                ErrorKind::NotFound if group.comm.rank() > 0 => {
                    let hint = "rank 0 has it: do all ranks name one file in a shared directory?";
                    io::Error::new(error.kind(), format!("{error}, though {hint}"))
                }
                _ => error,
            })
        };
        let call = group.call(Kind::FileOpen, site);
        let disk = call.agree("open", first.map_or_else(open, Ok))?;
        Ok(Self {
            shared_pointer: Counter::new(&group.comm)?,
            group: Arc::new(group),
            disk,
            own_pointer: AtomicU64::new(0),
            queues: Default::default(),
            failed_write: OnceLock::new(),
        })
    }

    /// Begins a collective call, once this rank's nonblocking ones are over.
    #[track_caller]
    pub(super) fn begin_collective(&self, kind: Kind) -> Result<Call<'_>> {
        let site = std::panic::Location::caller();
        self.await_queue(Coordination::Independent, site)?;
        self.await_queue(Coordination::Collective, site)?;
        self.group.begin(kind, site)
    }

    pub(super) fn size(&self) -> Result<u64> {
        self.group.local_error("measure", self.disk.metadata().map(|metadata| metadata.len()))
    }

    #[track_caller]
    pub(super) fn set_size(&self, bytes: u64) -> Result<()> {
        let call = self.begin_collective(Kind::FileResize)?;
        call.require_same("size", bytes as i64)?;
        call.on_root("resize", || self.disk.set_len(bytes)).map(drop)
    }

    #[track_caller]
    pub(super) fn allocate(&self, bytes: u64) -> Result<()> {
        let call = self.begin_collective(Kind::FileResize)?;
        call.require_same("size", bytes as i64)?;
        call.on_root("make room in", || self.disk.allocate(bytes)).map(drop)
    }

    pub(super) fn is_atomic(&self) -> bool {
        self.disk.is_atomic.load(Acquire)
    }

    #[track_caller]
    pub(super) fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        self.begin_collective(Kind::FileSetAtomic)?.require_same("flag", is_atomic.into())?;
        self.disk.is_atomic.store(is_atomic, Release);
        Ok(())
    }

    #[track_caller]
    pub(super) fn sync(&self) -> Result<()> {
        self.remember_failure(
            self.begin_collective(Kind::FileSync)?.agree("sync", self.disk.sync()),
        )
    }

    pub(super) fn remember_failure(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|error| _ = self.failed_write.set(error.clone()))
    }

    /// Fails on every rank if a write or a sync has failed on any.
    pub(super) fn check_writes(&self, call: Call<'_>, action: &'static str) -> Result<()> {
        let earlier = |error| Err(io::Error::other(format!("an earlier call failed: {error}")));
        call.agree(action, self.failed_write.get().map_or(Ok(()), earlier))
    }

    /// Ends the ranks' use of it. Rank 0 then removes `doomed`. It fails if any write or sync has.
    #[track_caller]
    pub(super) fn close(&self, doomed: Option<&Path>) -> Result<()> {
        let call = self.begin_collective(Kind::FileClose)?;
        let flushed = call.agree("close", self.disk.flush());
        if let Some(path) = doomed {
            call.on_root("delete", || std::fs::remove_file(path))?;
        }
        flushed?;
        self.check_writes(self.begin_collective(Kind::FileClose)?, "close")
    }

    #[track_caller]
    pub(super) fn shared_position(&self) -> Result<u64> {
        self.shared_pointer.fetch_add(0, std::panic::Location::caller())
    }

    /// Once all ranks are in the call, moves the shared pointer to where `target` puts it on rank 0.
    /// `target` is given the position so far. Gives what that was.
    #[track_caller]
    pub(super) fn seek_shared(
        &self,
        (noun, argument): (&str, i64),
        target: impl FnOnce(u64) -> io::Result<u64>,
    ) -> Result<u64> {
        let call = self.begin_collective(Kind::FileSeek)?;
        call.require_same(noun, argument)?;
        let is_root = self.group.comm.rank() == 0;
        let before = if is_root { self.shared_position()? } else { 0 };
        let after = is_root.then(|| target(before)).transpose();
        if let Ok(Some(after)) = after {
            self.shared_pointer.fetch_add(after.wrapping_sub(before), call.site)?;
        }
        match call.allgather([before, after.is_ok().into()])?[0] {
            [before, 1] => Ok(before),
            _ => call.agree("seek in", after).map(|_| before),
        }
    }
}

/// Nonblocking calls.
impl Opened {
    /// Has `work` done after the earlier calls of its `coordination`.
    pub(super) fn start<T: Send + 'static>(
        self: &Arc<Self>,
        coordination: Coordination,
        site: Site,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Request<T> {
        let file = self.clone();
        self.enqueue(coordination, site, move || work(&file))
    }

    /// As [`start`](Self::start), but `work` does not keep the file open.
    pub(super) fn enqueue<T: Send + 'static>(
        &self,
        coordination: Coordination,
        site: Site,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Request<T> {
        let (request, promise) = collective::elsewhere(&self.group.comm.context, site);
        self.queues[coordination as usize].push(Box::new(move |count_as_done| {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            // First, since completing the request is what wakes a thread in `await_queue`.
            count_as_done();
            promise(outcome.unwrap_or_else(|panic| Err(panicked(&*panic))));
        }));
        request
    }

    /// Waits until the nonblocking calls of `coordination` are over.
    pub(super) fn await_queue(&self, coordination: Coordination, site: Site) -> Result<()> {
        let queue = &self.queues[coordination as usize];
        if queue.is_idle() {
            return Ok(());
        }
        let describe = || Wait::vague("a call on a file").at(site);
        let mut engine = self.group.comm.context.runtime().enter();
        engine.wait_for(describe, |_| queue.is_idle().then_some(()))
    }
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> Error {
    Error::other(format!("a call on a file panicked: {}", panic_message(panic)))
}
