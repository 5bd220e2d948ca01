//! Packing. The packed form is the bytes that a message carries, with no header.

use crate::object::datatype::{external, too_large};
use crate::prelude::*;

/// Has `work` use the next `bytes` of a buffer of `size`, and moves `position` past them.
fn advance(
    buffer: Buffer,
    size: i64,
    position: CountOut,
    bytes: usize,
    work: impl FnOnce(&mut [u8]),
) -> Result<()> {
    let (start, size) = (length(position.get()?)?, length(size)?);
    if start + bytes > size {
        return fail!(
            ERR_TRUNCATE,
            "{bytes} bytes from position {start} do not fit a buffer of {size}"
        );
    }
    buffer.with_bytes(start, bytes, work)?;
    position.set((start + bytes) as i64)
}

pub fn pack(
    inbuf: SendBuffer,
    incount: Count,
    datatype: Datatype,
    outbuf: Buffer,
    outsize: Count,
    position: CountOut,
    comm: Comm,
) -> Result<()> {
    let memory = comm.get().and(inbuf.memory(incount, datatype))?;
    advance(outbuf, outsize, position, memory.bytes(), |packed| memory.pack_into(packed))
}

pub fn unpack(
    inbuf: SendBuffer,
    insize: Count,
    position: CountOut,
    outbuf: Buffer,
    outcount: Count,
    datatype: Datatype,
    comm: Comm,
) -> Result<()> {
    let memory = comm.get().and(outbuf.memory(outcount, datatype))?;
    advance(inbuf, insize, position, memory.bytes(), |packed| memory.unpack(packed))
}

pub fn pack_size(incount: Count, datatype: Datatype, comm: Comm, size: CountOut) -> Result<()> {
    let each = comm.get().and(datatype.get())?.map.bytes;
    size.set_or_undefined(Some(each.checked_mul(length(incount)? as i64).ok_or_else(too_large)?))
}

fn external_bytes(datarep: Text, count: Count, datatype: Datatype) -> Result<i64> {
    if datarep.bytes()? != b"external32" {
        return fail!(
            ERR_UNSUPPORTED_DATAREP,
            "the representation is `external32`, not `{}`",
            datarep.to_lossy()?
        );
    }
    external::bytes(&datatype.get()?.map, count)
}

pub fn pack_external(
    datarep: Text,
    inbuf: SendBuffer,
    incount: Count,
    datatype: Datatype,
    outbuf: Buffer,
    outsize: ByteCount,
    position: ByteCountOut,
) -> Result<()> {
    let bytes = external_bytes(datarep, incount, datatype)? as usize;
    let (map, native) = (&datatype.get()?.map, inbuf.memory(incount, datatype)?.to_vec());
    advance(outbuf, outsize, position.into(), bytes, |packed| {
        external::encode(map, incount, &native, packed)
    })
}

pub fn unpack_external(
    datarep: Text,
    inbuf: SendBuffer,
    insize: ByteCount,
    position: ByteCountOut,
    outbuf: Buffer,
    outcount: Count,
    datatype: Datatype,
) -> Result<()> {
    let bytes = external_bytes(datarep, outcount, datatype)? as usize;
    let (map, memory) = (&datatype.get()?.map, outbuf.memory(outcount, datatype)?);
    advance(inbuf, insize, position.into(), bytes, |packed| {
        let mut native = vec![0; memory.bytes()];
        external::decode(map, outcount, packed, &mut native);
        memory.unpack(&native);
    })
}

pub fn pack_external_size(
    datarep: Text,
    incount: Count,
    datatype: Datatype,
    size: ByteCountOut,
) -> Result<()> {
    size.set(external_bytes(datarep, incount, datatype)?)
}
