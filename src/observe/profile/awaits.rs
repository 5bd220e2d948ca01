//! The time that a program spends in `.await`.
//!
//! rmpi sees only the polls. The time between two is waiting, but for what the polling thread has spent
//! computing.

use std::thread::ThreadId;

use foldhash::HashMap;

use crate::engine::OpId;
use crate::sys::thread::cpu_time_ns;

/// Less work than this between two polls is the executor's own.
const COMPUTING_NS_MIN: u64 = 20_000;

#[derive(Default)]
pub(super) struct Awaits {
    /// The operations that have been polled in vain, by index, and how long each was waited for.
    pending: HashMap<u32, (OpId, u64)>,
    last: Option<Poll>,
}

/// The end of a poll.
struct Poll {
    thread: ThreadId,
    time: u64,
    cpu_time: u64,
    /// The rank's total then.
    waiting_ns: u64,
}

impl Awaits {
    /// Adds the poll of `operation` from `began` to `now`, and the wait before it, to the rank's
    /// `waiting_ns`. Gives the operation's own total once it `is_done`.
    pub(super) fn add(
        &mut self,
        (operation, is_done): (OpId, bool),
        [began, now]: [u64; 2],
        waiting_ns: &mut u64,
    ) -> Option<u64> {
        let (thread, cpu_time) = (std::thread::current().id(), cpu_time_ns());
        let before = self.pending.remove(&operation.index()).filter(|it| it.0 == operation);
        let mut waited = now - began;
        if let (Some(last), Some(_)) = (&self.last, before) {
            let working = if last.thread == thread { cpu_time - last.cpu_time } else { 0 };
            let computing =
                Some(working.saturating_sub(waited)).filter(|&ns| ns >= COMPUTING_NS_MIN);
            let counted = waiting_ns.saturating_sub(last.waiting_ns);
            waited = (now - last.time).saturating_sub(computing.unwrap_or(0) + counted);
        }
        *waiting_ns += waited;
        self.last = Some(Poll { thread, time: now, cpu_time, waiting_ns: *waiting_ns });
        let total = waited + before.map_or(0, |(_, ns)| ns);
        if !is_done {
            self.pending.insert(operation.index(), (operation, total));
        }
        is_done.then_some(total)
    }
}
