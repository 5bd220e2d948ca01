//! What the head does when a rank sends a message or ends.

use std::mem::replace;

use super::Head;
use super::job::{Caller, Job};
use crate::profile::now_ns;
use crate::protocol::link::{ADDRESS_BYTES_MAX, BIG_ENDIAN, FromRank, ToRank};
use crate::protocol::tree::{Down, End, processor_name};
use crate::sys::signals;

impl Head {
    /// The job, if it still matters and has such a rank.
    fn job_of(&mut self, job: usize, rank: usize) -> Option<&mut Job> {
        self.jobs.get_mut(&job).filter(|job| !job.cancelled && rank < job.size())
    }

    pub(super) fn tell_rank(&mut self, job: usize, rank: usize, message: ToRank) {
        if let Some(host) = self.job_of(job, rank).map(|job| job.host_of(rank)) {
            self.daemon.obey(Down::ToRank { host, job, rank, message });
        }
    }

    pub(super) fn tell_job(&mut self, job: usize, message: ToRank) {
        self.daemon.obey(Down::ToJob { job, message });
    }

    /// `rank 3 (host): cause`.
    pub(super) fn blame(&self, number: usize, rank: usize, cause: &str) -> String {
        let job = &self.jobs[&number];
        let node = job.virtual_nodes.then_some(job.ranks[rank].node);
        let host = processor_name(self.roster.name(job.host_of(rank)), node);
        let new = if job.stands_for.is_some() { "the replacement of " } else { "" };
        let (number, rank) = job.stands_for.unwrap_or((number, rank));
        let spawned = if number == 0 { String::new() } else { format!(" of spawned job {number}") };
        format!("{new}rank {rank}{spawned} ({host}): {cause}")
    }

    pub(super) fn hear_rank(&mut self, number: usize, rank: usize, message: FromRank) {
        let Some(job) = self.job_of(number, rank) else { return };
        let (size, state) = (job.size(), &mut job.ranks[rank]);
        match message {
            FromRank::Hello { big_endian, .. } if big_endian != BIG_ENDIAN => {
                self.fail_to_start(number, 1, &self.blame(number, rank, "has another byte order"));
            }
            FromRank::Hello { .. } => {
                job.claimed += usize::from(!replace(&mut state.claimed, true));
                if let Some(caller) = job.caller.take_if(|_| job.claimed == size) {
                    self.answer(caller, None);
                }
                self.check_attendance(number);
            }
            // The addresses, then the votes.
            FromRank::Address { address }
                if address.len() > ADDRESS_BYTES_MAX || job.addresses_heard == 2 * size =>
            {
                self.fail(1, &self.blame(number, rank, "sent an address too large, or too often"));
            }
            FromRank::Address { address } => {
                job.addresses_heard += usize::from(state.address.replace(address).is_none());
                if job.addresses_heard.is_multiple_of(size) {
                    let addresses =
                        job.ranks.iter_mut().filter_map(|rank| rank.address.take()).collect();
                    self.tell_job(number, ToRank::Addresses { addresses });
                }
            }
            FromRank::Finish if replace(&mut state.finished, true) => {}
            FromRank::Finish => {
                job.finished += 1;
                self.close_if_finished(number);
            }
            FromRank::Abort { code, cause, secondhand } => {
                state.aborted = true;
                let text = self.blame(number, rank, &cause);
                if secondhand { self.suspect(code, text) } else { self.fail(code, &text) }
            }
            FromRank::Report { report } => self.hear_report(number, rank, report),
            FromRank::AskClock { asked } => {
                self.tell_rank(number, rank, ToRank::Clock { asked, told: now_ns() });
            }
            FromRank::AskSocket => {}
            FromRank::Survival { request } => self.hear_request(number, rank, request),
            FromRank::Records { records } => self.hear_records(number, rank, *records),
            FromRank::Spawn { request, commands, directory, parent } => {
                let caller = Caller { job: number, rank, request };
                if let Err(why) = self.spawn(caller, commands, &directory, parent) {
                    self.answer(caller, Some(why));
                }
            }
        }
    }

    /// A job and its replacements have one closing barrier. Returns whether it has opened for anybody,
    /// or is still shut.
    pub(super) fn close_if_finished(&mut self, number: usize) -> bool {
        let family = |number: usize, job: &Job| job.stands_for.map_or(number, |(first, _)| first);
        let job = &self.jobs[&number];
        if job.finished < job.size() {
            return true;
        }
        let ours = family(number, job);
        let members = self.jobs.iter().filter(|&(&number, job)| family(number, job) == ours);
        if members.clone().any(|(_, job)| job.finished < job.size()) {
            return true;
        }
        let is_alive = members.clone().any(|(_, job)| job.ranks.iter().any(|rank| !rank.is_dead));
        for number in Vec::from_iter(members.map(|(&number, _)| number)) {
            self.jobs.entry(number).and_modify(|job| job.is_closed = true);
            self.tell_job(number, ToRank::AllFinished);
        }
        is_alive
    }

    pub(super) fn rank_ended(&mut self, number: usize, rank: usize, end: End) {
        let is_survived = self.would_survive(number, rank);
        let Some(job) = self.job_of(number, rank) else { return };
        let state = &job.ranks[rank];
        let (claimed, all_finished) = (state.claimed, job.is_closed);
        let is_killed = matches!(end, End::Killed { .. });
        let (code, cause) = match end {
            _ if state.aborted => return,
            End::Exited { code: 0 } if state.finished => return,
            // Only its end proves that it acts no more.
            End::Left if is_survived => return self.kill(number, rank),
            End::Exited { code: 0 } if !claimed && !is_survived => {
                job.absentee.get_or_insert(rank);
                return self.check_attendance(number);
            }
            End::Exited { code: 0 } => {
                let call = "it never called MPI_Finalize, or in Rust World::finalize";
                (1, format!("exited with code 0 without finishing its part in the job: {call}"))
            }
            End::Exited { code } => (code, format!("exited with code {code}")),
            End::Killed { signal } => {
                (128 + signal, format!("killed by {}", signals::describe(signal)))
            }
            End::Left => {
                (1, "ended, or dropped its link, without finishing its part in the job".into())
            }
            End::NotStarted { code, cause } => (code, cause),
        };
        // After the closing barrier an exit code is the program's verdict.
        if is_survived && (is_killed || !all_finished) {
            return self.bury(number, rank, code, &cause);
        }
        let text = self.blame(number, rank, &cause);
        match (claimed, all_finished) {
            (_, true) if self.ending.has_failed() => {}
            // Nobody waits for it, and the others may be saving their results.
            (_, true) => self.fail_later(code, &text),
            (true, _) => self.fail(code, &text),
            (false, _) => self.fail_to_start(number, code, &text),
        }
    }

    /// A program that never joins is fine, unless somebody would wait for it.
    fn check_attendance(&mut self, number: usize) {
        let job = &self.jobs[&number];
        if let Some(rank) = job.absentee.filter(|_| job.claimed > 0 || job.caller.is_some()) {
            let cause = "exited with code 0 without joining the job, which waits for it";
            self.fail_to_start(number, 1, &self.blame(number, rank, cause));
        }
    }

    pub(super) fn rank_is_gone(&mut self, number: usize, rank: usize) {
        let Some(job) = self.jobs.get_mut(&number).filter(|job| rank < job.size()) else { return };
        job.gone += usize::from(!replace(&mut job.ranks[rank].gone, true));
        if job.gone == job.size() {
            self.jobs.remove(&number);
        }
    }
}
