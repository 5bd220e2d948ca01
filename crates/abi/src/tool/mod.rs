//! The state of the tool interface: whether it is in use, and its sessions and handles.

mod performance;

use std::collections::BTreeMap;
use std::sync::MutexGuard;

use rmpi::abi_support::tool;

pub use self::performance::{Counter, PERFORMANCE_VARIABLES};
use crate::prelude::*;
use crate::process;

pub const NULL_HANDLE: usize = 0;
pub const ALL_HANDLES: usize = 1;

pub struct Tool {
    /// How many more calls of `MPI_T_init_thread` there have been than of `MPI_T_finalize`.
    users: usize,
    /// No handle is used twice, so a freed one is always found out.
    last_handle: usize,
    /// The name of each handle's threshold.
    pub controls: BTreeMap<usize, &'static str>,
    pub sessions: BTreeMap<usize, BTreeMap<usize, Counter>>,
}

static TOOL: Guarded<Tool> = Guarded::new(Tool {
    users: 0,
    last_handle: ALL_HANDLES,
    controls: BTreeMap::new(),
    sessions: BTreeMap::new(),
});

impl Tool {
    pub fn initialize() {
        TOOL.lock().users += 1;
    }

    pub fn get() -> Result<MutexGuard<'static, Self>> {
        match TOOL.lock() {
            tool if tool.users > 0 => Ok(tool),
            _ => fail!(T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called"),
        }
    }

    pub fn finalize(&mut self) {
        self.users -= 1;
        if self.users == 0 {
            self.controls.clear();
            self.sessions.clear();
        }
    }

    /// Gives the program a new handle.
    pub fn new_handle(&mut self, handle: Out<usize>) -> Result<usize> {
        self.last_handle += 1;
        handle.set(self.last_handle).map(|()| self.last_handle)
    }

    pub fn control(&self, handle: usize) -> Result<&'static str> {
        self.controls.get(&handle).copied().ok_or_else(|| invalid_handle(handle))
    }

    pub fn session(&mut self, session: usize) -> Result<&mut BTreeMap<usize, Counter>> {
        let invalid = || error!(T_ERR_INVALID_SESSION, "{session:#x} is no session of variables");
        self.sessions.get_mut(&session).ok_or_else(invalid)
    }

    pub fn counter(&mut self, session: usize, handle: usize) -> Result<&mut Counter> {
        self.session(session)?.get_mut(&handle).ok_or_else(|| invalid_handle(handle))
    }

    /// Changes the counter of `handle`, which may be `MPI_T_PVAR_ALL_HANDLES`.
    pub fn change(&mut self, session: usize, handle: usize, by: fn(&mut Counter)) -> Result<()> {
        if handle != ALL_HANDLES {
            return self.counter(session, handle).map(by);
        }
        self.session(session)?.values_mut().for_each(by);
        Ok(())
    }
}

pub fn invalid_handle(handle: usize) -> Error {
    error!(T_ERR_INVALID_HANDLE, "{handle:#x} is no handle of that kind, or one that was freed")
}

/// What a function returns for `error`, which goes to no handler.
#[cold]
pub fn code_of(error: Error, function: &str) -> i32 {
    let error = if error.code() == ERR_ARG { error.classed(T_ERR_INVALID) } else { error };
    error.note(function);
    error.code()
}

/// Under a lock, so that of a starting variable and a starting rank, the later sees the earlier.
static IS_COUNTING_WANTED: Guarded<bool> = Guarded::new(false);

/// Counting slows every call down, so it begins only once a variable has been started.
fn want_counting() {
    *IS_COUNTING_WANTED.lock() = true;
    if let Ok(process) = process::get() {
        tool::start_counting(&process.world);
    }
}

/// For a rank that has just begun.
pub fn count_if_wanted(world: &rmpi::Comm) {
    if *IS_COUNTING_WANTED.lock() {
        tool::start_counting(world);
    }
}
