//! From options to a placement and a binding, with every objection raised before anything starts.

use std::path::Path;

use super::options::{Mode, Options, Program, Ranking};
use super::{read_text, synonyms};
use crate::binding::{Binding, Level, Objects, Topology};
use crate::hosts::{self, Host, Known};
use crate::placement::{self, Demand, Placement, Pool, Rules};
use crate::rank::UNIVERSE_VARIABLE;
use crate::sys;

pub(super) struct Resolved {
    /// Those that programs share, spawned ones included.
    pub(super) hosts: Option<Vec<Host>>,
    pub(super) placement: Placement,
    pub(super) binding: Binding,
}

pub(super) fn resolve(options: &mut Options) -> Result<Resolved, String> {
    if options.topology.is_some() && options.mode != Mode::DryRun {
        return Err("--topology is only for --dry-run".into());
    }
    let (hosts, demands) = demands(options)?;
    let (placement, binding) = match &options.rankfile {
        Some(path) => by_rankfile(path, hosts.as_deref().unwrap_or_default(), &demands)?,
        None => {
            let pool = hosts.clone().map(|hosts| Pool::new(hosts, |_| 0));
            let placement = placement::place(demands, pool, &rules(options)?, sys::usable_cpus)?;
            (placement, binding(options)?)
        }
    };
    options.fabrics.check_nodes(placement.host_of_node.len()).map_err(|error| error.to_string())?;
    let size = placement.node_of_rank.len();
    if let Some(rank) = options.stdin.filter(|&rank| rank >= size) {
        return Err(format!("--stdin: there is no rank {rank} among {size}"));
    }
    let slots = |hosts: &Vec<Host>| hosts.iter().map(|it| it.slots).fold(0, usize::saturating_add);
    let universe = hosts.as_ref().map_or_else(sys::usable_cpus, slots).max(size);
    if std::env::var_os(UNIVERSE_VARIABLE).is_none() {
        options.env.insert(0, (UNIVERSE_VARIABLE.into(), universe.to_string().into()));
    }
    Ok(Resolved { hosts, placement, binding })
}

/// What every host is taken to be like.
pub(super) fn topology(options: &Options) -> Result<Topology, String> {
    match &options.topology {
        Some(path) => Topology::from_lscpu(&String::from_utf8_lossy(&read_text(path)?))
            .map_err(|why| format!("{}: {why}", path.display())),
        None => Topology::of_this_thread().map_err(|error| error.to_string()),
    }
}

/// The hosts that programs share, and what each program asks for.
fn demands(options: &Options) -> Result<(Option<Vec<Host>>, Vec<Demand>), String> {
    let (allocation, programs) = (hosts::allocation()?, &options.programs);
    let allocated = Known::new(allocation.as_deref().unwrap_or_default());
    let mut shared = hosts_of(&options.current, &allocated)?;
    // The hosts before the first program are the whole job's.
    let first_shares = shared.is_none() && (allocation.is_none() || programs.len() == 1);
    if let Some(first) = programs.first().filter(|_| first_shares) {
        shared = hosts_of(first, &allocated)?;
    }
    let known = shared.as_deref().map_or(allocated, Known::new);
    let mut demands = Vec::new();
    for (index, program) in programs.iter().enumerate() {
        let has_hosts = program.hostfile.is_some() || !program.hosts.is_empty();
        if program.ranks.is_none() && !has_hosts && programs.len() > 1 {
            let name = program.name.display();
            return Err(format!("`{name}` needs -n, as one of several programs"));
        }
        let hosts = if index == 0 && first_shares { None } else { hosts_of(program, &known)? };
        demands.push(Demand { ranks: program.ranks, hosts });
    }
    Ok((shared.or(allocation), demands))
}

/// `--host` chooses among the hosts of the program's hostfile, or else of those that are `known`.
fn hosts_of(program: &Program, known: &Known<'_>) -> Result<Option<Vec<Host>>, String> {
    let listed = program.hostfile.as_deref().map(hosts::read_hostfile).transpose()?;
    if program.hosts.is_empty() {
        return Ok(listed.map(|listed| known.complete(listed)));
    }
    let own = listed.as_deref().map(Known::new);
    Ok(Some(own.as_ref().unwrap_or(known).complete(hosts::merge(program.hosts.clone()))))
}

fn by_rankfile(
    path: &Path,
    known: &[Host],
    demands: &[Demand],
) -> Result<(Placement, Binding), String> {
    let (hosts, slots): (Vec<_>, _) = hosts::read_rankfile(path, known)?.into_iter().unzip();
    let ranks_of_app = Vec::from_iter(demands.iter().map(|it| it.ranks.unwrap_or(hosts.len())));
    if ranks_of_app.iter().copied().fold(0, usize::saturating_add) > hosts.len() {
        return Err(format!("{} has no line for rank {}", path.display(), hosts.len()));
    }
    let host_of_rank = Vec::from_iter(0..ranks_of_app.iter().sum());
    Ok((Placement::on(&hosts, &host_of_rank, ranks_of_app), Binding::Slots { slots }))
}

/// Counts of objects become counts of ranks.
fn rules(options: &Options) -> Result<Rules, String> {
    let objects = || options.map.map_or(Ok(1), |map| topology(options).map(|it| it.count(map)));
    let mut rules = options.rules.clone();
    if let Some(ranks) = options.ranks_per_object {
        rules.per_node = Some(ranks.saturating_mul(objects()?));
    } else if options.spans {
        rules.turn = Some(objects()?);
    }
    rules.numbering_turn = match options.ranking {
        None => None,
        Some(Ranking::Slot | Ranking::Fill | Ranking::Turns) => Some(usize::MAX),
        Some(Ranking::Node) => Some(1),
        Some(Ranking::Span) => Some(objects()?),
    };
    Ok(rules)
}

fn binding(options: &mut Options) -> Result<Binding, String> {
    let width = options.rules.width.or(options.bound_width);
    let is_by_objects = options.bind.is_some() || options.map.is_some() || width.is_some();
    match (options.affinity.clone(), is_by_objects) {
        (Some(_), true) => {
            Err("--affinity cannot be combined with --bind-to, PE= or mapping by an object".into())
        }
        (Some(affinity), false) => Ok(Binding::Affinity { affinity }),
        (None, true) => Ok(by_objects(options, width)),
        (None, false) => Ok(synonyms::intel_binding(options).unwrap_or_else(|notice| {
            options.notices.push(notice);
            Binding::Unbound
        })),
    }
}

fn by_objects(options: &Options, width: Option<usize>) -> Binding {
    let implied = match (options.map, width) {
        (_, Some(_)) if options.counts_hwthreads => Some(Level::Hwthread),
        (Some(Level::L3cache | Level::Numa | Level::Socket) | None, Some(_)) => Some(Level::Core),
        (map, _) => map,
    };
    let Some(bind) = options.bind.unwrap_or(implied) else { return Binding::Unbound };
    let map = options.map.unwrap_or(if bind == Level::Hwthread { Level::Core } else { bind });
    let fills = match options.ranking {
        None | Some(Ranking::Slot | Ranking::Node) => options.ranks_per_object.is_some(),
        Some(ranking) => ranking == Ranking::Fill,
    };
    let (width, ranks_each) = (width.unwrap_or(1), options.ranks_per_object);
    Binding::Objects { objects: Objects { ranks_each, fills, ..Objects::new(map, bind, width) } }
}
