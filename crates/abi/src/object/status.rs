//! What goes into an `MPI_Status`. Its layout is the ABI's.

use crate::prelude::*;

impl Status {
    /// Of a request that is null or inactive, and of anything but a receive.
    pub const EMPTY: Self = Self::new(ANY_SOURCE, ANY_TAG, 0);
    pub const FROM_NULL_PEER: Self = Self::new(PROC_NULL, ANY_TAG, 0);
    pub const CANCELLED: Self = Self::EMPTY.with_cancelled(true);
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
            out.copy_hidden_fields(status);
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
