//! A tree of daemons deeper than the two hosts of `tests/cluster` allow, all on this machine.

use std::process::Command;

use crate::support::{Run, probe, rmpirun};

/// 30 hosts, at most three below each. In place of ssh, a shell runs the command here.
fn forest(options: &str) -> Command {
    let hosts: Vec<String> = (0..30).map(|host| format!("n{host}")).collect();
    let mut job =
        rmpirun(&format!("--ssh-fanout 3 --interface lo -H {} {options}", hosts.join(",")));
    job.env("RMPI_SSH", r#"sh -c 'test $0 != "$BAD" && BELOW="$BELOW/$0" exec sh -c "$1"'"#);
    job
}

#[test]
fn each_daemon_starts_its_share() {
    let job = forest("sh -c").arg("echo $RMPI_RANK $BELOW").run().succeeds();
    assert_eq!(job.lines().len(), 30);
    assert!(job.lines().contains(&"29 /n20/n27/n29"), "{job:?}");
}

#[test]
fn cards_and_failures_cross_every_level() {
    assert_eq!(forest("-N 2").arg(probe()).arg("describe").run().succeeds().lines().len(), 60);
    forest("").arg(probe()).args(["leave", "29", "4"]).run().fails(4, &["rank 29 (n29)"]);
    assert_eq!(forest("echo ran").env("BAD", "n27").run().fails(1, &["on n27"]).stdout, "");
}
