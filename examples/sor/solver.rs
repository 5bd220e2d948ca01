//! Red-black SOR. The square's top edge is held at 1 and its other edges at 0.
//!
//! Cells are coloured like a chessboard. A cell's neighbours all have the other colour, so the cells
//! of one colour can be updated in any order, on any rank, with the same result.

use std::f64::consts::PI;
use std::ops::Range;

use rmpi::op::Max;
use rmpi::{Cart, Comm, File, Halo, Layout, Partition, Place, Result};

pub struct Solver {
    pub cart: Cart<2>,
    pub size: usize,
    /// How the square's rows and columns are shared out.
    pub rows: Partition,
    pub columns: Partition,
    pub halo: Halo<f64>,
    pub block: Block,
}

impl Solver {
    pub fn new(world: &Comm, size: usize) -> Result<Self> {
        let cart = world.cart([0, 0], [false, false])?;
        let ([down, across], [row, column]) = (cart.dims(), cart.coordinates());
        let (rows, columns) = (Partition::even(0..size, down)?, Partition::even(0..size, across)?);
        let block = Block::new(size, rows.range(row), columns.range(column))?;
        let halo = cart.halo([block.height, block.width], 1)?;
        Ok(Self { cart, size, rows, columns, halo, block })
    }

    /// Updates every cell once, and returns the largest change on any rank.
    pub fn sweep(&mut self) -> Result<f64> {
        let Self { cart, halo, block, .. } = self;
        let (height, width) = (block.height, block.width);
        let mut largest = 0.0_f64;
        for colour in [0, 1] {
            // While the edges travel, update the cells that touch no ghost...
            let flight = halo.start(&block.cells)?;
            largest = largest.max(block.relax(colour, 2..height, 2..width));
            flight.finish(&mut block.cells)?;

            // ...and then the rim around them.
            for row in ends(height) {
                largest = largest.max(block.relax(colour, row..row + 1, 1..width + 1));
            }
            for column in ends(width) {
                largest = largest.max(block.relax(colour, 2..height, column..column + 1));
            }
        }
        cart.allreduce(largest, Max)
    }

    /// This rank's cells, without the ghosts.
    pub fn own_rows(&self) -> impl Iterator<Item = &[f64]> {
        let Block { cells, height, width, .. } = &self.block;
        cells.chunks_exact(width + 2).skip(1).take(*height).map(|row| &row[1..=*width])
    }

    /// The rows and columns of the square that are this rank's.
    pub fn own_ranges(&self) -> [Range<usize>; 2] {
        let [row, column] = self.cart.coordinates();
        [self.rows.range(row), self.columns.range(column)]
    }

    /// Writes the square, row by row, from byte `offset` on. Every rank calls it.
    pub fn write(&self, file: &File, offset: u64) -> Result<()> {
        let (place, interior) = self.layouts(offset)?;
        file.write_all(place, &interior.view(&self.block.cells)?)
    }

    /// Reads what any number of ranks wrote. Every rank calls it.
    pub fn read(&mut self, file: &File, offset: u64) -> Result<()> {
        let (place, interior) = self.layouts(offset)?;
        file.read_all(place, &mut interior.view_mut(&mut self.block.cells)?)
    }

    /// Where this rank's cells are in the file, and where among their ghosts.
    fn layouts(&self, offset: u64) -> Result<(Place, Layout<f64>)> {
        let Block { height, width, .. } = self.block;
        let place = Layout::<f64>::subarray([self.size; 2], self.own_ranges())?.at(offset);
        Ok((place, Layout::subarray([height + 2, width + 2], [1..height + 1, 1..width + 1])?))
    }
}

/// The first and the last of `1..=length`, once each.
fn ends(length: usize) -> impl Iterator<Item = usize> {
    [1, length].into_iter().take(length)
}

/// One rank's share of the square.
pub struct Block {
    /// Row by row, in a frame of ghosts: the rank's own rows and columns count from 1. At the
    /// square's edges the frame holds the boundary values.
    pub cells: Vec<f64>,
    pub height: usize,
    pub width: usize,
    /// The colour of the first cell.
    pub parity: usize,
    /// How far an update overshoots. This value converges fastest.
    pub omega: f64,
}

impl Block {
    fn new(size: usize, rows: Range<usize>, columns: Range<usize>) -> Result<Self> {
        let (height, width) = (rows.len(), columns.len());
        let mut cells = bytemuck::allocation::try_zeroed_vec((height + 2) * (width + 2))
            .map_err(|()| format!("no memory for {height} x {width} cells: lower --size"))?;
        if rows.start == 0 {
            cells[..width + 2].fill(1.0);
        }
        let omega = 2.0 / (1.0 + (PI / (size + 1) as f64).sin());
        Ok(Self { cells, height, width, parity: (rows.start + columns.start) % 2, omega })
    }

    /// Moves each cell of one colour past the mean of its neighbours, and returns the largest change.
    fn relax(&mut self, colour: usize, rows: Range<usize>, columns: Range<usize>) -> f64 {
        let (stride, omega, mut largest) = (self.width + 2, self.omega, 0.0);
        for row in rows {
            let first = columns.start + (self.parity + row + columns.start + colour) % 2;
            if first >= columns.end {
                continue;
            }
            let (above, rest) = self.cells[(row - 1) * stride..].split_at_mut(stride);
            let (here, below) = rest.split_at_mut(stride);
            // Each cell is paired with its right neighbour. Iterators need no bounds checks.
            let mut left = here[first - 1];
            let pairs = here[first..=columns.end].as_chunks_mut().0.iter_mut();
            let around = above[first..].as_chunks().0.iter().zip(below[first..].as_chunks().0);
            for ([cell, right], ([up, _], [down, _])) in pairs.zip(around) {
                let change = omega * (0.25 * (up + down + left + *right) - *cell);
                *cell += change;
                largest = if largest > change.abs() { largest } else { change.abs() };
                left = *right;
            }
        }
        largest
    }
}
