//! Nonblocking collectives: boxed futures, polled without the lock by whichever thread completed
//! one of their steps. Each is an operation too, so it is waited for like a send.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Wake, Waker};

use super::operation::{Memory, OpId, Origin, Phase};
use super::ready::{Runnable, lock};
use super::runtime::Runtime;
use crate::{Error, Result};

type Output = Box<dyn Any + Send>;
type Steps = Pin<Box<dyn Future<Output = Result<Output>> + Send>>;

struct Task {
    steps: Mutex<Option<Steps>>,
    id: OpId,
    runtime: Weak<Runtime>,
}

impl Wake for Task {
    /// Whoever wakes a task runs the ready ones next.
    fn wake(self: Arc<Self>) {
        if let Some(runtime) = self.runtime.upgrade() {
            runtime.tasks.push(self);
        }
    }
}

impl Runnable for Task {
    fn run(self: Arc<Self>) {
        let Some(mut steps) = lock(&self.steps).take() else { return };
        let waker = Waker::from(self.clone());
        let result = match catch_unwind(AssertUnwindSafe(|| {
            steps.as_mut().poll(&mut Context::from_waker(&waker))
        })) {
            Ok(Poll::Pending) => return *lock(&self.steps) = Some(steps),
            Ok(Poll::Ready(result)) => result,
            Err(panic) => Err(Error::other(format!(
                "a nonblocking collective panicked: {}",
                crate::error::panic_message(&*panic)
            ))),
        };
        drop(steps);
        if let Some(runtime) = self.runtime.upgrade() {
            runtime.end_task(self.id, result);
        }
    }
}

impl Runtime {
    /// An operation that only [`end_task`](Self::end_task) ends. The rank does not finish before.
    pub(crate) fn begin_task(&self, origin: Origin) -> OpId {
        self.enter()
            .protocol
            .operations_mut()
            .insert(Phase::Running, origin, None, Memory::Nothing)
            .0
    }

    pub(crate) fn end_task(&self, id: OpId, result: Result<Output>) {
        let mut engine = self.enter();
        let operations = engine.protocol.operations_mut();
        match result {
            Ok(output) => {
                operations[id].set_output(output);
                operations.complete(id);
            }
            Err(error) => operations.fail(id, error),
        }
    }

    /// Starts `steps`, which may await only this engine's operations. Its output is the completion's.
    pub(crate) fn spawn(self: &Arc<Self>, origin: Origin, steps: Steps) -> OpId {
        let id = self.begin_task(origin);
        Arc::new(Task { steps: Mutex::new(Some(steps)), id, runtime: Arc::downgrade(self) }).wake();
        self.tasks.run();
        id
    }
}
