//! What `--check` holds a C program to beyond the core's checks: its thread level, and what it must
//! free. Requests are in [`crate::object::request`].

use std::collections::BTreeMap;
use std::thread::{self, ThreadId};

use rmpi::abi_support;

use crate::prelude::*;
use crate::process;

/// The thread level and the main thread, unless any thread may call at any time.
static THREADS: Guarded<Option<(i32, ThreadId)>> = Guarded::new(None);
/// The function that made each window that has not been freed, by handle.
static WINDOWS: Guarded<BTreeMap<usize, &str>> = Guarded::new(BTreeMap::new());

pub fn is_on() -> bool {
    process::get().is_ok_and(|process| abi_support::is_checked(&process.world))
}

/// This thread is the main one.
pub fn hold_to_level(level: i32) {
    *THREADS.lock() = (level != THREAD_MULTIPLE).then(|| (level, thread::current().id()));
}

/// Fails unless the thread level lets this thread call. `is_another_waiting` says whether some other
/// thread is in a call now.
pub fn thread(is_another_waiting: impl FnOnce() -> bool) -> Result<()> {
    let (this, limit) = (thread::current(), *THREADS.lock());
    // Our own threads run the program's callbacks.
    let Some((level, main)) =
        limit.filter(|_| !this.name().is_some_and(|it| it.starts_with("rmpi")))
    else {
        return Ok(());
    };
    let (level, mistake) = match level {
        THREAD_SERIALIZED if is_another_waiting() => ("SERIALIZED", "another thread is in a call"),
        THREAD_SINGLE if this.id() != main => ("SINGLE", "this is not the main thread"),
        THREAD_FUNNELED if this.id() != main => ("FUNNELED", "this is not the main thread"),
        _ => return Ok(()),
    };
    fail!(ERR_OTHER, "{mistake}, which MPI_THREAD_{level} forbids: ask MPI_Init_thread for more")
}

#[track_caller]
pub fn window_made(window: Win) -> Win {
    if is_on() {
        WINDOWS.lock().insert(window.word(), calling_function());
    }
    window
}

pub fn window_freed(window: Win) {
    WINDOWS.lock().remove(&window.word());
}

/// The MPI function that the program has called.
#[track_caller]
pub fn calling_function() -> &'static str {
    function_at(std::panic::Location::caller()).unwrap_or("a call")
}

/// Warns of the requests and windows that `rank` has at its end.
pub fn warn_of_leftovers(rank: usize) {
    let windows = WINDOWS.lock().values().copied().collect();
    for (verb, noun, functions) in
        [("completed", "request", request::open_requests()), ("freed", "window", windows)]
    {
        let mut counts = BTreeMap::<_, usize>::new();
        functions.into_iter().for_each(|function| *counts.entry(function).or_default() += 1);
        for (function, count) in counts {
            let plural = if count == 1 { "" } else { "s" };
            eprintln!(
                "rmpi: warning: rank {rank} never {verb} {count} {noun}{plural} from {function}"
            );
        }
    }
}
