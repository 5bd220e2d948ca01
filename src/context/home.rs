//! What all of one rank's communicators share.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use rmpi_launch::rank::{Command, Job};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::directory::{Directory, Process};
use super::guests::Guests;
use super::{Context, ContextId, Disagreement, Members, SELF_ID};
use crate::engine::Runtime;
use crate::fabric::Peer;
use crate::fabric::shm::Node;
use crate::{Error, Result};

/// Comes once all the ranks of a spawned job have joined it, or says why they never will.
pub(crate) type Started = oneshot::Receiver<Result<(), String>>;

/// Whatever started the job, and can end it.
pub(crate) trait Supervisor: Send + Sync {
    /// Ends the job for `cause`, which completes the sentence "rank 3 ...".
    fn abort(&self, code: i32, cause: &str) -> !;

    /// Asks for a new job, whose ranks are to connect to `port`.
    fn spawn(self: Arc<Self>, _home: &Home, _commands: &[Command], _port: &str) -> Result<Started> {
        Err(Error::Connect(
            "a job of threads cannot spawn: start the program with `rmpi::run`".into(),
        ))
    }
}

pub(crate) struct Home {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) job: Job,
    pub(crate) supervisor: Arc<dyn Supervisor>,
    /// This rank's seat in its node's shared memory, if the job uses any.
    pub(crate) node: Option<Arc<Node>>,
    /// The first that a dropped communicator found among its calls.
    pub(crate) disagreement: OnceLock<Disagreement>,
    pub(crate) directory: Arc<Directory>,
    /// Runs tasks on the helper thread, if the rank has one.
    pub(crate) helper: Option<Handle>,
    pub(super) guests: Mutex<Option<Guests>>,
    /// The intercommunicator to the job that spawned this one. It has this home, so whoever ends the
    /// rank takes it out.
    parent: Mutex<Option<Arc<Context>>>,
    /// `--check`: standard sends are synchronous, and collectives are compared before they run.
    pub(crate) is_checked: bool,
    /// For reports. Those that were dropped go when the vector is full.
    contexts: Mutex<Vec<Weak<Context>>>,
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
        let directory = Arc::new(Directory::new(&job));
        let names = directory.clone();
        runtime.enter().name_peers(move |peer| names.describe(peer));
        Self {
            runtime,
            job,
            supervisor,
            node,
            disagreement: OnceLock::new(),
            directory,
            helper: None,
            guests: Mutex::default(),
            parent: Mutex::default(),
            is_checked: false,
            contexts: Mutex::default(),
            last_context_id: AtomicU64::new(SELF_ID),
            alone: Mutex::default(),
        }
    }

    pub(crate) fn fresh_context_id(&self) -> ContextId {
        self.last_context_id.fetch_add(2, Ordering::Relaxed) + 2
    }

    pub(crate) fn processes<'a>(&'a self, peers: &'a [Peer]) -> impl Iterator<Item = Process> + 'a {
        peers.iter().map(|&peer| self.directory.process(peer))
    }

    pub(crate) fn helper(&self) -> io::Result<&Handle> {
        self.helper.as_ref().ok_or_else(|| io::Error::other("this rank has no helper thread"))
    }

    pub(crate) fn parent(&self) -> MutexGuard<'_, Option<Arc<Context>>> {
        self.parent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The rank's live communicators.
    pub(crate) fn contexts(&self) -> Vec<Arc<Context>> {
        let contexts = self.contexts.lock().unwrap_or_else(PoisonError::into_inner);
        contexts.iter().filter_map(Weak::upgrade).collect()
    }

    /// The communicator that holds only this rank.
    pub(crate) fn alone(self: &Arc<Self>) -> Arc<Context> {
        let mut known = self.alone.lock().unwrap_or_else(PoisonError::into_inner);
        known.upgrade().unwrap_or_else(|| {
            let members =
                Members { peers: [Peer::new(self.job.rank)].into(), ids: [SELF_ID].into() };
            let context = Context::new(self, 0, members, None).enrol();
            *known = Arc::downgrade(&context);
            context
        })
    }
}

impl Context {
    /// Shares it, and lets [`Home::contexts`] find it.
    pub(crate) fn enrol(self) -> Arc<Self> {
        let context = Arc::new(self);
        let mut contexts = context.home.contexts.lock().unwrap_or_else(PoisonError::into_inner);
        if contexts.len() == contexts.capacity() {
            contexts.retain(|context| context.strong_count() > 0);
            let live = contexts.len();
            contexts.reserve(live);
        }
        contexts.push(Arc::downgrade(&context));
        drop(contexts);
        context
    }
}
