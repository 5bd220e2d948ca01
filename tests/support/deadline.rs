//! Stretches deadlines for an emulator, under which a job that does not hang still takes long.

use std::time::Duration;

/// `deadline`, times `RMPI_TEST_SLOWDOWN` if that is set.
pub fn stretched(deadline: Duration) -> Duration {
    let Ok(factor) = std::env::var("RMPI_TEST_SLOWDOWN") else { return deadline };
    deadline * factor.parse::<u32>().expect("RMPI_TEST_SLOWDOWN is a whole number")
}
