//! Jobs that wait long, send much, or lose a system call.

use std::path::Path;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use rmpi::{Comm, Result};
use rustix::time::{ClockId, clock_gettime};

use crate::seccomp;

/// Its period is prime, so a misplaced piece shows.
fn pattern(seed: usize, bytes: usize) -> Vec<u8> {
    let mut pattern = period(seed).repeat(bytes.div_ceil(PERIOD_BYTES));
    pattern.truncate(bytes);
    pattern
}

const PERIOD_BYTES: usize = 65_521;

fn period(seed: usize) -> Vec<u8> {
    (0..PERIOD_BYTES).map(|at| ((at * at + seed) % 251) as u8).collect()
}

#[track_caller]
fn assert_pattern(found: &[u8], seed: usize, bytes: usize) {
    let period = period(seed);
    assert_eq!(found.len(), bytes);
    assert_eq!(found.chunks(PERIOD_BYTES).position(|piece| !period.starts_with(piece)), None);
}

/// Rank 0 keeps the others waiting for ten seconds. They print the CPU time of all their threads.
pub fn idle(how: &str) -> ExitCode {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    let world = rmpi::init().unwrap();
    world.barrier().unwrap();
    let (rank, before) = (world.rank(), cpu_time());
    if rank == 0 {
        sleep(Duration::from_secs(10));
    }
    match (how, rank) {
        ("barrier", _) => world.barrier().unwrap(),
        ("shutdown", _) => {}
        (_, 0) => (1..world.size()).for_each(|to| world.send(to, 0, &0_u8).unwrap()),
        ("receive", _) => drop(world.recv::<u8>(0, 0).unwrap()),
        _ => {
            let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
            executor.block_on(world.irecv(0, 0, vec![0_u8]).unwrap()).unwrap();
        }
    }
    world.finalize().unwrap();
    println!("cpu_ms={}", (cpu_time() - before).as_millis());
    ExitCode::SUCCESS
}

/// Rank 0 floods rank 1, which first waits for rank 2 and at last prints its peak memory.
pub fn flood(world: &Comm, count: u64) -> Result<()> {
    match world.rank() {
        0 => (0..count).try_for_each(|index| world.send(1, 0, &[index; 32])),
        1 => {
            world.recv::<u8>(2, 0)?;
            let mut message = [0_u64; 32];
            for index in 0..count {
                world.recv_into(0, 0, &mut message)?;
                assert_eq!(message, [index; 32]);
            }
            let status = std::fs::read_to_string("/proc/self/status")?;
            let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
            println!("peak_kib={}", peak.ok_or("no VmHWM")?);
            Ok(())
        }
        _ => {
            sleep(Duration::from_secs(1));
            world.send(1, 0, &0_u8)
        }
    }
}

/// After each send, rank 0 makes no call until a file says that rank 1 has the message.
pub fn send_and_compute(world: &Comm, directory: &Path) -> Result<()> {
    let sizes = [0, 256, 60_000, 500_000, 9 << 20];
    for (round, (bytes, style)) in sizes.iter().flat_map(|&n| [(n, 0), (n, 1), (n, 2)]).enumerate()
    {
        let receipt = directory.join(round.to_string());
        if world.rank() == 1 {
            assert_pattern(&world.recv(0, 0)?.0, round, bytes);
            std::fs::write(receipt, "")?;
            continue;
        }
        match style {
            0 => world.send(1, 0, &pattern(round, bytes))?,
            1 => world.bsend(1, 0, &pattern(round, bytes))?,
            _ => drop(world.isend(1, 0, pattern(round, bytes))?),
        }
        while !receipt.exists() {
            sleep(Duration::from_millis(1));
        }
    }
    Ok(())
}

/// Prints its process id once it has used every kind of shared memory.
pub fn exchange_for_ever(world: Comm) -> Result<()> {
    let next = (world.rank() + 1) % world.size();
    for round in 0_u64.. {
        for bytes in [8, 50_000, 2 << 20] {
            let mut buffer = vec![0_u8; bytes];
            world.sendrecv_in_place(next, 0, rmpi::Any, 0, &mut buffer)?;
            world.allreduce_in_place(&mut buffer, rmpi::op::Max)?;
        }
        if round == 0 {
            println!("{}", std::process::id());
        }
    }
    Ok(())
}

/// Two ranks swap long messages, and lose `calls` while those of `first_round` are under way.
pub fn refused(world: &Comm, calls: &str, first_round: usize) -> Result<()> {
    const BYTES: usize = (16 << 20) + 1;
    let (me, other) = (world.rank(), 1 - world.rank());
    if first_round == 0 {
        seccomp::refuse(calls)?;
    }
    for round in 0..3 {
        let (out, mut into) = (pattern(2 * round + me, BYTES), vec![0; BYTES]);
        world.barrier()?;
        world.scope(|scope| {
            scope.isend(other, 0, &out)?;
            world.probe(other, 0)?;
            scope.irecv(other, 0, &mut into)?;
            if round == first_round { Ok(seccomp::refuse(calls)?) } else { Ok(()) }
        })?;
        assert_pattern(&into, 2 * round + other, BYTES);

        // One way, so that the sender is free to push.
        if me == round % 2 {
            world.send(other, 0, &out)?;
        } else {
            assert_pattern(&world.recv(other, 0)?.0, 2 * round + other, BYTES);
        }
    }
    Ok(())
}

/// Rank 1 sends more than 32 bits can count, alone and then in a gather.
pub fn huge(world: Comm) -> Result<()> {
    const BYTES: usize = (1 << 32) + 1;
    if world.rank() == 1 {
        let message = pattern(1, BYTES);
        world.send(0, 0, &message)?;
        return world.gatherv(0, &message).map(drop);
    }
    let (message, status) = world.recv(1, 0)?;
    assert_eq!(status.count, BYTES);
    assert_pattern(&message, 1, BYTES);
    drop(message);
    let parts = world.gatherv(0, &pattern(0, 3))?.ok_or("the root got nothing")?;
    assert_pattern(&parts[0], 0, 3);
    assert_pattern(&parts[1], 1, BYTES);
    println!("intact");
    Ok(())
}
