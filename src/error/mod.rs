//! The one error type.

mod convert;
mod site;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use self::site::At;
pub use self::site::name_sites_with;
pub(crate) use self::site::{Site, function_at};

/// The result of anything in rmpi that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with both sides' values where there are two. The text of an error about a type, a
/// length or a collective ends with the caller's file and line. `{:?}` prints that text too.
///
/// A rank's own failures fit too, so that `?` works in the closure given to [`run`](crate::run):
/// I/O errors, strings, boxed errors and `anyhow`'s convert, and [`Error::other`] takes the rest.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A rank that the communicator does not have.
    #[error("rank {rank} is out of range: the communicator has {size} ranks{}", At(*site))]
    #[non_exhaustive]
    Rank {
        /// The rank that was named.
        rank: usize,
        /// How many ranks there are.
        size: usize,
        /// Where the program made the call, if that is known.
        site: Option<&'static Location<'static>>,
    },

    /// A message is longer than the buffer that it matched. The message is consumed and the buffer
    /// is untouched.
    #[error(
        "rank {from} sent {sent_bytes} bytes with tag {tag}, but the buffer holds only {buffer_bytes}{}",
        At(*site)
    )]
    #[non_exhaustive]
    Truncated {
        /// The sender's rank.
        from: usize,
        /// The message's tag.
        tag: u32,
        /// The message's length.
        sent_bytes: usize,
        /// The buffer's length.
        buffer_bytes: usize,
        /// Where the program made the call, if that is known.
        site: Option<&'static Location<'static>>,
    },

    /// A message holds another type than the buffer that it matched. The message is consumed and
    /// the buffer is untouched.
    #[error("rank {from} sent {sent} with tag {tag}, but the receive expects {expected}{}", At(*site))]
    #[non_exhaustive]
    ElementType {
        /// The sender's rank.
        from: usize,
        /// The message's tag.
        tag: u32,
        /// What was sent.
        sent: String,
        /// What the buffer holds.
        expected: String,
        /// Where the program made the call, if that is known.
        site: Option<&'static Location<'static>>,
    },

    /// Bytes arrived that are no value of the receiver's type, such as a `bool` of 2.
    #[error("received data is not valid: {0}")]
    InvalidData(String),

    /// Two ranks are in different collective calls, or in one call with different arguments.
    #[error(
        "ranks disagree on a collective call: rank {rank} is in {ours}, but rank {other} is in {theirs}{}",
        site.map_or(String::new(), |site| format!("; rank {rank} called it at {}:{}", site.file(), site.line()))
    )]
    #[non_exhaustive]
    Collective {
        /// This rank.
        rank: usize,
        /// Its call.
        ours: String,
        /// The rank that it heard from.
        other: usize,
        /// That rank's call.
        theirs: String,
        /// Where the program made the call, if that is known.
        site: Option<&'static Location<'static>>,
    },

    /// An access lies outside its target's part of a window. Nothing was written.
    #[error("{message}")]
    #[non_exhaustive]
    OutOfBounds {
        /// The target's rank.
        target: usize,
        /// What was accessed, and what there is.
        message: String,
    },

    /// An access to a window, or the end of an epoch, does not fit the epochs that are open.
    #[error("{0}")]
    Epoch(String),

    /// A call on a [`File`](crate::File) failed. All ranks of a collective call get the same.
    #[error("rank {rank} cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The lowest rank on which it failed.
        rank: usize,
        /// What that rank was doing, such as `write`. It is wording for people, which may change.
        action: &'static str,
        /// The file, as this rank named it.
        path: std::path::PathBuf,
        /// Its kind tells a full disk from a missing or a short file.
        cause: Arc<std::io::Error>,
    },

    /// An argument makes no sense.
    #[error("{0}")]
    Argument(String),

    /// A message needs more memory than the rank can get.
    #[error(
        "out of memory for a message of {bytes} bytes; raise the memory limit (ulimit -v, or the job's)"
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The message's length.
        bytes: usize,
    },

    /// The connection to another process broke, or never came about; or, in a job that
    /// [survives](crate::Comm::repair), that process has died.
    #[error("lost contact with {peer}: {cause}")]
    #[non_exhaustive]
    PeerLost {
        /// Its rank in its own job's world.
        rank: usize,
        /// Which process, in words: with its host, and its job if that is another.
        peer: String,
        /// What the fabric reported.
        cause: String,
    },

    /// A rank has [revoked](crate::Comm::revoke) the communicator.
    #[error("the communicator has been revoked")]
    Revoked,

    /// A rank of a [`local`](crate::local) job failed, which ends the job.
    #[error("rank {rank} {cause}")]
    #[non_exhaustive]
    RankFailed {
        /// The first rank that failed.
        rank: usize,
        /// How: its panic, error or abort.
        cause: String,
    },

    /// Two groups could not be joined, by a spawn, a port or `intercomm`. All their ranks get the
    /// cause.
    #[error("{0}")]
    Connect(String),

    /// A [`local`](crate::local) job has deadlocked. The text says who waits for whom.
    #[error("{0}")]
    Deadlock(String),

    /// A wait ran out of time. What it waited for goes on, and can be waited for again.
    #[error("{0}")]
    Timeout(String),

    /// The rank could not join its job.
    #[error("cannot start: {0}")]
    Start(String),

    /// A communicator or request was used after its rank had finished.
    #[error("this rank has finished, and can communicate no more")]
    Finished,

    /// The program's own error.
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps an error or a message of the program's own.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into().into())
    }

    /// Whether it comes of another rank's death or of a revocation, which a [repair](crate::Comm::repair)
    /// can mend.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::PeerLost { .. } | Self::Revoked)
    }

    /// An [`Argument`](Self::Argument) of the caller's.
    #[cold]
    #[track_caller]
    pub(crate) fn argument(complaint: impl fmt::Display) -> Self {
        Self::Argument(complaint.to_string()).at(Location::caller())
    }

    #[cold]
    pub(crate) fn no_such_rank(rank: usize, size: usize) -> Self {
        Self::Rank { rank, size, site: None }
    }

    #[cold]
    pub(crate) fn disagreement(rank: usize, ours: String, other: usize, theirs: String) -> Self {
        Self::Collective { rank, ours, other, theirs, site: None }
    }

    /// The same error, naming the call at `place` if it is about a call's arguments or data. A C
    /// caller has no place to name.
    #[cold]
    pub(crate) fn at(mut self, place: Site) -> Self {
        match &mut self {
            _ if function_at(place).is_some() => {}
            Self::Rank { site, .. }
            | Self::Truncated { site, .. }
            | Self::ElementType { site, .. }
            | Self::Collective { site, .. } => _ = site.get_or_insert(place),
            Self::InvalidData(text)
            | Self::Argument(text)
            | Self::OutOfBounds { message: text, .. } => {
                let ending = At(Some(place)).to_string();
                if !text.ends_with(&ending) {
                    text.push_str(&ending);
                }
            }
            _ => {}
        }
        self
    }
}

/// `unwrap` and a `main` that fails print this, so it is the text for people.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_sources(self))
    }
}

/// An error's text, then its causes'.
pub(crate) fn with_sources(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The text of a caught panic.
pub(crate) fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("(no message)")
}
