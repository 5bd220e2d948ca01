//! Room for the state of a higher layer, whose types this one may not name.

use std::any::Any;
use std::sync::OnceLock;

/// Holds one value, which is made on first use and dropped with its owner.
#[derive(Default)]
pub(crate) struct Extension(OnceLock<Box<dyn Any + Send + Sync>>);

impl Extension {
    #[inline]
    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        self.0.get()?.downcast_ref()
    }

    /// # Panics
    /// If it holds a value of another type.
    #[inline]
    pub(crate) fn get_or_init<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(|| Box::new(make())).downcast_ref().expect("one layer uses it")
    }
}
