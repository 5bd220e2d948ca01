//! Files that the ranks of a communicator share.
//!
//! # Words
//!
//! - A *tiling* is MPI's view: a shape, repeated along the file.
//! - Its *stream* is the bytes that it picks, in order. File pointers count those.
//! - An *access* is the part of a stream that one call reads or writes.
//! - A *run* is a part of an access that is contiguous in the file.
//! - A *window* is an aligned part of the file that one rank, its *writer*, reads or writes for all.

mod disk;
mod facade;
mod gather;
mod opened;
mod place;
mod queue;
mod replace;
mod tiling;
mod transfer;
mod window;

pub use self::disk::Rights;
pub use self::facade::{File, FileMode};
pub(crate) use self::opened::Opened;
pub use self::place::{Place, Pointer};
pub(crate) use self::tiling::Tiling;
pub use self::transfer::{Party, Start};
pub(crate) use self::transfer::{ShortRead, Transfer};

fn invalid(cause: impl Into<String>) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidInput, cause.into())
}

/// For what only a faulty fabric can have told this rank.
#[cold]
fn damaged() -> crate::Error {
    crate::Error::other("a message between the ranks of a file arrived damaged")
}
