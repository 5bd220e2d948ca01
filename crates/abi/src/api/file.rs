//! Opening files, and their sizes, views, pointers and error handlers.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use rmpi::abi_support::{AccessMode, ParallelFile};

use super::errors::{call_handler, get_handler, set_handler};
use crate::object::file::{Conversions, Representation, View};
use crate::prelude::*;

/// What `MPI_File_get_info` gives back. Other hints are accepted, and change nothing.
const HINTS: &[&str] = &["mpi_assert_memory_alloc_kinds"];
/// Nine bits, in an order that differs between the ABIs.
const MODES: i32 = (1 << 9) - 1;

fn access_mode_of(mode: i32) -> Result<AccessMode> {
    let has = |flags| mode & flags != 0;
    let mistake = match mode & (MODE_RDONLY | MODE_RDWR | MODE_WRONLY) {
        _ if has(!MODES) => "has bits that are no file's modes",
        MODE_RDONLY if has(MODE_CREATE | MODE_EXCL) => "is read-only, but creates the file",
        MODE_RDWR if has(MODE_SEQUENTIAL) => "has both MPI_MODE_RDWR and MPI_MODE_SEQUENTIAL",
        MODE_RDONLY | MODE_RDWR | MODE_WRONLY => {
            let (read, write, create) = (!has(MODE_WRONLY), !has(MODE_RDONLY), has(MODE_CREATE));
            let exclusive = create && has(MODE_EXCL);
            return Ok(AccessMode { read, write, create, exclusive, truncate: false });
        }
        _ => "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY",
    };
    fail!(ERR_AMODE, "the access mode {mode} {mistake}")
}

/// `mode` in the standard ABI's bits, so that ranks of both ABIs can compare it.
fn standard_mode(mode: i32) -> i32 {
    let bits = group_of("MODE_APPEND").iter().filter(|bit| i64::from(mode) & bit.value != 0);
    bits.map(|bit| bit.standard as i32).sum()
}

#[track_caller]
pub fn file_open(comm: Comm, filename: Text, amode: i32, info: Info, fh: Out<File>) -> Result<()> {
    open(comm, filename, amode, info, fh).map_err(OpenFile::with_default_handler)
}

#[track_caller]
fn open(comm: Comm, filename: Text, mode: i32, info: Info, fh: Out<File>) -> Result<()> {
    fh.set(FILE_NULL)?;
    let (comm, path, hints) = (comm.get()?, OpenFile::path_of(filename)?, Hints::new());
    hints.adopt(info, HINTS)?;
    hints.set(b"mpi_memory_alloc_kinds", cuda::memory_kinds().as_bytes());
    if (1..MAX_INFO_VAL as usize).contains(&path.as_os_str().len()) {
        hints.set(b"filename", path.as_os_str().as_bytes());
    }
    let compared = standard_mode(mode);
    let core = ParallelFile::open(comm.intra()?, path, access_mode_of(mode)?, compared)?;
    if mode & MODE_APPEND != 0 {
        // Rank 0 measures it while no rank can write.
        core.seek_shared(("mode", compared.into()), |_| core.size().map_err(io::Error::other))?;
        let end = core.seek_shared(("mode", compared.into()), Ok)?;
        core.own_pointer().store(end, Release);
    }
    let absolute = || std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let file = OpenFile {
        core,
        mode,
        delete_on_close: (mode & MODE_DELETE_ON_CLOSE != 0).then(absolute),
        session: comm.session.clone(),
        handler: HandlerSlot::new(),
        hints,
        view: Guarded::new(Arc::new(View::new(0, [BYTE; 2], Representation::Native, mode)?)),
        split: Guarded::new(None),
    };
    file.handler.set(OpenFile::default_handler().get());
    fh.set(Handle::new(file))
}

#[track_caller]
pub fn file_close(fh: InOut<File>) -> Result<()> {
    let file = fh.get().map_err(OpenFile::with_default_handler)?.opened()?;
    let closed = file.core.close(file.delete_on_close.as_deref());
    // The handle is freed by the time that the handler runs, so that gets the null handle.
    let bound_handler = crate::error::BoundHandler(file.handler.get(), FILE_NULL.word());
    fh.take()?;
    closed.map_err(|error| Error::from(error).through(&bound_handler))
}

pub fn file_delete(filename: Text, info: Info) -> Result<()> {
    let delete = || {
        let path = info.optional().and(OpenFile::path_of(filename))?;
        std::fs::remove_file(path).map_err(|cause| {
            error!(OpenFile::class_of(&cause), "cannot delete {}: {cause}", path.display())
        })
    };
    delete().map_err(OpenFile::with_default_handler)
}

/// The file, and the size that it is to have.
fn resizing(fh: File, size: Offset) -> Result<(&'static ParallelFile, u64)> {
    let file = fh.opened()?;
    let size = u64::try_from(size).map_err(|_| error!(ERR_ARG, "the size {size} is negative"))?;
    file.require_writable()?;
    Ok((&file.core, size))
}

#[track_caller]
pub fn file_set_size(fh: File, size: Offset) -> Result<()> {
    let (file, size) = resizing(fh, size)?;
    Ok(file.set_size(size)?)
}

#[track_caller]
pub fn file_preallocate(fh: File, size: Offset) -> Result<()> {
    let (file, size) = resizing(fh, size)?;
    Ok(file.allocate(size)?)
}

pub fn file_get_size(fh: File, size: Out<Offset>) -> Result<()> {
    size.set(fh.opened()?.core.size()? as Offset)
}

#[track_caller]
pub fn file_sync(fh: File) -> Result<()> {
    Ok(fh.opened()?.core.sync()?)
}

pub fn file_get_group(fh: File, group: Out<Group>) -> Result<()> {
    let file = fh.opened()?;
    group.check()?;
    group.set(Members::handle_of(file.core.comm().group(), file.session.clone()))
}

pub fn file_get_amode(fh: File, amode: Out<i32>) -> Result<()> {
    amode.set(fh.opened()?.mode)
}

pub fn file_set_info(fh: File, info: Info) -> Result<()> {
    fh.opened()?.hints.adopt(info, HINTS)
}

pub fn file_get_info(fh: File, info_used: Out<Info>) -> Result<()> {
    let hints = fh.opened()?.hints.duplicate();
    info_used.check()?;
    info_used.set(Handle::new(hints))
}

#[track_caller]
pub fn file_set_atomicity(fh: File, flag: i32) -> Result<()> {
    Ok(fh.opened()?.core.set_atomic(flag != 0)?)
}

pub fn file_get_atomicity(fh: File, flag: Out<i32>) -> Result<()> {
    flag.set(fh.opened()?.core.is_atomic().into())
}

#[track_caller]
pub fn file_set_view(
    fh: File,
    disp: Offset,
    etype: Datatype,
    filetype: Datatype,
    datarep: Text,
    info: Info,
) -> Result<()> {
    let file = fh.opened()?;
    let is_sequential = file.mode & MODE_SEQUENTIAL != 0;
    if is_sequential && disp != abi::DISPLACEMENT_CURRENT {
        return fail!(ERR_ARG, "a file with MPI_MODE_SEQUENTIAL needs MPI_DISPLACEMENT_CURRENT");
    }
    if !is_sequential && disp < 0 {
        return fail!(ERR_ARG, "the displacement {disp} is negative, but the file not sequential");
    }
    let representation = Representation::named(datarep)?;
    let mut view = View::new(disp.max(0), [etype, filetype], representation.clone(), file.mode)?;
    file.hints.adopt(info, HINTS)?;
    let shared = file.core.seek_shared(("offset", 0), |_| Ok(0))?;
    if is_sequential {
        view =
            View::new(file.view().locate(shared)?, [etype, filetype], representation, file.mode)?;
    }
    file.core.own_pointer().store(0, Release);
    *file.view.lock() = Arc::new(view);
    Ok(())
}

pub fn file_get_view(
    fh: File,
    disp: Out<Offset>,
    etype: Out<Datatype>,
    filetype: Out<Datatype>,
    datarep: TextOut,
) -> Result<()> {
    let view = fh.opened()?.view();
    disp.set(view.displacement).and(etype.check()).and(filetype.check())?;
    datarep.set(view.representation.name(), MAX_DATAREP_STRING)?;
    etype.set(Type::handle_to_free(&view.etype))?;
    filetype.set(Type::handle_to_free(&view.filetype))
}

pub fn file_get_byte_offset(fh: File, offset: Offset, disp: Out<Offset>) -> Result<()> {
    let view = fh.opened()?.view();
    disp.set(view.locate(view.position_of(offset)?)?)
}

pub fn file_get_type_extent(fh: File, datatype: Datatype, extent: ByteCountOut) -> Result<()> {
    extent.set(fh.opened()?.view().representation.map_of(datatype.get()?)?.extent())
}

/// The file, if its pointers can be moved in that way.
fn seekable(fh: File, whence: i32) -> Result<&'static OpenFile> {
    let file = fh.opened()?;
    file.require_random_access()?;
    if ![SEEK_SET, SEEK_CUR, SEEK_END].contains(&whence) {
        return fail!(ERR_ARG, "{whence} is none of MPI_SEEK_SET, MPI_SEEK_CUR and MPI_SEEK_END");
    }
    Ok(file)
}

/// Where a seek takes a pointer that is at `position`.
fn seek_target(file: &OpenFile, position: u64, offset: Offset, whence: i32) -> Result<u64> {
    let view = file.view();
    let origin = match whence {
        SEEK_SET => 0,
        SEEK_CUR => view.offset_of(position),
        _ => view.core.length_in(file.core.size()?).div_ceil(view.etype_bytes) as Offset,
    };
    view.position_of(origin.saturating_add(offset))
}

pub fn file_seek(fh: File, offset: Offset, whence: i32) -> Result<()> {
    let file = seekable(fh, whence)?;
    let pointer = file.core.own_pointer();
    pointer.store(seek_target(file, pointer.load(Acquire), offset, whence)?, Release);
    Ok(())
}

#[track_caller]
pub fn file_seek_shared(fh: File, offset: Offset, whence: i32) -> Result<()> {
    let file = seekable(fh, whence)?;
    let target = |position| {
        let invalid = |error: Error| io::Error::new(io::ErrorKind::InvalidInput, error.to_string());
        seek_target(file, position, offset, whence).map_err(invalid)
    };
    file.core.seek_shared(("offset", offset), target)?;
    Ok(())
}

pub fn file_get_position(fh: File, offset: Out<Offset>) -> Result<()> {
    let file = fh.opened()?;
    file.require_random_access()?;
    offset.set(file.view().offset_of(file.core.own_pointer().load(Acquire)))
}

#[track_caller]
pub fn file_get_position_shared(fh: File, offset: Out<Offset>) -> Result<()> {
    let file = fh.opened()?;
    offset.set(file.view().offset_of(file.core.shared_position()?))
}

pub fn register_datarep(
    form: Form,
    datarep: Text,
    read_conversion_fn: ConversionFunction,
    write_conversion_fn: ConversionFunction,
    dtype_file_extent_fn: DatarepExtentFunction,
    extra_state: Address,
) -> Result<()> {
    let register = || {
        let (name, extent, state) = (datarep.bytes()?.to_vec(), dtype_file_extent_fn, extra_state);
        if !(1..MAX_DATAREP_STRING as usize).contains(&name.len()) {
            return fail!(ERR_ARG, "the name must have 1 to {} bytes", MAX_DATAREP_STRING - 1);
        }
        if extent.is_null() {
            return fail!(ERR_ARG, "the extent function is null");
        }
        let (read, write) = (read_conversion_fn, write_conversion_fn);
        Representation::register(Conversions { name, form, read, write, extent, state })
    };
    register().map_err(OpenFile::with_default_handler)
}

pub fn file_set_errhandler(file: File, errhandler: Errhandler) -> Result<()> {
    if !file.is_null() {
        return set_handler(file.opened()?.handle(), errhandler);
    }
    let handler =
        Handler::suited_to::<OpenFile>(errhandler).map_err(OpenFile::with_default_handler)?;
    OpenFile::default_handler().set(handler);
    Ok(())
}

pub fn file_get_errhandler(file: File, errhandler: Out<Errhandler>) -> Result<()> {
    if !file.is_null() {
        return get_handler(file.opened()?.handle(), errhandler);
    }
    errhandler
        .set(OpenFile::default_handler().get().into_handle())
        .map_err(OpenFile::with_default_handler)
}

pub fn file_call_errhandler(fh: File, errorcode: i32) -> Result<()> {
    if !fh.is_null() {
        return call_handler(fh.opened()?.handle(), errorcode);
    }
    let cause = "its own code, which called the error handler";
    OpenFile::default_handler().get().invoke(fh.word(), errorcode, cause);
    Ok(())
}
