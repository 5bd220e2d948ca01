//! New communicators from all of an old one's ranks: dup and split.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use smallvec::{SmallVec, smallvec};

use crate::context::Members;
use crate::engine::ContextId;
use crate::p2p::round::{Kind, Round, Signature};
use crate::{Comm, Request, Result, collective};

/// What [`Comm::split`] sorts ranks by: a `usize`, or an `Option<usize>` whose `None` is
/// `MPI_UNDEFINED`.
pub trait Color: Into<Option<usize>> + sealed::Sealed {
    /// `Comm` for a plain color, and `Option<Comm>` for an optional one.
    type Output;

    #[doc(hidden)]
    fn output(comm: Option<Comm>) -> Option<Self::Output>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for usize {}
    impl Sealed for Option<usize> {}
}

impl Color for usize {
    type Output = Comm;

    fn output(comm: Option<Comm>) -> Option<Comm> {
        comm
    }
}

impl Color for Option<usize> {
    type Output = Option<Comm>;

    fn output(comm: Option<Comm>) -> Option<Option<Comm>> {
        Some(comm)
    }
}

/// Which ranks [`Comm::split_type`] puts together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SplitType {
    /// Those of one job on one node, which can share memory: `MPI_COMM_TYPE_SHARED`.
    Shared,
}

/// # New communicators
///
/// Making one is a collective call. It costs one allgather, and dropping one costs nothing: there is
/// no `MPI_Comm_free`, and no limit on their number.
impl Comm {
    /// The same ranks and neighbors with a message space of their own, as a library or a thread
    /// needs.
    ///
    /// ```
    /// # rmpi::local(2, |world| {
    /// let library = world.dup()?;
    /// if world.rank() == 0 {
    ///     library.send(1, 0, &[1])?;
    ///     world.send(1, 0, &[2])?;
    /// } else {
    ///     assert_eq!(world.recv::<i32>(0, 0)?.0, [2]);
    ///     assert_eq!(library.recv::<i32>(0, 0)?.0, [1]);
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn dup(&self) -> Result<Comm> {
        collective::blocking(&self.context, Signature::plain(Kind::Dup), async |round| {
            dup(round).await
        })
    }

    /// Starts a [`dup`](Self::dup).
    #[track_caller]
    pub fn idup(&self) -> Result<Request<Comm>> {
        let signature = Signature::plain(Kind::Dup);
        collective::nonblocking(
            &self.context,
            signature,
            |call| async move { dup(call.round()).await },
        )
    }

    /// Gives each rank a communicator of the ranks that have its color, ordered by `key` and then
    /// by their ranks here. A rank whose color is `None` gets none.
    ///
    /// ```
    /// # rmpi::local(6, |world| {
    /// let row = world.split(world.rank() / 3, 0)?;
    /// assert_eq!((row.rank(), row.size()), (world.rank() % 3, 3));
    ///
    /// if let Some(firsts) = world.split((row.rank() == 0).then_some(0), 0)? {
    ///     assert_eq!(firsts.allgather(&[world.rank()])?, [0, 3]);
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn split<C: Color>(&self, color: C, key: i64) -> Result<C::Output> {
        C::output(self.split_by(Kind::Split, color.into(), key)?).ok_or_else(|| {
            crate::Error::Argument("no rank of the other group has this rank's color".into())
        })
    }

    /// A [`split`](Self::split) by where the ranks run.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// let node = world.split_type(rmpi::SplitType::Shared, 0)?;
    /// assert_eq!(node.rank(), world.local_rank());
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn split_type(&self, by: SplitType, key: i64) -> Result<Comm> {
        self.require_intra("split_type")?;
        match by {
            SplitType::Shared => self.split(self.node(), key),
        }
    }

    #[track_caller]
    pub(super) fn split_by(
        &self,
        kind: Kind,
        color: Option<usize>,
        key: i64,
    ) -> Result<Option<Comm>> {
        collective::blocking(&self.context, Signature::plain(kind), async |round| {
            split(round, color, key).await
        })
    }
}

pub(super) async fn dup(round: Round<'_>) -> Result<Comm> {
    let parent = round.context();
    let id = parent.rank_state().fresh_context_id();
    let mut ids = vec![id; parent.size()];
    collective::allgather(round, None, cast_slice_mut(&mut ids)).await?;
    let remote_ids = remote_entries(round, &ids).await?;
    let remote = parent.remote().map(|remote| remote.with_ids(remote_ids));
    let context = parent.gathered(id, parent.local().with_ids(ids), remote)?;
    Ok(Comm::new(context.with_neighbors(parent.neighbors().cloned())))
}

/// Gives this group's entries, one for each rank, for the other group's. An ordinary communicator
/// has no other group.
pub(super) async fn remote_entries<E: Pod>(round: Round<'_>, ours: &[E]) -> Result<Box<[E]>> {
    let Some(remote) = round.context().remote() else { return Ok(Box::default()) };
    let mut theirs = bytemuck::zeroed_slice_box(remote.peers().len());
    // Boxed, to keep the futures of ordinary calls small.
    Box::pin(collective::swap(round, cast_slice(ours), cast_slice_mut(&mut theirs))).await?;
    Ok(theirs)
}

/// What a rank tells the others in a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    color: u64,
    key: i64,
    /// Its id for the new communicator.
    id: ContextId,
}

/// The id in the entry of a rank with no color. The world has it, so no new communicator does.
const NO_ID: ContextId = ContextId::WORLD;
/// Up to this many ranks, a split's tables are on the stack.
const INLINE_RANKS: usize = 16;

async fn split(round: Round<'_>, color: Option<usize>, key: i64) -> Result<Option<Comm>> {
    let parent = round.context();
    let id = color.map_or(NO_ID, |_| parent.rank_state().fresh_context_id());
    let own = Entry { color: color.unwrap_or(0) as u64, key, id };
    let mut entries: SmallVec<[Entry; INLINE_RANKS]> = smallvec![own; parent.size()];
    collective::allgather(round, None, cast_slice_mut(&mut entries)).await?;
    let theirs = remote_entries(round, &entries).await?;
    let Some(color) = color else { return Ok(None) };
    let remote = parent.remote().map(|remote| of_color(remote, &theirs, color));
    if remote.as_ref().is_some_and(|remote| remote.peers().is_empty()) {
        return Ok(None);
    }
    Ok(Some(Comm::new(parent.gathered(id, of_color(parent.local(), &entries, color), remote)?)))
}

fn of_color(parent: &Members, entries: &[Entry], color: usize) -> Members {
    let mut ranks: SmallVec<[usize; INLINE_RANKS]> = (0..entries.len())
        .filter(|&rank| entries[rank].color == color as u64 && entries[rank].id != NO_ID)
        .collect();
    ranks.sort_unstable_by_key(|&rank| (entries[rank].key, rank));
    Members::new(
        ranks.iter().map(|&rank| parent.peers()[rank]).collect(),
        ranks.iter().map(|&rank| entries[rank].id).collect(),
    )
}
