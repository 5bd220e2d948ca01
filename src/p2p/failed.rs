//! How a request fails.

use std::fmt;

use super::borrow::Ended;
use crate::{Error, Result};

/// A request that has failed, with what it held. `?` makes it its [`Error`].
#[non_exhaustive]
pub struct Failed<T> {
    /// Its place among the requests that were waited for.
    pub index: usize,
    /// Why.
    pub error: Error,
    /// What the request would have given. An `i` collective's buffers are lost, as they are if the job
    /// has ended.
    pub buffer: Option<T>,
}

impl<T> Failed<T> {
    pub(super) fn at(index: usize) -> impl FnOnce((Box<Error>, Option<T>)) -> Self {
        move |(error, buffer)| Self { index, error: *error, buffer }
    }
}

impl<T> From<Failed<T>> for Error {
    fn from(failed: Failed<T>) -> Self {
        failed.error
    }
}

impl<T> fmt::Display for Failed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "request {}: {}", self.index, self.error)
    }
}

impl<T> fmt::Debug for Failed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T> std::error::Error for Failed<T> {}

#[inline]
pub(super) fn dropping_buffer<T>(ended: Ended<T>) -> Result<T> {
    ended.map_err(|(error, _)| *error)
}
