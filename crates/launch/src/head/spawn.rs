//! Jobs that ranks ask for.

use std::collections::HashMap;
use std::path::Path;

use super::Head;
use super::job::Caller;
use crate::hosts::{self, Host};
use crate::placement::{self, Demand, Placement, Pool, Rules};
use crate::protocol::link::ToRank;
use crate::protocol::tree::Down;
use crate::rank::Command;

impl Head {
    /// An error is sent to the rank that asked. Otherwise it is answered once the new ranks have
    /// joined, or have failed to.
    pub(super) fn spawn(
        &mut self,
        caller: Caller,
        commands: Vec<Command>,
        origin: &Path,
        parent: String,
    ) -> Result<(), String> {
        if self.ending.is_under_way() {
            return Err("the job is ending".into());
        }
        if commands.is_empty() || commands.iter().any(|command| command.ranks == 0) {
            return Err("a spawn needs at least one command, and each at least one rank".into());
        }
        let known = hosts::Known::new(self.shared_hosts.as_deref().unwrap_or_default());
        let demand = |command: &Command| {
            let hosts = command.hosts.as_deref().map(hosts::parse_list).transpose()?;
            let hosts = hosts.map(|hosts| known.complete(hosts));
            Ok(Demand { ranks: Some(command.ranks), hosts })
        };
        let demands = commands.iter().map(demand).collect::<Result<_, String>>()?;

        let asker = &self.jobs[&caller.job];
        let (home, home_is_closed) = (asker.host_of(caller.rank), asker.loopback_only);
        let hosts =
            self.shared_hosts.clone().unwrap_or_else(|| vec![self.roster.host(home).clone()]);
        let placement = self.place_beside_others(demands, hosts)?;
        self.options
            .fabrics
            .check_nodes(placement.host_of_node.len())
            .map_err(|error| error.to_string())?;

        let survives = commands.iter().any(|command| command.survives == Some(true));
        let mut plan = self.plan(commands, origin, &placement)?;
        plan.survives |= survives;
        plan.network.loopback_only &= home_is_closed && plan.host_of_node[0] == home;
        plan.parent = Some(parent);
        self.launch(plan, &placement, Some(caller))
    }

    /// Takes the free slots of those `hosts` that are not lost, and then more.
    pub(super) fn place_beside_others(
        &self,
        demands: Vec<Demand>,
        mut hosts: Vec<Host>,
    ) -> Result<Placement, String> {
        let mut load: HashMap<usize, usize> = HashMap::new();
        for job in self.jobs.values() {
            let living = job.living().filter(|&(rank, _)| !job.ranks[rank].is_dead);
            living.for_each(|(_, host)| *load.entry(host).or_default() += 1);
        }
        let is_lost = |host: &Host| {
            self.roster.find(host).is_some_and(|host| self.survival.lost_hosts.contains(&host))
        };
        if !hosts.iter().all(is_lost) {
            hosts.retain(|host| !is_lost(host));
        }
        let given =
            |host: &_| self.roster.find(host).and_then(|host| load.get(&host)).map_or(0, |n| *n);
        // The last spawn's ranks may still be exiting, so slots guide a spawn and never refuse it.
        let rules = Rules { oversubscribe: true, ..Rules::default() };
        placement::place(demands, Some(Pool::new(hosts, given)), &rules, || 1)
    }

    pub(super) fn answer(&mut self, caller: Caller, error: Option<String>) {
        self.tell_rank(caller.job, caller.rank, ToRank::Spawned { request: caller.request, error });
    }

    /// If the job is a spawn whose ranks have not all joined, only the spawn fails. Otherwise the
    /// whole run does.
    pub(super) fn fail_to_start(&mut self, number: usize, code: i32, text: &str) {
        let Some(job) = self.jobs.get_mut(&number).filter(|job| !job.cancelled) else { return };
        let Some(caller) = job.caller.take() else { return self.fail(code, text) };
        job.cancelled = true;
        if job.unlaunched.is_some() {
            self.jobs.remove(&number);
        }
        self.daemon.obey(Down::Stop { job: Some(number), signal: libc::SIGKILL, grace_ms: 0 });
        self.answer(caller, Some(text.to_owned()));
    }
}
