//! The C programs of rmpi-abi's tests, built for MPICH's ABI. Their old-style `RPATH` leads to an
//! empty library, so they pass only if `rmpirun` puts ours in its place.
#![allow(unsafe_code)]

#[path = "../../abi/tests/programs/support.rs"]
mod support;

use std::ffi::{CString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use self::support::{PLACEMENTS, scratch, source, succeed, timed};

const PREFIX: &str = env!("OUT_DIR");
const LIBRARY: &str = "libmpi.so.12";

/// A program of the workspace's.
fn binary(name: &str) -> PathBuf {
    let binary = Path::new(PREFIX).ancestors().nth(3).unwrap().join(name);
    assert!(binary.exists(), "these tests need {name}: run them with --workspace");
    binary
}

fn launcher(placement: &[&str]) -> Command {
    let mut launcher = timed(binary("rmpirun"));
    launcher.args(placement);
    launcher
}

/// The program `name`, whose `RPATH` leads to an empty library.
fn build(name: &str, test: &str, flags: &[&str]) -> PathBuf {
    let directory = scratch(test);
    let mut compiler = timed("cc");
    compiler.args(["-std=c11", "-Wall", "-Wextra", "-Werror"]).args(flags).arg(source(name));
    compiler.args([format!("-I{PREFIX}/include"), format!("{PREFIX}/lib/{LIBRARY}")]);
    succeed(
        compiler.args(["-Wl,--disable-new-dtags,-rpath,$ORIGIN", "-o"]).arg(directory.join(name)),
    );
    make_empty_library(&directory, LIBRARY);
    directory.join(name)
}

fn make_empty_library(directory: &Path, soname: &str) {
    let flags = ["-shared", "-xc", "/dev/null", &format!("-Wl,-soname,{soname}"), "-o", soname];
    succeed(timed("cc").args(flags).current_dir(directory));
}

#[test]
fn programs_that_name_the_library_need_no_option() {
    let names = "point_to_point datatypes collectives steady_collectives objects windows files \
                 sessions mistakes legacy tool mpich";
    for name in names.split(' ') {
        let program = build(name, name, &[]);
        for placement in [PLACEMENTS[0], PLACEMENTS[3]] {
            assert_eq!(succeed(launcher(placement).arg(&program)), "ok\n");
        }
    }
}

#[test]
fn a_job_outlives_a_rank() {
    let program = build("failures", "failures", &[]);
    assert_eq!(succeed(launcher(&["--survive", "-n", "4"]).arg(program)), "ok\n");
}

#[test]
fn spawned_ranks_get_the_library_too() {
    let program = build("dynamic", "dynamic", &[]);
    let mut job = launcher(PLACEMENTS[1]);
    job.env("RMPI_NAMES", program.with_file_name("names"));
    assert_eq!(succeed(job.arg(&program)), "ok\n");
}

#[test]
fn a_program_behind_a_wrapper_needs_the_option_and_gets_no_warning() {
    let program = build("collectives", "wrapper", &[]);
    assert!(!launcher(PLACEMENTS[1]).arg("env").arg(&program).output().unwrap().status.success());
    let mut job = launcher(PLACEMENTS[1]);
    let output = job.args(["--abi", "mpich", "env"]).arg(&program).output().unwrap();
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"ok\n"[..], &b""[..]));
}

#[test]
fn a_profiler_comes_first_if_linked_without_an_rpath_or_if_preloaded() {
    const PROFILER: &str = "#include <mpi.h>\n#include <stdio.h>\n\
        int MPI_Finalize(void) { puts(\"profiled\"); return PMPI_Finalize(); }\n";
    let with_rpath = build("collectives", "profiler", &[]);
    let directory = with_rpath.parent().unwrap();
    std::fs::write(directory.join("profiler.c"), PROFILER).unwrap();
    let cc = |flags: &str| {
        let mut compiler = timed("cc");
        compiler.current_dir(directory).arg(format!("-I{PREFIX}/include")).args(flags.split(' '));
        compiler
    };
    succeed(&mut cc("-shared -fPIC profiler.c -o profiler.so"));
    let mut linked = cc("-Wl,--enable-new-dtags,-rpath,$ORIGIN -o linked");
    succeed(
        linked
            .arg(source("collectives"))
            .args(["./profiler.so", &format!("{PREFIX}/lib/{LIBRARY}")]),
    );
    for program in [&["./linked"][..], &["-x", "LD_PRELOAD=./profiler.so", "./collectives"]] {
        let text = succeed(launcher(&["-n", "2"]).current_dir(directory).args(program));
        assert_eq!((text.matches("profiled").count(), text.matches("ok").count()), (2, 1));
    }
}

#[test]
fn debians_name_is_found_in_an_installed_prefix() {
    let directory = scratch("debian");
    make_empty_library(&directory, "libmpich.so.12");
    let mut compiler = timed("cc");
    compiler.current_dir(&directory).args(["-shared", "-fPIC", "-o", "collectives.so"]);
    succeed(compiler.arg(format!("-I{PREFIX}/include")).arg(source("collectives")));
    let link = "./collectives.so -Wl,--allow-shlib-undefined,--no-as-needed libmpich.so.12 -o main";
    succeed(timed("cc").current_dir(&directory).args(link.split(' ')));
    std::fs::remove_file(directory.join("libmpich.so.12")).unwrap();

    let prefix = directory.join("prefix");
    succeed(timed(binary("rmpicc")).arg("--install").arg(&prefix));
    let mut job = timed(prefix.join("bin/rmpirun"));
    assert_eq!(succeed(job.current_dir(&directory).args(["-n", "2", "./main"])), "ok\n");

    std::fs::remove_dir_all(prefix.join("lib/rmpi")).unwrap();
    let mut job = timed(prefix.join("bin/rmpirun"));
    let output = job.args(["--abi", "mpich", "-n", "2", "true"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && text.contains("there is no libmpi.so.12 in"), "{text}");
    std::fs::remove_dir_all(directory).unwrap();
}

#[test]
fn ranks_of_both_abis_share_a_job() {
    for name in ["collectives", "windows", "files"] {
        let program = build(name, &format!("both_{name}"), &[]);
        let standard = program.with_file_name("standard");
        succeed(timed(binary("rmpicc")).arg(source(name)).arg("-o").arg(&standard));
        let mut job = launcher(&["--abi", "mpich", "--fabrics", "tcp", "-n", "2"]);
        assert_eq!(succeed(job.arg(&program).args([":", "-n", "1"]).arg(&standard)), "ok\n");
    }
}

#[test]
fn a_deadlock_report_names_the_functions() {
    let mut job = launcher(PLACEMENTS[1]);
    let output = job.arg(build("mistakes", "deadlock", &[])).arg("deadlock").output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(["deadlock", "MPI_Recv", "MPI_Barrier"].iter().all(|it| text.contains(it)), "{text}");
}

#[test]
fn a_rust_program_hands_its_communicator_to_a_library() {
    const VARIABLE: &str = "RMPI_TEST_LIBRARY";
    if let Some(library) = std::env::var_os(VARIABLE) {
        return be_a_rank(CString::new(library.into_vec()).unwrap()).unwrap();
    }
    let library = build("library", "host", &["-shared", "-fPIC"]);
    for options in [&["-n", "3"][..], &["-n", "3", "--abi", "mpich"]] {
        let mut job = launcher(options);
        job.env(VARIABLE, &library).arg(std::env::current_exe().unwrap());
        let text = succeed(job.args(["--nocapture", "hands_its_communicator"]));
        assert_eq!(text.matches("one runtime").count(), 3);
    }
}

fn be_a_rank(library: CString) -> rmpi::Result<()> {
    let world = rmpi::init()?;
    mpi_mpich::attach(&world)?;
    // SAFETY: the library is `library.c`, whose function has this type.
    let sum_of_ranks: extern "C" fn(c_int) -> c_int = unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        std::mem::transmute(libc::dlsym(library, c"sum_of_ranks".as_ptr()))
    };
    let handle = mpi_mpich::CComm::new(world.split(0, -(world.rank() as i64))?)?;
    assert_eq!(sum_of_ranks(handle.as_raw()), 3);
    let reversed = mpi_mpich::comm_from_raw(handle.as_raw())?;
    let previous = (reversed.rank() + 2) % 3;
    assert_eq!(
        (reversed.rank(), reversed.recv::<i32>(previous, 7)?.0[0]),
        (2 - world.rank(), previous as i32)
    );
    println!("one runtime");
    world.finalize()
}
