//! `--report`.

use crate::support::{Outcome, Run, rmpirun};
use crate::{scene, site_of};

fn report(options: &str, name: &str) -> Outcome {
    scene(options, |job| job.arg("--report"), name).run()
}

/// The cell of the ranks' table. Columns are aligned to the right, two spaces apart.
fn cell<'a>(job: &'a Outcome, rank: usize, column: &str) -> &'a str {
    let mut table = job.stderr.lines().skip_while(|line| !line.contains("computing"));
    let head = table.next().unwrap_or_else(|| panic!("{job:?}"));
    let start = head.find(column).unwrap_or_else(|| panic!("{job:?}"));
    table.nth(rank).unwrap()[head[..start].trim_end().len()..start + column.len()].trim()
}

fn seconds(cell: &str) -> f64 {
    let words: Vec<&str> = cell.split_whitespace().collect();
    let power = ["s", "ms", "us"].iter().position(|&unit| unit == words[1]).unwrap();
    words[0].parse::<f64>().unwrap() / 1000_f64.powi(power as i32)
}

#[test]
fn messages_and_bytes_are_counted_by_fabric() {
    let job = report("-n 4 -npernode 2", "ring").succeeds();
    let all = "10 (1000 B)";
    for (rank, [shm, tcp]) in [[all, "0"], ["0", all]].into_iter().cycle().take(4).enumerate() {
        let cells = ["sent by shm", "sent by tcp", "received", "collectives"];
        assert_eq!(cells.map(|column| cell(&job, rank, column)), [shm, tcp, all, "0"]);
    }
    let site = format!("sendrecv at {}", site_of("sendrecv_in_place"));
    let row = job.stderr.lines().find(|line| line.ends_with(&site));
    assert_eq!(row.and_then(|row| row.split_whitespace().nth(2)), Some("40"), "{job:?}");
    assert_eq!(cell(&report("-n 1", "ring").succeeds(), 0, "sent to self"), all);
}

#[test]
fn short_messages_are_all_counted() {
    let job = report("-n 2", "ping-pong").succeeds();
    for rank in 0..2 {
        assert_eq!(
            ["sent by shm", "received"].map(|of| cell(&job, rank, of)),
            ["1000 (1000 B)"; 2]
        );
    }
}

#[test]
fn a_straggler_shows_as_computing_and_as_the_others_waiting() {
    for (fabrics, on_boards) in [("shm", "2 ("), ("tcp", "0")] {
        let job = report(&format!("-n 3 --fabrics {fabrics}"), "straggler");
        let job = job.fails(0, &["load imbalance", ": rank 1 computed for"]);
        assert!(seconds(cell(&job, 1, "computing")) >= 1.0, "{job:?}");
        for rank in [0, 2] {
            let [computing, waiting] = ["computing", "waiting"].map(|of| cell(&job, rank, of));
            assert!(seconds(waiting) > seconds(computing), "{job:?}");
            assert_eq!(cell(&job, rank, "collectives"), "3");
            assert!(cell(&job, rank, "in shared memory").starts_with(on_boards), "{job:?}");
        }
        let first = job.stderr.lines().skip_while(|line| !line.contains("most on")).nth(1);
        let site = format!("allreduce at {}", site_of("the long wait"));
        assert!(first.unwrap().ends_with(&site), "{job:?}");
    }
}

#[test]
fn threads_that_wait_at_once_count_once() {
    let job = report("-n 2", "threads").succeeds();
    let (_, run) = job.stderr.split_once("a run of ").unwrap();
    assert!(seconds(cell(&job, 0, "waiting")) <= seconds(run), "{job:?}");
    assert_eq!(cell(&job, 0, "received"), "4 (4 B)");
}

#[test]
fn a_job_that_fails_is_reported_as_far_as_it_got() {
    let stuck = format!("recv at {}\n", site_of("\"deadlock\""));
    let job = report("-n 2", "deadlock").fails(1, &["deadlock", "ranks 0-1 did not finish"]);
    assert!(job.stderr.split_once("most on").unwrap().1.contains(&stuck), "{job:?}");
    let job = report("-n 1", "failure").fails(1, &["on purpose", "rank 0 did not finish"]);
    assert_eq!(cell(&job, 0, "received"), "1 (100 B)");
}

#[test]
fn nothing_is_said_unless_asked_or_made_up_for_other_programs() {
    assert_eq!(scene("-n 2", |job| job, "ring").run().succeeds().stderr, "");
    rmpirun("--report -n 2 true").run().fails(0, &["nothing to report"]);
}

#[test]
fn awaiting_is_waiting_and_computing_beside_a_future_is_not() {
    let job = report("-n 3", "awaited-straggler").succeeds();
    let [computing, waiting] = ["computing", "waiting"].map(|of| seconds(cell(&job, 0, of)));
    assert!(waiting > computing, "{job:?}");
    assert!(seconds(cell(&job, 2, "computing")) >= 0.99, "{job:?}");
    let site = format!("await at {}", site_of("the long await"));
    assert!(job.stderr.lines().any(|line| line.ends_with(&site)), "{job:?}");
}
