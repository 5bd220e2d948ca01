//! Keeps the records of each job, and turns them into a report and a trace when it is over.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::Head;
use super::watch::of_job;
use crate::profile::{
    Clocks, Records, Run, Timeline, TraceFile, clock_name, count_dropped, duration, now_ns, report,
};

pub(super) struct Profile {
    /// When the timeline begins.
    origin: u64,
    clocks: Clocks,
    /// By job and rank.
    runs: BTreeMap<usize, Vec<Run>>,
    has_heard: bool,
    /// Made when the first job is over, so that a launch that fails leaves an older trace alone.
    file: Option<TraceFile>,
    clock_error_ns: u64,
}

impl Profile {
    pub(super) fn new() -> Self {
        Self {
            origin: now_ns(),
            clocks: Clocks::new(clock_name()),
            runs: BTreeMap::new(),
            has_heard: false,
            file: None,
            clock_error_ns: 0,
        }
    }

    fn add_to_trace(&mut self, path: &Path, job: usize, runs: &[Run]) -> io::Result<()> {
        let mut file = self.file.take().map_or_else(|| TraceFile::create(path), Ok)?;
        let timeline = Timeline::new(runs, &self.clocks, self.origin);
        let of_job = if job == 0 { String::new() } else { format!(" of spawned job {job}") };
        file.add(&timeline, &of_job)?;
        self.clock_error_ns = self.clock_error_ns.max(timeline.error_ns);
        self.file = Some(file);
        Ok(())
    }
}

impl Head {
    pub(super) fn hear_records(&mut self, number: usize, rank: usize, records: Records) {
        let Some(profile) = &mut self.profile else { return };
        let job = &self.jobs[&number];
        let blank = |rank| Run::on(self.roster.name(job.host_of(rank)));
        let runs = profile.runs.entry(number);
        let run = &mut runs.or_insert_with(|| (0..job.size()).map(blank).collect())[rank];
        if run.totals.is_none() {
            run.clock = profile.clocks.enrol(records.clock.clone());
        }
        profile.clocks.learn(run.clock, &records.round_trips);
        run.extend(records);
        profile.has_heard = true;
    }

    /// Writes the report and the trace of each job that is over.
    pub(super) fn publish_records(&mut self) {
        let Some(mut profile) = self.profile.take() else { return };
        let is_all_over = self.awaits_no_rank();
        let is_over = |job: &usize, _: &mut _| is_all_over || !self.jobs.contains_key(job);
        for (job, runs) in profile.runs.extract_if(.., is_over).collect::<Vec<_>>() {
            if self.options.report {
                self.console.say(&of_job(job, &report(&runs)));
            }
            let Some(path) = self.options.trace.clone() else { continue };
            if let Err(error) = profile.add_to_trace(&path, job, &runs) {
                self.trace_failed(&path, &error);
            } else if let Some((dropped, ranks)) = count_dropped(&runs) {
                let text = format!(
                    "the trace is cut short: {dropped} later events of {ranks} were dropped; \
                     raise --trace-events"
                );
                self.console.say(&of_job(job, &text));
            }
        }
        if is_all_over {
            self.close_profile(profile);
        } else {
            self.profile = Some(profile);
        }
    }

    fn close_profile(&mut self, profile: Profile) {
        if !profile.has_heard {
            self.console.say("nothing to report or trace: no rank began a run of rmpi");
        }
        let (Some(file), Some(path)) = (profile.file, self.options.trace.clone()) else { return };
        let clocks = match profile.clock_error_ns {
            0 => String::new(),
            error => format!("; each host's clock is aligned to within {}", duration(error)),
        };
        match file.close() {
            Ok(()) => self.console.say(&format!("wrote the trace {}{clocks}", path.display())),
            Err(error) => self.trace_failed(&path, &error),
        }
    }

    fn trace_failed(&mut self, path: &Path, error: &io::Error) {
        self.options.trace = None;
        let text = format!("cannot write the trace {}: {error}", path.display());
        if self.ending.is_under_way() { self.console.say(&text) } else { self.fail_later(1, &text) }
    }
}
