//! The CPUs that may be used, and the cores, caches, NUMA nodes and sockets that they belong to.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::Level;
use crate::sys;

/// Far above any machine's; it bounds what a short list can expand to.
const CPU_NUMBER_MAX: usize = 1 << 16;

/// A hardware thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cpu {
    pub(super) number: usize,
    /// Unique within its socket.
    pub(super) core: usize,
    /// Unique within its socket, which counts as one where no third level is known.
    pub(super) l3cache: usize,
    pub(super) numa: usize,
    pub(super) socket: usize,
}

impl Cpu {
    /// Names the object of `level` that holds this CPU.
    pub(super) fn object(&self, level: Level) -> (usize, usize) {
        match level {
            Level::Hwthread => (0, self.number),
            Level::Core => (self.socket, self.core),
            Level::L3cache => (self.socket, self.l3cache),
            Level::Numa => (0, self.numa),
            Level::Socket => (self.socket, 0),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Topology {
    /// Ordered by socket, core and number.
    pub(super) cpus: Vec<Cpu>,
}

impl Topology {
    pub(super) fn new(mut cpus: Vec<Cpu>) -> Self {
        cpus.sort_by_key(|cpu| (cpu.socket, cpu.core, cpu.number));
        Self { cpus }
    }

    /// The CPUs that the calling thread may use.
    pub(crate) fn of_this_thread() -> io::Result<Self> {
        Ok(Self::from_sysfs("/sys/devices/system".as_ref(), &sys::allowed_cpus()?))
    }

    /// Where sysfs is hidden, each CPU counts as a core of one socket.
    pub(super) fn from_sysfs(system: &Path, allowed: &[usize]) -> Self {
        let read = |path: String| std::fs::read_to_string(system.join(path)).ok();
        let list = |path| read(path).and_then(|text| parse_list(&text)).unwrap_or_default();
        let numa_of: HashMap<usize, usize> = (list("node/online".into()).into_iter())
            .flat_map(|numa| {
                list(format!("node/node{numa}/cpulist")).into_iter().map(move |cpu| (cpu, numa))
            })
            .collect();
        let describe = |&number: &usize| {
            // `core_id` repeats between the dies of one socket; a core's first thread does not.
            let siblings = list(format!("cpu/cpu{number}/topology/thread_siblings_list"));
            let socket = read(format!("cpu/cpu{number}/topology/physical_package_id"));
            let sharers = list(format!("cpu/cpu{number}/cache/index3/shared_cpu_list"));
            Cpu {
                number,
                l3cache: sharers.first().copied().unwrap_or(0),
                core: siblings.first().copied().unwrap_or(number),
                numa: numa_of.get(&number).copied().unwrap_or(0),
                socket: socket.and_then(|text| text.trim().parse().ok()).unwrap_or(0),
            }
        };
        Self::new(allowed.iter().map(describe).collect())
    }

    /// Reads what `lscpu -p` prints, whose first columns are CPU, core, socket and NUMA node.
    pub(crate) fn from_lscpu(text: &str) -> Result<Self, String> {
        let rows = (1..).zip(text.lines().map(str::trim));
        let rows = rows.filter(|(_, row)| !row.is_empty() && !row.starts_with('#'));
        let names = text.lines().rfind(|line| line.starts_with('#')).unwrap_or_default();
        let cache_column = names.split([',', ':']).position(|name| name.trim() == "L3");
        let describe = |row: &str| {
            let cache =
                cache_column.and_then(|at| row.split([',', ':']).nth(at)?.trim().parse().ok());
            let mut columns = row.split(',').map(str::trim);
            let mut next = || columns.next()?.parse().ok();
            let (number, core, socket, numa) = (next()?, next()?, next()?, next().unwrap_or(0));
            Some(Cpu { number, core, l3cache: cache.unwrap_or(0), numa, socket })
        };
        let cpus = rows.map(|(line, row)| {
            describe(row).ok_or(format!("line {line}: `{row}` is no row of `lscpu -p`"))
        });
        let cpus: Vec<Cpu> = cpus.collect::<Result<_, _>>()?;
        if cpus.is_empty() { Err("it lists no CPU".into()) } else { Ok(Self::new(cpus)) }
    }

    pub(crate) fn count(&self, level: Level) -> usize {
        group(&self.cpus, level).len()
    }

    /// The numbers of all CPUs that share an object of `level` with one of `cpus`, rising.
    pub(super) fn widen(&self, cpus: &[Cpu], level: Level) -> Vec<usize> {
        let shares = |other: &&Cpu| cpus.iter().any(|cpu| cpu.object(level) == other.object(level));
        let mut numbers: Vec<usize> =
            self.cpus.iter().filter(shares).map(|cpu| cpu.number).collect();
        numbers.sort_unstable();
        numbers
    }

    /// A rank's binding, in words.
    pub(crate) fn describe(&self, binding: Option<&Vec<usize>>) -> String {
        let Some(numbers) = binding else {
            let all = format_list(self.cpus.iter().map(|cpu| cpu.number));
            return format!("not bound (CPUs {all})");
        };
        let cpus = || self.cpus.iter().filter(|cpu| numbers.contains(&cpu.number));
        format!(
            "bound to CPUs {} (socket {}, NUMA node {})",
            format_list(numbers.iter().copied()),
            format_list(cpus().map(|cpu| cpu.socket)),
            format_list(cpus().map(|cpu| cpu.numa)),
        )
    }
}

/// Splits `cpus` by their object of `level`, keeping their order.
pub(super) fn group(cpus: &[Cpu], level: Level) -> Vec<Vec<Cpu>> {
    let mut groups: Vec<Vec<Cpu>> = Vec::new();
    for cpu in cpus {
        match groups.iter_mut().rfind(|group| group[0].object(level) == cpu.object(level)) {
            Some(group) => group.push(*cpu),
            None => groups.push(vec![*cpu]),
        }
    }
    groups
}

/// Reads a list such as `0,2,8-15:2`, keeping its order.
pub(super) fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for item in text.trim().split(',') {
        let (range, stride) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last, stride] = [first, last, stride].map(|part| part.trim().parse().ok());
        let (first, last, stride): (usize, usize, usize) = (first?, last?, stride?);
        if first > last || last > CPU_NUMBER_MAX || stride == 0 {
            return None;
        }
        numbers.extend((first..=last).step_by(stride));
    }
    Some(numbers)
}

pub(super) fn format_list(numbers: impl Iterator<Item = usize>) -> String {
    let numbers = Vec::from_iter(std::collections::BTreeSet::from_iter(numbers));
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
