//! Calls as values, and those that are one send or receive.

use std::sync::Arc;

use super::endpoint::Destination;
use super::{Endpoint, Source, Status, Tag};
use crate::Result;
use crate::context::Context;
use crate::data::{Buffer, Lasting, Region, RegionMut};
use crate::engine::{Mode, Origin, Queue, Steps};

/// A collective, send or receive with its buffers, which has yet to be made. [`call`](crate::call) has
/// them all.
#[expect(private_bounds, reason = "only rmpi makes calls")]
pub trait Call: Make {}

impl<C: Make> Call for C {}

/// The working half of [`Call`].
pub(crate) trait Make {
    /// Fails if the arguments do not suit each other or the communicator.
    #[track_caller]
    fn check(&self, context: &Arc<Context>) -> Result<()>;

    /// Makes it, to its end.
    #[track_caller]
    fn run(&mut self, context: &Arc<Context>) -> Result<()>;

    /// What the engine has to do for it. A collective takes its turn here.
    #[track_caller]
    fn begin<'c>(&mut self, context: &'c Arc<Context>) -> Result<Work<'_, 'c>>;

    /// Only a receive keeps it.
    fn set_status(&mut self, _: Status) {}
}

/// A nonblocking call on memory that is borrowed for `'a`.
pub(crate) enum Work<'a, 'c> {
    Send(Destination, Region<'a>),
    Receive(Source, Tag, RegionMut<'a>),
    Task(Task<'a, 'c>),
}

/// A collective that has taken its turn.
pub(crate) struct Task<'a, 'c> {
    pub(crate) origin: Origin,
    pub(crate) steps: Steps<'a>,
    pub(crate) queue: Option<&'c Queue>,
    /// Profiles the call's start, until it is dropped.
    pub(crate) timed: Option<Box<dyn Send + 'c>>,
}

impl<C: Make> Make for &mut C {
    fn check(&self, context: &Arc<Context>) -> Result<()> {
        (**self).check(context)
    }

    fn run(&mut self, context: &Arc<Context>) -> Result<()> {
        (**self).run(context)
    }

    fn begin<'c>(&mut self, context: &'c Arc<Context>) -> Result<Work<'_, 'c>> {
        (**self).begin(context)
    }

    fn set_status(&mut self, status: Status) {
        (**self).set_status(status);
    }
}

/// A send. Unlike [`Scope::isend`](crate::Scope::isend), it takes a view by value.
#[derive(Clone, Debug)]
pub struct SendTo<B> {
    to: Option<usize>,
    tag: u32,
    is_synchronous: bool,
    /// What it sends.
    pub buffer: B,
}

impl<B: Buffer> SendTo<B> {
    /// With the arguments of [`Comm::send`](crate::Comm::send).
    #[must_use = "`call`, `start` or `plan` makes it"]
    pub fn new(to: impl Into<Option<usize>>, tag: u32, buffer: B) -> Self {
        Self { to: to.into(), tag, is_synchronous: false, buffer }
    }

    /// The same, but done only once a receive has matched it.
    #[must_use = "`call`, `start` or `plan` makes it"]
    pub fn synchronous(self) -> Self {
        Self { is_synchronous: true, ..self }
    }

    fn mode(&self, ordinary: Mode) -> Mode {
        if self.is_synchronous { Mode::Synchronous } else { ordinary }
    }
}

impl<B: Buffer> Make for SendTo<B> {
    fn check(&self, context: &Arc<Context>) -> Result<()> {
        Endpoint::new(context).pattern(self.to.into(), self.tag.into()).map(drop)
    }

    #[inline]
    fn run(&mut self, context: &Arc<Context>) -> Result<()> {
        Endpoint::new(context).send(
            self.to,
            self.tag,
            self.buffer.region(),
            self.mode(Mode::Blocking),
        )
    }

    #[inline]
    fn begin<'c>(&mut self, _: &'c Arc<Context>) -> Result<Work<'_, 'c>> {
        let to = Destination { rank: self.to, tag: self.tag, mode: self.mode(Mode::Nonblocking) };
        Ok(Work::Send(to, self.buffer.region()))
    }
}

/// A receive. Unlike [`Scope::irecv`](crate::Scope::irecv), it takes a view by value.
#[derive(Clone, Debug)]
pub struct RecvFrom<B> {
    from: Source,
    tag: Tag,
    /// Where it receives.
    pub buffer: B,
    /// Of the message that it has received last.
    pub status: Status,
}

impl<B: Lasting> RecvFrom<B> {
    /// With the arguments of [`Comm::recv_into`](crate::Comm::recv_into).
    #[must_use = "`call`, `start` or `plan` makes it"]
    pub fn new(from: impl Into<Source>, tag: impl Into<Tag>, buffer: B) -> Self {
        Self { from: from.into(), tag: tag.into(), buffer, status: Status::default() }
    }
}

impl<B: Lasting> Make for RecvFrom<B> {
    fn check(&self, context: &Arc<Context>) -> Result<()> {
        Endpoint::new(context).pattern(self.from, self.tag).map(drop)
    }

    #[inline]
    fn run(&mut self, context: &Arc<Context>) -> Result<()> {
        let region = self.buffer.region_mut();
        self.status = Endpoint::new(context).receive_into(self.from, self.tag, region)?;
        Ok(())
    }

    #[inline]
    fn begin<'c>(&mut self, _: &'c Arc<Context>) -> Result<Work<'_, 'c>> {
        Ok(Work::Receive(self.from, self.tag, self.buffer.region_mut()))
    }

    fn set_status(&mut self, status: Status) {
        self.status = status;
    }
}
