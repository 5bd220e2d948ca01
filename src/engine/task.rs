//! The table of tasks: nonblocking collectives, as futures that the engine keeps. Each is an operation
//! too, so it is waited for like a send.
//!
//! A task waits for the engine's operations, or for a [`Watch`] on shared memory. Both know it by
//! its id, so it has no waker of its own.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::operation::{OpId, TaskId};
use super::recycle::BoxedFuture;
use super::watch::Watch;
use crate::Result;
use crate::fabric::Peer;

pub(super) type Output = Box<dyn Any + Send>;
pub(crate) type Steps<'a> = BoxedFuture<'a, Result<Output>>;

/// Tasks that run one after the other, in the order in which they were started.
#[derive(Default)]
pub(crate) struct Queue {
    /// The encoded id of the last. The engine's lock guards it.
    last: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Behind another task of its queue.
    Queued,
    Ready,
    Waiting,
}

struct Task {
    operation: OpId,
    /// `None` while it is polled, or being abandoned.
    steps: Option<Steps<'static>>,
    state: State,
    successor: Option<TaskId>,
}

struct Slot {
    /// From 1, so that a new [`Queue`] names no task.
    generation: u32,
    task: Option<Task>,
}

#[derive(Default)]
pub(super) struct Tasks {
    slots: Vec<Slot>,
    vacant: Vec<u32>,
    ready: VecDeque<TaskId>,
    /// One task is polled at a time, so a step that wakes another does not recurse.
    running: Option<TaskId>,
    watches: Vec<(TaskId, Watch)>,
}

impl Tasks {
    fn get(&self, id: TaskId) -> Option<&Task> {
        let slot = self.slots.get(id.index as usize)?;
        slot.task.as_ref().filter(|_| slot.generation == id.generation)
    }

    fn get_mut(&mut self, id: TaskId) -> Option<&mut Task> {
        let slot = self.slots.get_mut(id.index as usize)?;
        slot.task.as_mut().filter(|_| slot.generation == id.generation)
    }

    pub(super) fn insert(
        &mut self,
        operation: OpId,
        steps: Steps<'static>,
        queue: Option<&Queue>,
    ) -> TaskId {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Slot { generation: 1, task: None });
            self.slots.len() as u32 - 1
        });
        let id = TaskId { index, generation: self.slots[index as usize].generation };
        let mut state = State::Waiting;
        if let Some(Queue { last }) = queue {
            if let Some(before) = self.get_mut(TaskId::decode(last.load(Relaxed))) {
                (before.successor, state) = (Some(id), State::Queued);
            }
            last.store(id.encode(), Relaxed);
        }
        self.slots[index as usize].task =
            Some(Task { operation, steps: Some(steps), state, successor: None });
        id
    }

    /// Moves a task that is in state `from` to the ready ones.
    fn make_ready(&mut self, id: TaskId, from: State) {
        if let Some(task) = self.get_mut(id).filter(|task| task.state == from) {
            task.state = State::Ready;
            self.ready.push_back(id);
        }
    }

    pub(super) fn wake(&mut self, id: TaskId) {
        self.make_ready(id, State::Waiting);
    }

    pub(super) fn running(&self) -> Option<TaskId> {
        self.running
    }

    /// The next ready task, unless one is running.
    pub(super) fn begin_poll(&mut self) -> Option<(TaskId, Steps<'static>)> {
        self.running.is_none().then_some(())?;
        loop {
            let id = self.ready.pop_front()?;
            // It may have been woken in its last poll.
            let Some(task) = self.get_mut(id) else { continue };
            task.state = State::Waiting;
            let Some(steps) = task.steps.take() else { continue };
            self.running = Some(id);
            return Some((id, steps));
        }
    }

    /// Follows a poll that did not end the task.
    pub(super) fn put_back(&mut self, id: TaskId, steps: Steps<'static>) {
        self.running = None;
        self.replace_steps(id, steps);
    }

    /// The operation of a task that has not ended.
    pub(super) fn operation(&self, id: TaskId) -> OpId {
        self.get(id).expect("it has not ended").operation
    }

    /// The task of an operation.
    pub(super) fn find(&self, operation: OpId) -> Option<TaskId> {
        let is_its = |slot: &Slot| slot.task.as_ref().is_some_and(|it| it.operation == operation);
        let index = self.slots.iter().position(is_its)?;
        Some(TaskId { index: index as u32, generation: self.slots[index].generation })
    }

    /// Takes a task's steps, unless they are being polled. It cannot end until it has others.
    pub(super) fn take_steps(&mut self, id: TaskId) -> Option<Steps<'static>> {
        self.get_mut(id)?.steps.take()
    }

    pub(super) fn replace_steps(&mut self, id: TaskId, steps: Steps<'static>) {
        self.get_mut(id).expect("it cannot end without steps").steps = Some(steps);
    }

    /// Follows the poll that ended it.
    pub(super) fn remove(&mut self, id: TaskId) -> OpId {
        self.running = None;
        let slot = &mut self.slots[id.index as usize];
        let Task { operation, successor, .. } = slot.task.take().expect("it ends once");
        slot.generation = slot.generation.checked_add(1).unwrap_or(1);
        self.vacant.push(id.index);
        if let Some(successor) = successor {
            self.make_ready(successor, State::Queued);
        }
        self.watches.retain(|(watcher, _)| *watcher != id);
        operation
    }

    #[inline]
    pub(super) fn has_watches(&self) -> bool {
        !self.watches.is_empty()
    }

    /// Asks for a wake-up for each watch, and returns whether a sleep may follow.
    pub(super) fn prepare_to_park(&mut self) -> bool {
        self.watches.iter_mut().all(|(_, watch)| {
            watch.subscribe();
            !watch.is_over()
        })
    }

    /// Has the running task polled again once `watch` is over. It replaces the task's last one. With
    /// `has_sleeper`, a thread sleeps already, and so has not asked for this wake-up.
    pub(super) fn watch(&mut self, mut watch: Watch, has_sleeper: bool) {
        let task = self.running.expect("only a task watches");
        self.watches.retain(|(watcher, _)| *watcher != task);
        if has_sleeper {
            watch.subscribe();
            if watch.is_over() {
                return self.wake(task);
            }
        }
        self.watches.push((task, watch));
    }

    /// Gives `wake` the tasks whose watches `are_over`, and returns whether there were any.
    pub(super) fn end_watches(
        &mut self,
        are_over: impl Fn(&Watch) -> bool,
        mut wake: impl FnMut(TaskId),
    ) -> bool {
        let before = self.watches.len();
        self.watches.retain(|(task, watch)| {
            let is_over = are_over(watch);
            if is_over {
                wake(*task);
            }
            !is_over
        });
        self.watches.len() < before
    }

    /// The operation of each task that watches shared memory, with each peer that it waits for there.
    pub(super) fn watched_peers(&self) -> impl Iterator<Item = (OpId, Peer)> {
        let tasks = self.watches.iter().filter_map(|(id, watch)| Some((self.get(*id)?, watch)));
        tasks.flat_map(|(task, watch)| {
            watch.awaited().into_iter().map(|peer| (task.operation, peer))
        })
    }

    /// The operation of each queued task, with that of the first of its queue.
    pub(super) fn queued(&self) -> impl Iterator<Item = [OpId; 2]> {
        let tasks = self.slots.iter().filter_map(|slot| slot.task.as_ref());
        tasks.filter(|task| task.state != State::Queued).flat_map(move |first| {
            let queue = std::iter::successors(Some(first), |task| self.get(task.successor?));
            queue.skip(1).map(move |task| [task.operation, first.operation])
        })
    }
}
