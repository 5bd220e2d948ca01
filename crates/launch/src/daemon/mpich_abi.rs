//! Puts rmpi's `libmpi.so.12` under a program that was built for MPICH's ABI.
//!
//! Its directory goes on the library path, where it also has Debian's name. An old-style `RPATH`
//! outranks that path, so where one may be in the way the library is preloaded too. That is not done
//! always, since it puts the library ahead of a profiler or a sanitizer that the program links.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::other_mpi::{has_rpath, is_of_mpich, is_standard, needed_libraries};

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
pub(super) fn provide(program: &Path, env: &mut BTreeMap<OsString, OsString>) -> io::Result<bool> {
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
            "the loader cannot take {LIBRARY} from {}, whose name has a space, a colon or a \
             semicolon: install rmpi elsewhere",
            directory.display()
        )));
    }
    let mut set = |name: &str, arrange: &dyn Fn(Option<OsString>) -> [Option<OsString>; 2]| {
        let parts = arrange(env.remove(OsStr::new(name))).into_iter().flatten();
        let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()));
        env.insert(name.into(), parts.join(OsStr::new(":")));
    };
    set("LD_LIBRARY_PATH", &|own| [Some(directory.clone().into()), own]);
    // Another library that names it may have an `RPATH`, and so may whatever the program starts.
    if is_asked || !needs(|it| [LIBRARY, DEBIAN_LIBRARY].contains(&it)) || has_rpath(program) {
        // What the user preloads, such as a profiler, must come first.
        set("LD_PRELOAD", &|own| [own, Some(directory.join(LIBRARY).into())]);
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
