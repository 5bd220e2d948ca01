//! A whole job in one process, its ranks as threads.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use rmpi_launch::rank::{Fabrics, Job};

use super::watch::watch_here;
use super::wiring::{Rank, Wiring, cannot};
use super::{Options, run_main};
use crate::context::{NodeMap, Supervisor};
use crate::engine::Runtime;
use crate::fabric::shm::Segment;
use crate::observe::diagnosis::{Census, Threads};
use crate::{Comm, Error, Result};

/// What a process's main thread usually has.
const STACK_BYTES: usize = 8 << 20;

/// Does for threads what a launcher does for processes.
struct Overseer {
    runtimes: OnceLock<Vec<Arc<Runtime>>>,
    unfinished: AtomicUsize,
    first_failure: OnceLock<Error>,
}

impl Overseer {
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

    fn run_rank<T>(&self, rank: &Rank, main: impl FnOnce(Comm) -> Result<T>) -> Option<T> {
        let _log = rank.log.enter();
        rank.witness.adopt_main_thread();
        let value = run_main(main, rank.world.clone())
            .map_err(|failure| self.fail(rank.world.rank(), failure.cause))
            .ok()?;
        // A program's own fabric can panic here too.
        let finish = |world| {
            // While a communicator is left, the rank might still send.
            drop(world);
            self.finish(rank)
        };
        run_main(finish, rank.world.clone())
            .map_err(|failure| {
                self.fail(rank.world.rank(), format!("{} while finishing", failure.cause))
            })
            .ok()?;
        Some(value)
    }

    fn finish(&self, rank: &Rank) -> Result<()> {
        rank.wind_up()?;
        if self.unfinished.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.runtimes().iter().for_each(|runtime| runtime.wake_waiters());
        }
        rank.linger(|| self.unfinished.load(Ordering::Acquire) == 0)
    }
}

struct Seat {
    overseer: Arc<Overseer>,
    rank: usize,
}

impl Supervisor for Seat {
    fn abort(&self, _code: i32, cause: &str) -> ! {
        self.overseer.fail(self.rank, cause.to_owned());
        std::panic::resume_unwind(Box::new(cause.to_owned()))
    }
}

pub(super) fn run<T: Send>(
    options: &Options,
    size: usize,
    main: impl Fn(Comm) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let overseer = Arc::new(Overseer {
        runtimes: OnceLock::new(),
        unfinished: AtomicUsize::new(size),
        first_failure: OnceLock::new(),
    });
    let ranks = wire(options, size, &overseer)?;
    let ender = overseer.clone();
    watch_here(&ranks, options.tolerates_probable_deadlock, move |report| {
        ender.end(Error::Deadlock(report))
    });
    let values: Vec<Option<T>> = thread::scope(|scope| {
        let start = |rank| {
            let (index, overseer, main) = (Rank::index(rank), &overseer, &main);
            let builder =
                thread::Builder::new().name(format!("rank {index}")).stack_size(STACK_BYTES);
            let thread = builder.spawn_scoped(scope, move || overseer.run_rank(rank, main));
            thread
                .map_err(|cause| {
                    overseer.fail(index, cannot("start its thread")(cause).to_string())
                })
                .ok()
        };
        let threads: Vec<_> = ranks.iter().map(start).collect();
        threads
            .into_iter()
            .map(|thread| thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    match overseer.first_failure.get() {
        Some(failure) => Err(failure.clone()),
        None => Ok(values.into_iter().flatten().collect()),
    }
}

impl Rank {
    fn index(&self) -> usize {
        self.world.rank()
    }
}

fn wire(options: &Options, size: usize, overseer: &Arc<Overseer>) -> Result<Vec<Rank>> {
    let job = describe_job(options, size)?;
    let node_count = job.node_of_rank.iter().max().map_or(0, |&last| last as usize + 1);
    let shared_nodes = if job.fabrics == Fabrics::Tcp { 0 } else { node_count };
    let files: Result<Vec<_>, _> = (0..shared_nodes).map(|_| Segment::create_file()).collect();
    let files = files.map_err(cannot("create shared memory"))?;

    let begin = |rank: usize| {
        let (mut job, node) = (job.clone(), job.node_of_rank[rank] as usize);
        job.rank = rank;
        if node_count > 1 {
            job.processor_name += &format!("-node{node}");
        }
        Wiring::begin(job, files.get(node).map(AsFd::as_fd), options)
    };
    let wirings: Vec<Wiring> = (0..size).map(begin).collect::<Result<_>>()?;
    let cards: Vec<Vec<u8>> = wirings.iter().filter_map(Wiring::card).map(<[u8]>::to_vec).collect();
    let census = Census::new();
    let finish = |(rank, wiring): (usize, Wiring)| {
        let seat = Arc::new(Seat { overseer: overseer.clone(), rank });
        wiring.finish(&cards, seat, Threads::with_new_mark(&census))
    };
    let ranks: Vec<Rank> = wirings.into_iter().enumerate().map(finish).collect::<Result<_>>()?;
    overseer.runtimes.get_or_init(|| ranks.iter().map(|rank| rank.runtime().clone()).collect());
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
