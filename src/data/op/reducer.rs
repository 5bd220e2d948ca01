//! Operators applied to whole byte slices, so that no algorithm is generic.
//!
//! The rule for vectors: code built for AVX2 runs only once the CPU has reported it.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::Operator;
use crate::data::datatype::{Datatype, packed_bytes, reader, write_packed};

/// Combines slices element by element. They have one length, a whole number of elements, and any
/// alignment. `left` stands for lower ranks than `right`.
pub trait Reducer: Sync {
    /// At least one.
    fn element_bytes(&self) -> usize;
    /// Whether the operands may be swapped.
    fn is_commutative(&self) -> bool;
    /// `out = left ∘ right`
    fn combine(&self, out: &mut [u8], left: &[u8], right: &[u8]);
    /// `acc = acc ∘ right`
    fn append(&self, acc: &mut [u8], right: &[u8]);
    /// `acc = left ∘ acc`
    fn prepend(&self, left: &[u8], acc: &mut [u8]);
}

/// The [`Reducer`] of the operator `O` on elements of `T`.
#[repr(transparent)]
pub struct Elementwise<T, O> {
    operator: O,
    element: PhantomData<fn(T) -> T>,
}

impl<T: Datatype, O: Operator<T>> Elementwise<T, O> {
    /// Applies `operator` to each element.
    pub const fn new(operator: O) -> Self {
        Self { operator, element: PhantomData }
    }

    /// The same, of an operator that stays where it is.
    pub(crate) fn of(operator: &O) -> &Self {
        // SAFETY: it is `repr(transparent)`.
        unsafe { &*std::ptr::from_ref(operator).cast() }
    }

    #[inline(always)]
    fn combine_each(&self, out: &mut [u8], left: &[u8], right: &[u8]) {
        let operands =
            left.chunks_exact(packed_bytes::<T>()).zip(right.chunks_exact(packed_bytes::<T>()));
        let read = reader::<T>();
        for (out, (left, right)) in out.chunks_exact_mut(packed_bytes::<T>()).zip(operands) {
            write_packed(self.operator.apply(read(left), read(right)), out);
        }
    }

    #[inline(always)]
    fn update_each<const ACC_IS_LEFT: bool>(&self, acc: &mut [u8], other: &[u8]) {
        let read = reader::<T>();
        for (acc, other) in
            acc.chunks_exact_mut(packed_bytes::<T>()).zip(other.chunks_exact(packed_bytes::<T>()))
        {
            let (own, other) = (read(acc), read(other));
            let (left, right) = if ACC_IS_LEFT { (own, other) } else { (other, own) };
            write_packed(self.operator.apply(left, right), acc);
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn combine_avx2(&self, out: &mut [u8], left: &[u8], right: &[u8]) {
        self.combine_each(out, left, right);
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn update_avx2<const ACC_IS_LEFT: bool>(&self, acc: &mut [u8], other: &[u8]) {
        self.update_each::<ACC_IS_LEFT>(acc, other);
    }

    #[inline(always)]
    fn update<const ACC_IS_LEFT: bool>(&self, acc: &mut [u8], other: &[u8]) {
        assert!(acc.len() == other.len(), "operands differ in length");
        #[cfg(target_arch = "x86_64")]
        if avx2_pays(acc.len()) {
            // SAFETY: the CPU has reported AVX2.
            return unsafe { self.update_avx2::<ACC_IS_LEFT>(acc, other) };
        }
        self.update_each::<ACC_IS_LEFT>(acc, other);
    }
}

impl<T: Datatype, O: Operator<T>> Reducer for Elementwise<T, O> {
    fn element_bytes(&self) -> usize {
        packed_bytes::<T>()
    }

    fn is_commutative(&self) -> bool {
        O::IS_COMMUTATIVE
    }

    fn combine(&self, out: &mut [u8], left: &[u8], right: &[u8]) {
        assert!(out.len() == left.len() && out.len() == right.len(), "operands differ in length");
        #[cfg(target_arch = "x86_64")]
        if avx2_pays(out.len()) {
            // SAFETY: the CPU has reported AVX2.
            return unsafe { self.combine_avx2(out, left, right) };
        }
        self.combine_each(out, left, right);
    }

    fn append(&self, acc: &mut [u8], right: &[u8]) {
        self.update::<true>(acc, right);
    }

    fn prepend(&self, left: &[u8], acc: &mut [u8]) {
        self.update::<false>(acc, left);
    }
}

/// Whether the CPU has AVX2 and `bytes` fill its unrolled loop. NEON needs no such test: every
/// aarch64 target has it.
#[cfg(target_arch = "x86_64")]
#[inline]
fn avx2_pays(bytes: usize) -> bool {
    bytes >= 256 && std::arch::is_x86_feature_detected!("avx2")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::op::LogicalOr;

    #[test]
    fn operands_keep_their_sides_at_any_length_and_alignment() {
        let reducer = Elementwise::new(|left: u32, right: u32| left * 1000 + right);
        for (count, skew) in
            [0, 1, 63, 64, 301].into_iter().flat_map(|count| [(count, 0), (count, 3)])
        {
            let bytes = |value: fn(u32) -> u32| -> Vec<u8> {
                std::iter::repeat_n(0, skew)
                    .chain((0..count).flat_map(|at| value(at).to_ne_bytes()))
                    .collect()
            };
            let (left, right, expected) =
                (bytes(|at| at), bytes(|at| at + 7), bytes(|at| at * 1001 + 7));
            let (mut combined, mut appended, mut prepended) =
                (bytes(|_| 0), left.clone(), right.clone());
            reducer.combine(&mut combined[skew..], &left[skew..], &right[skew..]);
            reducer.append(&mut appended[skew..], &right[skew..]);
            reducer.prepend(&left[skew..], &mut prepended[skew..]);
            assert_eq!([&combined, &appended, &prepended], [&expected; 3]);
        }
    }

    #[test]
    fn an_invalid_bool_never_reaches_the_operator() {
        let mut acc = [0, 2, 255, 1];
        Elementwise::<bool, _>::new(LogicalOr).append(&mut acc, &[7, 1, 0, 9]);
        assert_eq!(acc, [0, 1, 0, 1]);
    }
}
