//! Windows by active messages: accesses to parts that this rank has not mapped, and the service of
//! its own part to ranks that have not mapped that.
//!
//! An *origin* sends RMA operations to a *target*. Each peer's frames stay in order and are carried
//! out as they arrive, so one answer vouches for all that went before it.

mod card;
mod engine;
mod locks;
mod op;
mod origin;
mod registry;
mod synchronise;
mod target;
#[cfg(test)]
mod tests;

pub(super) use self::engine::WindowEngine;
pub(crate) use self::engine::held_locks;
pub use self::origin::Until;
pub(super) use self::origin::{Access, Address};
pub(super) use self::registry::{Backing, Keeper, Published, Registration, Signal};
pub(super) use self::synchronise::Targets;
pub use self::synchronise::Thoroughness;
