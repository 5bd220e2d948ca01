//! The process's one rank, which `MPI_Init`, sessions and a Rust host all share.

use std::sync::OnceLock;
use std::thread::ThreadId;

use rmpi::abi_support::{self, Callers, Driver};

use crate::check;
use crate::prelude::*;

pub struct Process {
    pub world: rmpi::Comm,
    pub driver: Driver,
    id: u32,
}

/// Where `MPI_COMM_WORLD` is in its life.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Before,
    Running { thread_level: i32, main_thread: ThreadId },
    Finalized,
}

struct Lifecycle {
    phase: Phase,
    /// `None` if a Rust host owns the rank, and once it has finished.
    owned: Option<rmpi::World>,
    has_finished: bool,
    open_sessions: usize,
    had_session: bool,
}

static PROCESS: OnceLock<Process> = OnceLock::new();
static LIFECYCLE: Guarded<Lifecycle> = Guarded::new(Lifecycle {
    phase: Phase::Before,
    owned: None,
    has_finished: false,
    open_sessions: 0,
    had_session: false,
});

#[inline]
pub fn get() -> Result<&'static Process> {
    PROCESS.get().ok_or_else(not_initialized)
}

#[cold]
pub fn not_initialized() -> Error {
    Error::new(ERR_OTHER, format_args!("MPI_Init has not been called"))
}

pub fn phase() -> Phase {
    LIFECYCLE.lock().phase
}

/// Whether `MPI_Finalize` has ended the rank, which it does not if there has been a session.
pub fn has_finished() -> bool {
    LIFECYCLE.lock().has_finished
}

impl Lifecycle {
    /// Joins the job, as `host` if there is one.
    fn join(&mut self, host: Option<&rmpi::Comm>) -> Result<&'static Process> {
        if self.has_finished {
            return fail!(ERR_OTHER, "MPI_Finalize has ended this rank: start a session before it");
        }
        if let Some(process) = PROCESS.get() {
            return Ok(process);
        }
        let world = match host {
            Some(world) => world.clone(),
            None => rmpi::Comm::clone(self.owned.insert(rmpi::init()?)),
        };
        abi_support::name_sites_with(function_at);
        if !abi_support::is_checked(&world) {
            abi_support::forgive_c_calls();
        }
        let process = PROCESS.get_or_init(|| Process {
            driver: abi_support::driver(&world),
            world,
            id: std::process::id(),
        });
        crate::tool::count_if_wanted(&process.world);
        Ok(process)
    }

    fn finish(&mut self) -> Result<()> {
        self.has_finished = true;
        PROCESS.get().inspect(|process| check::warn_of_leftovers(process.world.rank()));
        Ok(self.owned.take().map_or(Ok(()), rmpi::World::finalize)?)
    }
}

fn declare_level(world: &rmpi::Comm, thread_level: i32) {
    check::hold_to_level(thread_level);
    let callers = match thread_level {
        THREAD_SINGLE => Callers::Undeclared,
        THREAD_FUNNELED => Callers::MainThread,
        _ => Callers::AnyThread,
    };
    abi_support::declare_callers(world, callers);
}

pub fn initialize(thread_level: i32, host: Option<&rmpi::Comm>) -> Result<()> {
    let mut life = LIFECYCLE.lock();
    if life.phase != Phase::Before {
        return fail!(ERR_OTHER, "MPI has been initialised already, and can be only once");
    }
    let world = &life.join(host)?.world;
    Communicator::initialize(world);
    if !life.had_session {
        declare_level(world, thread_level);
    }
    if thread_level <= THREAD_FUNNELED {
        crate::stack::expect_one_thread();
    }
    life.phase = Phase::Running { thread_level, main_thread: std::thread::current().id() };
    Ok(())
}

/// A process that uses sessions may open another at any time, so its rank lasts until it exits.
pub fn finalize() -> Result<()> {
    let mut life = LIFECYCLE.lock();
    life.phase = Phase::Finalized;
    if life.had_session { Ok(()) } else { life.finish() }
}

pub fn open_session() -> Result<()> {
    let mut life = LIFECYCLE.lock();
    let world = &life.join(None)?.world;
    declare_level(world, THREAD_MULTIPLE);
    // The standard gives a session no predefined communicators, but other MPIs do.
    if !abi_support::is_checked(world) {
        Communicator::initialize(world);
    }
    life.open_sessions += 1;
    crate::stack::expect_any_thread();
    if !std::mem::replace(&mut life.had_session, true) {
        system::at_exit(finish_at_exit);
    }
    Ok(())
}

pub fn close_session() {
    LIFECYCLE.lock().open_sessions -= 1;
}

/// A process that exits with MPI still in use does not wait: the launcher ends the job for it.
extern "C" fn finish_at_exit() {
    // A forked child runs its parent's exit handlers too, but has no helper thread and is no rank.
    if PROCESS.get().is_some_and(|process| process.id != std::process::id()) {
        return;
    }
    let mut life = LIFECYCLE.lock();
    if life.open_sessions == 0
        && !matches!(life.phase, Phase::Running { .. })
        && let Err(error) = life.finish()
    {
        eprintln!("rmpi: {error}");
    }
}

/// Ends the job. `cause` completes the sentence "rank 3 ...".
pub fn abort(code: i32, cause: &str) -> ! {
    abi_support::flush_c_streams();
    match PROCESS.get() {
        Some(process) => abi_support::abort(&process.world, code, cause),
        None => {
            eprintln!("rmpi: this process {cause}");
            std::process::exit(if code as u8 == 0 && code != 0 { 1 } else { code })
        }
    }
}
