//! Which core the calling thread runs on.

use rmpi_launch::CpuMask;
use rustix::thread::sched_getcpu;

#[inline]
pub(crate) fn current_core() -> usize {
    sched_getcpu()
}

/// The cores on which this thread may run, ascending. Empty if the kernel does not say.
pub(crate) fn allowed_cores() -> Vec<usize> {
    CpuMask::of_this_thread().map(|allowed| allowed.cpus().collect()).unwrap_or_default()
}

/// The one at `index` of those, if they number `count`. Waits call it, so it allocates nothing.
pub(crate) fn allowed_core(index: usize, count: usize) -> Option<usize> {
    let allowed = CpuMask::of_this_thread().ok()?;
    allowed.cpus().nth(index).filter(|_| allowed.cpus().count() == count)
}

/// Moves this thread to `core`, and leaves it free to run where it could before. A refusal leaves
/// it where it is.
pub(crate) fn move_to(core: usize) {
    let Ok(allowed) = CpuMask::of_this_thread() else { return };
    let _ = CpuMask::of(&[core]).apply().and_then(|()| allowed.apply());
}
