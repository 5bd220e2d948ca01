//! The ranks of the tests in `tests/ofi`: each sends the next one message of the length given.

use std::process::ExitCode;

fn message(from: usize, bytes: usize) -> Vec<u8> {
    (0..bytes).map(|at| ((at + from) % 251) as u8).collect()
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        let bytes = std::env::args().nth(1).ok_or("no length")?.parse()?;
        let (rank, size, mut heard) = (world.rank(), world.size(), vec![0; bytes]);
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        world.sendrecv(next, 0, &message(rank, bytes), previous, 0, &mut heard)?;
        assert!(heard == message(previous, bytes));
        Ok(())
    })
}
