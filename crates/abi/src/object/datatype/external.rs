//! The `external32` representation: big-endian, with the standard's sizes.

use super::{Basic, Number, TypeMap, too_large};
use crate::ffi::wide_float;
use crate::prelude::*;

/// Of one number; a complex value has two.
fn number_bytes(basic: &Basic) -> usize {
    match basic.handle {
        handle if handle == LONG || handle == UNSIGNED_LONG => 4,
        handle if handle == WCHAR => 2,
        _ => basic.number.bytes() as usize,
    }
}

/// How many numbers make `values` of a datatype.
fn numbers(values: i64, basic: &Basic) -> i64 {
    values * basic.bytes() / basic.number.bytes()
}

pub fn bytes(map: &TypeMap, count: i64) -> Result<i64> {
    let count = length(count)? as i64;
    let each = map.signature.size(&|basic| numbers(1, basic) * number_bytes(basic) as i64);
    each.and_then(|each| each.checked_mul(count)).ok_or_else(too_large)
}

/// Converts the `native` packed form of `count` elements. A number that is too long loses its high
/// bytes.
pub fn encode(map: &TypeMap, count: i64, native: &[u8], external: &mut [u8]) {
    let sizes = |basic: &Basic| [basic.number.bytes() as usize, number_bytes(basic)];
    for_each_number(map, count, sizes, native, external, |basic, from, to| {
        to.copy_from_slice(&from[..to.len()]);
        if let (Number::LongDouble, Ok(value)) = (basic.number, to.try_into()) {
            wide_float::long_double_to_quad(value);
        }
        to.reverse();
    });
}

/// The inverse of [`encode`].
pub fn decode(map: &TypeMap, count: i64, external: &[u8], native: &mut [u8]) {
    let sizes = |basic: &Basic| [number_bytes(basic), basic.number.bytes() as usize];
    for_each_number(map, count, sizes, external, native, |basic, from, to| {
        to.fill(if basic.handle == LONG && from[0] >= 0x80 { 0xff } else { 0 });
        to[..from.len()].copy_from_slice(from);
        to[..from.len()].reverse();
        if let (Number::LongDouble, Ok(value)) = (basic.number, to.try_into()) {
            wide_float::quad_to_long_double(value);
        }
    });
}

fn for_each_number(
    map: &TypeMap,
    count: i64,
    sizes: impl Fn(&Basic) -> [usize; 2],
    mut from: &[u8],
    mut to: &mut [u8],
    convert: impl Fn(&Basic, &[u8], &mut [u8]),
) {
    map.signature.for_each(count, &mut |values, basic| {
        let numbers = numbers(values, basic) as usize;
        let [from_bytes, to_bytes] = sizes(basic);
        let run =
            from.split_off(..numbers * from_bytes).zip(to.split_off_mut(..numbers * to_bytes));
        let (from, to) = run.expect("the buffers have the lengths of the signature");
        for (from, to) in from.chunks_exact(from_bytes).zip(to.chunks_exact_mut(to_bytes)) {
            convert(basic, from, to);
        }
    });
}
