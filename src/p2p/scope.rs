//! Nonblocking operations on borrowed buffers.
//!
//! Rule: every operation goes into the engine's list for its scope, and the list is closed, which
//! revokes what is left, before [`Context::scope`] returns or unwinds.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use super::{Request, Source, Status, Tag};
use crate::Result;
use crate::context::Context;
use crate::data::{Buffer, BufferMut};
use crate::engine::{ListId, Mode, Need, Runtime, Wait};

/// Posts nonblocking operations on borrowed buffers. [`Comm::scope`](crate::Comm::scope) makes one,
/// and waits for them all.
///
/// Each method gives a [`Request`], which hands its borrow back early if you wait for it, and may
/// otherwise be dropped.
pub struct Scope<'scope, 'env: 'scope> {
    context: &'env Context,
    list: ListId,
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl<'scope> Scope<'scope, '_> {
    /// Starts sending `buffer`.
    #[track_caller]
    #[inline]
    pub fn isend<B: Buffer + ?Sized>(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: &'scope B,
    ) -> Result<Request<&'scope B>> {
        // SAFETY: the rule.
        unsafe {
            self.context.start_scoped_send(
                self.list,
                (to.into(), tag, Mode::Nonblocking, Location::caller()),
                buffer,
            )
        }
    }

    /// Starts a synchronous send, which is done only once a receive has matched it.
    #[track_caller]
    pub fn issend<B: Buffer + ?Sized>(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: &'scope B,
    ) -> Result<Request<&'scope B>> {
        // SAFETY: the rule.
        unsafe {
            self.context.start_scoped_send(
                self.list,
                (to.into(), tag, Mode::Synchronous, Location::caller()),
                buffer,
            )
        }
    }

    /// Starts receiving into `buffer`, which may be longer than the message.
    #[track_caller]
    #[inline(always)]
    pub fn irecv<B: BufferMut + ?Sized>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        buffer: &'scope mut B,
    ) -> Result<Request<(&'scope mut B, Status)>> {
        // SAFETY: the rule.
        unsafe {
            self.context.start_scoped_receive(
                self.list,
                (from.into(), tag.into(), Location::caller()),
                buffer,
            )
        }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

struct OpenList<'a> {
    runtime: &'a Runtime,
    list: Option<ListId>,
}

impl OpenList<'_> {
    #[track_caller]
    fn wait_and_close(&mut self, list: ListId) -> Result<()> {
        let mut error = None;
        let mut engine = self.runtime.enter();
        let site = Location::caller();
        let describe = || Wait::all("end of scope", [Need::List(list)]).at(site);
        engine.wait_for(describe, |engine| engine.collect_list(list, &mut error).then_some(()))?;
        engine.close_list(list);
        self.list = None;
        error.map_or(Ok(()), |error| Err(*error))
    }
}

impl Drop for OpenList<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(list) = self.list {
            self.runtime.enter().close_list(list);
        }
    }
}

impl Context {
    #[track_caller]
    #[inline]
    pub(crate) fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        let list = self.runtime().enter().open_list();
        let mut open = OpenList { runtime: &self.runtime(), list: Some(list) };
        let value = body(&Scope { context: self, list, scope: PhantomData, env: PhantomData })?;
        open.wait_and_close(list)?;
        Ok(value)
    }
}
