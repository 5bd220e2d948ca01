//! The hosts of a Slurm allocation.

use std::collections::HashMap;
use std::env;
use std::process::Command;

use super::{Host, merge};

/// Bounds what a short list can expand to.
const HOSTS_MAX: usize = 1 << 20;

pub(crate) fn is_in_allocation() -> bool {
    let is_set = |name| env::var_os(name).is_some();
    // Under salloc a heterogeneous job has only its parts' lists.
    is_set("SLURM_JOB_ID") && (is_set("SLURM_JOB_NODELIST") || is_set("SLURM_HET_SIZE"))
}

pub(super) fn allocation() -> Result<Vec<Host>, String> {
    let parts = parts().map(hosts_of_part).collect::<Result<Vec<_>, _>>()?;
    Ok(merge(parts.concat()))
}

/// By host, the options that a step needs there to have all that the job has.
pub(crate) fn step_options() -> HashMap<String, Vec<String>> {
    let mut options = HashMap::<_, Vec<_>>::new();
    for part in parts().flatten() {
        for host in hosts_of_part(Some(part)).unwrap_or_default() {
            options.entry(host.name).or_default().push(format!("--het-group={part}"));
        }
    }
    // A step inherits a count of GPUs for the job or for each task, which does not suit one task on
    // each of some nodes. No variable says how many each node has.
    if env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"SLURM_GPUS")) {
        let job = env::var_os("SLURM_JOB_ID").unwrap_or_default();
        let details = Command::new("scontrol").args(["-d", "show", "job"]).arg(job).output();
        let details = details.map(|output| output.stdout).unwrap_or_default();
        for (names, resources) in String::from_utf8_lossy(&details).lines().filter_map(resources) {
            for name in names {
                options.entry(name).or_default().push(format!("--gres={resources}"));
            }
        }
    }
    options
}

/// Reads `Nodes=a[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0,3),nic:1`.
fn resources(line: &str) -> Option<(Vec<String>, String)> {
    let field = |key| line.split_whitespace().find_map(|word| word.strip_prefix(key));
    let outside_brackets = field("GRES=")?.split(['(', ')']).step_by(2).collect::<String>();
    let resources = Some(outside_brackets).filter(|it| !it.is_empty()).unwrap_or("none".into());
    Some((expand_names(field("Nodes=")?)?, resources))
}

/// An ordinary job is `None`.
fn parts() -> impl Iterator<Item = Option<usize>> {
    let count = env::var("SLURM_HET_SIZE").ok().and_then(|count| count.parse::<u8>().ok());
    (0..count.unwrap_or(1).max(1).into()).map(move |part| count.and(Some(part)))
}

fn hosts_of_part(part: Option<usize>) -> Result<Vec<Host>, String> {
    let suffix = part.map(|part| format!("_HET_GROUP_{part}")).unwrap_or_default();
    let read = |name| env::var(format!("{name}{suffix}")).unwrap_or_default();
    let list = read("SLURM_JOB_NODELIST");
    let names =
        expand_names(&list).ok_or(format!("cannot read SLURM_JOB_NODELIST{suffix}, `{list}`"))?;
    // Inside a step the tasks are only those of its nodes.
    let [tasks, cpus] = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]
        .map(|name| expand_counts(&read(name)).filter(|counts| counts.len() == names.len()));
    let host = |(index, name): (usize, &String)| match tasks.as_ref().or(cpus.as_ref()) {
        Some(slots) => {
            Host { cpus: cpus.as_ref().map(|it| it[index]), ..Host::with_slots(name, slots[index]) }
        }
        None => Host::bare(name),
    };
    Ok(names.iter().enumerate().map(host).collect())
}

/// Reads `a[01-03,7],b,r[1-2]n[1-2]`.
fn expand_names(text: &str) -> Option<Vec<String>> {
    let mut inside = false;
    let patterns = text.trim().split(|c| {
        inside = c == '[' || (inside && c != ']');
        c == ',' && !inside
    });
    let mut names = Vec::new();
    for pattern in patterns {
        names.extend(expand_pattern(pattern, HOSTS_MAX - names.len())?);
    }
    Some(names)
}

fn expand_pattern(pattern: &str, room: usize) -> Option<Vec<String>> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((fixed, opened)) = rest.split_once('[') {
        let ranges;
        (ranges, rest) = opened.split_once(']')?;
        let numbers = expand_ranges(ranges, room / names.len())?;
        let extend = |name| numbers.iter().map(move |number| format!("{name}{fixed}{number}"));
        names = names.iter().flat_map(extend).collect();
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    (!pattern.is_empty() && !names[0].contains(']') && names.len() <= room).then_some(names)
}

fn expand_ranges(ranges: &str, room: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len().min(32);
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        if last.checked_sub(first)? >= room - numbers.len() {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

/// Reads `4(x2),1`.
fn expand_counts(text: &str) -> Option<Vec<usize>> {
    let mut counts = Vec::new();
    for item in text.trim().split(',') {
        let repeated = item.strip_suffix(')').and_then(|item| item.split_once("(x"));
        let (count, times) = repeated.unwrap_or((item, "1"));
        let times = times.parse().ok().filter(|&times| times <= HOSTS_MAX - counts.len())?;
        counts.extend(std::iter::repeat_n(count.parse::<u32>().ok()? as usize, times));
    }
    Some(counts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn node_lists() {
        let names = expand_names("a[08-10,7],b,r[1-2]n[1,3].ib").unwrap().join(" ");
        assert_eq!(names, "a08 a09 a10 a7 b r1n1.ib r1n3.ib r2n1.ib r2n3.ib");
        for bad in
            ["", "a,", "a[", "a]", "a[]", "a[3-1]", "a[x]", "a[0-9999999999]", "a[1-2000]b[1-2000]"]
        {
            assert_eq!(expand_names(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_nodes_resources_lose_their_indices() {
        let line = "   Nodes=a[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0,3),nic:1";
        assert_eq!(
            resources(line),
            Some((vec!["a1".into(), "a2".into()], "gpu:a100:2,nic:1".into()))
        );
        assert_eq!(resources("Nodes=b CPU_IDs=0 Mem=0 GRES=").unwrap().1, "none");
        assert_eq!(resources("JOB_GRES=gpu:3"), None);
    }

    #[test]
    fn counts() {
        assert_eq!(expand_counts("4(x2),1"), Some(vec![4, 4, 1]));
        assert_eq!(expand_counts("4(x99999999999)"), None);
    }

    proptest! {
        #[test]
        fn a_folded_list_unfolds(groups in prop::collection::vec(
            ("[a-z][a-z-]{0,4}", 1..5_usize, prop::collection::vec((0..120_usize, 0..5_usize), 1..4)),
            1..4,
        )) {
            let (mut patterns, mut expected) = (Vec::new(), Vec::new());
            for (prefix, width, ranges) in groups {
                let mut folded = Vec::new();
                for (first, more) in ranges {
                    folded.push(format!("{first:0width$}-{:0width$}", first + more));
                    expected.extend((first..=first + more).map(|n| format!("{prefix}{n:0width$}")));
                }
                patterns.push(format!("{prefix}[{}]", folded.join(",")));
            }
            prop_assert_eq!(expand_names(&patterns.join(",")), Some(expected));
        }

        #[test]
        fn any_text_is_refused_or_gives_names(text in r"[a0-2,\[\]()x-]{0,12}") {
            let is_name = |name: &String| !name.is_empty() && !name.contains([',', '[', ']']);
            prop_assert!(expand_names(&text).is_none_or(|names| names.iter().all(is_name)));
            prop_assert!(expand_counts(&text).is_none_or(|counts| counts.len() <= HOSTS_MAX));
        }
    }
}
