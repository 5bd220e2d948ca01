//! Says what went wrong: deadlocks while a job runs, and what is left over when it ends.
//!
//! Each rank's [`Snapshotter`] runs on its helper thread. It reports once the rank has been parked
//! for a while, and answers inquiries with snapshots. The launcher's crate has the deadlock
//! detector, which compares them; a job without a launcher runs one itself, with
//! [`detect_deadlock`].

mod communicators;
mod hints;
mod leftovers;
mod locks;
mod needs;
mod polling;
mod snapshot;
mod threads;

use std::time::Instant;

use rmpi_launch::diagnosis::{
    CHECK_VARIABLE, DEADLOCK_VARIABLE, DeadlockDetector, Finding, Inquiry, Report,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

pub(crate) use self::leftovers::audit_leftovers;
pub(crate) use self::snapshot::Snapshotter;
pub(crate) use self::threads::{HELPER_THREAD_NAME, ThreadScan, Threads};
use crate::sys::thread;
use crate::{Error, Result};

/// Whether `--on-deadlock warn` was given.
fn only_warns() -> bool {
    std::env::var_os(DEADLOCK_VARIABLE).is_some_and(|setting| setting == "warn")
}

/// The error for a runtime that cannot join the job, if that is since another in this process has.
pub(crate) fn second_runtime() -> Option<Error> {
    let is_helper =
        |id| thread::status(id).ok().flatten().is_some_and(|it| it.name == HELPER_THREAD_NAME);
    thread::ids()?.any(is_helper).then(|| {
        Error::Start(
            "this process has already joined its job, and a second runtime cannot join again: a \
             Rust program shares its own with C by linking rmpi-abi and calling mpi_abi::attach"
                .into(),
        )
    })
}

/// Whether `--check` was given. It also refuses a bad setting for deadlocks.
pub(crate) fn check_from_environment() -> Result<bool> {
    let setting = std::env::var_os(DEADLOCK_VARIABLE).unwrap_or_default();
    if !["", "end", "warn"].iter().any(|known| setting == *known) {
        let text = format!("{DEADLOCK_VARIABLE} is {setting:?}, but must be end or warn");
        return Err(Error::Start(text));
    }
    let setting = std::env::var_os(CHECK_VARIABLE).unwrap_or_default();
    match setting.to_string_lossy().trim() {
        "" | "0" => Ok(false),
        "1" => Ok(true),
        _ => Err(Error::Start(format!("{CHECK_VARIABLE} is {setting:?}, but must be 0 or 1"))),
    }
}

/// Watches the ranks of this process, and returns the report of their deadlock if they have one.
/// `is_fatal` gets the report of a probable one, and says whether to return that.
pub(crate) async fn detect_deadlock(
    ranks: Vec<UnboundedSender<Inquiry>>,
    mut reports: UnboundedReceiver<(usize, Report)>,
    is_fatal: impl Fn(&str) -> bool,
) -> Option<String> {
    let mut detector = DeadlockDetector::new(ranks.len());
    loop {
        match detector.poll(Instant::now()) {
            Some(Finding::Ask(inquiry)) => ranks.iter().for_each(|rank| _ = rank.send(inquiry)),
            Some(Finding::Probable(report)) if only_warns() => eprintln!("rmpi: {report}"),
            Some(Finding::Probable(report)) if !is_fatal(&report) => {}
            Some(Finding::Probable(report) | Finding::Deadlock(report)) => return Some(report),
            None => {}
        }
        let heard = match detector.deadline() {
            Some(due) => tokio::time::timeout_at(due.into(), reports.recv()).await,
            None => Ok(reports.recv().await),
        };
        if let Ok(heard) = heard {
            let (rank, report) = heard?;
            detector.hear(rank, report);
        }
    }
}
