//! The names that every function's definition uses: constants, parameter types and objects.

pub use self::constants::*;
pub use crate::error::{Error, Result};
pub use crate::ffi::*;
pub use crate::guarded::Guarded;
pub use crate::object::*;

// C programs use the rest.
#[allow(dead_code)]
mod constants {
    use crate::object::*;

    macro_rules! constant {
        (i32, $name:ident, $value:expr) => {
            pub const $name: i32 = $value;
        };
        ($handle:ident, $name:ident, $value:expr) => {
            pub const $name: $handle = $handle::constant($value);
        };
    }

    macro_rules! constants {
        ($($kind:ident { $($name:ident = $value:expr,)* })*) => {
            $($(constant!($kind, $name, $value);)*)*

            /// The name of a constant in the group that begins with `first`.
            pub fn constant_name(first: &str, value: i64) -> Option<String> {
                const GROUPS: &[&[(&str, i64)]] = &[$(&[$((stringify!($name), $value),)*],)*];
                let group = GROUPS.iter().find(|group| group[0].0 == first)?;
                let (name, _) = group.iter().find(|&&(_, known)| known == value)?;
                Some(format!("MPI_{}", name.replace("TWO_", "2")))
            }
        };
    }

    include!("constants.rs");
}
