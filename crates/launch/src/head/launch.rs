//! From a placement to running ranks: the plan, the daemons that it needs, and their loss.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Head;
use super::job::{Caller, Job};
use super::roster::State;
use super::stdin::StdinReader;
use crate::binding::Binding;
use crate::daemon::{find_program, original_of_preloaded};
use crate::node_map::NodeMap;
use crate::placement::Placement;
use crate::protocol::stream::MESSAGE_BYTES_MAX;
use crate::protocol::tree::{App, Down, Plan, ROOT, Reach, Stdin, Stream};
use crate::rank::{Command, Network};
use crate::{hosts, sys};

/// Variables that reach other hosts unasked.
const ALWAYS_EXPORTED: [&str; 4] = ["RMPI_", "FI_", "RUST_LOG", "RUST_BACKTRACE"];

/// Variables that describe one host or session, which `-genvall` leaves behind.
const NEVER_EXPORTED: [&str; 8] = [
    "HOSTNAME",
    "DISPLAY",
    "SSH_",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_",
    "PMI_",
    "SLURM",
    "KRB5CCNAME",
];

/// Variables that describe a Slurm job, which the daemons' step would replace with its own.
const OF_SLURM_JOB: [&str; 13] = [
    "SLURM_CPUS_PER_",
    "SLURM_DISTRIBUTION",
    "SLURM_GPUS_PER_",
    "SLURM_JOB_CPUS_PER_NODE",
    "SLURM_JOB_NAME",
    "SLURM_JOB_NODELIST",
    "SLURM_JOB_NUM_NODES",
    "SLURM_NNODES",
    "SLURM_NODELIST",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_TASKS_PER_NODE",
    "SLURM_TRES_PER_TASK",
];

impl Head {
    pub(super) fn launch_first(
        &mut self,
        placement: &Placement,
        binding: Binding,
    ) -> Result<(), String> {
        let programs = std::mem::take(&mut self.options.programs);
        let commands =
            programs.into_iter().zip(&placement.ranks_of_app).map(|(program, &ranks)| {
                let (args, env, directory) = (program.args, program.env, program.directory);
                Command { args, env, directory, ..Command::new(program.name, ranks) }
            });
        // Absolute paths work even from a directory that has been deleted.
        let origin = std::env::current_dir().unwrap_or_default();
        let mut plan = self.plan(commands.collect(), &origin, placement)?;
        (plan.binding, plan.report_bindings) = (binding, self.options.report_bindings);
        if let Some(rank) = self.options.stdin {
            let host = plan.host_of_node[placement.node_of_rank[rank] as usize];
            let shared = host == ROOT && !io::stdin().is_terminal();
            plan.stdin = if shared { Stdin::Shared { rank } } else { Stdin::Forwarded { rank } };
        }
        self.launch(plan, placement, None)
    }

    /// A plan for unbound ranks that have neither stdin nor parent.
    pub(super) fn plan(
        &mut self,
        commands: Vec<Command>,
        origin: &Path,
        placement: &Placement,
    ) -> Result<Plan, String> {
        let host_of_node: Vec<usize> =
            placement.host_of_node.iter().map(|host| self.roster.enrol(host)).collect();
        let preload = self.options.preload && host_of_node.iter().any(|&host| host != ROOT);
        let apps = commands.into_iter().map(|command| self.app(command, origin, preload));
        let apps: Vec<App> = apps.collect::<Result<_, _>>()?;
        if apps.iter().flat_map(|app| &app.image).map(Vec::len).sum::<usize>()
            > MESSAGE_BYTES_MAX / 2
        {
            return Err("--preload copies at most 1 GiB of programs".into());
        }
        // With further hosts listed, a spawned job may have to reach this one from there.
        let loopback_only = host_of_node.iter().all(|&host| host == host_of_node[0])
            && self.shared_hosts.as_ref().is_none_or(|hosts| hosts.len() == 1);
        let unlucky = |error| format!("cannot draw random bytes: {error}");
        Ok(Plan {
            id: u64::from_le_bytes(sys::random().map_err(unlucky)?),
            secret: sys::random().map_err(unlucky)?,
            apps,
            nodes: NodeMap::new(&placement.node_of_rank),
            host_of_node,
            virtual_nodes: placement.virtual_nodes,
            fabrics: self.options.fabrics,
            network: Network { loopback_only, ..self.options.network.clone() },
            binding: Binding::Unbound,
            report_bindings: false,
            stdin: Stdin::Nobody,
            stdout: self.console.sink(Stream::Stdout),
            stderr: self.console.sink(Stream::Stderr),
            parent: None,
            survives: self.options.survives,
            slot: None,
        })
    }

    fn app(&self, command: Command, origin: &Path, preload: bool) -> Result<App, String> {
        let among = |prefixes: &[&str], name: &OsStr| {
            prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
        };
        let exported = std::env::vars_os().filter(|(name, _)| {
            among(&ALWAYS_EXPORTED, name)
                || (hosts::in_slurm_allocation() && among(&OF_SLURM_JOB, name))
                || (self.options.export_all && !among(&NEVER_EXPORTED, name))
        });
        let mut app = App {
            ranks: command.ranks,
            program: original_of_preloaded(&command.program).into(),
            args: command.args,
            env: exported.chain(self.options.env.iter().cloned()).chain(command.env).collect(),
            origin: origin.into(),
            directory: command.directory.map(|directory| origin.join(directory)),
            image: None,
        };
        if preload {
            let failed = |error| format!("cannot preload `{}`: {error}", app.program.display());
            let path = find_program(&app.program, std::env::var_os("PATH").as_deref(), &[origin]);
            let path = path.map_err(failed)?;
            app.image = Some(std::fs::read(&path).map_err(failed)?);
            app.program = path.into();
        }
        Ok(app)
    }

    /// Starts the daemons that are missing. The ranks start only when all of those are ready.
    pub(super) fn launch(
        &mut self,
        plan: Plan,
        placement: &Placement,
        caller: Option<Caller>,
    ) -> Result<(), String> {
        let mut job = Job::new(plan, &placement.node_of_rank, caller);
        self.console.prepare(self.jobs_launched, job.size())?;
        let hosts = job.host_of_node.iter().copied();
        job.awaited_hosts =
            hosts.clone().filter(|&host| self.roster.state(host) != State::Ready).collect();
        let absent: Vec<usize> =
            hosts.filter(|&host| self.roster.state(host) == State::Absent).collect();
        if !absent.is_empty() {
            let reach = self.reach()?;
            absent.iter().for_each(|&host| self.roster.set_state(host, State::Starting));
            let hosts = absent.iter().map(|&host| self.roster.remote(host)).collect();
            self.daemon.obey(Down::Grow { host: ROOT, reach, hosts });
        }
        self.add_job(job);
        self.start_ready_jobs();
        Ok(())
    }

    pub(super) fn add_job(&mut self, job: Job) {
        self.jobs.insert(self.jobs_launched, job);
        self.jobs_launched += 1;
    }

    fn reach(&self) -> Result<Reach, String> {
        let options = &self.options;
        let plain_ssh = || (!hosts::in_slurm_allocation()).then(|| vec![OsString::from("ssh")]);
        let ssh = options.ssh.clone().or_else(plain_ssh);
        let daemon = match &options.remote_rmpirun {
            Some(path) => Some(path.clone()),
            None if options.preload && ssh.is_some() => None,
            None => Some(self.find_rmpirun()?),
        };
        let patience_ms = options.launch_timeout.as_millis() as u64;
        let silence_ms = options.silence_timeout.as_millis() as u64;
        Ok(Reach {
            ssh,
            fanout: options.ssh_fanout,
            daemon,
            patience_ms,
            silence_ms,
            is_flat: options.survives,
        })
    }

    /// An embedded head looks beside its program, where cargo builds it, and on the `PATH`.
    fn find_rmpirun(&self) -> Result<PathBuf, String> {
        let own =
            std::env::current_exe().map_err(|error| format!("cannot find myself: {error}"))?;
        if self.signals.is_some() {
            return Ok(own);
        }
        let beside = own.ancestors().skip(1).take(2).map(|directory| directory.join("rmpirun"));
        let here = std::env::current_dir().unwrap_or_default();
        let on_path =
            || find_program("rmpirun".as_ref(), std::env::var_os("PATH").as_deref(), &[&here]);
        let found = beside.into_iter().find(|path| path.is_file()).or_else(|| on_path().ok());
        found.ok_or(
            "spawning on another host needs rmpirun, beside this program or on the PATH".into(),
        )
    }

    pub(super) fn host_is_ready(&mut self, host: usize) {
        self.roster.set_state(host, State::Ready);
        self.jobs.values_mut().for_each(|job| _ = job.awaited_hosts.remove(&host));
        self.start_ready_jobs();
    }

    fn start_ready_jobs(&mut self) {
        let mut reader = None;
        for (&number, job) in self.jobs.iter_mut().filter(|(_, job)| job.awaited_hosts.is_empty()) {
            let Some(plan) = job.unlaunched.take() else { continue };
            if let Stdin::Forwarded { rank } = plan.stdin {
                reader = Some(job.host_of(rank));
            }
            self.daemon.obey(Down::Launch { job: number, plan });
        }
        match reader.map(|host| StdinReader::start(host, self.mailbox.source.sender())) {
            Some(Ok(reader)) => self.stdin = Some(reader),
            Some(Err(error)) => {
                self.fail(1, &format!("cannot read stdin: {}", sys::explain(&error)))
            }
            None => {}
        }
    }

    pub(super) fn hosts_are_lost(&mut self, hosts: &[usize], cause: &str) {
        hosts.iter().for_each(|&host| self.roster.set_state(host, State::Absent));
        let hosts: HashSet<usize> = hosts.iter().copied().collect();
        for number in Vec::from_iter(self.jobs.keys().copied()) {
            let Some(job) = self.jobs.get(&number) else { continue };
            let lost: Vec<_> = job.living().filter(|(_, host)| hosts.contains(host)).collect();
            if !lost.iter().all(|&(rank, _)| self.would_survive(number, rank)) {
                self.fail_to_start(number, 1, cause);
            }
            for (rank, _) in lost {
                if self.would_survive(number, rank) {
                    self.survival.lost_hosts.extend(&hosts);
                    self.bury(number, rank, 1, cause);
                }
                self.rank_is_gone(number, rank);
            }
        }
    }
}
