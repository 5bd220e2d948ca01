//! What a job takes from its machine, and how it does with less.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Run, Scratch, eventually, process_state};
use crate::{FABRICS, job};

#[test]
fn ranks_that_wait_ten_seconds_use_almost_no_cpu() {
    // Rank 1 waits on shared memory and rank 2 on tcp.
    let start = |how| (how, job("-n 3 -npernode 2", &format!("idle {how}")).start());
    for (how, running) in ["receive", "future", "barrier", "shutdown"].map(start) {
        let times = running.finish().succeeds().column("cpu_ms");
        let low = times.split(' ').filter(|time| time.parse::<u32>().unwrap() < 50);
        assert_eq!(low.count(), 3, "{how}: {times} ms");
    }
}

#[test]
fn a_flood_of_short_sends_keeps_its_order_and_the_receiver_small() {
    // Each is a system call on tcp, where fewer still hold half as much again as the limit.
    for (fabrics, count) in FABRICS.into_iter().zip([2_000_000, 400_000]) {
        let outcome = job(&format!("-n 3 {fabrics}"), &format!("flood {count}")).run().succeeds();
        let peak_kib: usize = outcome.column("peak_kib").parse().unwrap();
        assert!(peak_kib < 64 << 10, "{fabrics}: {peak_kib} KiB");
    }
}

#[test]
fn a_message_arrives_while_its_sender_computes() {
    for fabrics in FABRICS {
        let receipts = Scratch::new();
        job(&format!("-n 2 {fabrics}"), "send-and-compute").arg(&receipts.0).run().succeeds();
        assert_eq!(receipts.0.read_dir().unwrap().count(), 15);
    }
}

#[test]
fn shared_memory_is_in_no_file_system_so_a_killed_job_leaves_nothing() {
    let home = Scratch::new();
    let mut command = job("-n 4 -npernode 2", "exchange-for-ever");
    let mut running = command.env("TMPDIR", &home.0).current_dir(&home.0).start();
    let ranks = [(); 4].map(|()| running.line());
    for pid in &ranks {
        let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let shared: Vec<_> = maps.lines().filter(|line| line.contains(" rw-s ")).collect();
        assert!(
            !shared.is_empty() && shared.iter().all(|map| map.contains("/memfd:")),
            "{shared:?}"
        );
        let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        for file in descriptors.filter_map(|descriptor| descriptor.path().read_link().ok()) {
            assert!(!file.starts_with("/dev/shm"), "{file:?}");
        }
    }
    // Stopped first, so that nobody can tidy up, and no rank's id is free for reuse.
    running.signal(Signal::STOP);
    for signal in [Signal::STOP, Signal::KILL] {
        for pid in &ranks {
            kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
        }
    }
    drop(running);
    eventually("the ranks are gone", || ranks.iter().all(|pid| process_state(pid).is_none()));
    assert_eq!(home.0.read_dir().unwrap().count(), 0);
}

#[test]
fn long_messages_arrive_in_silence_where_the_kernel_refuses_single_copies() {
    for calls in ["reads", "writes", "both"] {
        for first_round in [0, 1] {
            let outcome = job("-n 2", &format!("refused {calls} {first_round}")).run().succeeds();
            assert_eq!(outcome.stderr, "");
        }
    }
}

/// It needs 9 GiB of memory, so it runs only with `RMPI_TEST_HUGE=1`.
#[test]
fn more_than_four_gibibytes_arrive_alone_and_in_a_gather() {
    if std::env::var_os("RMPI_TEST_HUGE").is_none() {
        return eprintln!("skipped: set RMPI_TEST_HUGE=1");
    }
    for fabrics in FABRICS {
        assert_eq!(job(&format!("-n 2 {fabrics}"), "huge").run().succeeds().lines(), ["intact"]);
    }
}
