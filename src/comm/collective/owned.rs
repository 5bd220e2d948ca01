//! The buffers that a nonblocking collective owns until it is done.

use std::any::Any;

use super::parts::Parts;
use crate::collective::{self, Intent, Operands, Owner, Sink, Source};
use crate::data::Datatype;
use crate::data::exact::ExactSum;
use crate::data::op::{Elementwise, Op, Reducer};
use crate::engine::recycle;
use crate::{Comm, Request, Result};

/// An owned [`Source`].
pub(super) trait OwnedSource: Send + 'static {
    fn input(&self) -> Source<'_>;
}

/// An owned [`Sink`].
pub(super) trait OwnedSink: Send + 'static {
    fn output(&mut self) -> Sink<'_>;
}

pub(super) struct InPlace;
/// A block for each receiver.
pub(super) struct Apart<T>(pub(super) Vec<Vec<T>>);
/// Blocks end to end, with the element at which each starts and the last ends.
pub(super) struct Packed<T>(pub(super) Vec<T>, pub(super) Vec<usize>);
/// A vector whose length the call finds out.
pub(super) struct Unsized<T>(pub(super) Vec<T>);

impl OwnedSource for InPlace {
    fn input(&self) -> Source<'_> {
        Source::InPlace
    }
}

impl<T: Datatype> OwnedSource for Vec<T> {
    fn input(&self) -> Source<'_> {
        Source::of(self)
    }
}

impl<T: Datatype> OwnedSource for Apart<T> {
    fn input(&self) -> Source<'_> {
        super::blocks_of(&self.0)
    }
}

impl<T: Datatype> OwnedSource for Packed<T> {
    fn input(&self) -> Source<'_> {
        Source::starts(&self.0, &self.1)
    }
}

impl OwnedSink for InPlace {
    fn output(&mut self) -> Sink<'_> {
        Sink::IN_PLACE
    }
}

impl<T: Datatype> OwnedSink for Vec<T> {
    fn output(&mut self) -> Sink<'_> {
        Sink::of(self)
    }
}

impl<T: Datatype> OwnedSink for Unsized<T> {
    fn output(&mut self) -> Sink<'_> {
        Sink::vec(&mut self.0)
    }
}

impl OwnedSink for ExactSum {
    fn output(&mut self) -> Sink<'_> {
        Sink::of(&mut self.0)
    }
}

impl<T: Datatype> OwnedSink for Parts<T> {
    fn output(&mut self) -> Sink<'_> {
        self.as_output()
    }
}

struct Owned<I, O, F> {
    input: I,
    output: O,
    reducer: Option<Box<dyn Reducer + Send>>,
    finish: F,
}

impl<I: OwnedSource, O: OwnedSink, R: Send + 'static, F: FnOnce(O) -> R + Send> Owner
    for Owned<I, O, F>
{
    fn operands(&mut self, intent: Intent) -> Operands<'_> {
        let reducer = self.reducer.as_deref().map(|reducer| reducer as _);
        Operands::new(intent, self.input.input(), self.output.output(), reducer)
    }

    fn finish(self: Box<Self>) -> Box<dyn Any + Send> {
        let Self { output, finish, .. } = recycle::unbox(self);
        recycle::boxed(|| finish(output))
    }
}

/// The operator of a nonblocking call. A predefined one has no size, so its box costs nothing.
pub(super) fn reducer<T: Datatype>(op: impl Op<T> + 'static) -> Option<Box<dyn Reducer + Send>> {
    Some(Box::new(Elementwise::new(op)))
}

impl Comm {
    /// Starts a call. `finish` makes the request's result of its output.
    #[track_caller]
    pub(super) fn start<O: OwnedSink, R: Send + 'static>(
        &self,
        intent: Intent,
        input: impl OwnedSource,
        output: O,
        reducer: Option<Box<dyn Reducer + Send>>,
        finish: impl FnOnce(O) -> R + Send + 'static,
    ) -> Result<Request<R>> {
        let owner = recycle::boxed(|| Owned { input, output, reducer, finish });
        let id = collective::start(&self.context, intent, owner)?;
        Ok(Request::of_collective(self.context.runtime(), id))
    }
}
