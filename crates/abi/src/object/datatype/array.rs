//! Type maps of parts of an array. Axes are given from the fastest to the slowest.

use super::{TypeMap, too_large};
use crate::prelude::*;

/// Each axis is its size, and the length and start of the part.
pub fn subarray(element: &TypeMap, axes: impl Iterator<Item = [i64; 3]>) -> Result<TypeMap> {
    let mut map = element.clone();
    for [size, length, start] in axes {
        if size < 1 || length < 0 || start < 0 || start > size - length {
            return fail!(ERR_ARG, "{length} elements from {start} do not fit an axis of {size}");
        }
        let whole = size.checked_mul(map.extent()).ok_or_else(too_large)?;
        map = map.contiguous(length)?.shifted(start * map.extent())?.resized(0, whole)?;
    }
    Ok(map)
}

/// How one axis is dealt out.
#[derive(Clone, Copy)]
pub struct Distribution {
    pub size: i64,
    pub kind: i32,
    pub argument: i32,
    pub ranks: i64,
    /// This rank's, along the axis.
    pub coordinate: i64,
}

impl Distribution {
    /// Every kind deals out blocks in turn, of this length.
    fn block_length(&self) -> Result<i64> {
        let (Self { size, ranks, .. }, argument) = (*self, i64::from(self.argument));
        match (self.kind, self.argument) {
            _ if size < 1 => fail!(ERR_ARG, "an axis has size {size}"),
            (DISTRIBUTE_NONE, _) => Ok(size),
            (DISTRIBUTE_BLOCK, DISTRIBUTE_DFLT_DARG) => Ok((size - 1) / ranks + 1),
            (DISTRIBUTE_CYCLIC, DISTRIBUTE_DFLT_DARG) => Ok(1),
            (DISTRIBUTE_BLOCK, _) if argument * ranks < size => {
                fail!(ERR_ARG, "{ranks} blocks of {argument} do not cover an axis of {size}")
            }
            (DISTRIBUTE_BLOCK | DISTRIBUTE_CYCLIC, 1..) => Ok(argument),
            (kind, _) => fail!(ERR_ARG, "{kind} with argument {argument} is no distribution"),
        }
    }
}

pub fn darray(element: &TypeMap, axes: impl Iterator<Item = Distribution>) -> Result<TypeMap> {
    let mut map = element.clone();
    for axis in axes {
        let (block, extent) = (axis.block_length()?, map.extent());
        let bytes = |elements: i64| elements.checked_mul(extent).ok_or_else(too_large);
        let (first, period) = (axis.coordinate * block, axis.ranks * block);
        let reach = (axis.size - first).max(0);
        let whole_blocks = (reach + period - block) / period;
        let rest = (reach - whole_blocks * period).max(0);
        let blocks = map.contiguous(block)?.repeated(whole_blocks, bytes(period)?);
        let last = map.contiguous(rest)?.shifted(bytes(whole_blocks * period)?);
        map = TypeMap::joined([blocks, last])?
            .shifted(bytes(first)?)?
            .resized(0, bytes(axis.size)?)?;
    }
    Ok(map)
}
