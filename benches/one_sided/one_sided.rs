//! The twin of `one_sided.c`: the same accesses, checks and timing.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use rmpi::Result;
use rmpi::op::Sum;

const LONG: usize = 1 << 17;
const BATCHES: usize = 15;
const BATCH_TIME: Duration = Duration::from_millis(10);

fn check(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(format!("wrong answer in {what}").into()) }
}

/// Prints the median of batches that are long enough to time.
fn measure(name: &str, mut once: impl FnMut() -> Result<()>) -> Result<()> {
    let mut time_of = |count: u32| {
        let start = Instant::now();
        (0..count).try_for_each(|_| once()).map(|()| start.elapsed())
    };
    let mut count = 1;
    time_of(20)?;
    while time_of(count)? < BATCH_TIME {
        count *= 2;
    }
    let mut times = (0..BATCHES).map(|_| time_of(count)).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    println!("{name},{:.5}", times[BATCHES / 2].as_secs_f64() / f64::from(count) * 1e6);
    Ok(())
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        let window = world.window::<u64>(LONG + 1)?;
        window.own_part()?.iter_mut().zip(1..).for_each(|(value, number)| *value = number);
        world.barrier()?;
        if world.rank() == 0 {
            let (epoch, mut values, mut calls) = (window.lock_shared(1)?, vec![0; LONG], 0);
            measure("put_flush_8", || {
                calls += 1;
                epoch.put(1, LONG, &[calls])?;
                epoch.flush()
            })?;
            // A fetch returns with its value, so it needs no flush.
            measure("fetch_and_op_8", || {
                calls += 1;
                check(epoch.fetch_and_op(1, LONG, 1, Sum)? == calls - 1, "fetch_and_op")
            })?;
            measure("get_1048576", || {
                (values[0], values[LONG - 1]) = (0, 0);
                epoch.get(1, 0, &mut values)?;
                check(values[0] == 1 && values[LONG - 1] == LONG as u64, "get")
            })?;
            epoch.end()?;
            check(values.into_iter().eq(1..=LONG as u64), "get")?;
        }
        world.barrier()
    })
}
