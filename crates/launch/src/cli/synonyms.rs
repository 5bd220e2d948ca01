//! Other MPIs' settings that mean what one of our options does. Our own options win.

use std::ffi::OsString;

use super::mapping;
use super::options::{Options, split_command};
use crate::binding::{Binding, Level, Objects};
use crate::rank::{Fabrics, parse_interfaces};

/// Open MPI's `--mca NAME VALUE`.
pub(super) fn mca(options: &mut Options, name: &str, value: &str) -> Result<(), String> {
    let is_on = !matches!(value, "0" | "false" | "no");
    match name {
        "plm_rsh_agent" | "plm_ssh_agent" | "orte_rsh_agent" => {
            // Of alternatives such as `ssh : rsh`, the first.
            let agent = split_command(value.split(" : ").next().unwrap_or(value))?;
            options.ssh.get_or_insert(agent);
        }
        "plm_rsh_args" | "plm_ssh_args" => options.ssh_args = split_command(value)?,
        "plm_rsh_no_tree_spawn" | "plm_ssh_no_tree_spawn" if is_on => {
            options.ssh_fanout = u32::MAX as usize;
        }
        "btl_tcp_if_include" if options.network.interfaces.is_empty() => {
            options.network.interfaces = parse_interfaces(value)?;
        }
        "rmaps_base_oversubscribe" => options.rules.oversubscribe |= is_on,
        "rmaps_base_mapping_policy" | "rmaps_default_mapping_policy" => {
            mapping::map_by(options, value)?;
        }
        "hwloc_base_binding_policy" | "hwloc_default_binding_policy" => {
            mapping::bind_to(options, value)?;
        }
        _ => {
            options.notices.push(format!("ignoring `--mca {name} {value}`, a setting of Open MPI"))
        }
    }
    Ok(())
}

/// Hydra's `-launcher` and Intel's `-bootstrap`.
pub(super) fn launcher(options: &mut Options, name: &str) -> Result<(), String> {
    let command = match name {
        "slurm" | "fork" => return Ok(()),
        "ssh" | "rsh" => name,
        "lsf" => "blaunch",
        "sge" => "qrsh -inherit",
        _ => return Err(format!("`{name}` is not ssh, rsh, slurm, lsf, sge or fork")),
    };
    options.ssh.get_or_insert(split_command(command)?);
    Ok(())
}

/// A variable as the ranks will see it.
fn variable(options: &Options, name: &str) -> Option<String> {
    let given = options.env.iter().rfind(|(other, _)| other == name).map(|(_, it)| it.clone());
    let value: OsString = given.or_else(|| std::env::var_os(name))?;
    Some(value.to_string_lossy().trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

/// Any network that `I_MPI_FABRICS` names, but for ofi, is our tcp.
pub(super) fn intel_fabrics(options: &Options) -> Option<Fabrics> {
    let fabrics = variable(options, "I_MPI_FABRICS")?;
    let over_tcp = if fabrics.starts_with("shm") { Fabrics::ShmTcp } else { Fabrics::Tcp };
    Some(fabrics.parse().ok().filter(|it: &Fabrics| it.has_ofi()).unwrap_or(over_tcp))
}

/// A site may set these variables for all its jobs, so an error is only worth a notice.
pub(super) fn intel_binding(options: &Options) -> Result<Binding, String> {
    if let Some("0" | "off" | "no" | "disable") = variable(options, "I_MPI_PIN").as_deref() {
        return Ok(Binding::Unbound);
    }
    let ignored = |name, value| format!("ignoring {name}={value}, a form that only Intel MPI has");
    if let Some(domain) = variable(options, "I_MPI_PIN_DOMAIN") {
        let threads = variable(options, "OMP_NUM_THREADS");
        return pin_domain(&domain, threads.as_deref()).ok_or(ignored("I_MPI_PIN_DOMAIN", domain));
    }
    let Some(list) = variable(options, "I_MPI_PIN_PROCESSOR_LIST") else {
        return Ok(Binding::Unbound);
    };
    let affinity = format!("granularity=fine,explicit:{list}").parse().ok();
    affinity
        .map(|affinity| Binding::Affinity { affinity })
        .ok_or(ignored("I_MPI_PIN_PROCESSOR_LIST", list))
}

fn pin_domain(domain: &str, threads: Option<&str>) -> Option<Binding> {
    let cpus =
        |text: &str| Some(Binding::Domains { cpus: Some(text.parse().ok().filter(|&it| it > 0)?) });
    let level = match domain.strip_suffix(":compact").unwrap_or(domain) {
        "auto" => return Some(Binding::Domains { cpus: None }),
        // A list is for nested parallel regions.
        "omp" => return threads.map_or(Some(Binding::Unbound), |it| cpus(it.split(',').next()?)),
        "node" => return Some(Binding::Unbound),
        "core" | "cache1" | "cache2" => Level::Core,
        "cache3" | "cache" => Level::L3cache,
        "numa" => Level::Numa,
        "socket" | "sock" => Level::Socket,
        size => return cpus(size),
    };
    let map = if level == Level::Core { Level::Socket } else { level };
    Some(Binding::Objects { objects: Objects { fills: true, ..Objects::new(map, level, 1) } })
}
