//! The hosts of a Slurm allocation.

use super::Host;

/// Bounds what a short list can expand to.
const HOSTS_MAX: usize = 1 << 20;

pub(super) fn allocation() -> Result<Vec<Host>, String> {
    let list = std::env::var("SLURM_JOB_NODELIST").unwrap_or_default();
    let names = expand_names(&list).ok_or(format!("cannot read SLURM_JOB_NODELIST, `{list}`"))?;
    // Inside a step the first describes only that step's nodes.
    let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]
        .into_iter()
        .filter_map(|name| expand_counts(&std::env::var(name).ok()?))
        .find(|counts| counts.len() == names.len());
    Ok(match counts {
        Some(counts) => {
            names.iter().zip(counts).map(|(name, n)| Host::with_slots(name, n)).collect()
        }
        None => names.iter().map(|name| Host::bare(name)).collect(),
    })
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
