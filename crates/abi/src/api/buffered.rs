//! Attached buffers. [`AttachedBuffer`] says why a flush has nothing to wait for.

use crate::prelude::*;

pub fn buffer_attach(buffer: Address, size: Count) -> Result<()> {
    AttachedBuffer::of_process().attach(buffer, size)
}

pub fn buffer_detach(buffer_addr: AddressOut, size: CountOut) -> Result<()> {
    AttachedBuffer::of_process().detach(buffer_addr, size)
}

pub fn buffer_flush() -> Result<()> {
    Ok(())
}

pub fn buffer_iflush(request: Out<Request>) -> Result<()> {
    request.set(Operation::DONE)
}

pub fn comm_attach_buffer(comm: Comm, buffer: Address, size: Count) -> Result<()> {
    comm.get()?.buffer.attach(buffer, size)
}

pub fn comm_detach_buffer(comm: Comm, buffer_addr: AddressOut, size: CountOut) -> Result<()> {
    comm.get()?.buffer.detach(buffer_addr, size)
}

pub fn comm_flush_buffer(comm: Comm) -> Result<()> {
    comm.get().map(drop)
}

pub fn comm_iflush_buffer(comm: Comm, request: Out<Request>) -> Result<()> {
    comm.get().and_then(|_| buffer_iflush(request))
}

pub fn session_attach_buffer(session: Session, buffer: Address, size: Count) -> Result<()> {
    session.get()?.buffer.attach(buffer, size)
}

pub fn session_detach_buffer(
    session: Session,
    buffer_addr: AddressOut,
    size: CountOut,
) -> Result<()> {
    session.get()?.buffer.detach(buffer_addr, size)
}

pub fn session_flush_buffer(session: Session) -> Result<()> {
    session.get().map(drop)
}

pub fn session_iflush_buffer(session: Session, request: Out<Request>) -> Result<()> {
    session.get().and_then(|_| buffer_iflush(request))
}
