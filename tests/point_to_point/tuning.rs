//! Runs the tests of long messages again under other thresholds, whichever processor this is.

use std::process::Command;

const LONG_MESSAGE_TESTS: [&str; 3] = [
    "blocking::every_size_arrives_at_a_receive_that_was_posted_first",
    "blocking::long_messages_go_back_and_forth_with_many_peers_and_from_any_place_in_a_page",
    "blocking::streams_longer_than_the_cache_take_turns_with_shorter_messages",
];

/// Thresholds belong to a process, so this starts another. Its tests have their own deadlines.
fn run_with(tuning: &str) -> String {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    let output = tests.arg("--exact").args(LONG_MESSAGE_TESTS).env("RMPI_TUNING", tuning).output();
    String::from_utf8_lossy(&output.unwrap().stdout).into()
}

#[test]
fn every_copy_path_works_on_this_machine() {
    let no_eager = "generic,shm_eager_bytes_max=0,attended_frames_bytes_max=0";
    let all_eager = "shm_eager_bytes_max=4000000,bounce_bytes=0,uncached_handover_bytes_min=0";
    for tuning in ["generic", "amd", no_eager, all_eager] {
        let report = run_with(tuning);
        assert!(report.contains("ok. 3 passed"), "with {tuning}: {report}");
    }
}

#[test]
fn a_mistaken_setting_stops_the_start() {
    let report = run_with("amd,detour_bytes_min=lots");
    assert!(report.contains("RMPI_TUNING: `lots` is not a number of bytes"), "{report}");
}
