//! One neighbor's part in an exchange.

use std::mem;
use std::panic::Location;
use std::sync::Arc;

use super::link::{Link, TAG};
use crate::data::{Element, ElementType, Region, RegionMut, Shape, bytes_of, invalid_elements};
use crate::{Comm, Request, Result, Status};

const CHECKED: &str = "the grid has the plan's length";

/// A rank to trade with, in however many directions it lies.
pub(super) struct Neighbor<T> {
    rank: usize,
    edges: Arc<Shape>,
    ghosts: Arc<Shape>,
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

/// `buffer`, or else a new one for `shape`.
fn take_buffer<T: Element>(buffer: &mut Vec<T>, shape: &Shape) -> Vec<T> {
    match buffer.is_empty() {
        true => bytemuck::zeroed_vec(shape.bytes() / size_of::<T>()),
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
        [edges, ghosts]: [Shape; 2],
        link: Option<Link>,
    ) -> Self {
        let buffer = |shape| take_buffer(&mut Vec::new(), shape);
        let route = match link {
            Some(link) => Route::Shared(link),
            None if rank == comm.rank() => Route::Own(buffer(&edges)),
            None => {
                let (edges, ghosts) = (buffer(&edges), buffer(&ghosts));
                Route::Messages(Messages { edges, ghosts, sending: None, receiving: None })
            }
        };
        Self { rank, edges: Arc::new(edges), ghosts: Arc::new(ghosts), route }
    }

    #[inline]
    pub(super) fn link(&self) -> Option<&Link> {
        if let Route::Shared(link) = &self.route { Some(link) } else { None }
    }

    /// The first step of an exchange, if the neighbor has a link. It has yet to be woken.
    #[track_caller]
    pub(super) fn post_to_link(&mut self, comm: &Comm, grid: &[T]) {
        if let Self { edges, route: Route::Shared(link), .. } = self {
            let _timed = link.record_send(&comm.context, Location::caller(), edges.bytes());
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
    pub(super) fn post_send(&mut self, comm: &Comm, grid: &[T]) -> Result<()> {
        match &mut self.route {
            Route::Shared(_) => {}
            Route::Own(buffer) => pack(grid, &self.edges, buffer),
            Route::Messages(Messages { edges, sending, .. }) => {
                let mut buffer = take_buffer(edges, &self.edges);
                pack(grid, &self.edges, &mut buffer);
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
    pub(super) fn fill_ghosts(&self, grid: &mut [T]) -> Result<()> {
        let mut ghosts = RegionMut::shaped(grid, &self.ghosts).expect(CHECKED);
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
