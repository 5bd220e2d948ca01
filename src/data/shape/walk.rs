//! Going through a part of the packed form. Finding its start takes a division or a binary search
//! at each level of the tree.

use std::ops::Range;

use super::{Item, List, Node, Run, Shape};

/// Where items lie: the first one's offset, and the step to the next.
#[derive(Clone, Copy)]
pub(in crate::data) struct Strided {
    pub(in crate::data) offset: isize,
    pub(in crate::data) stride: isize,
}

impl Strided {
    #[inline(always)]
    fn at(self, index: usize) -> isize {
        self.offset.wrapping_add(self.stride.wrapping_mul(index as isize))
    }
}

/// What a walk hands over at a time: `count` items, each of the same `runs`. None is empty.
#[derive(Clone, Copy)]
pub(in crate::data) struct Batch<'a> {
    pub(in crate::data) items: Strided,
    pub(in crate::data) count: usize,
    pub(in crate::data) runs: &'a [Run],
    /// The sum of the runs' lengths.
    pub(in crate::data) item_bytes: usize,
}

impl<'a> Batch<'a> {
    #[inline(always)]
    fn once(offset: isize, runs: &'a [Run], item_bytes: usize) -> Self {
        Self { items: Strided { offset, stride: 0 }, count: 1, runs, item_bytes }
    }
}

impl<T> List<T> {
    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    /// The first and the last entry with bytes in `packed`, which is not empty.
    fn find(&self, packed: &Range<usize>) -> (usize, usize) {
        let holding = |position| self.ends.partition_point(|&end| end <= position);
        (holding(packed.start), holding(packed.end - 1))
    }

    /// What entry `index` has of `packed`, counted from its own start.
    fn share(&self, index: usize, packed: &Range<usize>) -> Range<usize> {
        let start = self.start_of(index);
        packed.start.saturating_sub(start)..packed.end.min(self.ends[index]) - start
    }
}

#[inline(always)]
fn visit_part(offset: isize, part: Range<usize>, visit: &mut impl FnMut(Batch<'_>)) {
    let run = Run { offset: part.start as isize, bytes: part.len() };
    visit(Batch::once(offset, &[run], part.len()));
}

impl Node {
    #[inline(always)]
    fn items(&self, origin: isize) -> Strided {
        Strided { offset: origin.wrapping_add(self.offset), stride: self.stride }
    }

    /// `packed` is not empty.
    fn walk(&self, origin: isize, packed: Range<usize>, visit: &mut impl FnMut(Batch<'_>)) {
        let (items, each) = (self.items(origin), self.item_bytes);
        if packed.len() == self.bytes() {
            return self.walk_items(items, self.count, visit);
        }
        let (mut first, skipped) = (packed.start / each, packed.start % each);
        let (last, rest) = (packed.end / each, packed.end % each);
        if first == last {
            return self.walk_within(items.at(first), skipped..rest, visit);
        }
        if skipped > 0 {
            self.walk_within(items.at(first), skipped..each, visit);
            first += 1;
        }
        if first < last {
            self.walk_items(Strided { offset: items.at(first), ..items }, last - first, visit);
        }
        if rest > 0 {
            self.walk_within(items.at(last), 0..rest, visit);
        }
    }

    /// Whole items. Inlined into the loop over nodes, so that a leaf costs no call.
    #[inline(always)]
    fn walk_items(&self, items: Strided, count: usize, visit: &mut impl FnMut(Batch<'_>)) {
        let item_bytes = self.item_bytes;
        let whole = [Run { offset: 0, bytes: item_bytes }];
        let runs = match &self.item {
            Item::Run => &whole[..],
            Item::Runs(runs) => &runs.entries,
            Item::Nodes(nodes) => return Self::walk_nodes(&nodes.entries, items, count, visit),
        };
        visit(Batch { items, count, runs, item_bytes });
    }

    #[inline(never)]
    fn walk_nodes(nodes: &[Self], items: Strided, count: usize, visit: &mut impl FnMut(Batch<'_>)) {
        for index in 0..count {
            for node in nodes {
                node.walk_items(node.items(items.at(index)), node.count, visit);
            }
        }
    }

    /// A part of the item at `origin`.
    fn walk_within(&self, origin: isize, packed: Range<usize>, visit: &mut impl FnMut(Batch<'_>)) {
        match &self.item {
            Item::Run => visit_part(origin, packed, visit),
            Item::Runs(runs) => {
                let (first, last) = runs.find(&packed);
                let start = |index: usize| origin.wrapping_add(runs.entries[index].offset);
                visit_part(start(first), runs.share(first, &packed), visit);
                if first + 1 < last {
                    let bytes = runs.ends[last - 1] - runs.ends[first];
                    visit(Batch::once(origin, &runs.entries[first + 1..last], bytes));
                }
                if first < last {
                    visit_part(start(last), runs.share(last, &packed), visit);
                }
            }
            Item::Nodes(nodes) => {
                let (first, last) = nodes.find(&packed);
                for index in first..=last {
                    nodes.entries[index].walk(origin, nodes.share(index, &packed), visit);
                }
            }
        }
    }

    #[inline]
    pub(super) fn for_each_run(&self, packed: Range<usize>, mut visit: impl FnMut(Run)) {
        self.walk(0, packed, &mut |Batch { items, count, runs, .. }| {
            for index in 0..count {
                for run in runs {
                    visit(Run { offset: items.at(index).wrapping_add(run.offset), ..*run });
                }
            }
        });
    }

    /// Whether both are the same loops around a run, whatever their offsets and strides.
    fn has_loops_of(&self, other: &Self) -> bool {
        (self.count, self.item_bytes) == (other.count, other.item_bytes)
            && match (&self.item, &other.item) {
                (Item::Run, Item::Run) => true,
                (Item::Nodes(ours), Item::Nodes(theirs)) => {
                    matches!((&*ours.entries, &*theirs.entries), ([a], [b]) if a.has_loops_of(b))
                }
                _ => false,
            }
    }

    /// Two nodes with the same loops.
    fn walk_pair(
        [one, other]: [&Self; 2],
        origins: [isize; 2],
        visit: &mut impl FnMut([Strided; 2], usize, usize),
    ) {
        let items = [one.items(origins[0]), other.items(origins[1])];
        let (Item::Nodes(ours), Item::Nodes(theirs)) = (&one.item, &other.item) else {
            return visit(items, one.count, one.item_bytes);
        };
        let inner = [&ours.entries[0], &theirs.entries[0]];
        for index in 0..one.count {
            Self::walk_pair(inner, items.map(|items| items.at(index)), visit);
        }
    }
}

impl Shape {
    /// Visits the memory behind `packed`, in order.
    #[inline]
    pub(in crate::data) fn walk(&self, packed: Range<usize>, mut visit: impl FnMut(Batch<'_>)) {
        assert!(packed.end <= self.bytes());
        if !packed.is_empty() {
            self.root.walk(0, packed, &mut visit);
        }
    }

    /// Visits, as (offset, length), the runs of memory behind `packed`, in order.
    #[inline]
    pub(crate) fn for_each_run(&self, packed: Range<usize>, mut visit: impl FnMut(isize, usize)) {
        assert!(packed.end <= self.bytes());
        if !packed.is_empty() {
            self.root.for_each_run(packed, |run| visit(run.offset, run.bytes));
        }
    }

    /// Visits where the packed form has every `each`th of its first `bytes`, as an offset, a count and a
    /// stride.
    pub(in crate::data) fn for_each_start(
        &self,
        bytes: usize,
        each: usize,
        mut visit: impl FnMut(isize, usize, isize),
    ) {
        let mut position = 0_usize;
        self.walk(0..bytes, |Batch { items, count, runs, item_bytes }| {
            // Items that are a multiple long have their starts in the same places.
            let together = if item_bytes.is_multiple_of(each) { count } else { 1 };
            for index in (0..count).step_by(together) {
                for run in runs {
                    let offset = items.at(index).wrapping_add(run.offset);
                    let first = position.next_multiple_of(each) - position;
                    for start in (first..run.bytes).step_by(each) {
                        visit(offset.wrapping_add(start as isize), together, items.stride);
                    }
                    position += run.bytes;
                }
                position += (together - 1) * item_bytes;
            }
        });
    }

    /// Visits the runs of both side by side, as where they lie, their count and their length.
    /// Returns false, having visited none, unless the two are the same loops around a run.
    #[inline]
    pub(in crate::data) fn walk_beside(
        &self,
        other: &Self,
        mut visit: impl FnMut([Strided; 2], usize, usize),
    ) -> bool {
        let are_alike = self.root.has_loops_of(&other.root);
        if are_alike {
            Node::walk_pair([&self.root, &other.root], [0, 0], &mut visit);
        }
        are_alike
    }
}
