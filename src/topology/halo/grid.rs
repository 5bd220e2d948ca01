//! Plans for a block of a Cartesian grid.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;

use super::plan::Halo;
use crate::data::Datatype;
use crate::data::ghosts::{self, Axis, Patch};
use crate::op::Max;
use crate::topology::cart::Cart;
use crate::{Error, Result};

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
    pub fn halo<T: Datatype>(&self, shape: [usize; D], width: usize) -> Result<Halo<T>> {
        self.plan_halo(shape, width, false)
    }

    /// As [`halo`](Self::halo), for a stencil that reads diagonally: it fills the corners too, and
    /// in three dimensions the edges.
    #[track_caller]
    pub fn halo_with_corners<T: Datatype>(
        &self,
        shape: [usize; D],
        width: usize,
    ) -> Result<Halo<T>> {
        self.plan_halo(shape, width, true)
    }

    #[track_caller]
    fn plan_halo<T: Datatype>(
        &self,
        shape: [usize; D],
        width: usize,
        with_corners: bool,
    ) -> Result<Halo<T>> {
        const { assert!(matches!(D, 1..=3), "a halo needs a grid of 1 to 3 axes") };
        let site = Location::caller();
        let lengths =
            self.agree_on_blocks(shape, width, with_corners).map_err(|error| error.at(site))?;
        check_addressable::<T>(&lengths, width).map_err(|error| error.at(site))?;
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
        // What a neighbor sends in one direction comes here from the opposite one.
        let shapes = Vec::from_iter(patches.iter().map(|(&rank, (edges, ghosts))| {
            (rank, [ghosts::shape_of::<T>(edges), ghosts::shape_of::<T>(ghosts.iter().rev())])
        }));
        Halo::new(self, shapes, shape.map(|length| length + 2 * width).into())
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
