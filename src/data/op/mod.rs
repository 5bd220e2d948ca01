//! Operators for reductions and scans.
//!
//! | operator | elements |
//! |---|---|
//! | [`Sum`], [`Product`] | integers and floats; with their features, `half`'s floats and `Complex` |
//! | [`Min`], [`Max`] | the same, but not `Complex` |
//! | `SumInF32` | `half`'s floats, with that feature |
//! | [`LogicalAnd`], [`LogicalOr`], [`LogicalXor`] | `bool` and integers |
//! | [`BitwiseAnd`], [`BitwiseOr`], [`BitwiseXor`] | `bool` and integers |
//! | [`MinLoc`], [`MaxLoc`] | [`Located`] integers and floats |
//! | a closure `Fn(T, T) -> T`, or [`Commutative`] around one | any |
//!
//! A predefined operator also takes arrays of its elements, position by position, and any type that is
//! [`Reducible`] by it.

pub(crate) mod atomic;
#[cfg(feature = "half")]
pub(crate) mod half;
mod located;
pub(crate) mod reducer;

#[cfg(feature = "half")]
pub use self::half::SumInF32;
pub use super::exact::{Float, Term};
pub use atomic::{AtomicOp, NoOp, Replace};
pub use located::Located;
pub(crate) use reducer::{Elementwise, Reducer};
pub(crate) use sealed::Operator;

use super::Datatype;

/// A type that the predefined operator `O` takes. `T: Reducible<Sum>` is the bound for whatever can be
/// summed, and a number of your own meets it so:
///
/// ```
/// use rmpi::op::{Reducible, Sum};
///
/// #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Modulo7(u8);
///
/// impl Reducible<Sum> for Modulo7 {
///     fn combine(self, other: Self) -> Self {
///         Self((self.0 + other.0) % 7)
///     }
/// }
///
/// fn total<T: Reducible<Sum>>(world: &rmpi::Comm, value: T) -> rmpi::Result<T> {
///     world.allreduce(value, Sum)
/// }
/// assert_eq!(rmpi::local(2, |world| total(&world, Modulo7(5)))?, [Modulo7(3); 2]);
/// # Ok::<(), rmpi::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{O}` does not take `{Self}`",
    note = "`Complex` and `half`'s floats need rmpi's features `num-complex` and `half`"
)]
pub trait Reducible<O>: Datatype {
    /// It must be associative and commutative.
    fn combine(self, other: Self) -> Self;
}

/// An associative way to combine two values of `T`: one of [this module's](self) operators, or a
/// closure `Fn(T, T) -> T`.
///
/// A closure need not be commutative: its left argument always stands for lower ranks than its
/// right. It may run on another thread, and must not communicate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operator on `{T}`",
    note = "use an operator from `rmpi::op` that takes this type, or a closure `|left: {T}, right: {T}| ...`"
)]
pub trait Op<T>: Operator<T> {}

impl<T, O: Operator<T>> Op<T> for O {}

mod sealed {
    pub trait Operator<T>: Send + Sync {
        /// What a collective's messages carry, so that ranks notice when their operators differ.
        const CODE: u8;
        const IS_COMMUTATIVE: bool = true;

        fn apply(&self, left: T, right: T) -> T;
    }
}

/// The code of a collective that combines nothing.
pub(crate) const NO_OPERATOR: u8 = 0;
pub(crate) const CLOSURE: u8 = 1;
pub(crate) const COMMUTATIVE_CLOSURE: u8 = 2;
pub(crate) const SUM_IN_F32: u8 = 15;

impl<T, F: Fn(T, T) -> T + Send + Sync> Operator<T> for F {
    const CODE: u8 = CLOSURE;
    const IS_COMMUTATIVE: bool = false;

    #[inline]
    fn apply(&self, left: T, right: T) -> T {
        self(left, right)
    }
}

/// A closure whose arguments may be swapped.
///
/// A reduction can then combine each node's values first, even where a node's ranks are not
/// consecutive.
#[derive(Clone, Copy, Debug)]
pub struct Commutative<F>(pub F);

impl<T, F: Fn(T, T) -> T + Send + Sync> Operator<T> for Commutative<F> {
    const CODE: u8 = COMMUTATIVE_CLOSURE;

    #[inline]
    fn apply(&self, left: T, right: T) -> T {
        self.0(left, right)
    }
}

macro_rules! predefined {
    ($($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $name;

            impl<T: Reducible<$name>> Operator<T> for $name {
                const CODE: u8 = $code;

                #[inline(always)]
                fn apply(&self, left: T, right: T) -> T {
                    left.combine(right)
                }
            }

            impl<T: Copy, const N: usize> Operator<[T; N]> for $name
            where
                Self: Operator<T>,
            {
                const CODE: u8 = $code;

                #[inline]
                fn apply(&self, left: [T; N], right: [T; N]) -> [T; N] {
                    std::array::from_fn(|at| <Self as Operator<T>>::apply(self, left[at], right[at]))
                }
            }
        )*

        /// How an error message calls the operator with this code.
        pub(crate) fn operator_name(code: u8) -> &'static str {
            match code {
                NO_OPERATOR => "no operator",
                CLOSURE => "a closure",
                COMMUTATIVE_CLOSURE => "a commutative closure",
                SUM_IN_F32 => "SumInF32",
                $($code => stringify!($name),)*
                _ => "an unknown operator",
            }
        }
    };
}

predefined! {
    /// Adds. Integers wrap on overflow.
    Sum = 3,
    /// Multiplies. Integers wrap on overflow.
    Product = 4,
    /// Keeps the least value, or NaN if there is one.
    Min = 5,
    /// Keeps the greatest value, or NaN if there is one.
    Max = 6,
    /// Whether all values are true. An integer is true unless it is zero.
    LogicalAnd = 7,
    /// Whether any value is true. An integer is true unless it is zero.
    LogicalOr = 8,
    /// Whether an odd number of values are true. An integer is true unless it is zero.
    LogicalXor = 9,
    /// Keeps the bits that are set in all values.
    BitwiseAnd = 10,
    /// Keeps the bits that are set in any value.
    BitwiseOr = 11,
    /// Keeps the bits that are set in an odd number of values.
    BitwiseXor = 12,
    /// Keeps the [`Located`] with the least value (or NaN), and among equals the lowest index.
    MinLoc = 13,
    /// Keeps the [`Located`] with the greatest value (or NaN), and among equals the lowest index.
    MaxLoc = 14,
}

macro_rules! define {
    ($element:ty, |$left:ident, $right:ident| { $($name:ident => $result:expr,)* }) => {$(
        impl Reducible<$name> for $element {
            #[inline]
            fn combine(self, $right: Self) -> Self {
                let $left = self;
                $result
            }
        }
    )*};
}

macro_rules! define_bits {
    ($($element:ty)*) => {$(
        define!($element, |left, right| {
            LogicalAnd => ((left != <$element>::default()) & (right != <$element>::default())).into(),
            LogicalOr => ((left != <$element>::default()) | (right != <$element>::default())).into(),
            LogicalXor => ((left != <$element>::default()) ^ (right != <$element>::default())).into(),
            BitwiseAnd => left & right,
            BitwiseOr => left | right,
            BitwiseXor => left ^ right,
        });
    )*};
}

macro_rules! define_located {
    ($element:ty) => {
        define!(Located<$element>, |left, right| {
            MinLoc => left.extreme(right, std::cmp::Ordering::Less),
            MaxLoc => left.extreme(right, std::cmp::Ordering::Greater),
        });
    };
}

macro_rules! define_integers {
    ($($element:ty)*) => {$(
        define!($element, |left, right| {
            Sum => left.wrapping_add(right),
            Product => left.wrapping_mul(right),
            Min => left.min(right),
            Max => left.max(right),
        });
        define_bits!($element);
        define_located!($element);
    )*};
}

// Not `f64::max`: it drops NaN, so a diverged residual would pass for a converged one, and it lets
// the instruction set choose between 0.0 and -0.0.
macro_rules! define_floats {
    ($($element:ty)*) => {$(
        define!($element, |left, right| {
            Sum => left + right,
            Product => left * right,
            Min => if (right < left) | right.is_nan() { right } else { left },
            Max => if (right > left) | right.is_nan() { right } else { left },
        });
        define_located!($element);
    )*};
}

define_bits!(bool);
define_integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
define_floats!(f32 f64);

#[cfg(feature = "num-complex")]
macro_rules! define_complex {
    ($($element:ty)*) => {$(
        define!($element, |left, right| {
            Sum => left + right,
            Product => left * right,
        });
    )*};
}

#[cfg(feature = "num-complex")]
define_complex!(num_complex::Complex32 num_complex::Complex64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_wrap() {
        assert_eq!(Sum.apply(i32::MAX, 1), i32::MIN);
        assert_eq!(Product.apply(16_u8, 17), 16);
    }

    #[test]
    fn extremes_keep_nan_from_either_side() {
        for (left, right) in [(f64::NAN, 1.0), (1.0, f64::NAN)] {
            assert!(Min.apply(left, right).is_nan() && Max.apply(left, right).is_nan());
            let (left, right) = (Located::new(left, 0), Located::new(right, 1));
            assert!(
                MinLoc.apply(left, right).value().is_nan()
                    && MaxLoc.apply(left, right).value().is_nan()
            );
        }
    }

    #[test]
    fn logical_and_bitwise_differ_on_integers() {
        assert_eq!(
            [LogicalAnd.apply(6, 3), LogicalOr.apply(6, 0), LogicalXor.apply(6, 3)],
            [1, 1, 0]
        );
        assert_eq!(
            [BitwiseAnd.apply(6, 3), BitwiseOr.apply(6, 3), BitwiseXor.apply(6, 3)],
            [2, 7, 5]
        );
        assert_eq!(
            LogicalXor.apply([true, true, false], [true, false, false]),
            [false, true, false]
        );
    }

    #[test]
    fn ties_go_to_the_lowest_index() {
        let (first, second, least) =
            (Located::new(5_u8, 2), Located::new(5, 7), Located::new(1, 9));
        assert_eq!(
            [MaxLoc.apply(first, second), MaxLoc.apply(second, first), MaxLoc.apply(least, first)],
            [first; 3]
        );
        assert_eq!(MinLoc.apply(first, least), least);
    }

    #[test]
    fn codes_have_names() {
        assert_eq!(operator_name(<Max as Operator<f32>>::CODE), "Max");
        assert_eq!(operator_name(<fn(u8, u8) -> u8 as Operator<u8>>::CODE), "a closure");
    }
}
