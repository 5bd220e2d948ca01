//! What all of one rank's communicators share.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use rmpi_launch::rank::{Command, Job};
use rmpi_launch::survival::Request;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Context;
use super::directory::{Directory, Process};
use super::extension::Extension;
use super::foreign::ForeignNetwork;
use super::hearsay::Hearsay;
use super::members::Members;
use crate::engine::{ContextId, Runtime};
use crate::fabric::Peer;
use crate::fabric::shm::Node;
use crate::locked::MutexExt;
use crate::{Error, Result};

/// Comes once all the ranks of a spawned job have joined it, or says why they never will.
pub(crate) type Started = oneshot::Receiver<Result<(), String>>;

/// Whatever started the job, and can end it.
pub(crate) trait Supervisor: Send + Sync {
    /// Ends the job for `cause`, which completes the sentence "rank 3 ...".
    fn abort(&self, code: i32, cause: &str) -> !;

    /// Returns whether it takes such requests. Any answer goes to [`RankState::hear`], from another
    /// thread. The caller may hold the engine's lock.
    fn ask(&self, _request: Request) -> bool {
        false
    }

    /// Ends this rank alone, without a word to the others.
    fn kill(&self) -> ! {
        crate::sys::thread::kill_own_process()
    }

    /// Asks for a new job, whose ranks are to connect to `port`.
    fn spawn(
        self: Arc<Self>,
        _rank_state: &RankState,
        _commands: &[Command],
        _port: &str,
    ) -> Result<Started> {
        Err(Error::Connect(
            "a job of threads cannot spawn: start the program with `rmpi::run`".into(),
        ))
    }
}

/// Which of a rank's threads may make calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Callers {
    /// As in every Rust program.
    #[default]
    AnyThread,
    /// The program has promised so.
    MainThread,
    /// It has asked for no threads, but such programs often call from them all the same.
    Undeclared,
}

pub(crate) struct RankState {
    runtime: Arc<Runtime>,
    job: Arc<Job>,
    supervisor: Arc<dyn Supervisor>,
    node: Option<Arc<Node>>,
    is_checked: bool,
    callers: Mutex<Callers>,
    pub(super) directory: Arc<Directory>,
    pub(super) hearsay: Mutex<Hearsay>,
    /// How many calls it takes to reach the one at which a test kills the rank.
    calls_left: Option<AtomicU64>,
    foreign_network: Arc<ForeignNetwork>,
    registry: Registry,
    extension: Extension,
}

/// A rank's communicators.
#[derive(Default)]
struct Registry {
    ids_made: AtomicU64,
    /// For reports. Entries of dropped communicators are cleared out when the vector is full.
    all: Mutex<Vec<Weak<Context>>>,
    alone: Mutex<Weak<Context>>,
    parent: Mutex<Option<Arc<Context>>>,
}

impl RankState {
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        job: Job,
        supervisor: Arc<dyn Supervisor>,
        node: Option<Arc<Node>>,
        helper: Option<Handle>,
        (is_checked, fatal_call): (bool, Option<u64>),
    ) -> Arc<Self> {
        let (directory, job) = (Arc::new(Directory::new(&job)), Arc::new(job));
        let names = directory.clone();
        runtime.enter().name_peers(move |peer| (names.rank_in_its_job(peer), names.describe(peer)));
        if is_checked || fatal_call.is_some() {
            runtime.observe_calls();
        }
        let foreign = ForeignNetwork::new(runtime.clone(), job.clone(), directory.clone(), helper);
        let this = Arc::new(Self {
            hearsay: Mutex::default(),
            calls_left: fatal_call.map(AtomicU64::new),
            runtime,
            job,
            supervisor,
            node,
            is_checked,
            callers: Mutex::default(),
            directory,
            foreign_network: Arc::new(foreign),
            registry: Registry::default(),
            extension: Extension::default(),
        });
        this.take_fault_reports();
        this
    }

    pub(super) fn is_doomed(&self) -> bool {
        self.calls_left.is_some()
    }

    #[cold]
    pub(super) fn count_call(&self) {
        if self.calls_left.as_ref().is_some_and(|left| left.fetch_sub(1, Ordering::Relaxed) == 1) {
            self.supervisor.kill();
        }
    }

    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    #[inline]
    pub(crate) fn job(&self) -> &Job {
        &self.job
    }

    pub(crate) fn supervisor(&self) -> &Arc<dyn Supervisor> {
        &self.supervisor
    }

    /// The node's shared memory, if the job uses any.
    #[inline]
    pub(crate) fn node(&self) -> Option<&Arc<Node>> {
        self.node.as_ref()
    }

    /// `--check`: standard sends are synchronous, and collectives are compared before they run.
    pub(crate) fn is_checked(&self) -> bool {
        self.is_checked
    }

    pub(crate) fn callers(&self) -> Callers {
        *self.callers.locked()
    }

    pub(crate) fn declare_callers(&self, callers: Callers) {
        *self.callers.locked() = callers;
    }

    pub(crate) fn directory(&self) -> &Directory {
        &self.directory
    }

    pub(crate) fn foreign_network(&self) -> &Arc<ForeignNetwork> {
        &self.foreign_network
    }

    /// Runs tasks on the helper thread, if the rank has one.
    pub(crate) fn helper(&self) -> io::Result<&Handle> {
        self.foreign_network.helper()
    }

    /// The collective layer's state for this rank.
    pub(crate) fn extension(&self) -> &Extension {
        &self.extension
    }

    pub(crate) fn processes<'a>(&'a self, peers: &'a [Peer]) -> impl Iterator<Item = Process> + 'a {
        peers.iter().map(|&peer| self.directory.process(peer))
    }

    pub(crate) fn fresh_context_id(&self) -> ContextId {
        ContextId::numbered(self.registry.ids_made.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// The intercommunicator to the job that spawned this one. It keeps this state alive, so
    /// whoever ends the rank must take it out.
    pub(crate) fn parent(&self) -> MutexGuard<'_, Option<Arc<Context>>> {
        self.registry.parent.locked()
    }

    /// The rank's live communicators.
    pub(crate) fn contexts(&self) -> Vec<Arc<Context>> {
        self.registry.all.locked().iter().filter_map(Weak::upgrade).collect()
    }

    /// The communicator that holds only this rank.
    pub(crate) fn alone(self: &Arc<Self>) -> Arc<Context> {
        let mut known = self.registry.alone.locked();
        known.upgrade().unwrap_or_else(|| {
            let members = Members::new([Peer::new(self.job.rank)].into(), [ContextId::SELF].into());
            let context = Context::new(self, 0, members, None).register();
            *known = Arc::downgrade(&context);
            context
        })
    }

    pub(super) fn register(&self, context: &Arc<Context>) {
        let mut all = self.registry.all.locked();
        if all.len() == all.capacity() {
            all.retain(|context| context.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Arc::downgrade(context));
    }
}
