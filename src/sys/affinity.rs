//! Which core the calling thread runs on.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

#[inline]
pub(crate) fn current_core() -> usize {
    sched_getcpu()
}

/// The cores on which this thread may run, ascending. Empty if the kernel does not say.
pub(crate) fn allowed_cores() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
}

/// Moves this thread to `core`, and leaves it free to run where it could before. A refusal leaves
/// it where it is.
pub(crate) fn move_to(core: usize) {
    let Ok(allowed) = sched_getaffinity(None) else { return };
    let mut only = CpuSet::new();
    only.set(core);
    let _ = sched_setaffinity(None, &only).and_then(|()| sched_setaffinity(None, &allowed));
}
