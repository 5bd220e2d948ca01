//! The program's own errors, as [`Error`]s.

use super::{Error, with_sources};

macro_rules! convert_to_other {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::other(error)
            }
        }
    )*};
}

convert_to_other!(
    std::io::Error,
    std::num::ParseIntError,
    std::num::ParseFloatError,
    Box<dyn std::error::Error + Send + Sync>,
    String,
    &str
);

/// One of rmpi's own comes back as it was, unless it has gained a context.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        (*error).downcast_ref().cloned().unwrap_or_else(|| Self::other(error))
    }
}

/// One of rmpi's own comes back as it was. Any other cannot cross threads, so only its text does.
impl From<Box<dyn std::error::Error>> for Error {
    fn from(error: Box<dyn std::error::Error>) -> Self {
        error.downcast_ref().cloned().unwrap_or_else(|| Self::other(with_sources(&*error)))
    }
}
