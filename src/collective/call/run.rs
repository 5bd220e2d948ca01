//! The two ways to run a collective: on the caller's stack, or boxed inside the engine.

use std::any::Any;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};

use super::comparison::compare_calls;
use super::recording::TimedCall;
use crate::Result;
use crate::context::{Context, Series};
use crate::engine::{Need, OpId, Origin, Runtime, Wait};
use crate::p2p::round::{Header, Round, Signature, origin_of_next};
use crate::p2p::{Request, Site};

/// An algorithm whose type is hidden: over already where steps wait in place, and else boxed.
#[must_use]
pub(crate) enum Running<'a, T = ()> {
    Over(Option<Result<T>>),
    Boxed(Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>),
}

/// Runs `algorithm` on this stack if the round waits in place, and else boxes it.
#[inline]
pub(super) fn drive<'c, T, F: Future<Output = Result<T>> + Send + 'c>(
    round: Round<'c>,
    algorithm: impl FnOnce() -> F,
) -> Running<'c, T> {
    if round.waits_in_place() {
        Running::Over(Some(run_to_end(round, pin!(algorithm()))))
    } else {
        Running::Boxed(Box::pin(algorithm()))
    }
}

impl<T> Running<'_, T> {
    /// Of a blocking call.
    #[inline]
    pub(super) fn into_result(self) -> Result<T> {
        let Self::Over(Some(result)) = self else { unreachable!("its steps wait in place") };
        result
    }
}

impl<T: Unpin> Future for Running<'_, T> {
    type Output = Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<T>> {
        match self.get_mut() {
            Self::Over(result) => Poll::Ready(result.take().expect("it is polled to its end once")),
            Self::Boxed(steps) => steps.as_mut().poll(context),
        }
    }
}

/// A nonblocking call's turn, for its future to own.
pub(crate) struct Started {
    context: Arc<Context>,
    header: Header,
}

impl Started {
    pub(crate) fn round(&self) -> Round<'_> {
        Round::new(&self.context, &self.header)
    }

    #[track_caller]
    pub(crate) fn new(context: &Arc<Context>, series: Series, signature: Signature) -> Self {
        let header = Header::begin(context, Location::caller(), series, signature, false);
        Self { context: context.clone(), header }
    }

    /// Has the engine of `context` run `steps`, whose output is the operation's.
    pub(crate) fn spawn<F>(self, context: &Arc<Context>, steps: impl FnOnce(Self) -> F) -> OpId
    where
        F: Future<Output = Result<Box<dyn Any + Send>>> + Send + 'static,
    {
        spawn(context, self.header, Box::pin(steps(self)))
    }
}

type Task = Pin<Box<dyn Future<Output = Result<Box<dyn Any + Send>>> + Send>>;

fn spawn(context: &Arc<Context>, header: Header, mut task: Task) -> OpId {
    let round = Round::new(context, &header);
    let _timed = context.is_observed().then(|| TimedCall::start(context, round));
    if context.is_checked() {
        let started = Started { context: context.clone(), header };
        task = Box::pin(async move {
            compare_calls(started.round()).await?;
            task.await
        });
    }
    context.runtime().spawn(round.origin(None), task)
}

#[cold]
pub(super) fn observe<'c>(context: &'c Context, header: &Header) -> Result<Option<TimedCall<'c>>> {
    let round = Round::new(context, header);
    let timed = TimedCall::start(context, round);
    if context.is_checked() {
        run_to_end(round, pin!(compare_calls(round)))?;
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
    let header = Header::begin(context, site, Series::Main, signature, true);
    let _timed = if context.is_observed() { observe(context, &header)? } else { None };
    let round = Round::new(context, &header);
    run_to_end(round, pin!(steps(round)))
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
        async move { Ok(Box::new(steps.await?) as _) }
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

#[inline]
fn run_to_end<T>(
    round: Round<'_>,
    mut steps: Pin<&mut impl Future<Output = Result<T>>>,
) -> Result<T> {
    match steps.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => finish_racing(round.context().runtime(), round.origin(None), steps),
    }
}

/// Runs a blocking collective whose steps race, and so do not wait in place.
#[cold]
fn finish_racing<T>(
    runtime: &Arc<Runtime>,
    origin: Origin,
    mut steps: Pin<&mut dyn Future<Output = Result<T>>>,
) -> Result<T> {
    struct Signal(AtomicBool, Arc<Runtime>);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Release);
            self.1.wake_waiters();
        }
    }

    let signal = Arc::new(Signal(AtomicBool::new(false), runtime.clone()));
    let waker = Waker::from(signal.clone());
    loop {
        if let Poll::Ready(result) = steps.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            return result;
        }
        let describe = || Wait::single("collective", Need::Steps(origin));
        runtime.enter().wait_for(describe, |_| signal.0.load(Ordering::Acquire).then_some(()))?;
        signal.0.swap(false, Ordering::AcqRel);
    }
}
