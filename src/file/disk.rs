//! One rank's descriptor of a file, and what the rank does with it alone.
//!
//! A write touches only the bytes that it was given. A read may take in the gaps between its runs.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Mutex, MutexGuard};

use super::view::Access;
use crate::data::{Region, RegionMut};
use crate::locked::MutexExt;
use crate::sys::errno;
use crate::sys::file::{self as system, FileSystem, Lock};

/// A scattered buffer goes through a copy of this length.
const PIECE_BYTES: usize = 4 << 20;
/// Reading a gap of this length costs as much as another system call.
const GAP_BYTES_MAX: u64 = 4 << 10;
/// Runs are read together while their span fits the cache.
const SIEVE_BYTES_MAX: u64 = 512 << 10;
/// From this length on, a write is worth another system call that speeds it up.
const LONG_WRITE_BYTES: u64 = 1 << 20;

/// How to open a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct AccessMode {
    /// It may be read.
    pub read: bool,
    /// It may be written.
    pub write: bool,
    /// It is created if it is missing.
    pub create: bool,
    /// It must be missing.
    pub exclusive: bool,
    /// It is emptied.
    pub truncate: bool,
}

impl AccessMode {
    pub(super) fn on_existing(self) -> Self {
        Self { read: self.read, write: self.write, ..Self::default() }
    }
}

pub(super) struct Disk {
    file: fs::File,
    access_mode: AccessMode,
    /// An NFS client writes whole pages back and trusts its cache, except under a lock.
    is_on_nfs: bool,
    /// ext4 and XFS reserve a long range much faster than they allocate it page by page.
    gains_by_reserving: bool,
    /// Long writes go on their way to the device at once, since a sync is sure to follow.
    pub(super) awaits_sync: bool,
    pub(super) is_atomic: AtomicBool,
    /// It has changed since the last sync.
    is_dirty: AtomicBool,
    /// A rank's threads share its locks, so they take turns.
    locker: Mutex<()>,
}

struct Held<'d> {
    file: &'d fs::File,
    range: Range<u64>,
    _turn: MutexGuard<'d, ()>,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let _ = system::lock(self.file, &self.range, Lock::Released);
    }
}

impl Disk {
    pub(super) fn open(path: &Path, access_mode: AccessMode) -> io::Result<Self> {
        let AccessMode { read, write, create, exclusive, truncate } = access_mode;
        let mut options = OpenOptions::new();
        options.read(read).write(write).create(create).create_new(exclusive).truncate(truncate);
        // Or else a named pipe would keep the rank waiting for its other end.
        let file = options.custom_flags(system::NONBLOCK).open(path);
        let file = file.or_else(|error| match error.kind() {
            // Somebody has a lease on it, and has been told to give that up.
            ErrorKind::WouldBlock => options.custom_flags(0).open(path),
            _ => Err(error),
        })?;
        if file.metadata()?.is_dir() {
            return Err(io::Error::from_raw_os_error(errno::IS_DIRECTORY));
        }
        let file_system = FileSystem::of(&file);
        Ok(Self {
            file,
            access_mode,
            is_on_nfs: file_system == FileSystem::Nfs,
            gains_by_reserving: matches!(file_system, FileSystem::Ext4 | FileSystem::Xfs),
            awaits_sync: false,
            is_atomic: false.into(),
            is_dirty: (create || truncate).into(),
            locker: Mutex::new(()),
        })
    }

    pub(super) fn metadata(&self) -> io::Result<fs::Metadata> {
        let _held = self.hold(&(0..1), false)?;
        self.file.metadata()
    }

    pub(super) fn check_writable(&self) -> io::Result<()> {
        let refusal = || io::Error::new(ErrorKind::PermissionDenied, "it is open for reading only");
        self.access_mode.write.then_some(()).ok_or_else(refusal)
    }

    pub(super) fn set_len(&self, bytes: u64) -> io::Result<()> {
        self.check_writable()?;
        self.is_dirty.store(true, Release);
        self.file.set_len(bytes)
    }

    /// Reserves room for the first `bytes` where the file system can, and makes the file that long.
    pub(super) fn allocate(&self, bytes: u64) -> io::Result<()> {
        self.check_writable()?;
        self.is_dirty.store(true, Release);
        let Some(nonzero) = NonZeroU64::new(bytes) else { return Ok(()) };
        if !system::allocate(&self.file, nonzero)? && self.metadata()?.len() < bytes {
            return self.set_len(bytes);
        }
        Ok(())
    }

    /// Prepares for all of `range` to be written. If that fails, so will the writes.
    pub(super) fn reserve(&self, range: &Range<u64>) {
        if self.gains_by_reserving && range.end - range.start >= LONG_WRITE_BYTES {
            system::reserve(&self.file, range);
        }
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        if !self.is_dirty.swap(false, AcqRel) {
            return Ok(());
        }
        sync(&self.file).inspect_err(|_| self.is_dirty.store(true, Release))
    }

    /// Brings out the errors that a network file system reports only when a descriptor is closed.
    pub(super) fn flush(&self) -> io::Result<()> {
        if self.is_dirty.load(Acquire) { system::close(self.file.try_clone()?) } else { Ok(()) }
    }

    /// Locks `range`, if the mode or the file system calls for that.
    fn hold(&self, range: &Range<u64>, writes: bool) -> io::Result<Option<Held<'_>>> {
        if range.is_empty() || !(self.is_on_nfs || self.is_atomic.load(Acquire)) {
            return Ok(None);
        }
        let turn = self.locker.locked();
        let kind = if writes || !self.access_mode.read { Lock::Exclusive } else { Lock::Shared };
        system::lock(&self.file, range, kind).map_err(|error| {
            let cause = format!("atomic mode and NFS need locks, but locking failed: {error}");
            io::Error::new(error.kind(), cause)
        })?;
        Ok(Some(Held { file: &self.file, range: range.clone(), _turn: turn }))
    }

    /// Writes `parts` of `bytes`, which stand for the file from `offset` on.
    pub(super) fn write_parts(
        &self,
        offset: u64,
        bytes: &[u8],
        mut parts: impl Iterator<Item = Range<usize>>,
    ) -> io::Result<()> {
        let _held = self.hold(&(offset..offset + bytes.len() as u64), true)?;
        parts.try_for_each(|part| self.put(offset + part.start as u64, &bytes[part]))
    }

    fn put(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let written = self.file.write_all_at(bytes, offset);
        self.is_dirty.store(true, Release);
        if self.awaits_sync && bytes.len() as u64 >= LONG_WRITE_BYTES {
            system::start_writeback(&self.file, offset, bytes.len() as u64);
        }
        written
    }

    pub(super) fn write(&self, access: &Access<'_>, from: &Region<'_>) -> io::Result<()> {
        let (_held, mut copy) = (self.hold(&access.bounds, true)?, Vec::new());
        if access.bounds.end - access.bounds.start == access.bytes as u64 {
            self.reserve(&access.bounds);
        }
        for piece in pieces(access.bytes) {
            let (mut rest, mut outcome) = (packed(from, piece.clone(), &mut copy), Ok(()));
            access.for_each_run(piece, |offset, bytes| {
                let run = rest.split_off(..bytes).expect("the runs add up to the piece");
                if outcome.is_ok() {
                    outcome = self.put(offset, run);
                }
            });
            outcome?;
        }
        Ok(())
    }

    pub(super) fn read_exact(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let _held = self.hold(&(offset..offset + bytes.len() as u64), false)?;
        if self.get(offset, bytes)? < bytes.len() {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "it shrank while it was read"));
        }
        Ok(())
    }

    /// Gives less than it is asked for only at the end of the file.
    fn get(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            match self.file.read_at(&mut bytes[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(more) => done += more,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    /// Gives how many bytes it read before it met the end of the file.
    pub(super) fn read(&self, access: &Access<'_>, into: &mut RegionMut<'_>) -> io::Result<usize> {
        let (_held, mut copy) = (self.hold(&access.bounds, false)?, Vec::new());
        for piece in pieces(access.bytes) {
            let read = match into.slice_mut(piece.clone()) {
                Some(bytes) => self.read_piece(access, piece.clone(), bytes)?,
                None => {
                    copy.resize(piece.len(), 0);
                    let read = self.read_piece(access, piece.clone(), &mut copy)?;
                    into.unpack(piece.start, &copy[..read]);
                    read
                }
            };
            if read < piece.len() {
                return Ok(piece.start + read);
            }
        }
        Ok(access.bytes)
    }

    fn read_piece(
        &self,
        access: &Access<'_>,
        piece: Range<usize>,
        into: &mut [u8],
    ) -> io::Result<usize> {
        let (mut batch, mut sieve) = (Vec::<Range<u64>>::new(), Vec::new());
        let (mut wanted, mut outcome) = (0, Ok(0));
        let mut flush = |batch: &mut Vec<Range<u64>>| {
            if matches!(outcome, Ok(done) if done == wanted) {
                let read = self.read_runs(batch, &mut into[wanted..], &mut sieve);
                outcome = read.map(|read| wanted + read);
            }
            wanted += batch.drain(..).map(|run| (run.end - run.start) as usize).sum::<usize>();
        };
        access.for_each_run(piece, |offset, bytes| {
            let run = offset..offset + bytes as u64;
            if let Some((first, last)) = batch.first().zip(batch.last())
                && (run.start.checked_sub(last.end).is_none_or(|gap| gap > GAP_BYTES_MAX)
                    || run.end - first.start > SIEVE_BYTES_MAX)
            {
                flush(&mut batch);
            }
            batch.push(run);
        });
        flush(&mut batch);
        outcome
    }

    /// Reads `runs`, which ascend, with one system call.
    fn read_runs(
        &self,
        runs: &[Range<u64>],
        into: &mut [u8],
        sieve: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let (start, end) = (runs[0].start, runs[runs.len() - 1].end);
        if runs.len() == 1 {
            return self.get(start, &mut into[..(end - start) as usize]);
        }
        sieve.resize((end - start) as usize, 0);
        let (read, mut done) = (self.get(start, sieve)?, 0);
        for run in runs {
            let [from, to] = [run.start, run.end].map(|at| read.min((at - start) as usize));
            into[done..][..to - from].copy_from_slice(&sieve[from..to]);
            done += to - from;
        }
        Ok(done)
    }
}

/// What has nothing to sync, such as `/dev/null`, counts as synced.
pub(super) fn sync(file: &fs::File) -> io::Result<()> {
    file.sync_all().or_else(|error| match error.kind() {
        ErrorKind::InvalidInput => Ok(()),
        _ => Err(error),
    })
}

fn pieces(bytes: usize) -> impl Iterator<Item = Range<usize>> {
    (0..bytes).step_by(PIECE_BYTES).map(move |start| start..bytes.min(start + PIECE_BYTES))
}

/// `part` of the packed form: in place if it can, and else in `copy`.
pub(super) fn packed<'a>(
    region: &'a Region<'_>,
    part: Range<usize>,
    copy: &'a mut Vec<u8>,
) -> &'a [u8] {
    if let Some(all) = region.as_slice() {
        return &all[part];
    }
    copy.clear();
    region.pack(part, copy);
    copy
}
