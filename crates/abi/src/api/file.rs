//! Parallel files, which are not supported.

use crate::error::Culprit;
use crate::prelude::*;

/// Errors of files are returned, by default.
pub(crate) fn refuse(function: &str) -> i32 {
    let error = Error::new(ERR_UNSUPPORTED_OPERATION, format_args!("files are not supported"));
    error.raise(function, &Culprit(Handler::returning(), FILE_NULL.word()))
}

unsupported! {
    pub fn file_call_errhandler(fh: File, errorcode: i32);
    pub fn file_close(fh: Out<File>);
    pub fn file_delete(filename: Text, info: Info);
    pub fn file_get_amode(fh: File, amode: Out<i32>);
    pub fn file_get_atomicity(fh: File, flag: Out<i32>);
    pub fn file_get_byte_offset(fh: File, offset: Offset, disp: Out<Offset>);
    pub fn file_get_errhandler(file: File, errhandler: Out<Errhandler>);
    pub fn file_get_group(fh: File, group: Out<Group>);
    pub fn file_get_info(fh: File, info_used: Out<Info>);
    pub fn file_get_position(fh: File, offset: Out<Offset>);
    pub fn file_get_position_shared(fh: File, offset: Out<Offset>);
    pub fn file_get_size(fh: File, size: Out<Offset>);
    pub fn file_get_type_extent(fh: File, datatype: Datatype, extent: ByteCountOut);
    pub fn file_get_view(fh: File, disp: Out<Offset>, etype: Out<Datatype>,
        filetype: Out<Datatype>, datarep: TextOut);
    pub fn file_iread(fh: File, buf: Buffer, count: Count, datatype: Datatype,
        request: Out<Request>);
    pub fn file_iread_all(fh: File, buf: Buffer, count: Count, datatype: Datatype,
        request: Out<Request>);
    pub fn file_iread_at(fh: File, offset: Offset, buf: Buffer, count: Count, datatype: Datatype,
        request: Out<Request>);
    pub fn file_iread_at_all(fh: File, offset: Offset, buf: Buffer, count: Count,
        datatype: Datatype, request: Out<Request>);
    pub fn file_iread_shared(fh: File, buf: Buffer, count: Count, datatype: Datatype,
        request: Out<Request>);
    pub fn file_iwrite(fh: File, buf: SendBuffer, count: Count, datatype: Datatype,
        request: Out<Request>);
    pub fn file_iwrite_all(fh: File, buf: SendBuffer, count: Count, datatype: Datatype,
        request: Out<Request>);
    pub fn file_iwrite_at(fh: File, offset: Offset, buf: SendBuffer, count: Count,
        datatype: Datatype, request: Out<Request>);
    pub fn file_iwrite_at_all(fh: File, offset: Offset, buf: SendBuffer, count: Count,
        datatype: Datatype, request: Out<Request>);
    pub fn file_iwrite_shared(fh: File, buf: SendBuffer, count: Count, datatype: Datatype,
        request: Out<Request>);
    pub fn file_open(comm: Comm, filename: Text, amode: i32, info: Info, fh: Out<File>);
    pub fn file_preallocate(fh: File, size: Offset);
    pub fn file_read(fh: File, buf: Buffer, count: Count, datatype: Datatype, status: StatusOut);
    pub fn file_read_all(fh: File, buf: Buffer, count: Count, datatype: Datatype,
        status: StatusOut);
    pub fn file_read_all_begin(fh: File, buf: Buffer, count: Count, datatype: Datatype);
    pub fn file_read_all_end(fh: File, buf: Buffer, status: StatusOut);
    pub fn file_read_at(fh: File, offset: Offset, buf: Buffer, count: Count, datatype: Datatype,
        status: StatusOut);
    pub fn file_read_at_all(fh: File, offset: Offset, buf: Buffer, count: Count,
        datatype: Datatype, status: StatusOut);
    pub fn file_read_at_all_begin(fh: File, offset: Offset, buf: Buffer, count: Count,
        datatype: Datatype);
    pub fn file_read_at_all_end(fh: File, buf: Buffer, status: StatusOut);
    pub fn file_read_ordered(fh: File, buf: Buffer, count: Count, datatype: Datatype,
        status: StatusOut);
    pub fn file_read_ordered_begin(fh: File, buf: Buffer, count: Count, datatype: Datatype);
    pub fn file_read_ordered_end(fh: File, buf: Buffer, status: StatusOut);
    pub fn file_read_shared(fh: File, buf: Buffer, count: Count, datatype: Datatype,
        status: StatusOut);
    pub fn file_seek(fh: File, offset: Offset, whence: i32);
    pub fn file_seek_shared(fh: File, offset: Offset, whence: i32);
    pub fn file_set_atomicity(fh: File, flag: i32);
    pub fn file_set_errhandler(file: File, errhandler: Errhandler);
    pub fn file_set_info(fh: File, info: Info);
    pub fn file_set_size(fh: File, size: Offset);
    pub fn file_set_view(fh: File, disp: Offset, etype: Datatype, filetype: Datatype,
        datarep: Text, info: Info);
    pub fn file_sync(fh: File);
    pub fn file_write(fh: File, buf: SendBuffer, count: Count, datatype: Datatype,
        status: StatusOut);
    pub fn file_write_all(fh: File, buf: SendBuffer, count: Count, datatype: Datatype,
        status: StatusOut);
    pub fn file_write_all_begin(fh: File, buf: SendBuffer, count: Count, datatype: Datatype);
    pub fn file_write_all_end(fh: File, buf: SendBuffer, status: StatusOut);
    pub fn file_write_at(fh: File, offset: Offset, buf: SendBuffer, count: Count,
        datatype: Datatype, status: StatusOut);
    pub fn file_write_at_all(fh: File, offset: Offset, buf: SendBuffer, count: Count,
        datatype: Datatype, status: StatusOut);
    pub fn file_write_at_all_begin(fh: File, offset: Offset, buf: SendBuffer, count: Count,
        datatype: Datatype);
    pub fn file_write_at_all_end(fh: File, buf: SendBuffer, status: StatusOut);
    pub fn file_write_ordered(fh: File, buf: SendBuffer, count: Count, datatype: Datatype,
        status: StatusOut);
    pub fn file_write_ordered_begin(fh: File, buf: SendBuffer, count: Count, datatype: Datatype);
    pub fn file_write_ordered_end(fh: File, buf: SendBuffer, status: StatusOut);
    pub fn file_write_shared(fh: File, buf: SendBuffer, count: Count, datatype: Datatype,
        status: StatusOut);
    pub fn register_datarep(datarep: Text, read_conversion_fn: ConversionFunction,
        write_conversion_fn: ConversionFunction, dtype_file_extent_fn: DatarepExtentFunction,
        extra_state: Address);
}
