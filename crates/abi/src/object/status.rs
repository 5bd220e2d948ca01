//! `MPI_Status`.

use crate::prelude::*;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    /// The struct is aligned only for an `int`.
    bytes: [u8; 8],
    pub cancelled: i32,
    spare: [i32; 2],
}

impl Status {
    /// Of a request that is null or inactive, and of anything but a receive.
    pub const EMPTY: Self = Self::new(ANY_SOURCE, ANY_TAG, 0);
    pub const FROM_NULL_PEER: Self = Self::new(PROC_NULL, ANY_TAG, 0);
    pub const CANCELLED: Self = Self { cancelled: 1, ..Self::EMPTY };

    #[inline]
    pub const fn new(source: i32, tag: i32, bytes: usize) -> Self {
        let bytes = (bytes as i64).to_ne_bytes();
        Self { source, tag, error: SUCCESS, bytes, cancelled: 0, spare: [0; 2] }
    }

    pub fn bytes(&self) -> i64 {
        i64::from_ne_bytes(self.bytes)
    }

    pub fn set_bytes(&mut self, bytes: i64) {
        self.bytes = bytes.to_ne_bytes();
    }
}

impl From<rmpi::Status> for Status {
    #[inline]
    fn from(status: rmpi::Status) -> Self {
        let of = |source| Self::new(source as i32, status.tag as i32, status.bytes);
        status.source.map_or(Self::FROM_NULL_PEER, of)
    }
}

impl StatusOut {
    /// Writes all but the error field, unless the status is ignored.
    #[inline]
    pub fn report(self, status: Status) {
        self.update(|out| {
            (out.source, out.tag) = (status.source, status.tag);
            (out.bytes, out.cancelled) = (status.bytes, status.cancelled);
        });
    }

    /// Ends a blocking receive or probe.
    #[inline]
    pub fn conclude(self, outcome: rmpi::Result<rmpi::Status>) -> Result<()> {
        match outcome {
            Ok(status) => self.report(status.into()),
            Err(error) => return Err(self.report_failure(error)),
        }
        Ok(())
    }

    #[cold]
    fn report_failure(self, error: rmpi::Error) -> Error {
        use rmpi::Error::{ElementType, Truncated};
        if let Truncated { from, tag, .. } | ElementType { from, tag, .. } = error {
            self.report(Status::new(from as i32, tag as i32, 0));
        }
        error.into()
    }
}
