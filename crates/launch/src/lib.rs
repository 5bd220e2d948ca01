//! The launcher behind `rmpirun`, and a rank's side of the link to it.

mod node_map;
mod protocol;
pub mod rank;
mod sys;
