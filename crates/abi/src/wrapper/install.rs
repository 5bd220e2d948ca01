//! Copies the C interface and the launcher into a prefix.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use super::{HEADER, LIBRARY};

const PROGRAMS: [&str; 3] = ["rmpirun", "rmpicc", "rmpicxx"];
/// In a directory of its own, so that it replaces no other MPI's library.
const MPICH_LIBRARY: &str = "lib/rmpi/libmpi.so.12";
/// The names under which build systems look for an MPI.
const ALIASES: [(&str, &str); 6] = [
    ("mpiexec", "rmpirun"),
    ("mpirun", "rmpirun"),
    ("mpicc", "rmpicc"),
    ("mpicxx", "rmpicxx"),
    ("mpic++", "rmpicxx"),
    ("mpiCC", "rmpicxx"),
];
/// It finds its prefix from its own place, so the prefix can be moved.
const PKG_CONFIG: &str = concat!(
    "prefix=${pcfiledir}/../..\n",
    "includedir=${prefix}/include\n",
    "libdir=${prefix}/lib\n\n",
    "Name: rmpi\n",
    "Description: MPI 5.0, in its standard ABI\n",
    "Version: ",
    env!("CARGO_PKG_VERSION"),
    "\n",
    "Cflags: -I${includedir}\n",
    "Libs: -L${libdir} -Wl,-rpath,${libdir} -lmpi_abi\n",
);

pub fn install(binaries: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let programs = PROGRAMS.map(|name| (binaries.join(name), to.join("bin").join(name)));
    let files = [HEADER, "include/mpi-ext.h", LIBRARY].map(|file| (from.join(file), to.join(file)));
    if let Some((missing, _)) = programs.iter().find(|(program, _)| !program.exists()) {
        let missing = missing.display();
        return Err(io::Error::other(format!("there is no {missing}: build with --workspace")));
    }
    // Cargo's `deps` has it after `cargo test` too. A build of fewer packages may lack it.
    let mpich = [binaries.join("deps/libmpi_mpich.so"), from.join(MPICH_LIBRARY)];
    let mpich = mpich.into_iter().find(|it| it.exists()).map(|it| (it, to.join(MPICH_LIBRARY)));
    for (original, copy) in programs.iter().chain(&files).chain(&mpich) {
        replace(copy, |fresh| fs::copy(original, fresh).map(drop))?;
    }
    if let Some((_, copy)) = &mpich {
        replace(&copy.with_file_name("libmpich.so.12"), |fresh| symlink("libmpi.so.12", fresh))?;
    }
    for (alias, program) in ALIASES {
        // Another MPI in the same prefix keeps its own.
        let alias = to.join("bin").join(alias);
        if !alias.is_symlink() && !alias.exists() {
            replace(&alias, |fresh| symlink(program, fresh))?;
        }
    }
    replace(&to.join("lib/libmpi_abi.so"), |fresh| symlink("libmpi_abi.so.1", fresh))?;
    replace(&to.join("lib/pkgconfig/rmpi.pc"), |fresh| fs::write(fresh, PKG_CONFIG))
}

/// By renaming, so that a running program keeps the file that it has mapped.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let fresh = path.with_added_extension(format!("new{}", std::process::id()));
    let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make(&fresh));
    made.and_then(|()| fs::rename(&fresh, path)).map_err(|cause| {
        let _ = fs::remove_file(&fresh);
        io::Error::other(format!("cannot write {}: {cause}", path.display()))
    })
}
