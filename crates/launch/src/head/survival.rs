//! The head of a job that survives its ranks: it declares deaths, settles broken connections, and starts
//! replacements.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use super::Head;
use super::ending::SUSPICION_PATIENCE;
use crate::binding::Binding;
use crate::diagnosis::Report;
use crate::node_map::NodeMap;
use crate::placement::Demand;
use crate::protocol::link::ToRank;
use crate::protocol::tree::{App, Down, Plan, Stdin};
use crate::survival::{Arbiter, News, Order, ProcessId, Request, Slot};

/// A job's number, and a rank in it.
type Member = (usize, usize);

/// What it takes to replace a dead rank.
#[derive(Clone)]
struct Vacancy {
    plan: Rc<Plan>,
    rank: usize,
    host: usize,
    stands_for: Member,
}

/// A connection that has failed between two ranks, both of which seem to live.
struct Suspicion {
    due: Instant,
    accuser: Member,
    accused: Member,
    cause: String,
}

#[derive(Default)]
pub(super) struct Survival {
    arbiter: Arbiter,
    vacancies: HashMap<ProcessId, Vacancy>,
    /// Oldest first.
    suspicions: Vec<Suspicion>,
    /// Nothing new is placed on these.
    pub(super) lost_hosts: HashSet<usize>,
}

impl Survival {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.suspicions.first().map(|suspicion| suspicion.due)
    }
}

impl Head {
    pub(super) fn would_survive(&self, number: usize, rank: usize) -> bool {
        let state = self.jobs.get(&number).and_then(|job| job.ranks.get(rank));
        !self.ending.is_under_way() && state.is_some_and(|it| it.is_expendable && !it.aborted)
    }

    pub(super) fn kill(&mut self, job: usize, rank: usize) {
        self.daemon.obey(Down::Kill { host: self.jobs[&job].host_of(rank), job, rank });
    }

    /// A rank that the job [would survive](Self::would_survive) acts no more.
    pub(super) fn bury(&mut self, number: usize, rank: usize, code: i32, cause: &str) {
        let text = self.blame(number, rank, cause);
        let job = self.jobs.get_mut(&number).expect("it would survive");
        let plan = job.recipe.clone().expect("an expendable rank's job has one");
        if std::mem::replace(&mut job.ranks[rank].is_dead, true) {
            return;
        }
        job.finished += usize::from(!std::mem::replace(&mut job.ranks[rank].finished, true));
        let (process, was_closed) = (ProcessId { job: plan.id, rank }, job.is_closed);
        let stands_for = job.stands_for.unwrap_or((number, rank));
        let vacancy = Vacancy { plan, rank, host: job.host_of(rank), stands_for };
        self.survival.vacancies.insert(process, vacancy);
        self.console.say(&text);
        if was_closed {
            return;
        }
        self.hear_report(number, rank, Report::Dead);
        self.survival.arbiter.bury(process, cause);
        self.carry_out_orders();
        if !self.close_if_finished(number) && stands_for.0 == 0 {
            self.fail(code, "no rank has survived");
        }
    }

    pub(super) fn hear_request(&mut self, number: usize, rank: usize, request: Request) {
        let job = self.jobs.get_mut(&number).expect("the caller has found it");
        match request {
            Request::Watch if std::mem::replace(&mut job.ranks[rank].watches, true) => {}
            Request::Watch => {
                job.watchers += 1;
                for news in self.survival.arbiter.history().to_vec() {
                    self.tell_rank(number, rank, ToRank::Survival { news });
                }
            }
            Request::Begin => job.ranks[rank].is_expendable = job.recipe.is_some(),
            Request::Suspect { process, cause } => {
                self.hear_suspicion((number, rank), process, cause)
            }
            request => {
                self.survival.arbiter.hear(request);
                self.carry_out_orders();
            }
        }
    }

    fn carry_out_orders(&mut self) {
        for order in self.survival.arbiter.take_orders() {
            match order {
                Order::Tell(news) => self.tell_watchers(&news),
                Order::Replace { .. } if self.ending.is_under_way() => {}
                Order::Replace { dead, job, slot } => {
                    if let Err(why) = self.replace(dead, job, slot) {
                        self.fail(1, &format!("cannot replace a dead rank: {why}"));
                    }
                }
            }
        }
    }

    fn tell_watchers(&mut self, news: &News) {
        let message = || ToRank::Survival { news: news.clone() };
        for number in Vec::from_iter(self.jobs.keys().copied()) {
            let job = &self.jobs[&number];
            if job.watchers == job.size() {
                self.tell_job(number, message());
            } else {
                let watchers = Vec::from_iter((0..job.size()).filter(|&it| job.ranks[it].watches));
                watchers.into_iter().for_each(|rank| self.tell_rank(number, rank, message()));
            }
        }
    }

    /// The replacement runs on the dead rank's host, unless that is lost.
    fn replace(&mut self, dead: ProcessId, id: u64, slot: Slot) -> Result<(), String> {
        let vacancy = self.survival.vacancies.get(&dead).ok_or("another launcher started it")?;
        let Vacancy { plan, rank, host, stands_for } = vacancy.clone();
        let own = vec![self.roster.host(host).clone()];
        let listed = self.shared_hosts.clone().filter(|_| self.survival.lost_hosts.contains(&host));
        let in_use = || plan.host_of_node.iter().map(|&it| self.roster.host(it).clone()).collect();
        let hosts = match listed {
            Some(listed) => listed,
            None if self.survival.lost_hosts.contains(&host) => in_use(),
            None => own,
        };
        let placement =
            self.place_beside_others(vec![Demand { ranks: Some(1), hosts: None }], hosts)?;

        // The other programs keep their places, with no ranks, so that its own has the same index.
        let mut end = 0;
        let apps = plan.apps.iter().map(|app| {
            end += app.ranks;
            App { ranks: usize::from((end - app.ranks..end).contains(&rank)), ..app.clone() }
        });
        let plan = Plan {
            id,
            secret: crate::sys::random().map_err(|error| error.to_string())?,
            apps: apps.collect(),
            nodes: NodeMap::new(&placement.node_of_rank),
            host_of_node: placement.host_of_node.iter().map(|it| self.roster.enrol(it)).collect(),
            virtual_nodes: false,
            binding: Binding::Unbound,
            report_bindings: false,
            stdin: Stdin::Nobody,
            parent: None,
            slot: Some(slot),
            ..Plan::clone(&plan)
        };
        let number = self.jobs_launched;
        self.launch(plan, &placement, None)?;
        self.jobs.entry(number).and_modify(|job| job.stands_for = Some(stands_for));
        Ok(())
    }

    fn is_living(&self, (number, rank): Member) -> bool {
        self.jobs.get(&number).is_some_and(|job| !job.is_closed && !job.ranks[rank].is_dead)
    }

    fn hear_suspicion(&mut self, accuser: Member, process: ProcessId, cause: String) {
        let has_it = |job: &super::Job| job.recipe.as_ref().is_some_and(|it| it.id == process.job);
        let number = self.jobs.iter().find(|(_, job)| has_it(job)).map(|(&number, _)| number);
        let accused = number.map(|number| (number, process.rank));
        match accused.filter(|&it| self.would_survive(it.0, it.1) && self.is_living(it)) {
            _ if self.survival.arbiter.is_dead(process) => {}
            Some(accused) => {
                // Most often its death is about to be heard of.
                let due = Instant::now() + SUSPICION_PATIENCE;
                self.survival.suspicions.push(Suspicion { due, accuser, accused, cause });
            }
            None => {
                let news = News::Dismissal { process, cause };
                self.tell_rank(accuser.0, accuser.1, ToRank::Survival { news });
            }
        }
    }

    /// Kills one end of each connection that stays broken, beginning with the rank that has most of them.
    pub(super) fn judge_suspects(&mut self, now: Instant) {
        while self.survival.deadline().is_some_and(|due| due <= now) {
            let mut open = std::mem::take(&mut self.survival.suspicions);
            open.retain(|it| self.is_living(it.accuser) && self.is_living(it.accused));
            let is_due = open.first().is_some_and(|oldest| oldest.due <= now);
            let is_mortal = |(number, rank)| self.would_survive(number, rank);
            if let Some((culprit, worst)) = most_cut_off(&open, is_mortal).filter(|_| is_due) {
                let complaint = self.blame(worst.accuser.0, worst.accuser.1, &worst.cause);
                let verdict = format!("is cut off, and will be killed. {complaint}");
                self.console.say(&self.blame(culprit.0, culprit.1, &verdict));
                self.kill(culprit.0, culprit.1);
                open.retain(|it| it.accuser != culprit && it.accused != culprit);
            } else if is_due {
                // The job is ending.
                open.clear();
            }
            self.survival.suspicions = open;
        }
    }
}

/// Of two that are alike, the accused. With it comes a suspicion that involves it.
fn most_cut_off(
    suspicions: &[Suspicion],
    is_mortal: impl Fn(Member) -> bool,
) -> Option<(Member, &Suspicion)> {
    let ends = suspicions.iter().flat_map(|it| [(it.accuser, it), (it.accused, it)]);
    let mut counts = HashMap::<Member, usize>::new();
    ends.clone().for_each(|(end, _)| *counts.entry(end).or_default() += 1);
    ends.filter(|&(end, _)| is_mortal(end))
        .max_by_key(|&(end, it)| (counts[&end], end == it.accused))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rank_with_most_broken_connections_goes_even_if_nobody_accuses_it() {
        let culprit = |pairs: &[(usize, usize)]| {
            let suspicion = |&(one, other)| Suspicion {
                due: Instant::now(),
                accuser: (0, one),
                accused: (0, other),
                cause: String::new(),
            };
            most_cut_off(&Vec::from_iter(pairs.iter().map(suspicion)), |_| true).unwrap().0.1
        };
        assert_eq!(culprit(&[(0, 1)]), 1);
        assert_eq!(culprit(&[(0, 1), (0, 2), (0, 3)]), 0);
        assert_eq!(culprit(&[(1, 0), (2, 0), (2, 3), (3, 0)]), 0);
    }
}
