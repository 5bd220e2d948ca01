//! Halo plans on resident grids. One kernel packs the edges for all neighbors, and one copy brings
//! them to the host, where the plan takes over. The ghosts come back likewise.

use rmpi::offload_support::{edges_of, finish_halo, ghosts_of, start_halo};
use rmpi::{Flight, Halo, Result};

use crate::meter::Label;
use crate::queue::Turn;
use crate::walk::Selection;
use crate::{Plain, Slice};

impl<T: Plain> Slice<T> {
    /// [`Halo::exchange`] on this grid. Later kernels see its ghosts.
    #[track_caller]
    pub fn exchange(&mut self, halo: &mut Halo<T>) -> Result<()> {
        let flight = self.start_exchange(halo)?;
        self.finish_exchange(flight)
    }

    /// [`Halo::start`] on this grid, once its kernels are done. Those that are launched next run while
    /// the edges travel.
    #[track_caller]
    pub fn start_exchange<'h>(&self, halo: &'h mut Halo<T>) -> Result<Flight<'h, T>> {
        let edges = Selection::shaped(&self.device, &self.span, 0, &edges_of(halo, self.len())?)?;
        if edges.bytes == 0 {
            return start_halo(halo, &[]);
        }
        let (label, mut stage) = (Label::here("halo"), self.device.stage_in_turn(edges.bytes)?);
        let room = edges.pack(label)?;
        self.device.wait(&stage.download(edges.packed(&room), Turn::Following, label)?)?;
        start_halo(halo, bytemuck::cast_slice(stage.bytes()?))
    }

    /// [`Flight::finish`] on this grid. It does not wait for the target.
    #[track_caller]
    pub fn finish_exchange(&mut self, flight: Flight<'_, T>) -> Result<()> {
        let ghosts =
            Selection::shaped(&self.device, &self.span, 0, &ghosts_of(&flight, self.len())?)?;
        if ghosts.bytes == 0 {
            return finish_halo(flight, &mut []);
        }
        let (label, mut stage) = (Label::here("halo"), self.device.stage_in_turn(ghosts.bytes)?);
        finish_halo(flight, bytemuck::cast_slice_mut(stage.bytes()?))?;
        let room = ghosts.room()?;
        stage.upload(ghosts.packed(&room), label)?;
        room.map(|packed| ghosts.unpack(&packed, label)).transpose()?;
        self.device.progress();
        Ok(())
    }
}
