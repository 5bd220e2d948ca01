//! `cargo bench --bench scale`: time and memory as jobs and queues grow, all on this machine.
//!
//! This program is also its own ranks, and the stand-in for ssh that counts a daemon's traffic.

use std::error::Error;
use std::io::{self, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;
use std::{env, fs, thread};

use rmpi::abi_support::{self, Memory, SendMode};
use rmpi::op::{Max, Sum};
use rmpi_launch::rank::{self, Link, Notice};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const SPAWN_ROUNDS: u64 = 200;

fn main() -> Outcome<ExitCode> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--allreduce"] => return Ok(rmpi::run(allreduce)),
        ["--memory"] => return Ok(rmpi::run(memory)),
        ["--page-tables"] => return Ok(rmpi::run(page_tables)),
        ["--pairs"] => return Ok(rmpi::run(pairs)),
        ["--floods"] => return Ok(rmpi::run(floods)),
        ["--spawn", rounds] => spawn(rounds.parse()?)?,
        ["--ssh", tally, _host, command] => count_traffic(tally, command)?,
        _ => measure()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn measure() -> Outcome {
    for (options, runs) in [("-n 8", 41), ("-n 256", 5), ("-n 256 -npernode 2", 5), ("-n 1024", 1)]
    {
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
    print!("page tables after a barrier, -n 512: {}", rmpirun("-n 512", &["--page-tables"], "")?);
    print!(
        "shared memory after all pairs swap 2 MiB, -n 64: {}",
        rmpirun("-n 64", &["--pairs"], "")?
    );
    print!("{}", rmpirun("-n 2", &["--floods"], "")?);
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

fn talk_to_all(world: &rmpi::Comm, bytes: usize) -> rmpi::Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (out, mut into) = (vec![1_u8; bytes], vec![0_u8; bytes]);
    (1..size).try_for_each(|step| {
        let (to, from) = ((rank + step) % size, (rank + size - step) % size);
        world.sendrecv(to, 0, &out[..], from, 0, &mut into[..]).map(drop)
    })
}

/// The KiB that a `file` of `/proc/self` gives after `label`, once all ranks have come this far.
fn usage(world: &rmpi::Comm, file: &str, label: &str) -> rmpi::Result<u64> {
    world.barrier()?;
    let text = fs::read_to_string(format!("/proc/self/{file}"))?;
    let kib = text.split_whitespace().skip_while(|&word| word != label).nth(1);
    Ok(kib.and_then(|kib| kib.parse().ok()).ok_or(format!("{file} has no {label}"))?)
}

fn print_total(world: &rmpi::Comm, kib: u64) -> rmpi::Result<()> {
    let total = world.allreduce(kib, Sum)?;
    if world.rank() == 0 {
        println!("{} MiB", total >> 10);
    }
    Ok(())
}

fn page_tables(world: rmpi::Comm) -> rmpi::Result<()> {
    print_total(&world, usage(&world, "status", "VmPTE:")?)
}

fn pairs(world: rmpi::Comm) -> rmpi::Result<()> {
    talk_to_all(&world, 2 << 20)?;
    print_total(&world, usage(&world, "smaps_rollup", "Pss_Shmem:")?)
}

/// Each takes four times as long for four times the sends, if it is linear.
fn floods(world: rmpi::Comm) -> rmpi::Result<()> {
    type Flood = fn(&rmpi::Comm, usize) -> rmpi::Result<()>;
    let floods: [(&str, Flood); 3] = [
        ("synchronous sends, ended by wait_some", wait_for_some),
        ("synchronous sends, cancelled from the last", cancel_all),
        ("buffered sends before any receive", send_buffered),
    ];
    for (name, flood) in floods {
        for count in [100_000, 400_000] {
            world.barrier()?;
            let began = Instant::now();
            flood(&world, count).and_then(|()| world.barrier())?;
            if world.rank() == 0 {
                println!("{count} {name}: {:.1?}", began.elapsed());
            }
        }
    }
    Ok(())
}

fn receive_all(world: &rmpi::Comm, count: usize) -> rmpi::Result<()> {
    (0..count).try_for_each(|index| world.recv::<usize>(0, 0).map(|got| assert_eq!(got.0, [index])))
}

fn wait_for_some(world: &rmpi::Comm, count: usize) -> rmpi::Result<()> {
    if world.rank() == 1 {
        return receive_all(world, count);
    }
    let sends = (0..count).map(|index| world.issend(1, 0, vec![index]));
    let (mut sends, mut ended) = (sends.collect::<rmpi::Result<Vec<_>>>()?, 0);
    while ended < count {
        for (_, outcome) in rmpi::wait_some(&mut sends)? {
            ended += outcome.map(|_| 1)?;
        }
    }
    Ok(())
}

/// Only the C interface can cancel a send.
fn cancel_all(world: &rmpi::Comm, count: usize) -> rmpi::Result<()> {
    let (endpoint, driver) = (abi_support::endpoint(world), abi_support::driver(world));
    let start = |_| endpoint.start_send(Some(1), 0, &Memory::EMPTY, SendMode::Synchronous);
    let own_count = if world.rank() == 0 { count } else { 0 };
    let sends = (0..own_count).map(start).collect::<rmpi::Result<Vec<_>>>()?;
    let mut engine = driver.lock();
    sends.iter().flatten().rev().for_each(|&send| engine.retract(send));
    sends.iter().flatten().try_for_each(|&send| engine.wait(|tickets| tickets.is_done(send)))
}

fn send_buffered(world: &rmpi::Comm, count: usize) -> rmpi::Result<()> {
    if world.rank() == 1 {
        return world.barrier().and_then(|()| receive_all(world, count));
    }
    (0..count).try_for_each(|index| world.bsend(1, 0, &index))?;
    world.barrier()
}

fn memory(world: rmpi::Comm) -> rmpi::Result<()> {
    [8, 4 << 10, 64 << 10].into_iter().try_for_each(|bytes| talk_to_all(&world, bytes))?;
    let largest = world.allreduce(usage(&world, "smaps_rollup", "Pss:")?, Max)?;
    if world.rank() == 0 {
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
