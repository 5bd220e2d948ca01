//! What messages are made of.

#[cfg(feature = "ndarray")]
mod array;
mod buffer;
mod bytes;
mod copy;
mod datatype;
mod element;
pub(crate) mod exact;
mod foreign;
pub(crate) mod ghosts;
mod handover;
mod kernel;
pub(crate) mod layout;
pub(crate) mod object;
pub mod op;
mod partition;
pub(crate) mod raw;
mod region;
mod shape;
mod strides;
mod view;

pub(crate) use self::buffer::Labelled;
pub use self::buffer::sealed::{Lasting, OnHeap, Readable, Writable};
pub use self::buffer::{Buffer, BufferMut, BufferOf, Data, OwnedBuffer};
pub(crate) use self::bytes::{BytesMut, bytes_of, invalid_elements, is_dense};
pub(crate) use self::copy::{copy_bytes, copy_from_memory, copy_to_memory};
pub use self::datatype::{Datatype, Fieldless, Form, Tuple};
pub(crate) use self::datatype::{blank, blank_vec, packed_bytes, reader};
pub use self::element::Element;
pub(crate) use self::element::ElementType;
pub use self::foreign::{FOREIGN_PIECE_BYTES, Landing, Transfer};
pub(crate) use self::handover::{Handover, copy_for_another_core};
pub use self::layout::Layout;
pub use self::partition::Partition;
pub(crate) use self::region::Allocated;
pub use self::region::{Region, RegionMut};
pub use self::shape::{Joiner, Row, Shape};
pub use self::view::{View, ViewMut};
