//! Beginning a call: on the caller's thread, or as a task of the engine's.

use std::any::Any;
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;

use super::comparison::compare_calls;
use super::order::Trend;
use super::recording::TimedCall;
use crate::Result;
use crate::collective::node::queue_of;
use crate::collective::running::run_to_end;
use crate::context::{Context, Series};
use crate::engine::{OpId, Steps, recycle};
use crate::p2p::round::{Form, Header, Kind, Round, Signature, origin_of_next};
use crate::p2p::{Request, Site, Task};

/// A nonblocking call's turn, for its future to own.
pub(crate) struct Started {
    context: Arc<Context>,
    header: Header,
}

/// The other kinds go by messages alone, or make a communicator.
fn has_node_phase(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        Barrier
            | Broadcast
            | BroadcastVec
            | Reduce
            | Allreduce
            | ExactSum
            | ReduceScatter
            | ReduceScatterv
            | Scan
            | Exscan
            | Gather
            | Scatter
            | ScatterInto
            | Allgather
            | Allgatherv
            | AllgathervInto
            | Alltoall
            | Alltoallv
            | AlltoallvInto
    )
}

impl Started {
    pub(crate) fn round(&self) -> Round<'_> {
        Round::new(&self.context, &self.header)
    }

    #[track_caller]
    pub(crate) fn new(context: &Arc<Context>, series: Series, signature: Signature) -> Self {
        Self::at(context, series, signature, Location::caller())
    }

    pub(super) fn at(
        context: &Arc<Context>,
        series: Series,
        signature: Signature,
        site: Site,
    ) -> Self {
        let is_queued = has_node_phase(signature.kind) && queue_of(context).is_some();
        let form = if is_queued { Form::Queued } else { Form::Free };
        let header = Header::begin(context, site, series, signature, form);
        Self { context: context.clone(), header }
    }

    /// `steps` as a task for the engine of `context`. Their output is the operation's.
    pub(super) fn into_task<'a, F>(
        self,
        context: &Arc<Context>,
        steps: impl FnOnce(Self) -> F,
    ) -> Task<'a, '_>
    where
        F: Future<Output = Result<Box<dyn Any + Send>>> + Send + 'a,
    {
        task_of(context, self.header, Steps::new(|| steps(self)))
    }

    /// Has the engine run that task.
    pub(crate) fn spawn<F>(self, context: &Arc<Context>, steps: impl FnOnce(Self) -> F) -> OpId
    where
        F: Future<Output = Result<Box<dyn Any + Send>>> + Send + 'static,
    {
        let Task { origin, steps, queue, timed: _timed } = self.into_task(context, steps);
        context.runtime().spawn(origin, steps, queue, None)
    }
}

fn task_of<'a, 'c>(
    context: &'c Arc<Context>,
    header: Header,
    mut steps: Steps<'a>,
) -> Task<'a, 'c> {
    let round = Round::new(context, &header);
    let observe = || {
        context.count_call();
        TimedCall::start(context, round)
    };
    let timed = context.runtime().observes_calls().then(observe).flatten();
    if context.is_checked() {
        let started = Started { context: context.clone(), header };
        let trend = Trend::of_start(context);
        steps = Steps::new(|| async move {
            compare_calls(started.round(), trend).await?;
            steps.await
        });
    }
    let queue = if round.keeps_order() { queue_of(context) } else { None };
    Task { origin: round.origin(None), steps, queue, timed: timed.map(|it| Box::new(it) as _) }
}

#[cold]
pub(super) fn observe<'c>(context: &'c Context, header: &Header) -> Result<Option<TimedCall<'c>>> {
    let round = Round::new(context, header);
    context.count_call();
    // A member that has left a call halfway is out of step, and must post no more flags.
    if context.runtime().has_faults() {
        context.require_whole()?;
    }
    let timed = TimedCall::start(context, round);
    if context.is_checked() {
        run_to_end(round, pin!(compare_calls(round, Trend::NONE)))
            .map_err(|error| error.at(round.site()))?;
    }
    Ok(timed)
}

/// Runs `steps` as one collective call, to their end on this thread.
#[track_caller]
#[inline]
pub(crate) fn blocking<T>(
    context: &Context,
    signature: Signature,
    steps: impl AsyncFnOnce(Round<'_>) -> Result<T>,
) -> Result<T> {
    blocking_at(context, Location::caller(), signature, steps)
}

/// As [`blocking`], for a call that was made at `site`.
#[inline]
pub(crate) fn blocking_at<T>(
    context: &Context,
    site: Site,
    signature: Signature,
    steps: impl AsyncFnOnce(Round<'_>) -> Result<T>,
) -> Result<T> {
    let header = Header::begin(context, site, Series::Main, signature, Form::Blocking);
    let _timed = if context.runtime().observes_calls() { observe(context, &header)? } else { None };
    let round = Round::new(context, &header);
    run_to_end(round, pin!(steps(round))).map_err(|error| error.at(site))
}

/// Has the engine run `steps` as one collective call.
#[track_caller]
pub(crate) fn nonblocking<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    context: &Arc<Context>,
    signature: Signature,
    steps: impl FnOnce(Started) -> F,
) -> Result<Request<T>> {
    let started = Started::new(context, Series::Main, signature);
    let id = started.spawn(context, |started| {
        let steps = steps(started);
        async move { steps.await.map(|output| recycle::boxed(|| output) as _) }
    });
    Ok(Request::of_collective(context.runtime(), id))
}

/// A request for another thread's work, and the function to which that thread must give the
/// result. Reports describe it as the next collective call.
pub(crate) fn elsewhere<T: Send + 'static>(
    context: &Context,
    site: Site,
) -> (Request<T>, impl FnOnce(Result<T>) + Send + use<T>) {
    let runtime = context.runtime().clone();
    let id = runtime.begin_task(origin_of_next(context, site));
    let end = move |result: Result<T>| runtime.end_task(id, result.map(|it| Box::new(it) as _));
    (Request::of_collective(context.runtime(), id), end)
}
