//! Where a node's first rank waits for the others.
//!
//! It listens on an abstract socket, which leaves no file but belongs to one network namespace. If
//! some ranks do not come there, it also listens on socket files until they have. The name is
//! random, and only the same user's processes are let in.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::text::to_hex;
use crate::rank::LinkError;
use crate::sys::{self, peer};

/// Shorter starts ranks in containers sooner; longer spares a busy node files that nobody needs.
const FILES_AFTER: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// How long a rank looks for those files, and how often.
const SEARCH_PATIENCE: Duration = Duration::from_secs(10);
const SEARCH_PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Door {
    name: String,
    /// The abstract one is first.
    listeners: Vec<UnixListener>,
    /// `None` until they are needed.
    files: Option<Vec<PathBuf>>,
    has_had_outsiders: bool,
}

impl Door {
    pub(super) fn open() -> io::Result<Self> {
        let name = format!("rmpi-node-{}", to_hex(&sys::random::<16>()?));
        let listeners = vec![UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?];
        Ok(Self { name, listeners, files: None, has_had_outsiders: false })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Whether a rank has come from another network namespace.
    pub(super) fn has_had_outsiders(&self) -> bool {
        self.has_had_outsiders
    }

    pub(super) fn admit(&mut self) -> io::Result<UnixStream> {
        loop {
            let mut watched: Vec<_> =
                self.listeners.iter().map(|one| PollFd::new(one, PollFlags::IN)).collect();
            let limit = self.files.is_none().then_some(&FILES_AFTER);
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, limit))?;
            let Some(ready) = watched.iter().position(|one| !one.revents().is_empty()) else {
                self.open_files();
                continue;
            };
            let (stream, _) = self.listeners[ready].accept()?;
            if peer::credentials(&stream)?.is_same_user {
                self.has_had_outsiders |= ready > 0;
                return Ok(stream);
            }
        }
    }

    /// A directory that refuses is no error here. A rank that finds no file says so.
    fn open_files(&mut self) {
        let bind = |path: PathBuf| Some((UnixListener::bind(&path).ok()?, path));
        let (listeners, files): (Vec<_>, _) =
            paths(&self.name).into_iter().filter_map(bind).unzip();
        self.listeners.extend(listeners);
        self.files = Some(files);
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.files.iter().flatten().for_each(|file| _ = std::fs::remove_file(file));
    }
}

/// Connects to the door called `name`.
pub(super) fn enter(name: &str) -> Result<UnixStream, LinkError> {
    match UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?) {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {}
        outcome => return Ok(outcome?),
    }
    let (paths, began) = (paths(name), Instant::now());
    while began.elapsed() < SEARCH_PATIENCE {
        if let Some(stream) = paths.iter().find_map(|path| UnixStream::connect(path).ok()) {
            return Ok(stream);
        }
        std::thread::sleep(SEARCH_PAUSE);
    }
    Err(LinkError::Setup(
        "cannot reach this node's first rank: unless it has died, the ranks of a node must share a \
         network namespace, or else /dev/shm, /tmp or $TMPDIR"
            .into(),
    ))
}

fn paths(name: &str) -> [PathBuf; 3] {
    ["/dev/shm".into(), "/tmp".into(), std::env::temp_dir()].map(|directory| directory.join(name))
}
