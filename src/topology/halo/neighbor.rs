//! One neighbor's part in an exchange.

use std::mem;
use std::panic::Location;
use std::sync::Arc;

use super::link::{BACK_TAG, Link, TAG};
use crate::collective::settle;
use crate::data::{Datatype, ElementType, Labelled, RegionMut, Shape};
use crate::{Comm, Error, Request, Result, Status};

const CHECKED: &str = "the grid has the plan's length";

/// What the slice that an exchange is given holds.
#[derive(Clone, Copy)]
pub(crate) enum Cells {
    Grid,
    /// Only the edges or the ghosts, neighbor after neighbor.
    Packed,
}

/// Which way the values go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Way {
    /// From the edges to the neighbors' ghosts.
    Out,
    Back,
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
pub(super) struct Neighbor {
    rank: usize,
    /// The edges and the ghosts: what each [`Way`] sends.
    pub(super) places: [Places; 2],
    route: Route,
}

enum Route {
    /// It is this very rank, whose edges wait here.
    Own(Vec<u8>),
    Shared(Link),
    Messages(Messages),
}

struct Messages {
    /// For the edges and the ghosts. One is empty while its request has it, and after that has failed.
    buffers: [Vec<u8>; 2],
    sending: Option<Request<Labelled>>,
    receiving: Option<Request<(Labelled, Status)>>,
}

impl Way {
    /// Which of the edges and the ghosts it sends, and which it receives.
    fn sides(self) -> [usize; 2] {
        [self as usize, 1 - self as usize]
    }

    fn tag(self) -> u32 {
        if self == Self::Out { TAG } else { BACK_TAG }
    }
}

impl Messages {
    fn take_buffer(&mut self, side: usize, places: &[Places; 2], element: ElementType) -> Labelled {
        let mut bytes = mem::take(&mut self.buffers[side]);
        bytes.resize(places[side].bytes(), 0);
        Labelled(bytes, element)
    }
}

impl Neighbor {
    pub(super) fn new(comm: &Comm, rank: usize, places: [Places; 2], link: Option<Link>) -> Self {
        let buffers = || places.each_ref().map(|places| vec![0; places.bytes()]);
        let route = match link {
            Some(link) => Route::Shared(link),
            None if rank == comm.rank() => Route::Own(vec![0; places[0].bytes()]),
            None => {
                Route::Messages(Messages { buffers: buffers(), sending: None, receiving: None })
            }
        };
        Self { rank, places, route }
    }

    #[inline]
    pub(super) fn link(&self) -> Option<&Link> {
        if let Route::Shared(link) = &self.route { Some(link) } else { None }
    }

    /// The first step of an exchange, if the neighbor has a link. It has yet to be woken.
    #[track_caller]
    pub(super) fn post_to_link<T: Datatype>(
        &mut self,
        comm: &Comm,
        grid: &[T],
        cells: Cells,
        way: Way,
    ) {
        if let Route::Shared(link) = &mut self.route {
            let shape = self.places[way as usize].among(cells);
            let _timed = link.record_send(&comm.context, Location::caller(), shape.bytes());
            link.slots
                .post(way == Way::Back, |slot| shape.gather(grid, &mut slot[..shape.bytes()]));
        }
    }

    #[track_caller]
    pub(super) fn post_receive(
        &mut self,
        comm: &Comm,
        element: ElementType,
        way: Way,
    ) -> Result<()> {
        if let Route::Messages(messages) = &mut self.route {
            let buffer = messages.take_buffer(way.sides()[1], &self.places, element);
            messages.receiving = Some(comm.irecv(self.rank, way.tag(), buffer)?);
        }
        Ok(())
    }

    #[track_caller]
    pub(super) fn post_send<T: Datatype>(
        &mut self,
        comm: &Comm,
        grid: &[T],
        cells: Cells,
        way: Way,
    ) -> Result<()> {
        let shape = self.places[way as usize].among(cells);
        match &mut self.route {
            Route::Shared(_) => {}
            Route::Own(buffer) => shape.gather(grid, buffer),
            Route::Messages(messages) => {
                let mut buffer =
                    messages.take_buffer(way as usize, &self.places, ElementType::of::<T>());
                shape.gather(grid, &mut buffer.0);
                messages.sending = Some(comm.isend(self.rank, way.tag(), buffer)?);
            }
        }
        Ok(())
    }

    #[track_caller]
    pub(super) fn wait_for_messages(&mut self, way: Way) -> Result<()> {
        let [sent, received] = way.sides();
        if let Route::Messages(messages) = &mut self.route {
            if let Some(receiving) = messages.receiving.take() {
                messages.buffers[received] = receiving.wait()?.0.0;
            }
            if let Some(sending) = messages.sending.take() {
                messages.buffers[sent] = sending.wait()?.0;
            }
        }
        Ok(())
    }

    pub(super) fn incoming_bytes(&self, way: Way) -> usize {
        self.places[way.sides()[1]].bytes()
    }

    /// What has come, once all has.
    #[inline]
    pub(super) fn arrived(&self, way: Way) -> Result<&[u8]> {
        match &self.route {
            Route::Own(buffer) => Ok(buffer),
            Route::Messages(messages) => Ok(&messages.buffers[way.sides()[1]]),
            Route::Shared(link) if link.slots.agrees() => {
                Ok(&link.slots.payload()[..self.incoming_bytes(way)])
            }
            Route::Shared(_) => Err(Error::Argument(format!(
                "of this rank and rank {}, one is exchanging ghosts and the other accumulating them",
                self.rank
            ))),
        }
    }

    /// The last step of an exchange.
    pub(super) fn fill_ghosts<T: Datatype>(&self, grid: &mut [T], cells: Cells) -> Result<()> {
        let mut ghosts = RegionMut::shaped(grid, self.places[1].among(cells)).expect(CHECKED);
        ghosts.unpack(0, self.arrived(Way::Out)?);
        // The neighbor's struct may be another of the same size.
        settle(&mut ghosts)
    }
}
