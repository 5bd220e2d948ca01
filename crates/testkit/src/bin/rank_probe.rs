//! A whole rank for the launcher's tests: it trades a large message with every other, and says
//! where it is. With `wait` it then stays; with `die`, the last rank exits 3 while the others send.
//! With `one-message`, all that happens is that rank 1 sends to the last.

use std::process::ExitCode;

use rmpi::op::Sum;
use rmpi::{Comm, SplitType};

fn main() -> ExitCode {
    let mode = std::env::args().nth(1).unwrap_or_default();
    rmpi::run(|world| {
        let (rank, size) = (world.rank(), world.size());
        match mode.as_str() {
            "one-message" if rank == 1 => return world.send(size - 1, 0, &[0_u8]),
            "one-message" if rank == size - 1 => return world.recv::<u8>(1, 0).map(drop),
            "one-message" => return Ok(()),
            _ => trade(&world)?,
        }
        let neighbors = world.split_type(SplitType::Shared, 0)?.size();
        let sum = world.allreduce(rank as u64, Sum)?;
        println!("rank={rank} name={} neighbors={neighbors} sum={sum}", world.processor_name());
        match mode.as_str() {
            "wait" => loop {
                std::thread::park();
            },
            "die" if rank == size - 1 => std::process::exit(3),
            "die" => loop {
                trade(&world)?;
            },
            _ => Ok(()),
        }
    })
}

fn trade(world: &Comm) -> rmpi::Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (mine, mut theirs) = (vec![rank as u64; 100_000], vec![u64::MAX; 100_000]);
    for step in 1..size {
        let (to, from) = ((rank + step) % size, (rank + size - step) % size);
        world.sendrecv(to, 0, &mine[..], from, 0, &mut theirs[..])?;
        assert!(theirs.iter().all(|&value| value == from as u64));
    }
    Ok(())
}
