//! What messages are made of.

mod buffer;
mod bytes;
mod element;
pub(crate) mod exact;
pub mod op;
mod region;
mod shape;

pub use self::buffer::{Buffer, BufferMut, OwnedBuffer};
pub(crate) use self::bytes::{BytesMut, bytes_of, copy_bytes, invalid_elements};
pub use self::element::Element;
pub(crate) use self::element::ElementType;
pub(crate) use self::region::{Allocated, Region, RegionMut};
