//! A window of elements, and the ways to open an epoch on it.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::atomic::AtomicUsize;

use bytemuck::Pod;

use super::borrow::{FrozenParts, LockedPart};
use super::create::{Plan, Storage};
use super::layout::Flavor;
use super::raw::RawWindow;
use super::raw_epoch::{AccessEpoch, ExposureEpoch};
use super::{Epoch, Frozen, OwnPart};
use crate::data::ElementType;
use crate::data::op::atomic::find_kernel;
use crate::engine::Exclusion;
use crate::sys::cpu::PAGE_BYTES;
use crate::{Comm, Element, Error, Result, Source};

/// An element is updated atomically, so it has to fit a frame.
const ELEMENT_BYTES_MAX: usize = 1 << 20;

/// Memory that the ranks of a communicator read and write without its owner taking part. Each
/// rank has a *part* of it, which is a slice of `T`.
///
/// Accesses copy, and are methods of an [`Epoch`]. References exist only into a rank's
/// [own part](Self::own_part), under its lock, and into a [frozen](Self::freeze) window. Any thread
/// may use a window. Dropping it waits for nobody: the part is served until all ranks have.
///
/// ```
/// use rmpi::op::Sum;
///
/// rmpi::local(4, |world| {
///     let counter = world.window::<u64>(usize::from(world.rank() == 0))?;
///     let ticket = counter.lock_shared(0)?.fetch_and_op(0, 0, 1, Sum)?;
///     assert_eq!(world.allreduce(ticket, Sum)?, 0 + 1 + 2 + 3);
///     Ok(())
/// })?;
/// # Ok::<(), rmpi::Error>(())
/// ```
pub struct Window<T> {
    pub(super) raw: RawWindow,
    pub(super) flavor: Flavor,
    /// Where the next attached vector will start.
    pub(super) attached_end: AtomicUsize,
    element: PhantomData<T>,
}

/// A length that overflows becomes the greatest that does not, which no memory holds either.
fn bytes_for<T>(len: usize) -> usize {
    len.min(usize::MAX / size_of::<T>().max(1)) * size_of::<T>()
}

/// # Windows
///
/// Making one is a collective call, in which each rank chooses the length of its own part.
impl Comm {
    /// A window in which this rank has `len` zeroed elements: `MPI_Win_allocate`. Ranks of one node
    /// access each other's parts in place.
    #[track_caller]
    pub fn window<T: Pod + Element>(&self, len: usize) -> Result<Window<T>> {
        Window::new(self, Storage::Allocated(bytes_for::<T>(len)))
    }

    /// A [`window`](Self::window) whose parts follow each other in one memory, and which can be
    /// [frozen](Window::freeze): `MPI_Win_allocate_shared`. All ranks must be on one node, as those
    /// from [`split_type`](Self::split_type) are.
    #[track_caller]
    pub fn shared_window<T: Pod + Element>(&self, len: usize) -> Result<Window<T>> {
        Window::new(self, Storage::Shared(bytes_for::<T>(len)))
    }
}

impl<T: Pod + Element> Window<T> {
    #[track_caller]
    pub(super) fn new(comm: &Comm, storage: Storage) -> Result<Self> {
        const {
            assert!(size_of::<T>() > 0 && size_of::<T>() <= ELEMENT_BYTES_MAX);
            assert!(align_of::<T>() <= PAGE_BYTES);
        }
        let (flavor, _) = storage.flavor_and_bytes();
        let alignment = if flavor == Flavor::Shared { 1 } else { align_of::<T>().max(2) };
        let plan = Plan {
            storage,
            unit: size_of::<T>(),
            alignment,
            element: Some(ElementType::of::<T>()),
            kernels: find_kernel,
        };
        let raw = RawWindow::new(comm, plan)?;
        Ok(Self { raw, flavor, attached_end: AtomicUsize::new(0), element: PhantomData })
    }

    /// The number of elements in `rank`'s part. A dynamic window has no such number.
    pub fn part_len(&self, rank: usize) -> Result<usize> {
        self.require_whole_parts()?;
        Ok(self.raw.member(rank)?.bytes / size_of::<T>())
    }

    /// Waits until no other epoch has `target`'s part, and opens one that keeps all others out.
    /// The target need make no call.
    #[track_caller]
    #[inline]
    pub fn lock(&self, target: usize) -> Result<Epoch<'_, T>> {
        AccessEpoch::lock(&self.raw, target, Exclusion::Exclusive, Location::caller())
            .map(Epoch::new)
    }

    /// Opens an epoch that shares `target`'s part with others of its kind. With [`Any`](crate::Any)
    /// it may access every rank, and takes each lock at the first access: `MPI_Win_lock_all`.
    #[track_caller]
    #[inline]
    pub fn lock_shared(&self, target: impl Into<Source>) -> Result<Epoch<'_, T>> {
        AccessEpoch::lock_shared(&self.raw, target.into(), Location::caller()).map(Epoch::new)
    }

    /// This rank's part as a slice, under its exclusive lock: other ranks' accesses wait until the
    /// guard is dropped. A dynamic window has no such slice.
    #[track_caller]
    pub fn own_part(&self) -> Result<OwnPart<'_, T>> {
        self.require_whole_parts()?;
        Ok(OwnPart(LockedPart::new(&self.raw, Location::caller())?, PhantomData))
    }

    /// A collective epoch, in which every rank may access every part. When it returns, the accesses
    /// of all ranks are done: it is a pair of `MPI_Win_fence`.
    ///
    /// If `body` returns the error of an access, the epoch still ends on all ranks. Any other error
    /// leaves at once, as from a collective call that this rank never made.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let mut window = world.window::<usize>(1)?;
    /// let next = (world.rank() + 1) % 3;
    /// window.fence(|epoch| epoch.put(next, 0, &[world.rank()]))?;
    /// assert_eq!(window.own_part()?[0], (world.rank() + 2) % 3);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn fence<R>(&mut self, body: impl FnOnce(&Epoch<'_, T>) -> Result<R>) -> Result<R> {
        let (_exposure, access) = AccessEpoch::begin_fence(&self.raw)?;
        let epoch = Epoch::new(access);
        let outcome = body(&epoch);
        epoch.inner.end_fence(outcome.as_ref().err()).and(outcome)
    }

    /// Opens this rank's part to `origins`, runs `body`, and waits until each of them has ended
    /// the epoch that it [started](Self::start): `MPI_Win_post` and `MPI_Win_wait`.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let window = world.window::<usize>(1)?;
    /// let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
    /// window.post(&[previous], || {
    ///     let epoch = window.start(&[next])?;
    ///     epoch.put(next, 0, &[world.rank()])?;
    ///     epoch.end()
    /// })?;
    /// assert_eq!(window.own_part()?[0], previous);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn post<R>(&self, origins: &[usize], body: impl FnOnce() -> Result<R>) -> Result<R> {
        let exposure = ExposureEpoch::post(&self.raw, origins, Location::caller())?;
        let value = body()?;
        exposure.wait().map(|()| value)
    }

    /// Waits until each of `targets` has [posted](Self::post) to this rank, and opens an epoch on
    /// them, whose end is `MPI_Win_complete`.
    #[track_caller]
    pub fn start(&self, targets: &[usize]) -> Result<Epoch<'_, T>> {
        AccessEpoch::start(&self.raw, targets, Location::caller()).map(Epoch::new)
    }

    /// Ends all writing to a [shared window](Comm::shared_window), and gives every rank all its
    /// parts as one slice. It is a collective call.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let node = world.split_type(rmpi::SplitType::Shared, 0)?;
    /// let window = node.shared_window::<usize>(2)?;
    /// window.own_part()?.fill(node.rank());
    /// assert_eq!(*window.freeze()?, [0, 0, 1, 1, 2, 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn freeze(self) -> Result<Frozen<T>> {
        if self.flavor != Flavor::Shared {
            return Err(Error::Argument("only a window from shared_window can be frozen".into()));
        }
        Ok(Frozen(FrozenParts::new(self.raw)?, PhantomData))
    }

    fn require_whole_parts(&self) -> Result<()> {
        if self.raw.is_dynamic {
            return Err(Error::Argument(
                "a dynamic window's parts are separate vectors: use an epoch, or detach".into(),
            ));
        }
        Ok(())
    }
}

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comm = &self.raw.comm;
        let mut fields = f.debug_struct("Window");
        fields.field("rank", &comm.rank()).field("size", &comm.size()).finish_non_exhaustive()
    }
}
