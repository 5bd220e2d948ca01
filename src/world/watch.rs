//! Sets the ranks' witnesses to work, under whoever weighs their reports.

use std::sync::Arc;

use rmpi_launch::diagnosis::{Inquiry, Report};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::wiring::Rank;
use crate::observe::diagnosis::hold_inquest;

impl Rank {
    /// Returns where inquiries go.
    pub(super) fn report_to(
        &self,
        report: impl Fn(Report) + Send + 'static,
    ) -> UnboundedSender<Inquiry> {
        let (inquiries, asked) = unbounded_channel();
        self.helper.tasks.spawn(Arc::clone(&self.witness).testify(asked, report));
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
    let witness = |(index, rank): (usize, &Rank)| {
        let reports = reports.clone();
        rank.report_to(move |report| _ = reports.send((index, report)))
    };
    let is_fatal = move |report: &str| {
        if tolerates_probable {
            eprintln!("rmpi: {report}");
        }
        !tolerates_probable
    };
    let inquest = hold_inquest(ranks.iter().enumerate().map(witness).collect(), heard, is_fatal);
    ranks[0].helper.tasks.spawn(async { inquest.await.map(end) });
}
