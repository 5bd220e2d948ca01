//! The buffers, checks and clock that all cases share.

use std::hint::black_box;
use std::ops::Range;
use std::time::Instant;

use rmpi::op::Max;
use rmpi::{Comm, Result};

const BATCHES: usize = 7;
const BATCH_SECONDS: f64 = 0.02;
const ALIGNMENT: usize = 4096;

pub struct Bench {
    pub world: Comm,
    pub rank: usize,
    pub size: usize,
    pub pass: Pass,
    pub a: &'static mut [u8],
    pub b: &'static mut [u8],
    pub x: &'static mut [f64],
    pub y: &'static mut [f64],
}

impl Bench {
    pub fn new(world: Comm) -> Self {
        let (rank, size) = (world.rank(), world.size());
        let pass = Pass { number: 0, thorough: false };
        Self { world, rank, size, pass, a: &mut [], b: &mut [], x: &mut [], y: &mut [] }
    }

    /// Makes `b` hold `b_bytes`, and each other buffer `bytes`.
    pub fn allocate(&mut self, bytes: usize, b_bytes: usize) {
        self.a = touched(bytes);
        self.x = bytemuck::cast_slice_mut(touched(bytes));
        self.y = bytemuck::cast_slice_mut(touched(bytes));
        self.b = touched(b_bytes);
    }

    #[inline]
    pub fn require(&self, holds: bool, what: &str) {
        if !holds {
            self.fail(what);
        }
    }

    #[cold]
    fn fail(&self, what: &str) -> ! {
        eprintln!("yardstick: wrong result in {what} on rank {}", self.rank);
        self.world.abort(3)
    }

    /// Prints the time of one call of `work`, divided by the `operations` that the call holds.
    pub fn measure(
        &mut self,
        name: &str,
        mut work: impl FnMut(&mut Self, usize) -> Result<()>,
        bytes: usize,
        operations: usize,
    ) -> Result<()> {
        self.pass.thorough = true;
        self.batch(&mut work, bytes, 2)?;
        self.pass.thorough = false;
        let mut repeats = 1;
        while self.batch(&mut work, bytes, repeats)? < BATCH_SECONDS {
            repeats *= 2;
        }
        let mut seconds = [0.0; BATCHES];
        for batch in &mut seconds {
            *batch = self.batch(&mut work, bytes, repeats)?;
        }
        seconds.sort_by(f64::total_cmp);
        if self.rank == 0 {
            let microseconds = seconds[BATCHES / 2] / (repeats * operations) as f64 * 1e6;
            println!("{name}_{bytes},{microseconds:.4}");
        }
        Ok(())
    }

    /// The seconds that the slowest rank takes.
    fn batch(
        &mut self,
        work: &mut dyn FnMut(&mut Self, usize) -> Result<()>,
        bytes: usize,
        repeats: usize,
    ) -> Result<f64> {
        self.world.barrier()?;
        let start = Instant::now();
        for _ in 0..repeats {
            work(self, bytes)?;
            self.pass.number += 1;
        }
        self.world.allreduce(start.elapsed().as_secs_f64(), Max)
    }
}

/// One call of a case. A timed pass writes and checks a buffer's last element; a thorough pass,
/// every element.
#[derive(Clone, Copy)]
pub struct Pass {
    pub number: usize,
    pub thorough: bool,
}

impl Pass {
    #[inline]
    pub fn checked(self, count: usize) -> Range<usize> {
        if self.thorough { 0..count } else { count - 1..count }
    }

    #[inline]
    pub fn fill(self, buffer: &mut [u8], seed: usize) {
        for at in self.checked(buffer.len()) {
            buffer[at] = pattern(at, seed);
        }
    }

    #[inline]
    pub fn finds(self, buffer: &[u8], seed: usize) -> bool {
        self.checked(buffer.len()).all(|at| buffer[at] == pattern(at, seed))
    }
}

#[inline]
fn pattern(at: usize, seed: usize) -> u8 {
    (at + at / 251 + seed) as u8
}

/// Aligned zeros, with every page mapped.
fn touched(bytes: usize) -> &'static mut [u8] {
    let memory = vec![0; bytes + ALIGNMENT].leak();
    let start = memory.as_ptr().align_offset(ALIGNMENT);
    // Hidden from the compiler, which would skip writing zeros over zeros.
    let memory = black_box(&mut memory[start..start + bytes]);
    memory.fill(0);
    memory
}
