//! An operation in the engine, as its request sees it. Rules 3 and 4 of [the parent](super) apply.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::Waker;

use rmpi_launch::profile::now_ns;

use crate::engine::recycle::Erased;
use crate::engine::{Completion, Engine, ListId, Need, OpId, Runtime, Wait, name_call};
use crate::p2p::Site;
use crate::{Error, Result};

/// What becomes of an operation whose request is dropped.
#[derive(Clone, Copy)]
pub(super) enum OnDrop {
    LeaveToScope,
    /// The scope also keeps the call that holds the buffers.
    GiveToScope(ListId),
    Finish,
    /// With where the receive was posted.
    Cancel(Site),
}

/// An operation in the engine that a request answers for.
pub(in crate::p2p) struct Operation {
    /// A scope's request holds no count, which spares it two locked instructions: it can be used
    /// only while the scope borrows the communicator.
    runtime: ManuallyDrop<Arc<Runtime>>,
    id: OpId,
    pub(super) on_drop: OnDrop,
}

impl Operation {
    #[inline]
    pub(super) fn new(runtime: &Arc<Runtime>, id: OpId, on_drop: OnDrop) -> Self {
        let runtime = match on_drop {
            // SAFETY: the copy is never dropped, and by rule 4 is used only while the original lives.
            OnDrop::LeaveToScope => unsafe { std::ptr::read(runtime) },
            _ => runtime.clone(),
        };
        Self { runtime: ManuallyDrop::new(runtime), id, on_drop }
    }

    pub(in crate::p2p) fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    pub(in crate::p2p) fn id(&self) -> OpId {
        self.id
    }

    pub(super) fn wait(&self, site: Site) -> Result<Completion> {
        let describe = || Wait::all("wait", [Need::Operation(self.id)]).at(site);
        self.runtime.enter().wait_for(describe, |engine| self.take(engine))
    }

    pub(super) fn test(&self) -> Option<Completion> {
        self.runtime.enter().test(|engine| self.take(engine))
    }

    pub(super) fn collect(&self) -> Option<Completion> {
        self.take(&mut self.runtime.enter())
    }

    /// The request of a call can outlive its scope, which has collected the operation by then.
    #[inline]
    fn take(&self, engine: &mut Engine) -> Option<Completion> {
        #[cold]
        fn outlived() -> Completion {
            let error = Error::Argument("this request has outlived its scope".into());
            Completion::empty(Some(error.into()))
        }
        let may_be_gone = matches!(self.on_drop, OnDrop::GiveToScope(_));
        engine.collect(self.id).or_else(|| (may_be_gone && engine.is_gone(self.id)).then(outlived))
    }

    pub(super) fn poll(&self, waker: &Waker) -> Option<Completion> {
        let (waker, timed) = (waker.clone(), self.runtime.recorder().map(|it| (it, now_ns())));
        let mut engine = self.runtime.enter();
        engine.drain(|engine| engine.is_done(self.id));
        if let Some((recorder, began)) = timed {
            let name = name_call("await", engine.site_of(self.id));
            recorder.polled(self.id, name, began, engine.is_done(self.id));
        }
        let completion = self.take(&mut engine);
        if completion.is_none() {
            engine.wake_when_done(self.id, waker);
        }
        completion
    }

    pub(super) fn withdraw(&self) -> bool {
        self.runtime.enter().withdraw(self.id)
    }

    /// Has `call`, which holds the memory, live for as long as the engine uses that.
    pub(super) fn abandon_call(&self, call: Erased) {
        match self.on_drop {
            OnDrop::GiveToScope(list) => {
                // It is dropped after the engine's lock.
                let _unused = self.runtime.enter().keep_in_list(list, self.id, call);
            }
            OnDrop::Finish => self.abandon(Some(Box::new(call))),
            OnDrop::LeaveToScope | OnDrop::Cancel(_) => self.abandon(None),
        }
    }

    /// Lets a send finish from the memory that `owner` holds, or else revokes the operation.
    pub(super) fn abandon(&self, owner: Option<Box<dyn Any + Send>>) {
        if let Some(owner) = owner {
            return self.runtime.enter().adopt(self.id, owner);
        }
        let lost_message = self.runtime.enter().revoke(self.id);
        if let (OnDrop::Cancel(site), true) = (self.on_drop, lost_message)
            && !std::thread::panicking()
            && !self.runtime.has_faults()
        {
            eprintln!(
                "rmpi: warning: the receive posted at {site} was dropped after its match, so a message is lost"
            );
        }
    }
}

impl Drop for Operation {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.on_drop, OnDrop::LeaveToScope) {
            // SAFETY: it is a clone of its own, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.runtime) }
        }
    }
}
