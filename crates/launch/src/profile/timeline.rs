//! Puts the events of a job's ranks on one clock, and pairs each send with its receive.
//!
//! The control link is slower than a fabric, so its round trips can leave a message arriving before
//! it was sent. Whole clocks are then moved later until none does; and where no constant shift
//! achieves that, single receives are.

use std::collections::BTreeMap;

use super::{Clocks, Event, Run};

/// Events of one rank lie at least this far apart, so that no viewer has a tie to break.
const STEP_NS: u64 = 4;
/// Shifts that have not settled after this many passes contradict each other.
const SHIFT_PASSES_MAX: usize = 32;

/// An event: its rank, and its index there.
pub(super) type Spot = (usize, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Arrow {
    pub(super) to: Spot,
    pub(super) from: Spot,
}

pub(crate) struct Timeline<'a> {
    pub(super) runs: &'a [Run],
    /// By rank: the time of each event, and last that of the end of its records.
    pub(super) times: Vec<Vec<u64>>,
    /// In the order of their receives.
    pub(super) arrows: Vec<Arrow>,
    /// The largest error that any clock's round trips allow.
    pub(crate) error_ns: u64,
}

impl<'a> Timeline<'a> {
    /// Times count from `origin` on the head's clock.
    pub(crate) fn new(runs: &'a [Run], clocks: &Clocks, origin: u64) -> Self {
        let mut timeline = Self { runs, times: Vec::new(), arrows: pair(runs), error_ns: 0 };
        for run in runs {
            let alignment = clocks.alignment(run.clock);
            let complete = run.totals.as_ref().filter(|totals| totals.events_dropped == 0);
            let times = run.events.iter().map(|event| event.basics().0);
            let end = complete.map(|totals| totals.until).or(times.clone().next_back());
            let times = times.chain([end.unwrap_or(0)]);
            let times = times.map(|time| alignment.at_head(time).saturating_sub(origin));
            timeline.times.push(times.collect());
            timeline.error_ns = timeline.error_ns.max(alignment.error_ns());
        }
        timeline.shift_clocks();
        timeline.put_in_order();
        timeline
    }

    pub(super) fn time(&self, (rank, index): Spot) -> u64 {
        self.times[rank][index]
    }

    fn shift_clocks(&mut self) {
        // By sending and receiving clock, the most that a message seems to arrive early.
        let mut leads = BTreeMap::new();
        for &Arrow { from, to } in &self.arrows {
            let clocks = (self.runs[from.0].clock, self.runs[to.0].clock);
            if clocks.0 != clocks.1 {
                let lead = self.time(from) as i64 - self.time(to) as i64;
                let most = leads.entry(clocks).or_insert(lead);
                *most = lead.max(*most);
            }
        }
        let mut shifts: BTreeMap<usize, i64> = self.runs.iter().map(|run| (run.clock, 0)).collect();
        let is_settled = (0..SHIFT_PASSES_MAX).any(|_| {
            let mut moved = false;
            for (&(from, to), &lead) in &leads {
                let needed = shifts[&from].saturating_add(lead);
                if shifts[&to] < needed {
                    shifts.insert(to, needed);
                    moved = true;
                }
            }
            !moved
        });
        for (run, times) in self.runs.iter().zip(&mut self.times).filter(|_| is_settled) {
            let shift = shifts[&run.clock] as u64;
            times.iter_mut().for_each(|time| *time += shift);
        }
    }

    /// Moves each event behind the one before it on its rank, and each receive behind its send.
    fn put_in_order(&mut self) {
        let size = self.runs.len();
        let (mut placed, mut is_pending) = (vec![0; size], vec![false; size]);
        // Each goal is an event to be placed, with all before it, for the sake of the goal below.
        let mut goals: Vec<Spot> =
            (0..size).map(|rank| (rank, self.times[rank].len() - 1)).collect();
        while let Some(&(rank, goal)) = goals.last() {
            let index = placed[rank];
            is_pending[rank] = index <= goal;
            if !is_pending[rank] {
                goals.pop();
                continue;
            }
            let arrow = self.arrows.binary_search_by_key(&(rank, index), |arrow| arrow.to);
            let send = arrow.ok().map(|arrow| self.arrows[arrow].from);
            // Only corrupt records can make an event depend on itself.
            if let Some(send) = send.filter(|send| placed[send.0] <= send.1 && !is_pending[send.0])
            {
                goals.push(send);
                continue;
            }
            let causes = index.checked_sub(1).map(|before| (rank, before)).into_iter().chain(send);
            let earliest = causes.map(|cause| self.time(cause).saturating_add(STEP_NS)).max();
            self.times[rank][index] = self.time((rank, index)).max(earliest.unwrap_or(0));
            placed[rank] += 1;
        }
    }
}

/// Of the messages alike in ranks, context and tag, the n-th sent is the n-th received.
fn pair(runs: &[Run]) -> Vec<Arrow> {
    let (mut sends, mut matches) = (Vec::new(), Vec::new());
    for (rank, run) in (0..).zip(runs) {
        for (index, event) in run.events.iter().enumerate() {
            let (ends, from, to, passage) = match event {
                Event::Send { passage, .. } => (&mut sends, rank, passage.peer, passage),
                Event::Match { passage, .. } => (&mut matches, passage.peer, rank, passage),
                Event::Begin { .. } | Event::End { .. } => continue,
            };
            ends.push(((from, to, passage.context, passage.tag), index));
        }
    }
    sends.sort_unstable();
    matches.sort_unstable();
    let mut sends = sends.into_iter().peekable();
    let mut arrows = Vec::new();
    for (key @ (from, to, ..), index) in matches {
        while sends.next_if(|send| send.0 < key).is_some() {}
        if let Some((_, sent)) = sends.next_if(|send| send.0 == key) {
            arrows.push(Arrow { from: (from as usize, sent), to: (to as usize, index) });
        }
    }
    arrows.sort_unstable();
    arrows
}
