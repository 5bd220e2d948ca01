//! The buffer that a program attaches for buffered sends.
//!
//! The core copies such a send to the heap, so the buffer is never written, never full and always
//! flushed. It only limits the length of one message.

use crate::prelude::*;

const AUTOMATIC: Address = Address(abi::BUFFER_AUTOMATIC);

pub struct AttachedBuffer(Guarded<Option<(Address, i64)>>);

impl AttachedBuffer {
    pub const fn new() -> Self {
        Self(Guarded::new(None))
    }

    /// The one of `MPI_Buffer_attach`.
    pub fn of_process() -> &'static Self {
        static BUFFER: AttachedBuffer = AttachedBuffer::new();
        &BUFFER
    }

    pub fn attach(&self, start: Address, bytes: Count) -> Result<()> {
        let bytes = if start == AUTOMATIC { 0 } else { length(bytes)? as i64 };
        match &mut *self.0.lock() {
            Some(_) => return fail!(ERR_BUFFER, "a buffer is attached already"),
            vacant => *vacant = Some((start, bytes)),
        }
        Ok(())
    }

    pub fn detach(&self, start: AddressOut, bytes: CountOut) -> Result<()> {
        let (address, length) = self.0.lock().take().unwrap_or((Address(0), 0));
        start.set(address)?;
        bytes.set_or_undefined(Some(length))
    }

    /// The longest message that it takes, if there is a buffer.
    pub fn room(&self) -> Option<usize> {
        self.0
            .lock()
            .map(|(start, bytes)| if start == AUTOMATIC { usize::MAX } else { bytes as usize })
    }
}
