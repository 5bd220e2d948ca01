//! `rmpi_testkit`, and the paths that cargo gives only to tests: programs and scratch space.
#![allow(dead_code, reason = "each suite uses a part")]

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;

pub use rmpi_testkit::*;

pub const RMPIRUN: &str = env!("CARGO_BIN_EXE_test-rmpirun");

/// `rmpirun` with `options`, which are split at spaces.
pub fn rmpirun(options: &str) -> Command {
    let mut command = command(RMPIRUN);
    command.args(options.split_whitespace());
    command
}

/// `rmpirun OPTIONS sh -c SCRIPT`.
pub fn rmpirun_sh(options: &str, script: &str) -> Command {
    let mut command = rmpirun(options);
    command.args(["sh", "-c", script]);
    command
}

/// The path of a test program or example that `crates/testkit/Cargo.toml` lists.
pub fn program(name: &str) -> PathBuf {
    // Cargo builds all of a package's programs before its tests, and into one directory.
    let path = Path::new(RMPIRUN).with_file_name(name);
    assert!(path.exists(), "crates/testkit builds no program `{name}`");
    path
}

/// A program that uses the launcher's link and nothing else.
pub fn probe() -> PathBuf {
    program("link-probe")
}

/// A directory that is removed when dropped.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Self {
        // Process ids repeat between the namespaces of rigs that run side by side.
        let name = format!("scratch-{:016x}", RandomState::new().hash_one(std::process::id()));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Copies a program in another process: one forked by a thread here while the copy was open
    /// for writing would keep it from being run.
    pub fn program(&self, name: &str, original: impl AsRef<OsStr>) -> PathBuf {
        let path = self.0.join(name);
        command("install").arg("-D").arg(original).arg(&path).run().succeeds();
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
