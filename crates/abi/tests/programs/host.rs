//! A Rust program that hands a communicator to a C library.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStringExt;

use crate::{build, launcher, succeed};

const LIBRARY: &str = "RMPI_TEST_LIBRARY";

/// The library is linked to `libmpi_abi.so.1`, which is loaded with it. If its calls went there,
/// they would find a second runtime that nobody has initialised.
#[test]
fn a_c_library_shares_the_runtime_of_its_rust_host() {
    if let Some(library) = std::env::var_os(LIBRARY) {
        return be_a_rank(CString::new(library.into_vec()).unwrap()).unwrap();
    }
    let mut launcher = launcher();
    launcher
        .env(LIBRARY, build("library", "host", &["-shared", "-fPIC"]))
        .args(["-n", "3", "-x", LIBRARY]);
    launcher.arg(std::env::current_exe().unwrap()).args(["--nocapture", "shares_the_runtime"]);
    assert_eq!(succeed(&mut launcher).matches("one runtime").count(), 3);
}

fn be_a_rank(library: CString) -> rmpi::Result<()> {
    // SAFETY: the library is `library.c`, whose function has this type.
    let sum_of_ranks: extern "C" fn(*mut c_void) -> i32 = unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        std::mem::transmute(libc::dlsym(library, c"sum_of_ranks".as_ptr()))
    };
    let world = rmpi::init()?;
    assert!(mpi_abi::CComm::new(world.clone()).is_err());
    mpi_abi::attach(&world)?;

    let reversed = world.split(0, -(world.rank() as i64))?;
    assert_eq!(sum_of_ranks(mpi_abi::CComm::new(reversed.clone())?.as_raw()), 3);
    let previous = (reversed.rank() + 2) % 3;
    assert_eq!(reversed.recv::<i32>(previous, 7)?.0, [previous as i32]);
    assert_eq!(reversed.allreduce(1, rmpi::op::Sum)?, 3);
    println!("one runtime");
    world.finalize()
}

#[test]
fn a_second_runtime_in_a_rank_says_what_it_is() {
    if let Some(library) = std::env::var_os(LIBRARY) {
        let (_world, library) = (rmpi::init().unwrap(), CString::new(library.into_vec()).unwrap());
        // SAFETY: the handle finds the `MPI_Init` of the shared library that `library.c` is linked
        // to, which has this type.
        let init: extern "C" fn(usize, usize) -> i32 = unsafe {
            let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null());
            std::mem::transmute(libc::dlsym(library, c"MPI_Init".as_ptr()))
        };
        unreachable!("its error is fatal, but it gave {}", init(0, 0));
    }
    let mut launcher = launcher();
    launcher.env(LIBRARY, build("library", "second", &["-shared", "-fPIC"]));
    launcher.args(["-n", "2", "-x", LIBRARY]).arg(std::env::current_exe().unwrap());
    let output = launcher.args(["--nocapture", "a_second_runtime"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && text.contains("a second runtime cannot join"), "{text}");
}
