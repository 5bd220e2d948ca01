//! The cases in which every rank takes part.

use rmpi::Result;
use rmpi::op::Sum;

use super::bench::Bench;
use super::sor;

pub fn barrier(bench: &mut Bench, _bytes: usize) -> Result<()> {
    bench.world.barrier()
}

/// The root rotates, so one broadcast cannot run ahead of the next.
pub fn bcast(bench: &mut Bench, bytes: usize) -> Result<()> {
    let (pass, buffer) = (bench.pass, &mut bench.a[..bytes]);
    let root = pass.number % bench.size;
    if bench.rank == root {
        pass.fill(buffer, pass.number);
    }
    bench.world.broadcast(root, buffer)?;
    let intact = pass.finds(buffer, pass.number);
    bench.require(intact, "bcast");
    Ok(())
}

pub fn allreduce(bench: &mut Bench, bytes: usize) -> Result<()> {
    let Bench { pass, rank, size, .. } = *bench;
    let n = bytes / 8;
    for i in pass.checked(n) {
        bench.x[i] = (pass.number + i + rank) as f64;
    }
    bench.world.allreduce_into(&bench.x[..n], &mut bench.y[..n], Sum)?;
    for i in pass.checked(n) {
        let sum = (pass.number + i) * size + size * (size - 1) / 2;
        bench.require(bench.y[i] == sum as f64, "allreduce");
    }
    Ok(())
}

pub fn allgather(bench: &mut Bench, bytes: usize) -> Result<()> {
    let Bench { pass, rank, size, .. } = *bench;
    pass.fill(&mut bench.a[..bytes], pass.number + rank);
    bench.world.allgather_into(&bench.a[..bytes], &mut bench.b[..size * bytes])?;
    for from in 0..size {
        let block = &bench.b[from * bytes..][..bytes];
        bench.require(pass.finds(block, pass.number + from), "allgather");
    }
    Ok(())
}

pub fn alltoall(bench: &mut Bench, bytes: usize) -> Result<()> {
    let Bench { pass, rank, size, .. } = *bench;
    for to in 0..size {
        pass.fill(&mut bench.a[to * bytes..][..bytes], pass.number + rank * size + to);
    }
    bench.world.alltoall_into(&bench.a[..size * bytes], &mut bench.b[..size * bytes])?;
    for from in 0..size {
        let block = &bench.b[from * bytes..][..bytes];
        bench.require(pass.finds(block, pass.number + from * size + rank), "alltoall");
    }
    Ok(())
}

pub fn split(bench: &mut Bench, _bytes: usize) -> Result<()> {
    let Bench { rank, size, .. } = *bench;
    let half = bench.world.split(rank % 2, -(rank as i64))?;
    bench.require(half.size() == (size + 1 - rank % 2) / 2, "split");
    Ok(())
}

/// The least that makes every pair of ranks meet, so that lazy wiring is paid for too.
pub fn first_contact(bench: &Bench) -> Result<()> {
    let size = bench.size;
    let (mine, mut theirs) = ([bench.rank as i32; sor::N], [0; sor::N]);
    bench.world.alltoall_into(&mine[..size], &mut theirs[..size])?;
    let total = bench.world.allreduce(theirs[size - 1], Sum)?;
    bench.require(total as usize == size * (size - 1), "first_contact");
    Ok(())
}
