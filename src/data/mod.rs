//! What messages are made of.

#[cfg(feature = "ndarray")]
mod array;
mod buffer;
mod bytes;
mod copy;
mod element;
pub(crate) mod exact;
mod foreign;
pub(crate) mod ghosts;
mod handover;
mod kernel;
mod layout;
pub(crate) mod object;
pub mod op;
mod partition;
pub(crate) mod raw;
mod region;
mod shape;

pub(crate) use self::buffer::Labelled;
pub use self::buffer::sealed::{OnHeap, Readable, Writable};
pub use self::buffer::{Buffer, BufferMut, OwnedBuffer};
pub(crate) use self::bytes::{BytesMut, bytes_of, invalid_elements};
pub(crate) use self::copy::{copy_bytes, copy_from_memory, copy_to_memory};
pub use self::element::Element;
pub(crate) use self::element::ElementType;
pub use self::foreign::{FOREIGN_PIECE_BYTES, Landing, Transfer};
pub(crate) use self::handover::{Handover, copy_for_another_core};
pub use self::layout::{Layout, View, ViewMut};
pub use self::partition::Partition;
pub(crate) use self::region::Allocated;
pub use self::region::{Region, RegionMut};
pub use self::shape::{Joiner, Row, Shape};
