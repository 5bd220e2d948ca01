//! What the code that `#[derive(Data)]` writes needs.
//!
//! Nothing here is for other programs. It changes without notice, in any release.

pub use crate::data::{Fieldless, Form, Readable, Region, RegionMut, Writable};
