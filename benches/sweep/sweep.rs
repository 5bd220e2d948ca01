//! The twin of `sweep.c`: times the cases on the command line, and checks their data.
//!
//!     rmpirun -n 2 sweep pingpong_8 bcast_1024 allreduce_4096 alltoall_65536
//!
//! The number is the bytes in the whole send buffer. Prints `case,microseconds` rows.

use std::process::ExitCode;
use std::time::{Duration, Instant};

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
const WINDOW: usize = 16;

type Work = fn(&mut Sweep, usize) -> Result<()>;

/// With the operations that one call holds.
const OPS: [(&str, Work, usize); 10] = [
    ("pingpong", Sweep::pingpong, 2),
    ("pipeline", Sweep::pipeline, 1),
    ("stream", |sweep, bytes| sweep.window(bytes, &[0]), WINDOW),
    ("duplex", |sweep, bytes| sweep.window(bytes, &[0, 1]), WINDOW),
    ("bcast", |sweep, bytes| sweep.bcast(bytes, sweep.pass.number % sweep.world.size()), 1),
    ("allreduce", |sweep, bytes| sweep.reduce(bytes, true), 1),
    ("alltoall", Sweep::alltoall, 1),
    ("rootbcast", |sweep, bytes| sweep.after_barrier()?.bcast(bytes, 0), 1),
    ("rootreduce", |sweep, bytes| sweep.after_barrier()?.reduce(bytes, false), 1),
    ("rootgather", |sweep, bytes| sweep.after_barrier()?.gather(bytes), 1),
];

fn main() -> ExitCode {
    rmpi::run(|world| {
        let names = Vec::from_iter(std::env::args().skip(1));
        let cases = names.iter().map(|name| parse(name)).collect::<Result<Vec<_>>>()?;
        let room = cases.iter().map(|case| case.1).fold(PAGE, usize::max).next_power_of_two();
        let (a, b, pass) = (touched(room), touched(room), Pass { number: 0, thorough: false });
        let mut sweep =
            Sweep { world: world.clone(), a, b, pass, spent: 0.0, untimed: Duration::ZERO };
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
    let case = name.split_once('_').and_then(|(op, bytes)| {
        let &(_, work, operations) = OPS.iter().find(|known| known.0 == op)?;
        Some((work, bytes.parse().ok().filter(|&bytes| bytes > 0)?, operations as f64))
    });
    let known = || OPS.map(|op| op.0).join(", ");
    case.ok_or_else(|| format!("{name:?} is not OP_BYTES, where OP is one of {}", known()).into())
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
    /// In the barriers within the present batch.
    untimed: Duration,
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

    fn pipeline(&mut self, bytes: usize) -> Result<()> {
        let (pass, a, b) = (self.pass, &mut self.a[..bytes], &mut self.b[..bytes]);
        match self.world.rank() {
            0 => {
                pass.fill(a, pass.number);
                self.world.send(1, 0, &*a)
            }
            1 => self.world.recv_into(0, 0, &mut *b).and_then(|_| pass.check(b, pass.number)),
            _ => Ok(()),
        }
    }

    /// [`WINDOW`] nonblocking sends of one buffer from each of `senders`, which all arrive in another.
    fn window(&mut self, bytes: usize, senders: &[usize]) -> Result<()> {
        let (pass, world, rank) = (self.pass, &self.world, self.world.rank());
        let (a, b, other) = (&mut self.a[..bytes], &mut self.b[..bytes], rank ^ 1);
        let count = |from| if senders.contains(&from) { WINDOW } else { 0 };
        if count(rank) > 0 {
            pass.fill(a, pass.number + rank);
        }
        let a = &*a;
        world.scope(|scope| {
            (0..count(rank)).try_for_each(|_| scope.isend(other, 0, a).map(drop))?;
            (0..count(other)).try_for_each(|_| {
                world.recv_into(other, 0, &mut *b)?;
                pass.check(b, pass.number + other)
            })
        })
    }

    /// Keeps a call with a fixed root from running ahead of the next.
    fn after_barrier(&mut self) -> Result<&mut Self> {
        let start = Instant::now();
        self.world.barrier()?;
        self.untimed += start.elapsed();
        Ok(self)
    }

    /// Here the size is that of the root's receive buffer.
    fn gather(&mut self, bytes: usize) -> Result<()> {
        let (pass, rank, size) = (self.pass, self.world.rank(), self.world.size());
        let (block, gathered) = (bytes / size, if rank == 0 { size } else { 0 });
        pass.fill(&mut self.a[..block], pass.number + rank);
        self.world.gather_into(0, &self.a[..block], &mut self.b[..gathered * block])?;
        (0..gathered)
            .try_for_each(|from| pass.check(&self.b[from * block..][..block], pass.number + from))
    }

    fn bcast(&mut self, bytes: usize, root: usize) -> Result<()> {
        let (pass, buffer) = (self.pass, &mut self.a[..bytes]);
        if self.world.rank() == root {
            pass.fill(buffer, pass.number);
        }
        self.world.broadcast(root, buffer)?;
        pass.check(buffer, pass.number)
    }

    /// Sums doubles, or single bytes where the size is no whole number of doubles.
    fn reduce(&mut self, bytes: usize, is_for_all: bool) -> Result<()> {
        let (pass, rank, size) = (self.pass, self.world.rank(), self.world.size());
        let (a, b) = (&mut self.a[..bytes], &mut self.b[..bytes]);
        let summed = if is_for_all || rank == 0 { bytes } else { 0 };
        if !bytes.is_multiple_of(8) {
            let term = |at: usize| (pass.number + at) % 4;
            pass.probes(bytes).for_each(|at| a[at] = term(at) as u8);
            match is_for_all {
                true => self.world.allreduce_into(&*a, &mut *b, Sum)?,
                false => self.world.reduce_into(0, &*a, &mut *b, Sum)?,
            }
            return require(pass.probes(summed).all(|at| b[at] == (term(at) * size) as u8));
        }
        let (x, y): (&mut [f64], &mut [f64]) = (cast_slice_mut(a), cast_slice_mut(b));
        pass.probes(x.len()).for_each(|at| x[at] = (pass.number + at + rank) as f64);
        match is_for_all {
            true => self.world.allreduce_into(&*x, &mut *y, Sum)?,
            false => self.world.reduce_into(0, &*x, &mut *y, Sum)?,
        }
        let sum = |at: usize| (pass.number + at) * size + size * (size - 1) / 2;
        require(pass.probes(summed / 8).all(|at| y[at] == sum(at) as f64))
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
        let (end, start) = (Instant::now(), start + std::mem::take(&mut self.untimed));
        let (mine, mut slowest) = ([start, entered].map(|at| (end - at).as_secs_f64()), [0.0; 2]);
        self.world.allreduce_into(&mine[..], &mut slowest[..], Max)?;
        self.spent += slowest[1];
        Ok(slowest[0])
    }
}
