//! Does for ranks that are threads what a launcher does for processes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};

use foldhash::HashMap;
use rmpi_launch::diagnosis::Report;
use rmpi_launch::survival::{Arbiter, News, Order, ProcessId, Request, Slot};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::context::Supervisor;
use crate::engine::Runtime;
use crate::locked::MutexExt;
use crate::sys::poll::task;
use crate::world::bootstrap::Rank;
use crate::{Error, Result};

const KILLED: &str = "was killed by the test";

/// For the thread that starts ranks.
pub(super) enum Event {
    Replace(Vacancy),
    Ended,
}

pub(super) struct Vacancy {
    /// The rank of the first job that the new one stands for.
    pub(super) index: usize,
    pub(super) job: u64,
    pub(super) slot: Slot,
}

struct Member {
    index: usize,
    runtime: Arc<Runtime>,
    /// To its helper, in a job that survives.
    news: Option<UnboundedSender<News>>,
    has_finished: bool,
}

/// Nobody enters an engine while holding this.
#[derive(Default)]
struct Roll {
    members: HashMap<ProcessId, Member>,
    unfinished: usize,
    arbiter: Arbiter,
}

pub(super) struct LocalJob {
    roll: Mutex<Roll>,
    have_all_finished: AtomicBool,
    first_failure: OnceLock<Error>,
    events: mpsc::Sender<Event>,
    detector: OnceLock<UnboundedSender<(usize, Report)>>,
}

fn process_of(rank: &Rank) -> ProcessId {
    let job = rank.world.context.rank_state().job();
    ProcessId { job: job.id, rank: job.rank }
}

impl LocalJob {
    pub(super) fn new(events: mpsc::Sender<Event>) -> Self {
        let (roll, have_all_finished, first_failure, detector) = Default::default();
        Self { roll, have_all_finished, first_failure, events, detector }
    }

    fn runtimes(&self) -> Vec<Arc<Runtime>> {
        self.roll.locked().members.values().map(|member| member.runtime.clone()).collect()
    }

    pub(super) fn report_deaths_to(&self, detector: UnboundedSender<(usize, Report)>) {
        self.detector.get_or_init(|| detector);
    }

    /// It comes before the rank runs.
    pub(super) fn enrol(&self, rank: &Rank, index: usize) {
        let (rank_state, mut roll) = (rank.world.context.rank_state(), self.roll.locked());
        let news = rank_state.job().survives.then(|| {
            let ((news, mut heard), rank_state) = (unbounded_channel(), Arc::downgrade(rank_state));
            roll.arbiter.history().iter().for_each(|old| _ = news.send(old.clone()));
            rank.helper.tasks.spawn(task(async move {
                while let Some(news) = heard.recv().await
                    && let Some(rank_state) = rank_state.upgrade()
                {
                    rank_state.hear(news);
                }
            }));
            news
        });
        let member = Member { index, runtime: rank.runtime().clone(), news, has_finished: false };
        roll.members.insert(process_of(rank), member);
        // A replacement has counted since it was asked for.
        roll.unfinished += usize::from(rank_state.job().slot.is_none());
        drop(roll);
        self.first_failure
            .get()
            .inspect(|&failure| rank.runtime().enter().shut_down(failure.clone()));
    }

    pub(super) fn end(&self, failure: Error) {
        let failure = self.first_failure.get_or_init(|| failure);
        self.runtimes().iter().for_each(|runtime| runtime.enter().shut_down(failure.clone()));
    }

    pub(super) fn outcome(&self) -> Result<()> {
        let roll = self.roll.locked();
        let none_is_left = roll.members.keys().all(|&process| roll.arbiter.is_dead(process));
        let all_dead =
            || Error::RankFailed { rank: 0, cause: format!("{KILLED}, as were all others") };
        self.first_failure.get().cloned().or(none_is_left.then(all_dead)).map_or(Ok(()), Err)
    }

    pub(super) fn is_dead(&self, rank: &Rank) -> bool {
        self.roll.locked().arbiter.is_dead(process_of(rank))
    }

    pub(super) fn have_all_finished(&self) -> bool {
        self.have_all_finished.load(Ordering::Acquire)
    }

    pub(super) fn count_finished(&self, rank: &Rank) {
        self.finish(process_of(rank));
    }

    fn finish(&self, process: ProcessId) {
        let mut roll = self.roll.locked();
        let member = roll.members.get_mut(&process).expect("it is enrolled");
        roll.unfinished -= usize::from(!std::mem::replace(&mut member.has_finished, true));
        if roll.unfinished == 0 {
            drop(roll);
            self.have_all_finished.store(true, Ordering::Release);
            self.runtimes().iter().for_each(|runtime| runtime.wake_waiters());
        }
    }

    fn carry_out_orders(&self, roll: &mut Roll) {
        for order in roll.arbiter.take_orders() {
            match order {
                Order::Tell(news) => {
                    let living = roll.members.iter().filter(|(it, _)| !roll.arbiter.is_dead(**it));
                    living
                        .flat_map(|(_, member)| &member.news)
                        .for_each(|to| _ = to.send(news.clone()));
                }
                Order::Replace { dead, job, slot } => {
                    roll.unfinished += 1;
                    let index = roll.members[&dead].index;
                    let _ = self.events.send(Event::Replace(Vacancy { index, job, slot }));
                }
            }
        }
    }
}

pub(super) struct LocalSupervisor {
    pub(super) local_job: Arc<LocalJob>,
    pub(super) process: ProcessId,
    /// The rank that it is, or that it replaces.
    pub(super) index: usize,
}

impl Supervisor for LocalSupervisor {
    fn abort(&self, _code: i32, cause: &str) -> ! {
        self.local_job.end(Error::RankFailed { rank: self.index, cause: cause.to_owned() });
        std::panic::resume_unwind(Box::new(cause.to_owned()))
    }

    fn ask(&self, request: Request) -> bool {
        let mut roll = self.local_job.roll.locked();
        match request {
            _ if roll.arbiter.is_dead(self.process) => {}
            // Within one process, only a death breaks a connection.
            Request::Suspect { process, .. } => return roll.arbiter.is_dead(process),
            request => roll.arbiter.hear(request),
        }
        self.local_job.carry_out_orders(&mut roll);
        true
    }

    /// Its engine stops first, so nothing that its destructors send gets out.
    fn kill(&self) -> ! {
        let local_job = &self.local_job;
        let runtime = local_job.roll.locked().members[&self.process].runtime.clone();
        // The others may see their connections break before they are told why.
        local_job.roll.locked().arbiter.bury(self.process, KILLED);
        let mut engine = runtime.enter();
        engine.expect_faults();
        engine.shut_down(Error::RankFailed { rank: self.index, cause: KILLED.into() });
        drop(engine);
        local_job.detector.get().inspect(|detector| _ = detector.send((self.index, Report::Dead)));
        local_job.carry_out_orders(&mut local_job.roll.locked());
        local_job.finish(self.process);
        std::panic::resume_unwind(Box::new(KILLED))
    }
}
