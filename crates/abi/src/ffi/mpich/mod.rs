//! How MPICH's ABI represents handles, statuses and special addresses.

pub mod callback;
mod data;
mod parameter;

pub use self::parameter::*;
use super::numbers;
use crate::prelude::*;

/// A handle: a constant, or its object's number under the bits of [`NUMBERED`] and of its kind.
pub type Word = u32;

pub const IN_PLACE: usize = usize::MAX;
pub const BUFFER_AUTOMATIC: usize = usize::MAX - 1;
pub const DISPLACEMENT_CURRENT: Offset = -54_278_278;

/// No constant has both of these bits.
const NUMBERED: usize = 0xc000_0000;

#[inline(always)]
pub const fn is_constant(word: usize) -> bool {
    word < NUMBERED
}

/// A null handle has only the bits of its kind.
#[inline(always)]
pub fn word_of(null: usize, number: u32) -> Word {
    (NUMBERED | null) as Word | number
}

#[inline(always)]
pub fn number_in(word: usize) -> u32 {
    word as u32 % numbers::END
}

/// Tells the predefined operators apart, and likewise the datatypes.
#[inline(always)]
const fn key(word: usize) -> usize {
    word & 0x7f | word >> 24 & 0x80
}

/// By [`key`], each constant in the group of `null` and its place.
const fn places(null: usize) -> [(Word, u8); 256] {
    let mut group = 0;
    while CONSTANTS[group][0].value != null as i64 {
        group += 1;
    }
    let (group, mut table, mut index) = (CONSTANTS[group], [(0, u8::MAX); 256], 1);
    while index < group.len() {
        let Constant { value, standard, .. } = group[index];
        assert!(table[key(value as usize)].0 == 0, "two constants have one key");
        table[key(value as usize)] = (value as Word, (standard - group[0].standard) as u8);
        index += 1;
    }
    table
}

static OPERATORS: [(Word, u8); 256] = places(OP_NULL.word());
static DATATYPES: [(Word, u8); 256] = places(DATATYPE_NULL.word());

#[inline(always)]
const fn table_of(null: usize) -> &'static [(Word, u8); 256] {
    if null == OP_NULL.word() { &OPERATORS } else { &DATATYPES }
}

/// The index of a predefined operator or datatype in tables of them. That of any other handle is
/// beyond the tables. It is the standard ABI's, since windows send it to ranks that may use that.
#[inline(always)]
pub const fn place(null: usize, word: usize) -> usize {
    let (known, place) = table_of(null)[key(word)];
    if known as usize == word && word != 0 { place as usize } else { usize::MAX }
}

pub fn at_place(null: usize, place: usize) -> usize {
    let found = table_of(null).iter().find(|entry| entry.0 != 0 && usize::from(entry.1) == place);
    found.map_or(null, |entry| entry.0 as usize)
}

/// `MPI_Status`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Status {
    bytes_low: u32,
    /// Shifted left, to make room for whether the request was cancelled.
    bytes_high: u32,
    pub source: i32,
    pub tag: i32,
    pub error: i32,
}

impl Status {
    #[inline]
    pub const fn new(source: i32, tag: i32, bytes: usize) -> Self {
        let (bytes_low, bytes_high) = (bytes as u32, ((bytes >> 32) as u32) << 1);
        Self { bytes_low, bytes_high, source, tag, error: SUCCESS }
    }

    pub fn bytes(&self) -> i64 {
        i64::from(self.bytes_high >> 1) << 32 | i64::from(self.bytes_low)
    }

    pub fn set_bytes(&mut self, bytes: i64) {
        self.copy_hidden_fields(
            Self::new(0, 0, bytes as usize).with_cancelled(self.is_cancelled()),
        );
    }

    pub fn is_cancelled(&self) -> bool {
        self.bytes_high & 1 != 0
    }

    pub const fn with_cancelled(self, is_cancelled: bool) -> Self {
        Self { bytes_high: self.bytes_high & !1 | is_cancelled as u32, ..self }
    }

    /// Takes the length and whether it was cancelled from `other`.
    #[inline]
    pub fn copy_hidden_fields(&mut self, other: Self) {
        (self.bytes_low, self.bytes_high) = (other.bytes_low, other.bytes_high);
    }
}
