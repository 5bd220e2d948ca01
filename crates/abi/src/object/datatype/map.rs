//! Type maps, as the core's layouts have them: blocks inside nested loops.

use std::ops::Range;

use rmpi::abi_support::{Label, Layout};

use super::Basic;
use crate::prelude::*;

#[cold]
pub fn too_large() -> Error {
    Error::new(ERR_VALUE_TOO_LARGE, format_args!("a size or displacement overflows 64 bits"))
}

/// `count` values in a row.
#[derive(Clone, Copy)]
struct Block {
    offset: i64,
    count: i64,
    basic: &'static Basic,
}

impl Block {
    fn bytes(&self) -> i64 {
        self.count * self.basic.bytes()
    }
}

#[derive(Clone, Default)]
pub struct TypeMap {
    blocks: Vec<Block>,
    /// Count and stride, innermost first.
    loops: Vec<(i64, i64)>,
    /// The standard's size.
    pub bytes: i64,
    /// From the lower to the upper bound.
    pub bounds: Range<i64>,
    /// From the true lower to the true upper bound.
    pub data: Range<i64>,
    /// The bounds were set by resizing, and outrank those of data.
    has_markers: bool,
    pub alignment: usize,
    /// The predefined datatype that it consists of, if there is just one.
    pub uniform: Option<Datatype>,
}

fn moved(range: &Range<i64>, start_by: i64, end_by: i64) -> Result<Range<i64>> {
    let ends = range.start.checked_add(start_by).zip(range.end.checked_add(end_by));
    let ends = ends.filter(|(start, end)| end.checked_sub(*start).is_some());
    ends.map(|(start, end)| start..end).ok_or_else(too_large)
}

fn hull(ranges: impl Iterator<Item = Range<i64>>) -> Option<Range<i64>> {
    ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
}

impl TypeMap {
    pub(super) fn basic(basic: &'static Basic) -> Self {
        Self {
            blocks: vec![Block { offset: 0, count: 1, basic }],
            bytes: basic.bytes(),
            bounds: 0..basic.bytes(),
            data: 0..basic.bytes(),
            alignment: basic.number.bytes() as usize,
            uniform: Some(basic.handle),
            ..Self::default()
        }
    }

    pub(super) fn pair(pair: Datatype, value: Datatype, index: Datatype) -> Self {
        let [value, index] =
            [value, index].map(|part| Self::basic(Basic::of(part).expect("it is basic")));
        let index = index.shifted(value.bytes.max(index.bytes));
        let map = index.and_then(|index| Self::joined(vec![value, index])?.padded());
        Self { uniform: Some(pair), ..map.expect("it is small") }
    }

    #[inline]
    pub fn extent(&self) -> i64 {
        self.bounds.end - self.bounds.start
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(&self, count: i64, stride: i64) -> Result<Self> {
        if length(count)? == 0 {
            return Ok(Self::default());
        }
        let reach = (count - 1).checked_mul(stride).ok_or_else(too_large)?;
        let mut map = self.clone();
        map.bytes = self.bytes.checked_mul(count).ok_or_else(too_large)?;
        if self.has_bounds() {
            map.bounds = moved(&self.bounds, reach.min(0), reach.max(0))?;
        }
        if self.bytes == 0 || count == 1 {
            return Ok(map);
        }
        map.data = moved(&self.data, reach.min(0), reach.max(0))?;
        match (&mut map.blocks[..], map.loops.last_mut()) {
            ([block], None) if block.bytes() == stride => block.count *= count,
            (_, Some((passes, step))) if passes.checked_mul(*step) == Some(stride) => {
                *passes *= count
            }
            _ => map.loops.push((count, stride)),
        }
        Ok(map)
    }

    /// `count` copies, an extent apart.
    pub fn contiguous(&self, count: i64) -> Result<Self> {
        self.repeated(count, self.extent())
    }

    pub fn shifted(&self, by: i64) -> Result<Self> {
        let mut map = self.clone();
        if self.has_bounds() {
            map.bounds = moved(&self.bounds, by, by)?;
        }
        if self.bytes > 0 {
            map.data = moved(&self.data, by, by)?;
            map.blocks.iter_mut().for_each(|block| block.offset += by);
        }
        Ok(map)
    }

    pub fn resized(&self, lower_bound: i64, extent: i64) -> Result<Self> {
        let bounds = moved(&(lower_bound..lower_bound), 0, extent)?;
        Ok(Self { bounds, has_markers: true, ..self.clone() })
    }

    /// With the padding at the end that a C struct has.
    pub fn padded(mut self) -> Result<Self> {
        if !self.has_markers && self.alignment > 1 {
            let padding = (-self.extent()).rem_euclid(self.alignment as i64);
            self.bounds = moved(&self.bounds, 0, padding)?;
        }
        Ok(self)
    }

    /// One after the other.
    pub fn joined(mut parts: Vec<Self>) -> Result<Self> {
        parts.retain(Self::has_bounds);
        if parts.len() <= 1 {
            return Ok(parts.pop().unwrap_or_default());
        }
        let has_markers = parts.iter().any(|part| part.has_markers);
        let bounding = parts.iter().filter(|part| part.has_markers == has_markers);
        let filled = || parts.iter().filter(|part| part.bytes > 0);
        let uniform = filled().next().and_then(|first| first.uniform);
        let mut map = Self {
            bytes: filled()
                .try_fold(0, |sum, part| part.bytes.checked_add(sum))
                .ok_or_else(too_large)?,
            bounds: moved(
                &hull(bounding.map(|part| part.bounds.clone())).unwrap_or_default(),
                0,
                0,
            )?,
            data: moved(&hull(filled().map(|part| part.data.clone())).unwrap_or_default(), 0, 0)?,
            has_markers,
            alignment: filled().map(|part| part.alignment).max().unwrap_or(0),
            uniform: uniform.filter(|_| filled().all(|part| part.uniform == uniform)),
            ..Self::default()
        };
        for part in filled() {
            let blocks = (part.passes() as usize).saturating_mul(part.blocks.len());
            if map.blocks.try_reserve(blocks).is_err() {
                return fail!(ERR_NO_MEM, "the datatype has too many blocks: over {blocks}");
            }
            part.unroll(&part.loops, 0, &mut map.blocks);
        }
        Ok(map)
    }

    fn unroll(&self, loops: &[(i64, i64)], origin: i64, all: &mut Vec<Block>) {
        if let Some((&(count, stride), inner)) = loops.split_last() {
            return (0..count).for_each(|pass| self.unroll(inner, origin + pass * stride, all));
        }
        for block in &self.blocks {
            let offset = origin + block.offset;
            match all.last_mut() {
                Some(last)
                    if last.basic.handle == block.basic.handle
                        && last.offset + last.bytes() == offset =>
                {
                    last.count += block.count
                }
                _ => all.push(Block { offset, ..*block }),
            }
        }
    }

    fn has_bounds(&self) -> bool {
        self.bytes > 0 || self.has_markers
    }

    /// How often the blocks are gone through.
    fn passes(&self) -> i64 {
        self.loops.iter().map(|&(count, _)| count).product()
    }

    /// Whether the packed form is the memory itself.
    pub(super) fn is_one_run(&self) -> bool {
        let adjoin = |first: &Block, second: &Block| first.offset + first.bytes() == second.offset;
        let grow = |run: i64, &(count, stride): &(i64, i64)| (stride == run).then(|| run * count);
        self.blocks.is_sorted_by(adjoin)
            && self.loops.iter().try_fold(self.bytes / self.passes(), grow).is_some()
    }

    /// That of all its values if they agree, and else one that matches everything.
    pub(super) fn label(&self) -> Label {
        let mut labels = self.blocks.iter().map(|block| block.basic.label());
        labels.next().filter(|&first| labels.all(|label| label == first)).unwrap_or(Label::BYTES)
    }

    pub fn layout(&self, count: i64) -> Result<Layout> {
        let blocks =
            self.blocks.iter().map(|block| (block.offset as isize, block.bytes() as usize));
        let outermost = [(count, self.extent())];
        let loops = self.loops.iter().chain(&outermost);
        Layout::new(blocks, loops.map(|&(count, stride)| (count as usize, stride as isize)))
            .ok_or_else(too_large)
    }

    /// The type signature of one pass through the blocks, as counts of basic datatypes, and how many
    /// passes make an element.
    pub fn signature(&self) -> (impl Iterator<Item = (i64, &'static Basic)> + Clone, i64) {
        (self.blocks.iter().map(|block| (block.count, block.basic)), self.passes())
    }

    /// How many basic values the first `bytes` of a buffer hold. `None` if the last is cut off.
    pub fn values_in(&self, bytes: i64) -> Option<i64> {
        self.convert(bytes, Basic::bytes, |_| 1)
    }

    /// How many bytes the first `values` basic values of a buffer take.
    pub fn bytes_in(&self, values: i64) -> Option<i64> {
        self.convert(values, |_| 1, Basic::bytes)
    }

    /// Measures the start of a buffer in another unit.
    fn convert(
        &self,
        amount: i64,
        given: fn(&Basic) -> i64,
        wanted: fn(&Basic) -> i64,
    ) -> Option<i64> {
        let of_pass = |unit: fn(&Basic) -> i64| {
            self.blocks.iter().map(|block| block.count * unit(block.basic)).sum::<i64>()
        };
        if self.bytes == 0 {
            return (amount == 0).then_some(0);
        }
        let mut total = (amount / of_pass(given)).checked_mul(of_pass(wanted))?;
        let mut rest = amount % of_pass(given);
        for block in &self.blocks {
            let values = block.count.min(rest / given(block.basic));
            (total, rest) =
                (total + values * wanted(block.basic), rest - values * given(block.basic));
            if values < block.count {
                break;
            }
        }
        (rest == 0).then_some(total)
    }
}
