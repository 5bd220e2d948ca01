//! Snapshots of a rank, for the deadlock detector.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use rmpi_launch::diagnosis::{Flow, Inquiry, Report, Snapshot, Wait};
use tokio::sync::mpsc::UnboundedReceiver;

use super::communicators::Communicators;
use super::needs::{Describer, is_step};
use super::polling::PollWatch;
use super::threads::Threads;
use super::{hints, only_warns};
use crate::context::{Callers, Context, RankState};
use crate::engine::{Observation, Runtime, Sleeper, Unmet};
use crate::fabric::Peer;
use crate::file;
use crate::sys::cpu::kernel_thread_id;
use crate::sys::thread::{self, ticks_used};
use crate::sys::timer;

/// A rank with a thread for each of many peers would fill the report alone.
const THREADS_SHOWN_MAX: usize = 4;

pub(crate) struct Snapshotter {
    runtime: Arc<Runtime>,
    /// Weak, so that their counts show whether the program has a communicator left.
    world: Weak<Context>,
    rank_state: Weak<RankState>,
    threads: Threads,
    polls: PollWatch,
    main_thread: AtomicU32,
    has_finished: AtomicBool,
}

impl Snapshotter {
    pub(crate) fn new(world: &Arc<Context>, threads: Threads) -> Arc<Self> {
        Arc::new(Self {
            runtime: world.runtime().clone(),
            world: Arc::downgrade(world),
            rank_state: Arc::downgrade(world.rank_state()),
            threads,
            polls: PollWatch::default(),
            main_thread: AtomicU32::new(0),
            has_finished: AtomicBool::new(false),
        })
    }

    /// This thread runs the rank's `main`: the rank cannot finish while it waits.
    pub(crate) fn adopt_main_thread(&self) {
        self.threads.join();
        self.main_thread.store(kernel_thread_id(), Ordering::Release);
    }

    /// The program's part is over, on this thread.
    pub(crate) fn finish(&self) {
        self.main_thread.store(kernel_thread_id(), Ordering::Release);
        self.has_finished.store(true, Ordering::Release);
    }

    /// Runs on the helper thread, until no inquiry can come any more.
    pub(crate) async fn answer_inquiries(
        self: Arc<Self>,
        mut inquiries: UnboundedReceiver<Inquiry>,
        report: impl Fn(Report),
    ) -> Option<()> {
        // Set while the detector takes the rank to be parked. It holds whether the rank had finished.
        let mut reported = None;
        let mut polls = pin!(self.polls.run(&self.runtime, &self.rank_state));
        loop {
            tokio::select! {
                () = &mut polls => {}
                () = self.runtime.fell_quiet() => {
                    let finished = self.has_finished.load(Ordering::Acquire);
                    if reported.replace(finished) != Some(finished) {
                        report(Report::Parked { finished });
                    }
                }
                inquiry = inquiries.recv() => {
                    let inquiry = inquiry?;
                    let snapshot = Box::new(self.snapshot(inquiry)?);
                    reported = snapshot.parked.then_some(snapshot.finished);
                    report(Report::Answer { inquiry: inquiry.number, snapshot });
                }
            }
        }
    }

    /// `None` once the rank is gone.
    fn snapshot(&self, inquiry: Inquiry) -> Option<Snapshot> {
        // Read first: what a sealed rank has sent is then in the observation.
        let finished = self.has_finished.load(Ordering::Acquire);
        let sealed =
            finished && self.world.strong_count() == 1 && self.rank_state.strong_count() == 1;
        // Threads are listed before the look that counts, so that none can act and end in between.
        let threads = self.runtime.observe().is_quiet.then(|| self.threads.list(inquiry.number));
        let (seen, rank_state) = (self.runtime.observe(), self.rank_state.upgrade()?);
        let (rank, size) = (rank_state.job().rank, rank_state.job().size);
        let communicators = Communicators::of(&rank_state);
        let describer = Describer::new(&seen, &communicators, rank_state.is_checked());

        let main_thread = self.main_thread.load(Ordering::Acquire);
        let is_main = |sleeper: &&Sleeper<Unmet>| sleeper.kernel_id == main_thread;
        let needs = || seen.sleepers.iter().flat_map(|sleeper| sleeper.wait.needs.iter().copied());
        let only_futures_wait = seen.waiters == 0 && awaited(&seen).next().is_some();
        let still = seen.is_quiet && threads.is_some() && (seen.waiters > 0 || only_futures_wait);
        // A program that computes beside a future is not waiting for it.
        let computing = only_futures_wait.then(|| ticks_used(main_thread)).flatten().unwrap_or(0);

        let flows = || seen.traffic.iter().copied().take(size).enumerate();
        let is_in_focus = |&(other, flow): &(usize, Flow)| {
            flow != Flow::default()
                && inquiry.focus.is_some_and(|focus| focus == rank || focus == other)
        };
        let mut unmet = needs().chain(seen.operations.iter().map(|&(unmet, _)| unmet));
        let hint =
            || hints::find(rank, needs().chain(awaited(&seen)), &seen.messages, &communicators);
        let lost = seen.lost.as_ref().filter(|(peer, _)| peer.index() < size);
        let polling = self.polls.look(&rank_state).filter(|_| !finished);
        let callers = match seen.sleepers.iter().all(|sleeper| is_main(&sleeper)) {
            true => rank_state.callers(),
            false => Callers::AnyThread,
        };
        let asleep = seen.sleepers.iter().map(|sleeper| sleeper.kernel_id);
        let others = still.then(|| Others::of(threads.flatten(), &seen, callers));
        let Others { awake, discounted, switches } = others.unwrap_or_default();
        Some(Snapshot {
            activity: seen.activity + computing + switches,
            parked: seen.is_parked || polling.is_some(),
            still,
            open_ended: unmet.any(|unmet| describer.is_open_ended(unmet)),
            other_threads: awake,
            finished,
            sealed,
            checked: rank_state.is_checked(),
            traffic: flows().fold(Flow::default(), |sum, (_, flow)| Flow {
                sent: sum.sent.wrapping_add(flow.sent),
                received: sum.received.wrapping_add(flow.received),
            }),
            flows: flows().filter(is_in_focus).collect(),
            lifelines: seen
                .sleepers
                .iter()
                .filter(is_main)
                .flat_map(|main| describer.lifelines(main))
                .collect(),
            waits: describe_waits(
                &seen,
                &describer,
                finished.then_some(main_thread),
                polling.is_some(),
            )
            .into_iter()
            .chain(communicators.describe_held_locks(&crate::rma::held_locks(&self.runtime)))
            .collect(),
            hints: still.then(hint).flatten().into_iter().collect(),
            loss: lost.map(|(_, error)| {
                format!("{} {error}", rank_state.directory().describe(Peer::new(rank)))
            }),
            polling,
            has_timer: Some(still && timer::may_interrupt(asleep)),
            only_warns: Some(only_warns()),
            is_alone: Some(still && awake + discounted == 0),
            is_dead: None,
        })
    }
}

/// A rank's threads that are not asleep in rmpi.
#[derive(Default)]
struct Others {
    /// Those that could act. If the threads are unknown, one may.
    awake: usize,
    /// Those that may not call, or only wait for each other.
    discounted: usize,
    /// How often the latter have run. Threads that take turns can each be seen while it waits.
    switches: u64,
}

impl Others {
    fn of(threads: Option<Vec<u32>>, seen: &Observation, callers: Callers) -> Self {
        let mut others = Self { awake: usize::from(threads.is_none()), ..Self::default() };
        let is_outside = |id: &u32| !seen.sleepers.iter().any(|sleeper| sleeper.kernel_id == *id);
        for id in threads.into_iter().flatten().filter(is_outside) {
            let status = thread::status(id).ok().flatten();
            match (callers, status.filter(|status| status.name != file::THREAD_NAME)) {
                (Callers::MainThread, Some(_)) => others.discounted += 1,
                (Callers::Undeclared, Some(status)) if thread::awaits_sibling(id) => {
                    others.discounted += 1;
                    others.switches += status.switches;
                }
                _ => others.awake += 1,
            }
        }
        others.awake = others.awake.max(usize::from(seen.sleepers.is_empty()));
        others
    }
}

/// The requests that the program's futures await.
fn awaited(seen: &Observation) -> impl Iterator<Item = Unmet> {
    let awaited =
        seen.operations.iter().filter(|(unmet, is_awaited)| *is_awaited && !is_step(*unmet));
    awaited.map(|&(unmet, _)| unmet)
}

/// The wait of the thread that has `finished` is no concern of the program's.
fn describe_waits(
    seen: &Observation,
    describer: &Describer<'_>,
    finished: Option<u32>,
    is_polling: bool,
) -> Vec<Wait> {
    let plain = |lead: String| Wait { lead, ..Wait::default() };
    let sleepers = seen.sleepers.iter().filter(|sleeper| Some(sleeper.kernel_id) != finished);
    let mut sleepers: Vec<_> = sleepers.collect();
    sleepers.sort_by_key(|sleeper| sleeper.kernel_id);
    let (shown, rest) = sleepers.split_at(sleepers.len().min(THREADS_SHOWN_MAX));
    let mut waits: Vec<_> =
        shown.iter().map(|sleeper| describer.describe_sleeper(sleeper)).collect();
    if !rest.is_empty() {
        waits.push(plain(format!("{} more waiting threads", rest.len())));
    }
    if awaited(seen).next().is_some() {
        waits.push(describer.describe_requests("awaiting", awaited(seen)));
    }
    if waits.is_empty() && finished.is_none() {
        let doing = match (seen.waiters, is_polling) {
            (1.., _) => "communicating",
            (0, true) => "polling with test or iprobe",
            (0, false) => "running outside rmpi",
        };
        let requests =
            seen.operations.iter().map(|&(unmet, _)| unmet).filter(|unmet| !is_step(*unmet));
        let pending = describer.describe_requests(&format!("{doing}, with unfinished"), requests);
        waits.push(if pending.needs.is_empty() || seen.waiters > 0 {
            plain(doing.into())
        } else {
            pending
        });
    }
    waits
}
