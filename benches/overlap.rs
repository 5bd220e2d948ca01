//! How much of a 16 MiB transfer is hidden behind work that takes as long as the transfer alone.
//!
//! Two ranks post the operation, work, and wait. With `alone` the time of posting and waiting at
//! once, `work` that of the work with nothing posted and `both` that of the whole, the hidden share
//! is `(alone + work - both) / alone`. Each time is the median of the slower rank's, and the three
//! kinds take turns, so that a drifting machine treats them alike.
//!
//! Copying needs a core: behind computation, only a machine with cores to spare hides it.

use std::hint::black_box;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use rmpi::op::{Max, Sum};
use rmpi::{Comm, Result};

const VALUES: usize = (16 << 20) / size_of::<f64>();
const REPEATS: usize = 31;
/// What a sleep must hide of an exchange.
const HIDDEN_MIN: f64 = 0.9;

/// Posts its operation, runs the work that it is given, and waits.
type Operation<'a> = &'a mut dyn FnMut(&dyn Fn()) -> Result<()>;

fn main() -> ExitCode {
    if let Some(fabric) = std::env::args().skip_while(|word| word != "--rank-on").nth(1) {
        return rmpi::run(|world| measure_all(&world, &fabric));
    }
    println!("fabric  operation  behind       alone ms  work ms  both ms  hidden");
    let passes = ["shm", "tcp"].map(|fabric| {
        let mut job = Command::new(env!("CARGO_BIN_EXE_rmpirun"));
        job.args(["-n", "2", "--fabrics", fabric]);
        job.arg(std::env::current_exe().expect("it has a path")).args(["--rank-on", fabric]);
        job.status().expect("cargo has built rmpirun").success()
    });
    if passes == [true; 2] { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn measure_all(world: &Comm, fabric: &str) -> Result<()> {
    let other = 1 - world.rank();
    let (out, mut into) = (vec![world.rank() as f64 + 1.0; VALUES], vec![0.0; VALUES]);
    let hidden = measure(world, fabric, "exchange", &mut |work| {
        world.scope(|scope| {
            scope.irecv(other, 0, &mut into)?;
            scope.isend(other, 0, &out)?;
            work();
            Ok(())
        })
    })?;
    assert!(into.iter().all(|&value| value == other as f64 + 1.0));

    let (mut sums, mut expected) = (vec![1.0; VALUES], 1.0);
    measure(world, fabric, "allreduce", &mut |work| {
        let request = world.iallreduce(std::mem::take(&mut sums), Sum)?;
        work();
        (sums, expected) = (request.wait()?, 2.0 * expected);
        Ok(())
    })?;
    assert!(sums.iter().all(|&sum: &f64| sum == expected));

    if world.rank() == 0 && hidden < HIDDEN_MIN {
        return Err(format!("a sleep hides under {}% on {fabric}", 100.0 * HIDDEN_MIN).into());
    }
    Ok(())
}

/// Prints a row for each kind of work, and gives the share that a sleep hides.
fn measure(world: &Comm, fabric: &str, name: &str, operation: Operation<'_>) -> Result<f64> {
    let steps_per_second = 1e7 / time(world, || Ok(compute(10_000_000)))?;
    let sleep = |seconds| std::thread::sleep(Duration::from_secs_f64(seconds));
    let computation = |seconds| _ = compute((seconds * steps_per_second) as u64);
    // Untimed, to connect and to touch every page.
    (0..5).try_for_each(|_| operation(&|| ()))?;

    let mut row = |behind: &str, work: &dyn Fn(f64)| -> Result<f64> {
        let [mut alone, mut worked, mut both] = [const { Vec::new() }; 3];
        for _ in 0..REPEATS {
            alone.push(time(world, || operation(&|| ()))?);
            let seconds = median(&mut alone);
            worked.push(time(world, || {
                work(seconds);
                Ok(())
            })?);
            both.push(time(world, || operation(&|| work(seconds)))?);
        }
        let [alone, work, both] = [alone, worked, both].map(|mut times| 1e3 * median(&mut times));
        let hidden = (alone + work - both) / alone;
        if world.rank() == 0 {
            let percent = 100.0 * hidden;
            println!(
                "{fabric:7} {name:10} {behind:11} {alone:9.2} {work:8.2} {both:8.2} {percent:6.0}%"
            );
        }
        Ok(hidden)
    };
    let hidden = row("sleep", &sleep)?;
    row("computation", &computation)?;
    Ok(hidden)
}

/// The slower rank's seconds.
fn time<T>(world: &Comm, step: impl FnOnce() -> Result<T>) -> Result<f64> {
    world.barrier()?;
    let start = Instant::now();
    black_box(step()?);
    world.allreduce(start.elapsed().as_secs_f64(), Max)
}

fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// A fixed amount of arithmetic, which takes longer if the core is shared.
fn compute(steps: u64) -> f64 {
    black_box((0..steps).fold(black_box(0.3), |value, _| 3.9 * value * (1.0 - value)))
}
