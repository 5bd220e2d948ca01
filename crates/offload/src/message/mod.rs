//! Device memory in messages: the core's [`Transfer`], once for each direction.
//!
//! The packed form passes through stages in *chunks*, so that the device copies one while the host
//! sends or receives another. Within a node it goes from device to device instead, where it can.

mod incoming;
mod outgoing;

pub(crate) use self::incoming::Incoming;
pub(crate) use self::outgoing::Outgoing;
