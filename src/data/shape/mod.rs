//! Where the bytes of a scattered buffer lie: the one tree behind layouts, array views, C datatypes
//! and file views.
//!
//! A *node* is a count of *items*, a stride apart. An item is one *run* of bytes, a list of runs,
//! or a list of nodes. So a column is one node, an array of structs one node over a list of runs,
//! and a subarray a node for each axis. Lists are shared, never copied, so a tree's size follows
//! its description and not its data.
//!
//! Visiting the runs in order gives the *packed form*. A position in it is all that a transfer
//! needs to resume.

mod join;
mod table;
#[cfg(test)]
mod tests;
mod walk;

use std::ops::Range;
use std::sync::Arc;

pub use self::join::Joiner;
pub use self::table::Row;
pub(super) use self::walk::{Batch, Strided};

/// So many runs or nodes are copied into the list that takes them in, where they can merge with
/// their neighbors and cost no call. More are shared.
const INLINE_ENTRIES_MAX: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) offset: isize,
    pub(super) bytes: usize,
}

#[derive(Debug)]
struct List<T> {
    entries: Box<[T]>,
    /// Where each entry ends in the list's packed form.
    ends: Box<[usize]>,
}

impl<T> List<T> {
    fn new(entries: Vec<T>, bytes_of: fn(&T) -> usize) -> Arc<Self> {
        let mut end = 0;
        let ends = entries.iter().map(|entry| {
            end += bytes_of(entry);
            end
        });
        Arc::new(Self { ends: ends.collect(), entries: entries.into() })
    }
}

#[derive(Clone, Debug)]
enum Item {
    Run,
    Runs(Arc<List<Run>>),
    Nodes(Arc<List<Node>>),
}

/// Offsets within a tree add up with wrapping: only their sums are known to be in range.
#[derive(Clone, Debug)]
struct Node {
    offset: isize,
    count: usize,
    stride: isize,
    item: Item,
    /// The length of one item's packed form. Zero only in an empty shape.
    item_bytes: usize,
}

impl Node {
    const fn single(offset: isize, item: Item, item_bytes: usize) -> Self {
        Self { offset, count: 1, stride: 0, item, item_bytes }
    }

    /// One item, of these nodes.
    fn around(nodes: Vec<Self>) -> Self {
        let bytes = nodes.iter().map(Self::bytes).sum();
        Self::single(0, Item::Nodes(List::new(nodes, Self::bytes)), bytes)
    }

    fn bytes(&self) -> usize {
        self.count * self.item_bytes
    }

    /// Whether it is better written out as runs.
    fn has_few_runs(&self) -> bool {
        match &self.item {
            Item::Run => self.count <= INLINE_ENTRIES_MAX / 2,
            Item::Runs(runs) => self.count * runs.entries.len() <= INLINE_ENTRIES_MAX,
            Item::Nodes(_) => false,
        }
    }

    /// `count` is at least 2.
    fn repeated(&self, count: usize, stride: isize) -> Self {
        match self.item {
            Item::Run if self.count == 1 && stride == self.item_bytes as isize => {
                Self::single(self.offset, Item::Run, count * self.item_bytes)
            }
            _ if self.count == 1 => Self { count, stride, ..self.clone() },
            _ if self.stride.checked_mul(self.count as isize) == Some(stride) => {
                Self { count: count * self.count, ..self.clone() }
            }
            _ => {
                let item = if self.has_few_runs() {
                    let mut runs = Vec::new();
                    self.for_each_run(0..self.bytes(), |run| join::push_run(&mut runs, run));
                    Item::Runs(List::new(runs, |run| run.bytes))
                } else {
                    Item::Nodes(List::new(vec![self.clone()], Self::bytes))
                };
                Self { count, stride, ..Self::single(0, item, self.bytes()) }
            }
        }
    }
}

/// Repeats what is inside it `count` times, `stride` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    pub(crate) count: usize,
    pub(crate) stride: isize,
}

/// Bytes at offsets from some origin, in an order. A clone shares its lists.
///
/// Whatever makes one gives `None` if a length or an offset would overflow an `isize`.
#[derive(Clone, Debug)]
pub struct Shape {
    root: Node,
    span: Range<isize>,
    ascends: bool,
}

impl Default for Shape {
    fn default() -> Self {
        Self::EMPTY
    }
}

/// `span` with its ends moved.
fn moved(span: &Range<isize>, start_by: isize, end_by: isize) -> Option<Range<isize>> {
    let (start, end) = (span.start.checked_add(start_by)?, span.end.checked_add(end_by)?);
    end.checked_sub(start).map(|_| start..end)
}

impl Shape {
    const EMPTY: Self = Self { root: Node::single(0, Item::Run, 0), span: 0..0, ascends: true };

    /// `bytes` in a row.
    pub fn run(offset: isize, bytes: usize) -> Option<Self> {
        if bytes == 0 {
            return Some(Self::EMPTY);
        }
        let span = moved(&(offset..offset), 0, bytes.try_into().ok()?)?;
        Some(Self { root: Node::single(offset, Item::Run, bytes), span, ascends: true })
    }

    /// From runs as (offset, length) inside loops, innermost first.
    #[cfg(test)]
    pub(crate) fn new(
        runs: impl IntoIterator<Item = (isize, usize)>,
        loops: impl IntoIterator<Item = Loop>,
    ) -> Option<Self> {
        let mut joiner = Joiner::default();
        for (offset, bytes) in runs {
            joiner.push(&Self::run(offset, bytes)?)?;
        }
        let repeat = |shape: Self, Loop { count, stride }| shape.repeated(count, stride);
        loops.into_iter().try_fold(joiner.finish(), repeat)
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(&self, count: usize, stride: isize) -> Option<Self> {
        if count == 0 || self.bytes() == 0 {
            return Some(Self::EMPTY);
        }
        if count == 1 {
            return Some(self.clone());
        }
        isize::try_from(self.bytes().checked_mul(count)?).ok()?;
        let reach = (count as isize - 1).checked_mul(stride)?;
        Some(Self {
            span: moved(&self.span, reach.min(0), reach.max(0))?,
            root: self.root.repeated(count, stride),
            ascends: self.ascends && stride >= self.span.len() as isize,
        })
    }

    /// As [`repeated`](Self::repeated), but no run spans two copies, even where they abut.
    pub(super) fn repeated_apart(&self, count: usize, stride: isize) -> Option<Self> {
        let merged = self.repeated(count, stride)?;
        let root = match self.root.count {
            _ if count < 2 || self.bytes() == 0 => return Some(merged),
            1 => self.root.clone(),
            _ => Node::around(vec![self.root.clone()]),
        };
        Some(Self { root: Node { count, stride, ..root }, ..merged })
    }

    /// `shapes` end to end, likewise. None is empty.
    pub(super) fn joined_apart(shapes: Vec<Self>) -> Option<Self> {
        let mut joiner = Joiner::default();
        shapes.iter().try_for_each(|shape| joiner.push(shape))?;
        let root = Node::around(shapes.into_iter().map(|shape| shape.root).collect());
        Some(Self { root, ..joiner.finish() })
    }

    /// The same, `by` bytes further on.
    pub fn shifted(mut self, by: isize) -> Option<Self> {
        if self.bytes() > 0 {
            self.span = moved(&self.span, by, by)?;
            self.root.offset = self.root.offset.wrapping_add(by);
        }
        Some(self)
    }

    /// The length of the packed form.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.root.bytes()
    }

    /// From the lowest offset to the end of the highest run.
    #[inline]
    pub fn span(&self) -> Range<isize> {
        self.span.clone()
    }

    /// Whether all its runs are among the first `bytes` from the origin.
    #[inline]
    pub(super) fn lies_within(&self, bytes: usize) -> bool {
        self.span.start >= 0 && self.span.end as usize <= bytes
    }

    /// Whether the packed form is the memory itself.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.root.count == 1 && matches!(self.root.item, Item::Run)
    }

    /// Whether each byte lies beyond the one before.
    pub fn ascends(&self) -> bool {
        self.ascends
    }
}
