//! Builds one rank: its fabrics, engine, helper and world communicator.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rmpi_launch::rank::{AddressBook, Job};
use rmpi_launch::survival::Request;

use super::addresses::{Bid, OnDemand, Record};
use super::helper_thread::{HelperThread, IdleHelper};
use super::log::Log;
use super::network_choice::{self, Candidate, Exchange};
use super::options::Options;
use super::watch_tree::Side;
use crate::context::{Context, RankState, Supervisor};
use crate::engine::{Crowding, Runtime, Wait};
use crate::fabric::ofi::Ofi;
use crate::fabric::router::Router;
use crate::fabric::shm::{Node, Shm};
use crate::fabric::tcp::{Identity, Keyring, Tcp};
use crate::fabric::{Fabric, Peer};
use crate::observe::diagnosis::{Snapshotter, Threads, audit_leftovers, check_from_environment};
use crate::observe::profile::Recorder;
use crate::sys::errno::ulimit_option;
use crate::tuning::Tuning;
use crate::{Comm, Error, Result};

/// A rank that has its fabrics, and needs the other ranks' addresses.
pub(super) struct Bootstrap {
    job: Job,
    router: Router,
    node: Option<Arc<Node>>,
    /// What this rank publishes, if the job needs a network.
    record: Option<Vec<u8>>,
    /// The router's index of tcp, or of the program's own fabric.
    network: Option<usize>,
    /// It takes the place of that network.
    ofi: Option<Ofi>,
    candidate: Option<Candidate>,
    /// If tcp looks the other ranks up itself.
    on_demand: Option<Arc<OnDemand>>,
    pub(super) side: Option<Side>,
    is_checked: bool,
    fatal_call: Option<u64>,
    pub(super) recorder: Option<Arc<Recorder>>,
    helper: IdleHelper,
    log: Log,
}

pub(super) struct Rank {
    pub(super) world: Comm,
    pub(super) snapshotter: Arc<Snapshotter>,
    pub(super) helper: HelperThread,
    pub(super) log: Log,
}

pub(super) fn cannot(action: &str) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let advice =
            ulimit_option(&cause).map(|option| format!("; raise the limit with `ulimit {option}`"));
        let advice = advice.unwrap_or_default();
        Error::Start(format!("failed to {action}: {cause}{advice}"))
    }
}

impl Bootstrap {
    /// `node_memory` is the file that exactly the ranks of this node share, if the job uses any.
    /// `book` is the launcher's, if that keeps addresses.
    pub(super) fn begin(
        job: Job,
        node_memory: Option<BorrowedFd<'_>>,
        book: Option<AddressBook>,
        options: &Options,
    ) -> Result<Self> {
        Tuning::check().map_err(Error::Start)?;
        let log = Log::from_environment(job.rank)?;
        let is_checked = options.check.map_or_else(check_from_environment, Ok)?;
        let kills =
            options.kills()?.into_iter().filter(|_| job.parent.is_none() && job.slot.is_none());
        let fatal_call = kills.filter(|&(rank, _)| rank == job.rank).map(|(_, call)| call).min();
        let helper = IdleHelper::new().map_err(cannot("set up the helper thread"))?;
        let my_node = job.node_of_rank[job.rank];
        let neighbors: Vec<Peer> = (0..job.size)
            .filter(|&rank| job.node_of_rank[rank] == my_node)
            .map(Peer::new)
            .collect();
        let me = Peer::new(job.rank);

        let (mut router, mut node) = (Router::default(), None);
        if let Some(file) = node_memory.filter(|_| neighbors.len() > 1) {
            let local_rank = neighbors.binary_search(&me).expect("a rank is on its own node");
            let shm = Shm::join(file, local_rank, neighbors.len())
                .map_err(cannot("map the node's shared memory"))?;
            node = Some(shm.node().clone());
            router = Router::with_shm(shm, me, &neighbors)
                .map_err(cannot("route through shared memory"))?;
        }

        // Every rank comes to the same answer, as the exchange of addresses needs.
        let needs_network = job.size > 1 && (node_memory.is_none() || neighbors.len() < job.size);
        let (mut ofi, mut candidate, mut bid) = (None, None, Bid::None);
        if needs_network && job.fabrics.has_ofi() && !job.network.is_negotiable() {
            bid = Bid::Address(ofi.insert(network_choice::open(&job, helper.tasks())?).address());
        } else if needs_network && job.network.is_negotiable() && options.network.is_none() {
            candidate = Candidate::open(&job, helper.tasks());
            bid = candidate.as_ref().map_or(Bid::None, Candidate::bid);
        }

        let (mut network, mut on_demand, mut side, mut address) = (None, None, None, Vec::new());
        // Under other launchers the search for deadlocks runs over tcp, whatever carries messages.
        if needs_network && (ofi.is_none() || book.is_some()) {
            let fabric: Box<dyn Fabric> = match options.network.as_ref().filter(|_| ofi.is_none()) {
                Some(make) => make().map_err(cannot("set up the program's fabric"))?,
                None => {
                    let tcp =
                        listen(&job, &helper).map_err(cannot("listen for tcp connections"))?;
                    if let Some(book) = book {
                        tcp.consult(on_demand.insert(Arc::new(OnDemand::new(book, &job))).clone());
                        side = Some(tcp.open_side());
                    }
                    Box::new(tcp)
                }
            };
            address = fabric.address();
            network = Some(router.add_network(fabric));
        }
        let host = if neighbors[0] == me { job.processor_name.as_bytes() } else { &[] };
        let record = needs_network.then(|| Record { host, address: &address, bid }.to_bytes());
        Ok(Self {
            job,
            router,
            node,
            record,
            network,
            ofi,
            candidate,
            on_demand,
            side,
            is_checked,
            fatal_call,
            recorder: None,
            helper,
            log,
        })
    }

    /// What the other ranks need to reach this one. `None` if no rank needs any.
    pub(super) fn address(&self) -> Option<&[u8]> {
        self.record.as_deref()
    }

    /// Whether [`finish`](Self::finish) needs no addresses, once the launcher's book has them all.
    pub(super) fn fetches_addresses(&self) -> bool {
        self.on_demand.is_some()
    }

    /// Whether it needs them all the same, for ofi.
    pub(super) fn needs_all_addresses(&self) -> bool {
        self.ofi.is_some() || self.candidate.is_some()
    }

    /// Chooses between ofi and tcp with the other ranks, if that was left to them.
    pub(super) fn agree(&mut self, addresses: &[Vec<u8>], exchange: Exchange<'_>) -> Result<()> {
        if let Some(candidate) = self.candidate.take() {
            let records = Record::parse_all(addresses).map_err(Error::Start)?;
            let peers = far_peers(&self.job, &self.router);
            self.ofi = candidate.agree(&self.job, &peers, &records, exchange)?;
        }
        Ok(())
    }

    pub(super) fn finish(
        self,
        addresses: &[Vec<u8>],
        supervisor: Arc<dyn Supervisor>,
        threads: Threads,
    ) -> Result<Rank> {
        let Self {
            job,
            mut router,
            node,
            network,
            ofi,
            on_demand,
            is_checked,
            fatal_call,
            recorder,
            helper,
            log,
            ..
        } = self;
        let records = Record::parse_all(addresses).map_err(Error::Start)?;
        let place = ofi.as_ref().map(|ofi| ofi.place().to_owned());
        if let Some(ofi) = &ofi {
            let all = records.iter().enumerate().map(|(rank, record)| (Peer::new(rank), record));
            all.filter(|&(peer, _)| peer.index() == job.rank || router.reaches(peer))
                .try_for_each(|(peer, record)| ofi.introduce_neighbor(peer, record.bid.address()))
                .map_err(cannot("read a neighbor's address"))?;
        }
        if let Some(network) = ofi.map(|ofi| router.add_ofi(ofi)).or(network) {
            for peer in far_peers(&job, &router) {
                let unlisted;
                let address = match records.get(peer.index()) {
                    Some(record) if place.is_some() => record.bid.address(),
                    Some(record) => record.address,
                    None => {
                        let rank = peer.index() as u32;
                        unlisted = Tcp::unlisted(Identity { job: job.id, rank });
                        &unlisted
                    }
                };
                router
                    .add_peer(peer, network, address)
                    .map_err(cannot("read another rank's address"))?;
            }
        }
        let me = job.rank;
        let hosts = records.iter().map(|record| record.host).enumerate();
        let hosts = hosts.filter(|&(rank, host)| rank != me && !host.is_empty());
        let crowding = crowding(&job);
        let _log = log.enter();
        tracing::info!(size = job.size, node = job.node_of_rank[job.rank], fabrics = ?job.fabrics, ?crowding, "started");
        place.inspect(|place| tracing::info!("using ofi: {place}"));
        let runtime = Runtime::new(Peer::new(job.rank), job.size, router, crowding)
            .map_err(cannot("set up the engine"))?;
        recorder.into_iter().for_each(|recorder| runtime.record_with(recorder));
        let helper = helper
            .start(runtime.clone(), log.clone())
            .map_err(cannot("start the helper thread"))?;
        let tasks = Some(helper.tasks.clone());
        let rank_state =
            RankState::new(runtime, job, supervisor, node, tasks, (is_checked, fatal_call));
        for (rank, host) in hosts {
            rank_state.directory().name_host(rank, &String::from_utf8_lossy(host));
        }
        on_demand.inspect(|on_demand| on_demand.name_hosts_in(&rank_state));
        let world = Comm::new(Context::world(&rank_state));
        Ok(Rank { snapshotter: Snapshotter::new(&world.context, threads), world, helper, log })
    }
}

/// The ranks that shared memory does not reach, ascending.
fn far_peers(job: &Job, router: &Router) -> Vec<Peer> {
    let others = (0..job.size).filter(|&rank| rank != job.rank).map(Peer::new);
    others.filter(|&peer| !router.reaches(peer)).collect()
}

fn listen(job: &Job, helper: &IdleHelper) -> io::Result<Tcp> {
    let (listener, addresses) = job.network.listen()?;
    let me = Identity { job: job.id, rank: job.rank as u32 };
    Tcp::new(me, Keyring::new(job.id, job.secret), listener, addresses, helper.tasks())
}

impl Rank {
    pub(super) fn runtime(&self) -> &Arc<Runtime> {
        self.world.context.runtime()
    }

    /// Joins the jobs that this one was started for, and says that the program begins.
    pub(super) fn begin_program(&self) -> Result<()> {
        let rank_state = self.world.context.rank_state();
        let job = rank_state.job();
        if !job.survives {
            return self.world.join_parent();
        }
        rank_state.watch_for_deaths();
        self.world.join_repair()?;
        self.world.join_parent()?;
        rank_state.supervisor().ask(Request::Begin);
        if job.parent.is_some() {
            // No rank's program may die while another is still joining. A failure here means that all have.
            let _ = self.world.barrier();
        }
        Ok(())
    }

    /// Ends the program's part. Only after this may the rank say that it has finished.
    pub(super) fn finish_program(&self) -> Result<()> {
        let mut engine = self.runtime().enter();
        engine.finish_collectives(crate::p2p::round::calls::may_stay_open)?;
        self.snapshotter.finish();
        engine.confirm_deliveries(self.world.size())
    }

    /// Keeps serving the other ranks until `all_finished`. Whoever makes that true wakes the waiters.
    pub(super) fn serve_until(&self, all_finished: impl Fn() -> bool) -> Result<()> {
        self.runtime()
            .enter()
            .wait_for(|| Wait::all("shutdown", []), |_| all_finished().then_some(()))?;
        tracing::info!("finished");
        let world = &self.world.context;
        while self.runtime().progress() {}
        // Calls that have failed leave messages and flags behind, through nobody's mistake.
        if self.runtime().has_faults() {
            return Ok(());
        }
        crate::collective::audit(world)?;
        audit_leftovers(world.rank_state())
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        self.runtime().enter().shut_down(Error::Finished);
        self.world.context.rank_state().parent().take();
    }
}

/// A rank knows its place on the machine if that holds just its node, or just its job.
fn crowding(job: &Job) -> Crowding {
    let (ranks, node) = (job.ranks_on_machine, job.node_of_rank[job.rank]);
    let on_node = |nodes: &[_]| nodes.iter().filter(|&&other| other == node).count();
    let place = if ranks == on_node(&job.node_of_rank) {
        Some(on_node(&job.node_of_rank[..job.rank]))
    } else {
        (ranks == job.size).then_some(job.rank)
    };
    Crowding::of(ranks, job.cores_on_machine).at(place)
}
