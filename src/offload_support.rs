//! What `crates/offload` needs beyond the public API.
//!
//! Nothing here is for other programs. It changes without notice, in any release.

use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

pub use rmpi_launch::profile::now_ns;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::collective::Bracket;
pub use crate::data::op::reducer::{Elementwise, Reducer};
use crate::data::op::{Op, operator_name};
use crate::data::{ElementType, object};
pub use crate::data::{
    FOREIGN_PIECE_BYTES, Landing, Lasting, OnHeap, Readable, Region, RegionMut, Row, Shape,
    Transfer, Writable,
};
use crate::engine::{Observer, name_call};
use crate::p2p::round::{Kind, Round, Signature};
use crate::topology::Cells;
use crate::{Comm, Element, Error, Flight, Halo, Layout, Result, collective};

/// What a message of `T` announces.
pub fn element_code<T: Element>() -> u32 {
    ElementType::of::<T>().code()
}

/// What errors call the type with this [`element_code`], such as `f64`. It is `bytes` for `u8`.
pub fn name_of_element(code: u32) -> String {
    ElementType::from_code(code).to_string()
}

/// What errors call the operator, such as `Sum` or `a closure`.
pub fn name_of_operator<T, O: Op<T>>(_: &O) -> &'static str {
    operator_name(O::CODE)
}

/// An object as a message holds it.
pub fn encode<T: Serialize + ?Sized>(object: &T) -> Result<Vec<u8>> {
    object::encode(object, None)
}

/// The way back, for bytes that rank `from` sent.
#[track_caller]
pub fn decode<T: DeserializeOwned>(bytes: &[u8], from: usize) -> Result<T> {
    Ok(object::decode(bytes, from, std::panic::Location::caller())?.0)
}

/// Where `layout` lies in `length` elements, unless it cannot be used so.
pub fn shape_of<T: Element>(
    layout: &Layout<T>,
    length: usize,
    is_written: bool,
) -> Result<Arc<Shape>> {
    if is_written { layout.shape_to_write(length) } else { layout.shape_to_read(length) }
}

/// The rank in its job's world, by which errors name it.
pub fn world_rank(comm: &Comm) -> usize {
    comm.context.rank_state().job().rank
}

/// Fails unless `comm` addresses another process by `rank`.
pub fn check_other_rank(comm: &Comm, rank: usize) -> Result<()> {
    comm.context.addressed().get(rank)?;
    if rank == comm.rank() && !comm.context.is_inter() {
        return Err(Error::Argument(format!("rank {rank} cannot be its own target")));
    }
    Ok(())
}

/// Runs `work` on a thread that takes none of the program's signals.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    Ok(crate::sys::thread::spawn_deaf(name, work).map(drop)?)
}

/// The cores on which this thread may run, ascending.
pub fn allowed_cores() -> Vec<usize> {
    crate::sys::affinity::allowed_cores()
}

/// Where a plan's edges lie in a grid of `length` cells, in their packed order.
pub fn edges_of<T: Element>(halo: &Halo<T>, length: usize) -> Result<Arc<Shape>> {
    Ok(halo.shapes(length)?[0].clone())
}

/// The same for the ghosts.
pub fn ghosts_of<T: Element>(flight: &Flight<'_, T>, length: usize) -> Result<Arc<Shape>> {
    Ok(flight.plan().shapes(length)?[1].clone())
}

/// [`Halo::start`], from the packed form of [`edges_of`].
#[track_caller]
pub fn start_halo<'a, T: Element>(halo: &'a mut Halo<T>, edges: &[T]) -> Result<Flight<'a, T>> {
    halo.start_from(edges, Cells::Packed)
}

/// [`Flight::finish`], into the packed form of [`ghosts_of`].
#[track_caller]
pub fn finish_halo<T: Element>(flight: Flight<'_, T>, ghosts: &mut [T]) -> Result<()> {
    flight.finish_into(ghosts, Cells::Packed)
}

/// The messages of one collective call.
pub struct Steps<'c>(Round<'c>);

impl<'c> Steps<'c> {
    /// Makes all these sends and receives, and waits for them.
    pub fn exchange(
        &self,
        sends: Vec<(usize, Region<'c>)>,
        receives: Vec<(usize, RegionMut<'c>)>,
    ) -> Result<()> {
        self.0.exchange_regions(sends, receives)
    }
}

/// Runs `steps` as one collective call on elements of `T`.
#[track_caller]
pub fn collective<T: Element>(
    comm: &Comm,
    steps: impl FnOnce(&Steps<'_>) -> Result<()>,
) -> Result<()> {
    comm.require_intra("a collective on devices")?;
    let element = ElementType::of::<T>();
    let signature = Signature { element, ..Signature::plain(Kind::OnDevices) };
    collective::blocking(&comm.context, signature, async |round| steps(&Steps(round)))
}

/// The ranks of this node, and those with this rank's place on each node. Reducing among the first and
/// then among the second gives the bits of an allreduce. `None` if the nodes differ in size.
pub fn reduction_levels(comm: &Comm) -> Option<[Vec<usize>; 2]> {
    let map = comm.context.nodes();
    let (near, nodes) =
        (map.members(map.my_node()), (0..map.count()).map(|node| map.members(node)));
    let far =
        nodes.map(|ranks| (ranks.len() == near.len()).then(|| ranks[map.local_rank()] as usize));
    Some([near.iter().map(|&rank| rank as usize).collect(), far.collect::<Option<_>>()?])
}

/// The steps of a reduction among so many `members`, as [left, right]. Each leaves its result on the
/// left, so that member 0 ends with the whole.
pub fn reduction_order(members: usize) -> Vec<[u32; 2]> {
    let mut order = Vec::new();
    Bracket::fold(members, |left, right| order.push([left as u32, right as u32]));
    order
}

/// The rank's timeline under `--trace`.
pub struct Timeline(Arc<dyn Observer>);

impl Timeline {
    /// `None` unless one is kept.
    pub fn of(comm: &Comm) -> Option<Self> {
        comm.context.runtime().shared_recorder().filter(|it| it.keeps_events()).map(Self)
    }

    /// Puts a slice on a device's `track`. Its `times` are those of [`now_ns`].
    pub fn add(
        &self,
        track: &str,
        (name, site): (&'static str, Option<&'static Location<'static>>),
        fields: String,
        times: Range<u64>,
    ) {
        self.0.add_slice(track, name_call(name, site), fields, times);
    }
}
