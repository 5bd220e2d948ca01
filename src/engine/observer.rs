//! What the engine and the layers above it tell a profiler.

use std::ops::Range;
use std::panic::Location;
use std::thread::ThreadId;

use rmpi_launch::profile::{Passage, Totals};

use super::matching::Key;
use super::operation::OpId;
use crate::error::function_at;
use crate::fabric::Peer;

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
    /// The program has polled the future of `operation`, which began at `site`, since `began`.
    fn polled(&self, operation: OpId, site: Name, began: u64, is_done: bool);
    /// A message has met its receive.
    fn matched(&self, name: Name, passage: Passage);
    /// The program has made a collective call.
    fn count_collective(&self);
    /// What it has counted so far, without the call sites.
    fn totals(&self) -> Totals;
    /// Whether it keeps a timeline.
    fn keeps_events(&self) -> bool;
    /// A device has worked on `name`, at `times` on the rank's clock. It has the `track` to itself.
    fn add_slice(&self, track: &str, name: Name, fields: String, times: Range<u64>);
}

/// Part of a call, which lasts until this is dropped.
#[must_use]
pub(crate) struct Timed<'a> {
    pub(crate) observer: &'a dyn Observer,
    pub(crate) name: Name,
    /// `None` if it does not count as waiting.
    pub(crate) waiter: Option<ThreadId>,
    /// It is a collective that used shared memory in place of messages.
    pub(crate) is_in_shared_memory: bool,
}

impl Drop for Timed<'_> {
    #[cold]
    fn drop(&mut self) {
        self.observer.end(self);
    }
}

/// `text` at `site`, or the MPI function of a C caller, which has no site of its own.
pub(crate) fn name_call(text: &'static str, site: Option<&'static Location<'static>>) -> Name {
    let place = site.map(|site| (site.file(), site.line(), site.column()));
    site.and_then(function_at).map_or(Name { text, place, is_span: false }, Name::unplaced)
}

/// `key` is the envelope's, which both ends see alike.
pub(super) fn passage(peer: Peer, Key { context, tag, .. }: Key, bytes: usize) -> Passage {
    let (peer, is_collective) = (peer.index() as u32, context.is_collective());
    Passage { peer, context: context.bits(), tag, is_collective, bytes: bytes as u64 }
}

/// For a receive that was posted at `site`.
#[cold]
pub(super) fn report_match(
    observer: &dyn Observer,
    site: &'static Location<'static>,
    peer: Peer,
    key: Key,
    bytes: usize,
) {
    // This thread may be in any call, so a binding's name for that would mislead.
    let name = Name { place: name_call("", Some(site)).place, ..Name::unplaced("match") };
    observer.matched(name, passage(peer, key, bytes));
}
