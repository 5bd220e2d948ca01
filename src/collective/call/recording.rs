//! The collective calls of a rank that is recorded.

use crate::collective::node::steps_posted;
use crate::context::Context;
use crate::engine::{Timed, name_call};
use crate::p2p::round::Round;

/// A blocking call, which lasts until this is dropped.
pub(crate) struct TimedCall<'c> {
    context: &'c Context,
    timed: Timed<'c>,
    /// Comparing this afterwards spares the node's own path a branch.
    node_steps_before: u64,
}

impl<'c> TimedCall<'c> {
    /// `None` unless the rank is recorded.
    pub(super) fn start(context: &'c Context, round: Round<'_>) -> Option<Self> {
        let recorder = context.runtime().recorder()?;
        recorder.count_collective();
        let timed = recorder
            .begin_wait(&|| name_call(round.signature().kind.name(), Some(round.site())))?;
        Some(Self { context, timed, node_steps_before: steps_posted(context) })
    }
}

impl Drop for TimedCall<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        self.timed.is_in_shared_memory = steps_posted(self.context) > self.node_steps_before;
    }
}
