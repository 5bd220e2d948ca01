//! Reduction operators chosen at run time.

use std::slice;
use std::sync::Arc;

use super::stage::{Stage, readable, writable};
use super::{Elementwise, Memory, Reducer};
use crate::collective::Scratch;
use crate::data::op::{CLOSURE, COMMUTATIVE_CLOSURE, Op};
use crate::data::{Element, ElementType, copy_bytes};

/// An operator, bound to the type that it works on.
#[derive(Clone)]
pub struct Operator {
    pub(super) code: u8,
    pub(super) element: ElementType,
    kernel: Kernel,
}

#[derive(Clone)]
enum Kernel {
    Fixed(&'static dyn Reducer),
    Custom(Arc<dyn Reducer + Send>),
}

impl Operator {
    /// One that Rust ranks know under the same name.
    #[inline]
    pub fn fixed<T: Element, O: Op<T>>(reducer: &'static Elementwise<T, O>) -> Self {
        Self { code: O::CODE, element: ElementType::of::<T>(), kernel: Kernel::Fixed(reducer) }
    }

    /// One that counts as a closure, from the one step that C has: `right = left ∘ right`.
    pub fn custom(
        element_bytes: usize,
        is_commutative: bool,
        prepend: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
    ) -> Self {
        let reducer = Arc::new(Prepending { element_bytes, is_commutative, prepend });
        let code = if is_commutative { COMMUTATIVE_CLOSURE } else { CLOSURE };
        Self { code, element: ElementType::BYTES, kernel: Kernel::Custom(reducer) }
    }

    /// `right = left ∘ right`, on buffers of one length.
    pub fn prepend(&self, left: &Memory, right: &Memory) {
        let (mut copy, mut result) = (None, None);
        let left = readable(left, Some(right))
            .unwrap_or_else(|| &copy.insert(Stage::copy_of(slice::from_ref(left))).packed);
        let right = writable(right)
            .unwrap_or_else(|| &mut result.insert(Stage::copy_of(slice::from_ref(right))).packed);
        self.reducer().prepend(left, right);
        result.iter().for_each(Stage::write_back);
    }

    #[inline]
    pub(super) fn reducer(&self) -> &dyn Reducer {
        match &self.kernel {
            Kernel::Fixed(reducer) => *reducer,
            Kernel::Custom(reducer) => &**reducer,
        }
    }
}

struct Prepending<F> {
    element_bytes: usize,
    is_commutative: bool,
    prepend: F,
}

impl<F: Fn(&[u8], &mut [u8]) + Sync> Reducer for Prepending<F> {
    fn element_bytes(&self) -> usize {
        self.element_bytes
    }

    fn is_commutative(&self) -> bool {
        self.is_commutative
    }

    fn combine(&self, out: &mut [u8], left: &[u8], right: &[u8]) {
        copy_bytes(out, right);
        self.prepend(left, out);
    }

    /// Even a commutative operator keeps its sides, so that all ranks get the same bits.
    fn append(&self, accumulator: &mut [u8], right: &[u8]) {
        self.combine(accumulator, &Scratch::copy_of(accumulator), right);
    }

    fn prepend(&self, left: &[u8], accumulator: &mut [u8]) {
        if !left.is_empty() {
            (self.prepend)(left, accumulator);
        }
    }
}
