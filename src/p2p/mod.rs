//! Sends and receives on a context: blocking, as requests, in scopes, and as steps of a collective.
//!
//! This is where borrows are handed to the engine, and so where they must be taken back.

mod address;
mod borrowed;
mod message;
#[cfg(doctest)]
mod misuse;
mod request;
pub(crate) mod round;
mod scope;
mod status;
mod ticket;
mod verbs;
mod wait_many;

pub use self::address::{Any, Source, Tag};
pub use self::message::Message;
pub(crate) use self::request::FromMessage;
pub use self::request::{Cancelled, Request};
pub use self::scope::Scope;
pub use self::status::Status;
pub use self::ticket::Ticket;
pub use self::wait_many::{wait_all, wait_any, wait_some};

/// Where in the program a call was made.
pub(crate) type Site = &'static std::panic::Location<'static>;
