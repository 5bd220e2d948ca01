//! What messages are made of.

#[allow(dead_code, unused_imports)]
pub mod op;
