//! Getting onto the rig, and looking around there.

use std::process::Command;

use crate::support::{self, Outcome, Run, command, eventually, process_state};

/// Runs `test` on a new rig that has `services`: `ssh`, `slurm` or `both`.
pub fn on_rig(services: &str, test: impl FnOnce()) {
    if std::env::var_os("RIG_DIR").is_some() {
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut rig = command(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cluster/rig"));
    rig.arg(services).arg(std::env::current_exe().unwrap());
    let inside = rig.args(["--exact", &name, "--ignored", "--nocapture"]).run().succeeds();
    assert!(inside.stdout.contains("1 passed"), "{inside:?}");
}

pub fn ssh_command() -> String {
    std::env::var("RIG_SSH").unwrap()
}

/// `rmpirun`, reaching hosts with the rig's keys.
pub fn over_ssh(options: &str) -> Command {
    let mut job = support::rmpirun(options);
    job.env("RMPI_SSH", ssh_command());
    job
}

/// One of Slurm's commands, split at spaces.
pub fn slurm(words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut job = command(words.next().unwrap());
    job.args(words).env("SLURM_CONF", std::env::var_os("SLURM_CONF").unwrap());
    job
}

pub fn shell(script: &str) -> Outcome {
    command("sh").args(["-ec", script]).run().succeeds()
}

/// The rig's living processes, on any host, whose command line holds `text`.
pub fn processes_with(text: &str) -> Vec<String> {
    let matches = |pid: &String| {
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).replace('\0', " ").contains(text)
            && process_state(pid).is_some()
    };
    let names = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.into_string().ok()).filter(matches).collect()
}

/// Ranks that wait in these tests run `sleep 600`.
pub fn nothing_is_left() {
    let gone = |text| processes_with(text).is_empty();
    eventually("no daemon or rank is left", || gone("--internal-") && gone("sleep 600"));
}

pub fn kill(pid: &str) {
    shell(&format!("kill -KILL {pid}"));
}
