//! Windows of a C program.

use super::Operator;
use crate::data::ElementType;
pub use crate::data::op::atomic::{Change, Kernel, Kernels};
pub use crate::engine::Exclusion;
pub use crate::rma::untyped::{Part, Storage, Target, Window};
pub use crate::rma::{Thoroughness, Until};

impl Kernel for Operator {
    fn element_bytes(&self) -> usize {
        self.reducer().element_bytes()
    }

    /// Every predefined operator is commutative.
    fn apply(&self, values: &mut [u8], operands: &[u8]) {
        self.reducer().prepend(operands, values);
    }

    fn signature(&self) -> (u8, ElementType) {
        (self.code, self.element)
    }
}
