//! The text of `--report`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Label, Run, SiteTotals, Timing, Totals, Traffic};
use crate::diagnosis::name_ranks;

const SITES_SHOWN_MAX: usize = 10;

/// The ranks that have handed something over.
type Ranks<'a> = [(usize, &'a Totals)];

impl Totals {
    fn elapsed_ns(&self) -> u64 {
        self.until.saturating_sub(self.began)
    }

    fn computing_ns(&self) -> u64 {
        self.elapsed_ns().saturating_sub(self.waiting_ns)
    }
}

fn totals_of(runs: &[Run]) -> impl Iterator<Item = (usize, &Totals)> {
    runs.iter().enumerate().filter_map(|(rank, run)| Some((rank, run.totals.as_ref()?)))
}

/// How many events the ranks had no room for, and which ranks, unless none.
pub(crate) fn count_dropped(runs: &[Run]) -> Option<(u64, String)> {
    let full = || totals_of(runs).filter(|(_, totals)| totals.events_dropped > 0);
    let dropped = full().map(|(_, totals)| totals.events_dropped).reduce(u64::saturating_add)?;
    Some((dropped, name_ranks(full().map(|(rank, _)| rank))))
}

pub(crate) fn report(runs: &[Run]) -> String {
    let ranks: Vec<_> = totals_of(runs).collect();
    let longest = ranks.iter().map(|(_, totals)| totals.elapsed_ns()).max().unwrap_or(0);
    let mut lines = vec![format!("report on a run of {}", duration(longest))];
    lines.extend(rank_table(&ranks));
    let is_finished = |run: &Run| run.totals.as_ref().is_some_and(|totals| totals.is_finished);
    if !runs.iter().all(is_finished) {
        let unfinished = name_ranks((0..runs.len()).filter(|&rank| !is_finished(&runs[rank])));
        lines.push(format!("{unfinished} did not finish: the last moments may be missing"));
    }
    lines.extend(imbalance(&ranks));
    lines.extend(site_table(&ranks));
    lines.join("\n  ")
}

fn rank_table(ranks: &Ranks<'_>) -> Vec<String> {
    let sent = ranks.iter().flat_map(|(_, totals)| &totals.sent);
    let fabrics: BTreeSet<&str> = sent.map(|(fabric, _)| fabric.as_str()).collect();
    let mut head = Vec::from(["rank", "computing", "waiting"].map(String::from));
    head.extend(fabrics.iter().map(|&fabric| match fabric {
        "self" => "sent to self".into(),
        _ => format!("sent by {fabric}"),
    }));
    head.extend(["received", "collectives", "in shared memory"].map(String::from));
    let row = |&(rank, totals): &(usize, &Totals)| {
        let share = percent(totals.waiting_ns as f64, totals.elapsed_ns() as f64);
        let waiting = format!("{} {share:>3.0}%", duration(totals.waiting_ns));
        let mut row = vec![rank.to_string(), duration(totals.computing_ns()), waiting];
        row.extend(fabrics.iter().map(|&fabric| {
            let sent = totals.sent.iter().find(|(name, _)| name == fabric);
            traffic(sent.map(|&(_, sent)| sent).unwrap_or_default())
        }));
        let on_boards = match totals.on_boards {
            Timing { count: 0, .. } => "0".into(),
            Timing { count, total_ns, .. } => format!("{count} ({})", duration(total_ns)),
        };
        row.extend([traffic(totals.received), totals.collectives.to_string(), on_boards]);
        row
    };
    align([head].into_iter().chain(ranks.iter().map(row)).collect())
}

/// How much longer than the mean the busiest rank computed.
fn imbalance(ranks: &Ranks<'_>) -> Option<String> {
    let computing = || ranks.iter().map(|&(rank, totals)| (totals.computing_ns(), rank));
    let ((most, busiest), (least, idlest)) = (computing().max()?, computing().min()?);
    let mean = computing().map(|(ns, _)| ns as f64).sum::<f64>() / ranks.len() as f64;
    (ranks.len() > 1).then(|| {
        format!(
            "load imbalance {:.0}%: rank {busiest} computed for {}, the mean is {}, rank {idlest} for {}",
            percent(most as f64 - mean, mean),
            duration(most),
            duration(mean as u64),
            duration(least),
        )
    })
}

fn site_table(ranks: &Ranks<'_>) -> Vec<String> {
    // Each site's sum, and its time by rank.
    let mut sites: BTreeMap<&Label, (Timing, BTreeMap<usize, Timing>)> = BTreeMap::new();
    for &(rank, totals) in ranks {
        for SiteTotals { label, timing } in &totals.sites {
            let (sum, by_rank) = sites.entry(label).or_default();
            sum.add(*timing);
            by_rank.entry(rank).or_default().add(*timing);
        }
    }
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|(_, (sum, _))| Reverse(sum.total_ns));
    let mut rows = vec![Vec::from(["waited", "waits", "longest", "most on"].map(String::from))];
    let mut calls = vec!["call".to_owned()];
    for (Label { name, site, .. }, (sum, by_rank)) in sites.iter().take(SITES_SHOWN_MAX) {
        let most = by_rank.iter().max_by_key(|(_, timing)| timing.total_ns);
        let most = name_ranks(most.map(|(&rank, _)| rank));
        let (waited, longest) = (duration(sum.total_ns), duration(sum.longest_ns));
        rows.push(vec![waited, sum.count.to_string(), longest, most]);
        calls.push(if site.is_empty() { name.clone() } else { format!("{name} at {site}") });
    }
    let heading = match sites.len() {
        0 => return Vec::new(),
        1..=SITES_SHOWN_MAX => "waiting by call site, over all ranks:".into(),
        all => {
            format!("waiting by call site, over all ranks (the top {SITES_SHOWN_MAX} of {all}):")
        }
    };
    let lines = align(rows).into_iter().zip(calls).map(|(row, call)| format!("{row}  {call}"));
    [heading].into_iter().chain(lines).collect()
}

/// Formats a table with its columns aligned to the right.
fn align(rows: Vec<Vec<String>>) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..rows[0].len()).filter_map(width).collect();
    let pad = |(cell, &width): (&String, &usize)| format!("{cell:>width$}");
    rows.iter().map(|row| row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join("  ")).collect()
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (100.0 * part / whole).max(0.0) } else { 0.0 }
}

fn traffic(Traffic { messages, bytes }: Traffic) -> String {
    let (mut amount, mut unit) = (bytes as f64, "B");
    for larger in ["KiB", "MiB", "GiB", "TiB"] {
        if amount >= 1024.0 {
            (amount, unit) = (amount / 1024.0, larger);
        }
    }
    match (messages, unit) {
        (0, _) => "0".into(),
        (_, "B") => format!("{messages} ({bytes} B)"),
        _ => format!("{messages} ({amount:.1} {unit})"),
    }
}

pub(crate) fn duration(ns: u64) -> String {
    match ns {
        ..1_000_000 => format!("{:.1} us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        _ => format!("{:.2} s", ns as f64 / 1e9),
    }
}
