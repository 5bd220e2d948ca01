//! What the tests of both ABIs use.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const SECONDS_MAX: &str = "120";
pub const PLACEMENTS: [&[&str]; 4] =
    [&["-n", "1"], &["-n", "2"], &["-n", "3"], &["-n", "4", "-npernode", "2"]];

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../abi/tests/c/{name}.c"))
}

/// An empty directory for one test.
pub fn scratch(test: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_PKG_NAME")).join(test);
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir_all(&directory).unwrap();
    directory
}

/// It gets no library path from cargo: what `rmpicc` builds must need none.
pub fn timed(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    command.arg(SECONDS_MAX).arg(program.as_ref()).env_remove("LD_LIBRARY_PATH");
    command
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&stdout);
    assert!(
        status.success(),
        "{command:?}: {status}\n{stdout}{}",
        String::from_utf8_lossy(&stderr)
    );
    stdout.into_owned()
}
