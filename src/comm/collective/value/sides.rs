//! What a collective takes for its input and its output.

use std::ops::Range;

use crate::collective::{Places, Sink, Source};
use crate::data::{Buffer, BufferOf, Lasting};
use crate::engine::recycle::List;

/// A buffer with a range of its elements for each rank: MPI's counts and displacements. An output's
/// ranges must not overlap.
///
/// ```
/// use rmpi::call::{Allgather, Ranges};
///
/// # rmpi::local(3, |world| {
/// let rows = rmpi::Partition::even(0..5, world.size())?;
/// let mut all = [0; 5];
/// all[rows.range(world.rank())].fill(world.rank());
/// world.call(Allgather::in_place(Ranges(&mut all, rows.ranges())))?;
/// assert_eq!(all, [0, 0, 1, 1, 2]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Ranges<B, R>(pub B, pub R);

/// A buffer for each rank, each with its own length and layout: with an alltoall, `MPI_Alltoallw`.
///
/// It dereferences to a slice of them. For blocks of different types, give it `&dyn Buffer`s; their
/// types are then not checked.
///
/// ```
/// use rmpi::call::{Alltoall, Blocks};
///
/// # rmpi::local(2, |world| {
/// let (out, mut low, mut high) = ([world.rank(); 2], 9, 9);
/// world.call(Alltoall::new(Blocks::new(&out), Blocks::new([&mut low, &mut high])))?;
/// assert_eq!((low, high), (0_usize, 1));
/// # Ok(()) }).unwrap();
/// ```
pub struct Blocks<B>(List<B>);

impl<B: Buffer> Blocks<B> {
    /// In rank order.
    pub fn new(blocks: impl IntoIterator<Item = B>) -> Self {
        Self(blocks.into_iter().collect())
    }
}

impl<B> std::ops::Deref for Blocks<B> {
    type Target = [B];

    fn deref(&self) -> &[B] {
        &self.0
    }
}

impl<B> std::ops::DerefMut for Blocks<B> {
    fn deref_mut(&mut self) -> &mut [B] {
        &mut self.0
    }
}

impl<B: std::fmt::Debug> std::fmt::Debug for Blocks<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Blocks").field(&&**self).finish()
    }
}

/// The side that a call in place lacks.
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

/// What a collective sends from: a [`Buffer`], [`Ranges`] or [`Blocks`].
#[expect(private_bounds, reason = "only rmpi makes sides")]
pub trait Input: Gives {}

impl<S: Gives> Input for S {}

/// What a collective receives into: a `&mut` to a [`BufferMut`](crate::BufferMut), a mutable view, an
/// owned vector or array, or [`Ranges`] or [`Blocks`] of those.
#[expect(private_bounds, reason = "only rmpi makes sides")]
pub trait Output: Takes {}

impl<S: Takes> Output for S {}

/// What a reduce-scatter divides among the ranks: one buffer of `T`, or [`Ranges`] of one.
#[expect(private_bounds, reason = "only rmpi makes sides")]
pub trait Terms<T>: Gives {}

impl<T, B: BufferOf<T>> Terms<T> for B {}
impl<T, B: BufferOf<T>, R: AsRef<[Range<usize>]>> Terms<T> for Ranges<B, R> {}

pub(super) trait Gives {
    fn source(&self) -> Source<'_>;
}

pub(super) trait Takes: Gives {
    fn sink(&mut self) -> Sink<'_>;
}

impl Gives for InPlace {
    #[inline]
    fn source(&self) -> Source<'_> {
        Source::InPlace
    }
}

impl Takes for InPlace {
    fn sink(&mut self) -> Sink<'_> {
        Sink::IN_PLACE
    }
}

impl<B: Buffer> Gives for B {
    #[inline]
    fn source(&self) -> Source<'_> {
        Source::Whole(self.region())
    }
}

impl<B: Lasting> Takes for B {
    #[inline]
    fn sink(&mut self) -> Sink<'_> {
        Sink::Whole(self.region_mut())
    }
}

impl<B: Buffer, R: AsRef<[Range<usize>]>> Gives for Ranges<B, R> {
    fn source(&self) -> Source<'_> {
        let region = self.0.region();
        let places = Places::Ranges(self.1.as_ref(), region.element().bytes());
        Source::Cut(region, places)
    }
}

impl<B: Lasting, R: AsRef<[Range<usize>]>> Takes for Ranges<B, R> {
    fn sink(&mut self) -> Sink<'_> {
        let region = self.0.region_mut();
        let places = Places::Ranges(self.1.as_ref(), region.element_bytes());
        Sink::Cut(region, places)
    }
}

impl<B: Buffer> Gives for Blocks<B> {
    fn source(&self) -> Source<'_> {
        Source::Blocks(self.iter().map(B::region).collect())
    }
}

impl<B: Lasting> Takes for Blocks<B> {
    fn sink(&mut self) -> Sink<'_> {
        Sink::Blocks(self.iter_mut().map(B::region_mut).collect())
    }
}
