//! A scope's list of operations, which answers for their borrows: rule 4 of [the parent](super).

use std::marker::PhantomData;
use std::sync::Arc;

use super::flight::Flight;
use crate::Result;
use crate::context::Context;
use crate::data::{Buffer, BufferMut};
use crate::engine::{ListId, Need, Runtime, Wait};
use crate::p2p::Site;
use crate::p2p::call::Make;
use crate::p2p::endpoint::{Destination, Endpoint, Source, Tag};
use crate::p2p::status::Status;

/// Posts nonblocking operations on borrowed buffers. [`Comm::scope`](crate::Comm::scope) makes one,
/// and waits for them all.
///
/// Each method gives a [`Request`](crate::Request), which hands its borrow back early if you wait
/// for it, and may otherwise be dropped.
pub struct Scope<'scope, 'env: 'scope> {
    context: &'env Arc<Context>,
    list: ListId,
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl<'env> Scope<'_, 'env> {
    /// Runs `body`, and then waits for all that it has started.
    #[track_caller]
    #[inline]
    pub(crate) fn run<T>(
        context: &'env Arc<Context>,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        // Declared first, since an operator that holds it can run until the list is closed.
        #[expect(clippy::needless_late_init)]
        let scope;
        let open = OpenList::new(context.runtime());
        scope = Scope { context, list: open.list, scope: PhantomData, env: PhantomData };
        let value = body(&scope)?;
        open.wait(std::panic::Location::caller()).map(|()| value)
    }

    /// Starts `call` as a nonblocking one, and waits for it.
    #[track_caller]
    pub(in crate::p2p) fn run_one<C: Make + Send>(
        context: &Arc<Context>,
        call: &mut C,
    ) -> Result<()> {
        let open = OpenList::new(context.runtime());
        // SAFETY: the list is closed before this returns.
        let flight = unsafe { Flight::of_call(context, call, Some(open.list)) };
        let site = std::panic::Location::caller();
        flight.and_then(|mut flight| flight.wait(site)).map(drop).map_err(|(error, _)| *error)
    }
}

impl<'scope> Scope<'scope, '_> {
    #[track_caller]
    #[inline]
    pub(in crate::p2p) fn start_call<C: Make + Send + 'scope>(&self, call: C) -> Result<Flight<C>> {
        // SAFETY: `run` closes the list within `'scope`.
        unsafe { Flight::of_call(self.context, call, Some(self.list)) }.map_err(|(error, _)| *error)
    }

    #[track_caller]
    #[inline]
    pub(in crate::p2p) fn start_send<B: Buffer + ?Sized>(
        &self,
        to: Destination,
        buffer: &'scope B,
    ) -> Result<Flight<&'scope B>> {
        // SAFETY: moving a reference moves no elements, and `run` closes the list within `'scope`.
        unsafe {
            Flight::start_send(Endpoint::new(self.context), to, buffer, Some(self.list), None)
        }
    }

    #[track_caller]
    #[inline(always)]
    pub(in crate::p2p) fn start_receive<B: BufferMut + ?Sized>(
        &self,
        from: Source,
        tag: Tag,
        buffer: &'scope mut B,
    ) -> Result<Flight<(&'scope mut B, Status)>> {
        let endpoint = Endpoint::new(self.context);
        // SAFETY: as in `start_send`.
        unsafe { Flight::start_receive(endpoint, from, tag, buffer, Some(self.list)) }
    }
}

/// Dropping it revokes what is left in the list.
struct OpenList<'a> {
    runtime: &'a Runtime,
    list: ListId,
}

impl<'a> OpenList<'a> {
    fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, list: runtime.enter().open_list() }
    }

    fn wait(self, site: Site) -> Result<()> {
        let (list, mut error) = (self.list, None);
        let mut engine = self.runtime.enter();
        let describe = || Wait::all("end of scope", [Need::List(list)]).at(site);
        engine.wait_for(describe, |engine| engine.collect_list(list, &mut error).then_some(()))?;
        // Closing it here spares a second hold of the lock.
        engine.close_list(list);
        std::mem::forget(self);
        error.map_or(Ok(()), |error| Err(*error))
    }
}

impl Drop for OpenList<'_> {
    fn drop(&mut self) {
        self.runtime.enter().close_list(self.list);
    }
}
