//! The C ABI's name for an operation under way.

use crate::engine::OpId;

/// An operation in the engine. It must be collected, withdrawn or detached, or else it leaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub(crate) OpId);
