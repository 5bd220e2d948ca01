//! Jobs of real processes over libfabric. `tests/ofi/run` runs those that are ignored: `anywhere` on
//! each provider, `software` on a host with no card, and `card` in the rig.

mod anywhere;
mod card;
mod software;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use support::{Outcome, Run, program, rmpirun};

/// `rmpirun OPTIONS NAME ARGS`. Every host is this machine, and a shell stands in for ssh.
fn job(options: &str, name: &str, args: &str) -> Command {
    let mut command = rmpirun(options);
    command.env("RMPI_SSH", r#"sh -c 'exec sh -c "$1"'"#);
    command.arg(program(name)).args(args.split_whitespace());
    command
}

/// One of the scenes of `ranks.rs`, whose ranks log how their bytes went.
fn scene(options: &str, name: &str) -> Command {
    let mut command = job(options, "ofi-ranks", name);
    command.env("RMPI_LOG", "info");
    command
}

fn ring(options: &str, bytes: usize) -> Command {
    scene(options, &bytes.to_string())
}

/// Two ranks on two hosts, of which the second has `setting`.
fn unlike_hosts(options: &str, setting: &str) -> Command {
    let mut command = ring(&format!("{options} -H one,two -n 1"), 8);
    command.args(format!(": -n 1 -env {setting}").split(' ')).arg(program("ofi-ranks")).arg("8");
    command
}

/// What follows `phrase` in each line of the errors that has it.
fn said<'a>(outcome: &'a Outcome, phrase: &str) -> Vec<&'a str> {
    outcome.stderr.lines().filter_map(|line| Some(line.split_once(phrase)?.1)).collect()
}

/// Each rank's count of the bytes that were `injected`, `buffered`, `written` or `one_sided`.
fn counts(outcome: &Outcome, how: &str) -> Vec<usize> {
    let number = |rest: &str| rest.split(' ').next().unwrap().parse().unwrap();
    said(outcome, &format!(" {how}=")).into_iter().map(number).collect()
}

const ON_OFI: &str = "using ofi: ";
const ON_TCP: &str = "rmpi: using tcp in place of RDMA: ";

#[test]
fn a_missing_library_is_an_error_that_names_the_host_and_the_cure() {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let no_ofi = format!("no ofi on {}", host.trim());
    for (fabrics, cure) in [("shm:ofi", "--fabrics shm:tcp"), ("verbs", "--fabrics tcp")] {
        let mut job = ring(&format!("-n 2 -npernode 1 --fabrics {fabrics}"), 8);
        let phrases = [&no_ofi[..], "/absent.so", "install it", "RMPI_LIBFABRIC", cure];
        job.env("RMPI_LIBFABRIC", "/absent.so").run().fails(1, &phrases);
    }
    let info = rmpirun("--info").env("RMPI_LIBFABRIC", "/absent.so").run().succeeds().stdout;
    assert!(info.contains("shm tcp") && info.contains("cannot be loaded"), "{info}");
}

#[test]
fn a_job_on_one_node_needs_no_library() {
    ring("-n 2 --fabrics shm:ofi", 8).env("RMPI_LIBFABRIC", "/absent.so").run().succeeds();
}

#[test]
fn older_names_mean_ofi() {
    for name in ["ofi", "dapl", "ofa", "VERBS"] {
        for (prefix, meant) in [("", "(fabrics ofi)"), ("shm:", "(fabrics shm:ofi)")] {
            let name = format!("{prefix}{name}");
            let by_flag = rmpirun(&format!("-n 2 -N 1 --fabrics {name} true")).run();
            let by_intel = rmpirun("-n 2 -N 1 true").env("I_MPI_FABRICS", &name).run();
            assert!([by_flag, by_intel].iter().all(|it| it.stderr.contains(meant)), "{name}");
        }
    }
    let other = rmpirun("-n 2 -N 1 true").env("I_MPI_FABRICS", "shm:tmi").run().succeeds();
    assert!(other.stderr.contains("(fabrics shm:tcp)"));
}

#[test]
fn tcp_stands_in_for_an_ofi_that_only_intels_variable_names() {
    let mut job = ring("-n 3 -npernode 1", 8);
    let outcome = job.env("I_MPI_FABRICS", "shm:ofi").env("RMPI_LIBFABRIC", "/absent.so").run();
    let outcome = outcome.succeeds();
    assert!(
        matches!(said(&outcome, ON_TCP)[..], [why] if why.contains("/absent.so")),
        "{outcome:?}"
    );
}
