//! The predefined datatypes.

use rmpi::abi_support::Label;

use crate::prelude::*;

/// How a value is stored. A complex number is two of these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    F128,
    LongDouble,
}

impl Number {
    pub const fn bytes(self) -> i64 {
        use Number::*;
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | F128 | LongDouble => 16,
        }
    }
}

/// Which operators take a datatype.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    Real,
    Complex,
    Logical,
    Byte,
    Opaque,
}

/// A datatype that is not made of others.
pub struct Basic {
    pub handle: Datatype,
    pub class: Class,
    pub number: Number,
}

impl Basic {
    pub fn of(handle: Datatype) -> Option<&'static Self> {
        BASICS.iter().find(|basic| basic.handle == handle)
    }

    pub fn bytes(&self) -> i64 {
        self.number.bytes() * if self.class == Class::Complex { 2 } else { 1 }
    }

    /// The Rust element that it matches. Text is bytes, and a complex number is its parts.
    pub fn label(&self) -> Label {
        match self.number {
            _ if self.handle == CHAR => Label::BYTES,
            Number::U8 if self.class == Class::Logical => Label::of::<bool>(),
            Number::U8 => Label::BYTES,
            Number::I8 => Label::of::<i8>(),
            Number::I16 => Label::of::<i16>(),
            Number::I32 => Label::of::<i32>(),
            Number::I64 => Label::of::<i64>(),
            Number::I128 => Label::of::<i128>(),
            Number::U16 => Label::of::<u16>(),
            Number::U32 => Label::of::<u32>(),
            Number::U64 => Label::of::<u64>(),
            Number::F32 => Label::of::<f32>(),
            Number::F64 => Label::of::<f64>(),
            Number::F16 => Label::of::<[u8; 2]>(),
            Number::LongDouble if cfg!(target_arch = "x86_64") => Label::X87,
            Number::F128 | Number::LongDouble => Label::QUAD,
        }
    }
}

macro_rules! basics {
    ($($class:ident { $($number:ident: $($handle:ident)*,)* })*) => {
        &[$($($(Basic { handle: $handle, class: Class::$class, number: Number::$number },)*)*)*]
    };
}

/// Fortran's default kinds are those of gfortran.
pub static BASICS: &[Basic] = basics! {
    Integer {
        I8: CHAR SIGNED_CHAR INT8_T INTEGER1,
        I16: SHORT INT16_T INTEGER2,
        I32: INT INT32_T INTEGER INTEGER4,
        I64: LONG LONG_LONG INT64_T INTEGER8 AINT COUNT OFFSET,
        I128: INTEGER16,
        U8: UNSIGNED_CHAR UINT8_T,
        U16: UNSIGNED_SHORT UINT16_T,
        U32: UNSIGNED UINT32_T,
        U64: UNSIGNED_LONG UNSIGNED_LONG_LONG UINT64_T,
    }
    Real {
        F16: REAL2 X_C_FLOAT16,
        F32: FLOAT REAL REAL4,
        F64: DOUBLE DOUBLE_PRECISION REAL8,
        F128: REAL16,
        LongDouble: LONG_DOUBLE,
    }
    Complex {
        F16: COMPLEX4,
        F32: C_FLOAT_COMPLEX CXX_FLOAT_COMPLEX COMPLEX COMPLEX8,
        F64: C_DOUBLE_COMPLEX CXX_DOUBLE_COMPLEX DOUBLE_COMPLEX COMPLEX16,
        F128: COMPLEX32,
        LongDouble: C_LONG_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX,
    }
    Logical {
        U8: C_BOOL CXX_BOOL LOGICAL1,
        I16: LOGICAL2,
        I32: LOGICAL LOGICAL4,
        I64: LOGICAL8,
        I128: LOGICAL16,
    }
    Byte { U8: BYTE, }
    Opaque { U8: PACKED CHARACTER, U32: WCHAR, }
};

/// The datatypes of `MPI_MINLOC` and `MPI_MAXLOC`, each with those of its value and its index.
pub static PAIRS: &[(Datatype, Datatype, Datatype)] = &[
    (FLOAT_INT, FLOAT, INT),
    (DOUBLE_INT, DOUBLE, INT),
    (LONG_INT, LONG, INT),
    (TWO_INT, INT, INT),
    (SHORT_INT, SHORT, INT),
    (LONG_DOUBLE_INT, LONG_DOUBLE, INT),
    (TWO_REAL, REAL, REAL),
    (TWO_DOUBLE_PRECISION, DOUBLE_PRECISION, DOUBLE_PRECISION),
    (TWO_INTEGER, INTEGER, INTEGER),
];
