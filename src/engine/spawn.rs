//! Starting tasks and polling them. Whichever thread finds one able to move polls it, without the
//! lock.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};

use super::attendance::Watcher;
use super::lists::ListId;
use super::operation::{Memory, OpId, Origin, Phase, TaskId, Waiter};
use super::runtime::{Entered, Runtime};
use super::state::Engine;
use super::task::{Output, Queue, Steps};
use super::watch::Watch;
use crate::fabric::Peer;
use crate::{Error, Result};

/// Stands for whichever task is running.
static TASK_WAKER: LazyLock<Waker> = LazyLock::new(|| {
    struct Marker;

    impl Wake for Marker {
        fn wake(self: Arc<Self>) {
            unreachable!("a task awaits only its engine's operations")
        }
    }
    Arc::new(Marker).into()
});

impl Engine {
    /// Has `waker` woken when an unfinished operation is done.
    pub(crate) fn wake_when_done(&mut self, id: OpId, waker: Waker) {
        let waiter = match self.tasks.running() {
            Some(task) if waker.data() == TASK_WAKER.data() => Waiter::Task(task),
            _ => Waiter::Future(waker),
        };
        self.protocol.operations_mut().wake_when_done(id, waiter);
    }

    /// Has the running task polled again once `watch` is over.
    pub(crate) fn watch(&mut self, watch: Watch) -> Result<()> {
        if let Some(error) = self.protocol.channels().failure() {
            return Err(error.clone());
        }
        self.tasks.running().and_then(|task| self.hindrance_of(task)).map_or(Ok(()), Err)?;
        self.tasks.watch(watch, self.attendance.watcher != Watcher::Nobody);
        Ok(())
    }

    /// Why a task may take no further step.
    #[inline]
    fn hindrance_of(&self, task: TaskId) -> Option<Error> {
        (!self.protocol.faults().is_empty()).then_some(())?;
        self.hindrance(self.protocol.operations()[self.tasks.operation(task)].origin().key).cloned()
    }

    /// Wakes the tasks whose watches `are_over`, and returns whether there were any.
    pub(super) fn end_watches(&mut self, are_over: impl Fn(&Watch) -> bool) -> bool {
        let operations = self.protocol.operations_mut();
        self.tasks.end_watches(are_over, |task| operations.wake_task(task))
    }

    /// Each task that watches shared memory, with each peer that it waits for there.
    pub(super) fn watched_peers(&self) -> impl Iterator<Item = (Origin, Peer)> {
        self.tasks.watched_peers().map(|(id, peer)| (self.protocol.operations()[id].origin(), peer))
    }

    /// Each queued task, with the first of its queue.
    pub(super) fn queued_tasks(&self) -> impl Iterator<Item = [Origin; 2]> {
        self.tasks.queued().map(|ids| ids.map(|id| self.protocol.operations()[id].origin()))
    }

    fn end_task(&mut self, id: OpId, result: Result<Output>) {
        let operations = self.protocol.operations_mut();
        match result {
            Ok(output) => {
                // A call that was given up holds its own memory there, and has no output.
                if operations[id].completion().output.is_none() {
                    operations[id].set_output(output);
                }
                operations.complete(id);
            }
            Err(error) => operations.fail(id, error.at(operations[id].origin().site)),
        }
    }

    fn begin_task(&mut self, origin: Origin) -> OpId {
        self.protocol.operations_mut().insert(Phase::Running, origin, None, Memory::Nothing).0
    }
}

enum Polled {
    Pending(Steps<'static>),
    Ended(Result<Output>),
}

/// A future that has ended is dropped here too, without the lock.
fn poll(mut steps: Steps<'static>) -> Polled {
    let polled = catch_unwind(AssertUnwindSafe(|| {
        match Pin::new(&mut steps).poll(&mut Context::from_waker(&TASK_WAKER)) {
            Poll::Pending => Polled::Pending(steps),
            Poll::Ready(result) => Polled::Ended(result),
        }
    }));
    polled.unwrap_or_else(|panic| {
        let cause = crate::error::panic_message(&*panic);
        let error = Error::other(format!("a nonblocking collective panicked: {cause}"));
        Polled::Ended(Err(error))
    })
}

impl Entered<'_> {
    /// Polls a task that was woken, and any others that are ready, unless another call is doing so.
    pub(super) fn resume(&mut self, woken: TaskId) {
        self.tasks.wake(woken);
        while let Some((id, steps)) = self.tasks.begin_poll() {
            self.share_news();
            let polled = match self.hindrance_of(id) {
                Some(error) => {
                    self.run_unlocked(|| drop(steps));
                    Polled::Ended(Err(error))
                }
                None => self.engine.unlocked(|| poll(steps)),
            };
            match polled {
                Polled::Pending(steps) => self.tasks.put_back(id, steps),
                Polled::Ended(result) => {
                    let operation = self.tasks.remove(id);
                    self.end_task(operation, result);
                }
            }
        }
    }

    /// Revokes whatever is left in the list, newest first, and drops the calls that it keeps.
    #[inline]
    pub(crate) fn close_list(&mut self, list: ListId) {
        loop {
            while let Some(id) = self.lists.pop(list) {
                if self.protocol.operations().get(id).is_some_and(|op| op.phase() == Phase::Running)
                {
                    self.abandon_task(id);
                }
                self.revoke(id);
            }
            let Some(call) = self.lists.pop_kept_or_close(list) else { return };
            // Its destructor may hold the scope, and post more.
            self.run_unlocked(|| drop(call));
        }
    }

    /// Drops the steps of the operation `id`, if it is a task that has not ended. Once this returns,
    /// its memory is touched no more.
    #[cold]
    fn abandon_task(&mut self, id: OpId) {
        while let Some(task) = self.tasks.find(id) {
            let Some(steps) = self.tasks.take_steps(task) else {
                self.yield_core();
                continue;
            };
            self.run_unlocked(|| drop(steps));
            // It keeps its place in its queue, so that those behind it still wait for those before.
            let failure = || Error::other("its scope ended before the collective did");
            self.tasks.replace_steps(task, Steps::new(|| async move { Err(failure()) }));
            return self.protocol.operations_mut().wake_task(task);
        }
    }
}

impl Runtime {
    /// An operation that only [`end_task`](Self::end_task) ends. The rank does not finish before.
    pub(crate) fn begin_task(&self, origin: Origin) -> OpId {
        self.enter().begin_task(origin)
    }

    pub(crate) fn end_task(&self, id: OpId, result: Result<Output>) {
        self.enter().end_task(id, result);
    }

    /// Starts `steps` once the tasks before them in `queue` have ended. They may await only this
    /// engine's operations and watches. Their output is the completion's.
    pub(crate) fn spawn(
        &self,
        origin: Origin,
        steps: Steps<'static>,
        queue: Option<&Queue>,
        list: Option<ListId>,
    ) -> OpId {
        let mut engine = self.enter();
        let operation = engine.begin_task(origin);
        if let Some(list) = list {
            engine.add_to_list(list, operation);
        }
        let task = engine.tasks.insert(operation, steps, queue);
        engine.resume(task);
        operation
    }
}
