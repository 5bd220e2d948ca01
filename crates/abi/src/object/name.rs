//! The name that a program gives an object.

use crate::prelude::*;

pub struct Name(Guarded<Option<Vec<u8>>>);

impl Name {
    pub const fn new() -> Self {
        Self(Guarded::new(None))
    }

    pub fn set(&self, name: &[u8]) {
        *self.0.lock() = Some(name.trim_ascii_end().to_vec());
    }

    /// An object whose name has not been set goes by the name of its `constant`, if it has one.
    pub fn get(&self, constant: Option<String>, name: TextOut, length: Out<i32>) -> Result<()> {
        let known = self.0.lock().clone().or(constant.map(String::into_bytes));
        length.set(name.set(known.unwrap_or_default(), MAX_OBJECT_NAME)?)
    }
}
