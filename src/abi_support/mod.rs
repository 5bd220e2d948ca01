//! What the C ABI in `crates/abi` needs beyond the public API: untyped memory, operations that
//! outlive every borrow, and collectives chosen at run time.
//!
//! Nothing here is for other programs. It changes without notice, in any release.

mod collective;
mod operator;
mod rank;
mod stage;
pub mod tool;
pub mod window;

pub use rmpi_launch::rank::{UNIVERSE_VARIABLE, flush_c_streams, hosts_in_file};

pub use self::collective::{Collective, Neighborhood, Side};
pub use self::operator::Operator;
pub use self::rank::*;
pub use crate::data::op::reducer::{Elementwise, Reducer};
pub use crate::data::raw::{Data, Label, Layout, Memory, Opener, Run};
pub use crate::data::{Joiner, Shape};
pub use crate::engine::recycle::List;
pub use crate::file::{AccessMode, Coordination, FileTransfer, FileView, ParallelFile, Start};
pub use crate::p2p::Ticket;
pub use crate::p2p::round::Kind as CollectiveKind;
pub use crate::p2p::untyped::{Collector, Driver, Endpoint, Locked, Outcome, SendMode, Tickets};
