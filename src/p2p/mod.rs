//! Sends and receives on a context: blocking, as requests, in scopes, and as steps of a collective.
//!
//! Each call begins at an [`Endpoint`]. Only [`borrow`] hands a program's buffer to the engine.

mod blocking;
mod borrow;
mod endpoint;
mod message;
#[cfg(doctest)]
mod misuse;
mod object;
mod request;
pub(crate) mod round;
mod scope;
mod status;
pub(crate) mod untyped;
mod wait_many;

pub use self::borrow::Scope;
pub(crate) use self::endpoint::Endpoint;
pub use self::endpoint::{Any, Source, Tag};
pub use self::message::Message;
pub use self::request::{Cancelled, Request};
pub use self::status::Status;
pub use self::untyped::Ticket;
pub use self::wait_many::{wait_all, wait_any, wait_some};

/// Where in the program a call was made.
pub(crate) type Site = &'static std::panic::Location<'static>;
