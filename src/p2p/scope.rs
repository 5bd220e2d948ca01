//! Nonblocking operations on borrowed buffers.

use std::fmt;

use super::borrow::Scope;
use super::endpoint::Destination;
use super::{Call, Request, Source, Status, Tag};
use crate::Result;
use crate::data::{Buffer, BufferMut};
use crate::engine::Mode;

impl<'scope> Scope<'scope, '_> {
    /// Starts a collective, send or receive from [`call`](crate::call). The request hands it back.
    ///
    /// If the scope fails before a collective has ended, this rank leaves it, and the others cannot
    /// finish it. The communicator is then good for no more nonblocking collectives.
    #[track_caller]
    #[inline]
    pub fn start<C: Call + Send + 'scope>(&self, call: C) -> Result<Request<C>> {
        self.start_call(call).map(Request)
    }

    /// Starts sending `buffer`. For a view by value, [`start`](Self::start) a
    /// [`SendTo`](crate::call::SendTo).
    #[track_caller]
    #[inline]
    pub fn isend<B: Buffer + ?Sized>(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: &'scope B,
    ) -> Result<Request<&'scope B>> {
        let to = Destination { rank: to.into(), tag, mode: Mode::Nonblocking };
        self.start_send(to, buffer).map(Request)
    }

    /// Starts a synchronous send, which is done only once a receive has matched it.
    #[track_caller]
    pub fn issend<B: Buffer + ?Sized>(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: &'scope B,
    ) -> Result<Request<&'scope B>> {
        let to = Destination { rank: to.into(), tag, mode: Mode::Synchronous };
        self.start_send(to, buffer).map(Request)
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
        self.start_receive(from.into(), tag.into(), buffer).map(Request)
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
