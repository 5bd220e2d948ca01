//! Lists of hosts: from the command line, a hostfile, or the batch system.

mod batch;
mod hostfile;
mod rankfile;
mod slurm;

use std::collections::HashMap;
use std::net::IpAddr;

pub(crate) use batch::allocation;
pub(crate) use hostfile::{parse_list, read_hostfile};
pub(crate) use rankfile::read_rankfile;
pub(crate) use slurm::{
    is_in_allocation as in_slurm_allocation, step_options as slurm_step_options,
};

use crate::sys;

/// A host, and how many ranks it takes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) user: Option<String>,
    /// Each bare mention counts one.
    pub(crate) slots: usize,
    /// Whether a number was given. Only then are the slots a limit.
    pub(crate) stated: bool,
    /// A limit that `--oversubscribe` does not lift.
    pub(crate) slots_max: Option<usize>,
    /// The CPUs that a job has there, if its slots count tasks. They are then the limit.
    pub(crate) cpus: Option<usize>,
}

impl Host {
    pub(crate) fn bare(name: &str) -> Self {
        let name = name.to_owned();
        Self { name, user: None, slots: 1, stated: false, slots_max: None, cpus: None }
    }

    fn with_slots(name: &str, slots: usize) -> Self {
        Self { slots, stated: true, ..Self::bare(name) }
    }

    /// The same for two mentions of one host. `None` is this machine.
    pub(crate) fn identity(&self) -> Option<(String, Option<String>)> {
        let local = self.user.is_none() && is_this_machine(&self.name);
        (!local).then(|| (self.name.to_ascii_lowercase(), self.user.clone()))
    }
}

/// Adds up repeats, keeping the order of first mention.
pub(crate) fn merge(mentions: impl IntoIterator<Item = Host>) -> Vec<Host> {
    let (mut hosts, mut index) = (Vec::<Host>::new(), HashMap::new());
    for mention in mentions {
        let at = *index.entry(mention.identity()).or_insert(hosts.len());
        let Some(host) = hosts.get_mut(at) else {
            hosts.push(mention);
            continue;
        };
        host.slots = host.slots.saturating_add(mention.slots);
        host.stated |= mention.stated;
        host.cpus = host.cpus.zip(mention.cpus).map(|(a, b)| a.saturating_add(b));
        host.slots_max = host.slots_max.zip(mention.slots_max).map(|(a, b)| a.saturating_add(b));
    }
    hosts
}

/// The hosts of a hostfile or an allocation, by name.
pub(crate) struct Known<'a>(HashMap<String, &'a Host>);

impl<'a> Known<'a> {
    pub(crate) fn new(hosts: &'a [Host]) -> Self {
        Self(hosts.iter().map(|host| (host.name.to_ascii_lowercase(), host)).collect())
    }

    /// Gives each bare host of `chosen` the slots and user that are known for it.
    pub(crate) fn complete(&self, chosen: Vec<Host>) -> Vec<Host> {
        let complete = |host: Host| match self.0.get(&host.name.to_ascii_lowercase()) {
            Some(&known) if host == Host::bare(&host.name) => known.clone(),
            _ => host,
        };
        chosen.into_iter().map(complete).collect()
    }
}

/// Decided without a name lookup. A name that it does not know is simply reached over ssh.
fn is_this_machine(name: &str) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        let interfaces = || if_addrs::get_if_addrs().unwrap_or_default();
        return address.is_loopback() || interfaces().iter().any(|own| own.ip() == address);
    }
    // `a.one` is not `a.two`, and a machine called `a` cannot tell which of them it is.
    let own = sys::hostname();
    let short = own.split('.').next().unwrap_or_default();
    let slurm = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    ["localhost", &own, short, &slurm].iter().any(|own| own.eq_ignore_ascii_case(name))
}
