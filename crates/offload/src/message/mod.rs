//! Device memory in messages: the core's [`Transfer`], once for each direction.
//!
//! The packed form passes through stages in *chunks*, so that the device copies one while the host
//! sends or receives another. Within a node it goes from device to device instead, where it can.

mod incoming;
mod outgoing;

use rmpi::offload_support::Transfer;

pub(crate) use self::incoming::Incoming;
pub(crate) use self::outgoing::Outgoing;

/// Longer chunks spread the driver's calls thinner, and shorter ones let the two copies overlap sooner.
const CHUNK_BYTES_MAX: usize = 512 << 10;

/// Stands for a buffer that could not be opened, and fails the operation that is given it.
pub(crate) struct Failed(pub(crate) rmpi::Error);

impl Transfer for Failed {
    fn is_ready(&self, _: bool) -> rmpi::Result<bool> {
        Err(self.0.clone())
    }

    fn read(&self, _: usize, into: &mut [u8]) {
        into.fill(0);
    }

    fn write(&self, _: usize, _: &[u8]) {}

    fn finish(&self) -> rmpi::Result<()> {
        Err(self.0.clone())
    }
}
