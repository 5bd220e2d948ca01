//! The hosts that a batch system has allocated to this process's job.

use std::env;
use std::path::Path;

use super::{Host, merge, read_hostfile, slurm};
use crate::cli::read_text;

/// `None` outside any job.
pub(crate) fn allocation() -> Result<Option<Vec<Host>>, String> {
    type Reader = fn(&Path) -> Result<Vec<Host>, String>;
    let files: [(&str, Reader); 3] = [
        ("PBS_NODEFILE", pbs),
        ("PE_HOSTFILE", grid_engine),
        ("LSB_DJOB_HOSTFILE", |path| read_hostfile(path).map(limited)),
    ];
    if slurm::is_in_allocation() {
        return slurm::allocation().map(Some);
    }
    for (variable, read) in files {
        if let Some(path) = env::var_os(variable) {
            return read(path.as_ref()).map(Some).map_err(|why| format!("{variable}: {why}"));
        }
    }
    let pairs = env::var("LSB_MCPU_HOSTS").ok();
    pairs.map(|pairs| lsf(&pairs).map_err(|why| format!("LSB_MCPU_HOSTS: {why}"))).transpose()
}

fn limited(hosts: Vec<Host>) -> Vec<Host> {
    hosts.into_iter().map(|host| Host { stated: true, ..host }).collect()
}

/// A line for each rank, or for each node if the job has not said how many ranks it wants there.
fn pbs(path: &Path) -> Result<Vec<Host>, String> {
    let hosts = read_hostfile(path)?;
    if hosts.iter().all(|host| host.slots == 1) {
        return Ok(hosts);
    }
    let cpus_per_line = env::var("NCPUS").ok().and_then(|cpus| cpus.parse::<usize>().ok());
    let with_cpus =
        |host: Host| Host { cpus: cpus_per_line.map(|it| host.slots.saturating_mul(it)), ..host };
    Ok(limited(hosts).into_iter().map(with_cpus).collect())
}

/// Lines of `HOST SLOTS QUEUE BINDING`. A host has one for each of its queues.
fn grid_engine(path: &Path) -> Result<Vec<Host>, String> {
    let text = read_text(path)?;
    let text = String::from_utf8_lossy(&text);
    let host_of = |(number, line): (usize, &str)| {
        let mut words = line.split_whitespace();
        let host = Host::parse(words.next()?, words.next().unwrap_or_default());
        Some(host.map_err(|why| format!("{}:{number}: {why}", path.display())))
    };
    nonempty((1..).zip(text.lines()).filter_map(host_of).collect::<Result<_, _>>()?)
}

/// `HOST SLOTS HOST SLOTS ...`
fn lsf(pairs: &str) -> Result<Vec<Host>, String> {
    let words = Vec::from_iter(pairs.split_whitespace());
    let host_of = |pair: &[&str]| Host::parse(pair[0], pair.get(1).unwrap_or(&""));
    nonempty(words.chunks(2).map(host_of).collect::<Result<_, _>>()?)
}

fn nonempty(mentions: Vec<Host>) -> Result<Vec<Host>, String> {
    if mentions.is_empty() { Err("it names no host".into()) } else { Ok(merge(mentions)) }
}
