//! What messages are made of.

#[cfg(feature = "ndarray")]
mod array;
mod buffer;
mod bytes;
mod copy;
mod element;
pub(crate) mod exact;
pub(crate) mod ghosts;
mod layout;
pub(crate) mod object;
pub mod op;
mod partition;
pub(crate) mod raw;
mod region;
mod shape;
#[cfg(target_arch = "x86_64")]
mod vectors;

pub(crate) use self::buffer::Labelled;
pub use self::buffer::{Buffer, BufferMut, OwnedBuffer};
pub(crate) use self::bytes::{BytesMut, bytes_of, invalid_elements};
#[cfg(test)]
pub(crate) use self::copy::copies_exactly;
pub(crate) use self::copy::{
    IS_AMD, LINE_BYTES, PAGE_BYTES, copy_bytes, copy_from_memory, string_copy_crawls,
};
pub use self::element::Element;
pub(crate) use self::element::ElementType;
pub use self::layout::{Layout, View, ViewMut};
pub use self::partition::Partition;
pub(crate) use self::region::{Allocated, Region, RegionMut};
pub(crate) use self::shape::{Loop, Shape};
#[cfg(target_arch = "x86_64")]
pub(crate) use self::vectors::{copy_by_vectors, prefers_vectors};
