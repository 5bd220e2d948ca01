//! Collectives as values.

mod collective;
mod fit;
mod kinds;
mod sides;

pub use self::collective::Collective;
pub use self::kinds::*;
pub use self::sides::{Blocks, InPlace, Input, Output, Ranges, Terms};
