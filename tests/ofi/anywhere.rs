//! What holds on every provider.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Run, Scratch, rmpirun};
use crate::{ON_OFI, counts, job, ring, said, scene};

const TWO_NODES: &str = "-n 4 -npernode 2 --fabrics shm:ofi";

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn sor_gives_the_bits_of_one_rank() {
    let solve = |options| {
        let directory = Scratch::new();
        let mut sor = job(options, "sor", "--size 37 --output grid.npy");
        sor.current_dir(&directory.0).run().succeeds();
        std::fs::read(directory.0.join("grid.npy")).unwrap()
    };
    assert!(solve(TWO_NODES) == solve("-n 1"));
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn short_messages_are_injected_medium_ones_buffered_and_long_ones_written_in_place() {
    let [short, medium, long] =
        [8, 50_000, (8 << 20) + 1].map(|bytes| ring("-n 2 --fabrics ofi", bytes).run().succeeds());
    // A header or two may not fit an injection.
    let are_few = |counts: Vec<usize>| counts.len() == 2 && counts.iter().all(|&it| it < 500);
    assert!(counts(&short, "injected").iter().all(|&bytes| bytes >= 40), "{short:?}");
    assert!(counts(&medium, "buffered").iter().all(|&bytes| bytes >= 50_000), "{medium:?}");
    assert_eq!([&short, &medium].map(|it| counts(it, "written")), [[0, 0], [0, 0]]);
    assert_eq!(counts(&long, "written"), [(8 << 20) + 1; 2]);
    assert!(are_few(counts(&long, "buffered")) && are_few(counts(&long, "injected")), "{long:?}");
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_window_is_read_and_written_by_the_provider_unless_that_is_turned_off() {
    for (level, bytes) in [(2, 2 * 3_001_000), (0, 0)] {
        let mut job = scene("-n 2 --fabrics ofi", "copies");
        let outcome =
            job.env("RMPI_TUNING", format!("ofi_window_offload={level}")).run().succeeds();
        assert_eq!(counts(&outcome, "one_sided").iter().sum::<usize>(), bytes, "{outcome:?}");
    }
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn the_providers_atomics_serve_every_rank_of_a_window_even_its_owner() {
    let mut job = scene(TWO_NODES, "atomics");
    // Since libfabric 1.18 its tcp provider has them only under rxm.
    if std::env::var("FI_PROVIDER").is_ok_and(|provider| provider == "tcp") {
        job.env("FI_PROVIDER", "tcp;ofi_rxm");
    }
    let outcome = job.env("RMPI_TUNING", "ofi_window_offload=3").run().succeeds();
    // Each of 50 rounds has a sum, a read, and at least one swap with its two operands.
    let enough = counts(&outcome, "one_sided").into_iter().filter(|&bytes| bytes >= 50 * 32);
    assert_eq!(enough.count(), 4, "{outcome:?}");
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_report_counts_bytes_by_fabric_and_info_lists_the_provider() {
    let outcome = ring(&format!("{TWO_NODES} --report"), 700).run().succeeds();
    assert_eq!(said(&outcome, "sent by ofi").len(), 1, "{outcome:?}");
    assert!(outcome.stderr.contains("sent by shm") && !outcome.stderr.contains("sent by tcp"));
    let (provider, domain) = said(&outcome, ON_OFI)[0].split_once(" on ").unwrap();
    let info = rmpirun("--info").run().succeeds().stdout;
    assert!(info.lines().any(|line| line.contains(provider) && line.contains(domain)), "{info}");
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_message_arrives_while_its_sender_computes() {
    let receipts = Scratch::new();
    job("-n 2 --fabrics ofi", "job-scenes", "send-and-compute").arg(&receipts.0).run().succeeds();
    assert_eq!(receipts.0.read_dir().unwrap().count(), 15);
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_killed_rank_ends_the_job_by_name() {
    let mut running = job(TWO_NODES, "job-scenes", "exchange-for-ever").start();
    let is_rank_3 = |pid: &String| {
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap();
        variables.split(|&byte| byte == 0).any(|variable| variable == b"RMPI_RANK=3")
    };
    let victim = [(); 4].map(|()| running.line()).into_iter().find(is_rank_3).unwrap();
    kill_process(Pid::from_raw(victim.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    running.finish().fails(137, &["rank 3 (", "killed by"]);
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_deadlock_is_proved() {
    job(TWO_NODES, "deadlock", "").run().fails(1, &["deadlock: ", "cycle: rank 0 -> "]);
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_job_spawns_another() {
    let outcome = job("-n 2 --fabrics ofi", "spawn", "").run().succeeds();
    assert!(outcome.stdout.contains("found 3.14159265"), "{outcome:?}");
}
