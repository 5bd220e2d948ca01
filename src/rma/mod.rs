//! One-sided communication: memory that other ranks read and write without its owner's help.
//!
//! Each member of a window has a *part*. The ranks of a node map each other's allocated parts and
//! use them in place, and may have the kernel copy long stretches of the program's own memory. Between
//! nodes a network card may read, write and update a part. Every other access is an RMA operation for the engine of the part's owner.
//!
//! [`RawWindow`](raw::RawWindow) works on bytes and trusts its caller. [`Window`] and [`Epoch`] add
//! the types and the rules that make it safe, and [`untyped`] adds the epochs of a C program.

mod borrow;
mod card_atomics;
mod card_offer;
mod control;
mod counter;
mod create;
mod epoch;
mod holds;
mod layout;
mod memory;
#[cfg(doctest)]
mod misuse;
mod place;
mod raw;
mod raw_epoch;
mod remote;
mod single_copy;
mod span;
mod targets;
mod transfer;
mod typed;
pub(crate) mod untyped;
mod vectors;
mod view;

pub(crate) use self::counter::Counter;
pub use self::epoch::Epoch;
pub(crate) use self::holds::HeldLock;
pub(crate) use self::remote::held_locks;
pub use self::remote::{Thoroughness, Until};
pub use self::typed::Window;
pub use self::view::{Frozen, OwnPart};
