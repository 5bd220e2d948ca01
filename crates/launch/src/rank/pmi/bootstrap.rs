//! What a rank needs of another launcher, whether that speaks PMI-1 or PMIx.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::fs::FileType;

use crate::rank::LinkError;

/// How long an abort waits for the launcher to read the rank's remaining output.
const DRAIN_PATIENCE: Duration = Duration::from_millis(300);

/// What the launcher says of this process.
#[derive(Clone, Copy)]
pub(in crate::rank) struct Place {
    pub(in crate::rank) rank: usize,
    pub(super) size: usize,
    pub(super) app: usize,
    /// The process that started all the node's ranks, if it is in this pid namespace.
    pub(super) daemon_pid: Option<u32>,
}

/// A launcher's key-value store, with its barrier. Any thread may call.
pub(in crate::rank) trait Bootstrap: Send + Sync {
    fn place(&self) -> Place;

    /// Each rank's node, by any numbering. All ranks get `None` if the launcher does not say.
    fn node_map(&self) -> Result<Option<Vec<u32>>, LinkError>;

    /// Publishes `value` from the next fence on. No two ranks use one `key`.
    fn put(&self, key: &str, value: &[u8]) -> Result<(), LinkError>;

    /// What rank `owner` put before a fence that is over.
    fn get(&self, owner: usize, key: &str) -> Result<Vec<u8>, LinkError>;

    /// Blocks until all ranks have called it.
    fn fence(&self) -> Result<(), LinkError>;

    /// Enters the job's closing barrier, without waiting.
    fn begin_last_fence(&self) -> Result<(), LinkError>;

    /// It blocks only before an error, which says that the launcher or a rank is gone.
    fn last_fence_is_over(&self) -> Result<bool, LinkError>;

    /// One is readable when [`last_fence_is_over`](Self::last_fence_is_over) has news.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>>;

    /// Has the launcher kill all ranks at once. The caller exits with `code` next.
    fn kill_job(&self, code: i32);

    /// The job's work is done, so a launcher that has already left is no failure.
    fn finalize(&self);
}

impl dyn Bootstrap {
    /// Publishes this rank's value for `name`, and blocks until all ranks have.
    pub(in crate::rank) fn publish(&self, name: &str, mine: &[u8]) -> Result<(), LinkError> {
        self.put(&format!("{name}{}", self.place().rank), mine)?;
        self.fence()
    }

    /// What `rank` has published.
    pub(in crate::rank) fn fetch(&self, name: &str, rank: usize) -> Result<Vec<u8>, LinkError> {
        self.get(rank, &format!("{name}{rank}"))
    }

    pub(in crate::rank) fn allgather(
        &self,
        name: &str,
        mine: &[u8],
    ) -> Result<Vec<Vec<u8>>, LinkError> {
        self.publish(name, mine)?;
        (0..self.place().size).map(|rank| self.fetch(name, rank)).collect()
    }

    pub(in crate::rank) fn abort(&self, code: i32) {
        // The launcher kills the job without reading what is left in its pipes.
        let unread = |stream: BorrowedFd<'_>| {
            let kind = rustix::fs::fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode));
            kind == Ok(FileType::Fifo) && rustix::io::ioctl_fionread(stream).is_ok_and(|n| n > 0)
        };
        pause_while(DRAIN_PATIENCE, || {
            unread(std::io::stdout().as_fd()) || unread(std::io::stderr().as_fd())
        });
        self.kill_job(code);
    }
}

/// For what no descriptor announces.
pub(super) fn pause_while(patience: Duration, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while condition() && began.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(1));
    }
}
