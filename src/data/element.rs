//! What a message is made of, and how its type is named on the wire.

use std::any::TypeId;
use std::fmt;

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

/// A type that travels as its bytes: every [`bytemuck::Pod`], such as numbers, arrays of them and
/// `#[repr(C)]` structs that derive it; and `bool` and `char`, which are validated on arrival.
pub trait Element: NoUninit + CheckedBitPattern + Zeroable + Send + Sync + 'static {}

impl<T: NoUninit + CheckedBitPattern + Zeroable + Send + Sync + 'static> Element for T {}

/// An element type as two programs can compare it: a primitive kind, or opaque with a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ElementType(u32);

/// Names and sizes by code. Codes travel between programs, so only append.
const PRIMITIVES: [(&str, usize); 19] = [
    ("bytes", 1),
    ("i8", 1),
    ("u16", 2),
    ("i16", 2),
    ("u32", 4),
    ("i32", 4),
    ("u64", 8),
    ("i64", 8),
    ("u128", 16),
    ("i128", 16),
    ("f32", 4),
    ("f64", 8),
    ("bool", 1),
    ("char", 4),
    ("a serialized object", 1),
    ("80-bit floats (long double on x86-64)", 16),
    ("128-bit floats (long double on aarch64)", 16),
    ("structs with 80-bit floats (long double on x86-64)", 1),
    ("structs with 128-bit floats (long double on aarch64)", 1),
];
const FIRST_OPAQUE: u32 = 64;

impl ElementType {
    /// `u8`, which matches every type.
    pub(crate) const BYTES: Self = Self(0);
    pub(crate) const OBJECT: Self = Self(14);
    /// C's two formats of `long double`, and the mixed structs that hold one.
    pub(crate) const X87: Self = Self(15);
    pub(crate) const QUAD: Self = Self(16);
    pub(crate) const WITH_X87: Self = Self(17);
    pub(crate) const WITH_QUAD: Self = Self(18);
    pub(crate) const BITS: u32 = 24;
    const CODE_MAX: u32 = (1 << Self::BITS) - 1;

    #[inline(always)]
    pub(crate) fn of<T: Element>() -> Self {
        const { assert!(size_of::<T>() > 0, "a zero-sized type cannot be counted in a message") };
        macro_rules! look_up {
            ($($code:expr => $primitive:ty),*) => {$(
                if TypeId::of::<T>() == TypeId::of::<$primitive>() {
                    return Self($code);
                }
            )*};
        }
        const WORD: u32 = if usize::BITS == 64 { 6 } else { 4 };
        look_up!(0 => u8, 11 => f64, 10 => f32, 1 => i8, 2 => u16, 3 => i16, 4 => u32, 5 => i32, 6 => u64, 7 => i64);
        look_up!(WORD => usize, WORD + 1 => isize, 8 => u128, 9 => i128, 12 => bool, 13 => char);
        Self((FIRST_OPAQUE as usize + size_of::<T>()).min(Self::CODE_MAX as usize) as u32)
    }

    pub(crate) fn code(self) -> u32 {
        self.0
    }

    pub(crate) fn from_code(code: u32) -> Self {
        Self(code & Self::CODE_MAX)
    }

    /// The size of one element; never zero.
    pub(crate) fn bytes(self) -> usize {
        PRIMITIVES
            .get(self.0 as usize)
            .map_or(self.0.saturating_sub(FIRST_OPAQUE).max(1) as usize, |&(_, size)| size)
    }

    #[inline]
    pub(crate) fn agrees_with(self, other: Self) -> bool {
        self == other || self == Self::BYTES || other == Self::BYTES
    }

    /// As [`agrees_with`](Self::agrees_with), for C's wide floats too. They match whatever their
    /// bytes alone would, except the other format.
    pub(crate) fn resembles(self, other: Self) -> bool {
        let stored = |element| match element {
            Self::X87 => (Self::of::<[u8; 16]>(), Some(Self::X87)),
            Self::QUAD => (Self::of::<[u8; 16]>(), Some(Self::QUAD)),
            Self::WITH_X87 => (Self::BYTES, Some(Self::X87)),
            Self::WITH_QUAD => (Self::BYTES, Some(Self::QUAD)),
            _ => (element, None),
        };
        let ((one, format), (other, other_format)) = (stored(self), stored(other));
        one.agrees_with(other) && format.zip(other_format).is_none_or(|(one, other)| one == other)
    }

    /// Whether they are the signed and the unsigned integers of one size.
    pub(crate) fn differs_in_sign(self, other: Self) -> bool {
        self.0 ^ other.0 == 1 && self.0 < 10
    }

    /// Whether any bytes make a value of this type.
    #[inline]
    pub(super) fn is_number(self) -> bool {
        self.0 < 12
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match PRIMITIVES.get(self.0 as usize) {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "structs of {} bytes", self.bytes()),
        }
    }
}

/// Zeroes the elements that are no value of their type, and returns whether all were valid.
pub(super) type Repair = fn(&mut [u8]) -> bool;

#[inline(always)]
pub(super) fn repair_for<T: Element>() -> Option<Repair> {
    fn repair<T: Element>(bytes: &mut [u8]) -> bool {
        let mut all_valid = true;
        for element in bytes.chunks_exact_mut(size_of::<T>()) {
            if !T::is_valid_bit_pattern(&bytemuck::pod_read_unaligned(element)) {
                element.fill(0);
                all_valid = false;
            }
        }
        all_valid
    }
    (!ElementType::of::<T>().is_number()).then_some(repair::<T>)
}
