//! `cargo bench [-- SCENARIO...]`: runs the yardstick under `rmpirun`, with no root and no other
//! MPI. The scenarios are those of `benches/race`. This program is its own ranks too.

#[path = "../../examples/yardstick/main.rs"]
mod yardstick;

use std::error::Error;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;
use std::{env, thread};

/// Each scenario's name, launcher options and groups of cases.
const SCENARIOS: [(&str, &str, &str); 5] = [
    ("shm", "-n 2", "p2p coll app"),
    ("tcp", "-n 2 --fabrics tcp", "p2p coll app"),
    ("crowd", "-n 8", "coll app"),
    ("nodes", "-n 8 -npernode 2", "coll app"),
    ("start", "-n 8", "start"),
];

fn main() -> ExitCode {
    if env::var_os("RMPI_RANK").is_some() {
        return yardstick::main();
    }
    run_scenarios().map(|()| ExitCode::SUCCESS).unwrap_or_else(|cause| {
        eprintln!("yardstick: {cause}");
        ExitCode::FAILURE
    })
}

fn run_scenarios() -> Result<(), Box<dyn Error>> {
    let mut wanted: Vec<_> = env::args().skip(1).collect();
    if wanted.iter().any(|word| word == "--bench") {
        wanted.retain(|word| word != "--bench");
    } else {
        // Under `cargo test --benches`, only show that it runs.
        wanted = vec!["start".into()];
    }
    let names = SCENARIOS.map(|(name, ..)| name);
    if let Some(word) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        return Err(format!("no scenario {word:?}; there are {}", names.join(", ")).into());
    }
    let two_cores = thread::available_parallelism()?.get() >= 2;
    for (name, options, groups) in SCENARIOS {
        if !wanted.is_empty() && !wanted.iter().any(|word| word == name) {
            continue;
        }
        let bind = two_cores && matches!(name, "shm" | "tcp");
        let options = format!("{options}{}", if bind { " --bind-to core" } else { "" });
        println!("\n{name} (rmpirun {options}), in microseconds");
        let started = Instant::now();
        let status = Command::new(env!("CARGO_BIN_EXE_rmpirun"))
            .args(options.split(' '))
            .arg(env::current_exe()?)
            .args(groups.split(' '))
            .stdin(Stdio::null())
            .status()?;
        if !status.success() {
            return Err(format!("the scenario {name} failed: {status}").into());
        }
        if name == "start" {
            println!("launch_to_exit_8,{}", started.elapsed().as_micros());
        }
    }
    Ok(())
}
