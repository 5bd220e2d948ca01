//! Reduction operators chosen at run time.

use std::sync::Arc;

use super::stage::Stage;
use super::{Elementwise, Memory, Reducer};
use crate::data::Element;
use crate::data::op::{CLOSURE, COMMUTATIVE_CLOSURE, Op};

/// An operator, bound to the type that it works on.
#[derive(Clone)]
pub struct Operator {
    pub(super) code: u8,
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
        Self { code: O::CODE, kernel: Kernel::Fixed(reducer) }
    }

    /// One that counts as a closure.
    pub fn custom(reducer: impl Reducer + Send + 'static) -> Self {
        let code = if reducer.is_commutative() { COMMUTATIVE_CLOSURE } else { CLOSURE };
        Self { code, kernel: Kernel::Custom(Arc::new(reducer)) }
    }

    /// `right = left ∘ right`, on buffers of one length.
    pub fn prepend(&self, left: &Memory, right: &Memory) {
        let mut result = Stage::of(right);
        self.reducer().prepend(&Stage::apart_from(left, right), &mut result);
        result.write_back();
    }

    #[inline]
    pub(super) fn reducer(&self) -> &dyn Reducer {
        match &self.kernel {
            Kernel::Fixed(reducer) => *reducer,
            Kernel::Custom(reducer) => &**reducer,
        }
    }
}
