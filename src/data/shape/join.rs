//! Joining shapes end to end.

use std::mem;
use std::ops::Range;

use super::{INLINE_ENTRIES_MAX, Item, List, Node, Run, Shape};

/// Makes one shape of many, in the order in which they are pushed.
#[derive(Default)]
pub struct Joiner {
    nodes: Vec<Node>,
    /// Those since the last node.
    runs: Vec<Run>,
    bytes: usize,
    span: Range<isize>,
    goes_back: bool,
}

impl Joiner {
    /// `None` on overflow.
    pub fn push(&mut self, shape: &Shape) -> Option<()> {
        let Range { mut start, mut end } = shape.span;
        if shape.bytes() == 0 {
            return Some(());
        }
        if self.bytes > 0 {
            self.goes_back |= start < self.span.end;
            (start, end) = (start.min(self.span.start), end.max(self.span.end));
        }
        let bytes = self.bytes + shape.bytes();
        end.checked_sub(start).and(isize::try_from(bytes).ok())?;
        (self.bytes, self.span) = (bytes, start..end);
        self.goes_back |= !shape.ascends;

        match &shape.root {
            Node { offset, count: 1, item: Item::Nodes(nodes), .. }
                if nodes.entries.len() <= INLINE_ENTRIES_MAX =>
            {
                nodes.entries.iter().for_each(|node| self.push_node(*offset, node));
            }
            node => self.push_node(0, node),
        }
        Some(())
    }

    fn push_node(&mut self, origin: isize, node: &Node) {
        let node = Node { offset: origin.wrapping_add(node.offset), ..node.clone() };
        if node.has_few_runs() {
            node.for_each_run(0..node.bytes(), |run| push_run(&mut self.runs, run));
        } else {
            self.close_runs();
            self.nodes.push(node);
        }
    }

    /// Turns the latest runs into a node, which needs no list if they are alike and evenly spaced.
    fn close_runs(&mut self) {
        let runs = mem::take(&mut self.runs);
        let Some(&first) = runs.first() else { return };
        let stride = runs.get(1).map_or(0, |second| second.offset - first.offset);
        let is_even =
            |one: &Run, next: &Run| next.bytes == one.bytes && next.offset - one.offset == stride;
        self.nodes.push(if runs.is_sorted_by(is_even) {
            Node { count: runs.len(), stride, ..Node::single(first.offset, Item::Run, first.bytes) }
        } else {
            let bytes = runs.iter().map(|run| run.bytes).sum();
            Node::single(0, Item::Runs(List::new(runs, |run| run.bytes)), bytes)
        });
    }

    /// All that was pushed.
    pub fn finish(mut self) -> Shape {
        self.close_runs();
        let root = match self.nodes.len() {
            0 => return Shape::EMPTY,
            1 => self.nodes.remove(0),
            _ => Node::around(self.nodes),
        };
        Shape { root, span: self.span, ascends: !self.goes_back }
    }
}

/// Lengthens the last of `runs` instead, if `run` abuts it.
pub(super) fn push_run(runs: &mut Vec<Run>, run: Run) {
    match runs.last_mut() {
        Some(last) if last.offset + last.bytes as isize == run.offset => last.bytes += run.bytes,
        _ => runs.push(run),
    }
}
