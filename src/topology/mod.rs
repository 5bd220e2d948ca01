//! Communicators whose ranks have neighbors: grids and graphs, and halo plans on grids.

mod cart;
mod dims;
mod graph;
mod halo;

pub use self::cart::Cart;
pub(crate) use self::cart::Grid;
pub use self::dims::dims_create;
pub(crate) use self::dims::fill_dims;
pub use self::graph::Graph;
pub(crate) use self::halo::Cells;
pub use self::halo::{Accumulation, Flight, Ghosts, Halo};
