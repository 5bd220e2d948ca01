//! How the standard ABI represents handles, statuses and special addresses.

use crate::prelude::*;

/// A handle: a small constant, or its object's address.
pub type Word = usize;

pub const IN_PLACE: usize = 1;
pub const BUFFER_AUTOMATIC: usize = 2;
pub const DISPLACEMENT_CURRENT: Offset = -1;

#[inline(always)]
pub const fn is_constant(word: usize) -> bool {
    word < super::numbers::FIRST as usize
}

/// The index of a predefined operator or datatype in tables of them, which is its distance from the
/// null handle. That of any other handle is beyond the tables.
#[inline(always)]
pub const fn place(null: usize, word: usize) -> usize {
    word.wrapping_sub(null)
}

pub fn at_place(null: usize, place: usize) -> usize {
    null + place
}

/// `MPI_Status`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    /// The struct is aligned only for an `int`.
    bytes: [u8; 8],
    cancelled: i32,
    spare: [i32; 2],
}

impl Status {
    #[inline]
    pub const fn new(source: i32, tag: i32, bytes: usize) -> Self {
        let bytes = (bytes as i64).to_ne_bytes();
        Self { source, tag, error: SUCCESS, bytes, cancelled: 0, spare: [0; 2] }
    }

    pub fn bytes(&self) -> i64 {
        i64::from_ne_bytes(self.bytes)
    }

    pub fn set_bytes(&mut self, bytes: i64) {
        self.bytes = bytes.to_ne_bytes();
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled != 0
    }

    pub const fn with_cancelled(self, is_cancelled: bool) -> Self {
        Self { cancelled: is_cancelled as i32, ..self }
    }

    /// Takes the length and whether it was cancelled from `other`.
    #[inline]
    pub fn copy_hidden_fields(&mut self, other: Self) {
        (self.bytes, self.cancelled) = (other.bytes, other.cancelled);
    }
}
