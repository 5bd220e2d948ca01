//! A collective call: the value that says what is asked, and the ways to run it.
//!
//! Rust's typed methods and the C interface build a [`Call`], and hand it to [`run`] or [`start`].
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

use std::any::Any;
use std::panic::Location;
use std::sync::Arc;

pub(crate) use self::inter::swap;
use self::run::observe;
pub(crate) use self::run::{Started, blocking, blocking_at, elsewhere, nonblocking};
pub use self::value::Root;
pub(crate) use self::value::{Call, Intent};
use super::layout::Output;
use super::running::{Running, drive};
use crate::Result;
use crate::context::{Context, Series};
use crate::engine::OpId;
use crate::p2p::round::{Form, Header, Round};

/// Runs `call` to its end on this thread.
#[track_caller]
pub(crate) fn run(context: &Context, mut call: Call<'_>) -> Result<()> {
    call.intent.check(context)?;
    let signature = call.intent.signature(context);
    let header =
        Header::begin(context, Location::caller(), Series::Main, signature, Form::Blocking);
    let _timed = if context.is_observed() { observe(context, &header)? } else { None };
    begin(Round::new(context, &header), &mut call).into_result()?;
    call.output.finish()?;
    Ok(())
}

/// Holds the buffers of a nonblocking call.
pub(crate) trait Owner: Send {
    /// It is asked once.
    fn call(&mut self, intent: Intent) -> Call<'_>;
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
        steps(started.round(), owner.call(intent)).await?;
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
        _ => dispatch::begin(round, call),
    }
}
