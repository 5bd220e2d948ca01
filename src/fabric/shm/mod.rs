//! The transport within a node: rings and bounce buffers in one memfd, and single copies between
//! address spaces.

mod backing;
mod claim;
mod detour;
mod exposed;
mod fastbox;
mod node;
mod pair;
mod ring;
mod segment;
mod senders;
mod sleep;
mod stream;
mod sync;
#[cfg(all(test, not(loom)))]
mod tests;
mod transport;

pub(crate) use self::node::Node;
pub(crate) use self::segment::{ARENA_BYTES, Segment};
pub(crate) use self::transport::Shm;
