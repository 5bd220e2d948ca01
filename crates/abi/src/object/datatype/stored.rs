//! A datatype as a file has it whose values have other sizes than in memory.
//!
//! It is built again from its recipe. So what was given in elements is scaled, and what was given in
//! bytes is taken as it is, as the standard has it. Nothing is padded.

use super::{Basic, Distribution, TypeMap, darray, subarray, too_large};
use crate::prelude::*;

/// `bytes_of` gives the size of a value in the file. The result counts bytes, not values.
pub fn stored_map(
    datatype: &Type,
    bytes_of: &dyn Fn(&'static Basic) -> Result<i64>,
) -> Result<TypeMap> {
    let recipe = &datatype.recipe;
    if recipe.is_predefined() {
        let values =
            datatype.map.signature.census().map(|(count, basic)| Ok(count * bytes_of(basic)?));
        return BYTE.get()?.map.contiguous(values.sum::<Result<i64>>()?);
    }
    let olds = recipe.datatypes.iter().map(|old| stored_map(old, bytes_of));
    let olds = olds.collect::<Result<Vec<_>>>()?;
    let Some(old) = olds.first() else { return Ok(TypeMap::default()) };

    // The constructor's arguments, in their order, whichever form was called.
    let mut numbers = Vec::from_iter(recipe.integers.iter().map(|&number| i64::from(number)));
    let before_counts = match recipe.combiner {
        COMBINER_SUBARRAY => 1,
        COMBINER_DARRAY => 3,
        _ => numbers.len(),
    };
    let wide = recipe.addresses.iter().chain(&recipe.large_counts).copied();
    numbers.splice(before_counts..before_counts, wide);

    let is_in_elements =
        matches!(recipe.combiner, COMBINER_VECTOR | COMBINER_INDEXED | COMBINER_INDEXED_BLOCK);
    let unit = if is_in_elements { old.extent() } else { 1 };
    let bytes = |place: i64| place.checked_mul(unit).ok_or_else(too_large);
    let blocks = |length: &dyn Fn(usize) -> i64, places: &[i64]| {
        let block = |(index, &place)| {
            olds.get(index).unwrap_or(old).contiguous(length(index))?.shifted(bytes(place)?)
        };
        TypeMap::joined(places.iter().enumerate().map(block))
    };
    match (recipe.combiner, &numbers[..]) {
        (COMBINER_CONTIGUOUS, &[count]) => old.contiguous(count),
        (COMBINER_VECTOR | COMBINER_HVECTOR, &[count, length, stride]) => {
            old.contiguous(length)?.repeated(count, bytes(stride)?)
        }
        (COMBINER_INDEXED | COMBINER_HINDEXED | COMBINER_STRUCT, [count, lists @ ..]) => {
            blocks(&|index| lists[index], &lists[*count as usize..])
        }
        (COMBINER_INDEXED_BLOCK | COMBINER_HINDEXED_BLOCK, [_, length, places @ ..]) => {
            blocks(&|_| *length, places)
        }
        (COMBINER_SUBARRAY, [_, lists @ .., order]) => {
            subarray(old, axes(lists, *order).map(|(_, axis)| axis))
        }
        (COMBINER_DARRAY, [_, rank, ndims, lists @ .., order]) => {
            let grid = &lists[3 * *ndims as usize..];
            let distribution = |(axis, [size, kind, argument, ranks]): (usize, [i64; 4])| {
                let coordinate = rank / grid[axis + 1..].iter().product::<i64>() % ranks;
                Distribution {
                    size,
                    kind: kind as i32,
                    argument: argument as i32,
                    ranks,
                    coordinate,
                }
            };
            darray(old, axes(lists, *order).map(distribution))
        }
        (COMBINER_RESIZED, &[lower_bound, extent]) => old.resized(lower_bound, extent),
        _ => Ok(old.clone()),
    }
}

/// From the fastest axis to the slowest: its index, and its entry in each of `N` lists.
fn axes<const N: usize>(lists: &[i64], order: i64) -> impl Iterator<Item = (usize, [i64; N])> {
    let count = lists.len() / N;
    let axis = move |step| if order == ORDER_C.into() { count - 1 - step } else { step };
    (0..count).map(axis).map(move |axis| (axis, std::array::from_fn(|at| lists[at * count + axis])))
}
