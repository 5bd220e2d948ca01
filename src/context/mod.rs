//! What a communicator is underneath: who its members are, where they are, and under which ids
//! they receive.

mod address;
mod directory;
mod extension;
mod failures;
mod foreign;
mod hearsay;
mod members;
mod neighbors;
mod node_map;
mod rank_state;
mod series;

use std::sync::{Arc, Mutex, OnceLock};

pub(crate) use self::address::{Address, pack, unpack};
pub(crate) use self::directory::Hold;
use self::extension::Extension;
use self::failures::Standing;
pub(crate) use self::members::Members;
pub(crate) use self::neighbors::Neighbors;
pub(crate) use self::node_map::NodeMap;
pub use self::rank_state::Callers;
pub(crate) use self::rank_state::{RankState, Started, Supervisor};
use self::series::Calls;
pub(crate) use self::series::{Recollection, Series, is_apart, place_in_series};
use crate::engine::{ContextId, Runtime};
use crate::fabric::Peer;
use crate::locked::MutexExt;
use crate::{Error, Result};

pub(crate) struct Context {
    /// A copy of the rank state's, which saves a load on every send. So are the flags.
    runtime: Arc<Runtime>,
    is_checked: bool,
    is_doomed: bool,
    rank_state: Arc<RankState>,
    id: ContextId,
    rank: usize,
    local: Members,
    remote: Option<Members>,
    foreign_peers: Hold,
    nodes: OnceLock<NodeMap>,
    neighbors: Option<Arc<Neighbors>>,
    name: Mutex<Option<Box<str>>>,
    noun: &'static str,
    calls: Calls,
    extension: Extension,
    checks: Extension,
    standing: Standing,
}

impl Context {
    /// This process is `rank` of `local`.
    pub(crate) fn new(
        rank_state: &Arc<RankState>,
        rank: usize,
        local: Members,
        remote: Option<Members>,
    ) -> Self {
        let (runtime, is_checked) = (rank_state.runtime(), rank_state.is_checked());
        let peers = [&local].into_iter().chain(&remote).flat_map(|group| group.peers().iter());
        Self {
            runtime: runtime.clone(),
            is_checked,
            is_doomed: rank_state.is_doomed(),
            rank_state: rank_state.clone(),
            id: local.ids()[rank],
            rank,
            foreign_peers: rank_state.directory().hold(peers),
            local,
            remote,
            nodes: OnceLock::new(),
            neighbors: None,
            name: Mutex::default(),
            noun: "communicator",
            calls: Calls::default(),
            extension: Extension::default(),
            checks: Extension::default(),
            standing: Standing::default(),
        }
    }

    /// A new communicator of groups that were gathered from their members, for which this process
    /// chose `id`. A faulty fabric may have garbled them, so this checks what it can: the process is
    /// where it put itself, and no id is predefined or marked.
    pub(crate) fn gathered(
        &self,
        id: ContextId,
        local: Members,
        remote: Option<Members>,
    ) -> Result<Self> {
        let rank = local.position(self.local.peers()[self.rank]);
        let are_ids_valid =
            [&local].into_iter().chain(&remote).flat_map(Members::ids).all(|id| id.is_numbered());
        match rank {
            Some(rank) if local.ids()[rank] == id && are_ids_valid => {
                Ok(Self::new(&self.rank_state, rank, local, remote).made_from(self))
            }
            _ => Err(Error::other("the list of a new communicator's members arrived damaged")),
        }
    }

    /// All the ranks of the job.
    pub(crate) fn world(rank_state: &Arc<RankState>) -> Self {
        let job = rank_state.job();
        let ids = vec![ContextId::WORLD; job.size].into();
        Self::new(
            rank_state,
            job.rank,
            Members::new((0..job.size).map(Peer::new).collect(), ids),
            None,
        )
    }

    /// The same groups, for one call that only some members make. It takes no turn in this
    /// communicator's sequence: `tag` gives its sequence number and the mark of its ids.
    pub(crate) fn aside(&self, tag: u32) -> Self {
        let marked = |group: &Members| {
            group.with_ids(group.ids().iter().map(|id| id.aside((tag >> 24) as u8)))
        };
        let aside =
            Self::new(&self.rank_state, self.rank, marked(&self.local), self.remote().map(marked));
        aside.calls.skip_to(tag & 0xFF_FFFF);
        aside
    }

    pub(crate) fn with_neighbors(self, neighbors: Option<Arc<Neighbors>>) -> Self {
        Self { neighbors, ..self }
    }

    pub(crate) fn with_noun(self, noun: &'static str) -> Self {
        Self { noun, ..self }
    }

    /// Shares it, and lets [`RankState::contexts`] find it.
    pub(crate) fn register(self) -> Arc<Self> {
        let context = Arc::new(self);
        context.rank_state.register(&context);
        context.catch_up();
        context
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    #[inline]
    pub(crate) fn rank_state(&self) -> &Arc<RankState> {
        &self.rank_state
    }

    /// What `--check` remembers of its collective calls.
    pub(crate) fn checks(&self) -> &Extension {
        &self.checks
    }

    /// See [`RankState::is_checked`].
    #[inline]
    pub(crate) fn is_checked(&self) -> bool {
        self.is_checked
    }

    /// Counts one of the program's calls, for a rank that a test kills at one.
    #[inline(always)]
    pub(crate) fn count_call(&self) {
        if self.is_doomed {
            self.rank_state.count_call();
        }
    }

    #[inline]
    pub(crate) fn id(&self) -> ContextId {
        self.id
    }

    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.rank
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.local.peers().len()
    }

    /// The group that holds this process.
    #[inline]
    pub(crate) fn local(&self) -> &Members {
        &self.local
    }

    /// An intercommunicator's other group.
    #[inline]
    pub(crate) fn remote(&self) -> Option<&Members> {
        self.remote.as_ref()
    }

    #[inline]
    pub(crate) fn is_inter(&self) -> bool {
        self.remote.is_some()
    }

    /// The group that ranks in point-to-point calls refer to.
    #[inline]
    pub(crate) fn addressed(&self) -> &Members {
        self.remote().unwrap_or(&self.local)
    }

    /// The size of [`addressed`](Self::addressed).
    #[inline]
    pub(crate) fn remote_size(&self) -> usize {
        self.addressed().peers().len()
    }

    /// Its members from other jobs.
    pub(crate) fn foreign_peers(&self) -> &Hold {
        &self.foreign_peers
    }

    /// How the local group lies on nodes.
    #[inline]
    pub(crate) fn nodes(&self) -> &NodeMap {
        self.nodes.get_or_init(|| {
            let processes = self.rank_state.processes(self.local.peers());
            NodeMap::new(processes.map(|process| (process.job, process.node)), self.rank)
        })
    }

    /// `None` without a topology.
    pub(crate) fn neighbors(&self) -> Option<&Arc<Neighbors>> {
        self.neighbors.as_ref()
    }

    /// The name that the program has given it.
    pub(crate) fn name(&self) -> Option<Box<str>> {
        self.name.locked().clone()
    }

    pub(crate) fn set_name(&self, name: &str) {
        *self.name.locked() = Some(name.into());
    }

    /// What reports call it: a communicator or a window.
    pub(crate) fn noun(&self) -> &'static str {
        self.noun
    }

    #[inline]
    pub(crate) fn calls(&self) -> &Calls {
        &self.calls
    }

    /// The collective layer's state for this communicator.
    #[inline]
    pub(crate) fn extension(&self) -> &Extension {
        &self.extension
    }
}
