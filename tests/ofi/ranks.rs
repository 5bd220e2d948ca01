//! The ranks of the tests in `tests/ofi`. The argument is a scene's name, or the length of one message
//! that each sends the next.

use std::process::ExitCode;

use rmpi::op::{Max, Sum};
use rmpi::{Any, Comm, Result};
use rustix::process::{Pid, Signal, kill_process};

fn message(from: usize, bytes: usize) -> Vec<u8> {
    (0..bytes).map(|at| ((at + from) % 251) as u8).collect()
}

fn ring(world: &Comm, bytes: usize) -> Result<()> {
    let (rank, size, mut heard) = (world.rank(), world.size(), vec![0; bytes]);
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    world.sendrecv(next, 0, &message(rank, bytes), previous, 0, &mut heard)?;
    assert!(heard == message(previous, bytes));
    Ok(())
}

/// Rank 0 writes 3,001,000 bytes of rank 1's part and reads them back, while that is stopped if asked.
fn copies(world: &Comm, stops_target: bool) -> Result<()> {
    let (window, data) = (world.window::<u8>(3_001_000)?, message(0, 3_001_000));
    let target = Pid::from_raw(world.allgather(&[std::process::id()])?[1] as i32).unwrap();
    if world.rank() == 0 {
        let signal = |signal| stops_target.then(|| kill_process(target, signal).unwrap());
        let (epoch, mut seen) = (window.lock(1)?, vec![0; data.len()]);
        signal(Signal::STOP);
        for at in (0..1000).step_by(10) {
            epoch.put(1, at, &data[at..][..10])?;
        }
        epoch.put(1, 1000, &data[1000..400_000])?;
        // Dropping a request lets it finish.
        drop(epoch.iput(1, 400_000, data[400_000..].to_vec())?);
        epoch.get(1, 0, &mut seen[..77])?;
        epoch.get(1, 77, &mut seen[77..])?;
        epoch.flush()?;
        assert!(seen == data);
        signal(Signal::CONT);
        epoch.end()?;
    }
    world.barrier()?;
    assert!(world.rank() != 1 || *window.own_part()? == data);
    Ok(())
}

/// All ranks update rank 0's part at once, with an operator that a card has and with one that it lacks.
fn atomics(world: &Comm) -> Result<()> {
    const ROUNDS: usize = 50;
    let (window, size) = (world.window::<f64>(2)?, world.size());
    let (epoch, mut tickets) = (window.lock_shared(Any)?, Vec::new());
    for _ in 0..ROUNDS {
        let ticket = epoch.fetch_and_op(0, 0, 1.0, Sum)?;
        epoch.accumulate(0, 1, &[ticket], Max)?;
        tickets.push(ticket as usize);
    }
    epoch.end()?;
    let mut tickets = world.allgather(&tickets)?;
    tickets.sort();
    assert!(tickets.into_iter().eq(0..size * ROUNDS));
    let count = (size * ROUNDS) as f64;
    assert!(world.rank() > 0 || *window.own_part()? == [count, count - 1.0]);
    Ok(())
}

fn main() -> ExitCode {
    rmpi::run(|world| match &std::env::args().nth(1).ok_or("no scene")?[..] {
        "copies" => Ok(copies(&world, false)?),
        "stopped-target" => Ok(copies(&world, true)?),
        "atomics" => Ok(atomics(&world)?),
        bytes => Ok(ring(&world, bytes.parse()?)?),
    })
}
