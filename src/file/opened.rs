//! An open file underneath, and its collective calls other than reads and writes.
//!
//! Every collective call ends with the ranks agreeing on its outcome. While a file is being replaced,
//! each also begins with a *roll call*, which a rank that has given up answers in place of the call.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, cast_slice_mut};

use super::damaged;
use super::disk::{Disk, Rights};
use super::queue::Queue;
use super::transfer::Party;
use crate::p2p::Site;
use crate::p2p::round::{Kind, Round, Signature};
use crate::rma::Counter;
use crate::{Comm, Error, Result, collective};

/// The causes of this module's own making, by the codes under which they travel.
const KINDS: [ErrorKind; 7] = [
    ErrorKind::Other,
    ErrorKind::InvalidInput,
    ErrorKind::InvalidData,
    ErrorKind::UnexpectedEof,
    ErrorKind::NotFound,
    ErrorKind::PermissionDenied,
    ErrorKind::ResourceBusy,
];

/// Holds any path, and any error message that names some.
const TEXT_BYTES_MAX: usize = 64 << 10;

/// The ranks that have a file open, and what their messages call it.
pub(crate) struct Company {
    /// The file's own.
    pub(crate) comm: Comm,
    pub(crate) path: PathBuf,
    pub(super) has_roll_calls: bool,
    /// What the last roll call found. The ranks make no collective call after it.
    abandoned: OnceLock<Error>,
}

/// One collective call on a file.
#[derive(Clone, Copy)]
pub(crate) struct Call<'c> {
    pub(super) company: &'c Company,
    kind: Kind,
    site: Site,
}

impl Company {
    #[track_caller]
    pub(super) fn new(parent: &Comm, path: &Path) -> Result<Self> {
        parent.require_intra("opening a file")?;
        let comm = parent.dup()?;
        comm.set_name(&format!("the file {}", path.display()));
        Ok(Self { comm, path: path.to_owned(), has_roll_calls: false, abandoned: OnceLock::new() })
    }

    pub(crate) fn call(&self, kind: Kind, site: Site) -> Call<'_> {
        Call { company: self, kind, site }
    }

    /// Begins a collective call on the open file.
    pub(super) fn begin(&self, kind: Kind, site: Site) -> Result<Call<'_>> {
        if self.has_roll_calls {
            self.answer_roll_call(Ok(()), site)?;
        }
        Ok(self.call(kind, site))
    }

    /// Fails on every rank, now and from now on, if one gives a cause for giving up.
    pub(super) fn answer_roll_call(&self, answer: io::Result<()>, site: Site) -> Result<()> {
        if let Some(error) = self.abandoned.get() {
            return Err(error.clone());
        }
        let agreed = self.call(Kind::FileReplace, site).agree("replace", answer);
        agreed.inspect_err(|error| _ = self.abandoned.set(error.clone()))
    }

    fn failure(&self, action: &'static str, rank: usize, cause: io::Error) -> Error {
        Error::File { action, path: self.path.clone(), rank, cause: Arc::new(cause) }
    }

    /// Makes an error of what went wrong on this rank.
    pub(super) fn blame<T>(&self, action: &'static str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| self.failure(action, self.comm.rank(), cause))
    }

    /// Rank 0 has the file open as `first`, and the others open `path`.
    #[track_caller]
    pub(super) fn join(
        self,
        first: Option<Disk>,
        (path, rights): (&Path, Rights),
        site: Site,
    ) -> Result<Opened> {
        let open = || {
            Disk::open(path, rights.on_existing()).map_err(|error| match error.kind() {
                ErrorKind::NotFound if self.comm.rank() > 0 => {
                    let hint = "rank 0 has it: do all ranks name one file in a shared directory?";
                    io::Error::new(error.kind(), format!("{error}, though {hint}"))
                }
                _ => error,
            })
        };
        let call = self.call(Kind::FileOpen, site);
        let disk = call.agree("open", first.map_or_else(open, Ok))?;
        Ok(Opened {
            shared_pointer: Counter::new(&self.comm)?,
            company: Arc::new(self),
            disk,
            own_pointer: AtomicU64::new(0),
            queues: Default::default(),
            failed_write: OnceLock::new(),
        })
    }
}

impl Call<'_> {
    pub(super) fn step<T>(self, steps: impl AsyncFnOnce(Round<'_>) -> Result<T>) -> Result<T> {
        collective::blocking_at(
            &self.company.comm.context,
            self.site,
            Signature::plain(self.kind),
            steps,
        )
    }

    /// This rank's entry is `mine`, whatever came back.
    pub(super) fn allgather<T: Pod>(self, mine: T) -> Result<Vec<T>> {
        let mut all = vec![mine; self.company.comm.size()];
        self.allgather_bytes(cast_slice_mut(&mut all))?;
        all[self.company.comm.rank()] = mine;
        Ok(all)
    }

    fn allgather_bytes(self, all: &mut [u8]) -> Result<()> {
        self.step(async |round| collective::allgather(round, None, all).await)
    }

    /// Gives every rank the `text` of `root`, up to [`TEXT_BYTES_MAX`].
    pub(super) fn broadcast(self, root: usize, mut text: Vec<u8>) -> Result<Vec<u8>> {
        text.resize(self.allgather(text.len())?[root].min(TEXT_BYTES_MAX), 0);
        self.step(async |round| collective::broadcast(round, root, &mut text).await)?;
        Ok(text)
    }

    /// Fails on every rank unless all give the same `value`, which messages call `noun`.
    pub(crate) fn require_same(self, noun: &str, value: i64) -> Result<()> {
        let all = self.allgather(value)?;
        let Some(other) = all.iter().position(|&theirs| theirs != value) else { return Ok(()) };
        let [ours, theirs] =
            [value, all[other]].map(|value| format!("{} with {noun} {value}", self.kind.name()));
        Err(Error::Collective { rank: self.company.comm.rank(), ours, other, theirs })
    }

    /// Fails on every rank if it has on any, with the cause of the lowest of those.
    pub(super) fn agree<T>(self, action: &'static str, outcome: io::Result<T>) -> Result<T> {
        let code_of = |error: &io::Error| {
            let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
            error.raw_os_error().unwrap_or(-1 - kind as i32)
        };
        let codes = self.allgather(outcome.as_ref().err().map_or(0, code_of))?;
        let Some(rank) = codes.iter().position(|&code| code != 0) else {
            return self.company.blame(action, outcome);
        };
        let cause = match usize::try_from(-1 - codes[rank]) {
            Ok(kind) => {
                let text = outcome.err().map(|error| error.to_string()).unwrap_or_default();
                let text = self.broadcast(rank, text.into_bytes())?;
                io::Error::new(
                    *KINDS.get(kind).ok_or_else(damaged)?,
                    String::from_utf8_lossy(&text),
                )
            }
            Err(_) => io::Error::from_raw_os_error(codes[rank]),
        };
        Err(self.company.failure(action, rank, cause))
    }

    /// Has rank 0 `act` for all. It does not wait for the others before it does.
    pub(super) fn delegate<T>(
        self,
        action: &'static str,
        act: impl FnOnce() -> io::Result<T>,
    ) -> Result<Option<T>> {
        self.agree(action, (self.company.comm.rank() == 0).then(act).transpose())
    }
}

pub(crate) struct Opened {
    pub(crate) company: Arc<Company>,
    pub(super) disk: Disk,
    pub(crate) own_pointer: AtomicU64,
    pub(super) shared_pointer: Arc<Counter>,
    /// By [`Party`]. A rank's own transfers must not wait behind those that need other ranks.
    pub(super) queues: [Arc<Queue>; 2],
    /// The first write or sync that failed. A request may have been dropped, and the kernel tells
    /// only one sync of bytes that it has lost.
    failed_write: OnceLock<Error>,
}

impl Opened {
    /// `mode` stands for `rights`, and the ranks compare it.
    #[track_caller]
    pub(crate) fn open(parent: &Comm, path: &Path, rights: Rights, mode: i64) -> Result<Self> {
        let (company, site) = (Company::new(parent, path)?, std::panic::Location::caller());
        let call = company.call(Kind::FileOpen, site);
        call.require_same("mode", mode)?;
        let first = call.delegate("open", || Disk::open(path, rights))?;
        company.join(first, (path, rights), site)
    }

    /// Begins a collective call, once this rank's nonblocking ones are over.
    #[track_caller]
    pub(crate) fn settle(&self, kind: Kind) -> Result<Call<'_>> {
        let site = std::panic::Location::caller();
        self.await_queue(Party::Alone, site)?;
        self.await_queue(Party::Together, site)?;
        self.company.begin(kind, site)
    }

    pub(crate) fn size(&self) -> Result<u64> {
        self.company.blame("measure", self.disk.metadata().map(|metadata| metadata.len()))
    }

    #[track_caller]
    pub(crate) fn set_size(&self, bytes: u64) -> Result<()> {
        let call = self.settle(Kind::FileResize)?;
        call.require_same("size", bytes as i64)?;
        call.delegate("resize", || self.disk.set_len(bytes)).map(drop)
    }

    #[track_caller]
    pub(crate) fn allocate(&self, bytes: u64) -> Result<()> {
        let call = self.settle(Kind::FileResize)?;
        call.require_same("size", bytes as i64)?;
        call.delegate("make room in", || self.disk.allocate(bytes)).map(drop)
    }

    pub(crate) fn is_atomic(&self) -> bool {
        self.disk.is_atomic.load(Acquire)
    }

    #[track_caller]
    pub(crate) fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        self.settle(Kind::FileSetAtomic)?.require_same("flag", is_atomic.into())?;
        self.disk.is_atomic.store(is_atomic, Release);
        Ok(())
    }

    #[track_caller]
    pub(crate) fn sync(&self) -> Result<()> {
        self.remember_failure(self.settle(Kind::FileSync)?.agree("sync", self.disk.sync()))
    }

    pub(super) fn remember_failure(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|error| _ = self.failed_write.set(error.clone()))
    }

    /// Fails on every rank if a write or a sync has failed on any.
    pub(super) fn check_writes(&self, call: Call<'_>, action: &'static str) -> Result<()> {
        let earlier = |error| Err(io::Error::other(format!("an earlier call failed: {error}")));
        call.agree(action, self.failed_write.get().map_or(Ok(()), earlier))
    }

    /// Ends the ranks' use of it. Rank 0 then removes `doomed`.
    #[track_caller]
    pub(crate) fn close(&self, doomed: Option<&Path>) -> Result<()> {
        let call = self.settle(Kind::FileClose)?;
        let flushed = call.agree("close", self.disk.flush());
        if let Some(path) = doomed {
            call.delegate("delete", || std::fs::remove_file(path))?;
        }
        flushed
    }

    #[track_caller]
    pub(crate) fn shared_position(&self) -> Result<u64> {
        self.shared_pointer.fetch_add(0, std::panic::Location::caller())
    }

    /// Once all ranks are in the call, moves the shared pointer to where `target` puts it on rank 0.
    /// `target` is given the position so far. Gives what that was.
    #[track_caller]
    pub(crate) fn seek_shared(
        &self,
        (noun, argument): (&str, i64),
        target: impl FnOnce(u64) -> io::Result<u64>,
    ) -> Result<u64> {
        let call = self.settle(Kind::FileSeek)?;
        call.require_same(noun, argument)?;
        let is_keeper = self.company.comm.rank() == 0;
        let before = if is_keeper { self.shared_position()? } else { 0 };
        let after = is_keeper.then(|| target(before)).transpose();
        if let Ok(Some(after)) = after {
            self.shared_pointer.fetch_add(after.wrapping_sub(before), call.site)?;
        }
        match call.allgather([before, after.is_ok().into()])?[0] {
            [before, 1] => Ok(before),
            _ => call.agree("seek in", after).map(|_| before),
        }
    }
}
