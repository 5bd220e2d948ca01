//! What needs the two soft-RoCE devices of `tests/ofi/rig`. These run one at a time.

use std::process::Command;

use crate::support::{Outcome, RMPIRUN, Run, command, program};
use crate::{ON_OFI, ON_TCP, counts, job, ring, said, scene, unlike_hosts};

const TWO_HOSTS: &str = "--interface lo -H one,two -n 2";

#[track_caller]
fn assert_fell_back(outcome: Outcome, reason: &str) {
    let outcome = outcome.succeeds();
    assert!(said(&outcome, ON_OFI).is_empty(), "{outcome:?}");
    assert!(matches!(said(&outcome, ON_TCP)[..], [why] if why.contains(reason)), "{outcome:?}");
}

/// Drops every RoCE packet, and no other, while it lives.
struct Cut;

impl Cut {
    fn rule(action: &str) {
        assert!(std::path::Path::new("/run/rig").exists(), "this test changes the network");
        let rule = "pref 5 ipproto udp blackhole".split(' ');
        command("ip").args(["rule", action]).args(rule).run().succeeds();
    }

    fn new() -> Self {
        Self::rule("add");
        Self
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        Self::rule("del");
    }
}

#[test]
#[ignore = "needs the rig: tests/ofi/run verbs"]
fn by_default_several_hosts_use_their_cards_in_turn_and_one_host_does_not() {
    let outcome = ring(TWO_HOSTS, 1 << 20).run().succeeds();
    let mut places = said(&outcome, ON_OFI);
    places.sort();
    assert_eq!(places, ["verbs;ofi_rxm on rxe0", "verbs;ofi_rxm on rxe1"], "{outcome:?}");
    assert_eq!(counts(&outcome, "written"), [1 << 20; 2]);
    for options in ["-n 2 -npernode 1", &format!("{TWO_HOSTS} --fabrics shm:tcp")] {
        let outcome = ring(options, 8).run().succeeds();
        assert!(said(&outcome, ON_OFI).is_empty() && said(&outcome, ON_TCP).is_empty());
    }
}

#[test]
#[ignore = "needs the rig: tests/ofi/run verbs"]
fn by_default_a_window_is_read_and_written_while_its_owner_is_stopped() {
    let outcome = scene(TWO_HOSTS, "stopped-target").run().succeeds();
    assert_eq!(counts(&outcome, "one_sided").iter().sum::<usize>(), 2 * 3_001_000);
}

#[test]
#[ignore = "needs the rig: tests/ofi/run verbs"]
fn all_use_tcp_if_one_rank_cannot_open_its_card() {
    assert_fell_back(unlike_hosts("--interface lo", "FI_PROVIDER tcp").run(), "for a card");
}

#[test]
#[ignore = "needs the rig: tests/ofi/run verbs"]
fn all_use_tcp_if_their_cards_do_not_reach_each_other() {
    let _cut = Cut::new();
    assert_fell_back(ring(TWO_HOSTS, 8).run(), "does not reach rank");
}

#[test]
#[ignore = "needs the rig: tests/ofi/run verbs"]
fn a_cut_between_the_cards_ends_the_job() {
    let options = "-n 2 --fabrics ofi --silence-timeout 10";
    let mut running = job(options, "job-scenes", "exchange-for-ever").start();
    drop([running.line(), running.line()]);
    let _cut = Cut::new();
    running.finish().fails(1, &["rank 0", "rank 1"]);
}

/// Without root's right to lock any amount.
fn under_lock_limit(kib: usize, options: &str, bytes: usize) -> Command {
    let mut job = command("prlimit");
    job.arg(format!("--memlock={}", kib << 10));
    job.args(["setpriv", "--bounding-set=-ipc_lock", RMPIRUN]).args(options.split(' '));
    job.arg(program("ofi-ranks")).arg(bytes.to_string()).env("RMPI_LOG", "info");
    job
}

#[test]
#[ignore = "needs the rig: tests/ofi/run verbs"]
fn too_little_locked_memory_is_an_error_with_the_cure() {
    for kib in [64, 8192] {
        let limit = format!("`ulimit -l`, which is {kib} KiB");
        under_lock_limit(kib, "-n 2 --fabrics ofi", 8).run().fails(1, &["no ofi on guest", &limit]);
    }
}

#[test]
#[ignore = "needs the rig: tests/ofi/run verbs"]
fn a_message_too_long_to_lock_goes_through_bounce_buffers() {
    let outcome = under_lock_limit(64 << 10, "-n 2 --fabrics ofi", 65 << 20).run().succeeds();
    assert_eq!(counts(&outcome, "written"), [0, 0]);
}
