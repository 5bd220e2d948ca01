//! The twin of `sweep.c`: times the cases on the command line, and checks their data.
//!
//!     rmpirun -n 2 sweep pingpong_8 bcast_1024 allreduce_4096 alltoall_65536
//!
//! The number is the bytes in the whole send buffer. Prints `case,microseconds` rows.

use std::process::ExitCode;
use std::time::Instant;

use bytemuck::cast_slice_mut;
use rmpi::op::{Max, Sum};
use rmpi::{Comm, Result};

const BATCHES_MIN: usize = 2;
const BATCHES_MAX: usize = 5;
const BATCH_SECONDS: f64 = 0.001;
/// After this long, a case settles for the fewest batches.
const CASE_SECONDS: f64 = 0.02;
const PROBES: usize = 1 << 16;
const PAGE: usize = 4096;

type Work = fn(&mut Sweep, usize) -> Result<()>;

fn main() -> ExitCode {
    rmpi::run(|world| {
        let names = Vec::from_iter(std::env::args().skip(1));
        let cases = names.iter().map(|name| parse(name)).collect::<Result<Vec<_>>>()?;
        let room = cases.iter().map(|case| case.1).fold(PAGE, usize::max).next_power_of_two();
        let (a, b, pass) = (touched(room), touched(room), Pass { number: 0, thorough: false });
        let mut sweep = Sweep { world: world.clone(), a, b, pass, spent: 0.0 };
        for (name, (work, bytes, hops)) in names.iter().zip(cases) {
            let seconds = sweep.measure(work, bytes)? / hops;
            if world.rank() == 0 {
                println!("{name},{:.4}", seconds * 1e6);
            }
        }
        Ok(())
    })
}

/// A case's work, its bytes, and how many operations one call holds.
fn parse(name: &str) -> Result<(Work, usize, f64)> {
    let parts = name.split_once('_').map(|(op, bytes)| (op, bytes.parse()));
    match parts {
        Some(("pingpong", Ok(bytes @ 1..))) => Ok((Sweep::pingpong, bytes, 2.0)),
        Some(("bcast", Ok(bytes @ 1..))) => Ok((Sweep::bcast, bytes, 1.0)),
        Some(("allreduce", Ok(bytes @ 1..))) => Ok((Sweep::allreduce, bytes, 1.0)),
        Some(("alltoall", Ok(bytes @ 1..))) => Ok((Sweep::alltoall, bytes, 1.0)),
        _ => Err(format!("{name:?} is not pingpong_, bcast_, allreduce_ or alltoall_BYTES").into()),
    }
}

/// Page-aligned, with every page mapped.
fn touched(bytes: usize) -> &'static mut [u8] {
    let memory = vec![1; bytes + PAGE].leak();
    let start = memory.as_ptr().align_offset(PAGE);
    &mut memory[start..][..bytes]
}

#[derive(Clone, Copy)]
struct Pass {
    number: usize,
    thorough: bool,
}

impl Pass {
    /// The elements to write and check: the last when timed, else all or an even spread.
    fn probes(self, count: usize) -> impl Iterator<Item = usize> {
        let step = if self.thorough { (count / PROBES) | 1 } else { count };
        std::iter::successors(count.checked_sub(1), move |at| at.checked_sub(step))
    }

    fn fill(self, buffer: &mut [u8], seed: usize) {
        self.probes(buffer.len()).for_each(|at| buffer[at] = pattern(at, seed));
    }

    fn check(self, buffer: &[u8], seed: usize) -> Result<()> {
        require(self.probes(buffer.len()).all(|at| buffer[at] == pattern(at, seed)))
    }
}

fn pattern(at: usize, seed: usize) -> u8 {
    (at + at / 251 + seed) as u8
}

fn require(intact: bool) -> Result<()> {
    if intact { Ok(()) } else { Err("sweep: wrong data arrived".into()) }
}

struct Sweep {
    world: Comm,
    a: &'static mut [u8],
    b: &'static mut [u8],
    pass: Pass,
    /// Seconds in the present case, barriers included.
    spent: f64,
}

impl Sweep {
    fn pingpong(&mut self, bytes: usize) -> Result<()> {
        let (rank, buffer) = (self.world.rank(), &mut self.a[..bytes]);
        for hop in (0..2).filter(|_| rank < 2) {
            let seed = 2 * self.pass.number + hop;
            if rank == hop {
                self.pass.fill(buffer, seed);
                self.world.send(1 - rank, 0, &*buffer)?;
            } else {
                self.world.recv_into(1 - rank, 0, &mut *buffer)?;
                self.pass.check(buffer, seed)?;
            }
        }
        Ok(())
    }

    /// The root rotates, so one broadcast cannot run ahead of the next.
    fn bcast(&mut self, bytes: usize) -> Result<()> {
        let (pass, buffer) = (self.pass, &mut self.a[..bytes]);
        let root = pass.number % self.world.size();
        if self.world.rank() == root {
            pass.fill(buffer, pass.number);
        }
        self.world.broadcast(root, buffer)?;
        pass.check(buffer, pass.number)
    }

    /// Sums doubles, or single bytes where the size is no whole number of doubles.
    fn allreduce(&mut self, bytes: usize) -> Result<()> {
        let (pass, rank, size) = (self.pass, self.world.rank(), self.world.size());
        let (a, b) = (&mut self.a[..bytes], &mut self.b[..bytes]);
        if !bytes.is_multiple_of(8) {
            let term = |at: usize| (pass.number + at) % 4;
            pass.probes(bytes).for_each(|at| a[at] = term(at) as u8);
            self.world.allreduce_into(&*a, &mut *b, Sum)?;
            return require(pass.probes(bytes).all(|at| b[at] == (term(at) * size) as u8));
        }
        let (x, y): (&mut [f64], &mut [f64]) = (cast_slice_mut(a), cast_slice_mut(b));
        pass.probes(x.len()).for_each(|at| x[at] = (pass.number + at + rank) as f64);
        self.world.allreduce_into(&*x, &mut *y, Sum)?;
        let sum = |at: usize| (pass.number + at) * size + size * (size - 1) / 2;
        require(pass.probes(y.len()).all(|at| y[at] == sum(at) as f64))
    }

    fn alltoall(&mut self, bytes: usize) -> Result<()> {
        let (pass, rank, size) = (self.pass, self.world.rank(), self.world.size());
        let block = bytes / size;
        for to in 0..size {
            pass.fill(&mut self.a[to * block..][..block], pass.number + rank * size + to);
        }
        self.world.alltoall_into(&self.a[..size * block], &mut self.b[..size * block])?;
        (0..size).try_for_each(|from| {
            pass.check(&self.b[from * block..][..block], pass.number + from * size + rank)
        })
    }

    /// The median seconds of one call. A batch too short to count doubles the next.
    fn measure(&mut self, work: Work, bytes: usize) -> Result<f64> {
        self.pass.thorough = true;
        self.batch(work, bytes, 1)?;
        (self.pass.thorough, self.spent) = (false, 0.0);
        let (mut repeats, mut seconds) = (1, Vec::new());
        while seconds.len() < if self.spent < CASE_SECONDS { BATCHES_MAX } else { BATCHES_MIN } {
            let taken = self.batch(work, bytes, repeats)?;
            if taken < BATCH_SECONDS / 2.0 && self.spent < CASE_SECONDS {
                repeats *= 2;
            } else {
                seconds.push(taken / repeats as f64);
            }
        }
        seconds.sort_by(f64::total_cmp);
        Ok(seconds[(seconds.len() - 1) / 2])
    }

    /// The seconds that the slowest rank takes.
    fn batch(&mut self, work: Work, bytes: usize, repeats: usize) -> Result<f64> {
        let entered = Instant::now();
        self.world.barrier()?;
        let start = Instant::now();
        for _ in 0..repeats {
            work(self, bytes)?;
            self.pass.number += 1;
        }
        let end = Instant::now();
        let (mine, mut slowest) = ([start, entered].map(|at| (end - at).as_secs_f64()), [0.0; 2]);
        self.world.allreduce_into(&mine[..], &mut slowest[..], Max)?;
        self.spent += slowest[1];
        Ok(slowest[0])
    }
}
