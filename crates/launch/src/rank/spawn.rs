//! What a rank asks for when it starts a new job.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::hosts::{Host, read_hostfile};
use crate::protocol::wire::record;

record! {
    /// One program of a spawned job.
    #[derive(Clone, Debug, PartialEq)]
    #[non_exhaustive]
    pub struct Command {
        /// A path, or a name to find on the `PATH` or in the caller's directory.
        pub program: OsString,
        /// How many ranks run it.
        pub ranks: usize,
        /// Its arguments, passed byte for byte.
        pub args: Vec<OsString>,
        /// Variables to set, beside those that the launcher was told to export.
        pub env: Vec<(OsString, OsString)>,
        /// Where to run it, written as for `--host`. Without this, free slots of the launcher's
        /// hosts are taken first; with no such hosts, it runs on the caller's.
        pub hosts: Option<String>,
        /// Its working directory, instead of the caller's.
        pub directory: Option<PathBuf>,
        /// If any command says so, the death of a new rank ends no job.
        pub survives: Option<bool>,
    }
}

impl Command {
    /// `ranks` copies of `program`, without arguments.
    pub fn new(program: impl Into<OsString>, ranks: usize) -> Self {
        let program = program.into();
        Self {
            program,
            ranks,
            args: Vec::new(),
            env: Vec::new(),
            hosts: None,
            directory: None,
            survives: None,
        }
    }
}

/// A hostfile's hosts, as [`Command::hosts`] takes them.
pub fn hosts_in_file(path: &Path) -> Result<String, String> {
    let spelled = |Host { name, user, slots, stated, .. }: Host| {
        let user = user.map(|user| user + "@").unwrap_or_default();
        let name = if name.contains(':') { format!("[{name}]") } else { name };
        if stated || slots > 1 { format!("{user}{name}:{slots}") } else { user + &name }
    };
    Ok(Vec::from_iter(read_hostfile(path)?.into_iter().map(spelled)).join(","))
}
