//! The result of a collective whose ranks send different amounts.

use std::fmt;
use std::ops::{Index, IndexMut};

use crate::collective::Sink;
use crate::data::Datatype;

/// One slice from each rank, all in one buffer. `parts[rank]` is what that rank sent.
///
/// ```
/// # rmpi::local(3, |world| {
/// let parts = world.allgatherv(&vec![7_u8; world.rank()])?;
/// assert_eq!(parts[2], [7, 7]);
/// assert_eq!(parts.iter().map(<[u8]>::len).collect::<Vec<_>>(), [0, 1, 2]);
/// assert_eq!(parts.into_values(), [7, 7, 7]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Parts<T> {
    values: Vec<T>,
    /// Where each part starts, and the last ends.
    starts: Vec<usize>,
}

impl<T> Parts<T> {
    /// For a call to fill.
    pub(super) fn unfilled() -> Self {
        Self { values: Vec::new(), starts: Vec::new() }
    }

    pub(super) fn as_output(&mut self) -> Sink<'_>
    where
        T: Datatype,
    {
        Sink::parts(&mut self.values, &mut self.starts)
    }

    /// The number of parts, empty ones included.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether there are no parts at all.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The parts in rank order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|rank| &self[rank])
    }

    /// All parts, end to end.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// All parts, end to end, without a copy.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }
}

/// The running total before each count, and after the last.
pub(super) fn starts_of(counts: &[usize]) -> Vec<usize> {
    let mut starts = vec![0_usize; counts.len() + 1];
    for (at, &count) in counts.iter().enumerate() {
        starts[at + 1] = starts[at].saturating_add(count);
    }
    starts
}

impl<T> Index<usize> for Parts<T> {
    type Output = [T];

    fn index(&self, rank: usize) -> &[T] {
        &self.values[self.starts[rank]..self.starts[rank + 1]]
    }
}

impl<T> IndexMut<usize> for Parts<T> {
    fn index_mut(&mut self, rank: usize) -> &mut [T] {
        &mut self.values[self.starts[rank]..self.starts[rank + 1]]
    }
}

impl<T: fmt::Debug> fmt::Debug for Parts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
