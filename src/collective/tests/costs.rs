//! Each algorithm against the cost that its file states, on a network in lockstep.

use super::cases::{Case, Collective::*, VALUE_BYTES};
use super::cluster::{Cluster, Nodes, Run};
use super::{BANDWIDTH, LATENCY, OTHERS};
use crate::collective::select::Forced;
use crate::fabric::simulated::{Traffic, Weather};

/// What an empty message puts on the network.
fn header_bytes() -> usize {
    let mut pair = Cluster::new(&Nodes::each(2, 1), Weather::Lockstep);
    pair.run(LATENCY, &[Case::new(Barrier, 0)]).traffic[0].sent
}

/// Bytes are payload alone; `sent` and `received` are the most of any one rank.
#[derive(Debug)]
struct Cost {
    steps: usize,
    messages: usize,
    sent: usize,
    received: usize,
}

/// Counts messages by running the case with nothing in them, which suits a call of one piece.
fn cost(mut run: impl FnMut(&[Case]) -> Run, case: Case) -> Cost {
    let (headers, full) = (run(&[Case { count: 0, ..case }]), run(&[case]));
    let most = |of: fn(&Traffic) -> usize| {
        full.traffic
            .iter()
            .zip(&headers.traffic)
            .map(|(full, headers)| of(full) - of(headers))
            .max()
            .unwrap()
    };
    let messages = headers.traffic.iter().map(|rank| rank.sent).sum::<usize>() / header_bytes();
    Cost {
        steps: full.ticks,
        messages,
        sent: most(|rank| rank.sent),
        received: most(|rank| rank.received),
    }
}

macro_rules! assert_cost {
    ($cost:expr, $($field:ident $relation:tt $bound:expr),+) => {{
        let cost = $cost;
        $(assert!(cost.$field $relation $bound, "{cost:?}, but {} {} {}", stringify!($field), stringify!($relation), $bound);)+
    }};
}

/// A power of two and a number far from one, each with `log n`.
fn clusters() -> impl Iterator<Item = (Cluster, usize, usize)> {
    let log = |n: usize| n.next_power_of_two().ilog2() as usize;
    [1024, 700]
        .into_iter()
        .map(move |n| (Cluster::new(&Nodes::each(n, 1), Weather::Lockstep), n, log(n)))
}

#[test]
fn algorithms_for_short_messages_take_logarithmic_steps() {
    for (mut cluster, n, log) in clusters() {
        let (m, odd) = (VALUE_BYTES, usize::from(!n.is_power_of_two()));
        let mut of = |forced, collective| {
            cost(
                |cases| cluster.run(forced, cases),
                Case { root: n / 3, ..Case::new(collective, 1) },
            )
        };
        assert_cost!(of(LATENCY, Barrier), steps == log, messages == n * log, sent == 0);
        assert_cost!(
            of(LATENCY, Broadcast),
            steps <= log,
            messages == n - 1,
            sent == m * log,
            received == m
        );
        assert_cost!(
            of(LATENCY, Reduce),
            steps <= log,
            messages == n - 1,
            sent == m,
            received <= m * log
        );
        assert_cost!(of(LATENCY, Allreduce), steps <= log + odd, sent == m * log);
        assert_cost!(of(LATENCY, Gather), steps <= log, messages == n - 1, received == m * (n - 1));
        assert_cost!(of(LATENCY, Scatter), steps <= log, messages == n - 1, sent == m * (n - 1));
        assert_cost!(
            of(LATENCY, Allgather),
            steps == log,
            messages == n * log,
            received == m * (n - 1)
        );
        assert_cost!(
            of(OTHERS, Allgather),
            steps == log,
            messages == n * log,
            received == m * (n - 1)
        );
        assert_cost!(
            of(LATENCY, Alltoall),
            steps == log,
            messages == n * log,
            sent <= m * n / 2 * log
        );
        assert_cost!(of(LATENCY, Exscan), steps <= log, sent == m * log);
    }
}

#[test]
fn trees_and_halving_for_long_messages_move_few_bytes() {
    for (mut cluster, n, log) in clusters() {
        let (m, folded) = (1024 * VALUE_BYTES, if n.is_power_of_two() { 2 } else { 3 });
        let mut of = |collective, count| {
            cost(
                |cases| cluster.run(BANDWIDTH, cases),
                Case { root: n / 3, ..Case::new(collective, count) },
            )
        };
        assert_cost!(of(Reduce, 1024), steps <= 2 * log, received <= folded * m);
        assert_cost!(of(Allreduce, 1024), steps <= 2 * log, sent <= folded * m);
        assert_cost!(of(Gather, 1), messages == n - 1, sent == VALUE_BYTES);
        assert_cost!(of(Scatter, 1), messages == n - 1, received == VALUE_BYTES);
    }
}

#[test]
fn rings_and_pairwise_exchanges_move_each_byte_once() {
    for (n, log) in [(256, 8), (100, 7)] {
        let (m, others) = (n * VALUE_BYTES, (n - 1) * VALUE_BYTES);
        // On fresh engines, these runs end before any credit is returned, which would count as a
        // message.
        let fresh = || Cluster::new(&Nodes::each(n, 1), Weather::Lockstep);
        let of = |forced: Forced, collective, count| {
            cost(|cases| fresh().run(forced, cases), Case::new(collective, count))
        };
        assert_cost!(
            of(BANDWIDTH, Allgather, 1),
            steps == n - 1,
            messages == n * (n - 1),
            received == others
        );
        assert_cost!(
            of(BANDWIDTH, Alltoall, 1),
            steps <= n.div_ceil(8),
            messages == n * (n - 1),
            sent == others
        );
        assert_cost!(of(BANDWIDTH, Broadcast, n), steps < log + n, sent <= 2 * m);
        assert_cost!(of(BANDWIDTH, ReduceScatter, 1), messages == n * (n - 1), sent <= m);
        assert_cost!(of(OTHERS, Allreduce, n), steps <= 2 * (n - 1), sent == 2 * others);
    }
}

#[test]
fn a_ring_of_a_thousand_takes_a_step_for_each() {
    let n = 1024;
    let run = Cluster::new(&Nodes::each(n, 1), Weather::Lockstep)
        .run(BANDWIDTH, &[Case::new(Allgather, 1)]);
    assert_eq!((run.ticks, run.traffic[0].sent / (n - 1)), (n - 1, header_bytes() + VALUE_BYTES));
}

#[test]
fn chains_pass_each_piece_on_once() {
    let (n, pieces, m) = (1024, 8, 64 * VALUE_BYTES);
    let mut cluster = Cluster::new(&Nodes::each(n, 1), Weather::Lockstep);
    for (forced, collective) in [(OTHERS, Broadcast), (BANDWIDTH, Scan)] {
        let run =
            cluster.run(Forced { piece_bytes: m / pieces, ..forced }, &[Case::new(collective, 64)]);
        assert!(run.ticks <= n + pieces - 2, "{collective:?} took {} steps", run.ticks);
        assert_eq!(
            run.traffic.iter().map(|rank| rank.sent).max(),
            Some(m + pieces * header_bytes())
        );
    }
}

#[test]
fn a_sparse_alltoall_costs_its_messages_and_a_barrier() {
    let mut cluster = Cluster::new(&Nodes::each(1024, 1), Weather::Lockstep);
    let run = cluster.run(LATENCY, &[Case::new(Sparse, 1)]);
    // Ten steps of the barrier, and a handshake for each of a rank's few messages, in and out.
    assert!(run.ticks <= 10 + 12, "{} steps", run.ticks);
    assert!(run.traffic.iter().all(|rank| rank.sent <= (10 + 20) * header_bytes()));
}

#[test]
fn only_leaders_cross_between_nodes() {
    let nodes = Nodes::each(1024, 16);
    let mut cluster = Cluster::new(&nodes, Weather::Lockstep);
    for collective in [
        Barrier, Broadcast, Reduce, Allreduce, Scan, Gather, Scatter, Allgather, Allgatherv,
        Alltoall,
    ] {
        let run = cluster.run(
            Forced { uses_nodes: true, ..LATENCY },
            &[Case { root: 333, ..Case::new(collective, 1) }],
        );
        let mut crossings =
            run.pairs.iter().filter(|&&(from, to)| nodes.0[from] != nodes.0[to]).peekable();
        assert!(
            crossings.peek().is_some()
                && crossings.all(|&(from, to)| from % 16 == 0 && to % 16 == 0),
            "{collective:?}"
        );
    }
}

#[test]
fn two_ranks_need_one_exchange() {
    for ranks_per_node in [1, 2] {
        let mut pair = Cluster::new(&Nodes::each(2, ranks_per_node), Weather::Lockstep);
        for collective in [Barrier, Allreduce, Allgather, Alltoall] {
            let run = pair.run(None, &[Case::new(collective, 1)]);
            let bytes = header_bytes() + if collective == Barrier { 0 } else { VALUE_BYTES };
            assert_eq!(
                (run.ticks, run.traffic[0].sent, run.traffic[1].sent),
                (1, bytes, bytes),
                "{collective:?}"
            );
        }
    }
}
