//! A shape as a table without pointers, for a device's kernel to walk.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::{Item, Node, Shape};

/// A node of the tree. The first row of a table is the root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    /// Where it starts in the packed form of its parent's item.
    pub start: i64,
    /// Of its first item, from its parent's.
    pub offset: i64,
    /// From one item to the next.
    pub stride: i64,
    /// How many items it has.
    pub count: i64,
    /// The length of one item's packed form.
    pub item_bytes: i64,
    /// The first of the rows that make up an item.
    pub first: i64,
    /// How many those are. With none, an item is one run.
    pub rows: i64,
}

#[derive(Default)]
struct Table {
    rows: Vec<Row>,
    /// Where each list is already, by its address. Shared lists stay shared.
    lists: HashMap<usize, usize>,
}

impl Table {
    fn row(&mut self, node: &Node, start: usize) -> Row {
        let (first, rows) = match &node.item {
            Item::Run => (0, 0),
            Item::Runs(runs) => {
                let first = self.list(&runs.entries, |table, index| {
                    let run = runs.entries[index];
                    let leaf = Node::single(run.offset, Item::Run, run.bytes);
                    table.row(&leaf, runs.ends[index] - run.bytes)
                });
                (first, runs.entries.len())
            }
            Item::Nodes(nodes) => {
                let first = self.list(&nodes.entries, |table, index| {
                    let node = &nodes.entries[index];
                    table.row(node, nodes.ends[index] - node.bytes())
                });
                (first, nodes.entries.len())
            }
        };
        Row {
            start: start as i64,
            offset: node.offset as i64,
            stride: node.stride as i64,
            count: node.count as i64,
            item_bytes: node.item_bytes as i64,
            first: first as i64,
            rows: rows as i64,
        }
    }

    /// The first row of `entries`.
    fn list<T>(&mut self, entries: &[T], row: impl Fn(&mut Self, usize) -> Row) -> usize {
        let end = self.rows.len();
        let first = *self.lists.entry(entries.as_ptr().addr()).or_insert(end);
        if first == end {
            self.rows.resize(end + entries.len(), Row::default());
            for index in 0..entries.len() {
                self.rows[first + index] = row(self, index);
            }
        }
        first
    }
}

impl Shape {
    /// The tree, whose size it keeps.
    pub fn table(&self) -> Vec<Row> {
        let mut table = Table { rows: vec![Row::default()], ..Table::default() };
        table.rows[0] = table.row(&self.root, 0);
        table.rows
    }
}
