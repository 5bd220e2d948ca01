//! From options to a placement and a binding, with every objection raised before anything starts.

use super::options::{Options, Program};
use crate::binding::{Binding, Level};
use crate::hosts::{self, Host};
use crate::placement::{self, Demand, Placement, Pool};
use crate::sys;

/// Also returns the hosts that programs share, spawned ones included.
pub(super) fn place(options: &Options) -> Result<(Option<Vec<Host>>, Placement), String> {
    let allocation = hosts::allocation()?;
    let beside = hosts_of(&options.current, allocation.as_deref())?;
    let mut demands = Vec::new();
    // The hosts before the first program are the whole job's.
    let mut shared = beside;
    for (index, program) in options.programs.iter().enumerate() {
        let mut hosts = hosts_of(program, shared.as_deref().or(allocation.as_deref()))?;
        if program.ranks.is_none() && hosts.is_none() && options.programs.len() > 1 {
            return Err(format!(
                "`{}` needs -n, as one of several programs",
                program.name.display()
            ));
        }
        if index == 0 && shared.is_none() && (allocation.is_none() || options.programs.len() == 1) {
            shared = hosts.take();
        }
        demands.push(Demand { ranks: program.ranks, hosts });
    }
    let shared = shared.or(allocation);
    let pool = shared.clone().map(|hosts| Pool::new(hosts, |_| 0));
    let placement = placement::place(demands, pool, &options.rules, sys::usable_cpus)?;

    options.fabrics.check_nodes(placement.host_of_node.len()).map_err(|error| error.to_string())?;
    let size = placement.node_of_rank.len();
    if let Some(rank) = options.stdin.filter(|&rank| rank >= size) {
        return Err(format!("--stdin: there is no rank {rank} among {size}"));
    }
    Ok((shared, placement))
}

/// `--host` chooses among the hosts of the program's hostfile, or else of `pool`.
fn hosts_of(program: &Program, pool: Option<&[Host]>) -> Result<Option<Vec<Host>>, String> {
    let listed = program.hostfile.as_deref().map(hosts::read_hostfile).transpose()?;
    if program.hosts.is_empty() {
        return Ok(listed.map(|listed| hosts::choose(listed, pool.unwrap_or_default())));
    }
    let pool = listed.as_deref().or(pool).unwrap_or_default();
    Ok(Some(hosts::choose(hosts::merge(program.hosts.clone()), pool)))
}

pub(super) fn binding(options: &Options) -> Result<Binding, String> {
    let width = options.rules.width;
    if options.topology.is_some() && options.mode != super::Mode::DryRun {
        return Err("--topology is only for --dry-run".into());
    }
    if let Some(affinity) = options.affinity.clone() {
        if options.bind.is_some() || options.map.is_some() || width.is_some() {
            return Err(
                "--affinity cannot be combined with --bind-to, PE= or mapping by an object".into(),
            );
        }
        return Ok(Binding::Affinity { affinity });
    }
    let implied = match (options.map, width) {
        (Some(Level::Numa | Level::Socket) | None, Some(_)) => Some(Level::Core),
        (map, _) => map,
    };
    Ok(match options.bind.unwrap_or(implied) {
        Some(bind) => Binding::Objects {
            map: options.map.unwrap_or(if bind == Level::Hwthread { Level::Core } else { bind }),
            bind,
            width: width.unwrap_or(1),
        },
        None => Binding::Unbound,
    })
}
