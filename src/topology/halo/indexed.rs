//! Plans for irregular meshes and sparse matrices, whose ghosts are given by index.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Deref, DerefMut, Range};
use std::panic::Location;
use std::slice;

use super::neighbor::{Cells, Way};
use super::plan::Halo;
use crate::data::{Datatype, Partition, layout, packed_bytes, reader};
use crate::op::{Max, Op};
use crate::{Comm, Error, Result};

/// A plan for the entries of a distributed vector that this rank needs and others own: its *ghosts*.
/// [`Comm::ghosts`] makes one.
///
/// It works on a *local vector*: this rank's own entries, then its ghosts in ascending order. It
/// dereferences to the [`Halo`] that fills those, with [`exchange`](Halo::exchange), or with
/// [`start`](Halo::start) for computing meanwhile. [`accumulate`](Self::accumulate) goes the other way.
pub struct Ghosts<T> {
    halo: Halo<T>,
    owned: Range<usize>,
    /// Their global indices, ascending.
    ghosts: Vec<usize>,
    /// For each neighbor, the local indices of the entries that are its ghosts.
    shared: Vec<Vec<usize>>,
}

impl Comm {
    /// Plans the exchange of a vector that `partition` divides, for a rank that reads the global
    /// indices `needed`. They may repeat, come in any order, and include the rank's own. It is a
    /// collective call, and fails on all ranks if it does on one.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let partition = rmpi::Partition::even(0..6, world.size())?;
    /// let mut ghosts = world.ghosts::<usize>(&partition, [0, 5])?;
    ///
    /// let mut x = vec![0; ghosts.local_len()];
    /// ghosts.owned().zip(&mut x).for_each(|(global, x)| *x = 10 * global);
    /// ghosts.exchange(&mut x)?;
    /// assert_eq!(x[ghosts.local_index(5).unwrap()], 50);
    ///
    /// let mut readers = vec![1; ghosts.local_len()];
    /// ghosts.accumulate(&mut readers, rmpi::op::Sum)?;
    /// assert_eq!(readers[..2], [[3, 1], [1, 1], [1, 3]][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn ghosts<T: Datatype>(
        &self,
        partition: &Partition,
        needed: impl IntoIterator<Item: Borrow<usize>>,
    ) -> Result<Ghosts<T>> {
        self.require_intra("ghosts")?;
        let owned = partition.ranges().get(self.rank()).cloned().unwrap_or_default();
        let needed = needed.into_iter().map(|index| *index.borrow());
        let mut ghosts = Vec::from_iter(needed.filter(|index| !owned.contains(index)));
        ghosts.sort_unstable();
        ghosts.dedup();
        self.agree_on_indices(partition, &ghosts)?;

        let owner = |index: usize| partition.locate(index).expect("all are within it").0;
        let by_owner = ghosts.chunk_by(|&one, &other| owner(one) == owner(other));
        let requests = Vec::from_iter(by_owner.map(|indices| (owner(indices[0]), indices)));
        let (mut trades, mut end) =
            (BTreeMap::<usize, (Vec<usize>, Range<usize>)>::new(), owned.len());
        for &(rank, indices) in &requests {
            trades.entry(rank).or_default().1 = end..end + indices.len();
            end += indices.len();
        }
        for (rank, mut indices) in self.alltoall_sparse(requests)? {
            if !indices.iter().all(|index| owned.contains(index)) {
                let complaint =
                    format!("rank {rank} asked for indices that this rank does not own");
                return Err(Error::InvalidData(complaint).at(Location::caller()));
            }
            indices.iter_mut().for_each(|index| *index -= owned.start);
            trades.entry(rank).or_default().0 = indices;
        }

        let (mut shapes, mut shared) = (Vec::new(), Vec::new());
        for (rank, (indices, place)) in trades {
            let edges = Vec::from_iter(indices.iter().map(|&index| index..index + 1));
            let edges = layout::shape_of(T::FORM, &edges, &[])?;
            shapes.push((rank, [edges, layout::shape_of(T::FORM, slice::from_ref(&place), &[])?]));
            shared.push(indices);
        }
        Ok(Ghosts { halo: Halo::new(self, shapes, vec![end])?, owned, ghosts, shared })
    }

    /// Fails on all ranks unless they have one partition, which suits them and holds their `ghosts`.
    #[track_caller]
    fn agree_on_indices(&self, partition: &Partition, ghosts: &[usize]) -> Result<()> {
        let (ranges, mut hasher) = (partition.ranges(), DefaultHasher::new());
        ranges.hash(&mut hasher);
        let stray = ghosts.iter().find(|&&index| partition.locate(index).is_none());
        // The greatest of a claim and of its complement give the claims' whole range.
        let digest = hasher.finish();
        let [most, least, has_stray] =
            self.allreduce([digest, !digest, stray.is_some().into()], Max)?;
        if most != !least {
            return Err(Error::argument("the ranks give different partitions"));
        }
        if ranges.len() != self.size() {
            let (blocks, ranks) = (ranges.len(), self.size());
            return Err(Error::argument(format!(
                "the partition has {blocks} blocks for {ranks} ranks"
            )));
        }
        if has_stray == 0 {
            return Ok(());
        }
        let strays = self.allgatherv(stray.map_or(&[][..], slice::from_ref))?;
        let (rank, index) =
            (strays.iter().take_while(|it| it.is_empty()).count(), strays.values().first());
        let (index, whole) = (index.unwrap_or(&0), ranges[0].start..ranges[ranges.len() - 1].end);
        Err(Error::argument(format!(
            "rank {rank} needs index {index}, but the partition is of {whole:?}"
        )))
    }
}

impl<T: Datatype> Ghosts<T> {
    /// The global indices of this rank's own entries, with which a local vector begins.
    pub fn owned(&self) -> Range<usize> {
        self.owned.clone()
    }

    /// Those of the ghosts that follow them.
    pub fn ghost_indices(&self) -> &[usize] {
        &self.ghosts
    }

    /// The length of a local vector.
    pub fn local_len(&self) -> usize {
        self.owned.len() + self.ghosts.len()
    }

    /// Where a local vector has a global index, if it does. It searches, so translate indices once.
    pub fn local_index(&self, global: usize) -> Option<usize> {
        if self.owned.contains(&global) {
            return Some(global - self.owned.start);
        }
        Some(self.owned.len() + self.ghosts.binary_search(&global).ok()?)
    }

    /// Combines each ghost of `values` into the entry that it stands for, on that entry's owner, and
    /// leaves the ghosts as they are. An owner takes its neighbors in rank order, so every run gives
    /// the same bits.
    #[track_caller]
    pub fn accumulate(&mut self, values: &mut [T], op: impl Op<T>) -> Result<()> {
        self.start_accumulate(values)?.finish(values, op)
    }

    /// Starts that. It copies the ghosts of `values`, which are then free to change.
    #[track_caller]
    pub fn start_accumulate(&mut self, values: &[T]) -> Result<Accumulation<'_, T>> {
        self.halo.check_length(values.len())?;
        self.halo.post(values, Cells::Grid, Way::Back)?;
        Ok(Accumulation { plan: self })
    }
}

impl<T> Deref for Ghosts<T> {
    type Target = Halo<T>;

    fn deref(&self) -> &Halo<T> {
        &self.halo
    }
}

impl<T> DerefMut for Ghosts<T> {
    fn deref_mut(&mut self) -> &mut Halo<T> {
        &mut self.halo
    }
}

impl<T> fmt::Debug for Ghosts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("Ghosts");
        plan.field("owned", &self.owned).field("ghosts", &self.ghosts.len()).finish_non_exhaustive()
    }
}

/// Ghosts on their way to their owners, from [`Ghosts::start_accumulate`]. Dropping or forgetting this
/// only leaves out what the neighbors have sent.
#[derive(Debug)]
#[must_use = "the neighbors' ghosts are added by `finish`"]
pub struct Accumulation<'a, T> {
    plan: &'a mut Ghosts<T>,
}

impl<T: Datatype> Accumulation<'_, T> {
    /// Waits for the neighbors' ghosts, and combines them into this rank's own entries of `values`.
    #[track_caller]
    pub fn finish(self, values: &mut [T], op: impl Op<T>) -> Result<()> {
        let (Ghosts { halo, shared, .. }, read, site) =
            (self.plan, reader::<T>(), Location::caller());
        halo.check_length(values.len())?;
        halo.wait()?;
        for (neighbor, indices) in halo.neighbors().iter().zip(&*shared) {
            let terms = neighbor.arrived(Way::Back).map_err(|error| error.at(site))?;
            for (&index, term) in indices.iter().zip(terms.chunks_exact(packed_bytes::<T>())) {
                values[index] = op.apply(values[index], read(term));
            }
        }
        Ok(())
    }
}
