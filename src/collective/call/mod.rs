//! A collective call: the value that says what is asked, and the ways to run it.
//!
//! The C interface builds a [`Call`] on bytes, and hands it to [`run`] or [`steps`]. Rust builds
//! [`Operands`], which become one.
//! Work that takes several collectives in one turn, such as making a communicator, gives
//! [`blocking`] or [`nonblocking`] its steps, which are the functions of [`entry`].

mod comparison;
mod dispatch;
pub(super) mod entry;
mod inter;
mod lengths;
mod order;
mod recording;
mod run;
mod value;
#[cfg(feature = "half")]
mod widened;

use std::any::Any;
use std::panic::Location;
use std::sync::Arc;

pub(crate) use self::inter::swap;
use self::run::observe;
pub(crate) use self::run::{Started, blocking, blocking_at, elsewhere, nonblocking};
pub use self::value::Root;
pub(crate) use self::value::{Call, Intent, Operands};
use super::layout::Output;
use super::operands::{Sink, Source};
use super::running::{Running, drive};
use crate::Result;
use crate::context::{Context, Series};
use crate::data::op::Reducer;
use crate::engine::OpId;
use crate::p2p::round::{Form, Header, Round};
use crate::p2p::{Site, Task};

/// Runs `call` to its end on this thread.
#[track_caller]
#[inline(always)]
pub(crate) fn run(context: &Context, call: Call<'_>) -> Result<()> {
    run_at(context, call, Location::caller())
}

fn run_at(context: &Context, mut call: Call<'_>, site: Site) -> Result<()> {
    call.intent.check_at(context, site)?;
    let signature = call.intent.signature(context);
    let header = Header::begin(context, site, Series::Main, signature, Form::Blocking);
    let _timed = if context.runtime().observes_calls() { observe(context, &header)? } else { None };
    let outcome = begin(Round::new(context, &header), &mut call).into_result();
    outcome.and_then(|()| call.output.finish()).map_err(|error| error.at(site))
}

/// [`run`] for a Rust program's buffers.
#[track_caller]
#[inline(always)]
pub(crate) fn run_on(
    context: &Context,
    intent: Intent,
    source: Source<'_>,
    sink: Sink<'_>,
    reducer: Option<&dyn Reducer>,
) -> Result<()> {
    // The compiler settles this for each type, so that a slice of numbers costs no more than its bytes.
    match (source.direct(), sink) {
        (Some(input), Sink::Direct(output)) => {
            // It owns nothing, and its destructor would be a call.
            std::mem::forget(source);
            run(context, Call { reducer, ..Call::new(intent, input, output) })
        }
        (_, sink) => Operands::new(intent, source, sink, reducer).run(context, Location::caller()),
    }
}

impl<'a> Operands<'a> {
    /// Runs the call to its end on this thread.
    pub(crate) fn run(&mut self, context: &Context, site: Site) -> Result<()> {
        self.stage(context)?;
        run_at(context, self.call(), site)?;
        self.write_back(context).map_err(|error| error.at(site))
    }

    async fn steps(&mut self, round: Round<'_>) -> Result<()> {
        self.stage(round.context())?;
        {
            let mut call = self.call();
            begin(round, &mut call).await?;
            call.output.finish()?;
        }
        self.write_back(round.context())
    }

    /// Takes the turn of a call that has passed its check, and gives what the engine has to run.
    pub(crate) fn into_task(mut self, context: &Arc<Context>, site: Site) -> Task<'a, '_> {
        let started = Started::at(context, Series::Main, self.intent.signature(context), site);
        started.into_task(context, |started| async move {
            self.steps(started.round()).await?;
            Ok(Box::new(()) as _)
        })
    }
}

/// Holds the buffers of a nonblocking call.
pub(crate) trait Owner: Send {
    /// It is asked once.
    fn operands(&mut self, intent: Intent) -> Operands<'_>;
    /// The request's result, once the call has succeeded.
    fn finish(self: Box<Self>) -> Box<dyn Any + Send>;
}

/// Has the engine run the call that `owner` holds.
#[track_caller]
pub(crate) fn start(
    context: &Arc<Context>,
    intent: Intent,
    mut owner: Box<dyn Owner>,
) -> Result<OpId> {
    intent.check(context)?;
    let started = Started::new(context, Series::Main, intent.signature(context));
    Ok(started.spawn(context, |started| async move {
        owner.operands(intent).steps(started.round()).await?;
        Ok(owner.finish())
    }))
}

/// `call` as the steps of a turn that has begun.
pub(crate) async fn steps(round: Round<'_>, mut call: Call<'_>) -> Result<()> {
    begin(round, &mut call).await?;
    call.output.finish()
}

#[inline]
fn begin<'a>(round: Round<'a>, call: &'a mut Call<'_>) -> Running<'a> {
    #[inline(never)]
    fn find_lengths<'a>(round: Round<'a>, call: &'a mut Call<'_>) -> Running<'a> {
        drive(round, move || lengths::run(round, call))
    }
    match call.output {
        Output::Vec(_) | Output::Parts(..) => find_lengths(round, call),
        #[cfg(feature = "half")]
        _ if call.intent.operator == crate::data::op::SUM_IN_F32 => widened::begin(round, call),
        _ => dispatch::begin(round, call),
    }
}
