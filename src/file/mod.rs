//! Files that the ranks of a communicator share.
//!
//! # Words
//!
//! - A *view*, as in MPI, is a shape that is repeated along the file.
//! - Its *stream* is the bytes that it picks, in order. File pointers count those.
//! - An *access* is the part of a stream that one call reads or writes.
//! - A *run* is a part of an access that is contiguous in the file.
//! - A *stripe* is an aligned part of the file that one rank, its *aggregator*, reads or writes
//!   for all.

mod disk;
mod facade;
mod group;
mod opened;
mod place;
mod queue;
mod replace;
mod stripe;
mod transfer;
mod two_phase;
mod untyped;
mod view;

pub use self::disk::AccessMode;
pub use self::facade::{File, FileMode};
pub use self::place::{Place, Pointer};
pub use self::queue::Coordination;
pub(crate) use self::queue::THREAD_NAME;
pub use self::transfer::Start;
pub use self::untyped::{FileTransfer, ParallelFile};
pub use self::view::FileView;

fn invalid(cause: impl Into<String>) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidInput, cause.into())
}

/// For what only a faulty fabric can have told this rank.
#[cold]
fn damaged() -> crate::Error {
    crate::Error::other("a message between the ranks of a file arrived damaged")
}
