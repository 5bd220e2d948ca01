//! A whole job in one process, its ranks as threads.

mod job;

use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread;

use rmpi_launch::rank::{Fabrics, Job};
use rmpi_launch::survival::ProcessId;

use self::job::{Event, LocalJob, LocalSupervisor, Vacancy};
use super::bootstrap::{Bootstrap, Rank, cannot};
use super::watch::watch_here;
use super::{Options, run_main};
use crate::context::NodeMap;
use crate::fabric::shm::Segment;
use crate::observe::diagnosis::{ThreadScan, Threads};
use crate::{Comm, Error, Result};

/// What a process's main thread usually has.
const STACK_BYTES: usize = 8 << 20;

/// It gets the rank that it is, or that it replaces.
type Main<'a> = &'a (dyn Fn(usize, Comm) -> Result<()> + Sync);

fn run_rank(local_job: &LocalJob, (index, rank): (usize, &Rank), main: Main<'_>) {
    let _log = rank.log.enter();
    rank.snapshotter.adopt_main_thread();
    let fail = |cause| {
        if !local_job.is_dead(rank) {
            local_job.end(Error::RankFailed { rank: index, cause });
        }
    };
    let program = |world| rank.begin_program().and_then(|()| main(index, world));
    if let Err(failure) = run_main(program, rank.world.clone()) {
        return fail(failure.cause);
    }
    // A program's own fabric can panic here too.
    let finish = |world| {
        // While a communicator is left, the rank might still send.
        drop(world);
        rank.finish_program()?;
        local_job.count_finished(rank);
        rank.serve_until(|| local_job.have_all_finished())
    };
    if let Err(failure) = run_main(finish, rank.world.clone()) {
        fail(format!("{} while finishing", failure.cause));
    }
}

pub(super) fn run(options: &Options, size: usize, main: Main<'_>) -> Result<()> {
    let (job, (events, heard)) = (describe_job(options, size)?, mpsc::channel());
    let (local_job, scan) = (Arc::new(LocalJob::new(events.clone())), ThreadScan::new());
    let ranks = start_ranks(options, &job, &local_job, (None, &scan))?;
    let ender = local_job.clone();
    local_job.report_deaths_to(watch_here(
        &ranks,
        options.tolerates_probable_deadlock,
        move |report| ender.end(Error::Deadlock(report)),
    ));
    // Every rank lasts until all have ended.
    let mut all: Vec<_> = ranks.into_iter().map(Arc::new).enumerate().collect();
    thread::scope(|scope| {
        let (mut threads, mut started, mut ended) = (Vec::new(), 0, 0);
        loop {
            for (index, rank) in all[started..].iter().cloned() {
                let builder =
                    thread::Builder::new().name(format!("rank {index}")).stack_size(STACK_BYTES);
                let (local_job, farewell) = (&*local_job, Farewell(events.clone()));
                let thread = builder.spawn_scoped(scope, move || {
                    let _farewell = farewell;
                    run_rank(local_job, (index, &rank), main)
                });
                threads.extend(thread.map_err(|cause| {
                    let cause = cannot("start its thread")(cause).to_string();
                    local_job.end(Error::RankFailed { rank: index, cause })
                }));
            }
            started = all.len();
            if ended == started {
                break;
            }
            match heard.recv().expect("this thread has a sender") {
                Event::Ended => ended += 1,
                Event::Replace(vacancy) => {
                    match start_ranks(
                        options,
                        &replacement(&job, &vacancy),
                        &local_job,
                        (Some(vacancy.index), &scan),
                    ) {
                        Ok(new) => {
                            all.extend(new.into_iter().map(|it| (vacancy.index, Arc::new(it))))
                        }
                        Err(error) => local_job.end(error),
                    }
                }
            }
        }
        // Unlike the scope's end, this also waits for their thread-local values to be dropped.
        for thread in threads {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    });
    local_job.outcome()
}

/// Says that a rank's thread has ended, or never began.
struct Farewell(mpsc::Sender<Event>);

impl Drop for Farewell {
    fn drop(&mut self) {
        let _ = self.0.send(Event::Ended);
    }
}

fn replacement(first: &Job, vacancy: &Vacancy) -> Job {
    let mut job = first.clone();
    job.processor_name = processor_name(first, vacancy.index);
    (job.id, job.slot, job.size, job.node_of_rank) = (vacancy.job, Some(vacancy.slot), 1, vec![0]);
    job
}

fn processor_name(job: &Job, rank: usize) -> String {
    match job.node_of_rank.iter().any(|&node| node > 0) {
        true => format!("{}-node{}", job.processor_name, job.node_of_rank[rank]),
        false => job.processor_name.clone(),
    }
}

/// `replaced` is the rank of the first job that the one rank of this stands for.
fn start_ranks(
    options: &Options,
    job: &Job,
    local_job: &Arc<LocalJob>,
    (replaced, scan): (Option<usize>, &Arc<ThreadScan>),
) -> Result<Vec<Rank>> {
    let node_count = job.node_of_rank.iter().max().map_or(0, |&last| last as usize + 1);
    let shared_nodes = if job.fabrics.has_shm() { node_count } else { 0 };
    let files: Result<Vec<_>, _> = (0..shared_nodes).map(|_| Segment::create_file()).collect();
    let files = files.map_err(cannot("create shared memory"))?;

    let begin = |rank: usize| {
        let (mut job, node) = (job.clone(), job.node_of_rank[rank] as usize);
        (job.rank, job.processor_name) = (rank, processor_name(&job, rank));
        Bootstrap::begin(job, files.get(node).map(AsFd::as_fd), None, options)
    };
    let bootstraps: Vec<Bootstrap> = (0..job.size).map(begin).collect::<Result<_>>()?;
    let addresses: Vec<Vec<u8>> =
        bootstraps.iter().filter_map(Bootstrap::address).map(<[u8]>::to_vec).collect();
    let finish = |(rank, bootstrap): (usize, Bootstrap)| {
        let (process, index) = (ProcessId { job: job.id, rank }, replaced.unwrap_or(rank));
        let supervisor = Arc::new(LocalSupervisor { local_job: local_job.clone(), process, index });
        bootstrap.finish(&addresses, supervisor, Threads::with_new_mark(scan))
    };
    let ranks: Vec<Rank> = bootstraps.into_iter().enumerate().map(finish).collect::<Result<_>>()?;
    ranks.iter().for_each(|rank| local_job.enrol(rank, replaced.unwrap_or(rank.world.rank())));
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
    let kills = options.kills()?;
    if let Some((rank, _)) = kills.iter().find(|(rank, _)| *rank >= size) {
        return Err(Error::Argument(format!(
            "rank {rank} is to be killed, but the job has {size} ranks"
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
    (job.size, job.ranks_on_machine, job.survives) = (size, size, !kills.is_empty());
    Ok(job)
}
