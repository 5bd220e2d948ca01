//! The operators that a window applies to its elements. They travel as codes, since the rank that
//! holds the memory runs them.

use std::marker::PhantomData;

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::*;
use crate::data::{Element, ElementType};

/// In a window: overwrites the element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replace;

/// In a window: leaves the element as it is, so that fetching it is an atomic read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NoOp;

/// An operator that a [`Window`](crate::Window) of `T` applies atomically: [`Replace`] and
/// [`NoOp`] on any element, and the arithmetic, logical and bitwise ones on numbers.
#[diagnostic::on_unimplemented(
    message = "a window cannot apply `{Self}` to `{T}`",
    note = "a closure cannot travel to the rank that holds the memory: use an operator from `rmpi::op`"
)]
pub trait AtomicOp<T>: sealed::Coded<T> {}

impl<T, O: sealed::Coded<T>> AtomicOp<T> for O {}

mod sealed {
    pub trait Coded<T> {
        fn change() -> super::Change;
    }
}

/// Arithmetic on packed elements.
pub trait Kernel: Sync {
    /// At least one.
    fn element_bytes(&self) -> usize;
    /// `values = values ∘ operands`. They have one length, and any alignment.
    fn apply(&self, values: &mut [u8], operands: &[u8]);
    /// The code of its operator, and its element.
    fn signature(&self) -> (u8, ElementType);
}

/// Finds the kernel behind a code that another rank sent.
pub type Kernels = fn(u32) -> Option<&'static dyn Kernel>;

#[derive(Clone, Copy)]
pub(crate) enum Effect {
    Keep,
    Replace,
    /// Of one element. Its operands are the new value and then the expected one.
    Swap,
    Combine(&'static dyn Kernel),
}

/// What an atomic access does to each element.
#[derive(Clone, Copy)]
pub struct Change {
    pub(crate) code: u32,
    pub(crate) element_bytes: usize,
    pub(crate) effect: Effect,
}

const KEEP: u32 = 0;
const REPLACE: u32 = 1;
const SWAP: u32 = 2;

impl Change {
    /// Nothing.
    #[inline]
    pub fn keep(element_bytes: usize) -> Self {
        Self { code: KEEP, element_bytes, effect: Effect::Keep }
    }

    /// Overwrites it.
    #[inline]
    pub fn replace(element_bytes: usize) -> Self {
        Self { code: REPLACE, element_bytes, effect: Effect::Replace }
    }

    #[inline]
    pub(crate) fn swap(element_bytes: usize) -> Self {
        Self { code: SWAP, element_bytes, effect: Effect::Swap }
    }

    /// Runs `kernel`, which the window's [`Kernels`] find by `code`. Codes below 256 are taken.
    #[inline]
    pub fn combine(code: u32, kernel: &'static dyn Kernel) -> Self {
        Self { code, element_bytes: kernel.element_bytes(), effect: Effect::Combine(kernel) }
    }

    /// `None` if `code` means nothing for `bytes` of elements.
    pub(crate) fn decode(code: u32, bytes: usize, kernels: Kernels) -> Option<Self> {
        match code {
            KEEP => Some(Self::keep(1)),
            REPLACE => Some(Self::replace(1)),
            SWAP => Some(Self::swap(bytes)),
            _ => kernels(code)
                .map(|kernel| Self::combine(code, kernel))
                .filter(|change| change.takes(bytes)),
        }
    }

    /// Whether `bytes` are whole elements.
    pub fn takes(self, bytes: usize) -> bool {
        bytes.is_multiple_of(self.element_bytes)
    }

    /// The length of the operands for `bytes` of elements.
    #[inline]
    pub(crate) fn operand_bytes(self, bytes: usize) -> usize {
        match self.effect {
            Effect::Keep => 0,
            Effect::Swap => 2 * bytes,
            Effect::Replace | Effect::Combine(_) => bytes,
        }
    }
}

impl<T> sealed::Coded<T> for Replace {
    #[inline]
    fn change() -> Change {
        Change::replace(size_of::<T>())
    }
}

impl<T> sealed::Coded<T> for NoOp {
    #[inline]
    fn change() -> Change {
        Change::keep(size_of::<T>())
    }
}

struct Arithmetic<T, O>(PhantomData<fn() -> (T, O)>);

impl<T: Pod + Element, O: Operator<T> + Default + 'static> Arithmetic<T, O> {
    #[inline]
    fn code() -> u32 {
        u32::from(O::CODE) << 8 | ElementType::of::<T>().code()
    }
}

impl<T: Pod + Element, O: Operator<T> + Default> Kernel for Arithmetic<T, O> {
    #[inline]
    fn element_bytes(&self) -> usize {
        size_of::<T>()
    }

    #[inline]
    fn apply(&self, values: &mut [u8], operands: &[u8]) {
        let operands = operands.chunks_exact(size_of::<T>());
        for (value, operand) in values.chunks_exact_mut(size_of::<T>()).zip(operands) {
            let result = O::default().apply(pod_read_unaligned(value), pod_read_unaligned(operand));
            value.copy_from_slice(bytes_of(&result));
        }
    }

    fn signature(&self) -> (u8, ElementType) {
        (O::CODE, ElementType::of::<T>())
    }
}

macro_rules! coded {
    ($($operators:tt on $($element:ty)*;)*) => {
        $($(coded!(@impls $element, $operators);)*)*

        /// The [`Kernels`] of a Rust program's windows.
        pub(crate) fn find_kernel(code: u32) -> Option<&'static dyn Kernel> {
            $($(coded!(@find code, $element, $operators);)*)*
            None
        }
    };
    (@impls $element:ty, [$($operator:ident)*]) => {$(
        impl sealed::Coded<$element> for $operator {
            #[inline]
            fn change() -> Change {
                let kernel = &Arithmetic::<$element, Self>(PhantomData);
                Change::combine(Arithmetic::<$element, Self>::code(), kernel)
            }
        }
    )*};
    (@find $code:ident, $element:ty, [$($operator:ident)*]) => {$(
        if $code == Arithmetic::<$element, $operator>::code() {
            return Some(&Arithmetic::<$element, $operator>(PhantomData));
        }
    )*};
}

coded! {
    [Sum Product Min Max] on u64 i64 f64 f32 u32 i32 u8 i8 u16 i16 u128 i128 usize isize;
    [BitwiseAnd BitwiseOr BitwiseXor LogicalAnd LogicalOr LogicalXor]
        on u64 i64 u32 i32 u8 i8 u16 i16 u128 i128 usize isize;
}
