//! Which code runs for a predefined operator on a predefined datatype.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};
use std::sync::OnceLock;

use bytemuck::{Pod, pod_read_unaligned};
use rmpi::abi_support::{Elementwise, Operator};
use rmpi::op::{self, Commutative};

use crate::ffi::wide_float::{Arithmetic, Format, Kernel, Shape};
use crate::object::datatype::{Basic, Class, Number, PAIRS};
use crate::prelude::*;

/// By operator. It is filled as a program goes, and serves every datatype that is made of one
/// predefined one.
type Row = [OnceLock<Option<Operator>>; 32];

static ROWS: [OnceLock<Box<Row>>; 256] = [const { OnceLock::new() }; 256];

/// The cached result of [`operator`], if there is one yet.
#[inline]
pub fn remembered(op: Op, datatype: &Type) -> Option<&'static Operator> {
    let row = ROWS[datatype.map.uniform?.place() % ROWS.len()].get()?;
    row[op.place() % row.len()].get()?.as_ref()
}

#[inline(always)]
pub fn operator(op: Op, datatype: &Object<Type>) -> Result<Operator> {
    // A datatype that holds nothing has nothing to combine.
    let element = if datatype.map.bytes == 0 { Some(INT) } else { datatype.map.uniform };
    let found = element.and_then(|element| {
        let row = ROWS[element.place() % ROWS.len()].get_or_init(Box::default);
        row[op.place() % row.len()].get_or_init(|| find(op, element)).clone()
    });
    found.ok_or_else(|| refusal(op, datatype.handle()))
}

#[cold]
fn refusal(op: Op, datatype: Datatype) -> Error {
    let op = constant_name("OP_NULL", op.word() as i64).unwrap_or_default();
    let datatype = datatype.constant_name().unwrap_or("this derived datatype".into());
    Error::new(ERR_OP, format_args!("{op} is not defined for {datatype} in a reduction"))
}

macro_rules! fixed {
    ($element:ty, $operator:expr) => {
        Operator::fixed(&const { Elementwise::<$element, _>::new($operator) })
    };
}

/// `$operator` on the Rust type that is listed for `$number`.
macro_rules! pick {
    ($number:expr, $operator:expr, { $($pattern:pat => $element:ty,)* }) => {
        match $number {
            $($pattern => Some(fixed!($element, $operator)),)*
            _ => None,
        }
    };
}

/// For an operator that gives the same bits whether or not its operands are signed.
macro_rules! by_width {
    ($number:expr, $operator:expr) => {
        pick!($number.bytes(), $operator, { 1 => u8, 2 => u16, 4 => u32, 8 => u64, 16 => u128, })
    };
}

macro_rules! ordered {
    ($number:expr, $operator:expr) => {{
        use Number::*;
        pick!($number, $operator, {
            I8 => i8, I16 => i16, I32 => i32, I64 => i64, I128 => i128,
            U8 => u8, U16 => u16, U32 => u32, U64 => u64, F32 => f32, F64 => f64,
        })
    }};
}

#[cold]
fn find(op: Op, element: Datatype) -> Option<Operator> {
    use Class::*;
    let Some(&Basic { class, number, .. }) = Basic::of(element) else {
        return located(op, element);
    };
    if let Some(format) = wide_format(number) {
        let arithmetic = match (op, class) {
            (op, _) if op == SUM => Arithmetic::Sum,
            (op, _) if op == PROD => Arithmetic::Product,
            (op, Real) if op == MIN => Arithmetic::Min,
            (op, Real) if op == MAX => Arithmetic::Max,
            _ => return None,
        };
        return wide(Kernel(
            format,
            if class == Real { Shape::Real } else { Shape::Complex },
            arithmetic,
        ));
    }
    match class {
        Integer if op == SUM => by_width!(number, op::Sum),
        Integer if op == PROD => by_width!(number, op::Product),
        Real | Complex if op == SUM => pick!(number.bytes(), op::Sum, { 4 => f32, 8 => f64, }),
        Real if op == PROD => pick!(number.bytes(), op::Product, { 4 => f32, 8 => f64, }),
        Complex if op == PROD => {
            pick!(number.bytes(), Commutative(complex_product), { 4 => [f32; 2], 8 => [f64; 2], })
        }
        Integer | Real if op == MIN => ordered!(number, op::Min),
        Integer | Real if op == MAX => ordered!(number, op::Max),
        Integer | Logical if op == LAND => by_width!(number, op::LogicalAnd),
        Integer | Logical if op == LOR => by_width!(number, op::LogicalOr),
        Integer | Logical if op == LXOR => by_width!(number, op::LogicalXor),
        Integer | Byte if op == BAND => Some(fixed!(u8, op::BitwiseAnd)),
        Integer | Byte if op == BOR => Some(fixed!(u8, op::BitwiseOr)),
        Integer | Byte if op == BXOR => Some(fixed!(u8, op::BitwiseXor)),
        _ => None,
    }
}

fn wide_format(number: Number) -> Option<Format> {
    match number {
        Number::F16 => Some(Format::Half),
        Number::F128 => Some(Format::Quad),
        Number::LongDouble => Some(Format::LongDouble),
        _ => None,
    }
}

fn wide(kernel: Kernel) -> Option<Operator> {
    let prepend = move |left: &[u8], right: &mut [u8]| _ = kernel.apply(left, right);
    kernel.apply(&[], &mut []).then(|| Operator::custom(kernel.element_bytes(), true, prepend))
}

fn complex_product<T>([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2]
where
    T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>,
{
    [a * c - b * d, a * d + b * c]
}

fn located(op: Op, pair: Datatype) -> Option<Operator> {
    use Number::*;
    let wanted = [(MINLOC, Ordering::Less), (MAXLOC, Ordering::Greater)];
    let (_, wanted) = wanted.into_iter().find(|&(known, _)| known == op)?;
    let &(_, value, index) = PAIRS.iter().find(|&&(known, ..)| known == pair)?;
    match (Basic::of(value)?.number, Basic::of(index)?.number) {
        (I16, I32) => Some(extreme::<i16, i32>(wanted)),
        (I32, I32) => Some(extreme::<i32, i32>(wanted)),
        (I64, I32) => Some(extreme::<i64, i32>(wanted)),
        (F32, I32) => Some(extreme::<f32, i32>(wanted)),
        (F64, I32) => Some(extreme::<f64, i32>(wanted)),
        (F32, F32) => Some(extreme::<f32, f32>(wanted)),
        (F64, F64) => Some(extreme::<f64, f64>(wanted)),
        _ => {
            let arithmetic = if op == MINLOC { Arithmetic::Min } else { Arithmetic::Max };
            wide(Kernel(Format::LongDouble, Shape::Located, arithmetic))
        }
    }
}

/// Keeps the packed pair whose value lies further towards `wanted`, and among equals the lower index.
/// As in the core, NaN beats every number.
fn extreme<V: Pod + PartialOrd, I: Pod + PartialOrd>(wanted: Ordering) -> Operator {
    let element_bytes = size_of::<V>() + size_of::<I>();
    let read = |pair: &[u8]| -> (V, I) {
        (pod_read_unaligned(&pair[..size_of::<V>()]), pod_read_unaligned(&pair[size_of::<V>()..]))
    };
    let prepend = move |left: &[u8], right: &mut [u8]| {
        for (left, right) in
            left.chunks_exact(element_bytes).zip(right.chunks_exact_mut(element_bytes))
        {
            let ((value, index), (other, other_index)) = (read(left), read(right));
            let left_wins = match value.partial_cmp(&other) {
                Some(Ordering::Equal) => index < other_index,
                Some(order) => order == wanted,
                None => value.partial_cmp(&value).is_none(),
            };
            if left_wins {
                right.copy_from_slice(left);
            }
        }
    };
    Operator::custom(element_bytes, true, prepend)
}
