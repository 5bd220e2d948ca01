//! Random traffic that checks itself.

use rmpi::op::Sum;
use rmpi::{Comm, Result};

use crate::random::Random;

/// One exchange of less than 2^`bits` bytes, which all ranks draw alike. Returns whether it was intact.
pub fn round(world: &Comm, plan: &mut Random, bits: usize) -> Result<bool> {
    let (rank, size) = (world.rank(), world.size());
    let (bytes, salt, other) = (plan.scaled(bits), plan.word(), plan.below(size));
    let from_rank = |from: usize, bytes| Random(salt ^ from as u64).bytes(bytes);
    let (to, from) = ((rank + other) % size, (rank + size - other) % size);
    let mut mine = from_rank(rank, bytes);
    Ok(match plan.below(6) {
        0 | 1 => {
            world.sendrecv_in_place(to, 0, from, 0, &mut mine)?;
            mine == from_rank(from, bytes)
        }
        2 => {
            let sending = world.issend(to, 1, mine)?;
            let theirs = world.recv::<u8>(rmpi::Any, 1)?.0;
            sending.wait()?;
            // So that the wildcard cannot match a later round's message.
            world.barrier()?;
            theirs == from_rank(from, bytes)
        }
        3 => {
            world.broadcast(other, &mut mine[..])?;
            mine == from_rank(other, bytes)
        }
        4 => {
            let terms = Vec::from_iter((0..bytes / 8).map(|at| (at + rank) as u64));
            let mut sums = vec![0; terms.len()];
            world.allreduce_into(&terms[..], &mut sums[..], Sum)?;
            let expected = |at: usize| (at * size + size * (size - 1) / 2) as u64;
            sums.iter().enumerate().all(|(at, &sum)| sum == expected(at))
        }
        _ => {
            let block = bytes / size;
            let blocks = |name: &dyn Fn(usize) -> usize| {
                Vec::from_iter((0..size).map(|other| from_rank(name(other), block))).concat()
            };
            let mut theirs = vec![0; block * size];
            world.alltoall_into(&blocks(&|to| rank * size + to)[..], &mut theirs[..])?;
            theirs == blocks(&|from| from * size + rank)
        }
    })
}
