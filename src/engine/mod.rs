//! Matching, eager and rendezvous transfers, flow control and waiting, for one rank.
//!
//! [`Engine`] is the state behind the rank's one lock: the protocol, and the router under it.
//! [`Runtime`] holds the lock, and decides who drives the engine: a thread that waits, or else the
//! helper.

mod active;
mod attendance;
mod channel;
mod context_id;
mod frame;
mod helper;
mod inbound;
pub(crate) mod leniency;
mod lists;
mod lock;
mod matching;
mod need;
mod observer;
mod operation;
mod pacing;
mod placement;
mod polling;
mod protocol;
mod rdma;
mod receive;
mod recovery;
pub(crate) mod recycle;
mod rendezvous;
mod runtime;
mod send;
mod short;
mod shutdown;
mod snapshot;
mod spawn;
mod state;
mod survival;
mod task;
#[cfg(test)]
mod tests;
mod wait;
mod watch;

pub(crate) use self::active::Handler;
pub(crate) use self::channel::{Channels, Outgoing, Payload, Transfers};
pub(crate) use self::context_id::ContextId;
pub(crate) use self::frame::{ActiveHeader, Frame, PAYLOAD_BYTES_MAX, Violation};
pub(crate) use self::lists::ListId;
pub(crate) use self::lock::{Guard, Lock};
pub(crate) use self::matching::{ANY, Envelope, Key};
pub use self::need::Exclusion;
pub(crate) use self::need::{Form, Need, Sleeper, Wait};
pub(crate) use self::observer::{Name, Observer, Timed, name_call};
pub(crate) use self::operation::{Completion, Memory, OpId, Operations, Origin, Phase};
pub(crate) use self::pacing::Crowding;
pub(crate) use self::polling::PollCounts;
pub(crate) use self::receive::Message;
pub(crate) use self::runtime::{Entered, Runtime};
pub(crate) use self::send::{Mode, Send};
pub(crate) use self::snapshot::{Observation, Unmet};
pub(crate) use self::state::Engine;
pub(crate) use self::survival::{Ballot, Electorate, Fault, Tally};
pub(crate) use self::task::{Queue, Steps};
pub(crate) use self::watch::{Conditions, Watch};
