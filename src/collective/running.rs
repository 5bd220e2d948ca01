//! The two ways to run an algorithm: on the caller's stack, or in a box that a task polls.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};

use crate::Result;
use crate::engine::recycle::BoxedFuture;
use crate::engine::{Need, Origin, Runtime, Wait};
use crate::p2p::round::Round;

/// An algorithm whose type is hidden: over already where steps wait in place, and else boxed.
///
/// An `async fn` is compiled anew wherever it is awaited. A function that returns this is not, so the
/// library holds each algorithm once, and its callers' futures stay small.
#[must_use]
pub(crate) enum Running<'a, T = ()> {
    Over(Option<Result<T>>),
    Boxed(BoxedFuture<'a, Result<T>>),
}

/// Runs `algorithm` on this stack if the round waits in place, and else boxes it.
#[inline(always)]
pub(super) fn drive_here<'c, T, F: Future<Output = Result<T>> + Send + 'c>(
    round: Round<'c>,
    algorithm: impl FnOnce() -> F,
) -> Running<'c, T> {
    if !round.waits_in_place() {
        return Running::Boxed(BoxedFuture::new(algorithm));
    }
    let mut steps = pin!(algorithm());
    match steps.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
        // Copying a whole result, with its room for an error, would stall on the tag just written.
        Poll::Ready(Ok(output)) => Running::Over(Some(Ok(output))),
        Poll::Ready(failed) => Running::Over(Some(failed)),
        Poll::Pending => {
            let runtime = round.context().runtime();
            Running::Over(Some(finish_racing(runtime, round.origin(None), steps)))
        }
    }
}

/// As [`drive_here`], in a frame of its own, so that a long future costs other paths nothing.
#[inline(never)]
pub(super) fn drive<'c, T, F: Future<Output = Result<T>> + Send + 'c>(
    round: Round<'c>,
    algorithm: impl FnOnce() -> F,
) -> Running<'c, T> {
    drive_here(round, algorithm)
}

impl<T> Running<'_, T> {
    /// Of a blocking call.
    #[inline]
    pub(super) fn into_result(self) -> Result<T> {
        match self {
            Self::Over(Some(Ok(output))) => Ok(output),
            Self::Over(Some(failed)) => failed,
            _ => unreachable!("its steps wait in place"),
        }
    }
}

impl<T: Unpin> Future for Running<'_, T> {
    type Output = Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<T>> {
        match self.get_mut() {
            Self::Over(result) => Poll::Ready(result.take().expect("it is polled to its end once")),
            Self::Boxed(steps) => Pin::new(steps).poll(context),
        }
    }
}

#[inline]
pub(super) fn run_to_end<T>(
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
