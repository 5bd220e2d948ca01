//! Transports between ranks, and the trait that lets a program bring its own.
//!
//! A [`Fabric`] carries one ordered stream of bytes to each peer and gives the bytes no meaning:
//! framing, tags, matching and flow control live once, above it. [`conformance`] tests one.

mod adapter;
pub mod conformance;
mod exposed;
mod network;
pub(crate) mod ofi;
mod peer;
mod rdma;
mod remote;
pub(crate) mod router;
pub(crate) mod shm;
#[cfg(test)]
pub(crate) mod simulated;
mod stream;
pub(crate) mod tcp;
mod transport;

pub(crate) use self::exposed::ExposedRegion;
#[doc(hidden)]
pub use self::ofi::describe_host;
pub(crate) use self::peer::PROTOCOL_VERSION;
pub use self::peer::Peer;
pub(crate) use self::rdma::{Offload, Rdma, Target};
pub(crate) use self::remote::{Copied, Grant, RemoteKey, RemoteMemory};
pub use self::stream::{Fabric, Inbox};
pub(crate) use self::transport::{Body, Receiver};
