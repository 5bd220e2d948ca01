//! The transport for RDMA networks, on a reliable datagram endpoint of libfabric's.
//!
//! A peer's stream travels in numbered *packets* ([`links`]), which are injected if they are short
//! and else go through bounce buffers. A long message is written straight from the sender's buffer
//! into the receiver's, and windows are read and written likewise ([`regions`], [`transfer`]).
//!
//! Providers move only when called, so the [`driver`] calls on the helper thread whenever the engine
//! does not. It answers connections and closings while the program computes, and it alone knows
//! whether the provider has a descriptor to sleep on.

mod card;
mod driver;
mod link;
mod links;
mod packet;
mod regions;
mod shared;
#[cfg(test)]
mod tests;
mod transfer;
mod transport;

pub use self::card::describe_host;
pub(crate) use self::card::{Wish, host_has_card};
pub(crate) use self::transport::{Member, Ofi};
