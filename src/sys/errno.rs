//! The error numbers that the layers above name.

use std::io;

pub(crate) const OUT_OF_MEMORY: i32 = libc::ENOMEM;
pub(crate) const IS_DIRECTORY: i32 = libc::EISDIR;
pub(crate) const PROTOCOL: i32 = libc::EPROTO;

/// The option of `ulimit` that raises the limit which a failed call may have run into.
pub(crate) fn ulimit_option(cause: &io::Error) -> Option<&'static str> {
    match cause.raw_os_error()? {
        libc::EMFILE => Some("-n"),
        libc::ENOMEM => Some("-v"),
        libc::EFBIG => Some("-f"),
        libc::EAGAIN => Some("-u"),
        _ => None,
    }
}
