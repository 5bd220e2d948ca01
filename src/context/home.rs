//! What all of one rank's communicators share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, Weak};

use rmpi_launch::rank::Job;

use super::{Context, ContextId, Disagreement, Members, SELF_ID};
use crate::engine::Runtime;
use crate::fabric::Peer;
use crate::fabric::shm::Node;

/// Whatever started the job, and can end it.
pub(crate) trait Supervisor: Send + Sync {
    /// Ends the job for `cause`, which completes the sentence "rank 3 ...".
    fn abort(&self, code: i32, cause: &str) -> !;
}

/// Who a peer is, in terms that mean the same to every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Process {
    pub(crate) job: u64,
    pub(crate) rank: u32,
    /// Among its job's nodes.
    pub(crate) node: u32,
}

pub(crate) struct Home {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) job: Job,
    pub(crate) supervisor: Arc<dyn Supervisor>,
    /// This rank's seat in its node's shared memory, if the job uses any.
    pub(crate) node: Option<Arc<Node>>,
    /// The first that a dropped communicator found among its calls.
    pub(crate) disagreement: OnceLock<Disagreement>,
    /// By peer: the job's own ranks first, then processes of other jobs as they become known.
    processes: RwLock<Vec<Process>>,
    last_context_id: AtomicU64,
    alone: Mutex<Weak<Context>>,
}

impl Home {
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        job: Job,
        supervisor: Arc<dyn Supervisor>,
        node: Option<Arc<Node>>,
    ) -> Self {
        let processes = (0..)
            .zip(&job.node_of_rank)
            .map(|(rank, &node)| Process { job: job.id, rank, node })
            .collect();
        let (processes, last_context_id) = (RwLock::new(processes), AtomicU64::new(SELF_ID));
        Self {
            runtime,
            job,
            supervisor,
            node,
            disagreement: OnceLock::new(),
            processes,
            last_context_id,
            alone: Mutex::default(),
        }
    }

    pub(crate) fn fresh_context_id(&self) -> ContextId {
        self.last_context_id.fetch_add(2, Ordering::Relaxed) + 2
    }

    pub(crate) fn processes<'a>(&'a self, peers: &'a [Peer]) -> impl Iterator<Item = Process> + 'a {
        let table = self.processes.read().unwrap_or_else(PoisonError::into_inner);
        peers.iter().map(move |peer| table[peer.index()])
    }

    /// The communicator that holds only this rank.
    pub(crate) fn alone(self: &Arc<Self>) -> Arc<Context> {
        let mut known = self.alone.lock().unwrap_or_else(PoisonError::into_inner);
        known.upgrade().unwrap_or_else(|| {
            let members =
                Members { peers: [Peer::new(self.job.rank)].into(), ids: [SELF_ID].into() };
            let context = Arc::new(Context::new(self, 0, members, None));
            *known = Arc::downgrade(&context);
            context
        })
    }
}
