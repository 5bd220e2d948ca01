//! A whole job in one process, its ranks as threads.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use rmpi_launch::rank::{Fabrics, Job};

use super::bootstrap::{Bootstrap, Rank, cannot};
use super::watch::watch_here;
use super::{Options, run_main};
use crate::context::{NodeMap, Supervisor};
use crate::engine::Runtime;
use crate::fabric::shm::Segment;
use crate::observe::diagnosis::{ThreadScan, Threads};
use crate::{Comm, Error, Result};

/// What a process's main thread usually has.
const STACK_BYTES: usize = 8 << 20;

type Main<'a> = &'a (dyn Fn(Comm) -> Result<()> + Sync);

/// Does for threads what a launcher does for processes.
struct LocalJob {
    runtimes: OnceLock<Vec<Arc<Runtime>>>,
    unfinished: AtomicUsize,
    first_failure: OnceLock<Error>,
}

impl LocalJob {
    fn runtimes(&self) -> &[Arc<Runtime>] {
        self.runtimes.get().expect("they are set before any rank runs")
    }

    fn fail(&self, rank: usize, cause: String) {
        self.end(Error::RankFailed { rank, cause });
    }

    fn end(&self, failure: Error) {
        let failure = self.first_failure.get_or_init(|| failure);
        self.runtimes().iter().for_each(|runtime| runtime.enter().shut_down(failure.clone()));
    }

    fn run_rank(&self, rank: &Rank, main: Main<'_>) {
        let _log = rank.log.enter();
        rank.snapshotter.adopt_main_thread();
        if let Err(failure) = run_main(main, rank.world.clone()) {
            return self.fail(rank.world.rank(), failure.cause);
        }
        // A program's own fabric can panic here too.
        let finish = |world| {
            // While a communicator is left, the rank might still send.
            drop(world);
            self.finish(rank)
        };
        if let Err(failure) = run_main(finish, rank.world.clone()) {
            self.fail(rank.world.rank(), format!("{} while finishing", failure.cause));
        }
    }

    fn finish(&self, rank: &Rank) -> Result<()> {
        rank.finish_program()?;
        if self.unfinished.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.runtimes().iter().for_each(|runtime| runtime.wake_waiters());
        }
        rank.serve_until(|| self.unfinished.load(Ordering::Acquire) == 0)
    }
}

struct LocalSupervisor {
    local_job: Arc<LocalJob>,
    rank: usize,
}

impl Supervisor for LocalSupervisor {
    fn abort(&self, _code: i32, cause: &str) -> ! {
        self.local_job.fail(self.rank, cause.to_owned());
        std::panic::resume_unwind(Box::new(cause.to_owned()))
    }
}

pub(super) fn run(options: &Options, size: usize, main: Main<'_>) -> Result<()> {
    let local_job = Arc::new(LocalJob {
        runtimes: OnceLock::new(),
        unfinished: AtomicUsize::new(size),
        first_failure: OnceLock::new(),
    });
    let ranks = start_ranks(options, size, &local_job)?;
    let ender = local_job.clone();
    watch_here(&ranks, options.tolerates_probable_deadlock, move |report| {
        ender.end(Error::Deadlock(report))
    });
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (index, rank) in ranks.iter().enumerate() {
            let builder =
                thread::Builder::new().name(format!("rank {index}")).stack_size(STACK_BYTES);
            let local_job = &local_job;
            match builder.spawn_scoped(scope, move || local_job.run_rank(rank, main)) {
                Ok(thread) => threads.push(thread),
                Err(cause) => local_job.fail(index, cannot("start its thread")(cause).to_string()),
            }
        }
        // Unlike the scope's end, this also waits for their thread-local values to be dropped.
        for thread in threads {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    });
    local_job.first_failure.get().cloned().map_or(Ok(()), Err)
}

fn start_ranks(options: &Options, size: usize, local_job: &Arc<LocalJob>) -> Result<Vec<Rank>> {
    let job = describe_job(options, size)?;
    let node_count = job.node_of_rank.iter().max().map_or(0, |&last| last as usize + 1);
    let shared_nodes = if job.fabrics.has_shm() { node_count } else { 0 };
    let files: Result<Vec<_>, _> = (0..shared_nodes).map(|_| Segment::create_file()).collect();
    let files = files.map_err(cannot("create shared memory"))?;

    let begin = |rank: usize| {
        let (mut job, node) = (job.clone(), job.node_of_rank[rank] as usize);
        job.rank = rank;
        if node_count > 1 {
            job.processor_name += &format!("-node{node}");
        }
        Bootstrap::begin(job, files.get(node).map(AsFd::as_fd), None, options)
    };
    let bootstraps: Vec<Bootstrap> = (0..size).map(begin).collect::<Result<_>>()?;
    let addresses: Vec<Vec<u8>> =
        bootstraps.iter().filter_map(Bootstrap::address).map(<[u8]>::to_vec).collect();
    let scan = ThreadScan::new();
    let finish = |(rank, bootstrap): (usize, Bootstrap)| {
        let local_rank = Arc::new(LocalSupervisor { local_job: local_job.clone(), rank });
        bootstrap.finish(&addresses, local_rank, Threads::with_new_mark(&scan))
    };
    let ranks: Vec<Rank> = bootstraps.into_iter().enumerate().map(finish).collect::<Result<_>>()?;
    local_job.runtimes.get_or_init(|| ranks.iter().map(|rank| rank.runtime().clone()).collect());
    Ok(ranks)
}

/// The job as its rank 0 sees it.
fn describe_job(options: &Options, size: usize) -> Result<Job> {
    let names = options.nodes.clone().unwrap_or_else(|| vec![0; size]);
    if size == 0 {
        return Err(Error::Argument("a job needs at least one rank".into()));
    }
    if names.len() != size {
        return Err(Error::Argument(format!(
            "nodes were given for {} ranks, but the job has {size}",
            names.len()
        )));
    }
    let nodes = NodeMap::new(names.into_iter(), 0);
    let mut job = Job::alone().map_err(|error| Error::Start(error.to_string()))?;
    job.fabrics = options.fabrics.unwrap_or(job.fabrics);
    job.network.fix_fabrics();
    if job.fabrics == Fabrics::Shm && nodes.count() > 1 {
        return Err(Error::Argument(format!(
            "the fabric shm cannot join {} nodes: use shm:tcp, or one node",
            nodes.count()
        )));
    }
    job.node_of_rank = (0..size).map(|rank| nodes.node_of(rank) as u32).collect();
    (job.size, job.ranks_on_machine) = (size, size);
    Ok(job)
}
