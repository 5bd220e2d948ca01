//! Notices programs of another MPI. That MPI knows nothing of `rmpirun`, so each of its processes
//! would be a world of one, without a word.
//!
//! A program that is linked to one is refused. Behind a wrapper or an interpreter the library shows
//! only once it is loaded, and may never be called, so that gets a warning. MPICH's libraries
//! are no other MPI where our `libmpi.so.12` stands in for them.

use std::time::Duration;
use std::{fs, io};

use super::linkage::{Linkage, is_rust};

/// Another MPI takes longer than this to start, and a program of rmpi's has often joined by then.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
/// Pauses grow to this, so that a long job which never joins costs next to nothing.
const PAUSE_MAX: Duration = Duration::from_secs(2);
/// How many of a rank's processes one look takes in.
const PROCESSES_MAX: usize = 64;

/// The name of the standard ABI's library, which is rmpi's too.
const STANDARD_LIBRARY: &str = "libmpi_abi.so";
/// How the others' names begin: Open MPI's, and those of MPICH and its descendants.
const OTHER_LIBRARIES: [&str; 8] = [
    "libmpi.so",
    "libmpi_mpifh.so",
    "libmpich",
    "libmpifort.so",
    "libmpi_cray",
    "libmpi_gnu",
    "libmpi_intel",
    "libmpi_ibm",
];

fn is_other(library: &str) -> bool {
    OTHER_LIBRARIES.iter().any(|prefix| library.starts_with(prefix))
}

pub(super) fn is_standard(library: &str) -> bool {
    library.starts_with(STANDARD_LIBRARY)
}

/// All libraries of MPICH's ABI have the version 12.
pub(super) fn is_of_mpich(library: &str) -> bool {
    is_other(library) && library.contains(".so.12")
}

fn advice(library: &str) -> &'static str {
    if is_of_mpich(library) {
        "add --abi mpich, or start it with that MPI's own launcher"
    } else {
        "build it with rmpicc, or start it with that MPI's own launcher"
    }
}

/// For a job of several ranks.
pub(super) fn refuse_if_linked(linkage: &Linkage, has_mpich_abi: bool) -> io::Result<()> {
    let is_served = |library: &str| has_mpich_abi && is_of_mpich(library);
    match linkage.needed.iter().find(|library| is_other(library) && !is_served(library)) {
        Some(library) if !linkage.needs(is_standard) => Err(io::Error::other(format!(
            "it is linked to another MPI's {library}, so each process would be a world of one: \
             {} (or put `env` before it to run each on its own)",
            advice(library)
        ))),
        _ => Ok(()),
    }
}

/// Looks at one rank from time to time, until that joins its job.
pub(super) struct Lookout {
    pause: Duration,
}

impl Lookout {
    pub(super) fn new() -> Self {
        Self { pause: FIRST_PAUSE }
    }

    /// The time until the next look.
    pub(super) fn next_pause(&mut self) -> Duration {
        let next = PAUSE_MAX.min(self.pause * 5 / 4);
        std::mem::replace(&mut self.pause, next)
    }
}

/// A warning, if the process `pid` of `rank` or a descendant has loaded another MPI.
pub(super) fn warning(rank: usize, pid: u32) -> Option<String> {
    let mut family = vec![pid];
    for index in 0..PROCESSES_MAX {
        let pid = *family.get(index)?;
        if let Some(library) = loaded_by(pid) {
            return Some(format!(
                "warning: rank {rank} has loaded another MPI, {library}, in which each process is \
                 a world of one: {}",
                advice(file_name(&library))
            ));
        }
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        family.extend(
            children.unwrap_or_default().split(' ').filter_map(|pid| pid.parse::<u32>().ok()),
        );
    }
    None
}

fn loaded_by(pid: u32) -> Option<String> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let mut files: Vec<_> =
        maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).collect();
    files.dedup();
    // Cargo calls ours libmpi_mpich.so.
    let has_mpich_abi = files.iter().any(|path| {
        ["libmpi_mpich.so", "libmpi.so.12"].contains(&file_name(path))
            && is_rust(path.as_ref()) == Some(true)
    });
    let is_other_file = |path: &&str| {
        let name = file_name(path);
        (is_other(name) && !(has_mpich_abi && is_of_mpich(name)))
            || (is_standard(name) && is_rust(path.as_ref()) == Some(false))
    };
    files.into_iter().find(is_other_file).map(str::to_owned)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
