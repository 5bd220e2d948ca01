//! Puts rmpi's `libmpi.so.12` under a program that was built for MPICH's ABI.
//!
//! Its directory goes on the library path, where it also has Debian's name. An old-style `RPATH`
//! outranks that path, so where one may be in the way the library is preloaded too. That is not done
//! always, since it puts the library ahead of a profiler or a sanitizer that the program links.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use super::linkage::Linkage;
use super::other_mpi::{is_of_mpich, is_standard};

/// `--abi` sets it.
pub(crate) const ABI_VARIABLE: &str = "RMPI_ABI";
const LIBRARY: &str = "libmpi.so.12";
const DEBIAN_LIBRARY: &str = "libmpich.so.12";

pub(crate) fn check_abi(name: &OsStr) -> Result<(), String> {
    if name == "mpich" {
        return Ok(());
    }
    Err(format!("`{}` is not mpich, the only ABI that has to be asked for", name.display()))
}

/// Adds the library to `env`, if that asks for it or `program` names it. Returns whether it did.
pub(super) fn provide(
    program: &Linkage,
    env: &mut BTreeMap<OsString, OsString>,
) -> io::Result<bool> {
    let asked = env.get(OsStr::new(ABI_VARIABLE)).filter(|name| !name.is_empty());
    let checked = asked.map(|name| check_abi(name)).transpose();
    let is_asked =
        checked.map_err(|why| io::Error::other(format!("{ABI_VARIABLE}: {why}")))?.is_some();
    // The two ABIs have the same symbols, so a program of the standard one must not see ours.
    if program.needs(is_standard) || !(is_asked || program.needs(is_of_mpich)) {
        return Ok(false);
    }
    let directory = match directory() {
        Err(_) if !is_asked => return Ok(false),
        found => found?,
    };
    if directory.as_os_str().as_bytes().iter().any(|byte| b" :;".contains(byte)) {
        return Err(io::Error::other(format!(
            "the loader cannot take {LIBRARY} from {}, whose name has a space, a colon or a \
             semicolon: install rmpi elsewhere",
            directory.display()
        )));
    }
    let search = env.entry("LD_LIBRARY_PATH".into()).or_default();
    *search = join(directory.as_os_str(), search);
    // Another library that names it may have an `RPATH`, and so may whatever the program starts.
    let names_it = program.needs(|it| [LIBRARY, DEBIAN_LIBRARY].contains(&it));
    if is_asked || !names_it || program.has_rpath {
        // What the user preloads, such as a profiler, must come first.
        let preloaded = env.entry("LD_PRELOAD".into()).or_default();
        *preloaded = join(preloaded, directory.join(LIBRARY).as_os_str());
    }
    Ok(true)
}

/// To the loader, an empty entry would mean the working directory.
fn join(first: &OsStr, second: &OsStr) -> OsString {
    let parts = [first, second].into_iter().filter(|part| !part.is_empty());
    Vec::from_iter(parts).join(OsStr::new(":"))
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
