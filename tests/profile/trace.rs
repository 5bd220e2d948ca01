//! `--trace`.

use std::collections::BTreeSet;

use crate::format::Trace;
use crate::support::{Outcome, Run, Scratch, command, rmpirun};
use crate::{scene, site_of};

fn trace(options: &str, name: &str) -> (Outcome, Trace) {
    let scratch = Scratch::new();
    let path = scratch.file("an older.json", "x".repeat(1 << 20));
    let job = scene(options, |job| job.arg("--trace").arg(&path), name).run();
    assert!(job.stderr.contains("wrote the trace"), "{job:?}");
    (job, Trace::read(&path))
}

/// Every message has an arrow, between slices that agree about it.
fn assert_all_paired(trace: &Trace) {
    for [send, receive] in &trace.arrows {
        assert!(receive.rank.starts_with(&format!("rank {} ", send.args["to"])), "{send:?}");
        assert!(send.rank.starts_with(&format!("rank {} ", receive.args["from"])), "{receive:?}");
        assert_eq!(send.args["bytes"], receive.args["bytes"]);
        assert_eq!(send.args["tag"], receive.args["tag"]);
    }
    let ends = trace.slices.iter().filter(|slice| slice.args.get("bytes").is_some());
    assert_eq!(ends.count(), 2 * trace.arrows.len());
}

#[test]
fn a_halos_edges_have_arrows_though_no_message_carries_them() {
    let (_, trace) = trace("-n 4 -npernode 2", "halo");
    assert_all_paired(&trace);
    assert_eq!(trace.arrows.iter().filter(|[send, _]| send.args["bytes"] == 100).count(), 80);
}

#[test]
fn each_rank_has_a_track_and_each_message_an_arrow() {
    let (job, trace) = trace("-n 4 -npernode 2", "ring");
    assert!(!job.succeeds().stderr.contains("aligned"));
    assert_eq!((trace.ranks.len(), trace.named("run").len(), trace.arrows.len()), (4, 4, 40));
    assert_all_paired(&trace);
    let waits = trace.named("sendrecv");
    assert_eq!(waits.len(), 40);
    assert!(waits.iter().all(|wait| wait.args["at"] == site_of("sendrecv_in_place")));
    assert!(trace.slices.iter().all(|slice| slice.args.get("unfinished").is_none()));
}

#[test]
fn arrows_survive_overtaking_wildcards_collectives_and_threads() {
    for options in ["-n 2", "-n 2 --fabrics tcp"] {
        for (name, arrows_min) in [("overtaking", 6), ("straggler", 2), ("threads", 4)] {
            let (job, trace) = trace(options, name);
            job.succeeds();
            assert_all_paired(&trace);
            assert!(trace.arrows.len() >= arrows_min, "{name}");
        }
    }
}

#[test]
fn spans_are_traced_and_a_subscriber_of_the_program_is_kept() {
    // Whether the program's own log works, and whose spans are traced.
    let cases = [
        ("spans", false, [true, false]),
        ("subscriber-before", true, [false, false]),
        ("subscriber-inside", true, [true, true]),
        ("layer", true, [true, true]),
    ];
    for (name, logs, [main_thread, others]) in cases {
        let (job, trace) = trace("-n 1", name);
        assert_eq!(job.succeeds().stdout.contains("the program's own event"), logs, "{name}");
        let count = |span| trace.named(span).len();
        assert_eq!(
            [count("left first"), count("left last")],
            [usize::from(main_thread); 2],
            "{name}"
        );
        assert_eq!(count("elsewhere"), usize::from(others), "{name}");
        let (steps, barrier) = (trace.named("a \"step\"\\\n"), trace.named("barrier")[0]);
        assert_eq!(steps.len(), usize::from(main_thread), "{name}");
        for step in steps {
            let fields = step.args["fields"].as_str().unwrap();
            assert!(fields.starts_with("number=7 long=\"éé") && fields.len() <= 200, "{fields}");
            assert!(step.begin_ns < barrier.begin_ns && barrier.end_ns < step.end_ns);
        }
    }
}

#[test]
fn the_log_works_beside_a_trace() {
    let (job, trace) = trace("-n 1 -x RMPI_LOG=info", "spans");
    job.fails(0, &["the program's own event", "finished"]);
    assert_eq!(trace.named("left last").len(), 1);
}

#[test]
fn a_full_trace_says_so_and_the_report_stays_whole() {
    let (job, trace) = trace("-n 2 --trace-events 200 --report", "long-ring");
    // Each rank has five events a round, and two for its run.
    job.fails(0, &["later events of ranks 0-1 were dropped", "500 (48.8 KiB)"]);
    assert_eq!(trace.instants, ["2402 events dropped"; 2]);
    assert!((30..=40).contains(&trace.arrows.len()) && trace.slices.len() < 200);
}

#[test]
fn a_deadlock_shows_its_open_waits() {
    let (job, trace) = trace("-n 2", "deadlock");
    job.fails(1, &["deadlock"]);
    let waits = trace.named("recv");
    assert!(waits.len() == 2 && waits.iter().all(|wait| wait.args["unfinished"] == true));
    assert_eq!(trace.arrows.len(), 2);
}

#[test]
fn spawned_jobs_share_the_file() {
    let (job, trace) = trace("-n 1 --report", "spawn");
    job.fails(0, &["spawned job 1: report on a run", "rmpirun: report on a run"]);
    let names: BTreeSet<_> =
        trace.ranks.iter().filter_map(|name| name.split(" (").next()).collect();
    assert_eq!(names, ["rank 0", "rank 0 of spawned job 1", "rank 1 of spawned job 1"].into());
}

#[test]
fn the_clocks_of_hosts_are_aligned() {
    const ELSEWHEN: &str = "unshare --user --map-root-user --time --fork --monotonic";
    if command("sh").args(["-c", &format!("{ELSEWHEN} 1 true")]).run().code != 0 {
        return eprintln!("skipped: this system allows no time namespaces");
    }
    // In place of ssh, a shell starts each host's daemon here, with its clock that far ahead.
    let ssh = format!(r#"sh -c 'exec {ELSEWHEN} ${{0#ahead}} sh -c "$1"'"#);
    let scratch = Scratch::new();
    let path = scratch.0.join("trace.json");
    let options = "--interface lo -H ahead100000:2,ahead7000";
    let mut job = scene(options, |job| job.arg("--trace").arg(&path), "straggler");
    job.env("RMPI_SSH", ssh).run().fails(0, &["aligned to within"]);
    let trace = Trace::read(&path);
    assert_all_paired(&trace);
    // Receives follow their sends in any case, so only the ranks' starts show a wrong clock.
    let runs = trace.named("run");
    let deadline_ns = crate::support::DEADLINE.as_nanos() as u64;
    assert!(runs.len() == 3 && runs.iter().all(|run| (1..deadline_ns).contains(&run.begin_ns)));
    assert!(runs.iter().all(|run| (1_000_000_000..deadline_ns).contains(&run.end_ns)));
}

#[test]
fn a_bad_path_stops_the_job_before_it_starts() {
    let scratch = Scratch::new();
    let program = scratch.file("directory.json/program", "precious");
    let cases = [
        (scratch.0.join("missing/trace.json"), "No such file or directory"),
        (scratch.0.join("directory.json"), "Is a directory"),
        (program.clone(), "does not end in .json"),
    ];
    for (path, cause) in cases {
        let job = rmpirun("--trace").arg(&path).args(["echo", "ran"]).run();
        assert_eq!(job.fails(2, &[path.to_str().unwrap(), cause]).stdout, "");
    }
    assert_eq!(std::fs::read_to_string(program).unwrap(), "precious");
    rmpirun("--trace-events 5 true").run().fails(2, &["needs --trace"]);
}

#[test]
fn a_launch_that_fails_leaves_files_as_they_were() {
    let scratch = Scratch::new();
    let (old, new) = (scratch.file("old.json", "precious"), scratch.0.join("new.json"));
    for path in [&old, &new] {
        rmpirun("-n 1 --trace").arg(path).arg("false").run().fails(1, &["nothing to report"]);
    }
    assert_eq!((&*std::fs::read_to_string(old).unwrap(), new.exists()), ("precious", false));
}

#[test]
fn a_full_disk_fails_the_run() {
    let scratch = Scratch::new();
    let path = scratch.0.join("full.json");
    std::os::unix::fs::symlink("/dev/full", &path).unwrap();
    let job = scene("-n 2", |job| job.arg("--trace").arg(&path), "ring").run();
    job.fails(1, &["cannot write the trace", "No space left"]);
}
