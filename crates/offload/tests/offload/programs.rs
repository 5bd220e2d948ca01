//! Whole programs under the launcher, which `tests/run` gathers.

use std::path::PathBuf;
use std::process::Command;

use rmpi_testkit::{Run, command};

use crate::harness::{JOB, Kind, job, program, this_test_again};

mod rank {
    macro_rules! with_programs {
        ($($test:ident)*) => {
            $(#[test] #[ignore = "needs programs"] fn $test() { super::$test(super::Kind::Rank) })*
        };
    }
    with_programs!(sor_gives_the_same_bits_on_any_rank_count sor_restarts_from_the_hosts_checkpoint the_report_shows_that_only_halos_move a_trace_has_a_track_for_the_target);
}

on_devices! {
    sor_gives_the_same_bits_on_any_rank_count
    sor_restarts_from_the_hosts_checkpoint
    the_report_shows_that_only_halos_move
    a_trace_has_a_track_for_the_target
    a_missing_device_names_the_rank_and_the_cause
}

/// A file that is removed when this is dropped.
struct Temporary(PathBuf);

impl Temporary {
    fn new(name: &str) -> Self {
        let thread = std::thread::current().name().unwrap().replace(':', "-");
        Self(std::env::temp_dir().join(format!("{thread}-{}-{name}", std::process::id())))
    }

    fn read(&self) -> Vec<u8> {
        std::fs::read(&self.0).unwrap()
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

fn launch(placement: &str, name: &str, options: &str) -> Command {
    let mut job = command(program("rmpirun"));
    job.args(placement.split(' ')).arg(program(name)).args(options.split_whitespace());
    job
}

fn sor_offload(kind: Kind, placement: &str, options: &str) -> Command {
    launch(
        placement,
        "sor_offload",
        &format!("--device {} {options}", format!("{kind:?}").to_lowercase()),
    )
}

fn sor_gives_the_same_bits_on_any_rank_count(kind: Kind) {
    let (expected, output) = (Temporary::new("host"), Temporary::new("target"));
    for (size, placement) in
        [(37, "-n 1"), (37, "-n 2"), (37, "-n 3"), (37, "-n 6 -npernode 2"), (1, "-n 4")]
    {
        let options = format!("--size {size} --iterations 60 --output");
        let on_host = launch("-n 1", "sor", &options).arg(&expected.0).run().succeeds();
        let on_target = sor_offload(kind, placement, &options).arg(&output.0).run().succeeds();
        assert!(output.read() == expected.read(), "{placement}");
        let verdict =
            |text: &str| text.lines().last().unwrap().split(',').next().unwrap().to_owned();
        assert_eq!(verdict(&on_target.stdout), verdict(&on_host.stdout));
    }
}

fn sor_restarts_from_the_hosts_checkpoint(kind: Kind) {
    let (expected, state) = (Temporary::new("host"), Temporary::new("state"));
    launch("-n 1", "sor", "--size 90 --iterations 260 --checkpoint")
        .arg(&expected.0)
        .run()
        .succeeds();
    launch("-n 3", "sor", "--size 90 --iterations 230 --checkpoint").arg(&state.0).run().succeeds();
    let mut job = sor_offload(kind, "-n 2", "--iterations 260 --checkpoint");
    job.arg(&state.0).arg("--restart").arg(&state.0).run().succeeds();
    assert!(state.read() == expected.read());
}

fn the_report_shows_that_only_halos_move(kind: Kind) {
    let report = |level| {
        sor_offload(kind, "-n 2", "--size 100 --iterations 10")
            .env("RMPI_OFFLOAD_REPORT", level)
            .run()
    };
    let (totals, sites) = (report("1").succeeds().stderr, report("2").succeeds().stderr);
    assert_eq!(totals.lines().filter(|line| line.starts_with("rmpi: offload: rank")).count(), 2);
    // The grid with its ghosts goes each way once, a row 20 times, and the residual comes 10 times.
    let (grid, rows) = (52 * 102 * 8, 20 * 100 * 8);
    for phrase in [
        format!("{} bytes to the target", grid + rows),
        format!("{} bytes from the target", grid + rows + 80),
    ] {
        assert_eq!(totals.matches(&phrase).count(), 2, "{phrase} in {totals}");
    }
    let has = |name, phrase| sites.lines().any(|line| line.contains(name) && line.contains(phrase));
    assert!(
        has("relax at ", "20 kernels in") && has("halo at ", "16000 bytes to the target"),
        "{sites}"
    );
    assert!(has("relax at ", "sor_offload/main.rs:"));
    report("yes").fails(1, &[r#"RMPI_OFFLOAD_REPORT is "yes", but must be 0, 1 or 2"#]);
}

fn a_trace_has_a_track_for_the_target(kind: Kind) {
    let file = Temporary::new("trace.json");
    sor_offload(kind, &format!("-n 2 --trace {}", file.0.display()), "--size 100 --iterations 10")
        .run()
        .succeeds();
    let trace: serde_json::Value = serde_json::from_slice(&file.read()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name| events.iter().filter(move |event| event["name"] == name);
    assert_eq!(named("relax").count(), 40);
    for kernel in named("relax") {
        let track = named("thread_name").find(|track| track["tid"] == kernel["tid"]).unwrap();
        let track = track["args"]["name"].as_str().unwrap();
        assert!(track.contains(" device ") || track.starts_with("target rank"), "{track}");
        let run = named("run").find(|run| run["pid"] == kernel["pid"]).unwrap();
        let [start, ours] = [run, kernel].map(|slice| slice["ts"].as_f64().unwrap());
        assert!(start < ours && ours < start + run["dur"].as_f64().unwrap());
    }
}

fn a_missing_device_names_the_rank_and_the_cause(kind: Kind) {
    let mut job = sor_offload(kind, "-n 1", "");
    job.envs([
        ("CUDA_VISIBLE_DEVICES", ""),
        ("STAND_IN_DEVICES", "0"),
        ("OCL_ICD_VENDORS", "/nonexistent"),
    ]);
    let cause =
        if kind == Kind::Cuda { "CUDA_ERROR_NO_DEVICE" } else { "no OpenCL driver is installed" };
    job.run().fails(1, &["rank 0 on", "has no target", cause]);
}

#[test]
#[ignore = "needs CUDA"]
fn on_cuda_long_data_reaches_the_host_only_between_nodes() {
    if std::env::var_os(JOB).is_some() {
        return job(Kind::Cuda, 2, |world, target| {
            target.zeroed::<f32>(1 << 20)?.allreduce_in_place(world, rmpi::op::Sum)
        });
    }
    let report = |per_node| {
        this_test_again(2, per_node, "0").env("RMPI_OFFLOAD_REPORT", "1").run().succeeds().stderr
    };
    let (within, between) = (report(2), report(1));
    assert!(
        within.matches("1 kernels").count() == 2 && !within.contains("from the target"),
        "{within}"
    );
    assert_eq!(between.matches("4194304 bytes from the target").count(), 2, "{between}");
}

#[test]
#[ignore = "needs a machine whose only CUDA driver is the stand-in"]
fn with_no_driver_the_library_is_named() {
    let mut job = sor_offload(Kind::Cuda, "-n 2", "");
    job.env_remove("LD_LIBRARY_PATH").run().fails(1, &["has no target", "libcuda.so.1"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_c_program_passes_cuda_pointers() {
    let binary = Temporary::new("program");
    let source = std::env::var("OFFLOAD_TEST_SOURCES").expect("tests/run sets it") + "/cuda.c";
    command(program("rmpicc"))
        .args(["-Wall", "-Werror", &source, "-ldl", "-o"])
        .arg(&binary.0)
        .run()
        .succeeds();
    for placement in ["-n 1", "-n 2", "-n 3 -npernode 2"] {
        let job = command(program("rmpirun")).args(placement.split(' ')).arg(&binary.0).run();
        assert_eq!(job.succeeds().stdout, "ok\n");
    }
}
