//! Connects each rank's snapshots to a deadlock detector.

use std::sync::Arc;

use rmpi_launch::diagnosis::{Inquiry, Report};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::bootstrap::Rank;
use crate::observe::diagnosis::detect_deadlock;
use crate::sys::poll::task;

impl Rank {
    /// Returns where inquiries go.
    pub(super) fn report_to(
        &self,
        report: impl Fn(Report) + Send + 'static,
    ) -> UnboundedSender<Inquiry> {
        let (inquiries, asked) = unbounded_channel();
        self.helper
            .tasks
            .spawn(task(Arc::clone(&self.snapshotter).answer_inquiries(asked, report)));
        inquiries
    }
}

/// For a job whose ranks are all in this process. `end` gets the report of a deadlock, or of a
/// probable one that is not tolerated; one that is goes to stderr.
pub(super) fn watch_here(
    ranks: &[Rank],
    tolerates_probable: bool,
    end: impl FnOnce(String) + Send + 'static,
) {
    let (reports, heard) = unbounded_channel();
    let connect = |(index, rank): (usize, &Rank)| {
        let reports = reports.clone();
        rank.report_to(move |report| _ = reports.send((index, report)))
    };
    let is_fatal = move |report: &str| {
        if tolerates_probable {
            eprintln!("rmpi: {report}");
        }
        !tolerates_probable
    };
    let detector =
        detect_deadlock(ranks.iter().enumerate().map(connect).collect(), heard, is_fatal);
    ranks[0].helper.tasks.spawn(task(async { _ = detector.await.map(end) }));
}
