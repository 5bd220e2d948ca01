//! The parameters that must be converted before a definition can take them.

use crate::ffi::pointer::Out;
use crate::prelude::*;

/// An `MPI_Status *`, whose `MPI_STATUS_IGNORE` is not null.
#[repr(transparent)]
pub struct StatusPointer(StatusOut);

const STATUS_IGNORE: usize = 1;

impl From<StatusPointer> for StatusOut {
    #[inline(always)]
    fn from(StatusPointer(status): StatusPointer) -> Self {
        Self(status.0.filter(|pointer| pointer.addr().get() != STATUS_IGNORE))
    }
}

impl From<StatusPointer> for Statuses {
    #[inline(always)]
    fn from(statuses: StatusPointer) -> Self {
        StatusOut::from(statuses).as_array()
    }
}

/// An `MPI_File`, the one handle that is as wide as a pointer. Its upper half is zero.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct WideFile(usize);

impl From<WideFile> for File {
    fn from(file: WideFile) -> Self {
        Self::from_int(file.0 as i32)
    }
}

impl From<File> for WideFile {
    fn from(file: File) -> Self {
        Self(file.word())
    }
}

impl From<Out<WideFile>> for Out<File> {
    /// Clears the upper half, and lends the lower.
    fn from(file: Out<WideFile>) -> Self {
        let lower = Self(file.0.map(|pointer| pointer.cast()));
        if !lower.is_null() {
            let _ = lower.as_array().at(1).set(FILE_NULL);
        }
        lower
    }
}

impl AddressOut {
    /// Replaces the address of a predefined attribute's `T`, which was just put here, by its value.
    pub fn follow<T: Copy + Into<i64>>(self) -> Result<()> {
        let value = Out::<T>(std::ptr::NonNull::new(self.get()?.pointer().cast())).get()?;
        self.set(Address(value.into() as usize))
    }
}
