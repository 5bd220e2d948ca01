//! Which partitions of a send are ready. The message leaves as a whole, with the last of them.

use crate::prelude::*;

pub struct Partitions {
    count: usize,
    marks: Guarded<Marks>,
}

#[derive(Default)]
struct Marks {
    is_ready: Vec<bool>,
    missing: usize,
}

impl Partitions {
    pub fn new(count: usize) -> Self {
        Self { count, marks: Guarded::default() }
    }

    pub fn check(&self, partition: i32) -> Result<usize> {
        match usize::try_from(partition) {
            Ok(index) if index < self.count => Ok(index),
            _ => fail!(ERR_ARG, "partition {partition} is out of range: there are {}", self.count),
        }
    }

    /// Makes none of them ready, and returns whether that leaves any to wait for.
    pub(super) fn reset(&self) -> bool {
        *self.marks.lock() = Marks { is_ready: vec![false; self.count], missing: self.count };
        self.count > 0
    }

    /// Returns whether it was the last.
    pub(super) fn mark(&self, partition: i32) -> Result<bool> {
        let (index, mut marks) = (self.check(partition)?, self.marks.lock());
        match marks.is_ready.get_mut(index) {
            Some(is_ready @ false) => *is_ready = true,
            _ => {
                return fail!(
                    ERR_REQUEST,
                    "partition {partition} is ready already, or not started"
                );
            }
        }
        marks.missing -= 1;
        Ok(marks.missing == 0)
    }
}
