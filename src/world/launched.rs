//! A rank that is a process: under a launcher, or alone.

use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use rmpi_launch::diagnosis::Inquiry;
use rmpi_launch::rank::{Command, Job, Link, LinkError, Notice};
use rmpi_launch::survival::Request;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::bootstrap::{Bootstrap, Rank};
use super::watch::{watch_among_ranks, watch_here};
use super::watch_tree::{Relay, Side};
use super::{Failure, Options, run_main};
use crate::context::{RankState, Started, Supervisor};
use crate::engine::Runtime;
use crate::locked::MutexExt;
use crate::observe::diagnosis::{Threads, second_runtime};
use crate::observe::profile::{FallbackSubscriber, Uploader, capture_spans};
use crate::sys::poll::task;
use crate::sys::poll::watch_readable;
use crate::sys::thread::allow_tracer;
use crate::{Comm, Error, Result};

/// Time for a `main` that dropped its [`World`] to print its error and exit with its own code.
const EXIT_PATIENCE: Duration = Duration::from_millis(300);

/// This process's place in its job, from [`init`](crate::init). It dereferences to the world
/// communicator.
///
/// End it with [`finalize`](Self::finalize). Dropping it instead, as `?` or a panic does, ends the
/// whole job with an error, since the other ranks may be waiting for this one.
#[must_use = "dropping the world ends the job"]
pub struct World {
    rank: Rank,
    launcher: Arc<Launcher>,
    is_finalized: bool,
    _subscriber: Option<FallbackSubscriber>,
}

struct Launcher {
    /// A process that was started without a launcher has none until it spawns.
    link: OnceLock<Link>,
    all_finished: AtomicBool,
    /// The spawns that await their answers, by request.
    spawns: Mutex<HashMap<u64, oneshot::Sender<Result<(), String>>>>,
    /// To the rank's snapshotter, if the launcher takes its reports.
    inquiries: OnceLock<UnboundedSender<Inquiry>>,
    /// With `--report` or `--trace`.
    uploader: Option<Uploader>,
}

impl Supervisor for Launcher {
    fn abort(&self, code: i32, cause: &str) -> ! {
        self.upload(false);
        match self.link.get() {
            Some(link) => link.abort(code, cause),
            None => {
                eprintln!("rank 0 {cause}");
                std::process::exit(if code != 0 && code as u8 == 0 { 1 } else { code })
            }
        }
    }

    fn ask(&self, request: Request) -> bool {
        self.link.get().is_some_and(|link| link.ask(request))
    }

    fn spawn(
        self: Arc<Self>,
        rank_state: &RankState,
        commands: &[Command],
        port: &str,
    ) -> Result<Started> {
        let refused = |error: LinkError| Error::Connect(format!("cannot spawn: {error}"));
        if self.link.get().is_none()
            && self.link.set(Link::alone(rank_state.job().clone()).map_err(refused)?).is_ok()
        {
            rank_state
                .helper()?
                .spawn(task(self.clone().listen(rank_state.runtime().clone(), Weak::new())));
        }
        // Any number will do that this rank never uses twice.
        let (request, (answer, started)) =
            (rank_state.fresh_context_id().bits(), oneshot::channel());
        self.spawns.locked().insert(request, answer);
        let link = self.link.get().expect("it was just set");
        link.spawn(request, commands, port)
            .inspect_err(|_| drop(self.spawns.locked().remove(&request)))
            .map_err(refused)?;
        Ok(started)
    }
}

fn link_error(error: LinkError) -> Error {
    Error::Start(error.to_string())
}

/// Gives the exit code of a `main` that has succeeded. It is called once all ranks have finished.
pub(super) type Report<'a> = Box<dyn FnOnce() -> ExitCode + 'a>;

pub(super) fn run<'a>(
    options: &Options,
    main: Box<dyn FnOnce(Comm) -> Result<Report<'a>> + '_>,
) -> ExitCode {
    let world = match World::join(options) {
        Ok(world) => world,
        Err(error) => {
            eprintln!("rmpi: {error}");
            return ExitCode::FAILURE;
        }
    };
    match run_main(main, Comm::clone(&world)).and_then(|report| world.finish().map(|()| report)) {
        Ok(report) => report(),
        Err(failure) => world.fail(failure),
    }
}

impl World {
    pub(super) fn join(options: &Options) -> Result<Self> {
        let mut link =
            Link::claim().map_err(|error| second_runtime().unwrap_or(link_error(error)))?;
        let job = link
            .as_ref()
            .map_or_else(Job::alone, |link| Ok(link.job().clone()))
            .map_err(link_error)?;
        let node_memory = link.as_mut().and_then(Link::take_node_memory);
        if let Some(link) = &link {
            crate::sys::local_socket::adopt(link.local_sockets().map_err(link_error)?);
        }
        job.tracer_pid.into_iter().for_each(allow_tracer);

        let uploader = link.as_ref().map_or(Ok(None), Uploader::from_environment)?;
        let book = link.as_ref().and_then(Link::address_book);
        let node_memory = node_memory.as_ref().map(AsFd::as_fd);
        let mut bootstrap = Bootstrap::begin(job, node_memory, book.clone(), options)?;
        let addresses = match (link.as_ref().zip(bootstrap.address()), book) {
            (Some((link, address)), Some(book)) if bootstrap.fetches_addresses() => {
                let count = if bootstrap.needs_all_addresses() { link.job().size } else { 0 };
                book.publish(address).and_then(|()| (0..count).map(|it| book.fetch(it)).collect())
            }
            (Some((link, address)), _) => link.exchange(address),
            (None, _) => Ok(Vec::new()),
        };
        let (addresses, side) = (addresses.map_err(link_error)?, bootstrap.side.take());
        if let Some(link) = &link {
            bootstrap.agree(&addresses, &|vote| link.exchange_votes(vote).map_err(link_error))?;
        }
        bootstrap.recorder = uploader.as_ref().map(|uploader| uploader.recorder().clone());
        let launcher = Arc::new(Launcher {
            link: link.map(OnceLock::from).unwrap_or_default(),
            all_finished: AtomicBool::new(false),
            spawns: Mutex::default(),
            inquiries: OnceLock::new(),
            uploader,
        });
        let rank = bootstrap.finish(&addresses, launcher.clone(), Threads::WholeProcess)?;
        launcher.watch(&rank, side);
        if launcher.link.get().is_some() {
            let rank_state = Arc::downgrade(rank.world.context.rank_state());
            rank.helper
                .tasks
                .spawn(task(launcher.clone().listen(rank.runtime().clone(), rank_state)));
        }
        let mut spans = None;
        if let Some(uploader) = &launcher.uploader {
            rank.helper.tasks.spawn(task(launcher.clone().upload_periodically()));
            spans = capture_spans(uploader.recorder(), rank.log.dispatch());
        }
        rank.begin_program()?;
        // The capture of spans passes events on to the log.
        let _subscriber = spans.or_else(|| rank.log.enter());
        Ok(Self { _subscriber, rank, launcher, is_finalized: false })
    }

    /// Waits until every rank has finished, and lets this rank's unfinished sends complete meanwhile.
    pub fn finalize(mut self) -> Result<()> {
        let outcome = self.finish();
        self.is_finalized = true;
        outcome.map_err(|failure| Error::other(failure.cause))
    }

    fn finish(&self) -> Result<(), Failure> {
        let unfinished = |error| Failure { code: 1, cause: format!("could not finish: {error}") };
        self.rank.finish_program().map_err(unfinished)?;
        self.launcher.upload(true);
        let Some(link) = self.launcher.link.get() else {
            return self.rank.serve_until(|| true).map_err(unfinished);
        };
        let all_finished = || self.launcher.all_finished.load(Ordering::Acquire);
        let finished =
            link.finish().map_err(Error::other).and_then(|()| self.rank.serve_until(all_finished));
        finished.map_err(unfinished)?;
        link.close();
        Ok(())
    }

    fn fail(&self, Failure { code, cause }: Failure) -> ! {
        let lost_a_peer = self.rank.runtime().enter().first_lost_peer().is_some();
        match self.launcher.link.get() {
            Some(link) if lost_a_peer => {
                self.launcher.upload(false);
                link.abort_for_lost_peer(code, &cause)
            }
            _ => self.launcher.abort(code, &cause),
        }
    }
}

impl Launcher {
    /// Has `rmpirun` look for deadlocks. Under other launchers, or none, the ranks look for their own.
    fn watch(self: &Arc<Self>, rank: &Rank, side: Option<Side>) {
        rank.snapshotter.adopt_main_thread();
        let launcher = self.clone();
        if self.link.get().is_some_and(Link::takes_reports) {
            let report = move |report| launcher.link.get().map_or((), |link| link.report(report));
            self.inquiries.get_or_init(|| rank.report_to(report));
        } else if rank.world.size() == 1 {
            let end = move |report| launcher.abort(1, &format!("is in a {report}"));
            watch_here(std::slice::from_ref(rank), true, end);
        } else if let Some(link) = self.link.get() {
            let end = move |report| launcher.abort(1, &format!("ends the job: {report}"));
            watch_among_ranks(rank, Relay::new(link.job(), link.take_neighbors(), side), end);
        }
    }

    fn upload(&self, is_last: bool) {
        if let Some((uploader, link)) = self.uploader.as_ref().zip(self.link.get()) {
            uploader.upload(link, is_last);
        }
    }

    async fn upload_periodically(self: Arc<Self>) {
        if let Some((uploader, link)) = self.uploader.as_ref().zip(self.link.get()) {
            uploader.upload_periodically(link).await;
        }
    }

    /// Runs on the helper thread.
    async fn listen(self: Arc<Self>, runtime: Arc<Runtime>, rank_state: Weak<RankState>) {
        let Some(link) = self.link.get() else { return };
        let listening = async {
            let descriptor = watch_readable(link.descriptor())?;
            loop {
                descriptor.readable().await?.clear_ready();
                while let Some(notice) = link.next_notice()? {
                    match notice {
                        Notice::AllFinished => return Ok::<(), LinkError>(()),
                        Notice::Spawned { request, outcome } => {
                            // Its caller has gone if the rank has failed.
                            let _ = self
                                .spawns
                                .locked()
                                .remove(&request)
                                .map(|answer| answer.send(outcome));
                        }
                        Notice::Clock(trip) => self
                            .uploader
                            .iter()
                            .for_each(|uploader| uploader.add_clock_sample(trip)),
                        Notice::Inquiry(inquiry) => {
                            // The answer may end the job.
                            self.upload(false);
                            _ = self.inquiries.get().map(|snapshotter| snapshotter.send(inquiry))
                        }
                        Notice::Survival(news) => {
                            rank_state.upgrade().map_or((), |it| it.hear(news))
                        }
                        _ => {}
                    }
                }
            }
        };
        if let Err(error) = listening.await {
            link.abort(1, &format!("lost its launcher: {error}"));
        }
        self.all_finished.store(true, Ordering::Release);
        runtime.wake_waiters();
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if self.is_finalized
            || self.launcher.link.get().is_none()
            || self.launcher.all_finished.load(Ordering::Acquire)
        {
            return;
        }
        let launcher = self.launcher.clone();
        // If the thread cannot start, the launcher still ends the job when this process exits.
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(EXIT_PATIENCE);
            launcher.abort(1, "dropped its World without calling finalize")
        });
    }
}

impl Deref for World {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.rank.world
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("World").field(&self.rank.world).finish()
    }
}
