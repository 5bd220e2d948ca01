//! Programs that other MPIs run, whatever the standard says.

use crate::{
    PLACEMENTS, build, launcher, outcome, passes_everywhere, scratch, source, succeed, timed,
};

#[test]
fn each_liberty_runs_and_check_reports_it() {
    let program = build("liberties", "liberties", &[]);
    for (liberty, report) in [
        ("signs", "sent i32 with tag 0, but the receive expects u32"),
        ("counts", "MPI_Gather: this rank's send and receive arguments differ: 4 and 12 bytes"),
        ("open", "never completed 1 request from MPI_Ibcast"),
        ("grid", "MPI_Cart_map: a grid cannot have the lengths [1, 0]"),
        ("session", "need MPI_Init, and a session is not enough"),
    ] {
        for placement in PLACEMENTS.into_iter().chain([&["-n", "3", "--fabrics", "tcp"][..]]) {
            assert_eq!(succeed(launcher().args(placement).arg(&program).arg(liberty)), "ok\n");
        }
        let (code, text) = outcome(&["--check"], &program, &[liberty]);
        assert!(code != Some(0) && text.contains(report), "{liberty}: {text}");
    }
}

#[test]
fn names_that_the_abi_lacks() {
    passes_everywhere("legacy");
}

#[test]
fn two_formats_of_long_double_do_not_match() {
    passes_everywhere("long_double");
}

#[test]
fn the_caller_catches_what_a_callback_throws() {
    let program = scratch("throwing").join("program");
    let mut compiler = timed(env!("CARGO_BIN_EXE_rmpicxx"));
    succeed(compiler.arg(source("throwing").with_extension("cpp")).arg("-o").arg(&program));
    for fabrics in ["shm", "tcp"] {
        assert_eq!(
            succeed(launcher().args(["-n", "2", "--fabrics", fabrics]).arg(&program)),
            "ok\n"
        );
    }
}

#[test]
#[ignore = "it needs valgrind"]
fn valgrind_takes_received_bytes_for_initialised() {
    let program = build("received", "received", &["-g"]);
    let (code, text) = outcome(&["valgrind"], &program, &[]);
    assert!(code == Some(0) && text.contains("ERROR SUMMARY"), "{text}");
    assert!(!text.contains("depends on uninitialised"), "{text}");
}
