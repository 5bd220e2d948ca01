//! [`File`]: the typed façade.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::opened::Opened;
use super::place::BufferInfo;
use super::transfer::{ShortRead, Transfer};
use super::{AccessMode, Coordination, Place, Pointer};
use crate::data::{Region, RegionMut};
use crate::{Buffer, BufferMut, Comm, OwnedBuffer, Request, Result};

/// How [`Comm::open_file`] opens a file. All but `Read` allow both reading and writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileMode {
    /// It must exist, and is only read.
    Read,
    /// It keeps its contents, and is created if it is missing.
    Update,
    /// It is emptied or created. To keep the old contents until the new are safe, use
    /// [`Comm::replace_file`].
    Create,
    /// It is created, and must not exist.
    CreateNew,
}

/// A file that all ranks of a communicator have open, from [`Comm::open_file`].
///
/// Every read and write takes a [`Place`] and a buffer. The file holds the elements' bytes and
/// nothing else. As in MPI, `_all` marks a collective call: it joins the ranks' small pieces into
/// large ones, and if it fails on one rank it fails on all, with the same [`Error::File`](crate::Error::File).
///
/// ```
/// use rmpi::{FileMode, Layout, Partition};
///
/// # let path = std::env::temp_dir().join(format!("rmpi-doc-file-{}", std::process::id()));
/// // Two ranks write a 2 x 4 array, half of its columns each...
/// rmpi::local(2, |world| {
///     let columns = Partition::even(0..4, world.size())?.range(world.rank());
///     let block = Layout::<f64>::subarray([2, 4], [0..2, columns])?;
///     let file = world.open_file(&path, FileMode::Create)?;
///     file.write_all(block.at(0), &[world.rank() as f64; 4])?;
///     file.close()
/// })?;
/// // ...and one reads its second row.
/// rmpi::local(1, |world| {
///     let mut row = [0.0; 4];
///     world.open_file(&path, FileMode::Read)?.read(4 * 8, &mut row)?;
///     assert_eq!(row, [0.0, 0.0, 1.0, 1.0]);
///     Ok(())
/// })?;
/// # std::fs::remove_file(path)?;
/// # Ok::<(), rmpi::Error>(())
/// ```
///
/// Dropping a file is no collective call, and lets its nonblocking calls finish.
pub struct File(pub(super) Arc<Opened>);

/// # Files
impl Comm {
    /// Opens one file on all ranks. It is a collective call, and fails on all ranks or on none.
    #[track_caller]
    pub fn open_file(&self, path: impl AsRef<Path>, mode: FileMode) -> Result<File> {
        File::open(self, path.as_ref(), mode)
    }
}

impl File {
    #[track_caller]
    fn open(comm: &Comm, path: &Path, mode: FileMode) -> Result<Self> {
        let write = mode != FileMode::Read;
        let (exclusive, truncate) = (mode == FileMode::CreateNew, mode == FileMode::Create);
        let access_mode = AccessMode { read: true, write, create: write, exclusive, truncate };
        Ok(Self(Arc::new(Opened::open(comm, path, access_mode, mode as i64)?)))
    }

    /// Writes `buffer` at `place`, without the other ranks.
    #[track_caller]
    pub fn write<B: Buffer + ?Sized>(&self, place: impl Into<Place>, buffer: &B) -> Result<()> {
        self.write_as(Coordination::Independent, place.into(), buffer.region())
    }

    /// Writes every rank's `buffer` at its `place`. It is a collective call; a rank with nothing to
    /// write gives an empty buffer.
    #[track_caller]
    pub fn write_all<B: Buffer + ?Sized>(&self, place: impl Into<Place>, buffer: &B) -> Result<()> {
        self.write_as(Coordination::Collective, place.into(), buffer.region())
    }

    /// Fills `buffer` from `place`, without the other ranks. A file that is too short is an error,
    /// whose cause is of the kind [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
    #[track_caller]
    pub fn read<B: BufferMut + ?Sized>(
        &self,
        place: impl Into<Place>,
        buffer: &mut B,
    ) -> Result<()> {
        self.read_as(Coordination::Independent, place.into(), buffer.region_mut())
    }

    /// Fills every rank's `buffer` from its `place`. It is a collective call, and a file that is too
    /// short for one rank is an error on all.
    #[track_caller]
    pub fn read_all<B: BufferMut + ?Sized>(
        &self,
        place: impl Into<Place>,
        buffer: &mut B,
    ) -> Result<()> {
        self.read_as(Coordination::Collective, place.into(), buffer.region_mut())
    }

    /// Starts a [`write`](Self::write). The request gives the buffer back.
    #[track_caller]
    pub fn iwrite<B: Buffer + OwnedBuffer>(
        &self,
        place: impl Into<Place>,
        buffer: B,
    ) -> Result<Request<B>> {
        self.start_write(Coordination::Independent, place.into(), buffer)
    }

    /// Starts a [`write_all`](Self::write_all), and waits for no other rank.
    #[track_caller]
    pub fn iwrite_all<B: Buffer + OwnedBuffer>(
        &self,
        place: impl Into<Place>,
        buffer: B,
    ) -> Result<Request<B>> {
        self.start_write(Coordination::Collective, place.into(), buffer)
    }

    /// Starts a [`read`](Self::read). The request gives the buffer back.
    #[track_caller]
    pub fn iread<B: BufferMut + OwnedBuffer>(
        &self,
        place: impl Into<Place>,
        buffer: B,
    ) -> Result<Request<B>> {
        self.start_read(Coordination::Independent, place.into(), buffer)
    }

    /// Starts a [`read_all`](Self::read_all), and waits for no other rank.
    #[track_caller]
    pub fn iread_all<B: BufferMut + OwnedBuffer>(
        &self,
        place: impl Into<Place>,
        buffer: B,
    ) -> Result<Request<B>> {
        self.start_read(Coordination::Collective, place.into(), buffer)
    }

    /// The byte at which `pointer` is.
    #[track_caller]
    pub fn position(&self, pointer: Pointer) -> Result<u64> {
        match pointer {
            Pointer::Own => Ok(self.0.own_pointer.load(Acquire)),
            Pointer::Shared => self.0.shared_position(),
        }
    }

    /// Moves `pointer` to byte `offset`. For the shared pointer it is a collective call.
    #[track_caller]
    pub fn seek(&self, pointer: Pointer, offset: u64) -> Result<()> {
        match pointer {
            Pointer::Own => self.0.own_pointer.store(offset, Release),
            Pointer::Shared => drop(self.0.seek_shared(("offset", offset as i64), |_| Ok(offset))?),
        }
        Ok(())
    }

    /// The file's length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.0.size()
    }

    /// Cuts the file off at `bytes`, or extends it with zeros. It is a collective call.
    #[track_caller]
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        self.0.set_size(bytes)
    }

    /// Whether from now on calls that overlap take effect one after the other, each as a whole. That
    /// costs a lock a call, and collective calls join no pieces. It is a collective call.
    #[track_caller]
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        self.0.set_atomic(is_atomic)
    }

    /// Returns once all that any rank has written is on the storage device, and there for every rank
    /// to read. It is a collective call.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }

    /// Returns once all ranks are done with the file, and fails if any write or sync has. It is a
    /// collective call, and no [`sync`](Self::sync).
    #[track_caller]
    pub fn close(self) -> Result<()> {
        self.0.close(None)
    }

    #[track_caller]
    fn write_as(&self, coordination: Coordination, place: Place, from: Region<'_>) -> Result<()> {
        writing(coordination, place, &from)
            .claim_in_turn(&self.0, from.bytes())?
            .write(&self.0, from)
    }

    #[track_caller]
    fn read_as(&self, coordination: Coordination, place: Place, into: RegionMut<'_>) -> Result<()> {
        let transfer = reading(coordination, place, &into).claim_in_turn(&self.0, into.bytes())?;
        transfer.read(&self.0, into, ShortRead::Failure).map(drop)
    }

    #[track_caller]
    fn start_write<B>(
        &self,
        coordination: Coordination,
        place: Place,
        buffer: B,
    ) -> Result<Request<B>>
    where
        B: Buffer + OwnedBuffer,
    {
        let from = buffer.region();
        let transfer = writing(coordination, place, &from).claim(&self.0, from.bytes())?;
        drop(from);
        Ok(self.0.start(coordination, transfer.site, move |file| {
            transfer.write(file, buffer.region())?;
            Ok(buffer)
        }))
    }

    #[track_caller]
    fn start_read<B>(
        &self,
        coordination: Coordination,
        place: Place,
        mut buffer: B,
    ) -> Result<Request<B>>
    where
        B: BufferMut + OwnedBuffer,
    {
        let into = buffer.region_mut();
        let transfer = reading(coordination, place, &into).claim(&self.0, into.bytes())?;
        drop(into);
        Ok(self.0.start(coordination, transfer.site, move |file| {
            transfer.read(file, buffer.region_mut(), ShortRead::Failure)?;
            Ok(buffer)
        }))
    }
}

#[track_caller]
fn writing(coordination: Coordination, place: Place, from: &Region<'_>) -> Transfer {
    place.transfer(
        coordination,
        BufferInfo { element: from.element(), bytes: from.bytes(), is_written: true },
    )
}

#[track_caller]
fn reading(coordination: Coordination, place: Place, into: &RegionMut<'_>) -> Transfer {
    let buffer = BufferInfo { element: into.element(), bytes: into.bytes(), is_written: false };
    place.transfer(coordination, buffer)
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("path", &self.0.group.path).finish_non_exhaustive()
    }
}
