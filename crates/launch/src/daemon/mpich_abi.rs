//! Puts rmpi's `libmpi.so.12` under a program that was built for MPICH's ABI.
//!
//! The library is preloaded, since an old-style `RPATH` outranks the library path. Its directory
//! goes on that path too, for the programs that know it by Debian's name.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::other_mpi::{is_of_mpich, is_standard, needed_libraries};

/// `--abi` sets it.
pub(crate) const ABI_VARIABLE: &str = "RMPI_ABI";
const LIBRARY: &str = "libmpi.so.12";

pub(crate) fn check_abi(name: &OsStr) -> Result<(), String> {
    if name == "mpich" {
        return Ok(());
    }
    Err(format!("`{}` is not mpich, the only ABI that has to be asked for", name.display()))
}

/// Adds the library to `env`, if that asks for it or `program` names it. Returns whether it did.
pub(super) fn preload(program: &Path, env: &mut BTreeMap<OsString, OsString>) -> io::Result<bool> {
    let asked = env.get(OsStr::new(ABI_VARIABLE)).filter(|name| !name.is_empty());
    let checked = asked.map(|name| check_abi(name)).transpose();
    let is_asked =
        checked.map_err(|why| io::Error::other(format!("{ABI_VARIABLE}: {why}")))?.is_some();
    let needed = needed_libraries(program).unwrap_or_default();
    let needs = |is_it: fn(&str) -> bool| needed.iter().any(|library| is_it(library));
    // The two ABIs have the same symbols, so a program of the standard one must not see ours.
    if needs(is_standard) || !(is_asked || needs(is_of_mpich)) {
        return Ok(false);
    }
    let directory = match directory() {
        Err(_) if !is_asked => return Ok(false),
        found => found?,
    };
    if directory.as_os_str().as_bytes().iter().any(|byte| b" :;".contains(byte)) {
        return Err(io::Error::other(format!(
            "the loader cannot preload {LIBRARY} from {}, whose name has a space, a colon or a \
             semicolon: install rmpi elsewhere",
            directory.display()
        )));
    }
    // What the user preloads, such as a profiler, must come first.
    let [preload, path] = ["LD_PRELOAD", "LD_LIBRARY_PATH"].map(OsString::from);
    let preloaded = [env.remove(&preload), Some(directory.join(LIBRARY).into())];
    let searched = [Some(directory.into()), env.remove(&path)];
    for (name, parts) in [(preload, preloaded), (path, searched)] {
        let parts = Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty()));
        env.insert(name, parts.join(OsStr::new(":")));
    }
    Ok(true)
}

/// Where the library is: in the build directory of this program, or in its prefix.
fn directory() -> io::Result<PathBuf> {
    let program = std::env::current_exe()?;
    let binaries = program.parent().unwrap_or(&program);
    let installed = binaries.with_file_name("lib").join("rmpi");
    // Every build of the crate has links to the latest library.
    let builds = fs::read_dir(binaries.join("build")).into_iter().flatten().flatten();
    let builds = builds.filter(|build| build.file_name().as_bytes().starts_with(b"rmpi-mpich-"));
    let mut places = builds.map(|build| build.path().join("out/lib")).chain([installed.clone()]);
    places.find(|place| place.join(LIBRARY).exists()).ok_or_else(|| {
        io::Error::other(format!(
            "there is no {LIBRARY} in {}: build rmpi with `cargo build --release --workspace`, and \
             copy it with `rmpicc --install`",
            installed.display()
        ))
    })
}
