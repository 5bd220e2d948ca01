//! `cargo bench --bench scale`: what starting a job costs as jobs grow, all on this machine.
//!
//! This program is also its own ranks, and the stand-in for ssh that counts a daemon's traffic.

use std::error::Error;
use std::io::{self, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;
use std::{env, fs, thread};

use rmpi::op::{Max, Sum};
use rmpi_launch::rank::{self, Link, Notice};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const SPAWN_ROUNDS: u64 = 200;

fn main() -> Outcome<ExitCode> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--allreduce"] => return Ok(rmpi::run(allreduce)),
        ["--memory"] => return Ok(rmpi::run(memory)),
        ["--spawn", rounds] => spawn(rounds.parse()?)?,
        ["--ssh", tally, _host, command] => count_traffic(tally, command)?,
        _ => measure()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn measure() -> Outcome {
    for (options, runs) in [("-n 8", 41), ("-n 256", 5), ("-n 256 -npernode 2", 5)] {
        let time = |_| {
            let began = Instant::now();
            rmpirun(options, &["--allreduce"], "").map(|_| began.elapsed())
        };
        let mut times = (0..runs).map(time).collect::<Outcome<Vec<_>>>()?;
        times.sort();
        println!(
            "start, allreduce and exit, {options}: {:.1?} (median of {runs})",
            times[runs / 2]
        );
    }
    for options in ["-n 64", "-n 64 --fabrics tcp"] {
        print!(
            "largest PSS after talking to all, {options}: {}",
            rmpirun(options, &["--memory"], "")?
        );
    }
    let rounds = SPAWN_ROUNDS.to_string();
    print!(
        "spawn of 2 ranks until both have joined: {}",
        rmpirun("-n 1", &["--spawn", &rounds], "")?
    );

    let tally = format!("{}/traffic-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let ssh = format!("'{}' --ssh '{tally}'", env::current_exe()?.display());
    for nodes in [16, 32, 64, 128] {
        fs::write(&tally, "")?;
        let hosts: Vec<String> = (0..nodes).map(|node| format!("n{node}")).collect();
        let options = format!("-H {} -npernode 2 --interface lo --ssh-fanout 128", hosts.join(","));
        rmpirun(&options, &["--allreduce"], &ssh)?;
        let counts = fs::read_to_string(&tally)?;
        let most = |way| {
            let bytes =
                counts.lines().filter_map(|line| line.strip_prefix(way)?.parse::<u64>().ok());
            bytes.max().ok_or("no traffic was counted")
        };
        let (down, up) = (most("down ")?, most("up ")?);
        println!("control bytes of a node, {nodes} nodes of 2 ranks: {down} in, {up} out");
    }
    Ok(fs::remove_file(tally)?)
}

/// Runs this program with `args`, and returns what it printed.
fn rmpirun(options: &str, args: &[&str], ssh: &str) -> Outcome<String> {
    let mut job = Command::new(env!("CARGO_BIN_EXE_rmpirun"));
    job.env("RMPI_SSH", ssh).args(options.split(' ')).arg(env::current_exe()?).args(args);
    let output = job.output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn allreduce(world: rmpi::Comm) -> rmpi::Result<()> {
    assert_eq!(world.allreduce(1_u64, Sum)?, world.size() as u64);
    Ok(())
}

fn memory(world: rmpi::Comm) -> rmpi::Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for bytes in [8, 4 << 10, 64 << 10] {
        let (out, mut into) = (vec![1_u8; bytes], vec![0_u8; bytes]);
        for step in 1..size {
            let (to, from) = ((rank + step) % size, (rank + size - step) % size);
            world.sendrecv(to, 0, &out[..], from, 0, &mut into[..])?;
        }
    }
    world.barrier()?;
    let usage = fs::read_to_string("/proc/self/smaps_rollup").map_err(rmpi::Error::other)?;
    let pss = usage.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next());
    let kib: u64 = pss.and_then(|kib| kib.parse().ok()).expect("the kernel reports Pss");
    let largest = world.allreduce(kib, Max)?;
    if rank == 0 {
        println!("{largest} KiB");
    }
    Ok(())
}

/// The children are this function with no rounds.
fn spawn(rounds: u64) -> Outcome {
    let link = Link::claim()?.ok_or("no launcher")?;
    let mut child = rank::Command::new(env::current_exe()?, 2);
    child.args = vec!["--spawn".into(), "0".into()];
    let began = Instant::now();
    for request in 0..rounds {
        link.spawn(request, std::slice::from_ref(&child), "")?;
        assert_eq!(link.wait_notice()?, Notice::Spawned { request, outcome: Ok(()) });
    }
    if rounds > 0 {
        println!("{:.1?} (mean of {rounds})", began.elapsed() / rounds as u32);
    }
    link.finish()?;
    link.wait_notice()?;
    Ok(())
}

/// Runs a daemon here, and adds a line to `tally` for the bytes that went each way.
fn count_traffic(tally: &str, command: &str) -> Outcome {
    let mut shell = Command::new("sh");
    let mut daemon =
        shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (input, output) = daemon.stdin.take().zip(daemon.stdout.take()).ok_or("no pipes")?;
    let down = thread::spawn(|| relay(io::stdin(), input));
    let up = relay(output, io::stdout())?;
    let down = down.join().map_err(|_| "the relay panicked")??;
    daemon.wait()?;
    let mut tally = fs::File::options().append(true).open(tally)?;
    Ok(tally.write_all(format!("down {down}\nup {up}\n").as_bytes())?)
}

fn relay(mut from: impl Read, mut to: impl Write) -> io::Result<usize> {
    let (mut buffer, mut total) = ([0; 4096], 0);
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
        to.flush()?;
        total += count;
    }
    Ok(total)
}
