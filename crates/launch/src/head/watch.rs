//! The head's watch for deadlocks, and its pictures of running jobs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Head;
use crate::diagnosis::{DeadlockDetector, Finding, Report};
use crate::protocol::link::ToRank;

const DEADLOCKED: i32 = 1;
/// How long a picture waits for ranks that do not answer.
const PICTURE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watch {
    /// By job, each begun when first needed.
    detectors: BTreeMap<usize, DeadlockDetector>,
    /// When the open pictures are shown, complete or not.
    pictures_due: Option<Instant>,
}

impl Watch {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.detectors
            .values()
            .filter_map(DeadlockDetector::deadline)
            .chain(self.pictures_due)
            .min()
    }

    pub(super) fn is_taking_pictures(&self) -> bool {
        self.pictures_due.is_some()
    }
}

impl Head {
    fn detector(&mut self, job: usize) -> &mut DeadlockDetector {
        self.watch
            .detectors
            .entry(job)
            .or_insert_with(|| DeadlockDetector::new(self.jobs[&job].size()))
    }

    pub(super) fn hear_report(&mut self, job: usize, rank: usize, report: Report) {
        self.detector(job).hear(rank, report);
    }

    /// Asks every job that uses rmpi what its ranks are doing, and returns whether there is one.
    pub(super) fn open_pictures(&mut self) -> bool {
        let joined =
            self.jobs.iter().filter(|(_, job)| job.claimed > 0 && job.finished < job.size());
        let jobs: Vec<usize> = joined.map(|(&number, _)| number).collect();
        for &job in &jobs {
            let inquiry = self.detector(job).open_picture();
            self.tell_job(job, ToRank::Inquiry { inquiry });
            self.watch.pictures_due.get_or_insert(Instant::now() + PICTURE_PATIENCE);
        }
        !jobs.is_empty()
    }

    pub(super) fn keep_watch(&mut self, now: Instant) {
        let is_running = |job: &usize| {
            self.jobs.get(job).is_some_and(|job| !job.cancelled && job.finished < job.size())
        };
        self.watch.detectors.retain(|job, _| is_running(job) && !self.ending.is_under_way());

        let detectors = &mut self.watch.detectors;
        let is_complete = !detectors.values().any(DeadlockDetector::picture_is_incomplete);
        if self.watch.pictures_due.take_if(|due| is_complete || *due <= now).is_some() {
            for (&job, detector) in detectors.iter_mut() {
                let picture = detector.close_picture(&of_job(job, "what the ranks are doing:"));
                picture.inspect(|picture| self.console.say(picture));
            }
        }

        let findings: Vec<_> = detectors
            .iter_mut()
            .filter_map(|(&job, detector)| Some((job, detector.poll(now)?)))
            .collect();
        for (job, finding) in findings {
            match finding {
                Finding::Ask(inquiry) => self.tell_job(job, ToRank::Inquiry { inquiry }),
                Finding::Deadlock(report) => self.fail(DEADLOCKED, &of_job(job, &report)),
                Finding::Probable(report) => self.console.say(&of_job(job, &report)),
            }
        }
    }
}

pub(super) fn of_job(job: usize, text: &str) -> String {
    if job == 0 { text.to_owned() } else { format!("spawned job {job}: {text}") }
}
