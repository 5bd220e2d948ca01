//! Every algorithm against a serial answer, for 1 to 17 ranks, every root and uneven nodes.

use std::sync::mpsc;
use std::time::Duration;

use super::cases::{Case, Collective};
use super::cluster::{Cluster, Nodes, start};
use super::{BANDWIDTH, LATENCY, OTHERS};
use crate::collective::select::{FORCED, Forced};
use crate::fabric::simulated::Weather;
use crate::p2p::round::{Kind, Signature};
use crate::{Comm, Options, Result};

/// Each algorithm with and without node phases. A piece is a few elements, and no whole number.
fn every_choice(uses_nodes: bool) -> [Forced; 3] {
    [LATENCY, BANDWIDTH, OTHERS].map(|forced| Forced { piece_bytes: 80, uses_nodes, ..forced })
}

#[test]
fn nonblocking_on_a_rough_network() {
    for ranks in 1..=17 {
        let layouts = [
            (Nodes::each(ranks, 1), false),
            (Nodes::uneven(ranks), true),
            (Nodes::interleaved(ranks), true),
        ];
        for (seed, (nodes, uses_nodes)) in (100 * ranks as u64..).zip(layouts) {
            let mut cluster = Cluster::new(&nodes, Weather::Rough { seed });
            for forced in every_choice(uses_nodes) {
                for in_flight in Case::all(ranks).chunks(5) {
                    cluster.run(forced, in_flight);
                }
            }
        }
    }
}

#[test]
fn nobody_leaves_a_barrier_before_the_last_has_come() {
    for ranks in 1..=17 {
        for nodes in [
            Nodes::each(ranks, 1),
            Nodes::each(ranks, ranks),
            Nodes::uneven(ranks),
            Nodes::interleaved(ranks),
        ] {
            let mut cluster = Cluster::new(&nodes, Weather::Rough { seed: ranks as u64 });
            for _ in 0..20 {
                let run = cluster.run(None, &[Case::new(Collective::Barrier, 0)]);
                assert!(run.first_end >= run.last_start, "{nodes:?}");
            }
        }
    }
}

#[test]
fn a_thousand_ranks_on_a_rough_network() {
    use Collective::*;
    let mut cluster = Cluster::new(&Nodes::each(1024, 7), Weather::Rough { seed: 1024 });
    let case =
        |collective| Case { root: 1000, checks_bracketing: true, ..Case::new(collective, 1) };
    cluster.run(
        None,
        &[Barrier, Broadcast, Reduce, Allreduce, Scan, Gather, Scatter, Allgather, Sparse]
            .map(case),
    );
}

/// Runs `main` on threads, over shared memory and tcp.
fn on_threads(nodes: Nodes, main: impl Fn(Comm) -> Result<()> + Send + Sync + 'static) {
    let (done, outcome) = mpsc::channel();
    let (ranks, options) = (nodes.0.len(), Options::new().nodes(nodes.0.clone()));
    std::thread::spawn(move || done.send(options.local(ranks, main)));
    let outcome =
        outcome.recv_timeout(Duration::from_secs(120)).unwrap_or_else(|_| panic!("{nodes:?} hung"));
    outcome.unwrap_or_else(|error| panic!("{error}\non {nodes:?}"));
}

#[test]
fn blocking_on_threads() {
    for ranks in 1..=17 {
        on_threads(
            if ranks % 2 == 0 { Nodes::uneven(ranks) } else { Nodes::interleaved(ranks) },
            move |world| {
                for forced in [false, true].into_iter().flat_map(every_choice) {
                    for case in Case::all(ranks) {
                        let call = || {
                            crate::collective::blocking(
                                &world.context,
                                Signature::plain(Kind::Barrier),
                                async |round| case.check(round).await,
                            )
                        };
                        FORCED.sync_scope(forced, call)?;
                    }
                }
                Ok(())
            },
        );
    }
}

#[test]
fn all_in_flight_at_once_on_threads() {
    on_threads(Nodes::interleaved(6), |world| {
        let mut requests = Vec::new();
        for forced in every_choice(true) {
            for case in Case::all(world.size()) {
                requests.push(start(&world.context, Some(forced), case)?);
            }
        }
        requests.into_iter().rev().try_for_each(|request| request.wait())
    });
}
