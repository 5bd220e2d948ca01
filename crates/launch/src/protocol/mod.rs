//! What ranks, daemons and the head say to each other, and how it is encoded.

#[cfg(test)]
mod fuzz;
pub(crate) mod link;
pub(crate) mod spare;
pub(crate) mod stream;
#[cfg(test)]
mod tests;
pub(crate) mod tree;
pub(crate) mod wire;
