//! A subscriber of rmpi's on one thread, for as long as the program has none.

use std::cell::Cell;
use std::marker::PhantomData;

use tracing::dispatcher::{self, DefaultGuard};
use tracing::level_filters::LevelFilter;
use tracing::{Dispatch, Subscriber};
use tracing_subscriber::Layer;

thread_local! {
    static GUARD: Cell<Option<DefaultGuard>> = const { Cell::new(None) };
}

/// Keeps rmpi's subscriber on this thread until it is dropped, or [`YieldToProgram`] removes it.
pub(crate) struct FallbackSubscriber(PhantomData<DefaultGuard>);

impl FallbackSubscriber {
    pub(crate) fn enter(subscriber: &Dispatch) -> Self {
        GUARD.set(Some(dispatcher::set_default(subscriber)));
        Self(PhantomData)
    }
}

impl Drop for FallbackSubscriber {
    fn drop(&mut self) {
        leave_thread();
    }
}

fn leave_thread() {
    let _ = GUARD.try_with(Cell::take);
}

/// Removes the fallback from a thread that makes another subscriber, which it would otherwise hide.
pub(crate) struct YieldToProgram;

impl<S: Subscriber> Layer<S> for YieldToProgram {
    /// `tracing` asks this of every subscriber when another is made.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        // Within a call to the thread's subscriber, which cannot be taken away, none is seen.
        if dispatcher::get_default(Dispatch::is::<Self>) {
            leave_thread();
        }
        None
    }
}
