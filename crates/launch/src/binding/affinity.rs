//! The policies of `KMP_AFFINITY`, for ranks and for threads.

use std::io;
use std::str::FromStr;

use super::Level;
use super::topology::{Cpu, Topology, format_list, group, parse_list};
use crate::protocol::wire::{messages, record};

/// Socket, core and thread.
const DEPTH: usize = 3;

record! {
    /// A way to place ranks or threads on CPUs, written as for `rmpirun --affinity`.
    ///
    /// | Text | Neighbors in number are |
    /// |---|---|
    /// | `compact` | as close as can be: a core's threads fill before the next core |
    /// | `scatter` | as far apart as can be: sockets take turns, then cores |
    /// | `balanced` | on cores of their own while those last, else together on a core |
    /// | `explicit:0,2,4-7,{8,9}` | on the listed CPUs in turn; braces make one place of several |
    ///
    /// `granularity=core`, the default, lets each run on all threads of its core;
    /// `granularity=fine` or `thread` holds it to one. `KMP_AFFINITY`'s own spellings work too,
    /// such as `granularity=fine,compact,1,0` and `proclist=[0,2],explicit`.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Affinity {
        policy: Policy,
        granularity: Level,
        /// How many places to skip at the start.
        offset: usize,
    }
}

messages! {
    #[derive(Clone, Debug, PartialEq)]
    enum Policy {
        /// Sorted by position, the `inner_first` innermost levels counting most.
        0 => Sorted { inner_first: usize },
        1 => Balanced,
        2 => Explicit { places: Vec<Vec<usize>> },
    }
}

/// Text that names no [`Affinity`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "`{0}` is no affinity: write compact, scatter, balanced or explicit:LIST, and optionally \
     granularity=fine, thread or core"
)]
pub struct AffinityError(String);

impl FromStr for Affinity {
    type Err = AffinityError;

    fn from_str(text: &str) -> Result<Self, AffinityError> {
        parse(&text.to_ascii_lowercase().replace(' ', "")).ok_or_else(|| AffinityError(text.into()))
    }
}

fn parse(text: &str) -> Option<Affinity> {
    let (mut name, mut list, mut numbers, mut granularity) = (None, None, Vec::new(), Level::Core);
    let mut rest = text;
    while !rest.is_empty() {
        // A list runs on over its commas, up to the next word.
        let listed = rest.strip_prefix("explicit:").or_else(|| rest.strip_prefix("proclist="));
        if let Some(listed) = listed {
            if rest.starts_with("explicit") && name.replace("explicit").is_some() {
                return None;
            }
            let end = listed.find(char::is_alphabetic).unwrap_or(listed.len());
            list = Some(parse_places(listed[..end].trim_matches(['[', ']', ',']))?);
            rest = &listed[end..];
            continue;
        }
        let word;
        (word, rest) = rest.split_once(',').unwrap_or((rest, ""));
        match word.strip_prefix("granularity=") {
            Some("fine" | "thread") => granularity = Level::Hwthread,
            Some(level) => granularity = Level::named(level)?,
            None if name.is_none() => name = Some(word),
            None => numbers.push(word.parse::<usize>().ok()?),
        }
    }
    let permute = numbers.first().map_or(0, |&permute| permute.min(DEPTH - 1));
    let policy = match (name?, list, numbers.len()) {
        ("compact", None, 0..=2) => Policy::Sorted { inner_first: permute },
        ("scatter", None, 0..=2) => Policy::Sorted { inner_first: DEPTH - 1 - permute },
        ("balanced", None, 0) => Policy::Balanced,
        ("explicit", Some(places), 0) => Policy::Explicit { places },
        _ => return None,
    };
    Some(Affinity { policy, granularity, offset: numbers.get(1).copied().unwrap_or(0) })
}

fn parse_places(mut text: &str) -> Option<Vec<Vec<usize>>> {
    let mut places = Vec::new();
    while !text.is_empty() {
        let item;
        if let Some(inside) = text.strip_prefix('{') {
            (item, text) = inside.split_once('}')?;
            text = text.strip_prefix(',').unwrap_or(text);
            places.push(parse_list(item)?);
        } else {
            (item, text) = text.split_once(',').unwrap_or((text, ""));
            places.extend(parse_list(item)?.into_iter().map(|cpu| vec![cpu]));
        }
    }
    (!places.is_empty()).then_some(places)
}

impl Affinity {
    pub(super) fn assign(
        &self,
        topology: &Topology,
        count: usize,
    ) -> Result<Vec<Vec<usize>>, String> {
        let alone = |cpus: Vec<Cpu>| cpus.into_iter().map(|cpu| vec![cpu]).collect();
        let places: Vec<Vec<Cpu>> = match &self.policy {
            Policy::Sorted { inner_first } => alone(sorted(topology, *inner_first)),
            Policy::Balanced => alone(balanced(topology, count)),
            Policy::Explicit { places } => {
                let find = |number: &usize| {
                    topology.cpus.iter().find(|cpu| cpu.number == *number).copied().ok_or_else(
                        || {
                            let allowed = format_list(topology.cpus.iter().map(|cpu| cpu.number));
                            format!("CPU {number} is not among those allowed, {allowed}")
                        },
                    )
                };
                places
                    .iter()
                    .map(|place| place.iter().map(find).collect())
                    .collect::<Result<_, _>>()?
            }
        };
        let taken = places.iter().cycle().skip(self.offset % places.len().max(1)).take(count);
        Ok(taken.map(|place| topology.widen(place, self.granularity)).collect())
    }
}

fn sorted(topology: &Topology, inner_first: usize) -> Vec<Cpu> {
    let mut positioned = Vec::new();
    for (socket, cpus) in group(&topology.cpus, Level::Socket).iter().enumerate() {
        for (core, cpus) in group(cpus, Level::Core).into_iter().enumerate() {
            positioned.extend(cpus.into_iter().enumerate().map(
                |(thread, cpu)| match inner_first {
                    0 => ([socket, core, thread], cpu),
                    1 => ([thread, socket, core], cpu),
                    _ => ([thread, core, socket], cpu),
                },
            ));
        }
    }
    positioned.sort_by_key(|(position, _)| *position);
    positioned.into_iter().map(|(_, cpu)| cpu).collect()
}

/// The CPUs that `scatter` would use, numbered as `compact` would.
fn balanced(topology: &Topology, count: usize) -> Vec<Cpu> {
    let mut cpus: Vec<Cpu> = sorted(topology, DEPTH - 1).into_iter().cycle().take(count).collect();
    cpus.sort_by_key(|cpu| (cpu.socket, cpu.core, cpu.number));
    cpus
}

/// Places for a rank's threads, among the CPUs that the rank may use.
///
/// ```
/// use rmpi_launch::rank::ThreadPlaces;
///
/// let places = ThreadPlaces::new(&"granularity=fine,scatter".parse()?, 4)?;
/// std::thread::scope(|scope| {
///     for thread in 0..4 {
///         let places = &places;
///         scope.spawn(move || places.pin(thread).expect("the CPU is still allowed"));
///     }
/// });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ThreadPlaces(Vec<Vec<usize>>);

impl ThreadPlaces {
    /// Places `threads` threads on the CPUs of the calling thread, which should not be pinned yet.
    pub fn new(affinity: &Affinity, threads: usize) -> io::Result<Self> {
        let places = affinity.assign(&Topology::of_this_thread()?, threads);
        places.map(Self).map_err(|text| io::Error::new(io::ErrorKind::InvalidInput, text))
    }

    /// The CPUs of thread number `thread`; `None` if there are not so many threads.
    pub fn cpus(&self, thread: usize) -> Option<&[usize]> {
        self.0.get(thread).map(Vec::as_slice)
    }

    /// Pins the calling thread to the place of thread number `thread`.
    pub fn pin(&self, thread: usize) -> io::Result<()> {
        let cpus = self.cpus(thread).ok_or_else(|| {
            let text = format!("there is no place {thread} among {}", self.0.len());
            io::Error::new(io::ErrorKind::InvalidInput, text)
        })?;
        crate::CpuMask::of(cpus).apply()
    }
}
