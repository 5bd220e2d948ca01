//! Files with C's views and untyped memory. Positions count the bytes that a view picks.

use std::io;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::opened::Opened;
use super::transfer::{ShortRead, Transfer};
use super::{AccessMode, Coordination, FileView, Start};
use crate::data::raw::Memory;
use crate::data::{Region, RegionMut};
use crate::p2p::Ticket;
use crate::{Comm, Result};

/// A file that the ranks of a communicator have open. A clone is another handle on it.
#[derive(Clone)]
pub struct ParallelFile(Arc<Opened>);

impl ParallelFile {
    /// A collective call, in which the ranks compare `mode`.
    #[track_caller]
    pub fn open(comm: &Comm, path: &Path, access_mode: AccessMode, mode: i32) -> Result<Self> {
        Ok(Self(Arc::new(Opened::open(comm, path, access_mode, mode.into())?)))
    }

    /// A collective call, after which rank 0 removes `doomed`.
    #[track_caller]
    pub fn close(&self, doomed: Option<&Path>) -> Result<()> {
        self.0.close(doomed)
    }

    /// The file's own communicator.
    pub fn comm(&self) -> &Comm {
        &self.0.group.comm
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.0.size()
    }

    /// A collective call.
    #[track_caller]
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        self.0.set_size(bytes)
    }

    /// A collective call, which never shortens it.
    #[track_caller]
    pub fn allocate(&self, bytes: u64) -> Result<()> {
        self.0.allocate(bytes)
    }

    /// A collective call.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }

    /// Whether it is in atomic mode.
    pub fn is_atomic(&self) -> bool {
        self.0.is_atomic()
    }

    /// A collective call.
    #[track_caller]
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        self.0.set_atomic(is_atomic)
    }

    /// This rank's pointer.
    pub fn own_pointer(&self) -> &AtomicU64 {
        &self.0.own_pointer
    }

    /// Where the shared pointer is.
    #[track_caller]
    pub fn shared_position(&self) -> Result<u64> {
        self.0.shared_position()
    }

    /// A collective call, in which the ranks compare the named `argument`. Rank 0's `target` makes
    /// the shared pointer's new position of the old one, which all ranks get.
    #[track_caller]
    pub fn seek_shared(
        &self,
        argument: (&str, i64),
        target: impl FnOnce(u64) -> io::Result<u64>,
    ) -> Result<u64> {
        self.0.seek_shared(argument, target)
    }

    /// Readies a read or write of `bytes`, and moves the pointer that it starts at.
    #[track_caller]
    pub fn prepare(
        &self,
        (coordination, is_blocking): (Coordination, bool),
        (view, start): (&FileView, Start),
        bytes: usize,
    ) -> Result<FileTransfer> {
        let (view, site) = (view.clone(), Location::caller());
        let transfer = Transfer { coordination, view, start, mistake: None, site };
        let claim = if is_blocking { Transfer::claim_in_turn } else { Transfer::claim };
        Ok(FileTransfer { transfer: claim(transfer, &self.0, bytes)?, file: self.0.clone() })
    }
}

/// A read or write that lacks only its buffer.
pub struct FileTransfer {
    file: Arc<Opened>,
    transfer: Transfer,
}

impl FileTransfer {
    /// Writes `memory`.
    pub fn write(self, memory: &Memory) -> Result<()> {
        self.transfer.write(&self.file, memory.source())
    }

    /// Writes `bytes`.
    pub fn write_bytes(self, bytes: &[u8]) -> Result<()> {
        self.transfer.write(&self.file, Region::of(bytes))
    }

    /// Writes nothing, and fails the other ranks of a collective call for `cause`.
    pub fn abort_write(mut self, cause: String) {
        self.transfer.mistake = Some(cause);
        let _ = self.write_bytes(&[]);
    }

    /// Gives how many bytes there were before the end of the file.
    pub fn read(self, memory: &Memory) -> Result<usize> {
        self.transfer.read(&self.file, memory.sink(), ShortRead::Counted)
    }

    /// As [`read`](Self::read).
    pub fn read_bytes(self, bytes: &mut [u8]) -> Result<usize> {
        self.transfer.read(&self.file, RegionMut::of(bytes), ShortRead::Counted)
    }

    /// Has the file's thread give it to `work`, in its turn.
    pub fn start(self, work: impl FnOnce(Self) + Send + 'static) -> Ticket {
        let (file, coordination, site) =
            (self.file.clone(), self.transfer.coordination, self.transfer.site);
        let request = file.start(coordination, site, move |_| {
            work(self);
            Ok(())
        });
        Ticket(request.into_operation())
    }
}
