//! Filling ghost cells from the ranks that own them: on a Cartesian grid, or by index.

mod grid;
mod indexed;
mod link;
mod neighbor;
mod plan;
mod slots;

pub use self::indexed::{Accumulation, Ghosts};
pub(crate) use self::neighbor::Cells;
pub use self::plan::{Flight, Halo};
