//! How a job begins and ends.

use crate::support::Run;
use crate::{FABRICS, alone, job};

#[test]
fn the_library_and_the_environment_agree_on_each_ranks_place() {
    for fabrics in ["shm:tcp", "tcp"] {
        let outcome = job(&format!("-n 5 -npernode 2 --fabrics {fabrics}"), "describe").run();
        let outcome = outcome.succeeds();
        let places = "0,5,0,0,2 1,5,0,1,2 2,5,1,0,2 3,5,1,1,2 4,5,2,0,1";
        assert_eq!([outcome.column("library"), outcome.column("environment")], [places; 2]);
        assert_eq!(outcome.column("heard"), "4 0 1 2 3");
        let names = outcome.column("name");
        let names: Vec<_> = names.split(' ').collect();
        assert!(names.chunk_by(PartialEq::eq).map(<[_]>::len).eq([2, 2, 1]), "{names:?}");
    }
}

#[test]
fn a_program_with_no_launcher_is_a_world_of_one() {
    for mut command in [alone("describe"), job("-n 1", "describe")] {
        let outcome = command.run().succeeds();
        assert_eq!((&*outcome.column("library"), &*outcome.stderr), ("0,1,0,0,1", ""));
    }
    alone("fail error").run().fails(1, &["rank 0 failed: rank 1 is out of range"]);
}

#[test]
fn finalize_completes_buffered_sends_and_ends_communication() {
    for fabrics in FABRICS {
        let outcome = job(&format!("-n 2 {fabrics}"), "init finalize").run().succeeds();
        assert_eq!(outcome.lines(), ["this rank has finished, and can communicate no more"; 2]);
        assert_eq!(outcome.stderr, "");
    }
}

#[test]
fn a_rank_that_does_not_finalize_ends_the_job() {
    for fabrics in FABRICS {
        let run = |how| job(&format!("-n 2 {fabrics}"), how).run();
        run("init return").fails(1, &["rank 1"]);
        run("init return-error").fails(6, &["rank 1", "exited with code 6"]);
        run("init drop").fails(1, &["rank 1", "without calling finalize"]);
    }
}

#[test]
fn a_failed_rank_ends_those_that_wait_for_it_and_alone_is_named() {
    let failures = [
        ("panic", 101, "panicked: no luck"),
        ("error", 1, "failed: no input"),
        ("mistake", 1, "rank 2 sent 4194304 bytes with tag 0, but the buffer holds only 3"),
        (
            "abort",
            7,
            "called abort with code 7 at crates/testkit/../../tests/jobs/scenes/endings.rs:",
        ),
        ("exit", 1, "exited with code 0 without finishing"),
        ("signal", 137, "SIGKILL"),
    ];
    for options in ["-n 4", "-n 4 --fabrics tcp", "-n 4 -npernode 2"] {
        for (how, code, cause) in failures {
            let mut command = job(options, &format!("fail {how}"));
            let outcome = command.env("RUST_BACKTRACE", "0").run().fails(code, &[cause]);
            let blames = |rank| outcome.stderr.contains(&format!("rank {rank} ("));
            assert_eq!([0, 1, 2, 3].map(blames), [false, true, false, false], "{outcome:?}");
            assert!(how == "signal" || outcome.stdout.contains("last words"), "{outcome:?}");
        }
    }
}

#[test]
fn an_error_within_ok_is_printed_and_ends_the_job() {
    let outcome = job("-n 4", "fail-within-ok").run().fails(1, &["Error: no input", "rank 1 ("]);
    assert!(!outcome.stderr.contains("deadlock"), "{outcome:?}");
}

/// `RMPI_TEST_LAUNCHES=10000` runs more.
#[test]
fn a_barrier_just_before_the_exit_never_hangs() {
    let launches = std::env::var("RMPI_TEST_LAUNCHES").map_or(60, |count| count.parse().unwrap());
    for options in ["-n 4", "-n 4 --fabrics tcp", "-n 4 -npernode 2"].iter().cycle().take(launches)
    {
        job(options, "barrier").run().succeeds();
    }
}

#[test]
fn only_a_receive_that_is_dropped_after_its_match_is_warned_of() {
    let outcome = alone("drop-receives").run();
    let site = outcome.stdout.trim().to_owned();
    let outcome = outcome.fails(0, &[&site, "a message is lost"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
}

#[test]
fn the_log_is_tagged_by_rank_and_keeps_to_its_level() {
    let log = |level| job("-n 2", "describe").env("RMPI_LOG", level).run();
    let (info, trace) = (log("info").succeeds().stderr, log("trace").succeeds().stderr);
    for rank in ["[rank 0] ", "[rank 1] "] {
        let has = |log: &str, event| log.lines().any(|l| l.starts_with(rank) && l.contains(event));
        assert!(has(&info, "started") && !has(&info, "TRACE"), "{info}");
        assert!(has(&trace, "send to="), "{trace}");
    }
    assert!(!trace.contains('\x1b'), "colors in a pipe: {trace:?}");
    log("loud").fails(1, &["RMPI_LOG is \"loud\", but must be"]);
}

#[test]
fn a_programs_own_subscriber_is_left_alone() {
    let outcome = job("-n 2", "own-subscriber").env("RMPI_LOG", "trace").run().succeeds();
    assert_eq!(outcome.stderr, "");
    for event in ["the program's own event", "started"] {
        assert_eq!(outcome.stdout.matches(event).count(), 2, "{outcome:?}");
    }
}

#[test]
fn the_log_gives_way_to_a_subscriber_made_after_the_start() {
    let outcome = job("-n 2", "late-subscriber").env("RMPI_LOG", "info").run().succeeds();
    let event = "the program's own event";
    assert_eq!(outcome.stdout.matches(event).count(), 2, "{outcome:?}");
    assert!(!outcome.stderr.contains(event), "{outcome:?}");
}

#[test]
fn an_exit_code_of_the_programs_choice_lets_the_job_finish_and_is_reported_once() {
    let outcome = job("-n 3", "exit-code 3").run().fails(3, &["exited with code 3"]);
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.lines().count()),
        ("heard 3\nheard 3\n", 1)
    );
    job("-n 3", "exit-code 0").run().succeeds();
}
