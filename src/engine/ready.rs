//! The queue of nonblocking collectives that can take a step.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) trait Runnable: Send + Sync {
    fn run(self: Arc<Self>);
}

#[derive(Default)]
struct Ready {
    tasks: VecDeque<Arc<dyn Runnable>>,
    /// One thread runs tasks at a time, so a step that wakes its own task does not recurse.
    has_runner: bool,
}

#[derive(Default)]
pub(super) struct ReadyQueue(Mutex<Ready>);

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ReadyQueue {
    pub(super) fn push(&self, task: Arc<dyn Runnable>) {
        lock(&self.0).tasks.push_back(task);
    }

    /// Runs them all, unless another call is doing so.
    pub(super) fn run(&self) {
        let mut ready = lock(&self.0);
        if ready.has_runner {
            return;
        }
        while let Some(task) = ready.tasks.pop_front() {
            ready.has_runner = true;
            drop(ready);
            task.run();
            ready = lock(&self.0);
            ready.has_runner = false;
        }
    }
}
