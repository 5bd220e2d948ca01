//! The buffers that a nonblocking collective owns until it is done.

use std::any::Any;

use super::parts::Parts;
use crate::collective::{self, Call, Input, Intent, Output, Owner, Places};
use crate::data::exact::ExactSum;
use crate::data::op::{Elementwise, Op, Reducer};
use crate::data::{Element, bytes_of};
use crate::engine::recycle;
use crate::{Comm, Request, Result};

/// An owned [`Input`].
pub(super) trait Source: Send + 'static {
    fn input(&self) -> Input<'_>;
}

/// An owned [`Output`].
pub(super) trait Sink: Send + 'static {
    fn output(&mut self) -> Output<'_>;
}

pub(super) struct InPlace;
/// A block for each receiver.
pub(super) struct Apart<T>(pub(super) Vec<Vec<T>>);
/// Blocks end to end, with the element at which each starts and the last ends.
pub(super) struct Packed<T>(pub(super) Vec<T>, pub(super) Vec<usize>);
/// A vector whose length the call finds out.
pub(super) struct Unsized<T>(pub(super) Vec<T>);

impl Source for InPlace {
    fn input(&self) -> Input<'_> {
        Input::InPlace
    }
}

impl<T: Element> Source for Vec<T> {
    fn input(&self) -> Input<'_> {
        Input::of(self)
    }
}

impl<T: Element> Source for Apart<T> {
    fn input(&self) -> Input<'_> {
        Input::Apart(&self.0)
    }
}

impl<T: Element> Source for Packed<T> {
    fn input(&self) -> Input<'_> {
        Input::Placed(bytes_of(&self.0), Places::Starts(&self.1, size_of::<T>()))
    }
}

impl Sink for InPlace {
    fn output(&mut self) -> Output<'_> {
        Output::InPlace
    }
}

impl<T: Element> Sink for Vec<T> {
    fn output(&mut self) -> Output<'_> {
        Output::of(self)
    }
}

impl<T: Element> Sink for Unsized<T> {
    fn output(&mut self) -> Output<'_> {
        Output::Vec(&mut self.0)
    }
}

impl Sink for ExactSum {
    fn output(&mut self) -> Output<'_> {
        Output::of(&mut self.0)
    }
}

impl<T: Element> Sink for Parts<T> {
    fn output(&mut self) -> Output<'_> {
        self.as_output()
    }
}

struct Owned<I, O, F> {
    input: I,
    output: O,
    reducer: Option<Box<dyn Reducer + Send>>,
    finish: F,
}

impl<I: Source, O: Sink, R: Send + 'static, F: FnOnce(O) -> R + Send> Owner for Owned<I, O, F> {
    fn call(&mut self, intent: Intent) -> Call<'_> {
        let reducer = self.reducer.as_deref().map(|reducer| reducer as _);
        Call { reducer, ..Call::new(intent, self.input.input(), self.output.output()) }
    }

    fn finish(self: Box<Self>) -> Box<dyn Any + Send> {
        let Self { output, finish, .. } = recycle::unbox(self);
        recycle::boxed(|| finish(output))
    }
}

/// The operator of a nonblocking call. A predefined one has no size, so its box costs nothing.
pub(super) fn reducer<T: Element>(op: impl Op<T> + 'static) -> Option<Box<dyn Reducer + Send>> {
    Some(Box::new(Elementwise::new(op)))
}

impl Comm {
    /// Starts a call. `finish` makes the request's result of its output.
    #[track_caller]
    pub(super) fn start<O: Sink, R: Send + 'static>(
        &self,
        intent: Intent,
        input: impl Source,
        output: O,
        reducer: Option<Box<dyn Reducer + Send>>,
        finish: impl FnOnce(O) -> R + Send + 'static,
    ) -> Result<Request<R>> {
        let owner = recycle::boxed(|| Owned { input, output, reducer, finish });
        let id = collective::start(&self.context, intent, owner)?;
        Ok(Request::of_collective(self.context.runtime(), id))
    }
}
