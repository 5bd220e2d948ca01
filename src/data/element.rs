//! What a message is made of, and how its type is named on the wire.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use crate::locked::MutexExt;

/// A type that travels as its bytes: every [`bytemuck::Pod`], such as numbers, arrays of them and
/// `#[repr(C)]` structs that derive it; and `bool` and `char`, which are validated on arrival.
/// Messages also take types with padding: see [`Datatype`](crate::Datatype).
pub trait Element: NoUninit + CheckedBitPattern + Zeroable + Send + Sync + 'static {}

impl<T: NoUninit + CheckedBitPattern + Zeroable + Send + Sync + 'static> Element for T {}

/// An element type as two programs can compare it: a primitive kind, opaque with a size, or a
/// derived struct's size and fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElementType(u32);

/// Names and sizes by code. Codes travel between programs, so only append.
const PRIMITIVES: [(&str, usize); 23] = [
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
    ("f16", 2),
    ("bf16", 2),
    ("Complex<f32>", 8),
    ("Complex<f64>", 16),
];
const FIRST_OPAQUE: u32 = 64;

// A derived struct's code holds, from its highest bit: a mark, a class of sizes, as much of the
// fingerprint as there is room for, and the size.
const CLASS_SHIFT: u32 = 24;
const DERIVED: u32 = 1 << (ElementType::BITS - 1);
/// By class.
const SIZE_BITS: [u32; 8] = [4, 5, 6, 7, 8, 11, 15, 23];
pub(super) const DERIVED_BYTES_MAX: usize = (1 << SIZE_BITS[7]) - 1;

/// The fields of the derived structs that this process has used, for errors.
static FIELDS: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());

impl ElementType {
    /// `u8`, which matches every type.
    pub(crate) const BYTES: Self = Self(0);
    pub(crate) const OBJECT: Self = Self(14);
    /// C's two formats of `long double`, and the mixed structs that hold one.
    pub(crate) const X87: Self = Self(15);
    pub(crate) const QUAD: Self = Self(16);
    pub(crate) const WITH_X87: Self = Self(17);
    pub(crate) const WITH_QUAD: Self = Self(18);
    pub(crate) const F16: Self = Self(19);
    pub(crate) const BF16: Self = Self(20);
    const COMPLEX_F32: Self = Self(21);
    const COMPLEX_F64: Self = Self(22);
    pub(crate) const BITS: u32 = 28;
    const CODE_MAX: u32 = (1 << Self::BITS) - 1;

    #[inline(always)]
    pub(super) fn of_element<T: Element>() -> Self {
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
        #[cfg(feature = "half")]
        look_up!(Self::F16.0 => half::f16, Self::BF16.0 => half::bf16);
        #[cfg(feature = "num-complex")]
        look_up!(Self::COMPLEX_F32.0 => num_complex::Complex32, Self::COMPLEX_F64.0 => num_complex::Complex64);
        Self::opaque(size_of::<T>())
    }

    #[inline(always)]
    fn opaque(bytes: usize) -> Self {
        Self((FIRST_OPAQUE as usize + bytes).min((1 << CLASS_SHIFT) - 1) as u32)
    }

    /// Of a struct whose `fields`, in words, take up `bytes`.
    pub(super) fn derived(bytes: usize, fingerprint: u32, fields: String) -> Self {
        let class = SIZE_BITS.partition_point(|&bits| bytes >> bits > 0);
        let hash = (fingerprint << SIZE_BITS[class]) % (1 << CLASS_SHIFT);
        let code = DERIVED | (class as u32) << CLASS_SHIFT | hash | bytes as u32;
        FIELDS.locked().entry(code).or_insert(fields);
        Self(code)
    }

    pub(crate) fn code(self) -> u32 {
        self.0
    }

    pub(crate) fn from_code(code: u32) -> Self {
        Self(code & Self::CODE_MAX)
    }

    /// The size of one element; never zero.
    #[inline]
    pub(crate) fn bytes(self) -> usize {
        if self.0 >= DERIVED {
            let bits = SIZE_BITS[((self.0 - DERIVED) >> CLASS_SHIFT) as usize % SIZE_BITS.len()];
            return (self.0 % (1 << bits)).max(1) as usize;
        }
        PRIMITIVES
            .get(self.0 as usize)
            .map_or(self.0.saturating_sub(FIRST_OPAQUE).max(1) as usize, |&(_, size)| size)
    }

    #[inline]
    pub(crate) fn agrees_with(self, other: Self) -> bool {
        self == other || self == Self::BYTES || other == Self::BYTES
    }

    /// As [`agrees_with`](Self::agrees_with), for types that some programs know only by their size.
    /// Those match whatever their bytes alone would, except another format. C has a complex number
    /// as its parts.
    pub(crate) fn resembles(self, other: Self) -> bool {
        let stored = |element| match element {
            Self::X87 => (Self::opaque(16), Some(Self::X87)),
            Self::QUAD => (Self::opaque(16), Some(Self::QUAD)),
            Self::WITH_X87 => (Self::BYTES, Some(Self::X87)),
            Self::WITH_QUAD => (Self::BYTES, Some(Self::QUAD)),
            Self::F16 | Self::BF16 | Self::COMPLEX_F32 | Self::COMPLEX_F64 => {
                (Self::opaque(element.bytes()), Some(element))
            }
            _ => (element, None),
        };
        let parts = [
            [Self::COMPLEX_F32, Self::of_element::<f32>()],
            [Self::COMPLEX_F64, Self::of_element::<f64>()],
        ];
        if parts.contains(&[self, other]) || parts.contains(&[other, self]) {
            return true;
        }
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
        self.0 < 12 || (Self::F16.0..=Self::COMPLEX_F64.0).contains(&self.0)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match PRIMITIVES.get(self.0 as usize) {
            Some((name, _)) => f.write_str(name),
            None if self.0 < DERIVED => write!(f, "structs of {} bytes", self.bytes()),
            None => match FIELDS.locked().get(&self.0) {
                Some(fields) => write!(f, "structs of {fields}"),
                None => write!(f, "structs of {} bytes with other fields", self.bytes()),
            },
        }
    }
}
