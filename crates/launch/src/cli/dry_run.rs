//! The map that `--dry-run` and `--display-map` print. No host is contacted, so all are taken to be alike.

use std::collections::HashMap;
use std::fmt::Write;

use super::options::Options;
use super::resolve::topology;
use crate::binding::Binding;
use crate::placement::Placement;
use crate::protocol::tree::processor_name;
use crate::sys;

pub(super) fn map(
    options: &Options,
    placement: &Placement,
    binding: &Binding,
) -> Result<String, String> {
    let topology = topology(options)?;
    let machine = |node: u32| if placement.virtual_nodes { 0 } else { node };
    let mut crowds: HashMap<u32, Vec<usize>> = HashMap::new();
    for (rank, &node) in placement.node_of_rank.iter().enumerate() {
        crowds.entry(machine(node)).or_default().push(rank);
    }
    let mut places = HashMap::new();
    for (machine, ranks) in crowds {
        places.insert(machine, binding.assign(&topology, &ranks)?.into_iter());
    }

    let programs = options.programs.iter().zip(&placement.ranks_of_app);
    let programs = programs.flat_map(|(program, &ranks)| std::iter::repeat_n(program, ranks));
    let (mut text, this_machine) = (String::new(), sys::hostname());
    for (rank, (&node, program)) in placement.node_of_rank.iter().zip(programs).enumerate() {
        let host = if placement.virtual_nodes {
            processor_name(&this_machine, Some(node))
        } else {
            placement.host_of_node[node as usize].name.clone()
        };
        let _ = write!(text, "rank {rank} ({host}): {}", program.name.display());
        if let Some(cpus) = places.get_mut(&machine(node)).and_then(Iterator::next) {
            let _ = write!(text, ", {}", topology.describe(Some(&cpus)));
        }
        text.push('\n');
    }
    Ok(text)
}
