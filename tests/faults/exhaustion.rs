//! A job that runs out of something says what to raise.

use std::net::TcpListener;

use crate::job::launcher;
use crate::support::{RMPIRUN, Run, command, program};

fn starved(options: &str, what: &str) -> crate::support::Outcome {
    launcher(options).arg(program("fault-ranks")).args(["starve", what]).run()
}

#[test]
fn a_message_that_memory_cannot_hold() {
    for fabrics in ["shm", "tcp"] {
        starved(&format!("-n 2 --fabrics {fabrics}"), "memory")
            .fails(1, &["rank 1", "268435456 bytes", "raise the memory limit"]);
    }
}

#[test]
fn no_address_space_for_the_nodes_memory() {
    let mut job = launcher("-n 16 sh -c");
    job.arg(r#"ulimit -v 200000; exec "$0" receive"#).arg(program("fault-ranks"));
    job.run().fails(1, &["shared memory", "ulimit -v"]);
}

#[test]
fn no_descriptor_for_a_connection() {
    starved("-n 2 --fabrics tcp", "descriptors").fails(1, &["rank 1", "`ulimit -n`, which is 64"]);
}

#[test]
fn too_few_descriptors_at_any_point_of_the_start() {
    let mut failures = 0;
    for limit in 8..=32 {
        let script = format!(r#"ulimit -n {limit}; exec "$0" -n 3 -npernode 2 "$1" traffic 1 /"#);
        let job = command("sh").args(["-c", &script, RMPIRUN]).arg(program("fault-ranks")).run();
        assert!(job.code == 0 || job.stderr.contains("ulimit -n"), "{limit}: {job:?}");
        failures += usize::from(job.code != 0);
    }
    assert!(failures > 0);
}

#[test]
fn no_port_to_listen_on() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let mut job = crate::support::rmpirun(&format!("-n 2 --fabrics tcp --port-range {port}"));
    job.arg(program("fault-ranks")).arg("receive").run().fails(1, &["widen --port-range"]);
}
