//! Sums of floats with no rounding until the end.
//!
//! Every finite `f64` is an integer multiple of 2^-1074, so a sum is one wide integer. Integers add
//! in any order and grouping to the same bits.

use std::borrow::Borrow;

/// What [`Comm::exact_sum`](crate::Comm::exact_sum) adds: `f64` or `f32`.
pub trait Float: sealed::Format {}

/// A term of an exact sum of `F`: such a float, or a reference to one.
pub trait Term<F: Float>: Borrow<F> + sealed::Term<F> {}

impl<F: Float> Term<F> for F {}
impl<F: Float> Term<F> for &F {}

mod sealed {
    pub trait Format: Copy + Into<f64> + Send + 'static {
        const MANTISSA_DIGITS: u32;
        const MIN_EXP: i32;

        /// `value` has few enough digits, so only overflow changes it.
        fn narrow(value: f64) -> Self;
    }

    pub trait Term<F> {}

    impl<F: Format> Term<F> for F {}
    impl<F: Format> Term<F> for &F {}
}

macro_rules! floats {
    ($($float:ty)*) => {$(
        impl Float for $float {}

        impl sealed::Format for $float {
            const MANTISSA_DIGITS: u32 = <$float>::MANTISSA_DIGITS;
            const MIN_EXP: i32 = <$float>::MIN_EXP;

            fn narrow(value: f64) -> Self {
                value as $float
            }
        }
    )*};
}

floats!(f32 f64);

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const INFINITE_EXPONENT: u32 = 0x7ff;
/// The integer counts units of 2 to this power.
const UNIT_EXPONENT: i32 = -1074;

const DIGIT_BITS: u32 = 32;
/// The 2,098 bits of the greatest `f64`, and 64 for carries.
const DIGITS: usize = 68;
/// A term adds less than 2^84 to an `i128`, so this many fit with room to spare.
const TERMS_BETWEEN_CARRIES: u64 = 1 << 40;

// Counters behind the digits, for what an integer cannot say.
const NAN: usize = DIGITS;
const PLUS_INFINITY: usize = DIGITS + 1;
const MINUS_INFINITY: usize = DIGITS + 2;
const ANY_TERM: usize = DIGITS + 3;
const ANY_PLUS_SIGN: usize = DIGITS + 4;

/// A sum's digits, lowest first, and its counters. Up to 2^31 of these add word by word.
pub(crate) struct ExactSum(pub(crate) [i64; DIGITS + 5]);

impl ExactSum {
    pub(crate) fn of<F: Float>(terms: impl IntoIterator<Item: Term<F>>) -> Self {
        let mut words = [0; DIGITS + 5];
        let mut digits = [0_i128; DIGITS];
        let (mut count, mut any_plus_sign) = (0_u64, false);
        for term in terms {
            let term: f64 = (*term.borrow()).into();
            let exponent = (term.to_bits() >> FRACTION_BITS) as u32 & INFINITE_EXPONENT;
            if exponent == INFINITE_EXPONENT {
                let infinity = if term > 0.0 { PLUS_INFINITY } else { MINUS_INFINITY };
                words[if term.is_nan() { NAN } else { infinity }] = 1;
                continue;
            }
            let fraction = term.to_bits() & ((1 << FRACTION_BITS) - 1);
            let mantissa = (fraction | u64::from(exponent != 0) << FRACTION_BITS) as i64;
            let signed = if term.is_sign_negative() { -mantissa } else { mantissa };
            let shift = exponent.saturating_sub(1);
            digits[(shift / DIGIT_BITS) as usize] +=
                i128::from(signed) * (1 << (shift % DIGIT_BITS));
            any_plus_sign |= term.is_sign_positive();
            count += 1;
            if count.is_multiple_of(TERMS_BETWEEN_CARRIES) {
                carry(&mut digits);
            }
        }
        carry(&mut digits);
        for (word, digit) in words.iter_mut().zip(digits) {
            *word = digit as i64;
        }
        (words[ANY_TERM], words[ANY_PLUS_SIGN]) = (i64::from(count > 0), i64::from(any_plus_sign));
        Self(words)
    }

    /// The nearest float, ties to even.
    pub(crate) fn round<F: Float>(&self) -> F {
        let least_bit = F::MIN_EXP - F::MANTISSA_DIGITS as i32 - UNIT_EXPONENT;
        F::narrow(self.round_to(F::MANTISSA_DIGITS, least_bit as u32))
    }

    /// Keeps at most `precision` bits, and none below `least_bit`.
    fn round_to(&self, precision: u32, least_bit: u32) -> f64 {
        let seen = |counter: usize| self.0[counter] != 0;
        match (seen(NAN), seen(PLUS_INFINITY), seen(MINUS_INFINITY)) {
            (true, _, _) | (_, true, true) => return f64::NAN,
            (_, true, _) => return f64::INFINITY,
            (_, _, true) => return f64::NEG_INFINITY,
            _ => {}
        }
        let mut digits: [i128; DIGITS] = std::array::from_fn(|at| self.0[at].into());
        carry(&mut digits);
        let is_negative = digits[DIGITS - 1] < 0;
        if is_negative {
            digits = digits.map(|digit| -digit);
            carry(&mut digits);
        }
        let Some(top) = digits.iter().rposition(|&digit| digit != 0) else {
            return if seen(ANY_TERM) && !seen(ANY_PLUS_SIGN) { -0.0 } else { 0.0 };
        };

        // The top three digits hold the mantissa and the bit after it; the rest can only break a tie.
        let bottom = top.saturating_sub(2);
        let leading = digits[bottom..=top]
            .iter()
            .rev()
            .fold(0, |high, &digit| high << DIGIT_BITS | digit as u128);
        let base = bottom as u32 * DIGIT_BITS;
        let last_kept = (base + leading.ilog2() + 1).saturating_sub(precision).max(least_bit);
        let dropped_bits = (last_kept - base).min(u128::BITS - 2);
        let (kept, dropped) = (leading >> dropped_bits, leading & ((1 << dropped_bits) - 1));
        let breaks_tie = kept % 2 == 1 || digits[..bottom].iter().any(|&digit| digit != 0);
        let rounds_up = 2 * dropped + u128::from(breaks_tie) > 1 << dropped_bits && dropped != 0;
        let magnitude = (kept + u128::from(rounds_up)) as f64 * power_of_two(last_kept);
        if is_negative { -magnitude } else { magnitude }
    }
}

/// Brings every digit into `0..2^32`, but for the highest, which keeps the sign.
fn carry(digits: &mut [i128; DIGITS]) {
    for at in 0..DIGITS - 1 {
        digits[at + 1] += digits[at] >> DIGIT_BITS;
        digits[at] &= (1 << DIGIT_BITS) - 1;
    }
}

/// The value of the integer's bit number `bit`.
fn power_of_two(bit: u32) -> f64 {
    match bit.checked_sub(FRACTION_BITS) {
        Some(above) => {
            f64::from_bits(u64::from((above + 1).min(INFINITE_EXPONENT)) << FRACTION_BITS)
        }
        None => f64::from_bits(1 << bit),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sum<F: Float>(terms: impl IntoIterator<Item: Term<F>>) -> F {
        ExactSum::of(terms).round()
    }

    #[test]
    fn nothing_is_lost_on_the_way() {
        assert_eq!(sum([1e308, 1e308, 5e-324, -1e308, -1e308]), 5e-324);
        assert_eq!(sum([0.1; 10]), 1.0);
        assert_eq!(sum([1e30_f32, 1e-45, -1e30]), 1e-45);
    }

    #[test]
    fn a_distant_term_breaks_a_tie() {
        let half = f64::EPSILON / 2.0;
        assert_eq!(sum([1.0, half]), 1.0);
        assert_eq!(sum([1.0, half, 5e-324]), 1.0 + f64::EPSILON);
        assert_eq!(sum([-1.0, -3.0 * half, 5e-324]), -1.0 - f64::EPSILON);
        // Rounding to f64 first would make this a tie.
        assert_eq!(sum([1.0, f32::EPSILON / 2.0, 1e-40]), 1.0 + f32::EPSILON);
    }

    #[test]
    fn special_values_follow_ieee_754() {
        assert_eq!(sum([f64::MAX; 5000]), f64::INFINITY);
        assert_eq!(sum([f32::MIN, f32::MIN]), f32::NEG_INFINITY);
        assert_eq!(sum([f64::NEG_INFINITY, f64::MAX, f64::MAX]), f64::NEG_INFINITY);
        assert!(
            sum::<f64>([f64::INFINITY, f64::NEG_INFINITY]).is_nan()
                && sum([1.0, f64::NAN]).is_nan()
        );
        let zeros = [&[][..], &[-0.0], &[-0.0, 0.0], &[-1.0, 1.0]]
            .map(|terms: &[f64]| sum(terms).to_bits());
        assert_eq!(zeros, [0.0, -0.0, 0.0, 0.0].map(f64::to_bits));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, failure_persistence: None, ..ProptestConfig::default() })]

        /// One hardware addition is correctly rounded, and terms that cancel change nothing.
        #[test]
        fn two_terms_round_as_the_hardware_does(bits: u64, near: i64, closeness in 0..12, noise: Vec<f64>) {
            let (a, b) = (f64::from_bits(bits), f64::from_bits(bits ^ (near >> closeness) as u64 & !(1 << 62)));
            prop_assume!(!(a + b).is_nan());
            let terms = noise.iter().copied().chain([a, b]).chain(noise.iter().map(|term| -term));
            prop_assert_eq!(sum(terms), a + b);
            let (a, b) = (f32::from_bits((a.to_bits() >> 32) as u32), f32::from_bits((b.to_bits() >> 32) as u32));
            prop_assume!(!(a + b).is_nan());
            prop_assert_eq!(sum([a, b]), a + b);
        }
    }
}
