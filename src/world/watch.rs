//! Connects each rank's snapshots to a deadlock detector.

use std::sync::Arc;

use rmpi_launch::diagnosis::{Inquiry, Report};
use rmpi_launch::rank::Relayed;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::bootstrap::Rank;
use super::watch_tree::Relay;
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
/// probable one that is not tolerated; one that is goes to stderr. Returns where to report a death.
pub(super) fn watch_here(
    ranks: &[Rank],
    tolerates_probable: bool,
    end: impl FnOnce(String) + Send + 'static,
) -> UnboundedSender<(usize, Report)> {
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
    reports
}

/// For a job of several processes whose launcher does not watch. In rank 0, `end` gets the report
/// of a deadlock, and that of a probable one goes to stderr.
pub(super) fn watch_among_ranks(
    rank: &Rank,
    relay: Relay,
    end: impl FnOnce(String) + Send + 'static,
) {
    let (me, size, tasks) = (rank.world.rank(), rank.world.size(), &rank.helper.tasks);
    let inbox = relay.inbox();
    let snapshotter = rank.report_to(move |report| _ = inbox.send(Relayed::own(me, report)));
    let detector = (me == 0).then(|| {
        let ((reports, heard), (inquiries, mut asked)) = (unbounded_channel(), unbounded_channel());
        // The tree takes one copy of an inquiry to all ranks, so the others' copies go nowhere.
        let mut ranks = vec![unbounded_channel().0; size];
        ranks[0] = inquiries;
        let inbox = relay.inbox();
        tasks.spawn(task(async move {
            while let Some(inquiry) = asked.recv().await {
                let _ = inbox.send(Relayed::Inquiry { inquiry });
            }
        }));
        let is_fatal = |report: &str| {
            eprintln!("rmpi: {report}");
            false
        };
        tasks
            .spawn(task(async move { _ = detect_deadlock(ranks, heard, is_fatal).await.map(end) }));
        move |from, report| _ = (from < size).then(|| reports.send((from, report)))
    });
    tasks.spawn(task(relay.run(snapshotter, detector)));
}
