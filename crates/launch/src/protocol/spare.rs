//! The way to its link for a rank whose wrapper has closed the descriptor.
//!
//! The rank sends the daemon's abstract socket a request, with one end of a socket pair attached. If
//! the secret is right and the link has not been claimed, the daemon answers there with one byte and
//! the link.

use std::fmt;
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::net::SocketAddrUnix;

/// Holds a [`Spare`].
pub(crate) const SPARE_VARIABLE: &str = "RMPI_LINK_SPARE";

/// The secret, and the inode of the link.
pub(crate) type Request = [u8; 16];

/// What ranks are told of their daemon.
#[derive(Clone, Copy)]
pub(crate) struct Spare {
    /// Of its socket. Anybody on the host can see that.
    pub(crate) name: u64,
    pub(crate) secret: u64,
    /// Its [`network_namespace`].
    pub(crate) network: u64,
}

/// This thread's, or 0 if `/proc` does not say.
pub(crate) fn network_namespace() -> u64 {
    std::fs::metadata("/proc/thread-self/ns/net").map_or(0, |namespace| namespace.ino())
}

impl Spare {
    pub(crate) fn from_environment() -> Option<Self> {
        let text = std::env::var(SPARE_VARIABLE).ok()?;
        let mut numbers = text.split(':').map(|number| u64::from_str_radix(number, 16).ok());
        Some(Self { name: numbers.next()??, secret: numbers.next()??, network: numbers.next()?? })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddrUnix> {
        Ok(SocketAddrUnix::new_abstract_name(format!("rmpi-daemon-{:x}", self.name).as_bytes())?)
    }

    pub(crate) fn request(&self, inode: u64) -> Request {
        (u128::from(self.secret) << 64 | u128::from(inode)).to_le_bytes()
    }
}

impl fmt::Display for Spare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}:{:x}:{:x}", self.name, self.secret, self.network)
    }
}
