//! What the engine and the layers above it tell a profiler.

use std::thread::ThreadId;

use rmpi_launch::profile::Passage;

/// A call or a span, and where the program has it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    pub(crate) text: &'static str,
    /// File, line and column.
    pub(crate) place: Option<(&'static str, u32, u32)>,
    pub(crate) is_span: bool,
}

impl Name {
    pub(crate) const fn unplaced(text: &'static str) -> Self {
        Self { text, place: None, is_span: false }
    }
}

/// Hears what a rank does. Its methods may run under the engine's lock, so they must not call MPI.
pub(crate) trait Observer: Send + Sync {
    /// This thread begins to wait. `None` if it is waiting already, as within a collective call.
    fn begin_wait(&self, name: &dyn Fn() -> Name) -> Option<Timed<'_>>;
    /// This thread begins to post a message on `fabric`.
    fn begin_send(&self, name: Name, fabric: &str, passage: Passage) -> Timed<'_>;
    /// Called when `timed` is dropped.
    fn end(&self, timed: &Timed<'_>);
    /// A message has met its receive.
    fn matched(&self, name: Name, passage: Passage);
    /// The program has made a collective call.
    fn count_collective(&self);
}

/// Part of a call, which lasts until this is dropped.
#[must_use]
pub(crate) struct Timed<'a> {
    pub(crate) observer: &'a dyn Observer,
    pub(crate) name: Name,
    /// `None` if it does not count as waiting.
    pub(crate) waiter: Option<ThreadId>,
    /// It is a collective that used shared memory in place of messages.
    pub(crate) is_on_board: bool,
}

impl Drop for Timed<'_> {
    #[cold]
    fn drop(&mut self) {
        self.observer.end(self);
    }
}
