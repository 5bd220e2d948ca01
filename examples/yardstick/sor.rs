//! The application case: red-black SOR on a small grid in row strips.

use bytemuck::cast_slice;
use rmpi::Result;
use rmpi::op::Sum;

use super::bench::Bench;

pub const N: usize = 32;

type Grid = [[f64; N + 2]; N + 2];

pub struct Strip {
    grid: Grid,
    /// The whole grid, which thorough passes solve alone to check the strip.
    serial: Grid,
}

impl Strip {
    pub fn new() -> Self {
        Self { grid: [[0.0; N + 2]; N + 2], serial: [[0.0; N + 2]; N + 2] }
    }

    /// One sweep over `n` rows, with its residual.
    pub fn sweep(&mut self, bench: &Bench, n: usize) -> Result<()> {
        let Bench { rank, size, .. } = *bench;
        let first = rank * n / size;
        let rows = (rank + 1) * n / size - first;
        let (up, down) = (rank.checked_sub(1), Some(rank + 1).filter(|&next| next < size));
        let mut local = 0.0;
        for colour in 0..2 {
            let (above, rest) = self.grid.split_at_mut(1);
            let (mine, below) = rest.split_at_mut(rows);
            bench.world.scope(|scope| {
                scope.irecv(up, 3, &mut above[0])?;
                scope.irecv(down, 4, &mut below[0])?;
                scope.isend(up, 4, &mine[0])?;
                scope.isend(down, 3, &mine[rows - 1])?;
                Ok(())
            })?;
            local += relax(&mut self.grid, first, rows, colour);
        }
        let global = bench.world.allreduce(local, Sum)?;
        if bench.pass.thorough {
            for colour in 0..2 {
                relax(&mut self.serial, 0, n, colour);
            }
            let ours: &[u8] = cast_slice(&self.grid[1..][..rows]);
            let expected: &[u8] = cast_slice(&self.serial[first + 1..][..rows]);
            bench.require(global >= local && ours == expected, "sor_sweep");
        }
        Ok(())
    }
}

fn relax(grid: &mut Grid, first: usize, rows: usize, colour: usize) -> f64 {
    // With this known, and a fixed count of cells a row, no index below needs a check.
    assert!(rows <= N);
    let mut squares = 0.0;
    for i in 1..rows + 1 {
        grid[i][0] = (first + i) as f64;
        let start = 1 + (first + i + colour) % 2;
        for j in (0..N / 2).map(|cell| start + 2 * cell) {
            let around = grid[i - 1][j] + grid[i + 1][j] + grid[i][j - 1] + grid[i][j + 1];
            let step = 0.25 * around - grid[i][j];
            grid[i][j] += 1.5 * step;
            squares += step * step;
        }
    }
    squares
}
