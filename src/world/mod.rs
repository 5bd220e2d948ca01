//! How a rank begins and ends: under a launcher, alone, or as a thread of a test.

mod addresses;
mod bootstrap;
mod helper_thread;
mod launched;
mod local;
mod log;
mod nested;
mod network_choice;
mod options;
mod port;
mod repair;
mod spawn;
mod threads;
mod watch;
mod watch_tree;

use std::process::{ExitCode, Termination};
use std::sync::{Mutex, PoisonError};

pub use self::launched::World;
pub use self::options::Options;
pub use self::port::{Port, Reach};
pub use self::repair::Repaired;
pub use self::spawn::Command;
pub use self::threads::ThreadPlaces;
use crate::error::with_sources;
use crate::locked::MutexExt;
use crate::{Comm, Error, Result};

/// Runs `main` as this process's rank of the job, with the world communicator.
///
/// It returns once every rank has finished. If `main` fails or panics, the whole job ends at once,
/// and the launcher names this rank and the cause. Without a launcher the world has one rank.
///
/// `main` gives `Ok(())`, or `Ok(ExitCode::from(3))` for an exit code of its own choice. That stops
/// no other rank, and the first code that is not 0 becomes the launcher's. An `Ok(Err(error))`, as
/// from `|world| Ok(app(&world))`, is printed and ends the job.
///
/// ```
/// use std::process::ExitCode;
///
/// fn main() -> ExitCode {
///     rmpi::run(|world| {
///         println!("rank {} of {}", world.rank(), world.size());
///         Ok(())
///     })
/// }
/// ```
pub fn run<T: Termination>(main: impl FnOnce(Comm) -> Result<T>) -> ExitCode {
    Options::new().run(main)
}

/// Joins the job, for a program that cannot hand its `main` to [`run`]. A process can do so once.
///
/// ```
/// fn main() -> rmpi::Result<()> {
///     let world = rmpi::init()?;
///     println!("rank {} of {}", world.rank(), world.size());
///     world.finalize()
/// }
/// ```
pub fn init() -> Result<World> {
    Options::new().init()
}

/// Runs a job of `ranks` threads in this process, on the real fabrics, and gives their results by
/// rank. It needs no launcher, so it suits `cargo test`.
///
/// If a rank fails or panics, the others' calls fail too, and the error names the first. If the
/// ranks deadlock, the error is [`Deadlock`](crate::Error::Deadlock), and says who waits for whom.
///
/// ```
/// let ranks = rmpi::local(3, |world| Ok(world.rank()))?;
/// assert_eq!(ranks, [0, 1, 2]);
/// # Ok::<(), rmpi::Error>(())
/// ```
pub fn local<T: Send>(ranks: usize, main: impl Fn(Comm) -> Result<T> + Sync) -> Result<Vec<T>> {
    Options::new().local(ranks, main)
}

// Each program compiles these again, so they only wrap `main` for code that is not generic.
impl Options {
    /// [`run`](crate::run) with these settings.
    pub fn run<T: Termination>(&self, main: impl FnOnce(Comm) -> Result<T>) -> ExitCode {
        let main = |world| match main(world)? {
            value if nested::is_error(&value) => {
                // Only this can print it.
                value.report();
                Err(Error::other(
                    "its main gave `Ok(Err(..))`, with the error that is printed above",
                ))
            }
            value => Ok(Box::new(|| value.report()) as _),
        };
        launched::run(self, Box::new(main))
    }

    /// [`init`](crate::init) with these settings.
    pub fn init(&self) -> Result<World> {
        World::join(self)
    }

    /// [`local`](crate::local) with these settings.
    pub fn local<T: Send>(
        &self,
        ranks: usize,
        main: impl Fn(Comm) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let results = Mutex::new(Vec::new());
        let outcome = local::run(self, ranks, &|rank, world| {
            // Whatever fails after the job's end is only its echo.
            let runtime = world.context.runtime().clone();
            let value = main(world)?;
            let has_failed = nested::is_error(&value) && runtime.enter().obstacle(None).is_none();
            results.locked().push((rank, value, has_failed));
            Ok(())
        });
        let results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        let first_failed = results.iter().find_map(|&(rank, _, failed)| failed.then_some(rank));
        outcome.map_err(|error| nested::explain(error, first_failed))?;
        let mut by_rank = Vec::from_iter((0..ranks).map(|_| None));
        for (rank, value, _) in results {
            by_rank[rank] = Some(value);
        }
        Ok(by_rank.into_iter().flatten().collect())
    }
}

/// How a rank's `main` went wrong.
struct Failure {
    code: i32,
    /// Completes the sentence "rank 3 ...".
    cause: String,
}

fn run_main<T>(main: impl FnOnce(Comm) -> Result<T>, world: Comm) -> Result<T, Failure> {
    /// What Rust itself exits with after a panic.
    const PANIC_CODE: i32 = 101;
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| main(world))) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => {
            Err(Failure { code: 1, cause: format!("failed: {}", with_sources(&error)) })
        }
        Err(panic) => Err(Failure {
            code: PANIC_CODE,
            cause: format!("panicked: {}", crate::error::panic_message(&*panic)),
        }),
    }
}
