//! Reading and writing files.

use rmpi::abi_support::Coordination::{Collective, Independent};

use crate::object::file::Whence::{self, OwnPointer, SharedPointer};
use crate::prelude::*;

pub fn file_read(fh: File, buf: Buffer, count: Count, datatype: Datatype) -> Result<FileAccess> {
    FileAccess::read(fh, (Independent, OwnPointer), (buf, count, datatype))
}

pub fn file_read_all(
    fh: File,
    buf: Buffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::read(fh, (Collective, OwnPointer), (buf, count, datatype))
}

pub fn file_read_all_end(fh: File, _buf: Buffer, status: StatusOut) -> Result<()> {
    FileAccess::end(fh, status)
}

pub fn file_read_at(
    fh: File,
    offset: Offset,
    buf: Buffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::read(fh, (Independent, Whence::Offset(offset)), (buf, count, datatype))
}

pub fn file_read_at_all(
    fh: File,
    offset: Offset,
    buf: Buffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::read(fh, (Collective, Whence::Offset(offset)), (buf, count, datatype))
}

pub fn file_read_at_all_end(fh: File, _buf: Buffer, status: StatusOut) -> Result<()> {
    FileAccess::end(fh, status)
}

pub fn file_read_shared(
    fh: File,
    buf: Buffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::read(fh, (Independent, SharedPointer), (buf, count, datatype))
}

pub fn file_read_ordered(
    fh: File,
    buf: Buffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::read(fh, (Collective, SharedPointer), (buf, count, datatype))
}

pub fn file_read_ordered_end(fh: File, _buf: Buffer, status: StatusOut) -> Result<()> {
    FileAccess::end(fh, status)
}

pub fn file_write(
    fh: File,
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::write(fh, (Independent, OwnPointer), (buf, count, datatype))
}

pub fn file_write_all(
    fh: File,
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::write(fh, (Collective, OwnPointer), (buf, count, datatype))
}

pub fn file_write_all_end(fh: File, _buf: SendBuffer, status: StatusOut) -> Result<()> {
    FileAccess::end(fh, status)
}

pub fn file_write_at(
    fh: File,
    offset: Offset,
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::write(fh, (Independent, Whence::Offset(offset)), (buf, count, datatype))
}

pub fn file_write_at_all(
    fh: File,
    offset: Offset,
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::write(fh, (Collective, Whence::Offset(offset)), (buf, count, datatype))
}

pub fn file_write_at_all_end(fh: File, _buf: SendBuffer, status: StatusOut) -> Result<()> {
    FileAccess::end(fh, status)
}

pub fn file_write_shared(
    fh: File,
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::write(fh, (Independent, SharedPointer), (buf, count, datatype))
}

pub fn file_write_ordered(
    fh: File,
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
) -> Result<FileAccess> {
    FileAccess::write(fh, (Collective, SharedPointer), (buf, count, datatype))
}

pub fn file_write_ordered_end(fh: File, _buf: SendBuffer, status: StatusOut) -> Result<()> {
    FileAccess::end(fh, status)
}
