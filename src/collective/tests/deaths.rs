//! Ranks that die at every tick of a collective, an agreement or a shrink. A failure names its seed.

use rmpi_launch::survival::{News, ProcessId};

use super::cases::Case;
use super::cluster::{Cluster, Nodes, start};
use super::{BANDWIDTH, LATENCY, OTHERS};
use crate::fabric::simulated::Weather;
use crate::{Comm, Error, Request, Result};

/// A rank, and the tick at which it stops.
type Kill = (usize, usize);

struct Trial {
    cluster: Cluster,
    comms: Vec<Comm>,
    setting: String,
}

impl Trial {
    fn new(nodes: &Nodes, weather: Weather) -> Self {
        let cluster = Cluster::new(nodes, weather);
        let comms = cluster.ranks.iter().map(|context| Comm { context: context.clone() }).collect();
        Self { cluster, comms, setting: format!("{nodes:?}, {weather:?}") }
    }

    /// Has each rank `begin` at a time of its own, and hear of each death at another. Gives the outcomes of
    /// the survivors, by rank, and the tick at which the last one came.
    fn run<T>(
        &self,
        kills: &[Kill],
        mut begin: impl FnMut(&Comm) -> Request<T>,
    ) -> (Vec<(usize, Result<T>)>, usize) {
        let (network, size) = (&self.cluster.network, self.comms.len());
        let later = |tick: usize| tick + network.lateness() as usize;
        let starts = Vec::from_iter((0..size).map(|_| later(0)));
        let news = |&(dead, tick): &Kill| (0..size).map(move |rank| (later(tick), rank, dead));
        let news = Vec::from_iter(kills.iter().flat_map(news));
        let last_event = news.iter().map(|it| it.0).chain(starts.iter().copied()).max().unwrap();
        let mut requests = Vec::from_iter((0..size).map(|_| None));
        let (mut outcomes, mut last_end) = (Vec::new(), 0);
        for now in 0.. {
            let lives =
                |rank: &usize| kills.iter().all(|&(dead, tick)| dead != *rank || now < tick);
            for rank in (0..size).filter(lives) {
                let context = &self.comms[rank].context;
                for &(.., dead) in news.iter().filter(|it| (it.0, it.1) == (now, rank)) {
                    let process = ProcessId { job: context.rank_state().job().id, rank: dead };
                    context.rank_state().hear(News::Death { process, cause: "killed".into() });
                }
                if starts[rank] == now {
                    requests[rank] = Some(begin(&self.comms[rank]));
                }
                while context.runtime().progress() {}
                if let Some(outcome) = requests[rank].as_mut().and_then(|it| it.test().transpose())
                {
                    (requests[rank], last_end) = (None, now);
                    outcomes.push((rank, outcome));
                }
            }
            if now >= last_event && network.is_empty() {
                break;
            }
            network.tick();
        }
        outcomes.retain(|(rank, _)| kills.iter().all(|(dead, _)| dead != rank));
        outcomes.sort_by_key(|&(rank, _)| rank);
        assert_eq!(outcomes.len(), size - kills.len(), "a rank hangs: {kills:?}, {}", self.setting);
        (outcomes, last_end)
    }
}

/// A dead rank's unfinished collective keeps its engine alive.
impl Drop for Trial {
    fn drop(&mut self) {
        for runtime in self.comms.iter().map(|comm| comm.context.runtime()) {
            runtime.enter().shut_down(Error::Finished);
            while runtime.progress() {}
        }
    }
}

/// Calls `try_with` on a new cluster for every victim and every tick, until the kill comes after the end.
/// It returns when the last survivor was done.
fn at_every_tick(nodes: &Nodes, seed: u64, mut try_with: impl FnMut(&Trial, &[Kill]) -> usize) {
    let trial = || Trial::new(nodes, Weather::Rough { seed });
    let ticks = try_with(&trial(), &[]);
    for victim in 0..nodes.0.len() {
        (0..=ticks).for_each(|tick| _ = try_with(&trial(), &[(victim, tick)]));
    }
}

#[test]
fn every_collective_ends_with_the_right_answer_or_the_name_of_the_dead() {
    let mut cases = Case::all(4);
    cases.retain(|case| case.root == 0 && !case.in_place && case.count != 1);
    cases.dedup_by_key(|case| case.collective);
    let settings = [Some(LATENCY), Some(BANDWIDTH), Some(OTHERS), None];
    for (seed, (case, forced)) in
        (0..).zip(cases.iter().flat_map(|it| settings.map(|of| (*it, of))))
    {
        at_every_tick(&Nodes::each(4, 2), seed, |trial, kills| {
            let (outcomes, end) =
                trial.run(kills, |comm| start(&comm.context, forced, case).unwrap());
            for error in outcomes.into_iter().filter_map(|(_, outcome)| outcome.err()) {
                let is_named = matches!(error, Error::PeerLost { rank, .. } if rank == kills[0].0);
                assert!(is_named, "{error}: {case:?}, {forced:?}, {kills:?}, {}", trial.setting);
            }
            end
        });
    }
}

fn agree(trial: &Trial, kills: &[Kill]) -> usize {
    let (outcomes, end) = trial.run(kills, |comm| comm.iagree(!(1 << comm.rank())));
    let verdict = |outcome: &Result<crate::Agreement>| {
        outcome.as_ref().map(|it| (it.flag, it.failure.is_some())).unwrap()
    };
    let (flag, has_failed) = verdict(&outcomes[0].1);
    for (rank, outcome) in &outcomes {
        let is_right = verdict(outcome) == (flag, has_failed) && flag & 1 << rank == 0;
        assert!(is_right, "{outcomes:?}: {kills:?}, {}", trial.setting);
    }
    let has_every_vote = flag.trailing_zeros() as usize == trial.comms.len();
    assert!(has_every_vote || has_failed, "a death is hidden: {kills:?}, {}", trial.setting);
    end
}

fn shrink(trial: &Trial, kills: &[Kill]) -> usize {
    let mut ids = vec![None; trial.comms.len()];
    let (outcomes, end) = trial.run(kills, |comm| {
        let (id, voting) = comm.begin_shrink();
        ids[comm.rank()] = Some(id);
        voting
    });
    let members = Vec::from_iter(outcomes.into_iter().map(|(rank, tally)| {
        let shrunk = trial.comms[rank].of_survivors(ids[rank].unwrap(), tally.unwrap()).unwrap();
        let members = shrunk.context.local();
        assert_eq!(members.peers()[shrunk.rank()].index(), rank);
        (members.peers().to_vec(), members.ids().to_vec())
    }));
    let is_right = members.iter().all(|it| *it == members[0]) && members[0].0.is_sorted();
    assert!(is_right, "{members:?}: {kills:?}, {}", trial.setting);
    end
}

#[test]
fn all_survivors_decide_alike_whoever_dies_whenever() {
    for (seed, size) in (0..).zip([2, 3, 7, 7, 22]) {
        at_every_tick(&Nodes::each(size, 1), seed, agree);
        at_every_tick(&Nodes::each(size.min(7), 1), seed, shrink);
    }
}

#[test]
fn so_they_do_when_the_next_roots_die_too() {
    let nodes = Nodes::each(7, 1);
    for (first, gap) in (0..60).flat_map(|first| (0..40).step_by(3).map(move |gap| (first, gap))) {
        let weather = Weather::Rough { seed: (first * 40 + gap) as u64 };
        let kills = [(0, first), (1, first + gap), (2 + first % 5, first + 2 * gap)];
        agree(&Trial::new(&nodes, weather), &kills);
        shrink(&Trial::new(&nodes, weather), &kills);
    }
}

#[test]
fn an_agreement_takes_logarithmic_rounds_and_as_many_again_for_a_death() {
    for (size, depth) in [(5, 1), (21, 2), (85, 3), (341, 4)] {
        let ticks = |kills: &[Kill]| {
            Trial::new(&Nodes::each(size, 1), Weather::Lockstep).run(kills, |it| it.iagree(1)).1
        };
        assert_eq!(ticks(&[]), 2 * depth);
        assert!(ticks(&[(0, depth)]) <= 3 * depth + 1);
    }
}
