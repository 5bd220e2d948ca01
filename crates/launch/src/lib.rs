//! The launcher behind `rmpirun`.
