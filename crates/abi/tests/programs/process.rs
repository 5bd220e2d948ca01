//! A rank as a process: its signals, forks, stacks, limits and libraries.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use crate::{PLACEMENTS, RMPICC, build, launcher, succeed, timed};

fn passes_everywhere(scene: &str) {
    let program = build("process", scene, &["-pthread"]);
    for placement in PLACEMENTS {
        let mut job = launcher();
        job.args(placement).arg(&program).arg(scene).arg(program.with_extension("data"));
        assert_eq!(succeed(&mut job), "ok\n");
    }
}

#[test]
fn no_thread_of_ours_takes_a_signal_that_the_program_waits_for() {
    passes_everywhere("blocks");
}

#[test]
fn a_forked_child_exits_alone() {
    passes_everywhere("forks");
}

#[test]
fn the_smallest_stack_is_enough() {
    passes_everywhere("small-stack");
}

#[test]
fn sigusr1_reaches_once_the_ranks_that_are_ready_for_it_and_pictures_the_job() {
    let program = build("process", "checkpoints", &["-pthread"]);
    for wrapper in [&[][..], &["sh", "-c", r#""$0" "$1"; exit"#]] {
        // Without `timeout`, which would take the signal for itself.
        let mut job = Command::new(std::path::Path::new(RMPICC).with_file_name("rmpirun"));
        job.args(["--timeout", "90", "-n", "4", "-npernode", "2"])
            .args(wrapper)
            .arg(&program)
            .arg("checkpoints");
        let mut job = job.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdout, mut text) = (BufReader::new(job.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut text).unwrap();
        succeed(timed("sh").arg("-c").arg(format!("kill -USR1 {}", job.id())));
        stdout.read_to_string(&mut text).unwrap();
        let output = job.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && text == "ready\nok\n", "{text}{stderr}");
        assert!(stderr.contains("what the ranks are doing"), "{stderr}");
    }
}

#[test]
fn a_limit_on_file_size_stops_no_job_that_writes_none() {
    let program = build("process", "file-size", &["-pthread"]);
    let limited = |script: &str| {
        let mut job = launcher();
        job.args(["-n", "4", "sh", "-c", &format!(r#"{script}; exec "$0" plain"#)]).arg(&program);
        job
    };
    // Whichever rank comes first decides what the node's memory is made of.
    let late = "sleep 0.3";
    for script in [
        "ulimit -f 8".into(),
        format!("[ $RMPI_RANK = 1 ] && ulimit -f 8 || {late}"),
        format!("[ $RMPI_RANK = 1 ] && ulimit -f 8 && {late}"),
    ] {
        assert_eq!(succeed(&mut limited(&script)), "ok\n");
    }
    let stopped = limited("ulimit -f 0").output().unwrap();
    assert!(
        !stopped.status.success()
            && String::from_utf8_lossy(&stopped.stderr).contains("`ulimit -f`")
    );
}

#[test]
fn a_plugin_uses_mpi_in_its_constructor_and_destructor() {
    let plugin = build("plugin", "plugin", &["-shared", "-fPIC"]);
    let host =
        build("plugin", "plugin-host", &["-DHOST", "-Wl,--as-needed", "-Wno-unused-variable"]);
    for placement in PLACEMENTS {
        assert_eq!(succeed(launcher().args(placement).arg(&host).arg(&plugin)), "ok\n");
    }
}
