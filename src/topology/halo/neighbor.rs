//! One neighbor's part in an exchange.

use std::mem;
use std::panic::Location;
use std::sync::Arc;

use super::link::{Link, TAG};
use crate::data::{Element, ElementType, Region, RegionMut, Shape, bytes_of, invalid_elements};
use crate::{Comm, Request, Result, Status};

const CHECKED: &str = "the grid has the plan's length";

/// What the slice that an exchange is given holds.
#[derive(Clone, Copy)]
pub(crate) enum Cells {
    Grid,
    /// Only the edges or the ghosts, neighbor after neighbor.
    Packed,
}

/// Where some cells lie, in either kind of slice.
pub(super) struct Places([Arc<Shape>; 2]);

impl Places {
    /// They come at `packed_end` of the packed form, which this moves on.
    pub(super) fn new(in_grid: Shape, packed_end: &mut usize) -> Self {
        let packed = Shape::run(*packed_end as isize, in_grid.bytes()).expect(CHECKED);
        *packed_end += in_grid.bytes();
        Self([in_grid, packed].map(Arc::new))
    }

    pub(super) fn among(&self, cells: Cells) -> &Arc<Shape> {
        &self.0[cells as usize]
    }

    fn bytes(&self) -> usize {
        self.0[0].bytes()
    }
}

/// A rank to trade with, in however many directions it lies.
pub(super) struct Neighbor<T> {
    rank: usize,
    pub(super) edges: Places,
    pub(super) ghosts: Places,
    route: Route<T>,
}

enum Route<T> {
    /// It is this very rank, whose edges wait here.
    Own(Vec<T>),
    Shared(Link),
    Messages(Messages<T>),
}

/// A buffer is empty while its request has it, and after that has failed.
struct Messages<T> {
    edges: Vec<T>,
    ghosts: Vec<T>,
    sending: Option<Request<Vec<T>>>,
    receiving: Option<Request<(Vec<T>, Status)>>,
}

/// `buffer`, or else a new one for `places`.
fn take_buffer<T: Element>(buffer: &mut Vec<T>, places: &Places) -> Vec<T> {
    match buffer.is_empty() {
        true => bytemuck::zeroed_vec(places.bytes() / size_of::<T>()),
        false => mem::take(buffer),
    }
}

fn pack<T: Element>(grid: &[T], edges: &Arc<Shape>, buffer: &mut [T]) {
    RegionMut::of(buffer).copy_from(&Region::shaped(grid, edges).expect(CHECKED));
}

impl<T: Element> Neighbor<T> {
    pub(super) fn new(
        comm: &Comm,
        rank: usize,
        [edges, ghosts]: [Places; 2],
        link: Option<Link>,
    ) -> Self {
        let buffer = |places| take_buffer(&mut Vec::new(), places);
        let route = match link {
            Some(link) => Route::Shared(link),
            None if rank == comm.rank() => Route::Own(buffer(&edges)),
            None => {
                let (edges, ghosts) = (buffer(&edges), buffer(&ghosts));
                Route::Messages(Messages { edges, ghosts, sending: None, receiving: None })
            }
        };
        Self { rank, edges, ghosts, route }
    }

    #[inline]
    pub(super) fn link(&self) -> Option<&Link> {
        if let Route::Shared(link) = &self.route { Some(link) } else { None }
    }

    /// The first step of an exchange, if the neighbor has a link. It has yet to be woken.
    #[track_caller]
    pub(super) fn post_to_link(&mut self, comm: &Comm, grid: &[T], cells: Cells) {
        if let Self { edges, route: Route::Shared(link), .. } = self {
            let _timed = link.record_send(&comm.context, Location::caller(), edges.bytes());
            let edges = edges.among(cells);
            link.slots.post(|slot| edges.gather(bytes_of(grid), &mut slot[..edges.bytes()]));
        }
    }

    #[track_caller]
    pub(super) fn post_receive(&mut self, comm: &Comm) -> Result<()> {
        if let Route::Messages(Messages { ghosts, receiving, .. }) = &mut self.route {
            *receiving = Some(comm.irecv(self.rank, TAG, take_buffer(ghosts, &self.ghosts))?);
        }
        Ok(())
    }

    #[track_caller]
    pub(super) fn post_send(&mut self, comm: &Comm, grid: &[T], cells: Cells) -> Result<()> {
        match &mut self.route {
            Route::Shared(_) => {}
            Route::Own(buffer) => pack(grid, self.edges.among(cells), buffer),
            Route::Messages(Messages { edges, sending, .. }) => {
                let mut buffer = take_buffer(edges, &self.edges);
                pack(grid, self.edges.among(cells), &mut buffer);
                *sending = Some(comm.isend(self.rank, TAG, buffer)?);
            }
        }
        Ok(())
    }

    #[track_caller]
    pub(super) fn wait_for_messages(&mut self) -> Result<()> {
        if let Route::Messages(messages) = &mut self.route {
            if let Some(receiving) = messages.receiving.take() {
                messages.ghosts = receiving.wait()?.0;
            }
            if let Some(sending) = messages.sending.take() {
                messages.edges = sending.wait()?;
            }
        }
        Ok(())
    }

    pub(super) fn ghost_bytes(&self) -> usize {
        self.ghosts.bytes()
    }

    /// The last step of an exchange, once all has arrived.
    pub(super) fn fill_ghosts(&self, grid: &mut [T], cells: Cells) -> Result<()> {
        let mut ghosts = RegionMut::shaped(grid, self.ghosts.among(cells)).expect(CHECKED);
        match &self.route {
            Route::Own(buffer) | Route::Messages(Messages { ghosts: buffer, .. }) => {
                ghosts.copy_from(&Region::of(buffer))
            }
            Route::Shared(link) => {
                ghosts.unpack(0, &link.slots.payload()[..self.ghosts.bytes()]);
                // The neighbor's struct may be another of the same size.
                if !ghosts.repair(self.ghosts.bytes()) {
                    return Err(invalid_elements(ElementType::of::<T>()));
                }
            }
        }
        Ok(())
    }
}
