//! Derives `mpi.h` and the exported symbols from the functions in `src/api`, and compiles the little
//! C that the crate has. `OUT_DIR` becomes a prefix, with `include` and `lib`, for `rmpicc` to use.
//!
//! rmpi-mpich has the same script and sources, which it compiles with `cfg(mpich)`.

mod c_types;
mod definition;
mod exports;
mod header;
mod parse;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const IS_MPICH: bool = matches!(env!("CARGO_PKG_NAME").as_bytes(), b"rmpi-mpich");
/// The library as cargo calls it, its soname, and its other name.
const NAMES: [&str; 3] = if IS_MPICH {
    ["libmpi_mpich.so", "libmpi.so.12", "libmpich.so.12"]
} else {
    ["libmpi_abi.so", "libmpi_abi.so.1", "libmpi_abi.so"]
};
const SONAME: &str = NAMES[1];

fn main() -> io::Result<()> {
    for input in
        ["src/api", "src/shortcut.rs", "src/mpi.h.in", "src/mpi-ext.h.in", "src/ffi/wide_float.c"]
    {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rustc-check-cfg=cfg(mpich)");
    if IS_MPICH {
        println!("cargo::rustc-cfg=mpich");
    }
    // Cargo would pass a `cdylib-link-arg` on to a Rust library that depends on this crate, which must
    // keep its own name. So must the tests, which load the real library.
    println!("cargo::rustc-link-arg=-Wl,-soname,{SONAME}");
    println!("cargo::rustc-link-arg-tests=-Wl,-soname,tests");
    // Registering a thread's destructors with glibc takes the loader's lock, which a library's
    // constructor holds while it waits for our helper. With this name unresolved, std uses pthread
    // keys instead, and their destructors need the library to stay loaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl,-z,nodelete");
    // For the test in which a Rust program hosts a C library.
    println!("cargo::rustc-link-arg-tests=-Wl,--export-dynamic-symbol=*MPI*");
    cc::Build::new().file("src/ffi/wide_float.c").compile("wide_float");

    let mut chapters: Vec<_> =
        fs::read_dir("src/api")?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    chapters.sort();
    let mut functions = Vec::new();
    for path in chapters {
        let chapter = path.file_stem().unwrap_or_default().to_string_lossy();
        if chapter != "mpich" || IS_MPICH {
            for signature in read(&path, parse::signatures)? {
                functions.extend(definition::forms(&chapter, signature));
            }
        }
    }

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::metadata=include={}", out.join("include").display());
    let shortcuts = read("src/shortcut.rs".as_ref(), parse::names)?;
    fs::write(out.join("mpi_functions.rs"), exports::source(&functions, &shortcuts))?;
    fs::write(out.join("mpi_names.rs"), exports::names(&functions))?;
    lay_out_prefix(&out, &header::text(&fs::read_to_string("src/mpi.h.in")?, &functions))?;
    let extensions = header::extensions(&fs::read_to_string("src/mpi-ext.h.in")?, &functions);
    fs::write(out.join("include/mpi-ext.h"), extensions)
}

fn read<T>(path: &Path, parse: fn(&str) -> syn::Result<T>) -> io::Result<T> {
    parse(&fs::read_to_string(path)?)
        .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
}

/// The links dangle until the library is built. They point into cargo's `deps`, which has it after
/// `cargo test` too.
fn lay_out_prefix(out: &Path, header: &str) -> io::Result<()> {
    fs::create_dir_all(out.join("include"))?;
    fs::create_dir_all(out.join("lib"))?;
    fs::write(out.join("include/mpi.h"), header)?;
    // OUT_DIR is <binaries>/build/<package>/out.
    let built = format!("../../../../deps/{}", NAMES[0]);
    for (target, link) in [(&built[..], SONAME), (SONAME, NAMES[2])] {
        match symlink(target, out.join("lib").join(link)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
