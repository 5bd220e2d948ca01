//! Halo exchange on a Cartesian grid of ranks.

use std::collections::BTreeMap;
use std::{fmt, mem};

use super::cart::Cart;
use crate::data::Element;
use crate::data::ghosts::{self, Axis, Patch};
use crate::op::Max;
use crate::{Comm, Error, Request, Result, Status};

/// A plan has a communicator to itself, and one message for each neighbor.
const TAG: u32 = 0;

/// A plan for filling a grid's ghost cells from the ranks that own them. [`Cart::halo`] makes one.
///
/// It holds indices and buffers, and borrows no grid, so it serves any grid of its shape. Its
/// messages meet neither the program's nor another plan's, and an exchange allocates nothing. All
/// ranks must start it equally often.
pub struct Halo<T> {
    comm: Comm,
    /// With the ghosts.
    grid_shape: Vec<usize>,
    neighbors: Vec<Neighbor<T>>,
}

/// A rank to trade with, in however many directions it lies. It may be this very rank.
struct Neighbor<T> {
    rank: usize,
    edges: Packed<T>,
    ghosts: Packed<T>,
    sending: Option<Request<Vec<T>>>,
    receiving: Option<Request<(Vec<T>, Status)>>,
}

/// Patches, and the buffer that holds them end to end.
struct Packed<T> {
    patches: Vec<Patch>,
    buffer: Vec<T>,
}

impl<T: Element> Packed<T> {
    fn new(patches: Vec<Patch>) -> Self {
        let mut packed = Self { patches, buffer: Vec::new() };
        packed.buffer = packed.take_buffer();
        packed
    }

    /// Allocates only if a failed request has kept the buffer.
    fn take_buffer(&mut self) -> Vec<T> {
        if self.buffer.is_empty() {
            return bytemuck::zeroed_vec(self.patches.iter().map(Patch::cells).sum());
        }
        mem::take(&mut self.buffer)
    }

    fn pack(&mut self, grid: &[T]) -> Vec<T> {
        let (mut buffer, mut done) = (self.take_buffer(), 0);
        for patch in &self.patches {
            patch.pack(grid, &mut buffer[done..]);
            done += patch.cells();
        }
        buffer
    }

    fn unpack(&self, grid: &mut [T]) {
        let mut done = 0;
        for patch in &self.patches {
            patch.unpack(&self.buffer[done..], grid);
            done += patch.cells();
        }
    }
}

impl<const D: usize> Cart<D> {
    /// Plans the exchange of ghost cells for a grid of 1 to 3 axes. It is a collective call.
    ///
    /// This rank owns a block of `shape` cells. Its grid is a row-major slice that has `width` more
    /// on each side, so `shape[axis] + 2 * width` along each axis. An exchange fills the ghosts that
    /// face the block's sides, and leaves the corners alone. It never writes ghosts beyond the ends
    /// of an axis that is not periodic: keep boundary values there.
    ///
    /// Ranks with the same coordinate on an axis must have the same length along it, as a
    /// [`Partition`](crate::Partition) of each axis gives. Blocks may be thinner than `width`, or
    /// empty: ghosts then come from the ranks beyond.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let ring = world.cart([0], [true])?;
    /// let mut halo = ring.halo::<usize>([2], 1)?;
    ///
    /// let first = 2 * ring.rank();
    /// let mut grid = [0, first, first + 1, 0];
    /// let flight = halo.start(&grid)?;
    /// // Update the cells that need no ghosts here, while the edges travel.
    /// flight.finish(&mut grid)?;
    /// assert_eq!(grid, [(first + 5) % 6, first, first + 1, (first + 2) % 6]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn halo<T: Element>(&self, shape: [usize; D], width: usize) -> Result<Halo<T>> {
        self.plan_halo(shape, width, false)
    }

    /// As [`halo`](Self::halo), for a stencil that reads diagonally: it fills the corners too, and
    /// in three dimensions the edges.
    #[track_caller]
    pub fn halo_with_corners<T: Element>(
        &self,
        shape: [usize; D],
        width: usize,
    ) -> Result<Halo<T>> {
        self.plan_halo(shape, width, true)
    }

    #[track_caller]
    fn plan_halo<T: Element>(
        &self,
        shape: [usize; D],
        width: usize,
        with_corners: bool,
    ) -> Result<Halo<T>> {
        const { assert!(matches!(D, 1..=3), "a halo needs a grid of 1 to 3 axes") };
        let lengths = self.agree_on_blocks(shape, width, with_corners)?;
        check_addressable::<T>(&lengths, width)?;
        let (coordinates, periodic, unused) = (self.coordinates(), self.periodic(), 3 - D);
        let axes = std::array::from_fn(|axis| match axis.checked_sub(unused) {
            Some(axis) => Axis {
                lengths: &lengths[axis],
                coordinate: coordinates[axis],
                is_periodic: periodic[axis],
                width,
            },
            None => Axis::UNUSED,
        });

        let mut patches = BTreeMap::<usize, (Vec<Patch>, Vec<Patch>)>::new();
        for trade in ghosts::trades(&axes, with_corners) {
            let place = std::array::from_fn(|axis| trade.coordinates[unused + axis] as isize);
            let rank = self.rank_of(place).expect("trades stay within the grid");
            let (edges, ghosts) = patches.entry(rank).or_default();
            edges.push(trade.sent);
            ghosts.push(trade.received);
        }
        let neighbor = |(rank, (edges, mut ghosts)): (_, (_, Vec<_>))| {
            // What the neighbor sends in one direction comes here from the opposite one.
            ghosts.reverse();
            let (edges, ghosts) = (Packed::new(edges), Packed::new(ghosts));
            Neighbor { rank, edges, ghosts, sending: None, receiving: None }
        };
        Ok(Halo {
            comm: Comm::dup(self)?,
            grid_shape: shape.map(|length| length + 2 * width).into(),
            neighbors: patches.into_iter().map(neighbor).collect(),
        })
    }

    /// The blocks' lengths along each axis, by coordinate. All ranks fail if any two disagree.
    #[track_caller]
    fn agree_on_blocks(
        &self,
        shape: [usize; D],
        width: usize,
        with_corners: bool,
    ) -> Result<Vec<Vec<usize>>> {
        // The greatest of a claim and of its complement give the claims' whole range.
        let claim = |value: usize| [value, !value];
        let mut claims = vec![claim(width), claim(with_corners.into())];
        for ((ranks, here), length) in self.dims().into_iter().zip(self.coordinates()).zip(shape) {
            claims.extend((0..ranks).map(|at| if at == here { claim(length) } else { [0, 0] }));
        }
        self.allreduce_in_place(claims.as_flattened_mut(), Max)?;

        let mut claims = claims.into_iter();
        let mut agreed = |what: fmt::Arguments<'_>| match claims.next().expect("it was claimed") {
            [most, least] if most == !least => Ok(most),
            [most, least] => Err(Error::Argument(format!(
                "ranks disagree on a halo's {what}: they give {} and {most}",
                !least
            ))),
        };
        agreed(format_args!("width"))?;
        agreed(format_args!("corners (0 without, 1 with)"))?;
        let lengths_along = |(axis, ranks)| {
            let length = |at| agreed(format_args!("length along axis {axis} at coordinate {at}"));
            (0..ranks).map(length).collect()
        };
        self.dims().into_iter().enumerate().map(lengths_along).collect()
    }
}

/// Judges the largest block, so that all ranks judge alike.
fn check_addressable<T>(lengths: &[Vec<usize>], width: usize) -> Result<()> {
    let largest = Vec::from_iter(lengths.iter().filter_map(|axis| axis.iter().copied().max()));
    let bytes = largest.iter().try_fold(size_of::<T>(), |bytes, length| {
        bytes.checked_mul(length.checked_add(width.checked_mul(2)?)?.max(1))
    });
    bytes.and_then(|bytes| isize::try_from(bytes).ok()).map(drop).ok_or_else(|| {
        Error::Argument(format!("a block of {largest:?} with a halo of {width} fits in no memory"))
    })
}

impl<T: Element> Halo<T> {
    /// Starts an exchange. It copies the edges of `grid`, which is then free to change.
    ///
    /// If the last exchange was never finished, this waits for it first, and discards its ghosts.
    #[track_caller]
    pub fn start(&mut self, grid: &[T]) -> Result<Flight<'_, T>> {
        self.check_length(grid)?;
        self.wait()?;
        for Neighbor { rank, ghosts, receiving, .. } in &mut self.neighbors {
            *receiving = Some(self.comm.irecv(*rank, TAG, ghosts.take_buffer())?);
        }
        for Neighbor { rank, edges, sending, .. } in &mut self.neighbors {
            *sending = Some(self.comm.isend(*rank, TAG, edges.pack(grid))?);
        }
        Ok(Flight { halo: self })
    }

    /// Starts an exchange and finishes it at once.
    #[track_caller]
    pub fn exchange(&mut self, grid: &mut [T]) -> Result<()> {
        self.start(grid)?.finish(grid)
    }

    #[track_caller]
    fn wait(&mut self) -> Result<()> {
        for neighbor in &mut self.neighbors {
            if let Some(receiving) = neighbor.receiving.take() {
                neighbor.ghosts.buffer = receiving.wait()?.0;
            }
            if let Some(sending) = neighbor.sending.take() {
                neighbor.edges.buffer = sending.wait()?;
            }
        }
        Ok(())
    }

    fn check_length(&self, grid: &[T]) -> Result<()> {
        let (shape, cells) = (&self.grid_shape, self.grid_shape.iter().product::<usize>());
        if grid.len() == cells {
            return Ok(());
        }
        Err(Error::Argument(format!(
            "the halo is for a grid of {cells} cells ({shape:?} with its ghosts), but this one has {}",
            grid.len()
        )))
    }
}

impl<T> fmt::Debug for Halo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Halo").field("grid_shape", &self.grid_shape).finish_non_exhaustive()
    }
}

/// A halo exchange that is under way, from [`Halo::start`].
///
/// The messages belong to the plan, so dropping or forgetting this only leaves the ghosts unfilled.
#[derive(Debug)]
#[must_use = "the ghosts are filled by `finish`"]
pub struct Flight<'a, T> {
    halo: &'a mut Halo<T>,
}

impl<T: Element> Flight<'_, T> {
    /// Waits for the neighbors' edges, and writes them to the ghosts of `grid`.
    #[track_caller]
    pub fn finish(self, grid: &mut [T]) -> Result<()> {
        self.halo.check_length(grid)?;
        self.halo.wait()?;
        self.halo.neighbors.iter().for_each(|neighbor| neighbor.ghosts.unpack(grid));
        Ok(())
    }
}
