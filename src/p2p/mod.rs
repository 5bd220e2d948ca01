//! Sends and receives on a context: blocking, as requests, in scopes, and as steps of a collective.
//!
//! Each call begins at an [`Endpoint`]. Only [`borrow`] hands a program's buffer to the engine.

mod blocking;
mod borrow;
mod call;
mod endpoint;
mod failed;
mod group;
mod message;
#[cfg(doctest)]
mod misuse;
mod object;
mod plan;
mod request;
pub(crate) mod round;
mod scope;
mod status;
pub(crate) mod untyped;
mod wait_many;

pub use self::borrow::Scope;
pub use self::call::{Call, RecvFrom, SendTo};
pub(crate) use self::call::{Make, Task, Work};
pub(crate) use self::endpoint::Endpoint;
pub use self::endpoint::{Any, Source, Tag};
pub use self::failed::Failed;
pub use self::group::{Requests, Wait};
pub use self::message::Message;
pub use self::plan::Plan;
pub use self::request::{Cancelled, Request};
pub use self::status::Status;
pub use self::untyped::Ticket;
pub use self::wait_many::{test_all, test_any, wait_all, wait_any, wait_some};
pub(crate) use crate::error::Site;
