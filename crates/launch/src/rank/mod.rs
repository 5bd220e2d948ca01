//! A rank's side of the launcher: who it is, how it meets the others, and how it ends.
//!
//! ```no_run
//! use rmpi_launch::rank::{Link, Notice};
//!
//! let Some(link) = Link::claim()? else { return Ok(()) }; // No launcher: a world of one.
//! let addresses = link.exchange(b"where to reach me")?;
//! assert_eq!(addresses.len(), link.job().size);
//! link.finish()?;
//! while !matches!(link.wait_notice()?, Notice::AllFinished) {}
//! link.close();
//! # Ok::<(), rmpi_launch::rank::LinkError>(())
//! ```

mod channel;
mod claim;
mod error;
mod job;
mod link;
mod network;
mod other_launchers;
mod pmi;
mod spawn;
mod unmanaged;

pub use crate::liveness::silence_timeout;
pub use crate::sys::pmix::PMIX_THREAD_NAME;
pub use crate::sys::raw::flush_c_streams;
pub use error::LinkError;
pub use job::{Fabrics, Job, UNIVERSE_VARIABLE};
pub use link::{Link, Notice};
pub use network::Network;
pub use pmi::{AddressBook, Neighbors, Relayed};
pub use spawn::{Command, hosts_in_file};

pub(crate) use self::job::setting;
pub(crate) use self::network::{parse_interfaces, parse_ports};
pub use crate::binding::{Affinity, AffinityError, ThreadPlaces};
