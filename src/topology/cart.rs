//! Cartesian topologies.

use std::ops::Deref;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::dims::dims_create;
use crate::context::Neighbors;
use crate::engine::ContextId;
use crate::p2p::round::{Kind, Round, Signature};
use crate::{Comm, Error, Result, collective};

/// A communicator whose ranks are the points of a grid with `D` axes, from [`Comm::cart`]. It
/// dereferences to that [`Comm`].
///
/// Ranks are in row-major order: the last coordinate changes fastest.
#[derive(Clone, Debug)]
pub struct Cart<const D: usize> {
    comm: Comm,
    dims: [usize; D],
    periodic: [bool; D],
}

impl Comm {
    /// Arranges all ranks in a grid, in a new communicator in which they keep their ranks. A length
    /// of 0 in `dims` is chosen by [`dims_create`]. A `periodic` axis wraps round.
    ///
    /// ```
    /// # rmpi::local(6, |world| {
    /// let cart = world.cart([0, 0], [false, true])?;
    /// assert_eq!(cart.dims(), [3, 2]);
    /// let [row, _] = cart.coordinates();
    ///
    /// // Each rank passes its row down. The top row hears from nobody.
    /// let (up, down) = cart.shift(0, 1)?;
    /// let mut above = [usize::MAX];
    /// cart.sendrecv(down, 0, &[row], up, 0, &mut above)?;
    /// assert_eq!(above, [row.wrapping_sub(1)]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn cart<const D: usize>(&self, dims: [usize; D], periodic: [bool; D]) -> Result<Cart<D>> {
        self.require_intra("cart")?;
        let dims = dims_create(self.size(), dims)?;
        let grid = Grid { dims: &dims, periodic: &periodic };
        let comm =
            collective::blocking(&self.context, Signature::plain(Kind::Cart), async |round| {
                grid.create(round).await
            })?;
        Ok(Cart { comm, dims, periodic })
    }
}

impl<const D: usize> Cart<D> {
    /// The number of ranks along each axis.
    pub fn dims(&self) -> [usize; D] {
        self.dims
    }

    /// Whether each axis wraps round.
    pub fn periodic(&self) -> [bool; D] {
        self.periodic
    }

    /// This rank's place in the grid.
    pub fn coordinates(&self) -> [usize; D] {
        std::array::from_fn(|axis| self.grid().coordinate(self.rank(), axis))
    }

    /// Any rank's place in the grid.
    pub fn coordinates_of(&self, rank: usize) -> Result<[usize; D]> {
        self.context.local().get(rank)?;
        Ok(std::array::from_fn(|axis| self.grid().coordinate(rank, axis)))
    }

    /// The rank at `coordinates`. Those beyond the grid wrap round on a periodic axis, and give
    /// `None`, the null peer, on any other.
    pub fn rank_of(&self, coordinates: [isize; D]) -> Option<usize> {
        (0..D).try_fold(0, |rank, axis| {
            Some(rank * self.dims[axis] + self.grid().wrap(axis, coordinates[axis] as i128)?)
        })
    }

    /// Whom to receive from and whom to send to, in that order, so that data moves `steps` along
    /// `axis`. Beyond an edge is `None`, the null peer.
    #[track_caller]
    pub fn shift(&self, axis: usize, steps: isize) -> Result<(Option<usize>, Option<usize>)> {
        Self::check_axis(axis)?;
        let step = |steps| self.grid().step(self.rank(), axis, steps);
        Ok((step(-(steps as i128)), step(steps as i128)))
    }

    /// Splits the grid into sub-grids that have only `axes`, in that order, and gives each rank its
    /// own. It is a collective call.
    ///
    /// ```
    /// # rmpi::local(6, |world| {
    /// let cart = world.cart([2, 3], [false; 2])?;
    /// let my_row = cart.sub([1])?;
    /// assert_eq!((my_row.size(), my_row.rank()), (3, cart.coordinates()[1]));
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn sub<const E: usize>(&self, axes: [usize; E]) -> Result<Cart<E>> {
        for (at, axis) in axes.iter().enumerate() {
            Self::check_axis(*axis)?;
            if axes[..at].contains(axis) {
                return Err(Error::argument(format!("axis {axis} is given twice in {axes:?}")));
            }
        }
        let here = self.coordinates();
        let index = |index, axis: usize| index * self.dims[axis] + here[axis];
        let color = (0..D).filter(|axis| !axes.contains(axis)).fold(0, index);
        let key = axes.into_iter().fold(0, index);
        let (dims, periodic) =
            (axes.map(|axis| self.dims[axis]), axes.map(|axis| self.periodic[axis]));
        self.split(color, key as i64)?.cart(dims, periodic)
    }

    /// The same grid with a message space of its own, as [`Comm::dup`] gives.
    #[track_caller]
    pub fn dup(&self) -> Result<Self> {
        Ok(Self { comm: self.comm.dup()?, ..*self })
    }

    fn grid(&self) -> Grid<'_> {
        Grid { dims: &self.dims, periodic: &self.periodic }
    }

    #[track_caller]
    fn check_axis(axis: usize) -> Result<()> {
        if axis < D {
            return Ok(());
        }
        Err(Error::argument(format!("axis {axis} is out of range: the grid has {D} axes")))
    }
}

impl<const D: usize> Deref for Cart<D> {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}

/// A grid's arithmetic, for any number of axes.
#[derive(Clone, Copy)]
pub(crate) struct Grid<'a> {
    pub(crate) dims: &'a [usize],
    pub(crate) periodic: &'a [bool],
}

impl Grid<'_> {
    fn stride(self, axis: usize) -> usize {
        self.dims[axis + 1..].iter().product()
    }

    pub(crate) fn coordinate(self, rank: usize, axis: usize) -> usize {
        rank / self.stride(axis) % self.dims[axis]
    }

    fn wrap(self, axis: usize, coordinate: i128) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.dims[axis] as i128);
        (self.periodic[axis] || wrapped == coordinate).then_some(wrapped as usize)
    }

    /// The rank that is `steps` from `rank` along `axis`.
    pub(crate) fn step(self, rank: usize, axis: usize, steps: i128) -> Option<usize> {
        let (from, stride) = (self.coordinate(rank, axis), self.stride(axis));
        Some(rank - from * stride + self.wrap(axis, from as i128 + steps)? * stride)
    }

    /// The grid has as many points as the communicator has ranks. Its shape travels with the ids, so
    /// that ranks which differ on it find out.
    pub(crate) async fn create(self, round: Round<'_>) -> Result<Comm> {
        let parent = round.context();
        let id = parent.rank_state().fresh_context_id();
        let mut mine = vec![id.bits()];
        let axes = self.dims.iter().zip(self.periodic);
        mine.extend(axes.map(|(&length, &periodic)| (length as u64) << 1 | u64::from(periodic)));
        let mut all = vec![0_u64; mine.len() * parent.size()];
        collective::allgather(round, Some(cast_slice(&mine)), cast_slice_mut(&mut all)).await?;
        let entries = all.chunks_exact(mine.len());
        if let Some((other, theirs)) =
            entries.clone().enumerate().find(|(_, theirs)| theirs[1..] != mine[1..])
        {
            let (ours, theirs) = (describe(&mine[1..]), describe(&theirs[1..]));
            return Err(Error::disagreement(parent.rank(), ours, other, theirs));
        }
        let local = parent.local().with_ids(entries.map(|entry| ContextId::from_bits(entry[0])));
        let along = |axis| [-1, 1].map(|steps| self.step(parent.rank(), axis, steps));
        let neighbors = Neighbors::of_grid((0..self.dims.len()).flat_map(along).collect());
        Ok(Comm::new(parent.gathered(id, local, None)?.with_neighbors(Some(Arc::new(neighbors)))))
    }
}

fn describe(axes: &[u64]) -> String {
    let (dims, periodic): (Vec<_>, Vec<_>) =
        axes.iter().map(|axis| (axis >> 1, axis & 1 == 1)).unzip();
    format!("cart ({dims:?}, periodic {periodic:?})")
}
