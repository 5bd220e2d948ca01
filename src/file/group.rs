//! The ranks that have a file open, and how they agree on the outcome of a collective call.
//!
//! Every collective call ends with such an agreement. While a file is being replaced, each also begins
//! with an *abort check*, which a rank that has given up joins in place of the call.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, cast_slice_mut};

use super::damaged;
use crate::p2p::Site;
use crate::p2p::round::{Kind, Round, Signature};
use crate::{Comm, Error, Result, collective};

/// The kinds of error that have no errno, by the codes under which they travel.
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
pub(super) struct FileGroup {
    /// The file's own communicator.
    pub(super) comm: Comm,
    pub(super) path: PathBuf,
    pub(super) has_abort_checks: bool,
    /// Why a rank gave up. The ranks make no collective call after that.
    abandoned: OnceLock<Error>,
}

/// One collective call on a file.
#[derive(Clone, Copy)]
pub(super) struct Call<'c> {
    pub(super) group: &'c FileGroup,
    kind: Kind,
    pub(super) site: Site,
}

impl FileGroup {
    #[track_caller]
    pub(super) fn new(parent: &Comm, path: &Path) -> Result<Self> {
        parent.require_intra("opening a file")?;
        let comm = parent.dup()?;
        comm.set_name(&format!("the file {}", path.display()));
        Ok(Self {
            comm,
            path: path.to_owned(),
            has_abort_checks: false,
            abandoned: OnceLock::new(),
        })
    }

    pub(super) fn call(&self, kind: Kind, site: Site) -> Call<'_> {
        Call { group: self, kind, site }
    }

    /// Begins a collective call on the open file.
    pub(super) fn begin(&self, kind: Kind, site: Site) -> Result<Call<'_>> {
        if self.has_abort_checks {
            self.check_for_abort(Ok(()), site)?;
        }
        Ok(self.call(kind, site))
    }

    /// Fails on every rank, now and from now on, if one gives a cause for giving up.
    pub(super) fn check_for_abort(&self, answer: io::Result<()>, site: Site) -> Result<()> {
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
    pub(super) fn local_error<T>(&self, action: &'static str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| self.failure(action, self.comm.rank(), cause))
    }
}

impl Call<'_> {
    pub(super) fn step<T>(self, steps: impl AsyncFnOnce(Round<'_>) -> Result<T>) -> Result<T> {
        collective::blocking_at(
            &self.group.comm.context,
            self.site,
            Signature::plain(self.kind),
            steps,
        )
    }

    /// This rank's entry is `mine`, whatever came back.
    pub(super) fn allgather<T: Pod>(self, mine: T) -> Result<Vec<T>> {
        let mut all = vec![mine; self.group.comm.size()];
        self.allgather_bytes(cast_slice_mut(&mut all))?;
        all[self.group.comm.rank()] = mine;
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
    pub(super) fn require_same(self, noun: &str, value: i64) -> Result<()> {
        let all = self.allgather(value)?;
        let Some(other) = all.iter().position(|&theirs| theirs != value) else { return Ok(()) };
        let [ours, theirs] =
            [value, all[other]].map(|value| format!("{} with {noun} {value}", self.kind.name()));
        Err(Error::disagreement(self.group.comm.rank(), ours, other, theirs).at(self.site))
    }

    /// Fails on every rank if it has on any, with the cause of the lowest of those.
    pub(super) fn agree<T>(self, action: &'static str, outcome: io::Result<T>) -> Result<T> {
        let code_of = |error: &io::Error| {
            let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
            error.raw_os_error().unwrap_or(-1 - kind as i32)
        };
        let codes = self.allgather(outcome.as_ref().err().map_or(0, code_of))?;
        let Some(rank) = codes.iter().position(|&code| code != 0) else {
            return self.group.local_error(action, outcome);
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
        Err(self.group.failure(action, rank, cause))
    }

    /// Has rank 0 `act` for all. It does not wait for the others before it does.
    pub(super) fn on_root<T>(
        self,
        action: &'static str,
        act: impl FnOnce() -> io::Result<T>,
    ) -> Result<Option<T>> {
        self.agree(action, (self.group.comm.rank() == 0).then(act).transpose())
    }
}
