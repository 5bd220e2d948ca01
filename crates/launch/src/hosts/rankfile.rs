//! Open MPI's rankfiles, which give each rank a host and cores: `rank 3=node2 slot=1:0-2`.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Host, parse_list};
use crate::binding::Slot;
use crate::cli::read_text;

/// Each rank's host and slot, from rank 0. `+nN` is host number N of `known`.
pub(crate) fn read_rankfile(path: &Path, known: &[Host]) -> Result<Vec<(Host, Slot)>, String> {
    let (text, name, mut ranks) = (read_text(path)?, path.display(), BTreeMap::new());
    for (number, line) in (1..).zip(String::from_utf8_lossy(&text).lines()) {
        let line = line.split('#').next().unwrap_or_default().replace('=', " ");
        let words = Vec::from_iter(line.split_whitespace());
        if !words.is_empty() {
            let (rank, place) =
                parse_line(&words, known).map_err(|why| format!("{name}:{number}: {why}"))?;
            if ranks.insert(rank, place).is_some() {
                return Err(format!("{name}:{number}: rank {rank} has a line already"));
            }
        }
    }
    match (0..ranks.len().max(1)).find(|rank| !ranks.contains_key(rank)) {
        Some(rank) => Err(format!("{name} has no line for rank {rank}")),
        None => Ok(ranks.into_values().collect()),
    }
}

fn parse_line(words: &[&str], known: &[Host]) -> Result<(usize, (Host, Slot)), String> {
    let ["rank", rank, host, "slot" | "slots", slot @ ..] = words else {
        return Err("write `rank N=HOST slot=CORES`".into());
    };
    let host = match host.strip_prefix("+n").map(str::parse::<usize>) {
        Some(Ok(index)) => known
            .get(index)
            .cloned()
            .ok_or_else(|| format!("`{host}` is not among the {} hosts of the job", known.len()))?,
        _ => parse_list(host)?.remove(0),
    };
    let rank = rank.parse().map_err(|_| format!("`{rank}` is no rank"))?;
    Ok((rank, (host, slot.concat().parse()?)))
}
