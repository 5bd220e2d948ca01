//! A collective with its buffers, and the way from that to untyped operands.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::fit::{self, Asked, Role};
use super::sides::{Input, Output};
use crate::Result;
use crate::collective::{Operands, Root, Sink, Source};
use crate::context::Context;
use crate::data::Datatype;
use crate::data::op::{Elementwise, NO_OPERATOR, Op, Reducer};
use crate::p2p::round::Kind;
use crate::p2p::{Make, Work};

/// A collective call with its input, its output and its operator. [`Allreduce`](super::Allreduce) and
/// its kin make one.
pub struct Collective<I, O, R = ()> {
    /// What this rank gives.
    pub input: I,
    /// Where it receives, and in place also what it gives.
    pub output: O,
    asked: Asked,
    operator: R,
    /// It knows the type of the elements.
    reducer: Option<fn(&R) -> &dyn Reducer>,
}

impl<I, O> Collective<I, O> {
    #[inline]
    pub(super) fn new(kind: Kind, input: I, output: O) -> Self {
        let asked = Asked { kind, root: Root::Remote(0), operator: NO_OPERATOR };
        Self { input, output, asked, operator: (), reducer: None }
    }

    #[inline]
    pub(super) fn rooted(self, root: Root) -> Self {
        Self { asked: Asked { root, ..self.asked }, ..self }
    }

    #[inline]
    pub(super) fn with<T: Datatype, R: Op<T>>(self, operator: R) -> Collective<I, O, R> {
        let asked = Asked { operator: R::CODE, ..self.asked };
        let reducer: fn(&R) -> &dyn Reducer = |operator| Elementwise::<T, R>::of(operator);
        Collective {
            input: self.input,
            output: self.output,
            asked,
            operator,
            reducer: Some(reducer),
        }
    }
}

impl<I: Input, O: Output, R> Collective<I, O, R> {
    /// Checks it, and gives `make` its operands. They are too large to pass through a result.
    #[track_caller]
    #[inline(always)]
    fn with_operands<'a, T>(
        &'a mut self,
        context: &Context,
        make: impl FnOnce(Operands<'a>) -> T,
    ) -> Result<T> {
        let (source, held) = (self.input.source(), self.output.source());
        let (intent, role) = fit::check(self.asked, &source, &held, context)?;
        let reducer = self.reducer.map(|reducer_of| reducer_of(&self.operator));
        let stages = role.stages(intent, &source, &held, context)?;
        drop(held);
        let (source, sink) = match role {
            Role::Both => (source, self.output.sink()),
            Role::Gives => (source, Sink::of::<u8>(&mut [])),
            Role::Takes => (Source::InPlace, self.output.sink().uncut()),
            Role::GivesOutput => (self.output.source().uncut(), Sink::of::<u8>(&mut [])),
            Role::DealsOutput => (self.output.source(), Sink::IN_PLACE),
            Role::KeepsBlock(bytes) => (source, self.output.sink().shortened(bytes)),
        };
        let mut operands = Operands::new(intent, source, sink, reducer);
        operands.stages = stages;
        Ok(make(operands))
    }
}

impl<I: Input, O: Output, R> Make for Collective<I, O, R> {
    fn check(&self, context: &Arc<Context>) -> Result<()> {
        fit::check(self.asked, &self.input.source(), &self.output.source(), context).map(drop)
    }

    #[inline]
    fn run(&mut self, context: &Arc<Context>) -> Result<()> {
        let site = Location::caller();
        self.with_operands(context, |mut operands| operands.run(context, site))?
    }

    #[inline]
    fn begin<'c>(&mut self, context: &'c Arc<Context>) -> Result<Work<'_, 'c>> {
        let site = Location::caller();
        self.with_operands(context, |operands| Work::Task(operands.into_task(context, site)))
    }
}

impl<I, O, R> fmt::Debug for Collective<I, O, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collective").field("kind", &self.asked.kind).finish_non_exhaustive()
    }
}
