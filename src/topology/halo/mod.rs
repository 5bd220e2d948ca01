//! Halo exchange on a Cartesian grid of ranks.

mod link;
mod neighbor;
mod slots;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

pub(crate) use self::neighbor::Cells;
use self::neighbor::{Neighbor, Places};
use super::cart::Cart;
use crate::data::ghosts::{self, Axis, Patch};
use crate::data::{Element, ElementType, Joiner, Shape};
use crate::engine::Wait;
use crate::op::Max;
use crate::p2p::Site;
use crate::{Comm, Error, Result};

/// A plan for filling a grid's ghost cells from the ranks that own them. [`Cart::halo`] makes one.
///
/// It holds indices and buffers, and borrows no grid, so it serves any grid of its shape. Its
/// messages meet neither the program's nor another plan's, and an exchange allocates nothing. All
/// ranks must start it equally often.
///
/// Neighbors on one node need no messages: each packs its edges straight into memory that the two
/// share. Setting that up takes some system calls, so keep a plan rather than make it again.
pub struct Halo<T> {
    comm: Comm,
    /// With the ghosts.
    grid_shape: Vec<usize>,
    neighbors: Vec<Neighbor<T>>,
    /// All the edges and all the ghosts, for a grid that is packed elsewhere.
    joined: OnceLock<[Arc<Shape>; 2]>,
    /// Where the exchange started that has yet to be waited for.
    started_at: Option<Site>,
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
        // What a neighbor sends in one direction comes here from the opposite one.
        let shapes = Vec::from_iter(patches.iter().map(|(&rank, (edges, ghosts))| {
            (rank, [ghosts::shape_of::<T>(edges), ghosts::shape_of::<T>(ghosts.iter().rev())])
        }));
        let rooms = shapes.iter().map(|(rank, [out, back])| (*rank, out.bytes().max(back.bytes())));
        let comm = Comm::dup(self)?;
        let links = link::connect(&comm, &Vec::from_iter(rooms), ElementType::of::<T>())?;
        let (mut edges_end, mut ghosts_end) = (0, 0);
        let neighbor = |((rank, [edges, ghosts]), link): ((_, [Shape; 2]), _)| {
            let places = [Places::new(edges, &mut edges_end), Places::new(ghosts, &mut ghosts_end)];
            Neighbor::new(&comm, rank, places, link)
        };
        Ok(Halo {
            neighbors: shapes.into_iter().zip(links).map(neighbor).collect(),
            comm,
            grid_shape: shape.map(|length| length + 2 * width).into(),
            joined: OnceLock::new(),
            started_at: None,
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
        self.check_length(grid.len())?;
        self.start_from(grid, Cells::Grid)
    }

    /// Where the edges and the ghosts lie in a grid of `length` cells, as [`Cells::Packed`] has them.
    pub(crate) fn shapes(&self, length: usize) -> Result<&[Arc<Shape>; 2]> {
        let join = |side: fn(&Neighbor<T>) -> &Places| {
            let mut joiner = Joiner::default();
            for neighbor in &self.neighbors {
                joiner.push(side(neighbor).among(Cells::Grid)).expect("they fit in memory");
            }
            Arc::new(joiner.finish())
        };
        self.check_length(length)?;
        Ok(self.joined.get_or_init(|| [join(|it| &it.edges), join(|it| &it.ghosts)]))
    }

    #[track_caller]
    #[inline]
    pub(crate) fn start_from(&mut self, grid: &[T], cells: Cells) -> Result<Flight<'_, T>> {
        self.wait()?;
        self.started_at = Some(Location::caller());
        let Self { comm, neighbors, .. } = self;
        for neighbor in &mut *neighbors {
            neighbor.post_to_link(comm, grid, cells);
        }
        let mut linked = neighbors.iter().filter_map(Neighbor::link).peekable();
        if let (Some(node), Some(_)) = (comm.context.rank_state().node(), linked.peek()) {
            node.wake(linked.map(|link| link.local_rank));
        }
        for neighbor in &mut *neighbors {
            neighbor.post_receive(comm)?;
        }
        for neighbor in neighbors {
            neighbor.post_send(comm, grid, cells)?;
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
        let Some(started_at) = self.started_at else { return Ok(()) };
        let (context, site) = (&*self.comm.context, Location::caller());
        let links = self.neighbors.iter().filter_map(Neighbor::link);
        let mut missing = links.filter(|link| !link.slots.has_arrived());
        let all_missing = missing.clone();
        let mut awaited = missing.next();
        if awaited.is_some() {
            let need = |link: &link::Link| link.need(context, started_at);
            let describe = || Wait::all("wait", all_missing.clone().map(need)).at(site);
            // One flag at a time, so that the others' lines stay with their writers.
            context.runtime().enter().wait_for(describe, |_| {
                awaited =
                    awaited.filter(|link| !link.slots.has_arrived()).or_else(|| missing.next());
                awaited.is_none().then_some(())
            })?;
        }
        for neighbor in &mut self.neighbors {
            neighbor.wait_for_messages()?;
        }
        for neighbor in &self.neighbors {
            if let Some(link) = neighbor.link() {
                link.record_arrival(context, started_at, neighbor.ghost_bytes());
            }
        }
        self.started_at = None;
        Ok(())
    }

    fn check_length(&self, length: usize) -> Result<()> {
        let (shape, cells) = (&self.grid_shape, self.grid_shape.iter().product::<usize>());
        if length == cells {
            return Ok(());
        }
        Err(Error::Argument(format!(
            "the halo is for a grid of {cells} cells ({shape:?} with its ghosts), but this one has {length}"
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
        self.halo.check_length(grid.len())?;
        self.finish_into(grid, Cells::Grid)
    }

    pub(crate) fn plan(&self) -> &Halo<T> {
        self.halo
    }

    #[track_caller]
    #[inline]
    pub(crate) fn finish_into(self, grid: &mut [T], cells: Cells) -> Result<()> {
        self.halo.wait()?;
        self.halo.neighbors.iter().try_for_each(|neighbor| neighbor.fill_ghosts(grid, cells))
    }
}
