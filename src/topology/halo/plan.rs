//! A plan, and one exchange with it.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

use super::link;
use super::neighbor::{Cells, Neighbor, Places, Way};
use crate::data::{Datatype, ElementType, Joiner, Shape};
use crate::engine::Wait;
use crate::p2p::Site;
use crate::{Comm, Error, Result};

/// A plan for filling a grid's ghost cells from the ranks that own them. [`Cart::halo`](crate::Cart::halo) makes one.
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
    neighbors: Vec<Neighbor>,
    /// All the edges and all the ghosts, for a grid that is packed elsewhere.
    joined: OnceLock<[Arc<Shape>; 2]>,
    /// Of the exchange that has yet to be waited for.
    started: Option<(Site, Way)>,
    element: PhantomData<T>,
}

impl<T: Datatype> Halo<T> {
    /// A collective call. `shapes` has each neighbor's rank, with its edges and its ghosts.
    #[track_caller]
    pub(super) fn new(
        parent: &Comm,
        shapes: Vec<(usize, [Shape; 2])>,
        grid_shape: Vec<usize>,
    ) -> Result<Self> {
        let rooms = shapes.iter().map(|(rank, [out, back])| (*rank, out.bytes().max(back.bytes())));
        let comm = parent.dup()?;
        comm.context.serve(&parent.context);
        let links = link::connect(&comm, &Vec::from_iter(rooms), ElementType::of::<T>())?;
        let (mut edges_end, mut ghosts_end) = (0, 0);
        let neighbor = |((rank, [edges, ghosts]), link): ((_, [Shape; 2]), _)| {
            let places = [Places::new(edges, &mut edges_end), Places::new(ghosts, &mut ghosts_end)];
            Neighbor::new(&comm, rank, places, link)
        };
        let neighbors = shapes.into_iter().zip(links).map(neighbor).collect();
        let joined = OnceLock::new();
        Ok(Self { comm, grid_shape, neighbors, joined, started: None, element: PhantomData })
    }

    /// Starts an exchange. It copies the edges of `grid`, which is then free to change.
    ///
    /// If the last exchange was never finished, this waits for it first, and discards its ghosts.
    #[track_caller]
    pub fn start(&mut self, grid: &[T]) -> Result<Flight<'_, T>> {
        self.check_length(grid.len())?;
        self.start_from(grid, Cells::Grid)
    }

    /// Where the edges and the ghosts lie in a grid of `length` cells, as [`Cells::Packed`] has them.
    #[track_caller]
    pub(crate) fn shapes(&self, length: usize) -> Result<&[Arc<Shape>; 2]> {
        let join = |side: usize| {
            let mut joiner = Joiner::default();
            for neighbor in &self.neighbors {
                joiner.push(neighbor.places[side].among(Cells::Grid)).expect("they fit in memory");
            }
            Arc::new(joiner.finish())
        };
        self.check_length(length)?;
        Ok(self.joined.get_or_init(|| [0, 1].map(join)))
    }

    #[track_caller]
    #[inline]
    pub(crate) fn start_from(&mut self, grid: &[T], cells: Cells) -> Result<Flight<'_, T>> {
        self.post(grid, cells, Way::Out)?;
        Ok(Flight { halo: self })
    }

    #[track_caller]
    #[inline]
    pub(super) fn post(&mut self, grid: &[T], cells: Cells, way: Way) -> Result<()> {
        self.comm.context.count_call();
        if self.comm.context.runtime().has_faults() {
            self.comm.context.require_whole()?;
        }
        self.wait()?;
        self.started = Some((Location::caller(), way));
        let Self { comm, neighbors, .. } = self;
        for neighbor in &mut *neighbors {
            neighbor.post_to_link(comm, grid, cells, way);
        }
        let mut linked = neighbors.iter().filter_map(Neighbor::link).peekable();
        if let (Some(node), Some(_)) = (comm.context.rank_state().node(), linked.peek()) {
            node.wake(linked.map(|link| link.local_rank));
        }
        for neighbor in &mut *neighbors {
            neighbor.post_receive(comm, ElementType::of::<T>(), way)?;
        }
        for neighbor in neighbors {
            neighbor.post_send(comm, grid, cells, way)?;
        }
        Ok(())
    }

    /// Starts an exchange and finishes it at once.
    #[track_caller]
    pub fn exchange(&mut self, grid: &mut [T]) -> Result<()> {
        self.start(grid)?.finish(grid)
    }

    #[track_caller]
    pub(super) fn wait(&mut self) -> Result<()> {
        let Some((started_at, way)) = self.started else { return Ok(()) };
        let (context, site) = (&*self.comm.context, Location::caller());
        let links = self.neighbors.iter().filter_map(Neighbor::link);
        let mut missing = links.filter(|link| !link.slots.has_arrived());
        let all_missing = missing.clone();
        let mut awaited = missing.next();
        if awaited.is_some() {
            let need = |link: &link::Link| link.need(context, started_at);
            let describe = || Wait::all("wait", all_missing.clone().map(need)).at(site);
            // One flag at a time, so that the others' lines stay with their writers.
            context.runtime().enter().wait_for(describe, |engine| {
                awaited =
                    awaited.filter(|link| !link.slots.has_arrived()).or_else(|| missing.next());
                let is_hindered = || engine.hindrance_of_collectives(context.id()).is_some();
                (awaited.is_none() || is_hindered()).then_some(())
            })?;
            if awaited.is_some() {
                context.require_whole()?;
            }
        }
        for neighbor in &mut self.neighbors {
            neighbor.wait_for_messages(way)?;
        }
        for neighbor in &self.neighbors {
            if let Some(link) = neighbor.link() {
                link.record_arrival(context, started_at, neighbor.incoming_bytes(way));
            }
        }
        self.started = None;
        Ok(())
    }

    pub(super) fn neighbors(&self) -> &[Neighbor] {
        &self.neighbors
    }

    #[track_caller]
    pub(super) fn check_length(&self, length: usize) -> Result<()> {
        let (shape, cells) = (&self.grid_shape, self.grid_shape.iter().product::<usize>());
        if length == cells {
            return Ok(());
        }
        Err(Error::argument(format!(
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

impl<T: Datatype> Flight<'_, T> {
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
        let site = Location::caller();
        let fill =
            |neighbor: &Neighbor| neighbor.fill_ghosts(grid, cells).map_err(|it| it.at(site));
        self.halo.neighbors.iter().try_for_each(fill)
    }
}
