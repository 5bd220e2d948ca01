//! Small wrong programs, each with its correct twin and the diagnosis that it must get.
#![allow(dead_code, reason = "the tests and the rank that they run each use a part")]

mod checked;
mod collectives;
mod leftovers;
mod point_to_point;
mod windows;

use rmpi::{Comm, Result};

/// Too long for any fabric to buffer.
const LONG: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Diagnosis {
    /// The job ends with a report of a deadlock.
    Deadlock,
    /// The same under `--check`, and nothing without.
    DeadlockWhenChecked,
    /// The job fails, by an error or a report, whichever the algorithm leads to.
    Failure,
    /// The job succeeds, with a warning.
    Warning,
    /// The same under `--check`, and nothing without.
    WarningWhenChecked,
}

pub struct Program {
    pub name: &'static str,
    pub ranks: usize,
    pub diagnosis: Diagnosis,
    /// All are in the diagnosis.
    pub phrases: &'static [&'static str],
    /// With `false`, it is the twin.
    pub main: fn(&Comm, bool) -> Result<()>,
}

pub fn all() -> impl Iterator<Item = &'static Program> {
    [
        point_to_point::PROGRAMS,
        collectives::PROGRAMS,
        leftovers::PROGRAMS,
        windows::PROGRAMS,
        checked::PROGRAMS,
    ]
    .into_iter()
    .flatten()
}

/// Each row is `NAME on RANKS: DIAGNOSIS [PHRASES] => |world, wrong| BODY;`.
macro_rules! programs {
    ($($name:ident on $ranks:literal: $diagnosis:ident [$($phrase:expr),* $(,)?] => $main:expr;)*) => {
        pub const PROGRAMS: &[super::Program] = &[$(super::Program {
            name: stringify!($name),
            ranks: $ranks,
            diagnosis: super::Diagnosis::$diagnosis,
            phrases: &[$($phrase),*],
            main: $main,
        }),*];
    };
}
use programs;

fn next(world: &Comm) -> usize {
    (world.rank() + 1) % world.size()
}

fn previous(world: &Comm) -> usize {
    (world.rank() + world.size() - 1) % world.size()
}

#[track_caller]
fn give(comm: &Comm, to: usize, tag: u32) -> Result<()> {
    comm.send(to, tag, &[1.0_f64])
}

#[track_caller]
fn take(comm: &Comm, from: impl Into<rmpi::Source>, tag: impl Into<rmpi::Tag>) -> Result<()> {
    comm.recv::<f64>(from, tag).map(drop)
}

/// Does both, the second first if `swapped`.
fn in_order(
    swapped: bool,
    first: impl FnOnce() -> Result<()>,
    second: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if swapped { second().and_then(|()| first()) } else { first().and_then(|()| second()) }
}

/// Does nothing if `skipped`.
fn unless(skipped: bool, call: impl FnOnce() -> Result<()>) -> Result<()> {
    if skipped { Ok(()) } else { call() }
}
