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

    pub struct Constant {
        name: &'static str,
        pub value: i64,
        /// Its value in the standard ABI.
        pub standard: i64,
    }

    macro_rules! value {
        ($standard:expr) => {
            $standard
        };
        ($standard:expr => $mpich:expr) => {
            if cfg!(mpich) { $mpich } else { $standard }
        };
    }

    macro_rules! constants {
        ($($kind:ident { $($name:ident = $standard:expr $(=> $mpich:expr)?,)* })*) => {
            $($(constant!($kind, $name, value!($standard $(=> $mpich)?));)*)*

            /// By group.
            pub const CONSTANTS: &[&[Constant]] = &[$(&[$(Constant {
                name: stringify!($name),
                value: value!($standard $(=> $mpich)?),
                standard: $standard,
            },)*],)*];
        };
    }

    /// The group of constants that begins with `first`.
    pub fn group_of(first: &str) -> &'static [Constant] {
        CONSTANTS.iter().find(|group| group[0].name == first).expect("there is such a group")
    }

    /// The name of a constant in that group.
    pub fn constant_name(first: &str, value: i64) -> Option<String> {
        Some(c_name(group_of(first).iter().find(|constant| constant.value == value)?.name))
    }

    include!("constants.rs");
}
