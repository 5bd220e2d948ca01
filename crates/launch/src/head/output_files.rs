//! The files that take ranks' output.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use crate::protocol::tree::Stream;

/// A job, and a rank in it.
pub(super) type Author = (usize, usize);

/// Where one stream of each rank goes.
#[derive(Clone)]
pub(crate) enum OutputFiles {
    /// `rank.N.stdout` in this directory.
    Directory(PathBuf),
    /// Open MPI's `1/rank.N/stdout` in this directory, beside the usual output.
    Copies(PathBuf),
    /// Hydra's name with `%r` for the rank.
    Pattern(OsString),
}

impl OutputFiles {
    pub(super) fn path(&self, (job, rank): Author, stream: Stream) -> PathBuf {
        let stream = if stream == Stream::Stdout { "stdout" } else { "stderr" };
        match self {
            Self::Directory(directory) if job == 0 => {
                directory.join(format!("rank.{rank}.{stream}"))
            }
            Self::Directory(directory) => directory.join(format!("job.{job}.rank.{rank}.{stream}")),
            Self::Copies(directory) => directory.join(format!("{}/rank.{rank}/{stream}", job + 1)),
            Self::Pattern(pattern) => {
                let mut pieces = pattern.as_bytes().split(|&byte| byte == b'%');
                let mut path = pieces.next().unwrap_or_default().to_vec();
                for piece in pieces {
                    match piece {
                        [b'r', rest @ ..] => {
                            path.extend([rank.to_string().as_bytes(), rest].concat())
                        }
                        _ => path.extend([b"%", piece].concat()),
                    }
                }
                // A spawned job must not empty its parent's files.
                if job > 0 {
                    path.extend(format!(".job.{job}").bytes());
                }
                OsString::from_vec(path).into()
            }
        }
    }

    pub(super) fn replace_usual_output(&self) -> bool {
        !matches!(self, Self::Copies(_))
    }
}
