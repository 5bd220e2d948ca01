//! The cores that a rankfile gives a rank. Sockets and cores count from 0, in the machine's order.

use std::str::FromStr;

use super::Level;
use super::topology::{Cpu, Topology, group, parse_list};
use crate::protocol::wire::record;

record! {
    /// Written `0-2,5`, `SOCKET:CORES` or `SOCKET:*`, or several of those with `;` or `,` between.
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Slot {
        parts: Vec<Part>,
    }
}

record! {
    #[derive(Clone, Debug, PartialEq)]
    struct Part {
        socket: Option<usize>,
        /// `None` for all.
        cores: Option<Vec<usize>>,
    }
}

impl FromStr for Slot {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let mut parts = Vec::new();
            for list in text.split(';') {
                // An item without a socket stays on that of the item before.
                let mut socket = None;
                for item in list.split(',') {
                    let (named, cores) =
                        item.split_once(':').map_or((None, item), |it| (Some(it.0), it.1));
                    socket = named.map(str::parse).transpose().ok()?.or(socket);
                    let cores = if cores == "*" { None } else { Some(parse_list(cores)?) };
                    parts.push(Part { socket, cores });
                }
            }
            Some(Self { parts })
        };
        parse().ok_or_else(|| format!("`{text}` is no slot: write CORES or SOCKET:CORES"))
    }
}

impl Slot {
    pub(super) fn cpus(&self, topology: &Topology) -> Result<Vec<usize>, String> {
        let pick = |objects: &[Vec<Cpu>], noun: &str, index: usize| {
            objects.get(index).cloned().ok_or_else(|| {
                format!("the rankfile names {noun} {index}, but there are only {}", objects.len())
            })
        };
        let (sockets, mut cpus) = (group(&topology.cpus, Level::Socket), Vec::new());
        for Part { socket, cores } in &self.parts {
            let within =
                socket.map_or(Ok(topology.cpus.clone()), |it| pick(&sockets, "socket", it))?;
            let all = group(&within, Level::Core);
            for &core in cores.as_ref().unwrap_or(&(0..all.len()).collect()) {
                cpus.extend(pick(&all, "core", core)?);
            }
        }
        Ok(topology.widen(&cpus, Level::Core))
    }
}
