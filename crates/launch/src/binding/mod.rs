//! Which CPUs each of a host's ranks, or each of a rank's threads, is bound to.

mod affinity;
mod slot;
#[cfg(test)]
mod tests;
mod topology;

pub use affinity::{Affinity, AffinityError, ThreadPlaces};
pub(crate) use slot::Slot;
pub(crate) use topology::Topology;

use self::topology::{Cpu, group};
use crate::protocol::wire::{messages, record};

messages! {
    /// A kind of object in a machine.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) enum Level {
        0 => Hwthread,
        1 => Core,
        2 => Numa,
        3 => Socket,
        4 => L3cache,
    }
}

impl Level {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "hwthread" => Some(Self::Hwthread),
            "core" => Some(Self::Core),
            "l3cache" | "l3" => Some(Self::L3cache),
            "numa" => Some(Self::Numa),
            "socket" | "package" => Some(Self::Socket),
            _ => None,
        }
    }
}

messages! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) enum Binding {
        0 => Unbound,
        1 => Objects { objects: Objects },
        2 => Affinity { affinity: Affinity },
        /// By rank.
        3 => Slots { slots: Vec<Slot> },
        /// Each rank has so many neighboring hardware threads, or else an equal share. The ranks
        /// spread over the sockets, neighbors together.
        4 => Domains { cpus: Option<usize> },
    }
}

record! {
    /// Ranks are dealt in turn to the objects of `map`. Each takes the next `width` cores there, and
    /// is bound to the objects of `bind` that hold them.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) struct Objects {
        pub map: Level,
        pub bind: Level,
        pub width: usize,
        /// Each object gets so many ranks before the next gets any.
        pub ranks_each: Option<usize>,
        /// An object's ranks have consecutive numbers.
        pub fills: bool,
    }
}

impl Binding {
    /// The CPUs of each of a host's `ranks`; empty if they are unbound. With more ranks than places,
    /// the places are used again in the same order.
    pub(crate) fn assign(
        &self,
        topology: &Topology,
        ranks: &[usize],
    ) -> Result<Vec<Vec<usize>>, String> {
        match self {
            Self::Unbound => Ok(Vec::new()),
            Self::Affinity { affinity } => affinity.assign(topology, ranks.len()),
            Self::Objects { objects } => objects.assign(topology, ranks.len()),
            Self::Slots { slots } => ranks.iter().map(|&rank| slots[rank].cpus(topology)).collect(),
            &Self::Domains { cpus } => Ok(domains(topology, cpus, ranks.len())),
        }
    }
}

impl Objects {
    pub(crate) fn new(map: Level, bind: Level, width: usize) -> Self {
        Self { map, bind, width, ranks_each: None, fills: false }
    }

    fn assign(self, topology: &Topology, count: usize) -> Result<Vec<Vec<usize>>, String> {
        let mut places = self.places(topology)?;
        if let Some(ranks_each) = self.ranks_each {
            // The count comes from the launcher's host, and this one may have fewer objects.
            let room = places.len().saturating_mul(ranks_each);
            if count > room {
                return Err(format!(
                    "ppr:{ranks_each} has room for {room} ranks here, not {count}"
                ));
            }
            for (object, own) in places.iter_mut().enumerate() {
                let ranks = count.saturating_sub(object.saturating_mul(ranks_each)).min(ranks_each);
                *own = own.iter().cycle().take(ranks).cloned().collect();
            }
        }
        let mut taken = Vec::from_iter(interleave(places).into_iter().cycle().take(count));
        if self.fills {
            let objects = group(&topology.cpus, self.map);
            let holds = |object: &Vec<Cpu>, place: &[Cpu]| object.contains(&place[0]);
            taken.sort_by_cached_key(|place| objects.iter().position(|it| holds(it, place)));
        }
        Ok(taken.iter().map(|place| topology.widen(place, self.bind)).collect())
    }

    /// The places within each object.
    fn places(self, topology: &Topology) -> Result<Vec<Vec<Vec<Cpu>>>, String> {
        let Self { map, bind, width, ranks_each, .. } = self;
        // A wide rank needs neighboring threads; narrow ones mapped by core get a core each first.
        let by_thread = map == Level::Hwthread || (bind == Level::Hwthread && width > 1);
        let unit = if by_thread { Level::Hwthread } else { Level::Core };
        let domains = match (map, ranks_each) {
            (Level::Hwthread | Level::Core, None) => vec![topology.cpus.clone()],
            _ => group(&topology.cpus, map),
        };
        let places_in = |domain: &Vec<Cpu>| match group(domain, unit) {
            cores if bind == Level::Hwthread && !by_thread => {
                interleave(cores).into_iter().map(|cpu| vec![cpu]).collect()
            }
            units => units.chunks_exact(width).map(<[_]>::concat).collect(),
        };
        let mut places: Vec<Vec<Vec<Cpu>>> = domains.iter().map(places_in).collect();
        places.retain(|own| !own.is_empty());
        if places.is_empty() {
            let most = domains.iter().map(|domain| group(domain, unit).len()).max().unwrap_or(0);
            let units = if by_thread { "hardware threads" } else { "cores" };
            return Err(format!(
                "PE={width} asks for more {units} than the {most} that a rank can have"
            ));
        }
        Ok(places)
    }
}

fn domains(topology: &Topology, cpus: Option<usize>, count: usize) -> Vec<Vec<usize>> {
    let all = &topology.cpus;
    let size = cpus.unwrap_or(all.len() / count.max(1)).clamp(1, all.len());
    let domains = Vec::from_iter(all.chunks_exact(size));
    let by_socket = domains.chunk_by(|a, b| a[0].socket == b[0].socket).map(<[_]>::to_vec);
    let mut taken = Vec::from_iter(interleave(by_socket.collect()).into_iter().cycle().take(count));
    taken.sort_by_key(|domain| (domain[0].socket, domain[0].core, domain[0].number));
    taken.iter().map(|domain| topology.widen(domain, Level::Hwthread)).collect()
}

/// The first of each list, then the second of each, and so on.
fn interleave<T: Clone>(lists: Vec<Vec<T>>) -> Vec<T> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    (0..longest)
        .flat_map(|turn| lists.iter().filter_map(move |list| list.get(turn)))
        .cloned()
        .collect()
}
