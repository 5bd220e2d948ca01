//! Arithmetic on 16-bit floats, through `f32`.
//!
//! The conversions have no branches, so that a loop over them compiles to vector instructions on any
//! processor. Those of the `half` crate go one value at a time.

use ::half::{bf16, f16};

use super::{Max, Min, Operator, Product, Reducible, SUM_IN_F32, Sum};
use crate::data::{Element, ElementType};

/// Adds `f16` or `bf16` values as `f32`, and rounds once at the end, where [`Sum`] rounds after each
/// rank's term. Twice as many bytes travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SumInF32;

trait Half: Element + bytemuck::Pod {
    fn widen(self) -> f32;
    /// Rounds to the nearest, and a tie to the even one.
    fn narrow(value: f32) -> Self;
}

/// Drops the lowest `bits`, rounding as [`Half::narrow`] does.
#[inline(always)]
fn round_off(word: u32, bits: u32) -> u32 {
    word.wrapping_add((1 << (bits - 1)) - 1 + (word >> bits & 1)) >> bits
}

impl Half for bf16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        const QUIET: u32 = 0x40;
        let word = value.to_bits();
        Self::from_bits(if value.is_nan() { word >> 16 | QUIET } else { round_off(word, 16) } as u16)
    }
}

/// How many more bits of fraction an `f32` has than an `f16`.
const FRACTION_GAP: u32 = 13;
/// The difference between their exponents' biases, in an `f32`'s bits.
const REBIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL: f32 = 1.0 / 16384.0;
const INFINITY: u32 = 0x7c00;

impl Half for f16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        let word = u32::from(self.to_bits());
        let (sign, magnitude) = ((word & 0x8000) << 16, word & 0x7fff);
        let normal = (magnitude << FRACTION_GAP) + REBIAS;
        // Giving it a leading one and taking that away needs no slow arithmetic on subnormals.
        let subnormal = (f32::from_bits(normal + (1 << 23)) - LEAST_NORMAL).to_bits();
        let finite = if magnitude < 0x400 { subnormal } else { normal };
        f32::from_bits(sign | if magnitude >= INFINITY { normal + REBIAS } else { finite })
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        let (sign, magnitude) = (value.to_bits() >> 16 & 0x8000, value.abs());
        let normal = round_off(magnitude.to_bits().wrapping_sub(REBIAS), FRACTION_GAP);
        // Beside a half, the last bit of an `f32` is worth the least subnormal.
        let subnormal = (magnitude + 0.5).to_bits().wrapping_sub(0.5_f32.to_bits());
        let number = if magnitude < LEAST_NORMAL { subnormal } else { normal.min(INFINITY) };
        Self::from_bits((sign | if value.is_nan() { INFINITY | 0x200 } else { number }) as u16)
    }
}

macro_rules! define_halves {
    ($($half:ty)*) => {$(
        define_halves!(@arithmetic $half, Sum Product);

        impl Reducible<Min> for $half {
            #[inline(always)]
            fn combine(self, other: Self) -> Self {
                if (other.widen() < self.widen()) | other.widen().is_nan() { other } else { self }
            }
        }

        impl Reducible<Max> for $half {
            #[inline(always)]
            fn combine(self, other: Self) -> Self {
                if (other.widen() > self.widen()) | other.widen().is_nan() { other } else { self }
            }
        }

        impl Operator<$half> for SumInF32 {
            const CODE: u8 = SUM_IN_F32;

            /// A collective never calls it: it widens the operands, and adds those.
            fn apply(&self, left: $half, right: $half) -> $half {
                Sum.apply(left, right)
            }
        }
    )*};
    (@arithmetic $half:ty, $($operator:ident)*) => {$(
        impl Reducible<$operator> for $half {
            #[inline(always)]
            fn combine(self, other: Self) -> Self {
                Self::narrow($operator.apply(self.widen(), other.widen()))
            }
        }
    )*};
}

define_halves!(f16 bf16);

/// Fills `wide` with the `halves` of this type, as `f32`.
pub(crate) fn widen(element: ElementType, halves: &[u8], wide: &mut [u8]) {
    fn each<H: Half>(halves: &[u8], wide: &mut [u8]) {
        for (half, wide) in halves.as_chunks::<2>().0.iter().zip(wide.as_chunks_mut().0) {
            *wide = bytemuck::cast::<_, H>(*half).widen().to_ne_bytes();
        }
    }
    if element == ElementType::F16 { each::<f16>(halves, wide) } else { each::<bf16>(halves, wide) }
}

/// The way back.
pub(crate) fn narrow(element: ElementType, wide: &[u8], halves: &mut [u8]) {
    fn each<H: Half>(wide: &[u8], halves: &mut [u8]) {
        for (half, wide) in halves.as_chunks_mut::<2>().0.iter_mut().zip(wide.as_chunks().0) {
            *half = bytemuck::cast(H::narrow(f32::from_ne_bytes(*wide)));
        }
    }
    if element == ElementType::F16 { each::<f16>(wide, halves) } else { each::<bf16>(wide, halves) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same(one: f32, other: f32) -> bool {
        one.to_bits() == other.to_bits() || (one.is_nan() && other.is_nan())
    }

    #[test]
    fn every_half_widens_as_in_its_crate() {
        for bits in 0..=u16::MAX {
            assert!(is_same(f16::from_bits(bits).widen(), f16::from_bits(bits).to_f32()), "{bits}");
            assert!(
                is_same(bf16::from_bits(bits).widen(), bf16::from_bits(bits).to_f32()),
                "{bits}"
            );
        }
    }

    #[test]
    fn floats_at_and_beside_every_tie_narrow_as_in_its_crate() {
        let ties = (0..1_u32 << 20).map(|high| high << (FRACTION_GAP - 1));
        for bits in ties.flat_map(|tie| [tie.wrapping_sub(1), tie, tie + 1]) {
            let value = f32::from_bits(bits);
            assert!(is_same(f16::narrow(value).to_f32(), f16::from_f32(value).to_f32()), "{value}");
            assert!(
                is_same(bf16::narrow(value).to_f32(), bf16::from_f32(value).to_f32()),
                "{value}"
            );
        }
    }
}
