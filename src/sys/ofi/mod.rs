//! libfabric, loaded at run time: its providers' offers, and one reliable datagram endpoint.
//!
//! Rules:
//! 1. The library is what its name promises: its functions and tables are those of [`types`], and
//!    it keeps to its manual. It is never unloaded.
//! 2. An object is used from its opening to its closing, by one thread at a time for each domain,
//!    and is closed before those that it was opened on.
//! 3. From the posting of an operation until its completion, or until the endpoint is closed, its
//!    context and its memory are the provider's.
//! 4. A [`Buffer`] alone reaches its part of a pool, which lives as long as any of its buffers.
#![allow(unsafe_code)]

mod buffer;
mod endpoint;
mod library;
mod object;
mod offer;
mod types;

pub(crate) use self::buffer::Buffer;
pub(crate) use self::endpoint::{
    Address, Atomic, AtomicOp, Chunk, Completion, Endpoint, Local, Motion, Number, Registration,
    Sizes, Work,
};
pub(crate) use self::library::{Library, THREAD_NAME};
pub(crate) use self::offer::Offer;
