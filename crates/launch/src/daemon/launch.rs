//! Starts this host's share of a job.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::Resource;

use super::context::Context;
use super::program::Program;
use super::rank::{DESCRIPTORS_PER_RANK, Rank, Start};
use crate::binding::{Binding, Topology};
use crate::protocol::link::{BIG_ENDIAN, VERSION, Welcome};
use crate::protocol::tree::{End, Plan, Up, processor_name};
use crate::sys;
use crate::sys::process::LINK_DESCRIPTOR;

/// One of this host's ranks.
struct LocalRank {
    rank: usize,
    node: u32,
    app: usize,
}

#[derive(Default)]
struct Node {
    size: usize,
    started: usize,
    memory: Option<OwnedFd>,
}

/// Stops at the first rank that fails to start. `others` ranks already run on this host.
pub(super) fn launch(job: usize, plan: &Plan, others: usize, context: &mut Context) -> Vec<Rank> {
    let node_of_rank = plan.nodes.expand().unwrap_or_default();
    let app_of_rank =
        plan.apps.iter().enumerate().flat_map(|(index, app)| std::iter::repeat_n(index, app.ranks));
    let locals: Vec<LocalRank> = (node_of_rank.iter().zip(app_of_rank).enumerate())
        .filter(|(_, (node, _))| plan.host_of_node.get(**node as usize) == Some(&context.host))
        .map(|(rank, (&node, app))| LocalRank { rank, node, app })
        .collect();

    let mut started = Vec::new();
    let share = Share { job, plan, size: node_of_rank.len(), locals: &locals, others };
    if !locals.is_empty()
        && let Err(error) = share.start(&mut started, context)
    {
        let LocalRank { rank, app, .. } = locals[started.len()];
        // The exit codes that a shell gives for a program that it cannot find or run.
        let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        let program = plan.apps[app].program.display();
        let cause = format!("cannot start `{program}`: {}", sys::explain(&error));
        context.news.push_back(Up::Ended { job, rank, end: End::NotStarted { code, cause } });
        let unstarted = &locals[started.len()..];
        context.news.extend(unstarted.iter().map(|local| Up::Gone { job, rank: local.rank }));
    }
    started
}

struct Share<'a> {
    job: usize,
    plan: &'a Plan,
    size: usize,
    locals: &'a [LocalRank],
    others: usize,
}

impl Share<'_> {
    fn start(&self, started: &mut Vec<Rank>, context: &mut Context) -> io::Result<()> {
        let (plan, ranks_on_machine) = (self.plan, self.others + self.locals.len());
        check_descriptors(ranks_on_machine)?;
        if !plan.network.loopback_only && !plan.network.interfaces.is_empty() {
            plan.network.addresses()?;
        }
        let (host, cores_on_machine) = (sys::hostname(), sys::usable_cpus());
        let name =
            |local: &LocalRank| processor_name(&host, plan.virtual_nodes.then_some(local.node));
        let cpus = self.bind(name, context)?;
        let null = File::open("/dev/null")?;
        let mut nodes: HashMap<u32, Node> = HashMap::new();
        self.locals.iter().for_each(|local| nodes.entry(local.node).or_default().size += 1);

        for locals in self.locals.chunk_by(|a, b| a.app == b.app) {
            let program = Program::prepare(&plan.apps[locals[0].app], context.host)?;
            if self.size > 1 {
                super::other_mpi::refuse_if_linked(&program.linkage, program.has_mpich_abi)?;
            }
            for local in locals {
                let node = nodes.entry(local.node).or_default();
                if node.started == 0 && plan.fabrics.has_shm() {
                    node.memory = Some(sys::node_memory()?);
                }
                let welcome = Welcome {
                    version: VERSION,
                    big_endian: BIG_ENDIAN,
                    id: plan.id,
                    secret: plan.secret,
                    rank: local.rank,
                    nodes: plan.nodes.clone(),
                    processor_name: name(local),
                    app: local.app,
                    fabrics: plan.fabrics.with_tcp(),
                    network: plan.network.clone(),
                    ranks_on_machine,
                    cores_on_machine,
                    daemon_pid: std::process::id(),
                    parent: plan.parent.clone(),
                    has_ofi: Some(plan.fabrics.has_ofi()),
                    survives: Some(plan.survives),
                    slot: plan.slot,
                };
                let start = Start {
                    welcome,
                    memory: node.memory.as_ref().map(AsFd::as_fd),
                    variables: self.variables(local, node),
                    cpus: cpus.get(started.len()).map(Vec::as_slice),
                    null: null.as_fd(),
                };
                started.push(Rank::start(self.job, plan, &program, start, context)?);
                node.started += 1;
                if node.started == node.size {
                    node.memory = None;
                }
            }
        }
        Ok(())
    }

    /// The CPUs of each local rank, or none if the ranks are unbound.
    fn bind(
        &self,
        name: impl Fn(&LocalRank) -> String,
        context: &mut Context,
    ) -> io::Result<Vec<Vec<usize>>> {
        if self.plan.binding == Binding::Unbound && !self.plan.report_bindings {
            return Ok(Vec::new());
        }
        let topology = Topology::of_this_thread()?;
        let ranks = Vec::from_iter(self.locals.iter().map(|local| local.rank));
        let cpus = self.plan.binding.assign(&topology, &ranks).map_err(io::Error::other)?;
        if self.plan.report_bindings {
            for (index, local) in self.locals.iter().enumerate() {
                let binding = topology.describe(cpus.get(index));
                let text = format!("rank {} ({}): {binding}", local.rank, name(local));
                context.news.push_back(Up::Note { text });
            }
        }
        Ok(cpus)
    }

    fn variables(&self, local: &LocalRank, node: &Node) -> Vec<(&'static str, String)> {
        let variables: [(&[&str], usize); 6] = [
            (&["RMPI_RANK", "OMPI_COMM_WORLD_RANK"], local.rank),
            (&["RMPI_SIZE", "OMPI_COMM_WORLD_SIZE"], self.size),
            (&["RMPI_NODE"], local.node as usize),
            (&["RMPI_APPNUM"], local.app),
            (&["RMPI_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"], node.started),
            (&["RMPI_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"], node.size),
        ];
        let spell = |(names, value): (&'static [&str], usize)| {
            names.iter().map(move |&name| (name, value.to_string()))
        };
        variables.into_iter().flat_map(spell).collect()
    }
}

/// Refuses, before it has started any, more ranks than the daemon could watch.
fn check_descriptors(ranks: usize) -> io::Result<()> {
    let needed = (ranks * DESCRIPTORS_PER_RANK + 32).max(LINK_DESCRIPTOR as usize + 1) as u64;
    match rustix::process::getrlimit(Resource::Nofile).current {
        Some(limit) if limit < needed => Err(io::Error::other(format!(
            "{ranks} ranks on one host need {needed} descriptors, and the limit is {limit}: raise \
             the hard limit of `ulimit -n`"
        ))),
        _ => Ok(()),
    }
}
