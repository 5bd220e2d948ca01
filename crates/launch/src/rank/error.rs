//! Why a rank could not join, or has lost, its launcher.

use std::io;

use crate::protocol::wire::Malformed;

/// Why a rank could not join, or has lost, its launcher.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The link was claimed before, by this process or by one that its wrapper ran earlier.
    #[error("this rank's link to the launcher is already claimed: a rank joins its job only once")]
    AlreadyClaimed,
    /// The launcher has exited.
    #[error("the launcher is gone")]
    LauncherGone,
    /// The way that the process was started, or a setting, cannot work. The text says what would.
    #[error("{0}")]
    Setup(String),
    /// The launcher said something unexpected.
    #[error("cannot understand the launcher: {0}")]
    Protocol(String),
    /// A system call failed.
    #[error("the link to the launcher failed: {0}")]
    Io(#[source] io::Error),
}

impl From<io::Error> for LinkError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Self::LauncherGone,
            _ => Self::Io(error),
        }
    }
}

impl From<Malformed> for LinkError {
    fn from(error: Malformed) -> Self {
        Self::Protocol(error.to_string())
    }
}
