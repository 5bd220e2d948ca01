//! Many ranks' real engines on one thread, over the simulated network.

use std::sync::Arc;

use foldhash::HashSet;
use rmpi_launch::rank::Job;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::cases::Case;
use crate::collective::select::{FORCED, Forced};
use crate::context::{Context, RankState, Supervisor};
use crate::engine::{Crowding, Runtime};
use crate::fabric::Peer;
use crate::fabric::router::Router;
use crate::fabric::simulated::{Network, Traffic, Weather};
use crate::p2p::round::{Kind, Signature};
use crate::{Request, Result};

/// Each rank's node.
#[derive(Clone, Debug)]
pub(super) struct Nodes(pub(super) Vec<usize>);

impl Nodes {
    pub(super) fn each(ranks: usize, ranks_per_node: usize) -> Self {
        Self((0..ranks).map(|rank| rank / ranks_per_node).collect())
    }

    /// Consecutive ranks, in nodes of 2, 1, 3, 5 and the rest.
    pub(super) fn uneven(ranks: usize) -> Self {
        Self((0..ranks).map(|rank| [2, 3, 6, 11].partition_point(|&end| end <= rank)).collect())
    }

    /// Uneven nodes whose ranks alternate.
    pub(super) fn interleaved(ranks: usize) -> Self {
        Self((0..ranks).map(|rank| [0, 1, 0, 2, 1, 0, 3][rank % 7]).collect())
    }
}

/// Starts `case` as a nonblocking call.
pub(super) fn start(
    context: &Arc<Context>,
    forced: Option<Forced>,
    case: Case,
) -> Result<Request<()>> {
    crate::collective::nonblocking(context, Signature::plain(Kind::Barrier), |call| async move {
        match forced {
            Some(forced) => FORCED.scope(forced, case.check(call.round())).await,
            None => case.check(call.round()).await,
        }
    })
}

struct NoLauncher;

impl Supervisor for NoLauncher {
    fn abort(&self, _code: i32, cause: &str) -> ! {
        panic!("a rank {cause}")
    }
}

pub(super) struct Cluster {
    weather: Weather,
    pub(super) network: Network,
    pub(super) ranks: Vec<Arc<Context>>,
}

pub(super) struct Run {
    /// Until the last rank was done.
    pub(super) ticks: usize,
    /// When the last rank had started, and when the first was done.
    pub(super) last_start: usize,
    pub(super) first_end: usize,
    pub(super) traffic: Vec<Traffic>,
    pub(super) pairs: HashSet<(usize, usize)>,
}

impl Cluster {
    pub(super) fn new(nodes: &Nodes, weather: Weather) -> Self {
        // Each engine holds two descriptors.
        let limit = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit }).unwrap();

        let size = nodes.0.len();
        let network = Network::new(size, weather).unwrap();
        let mut job = Job::alone().unwrap();
        (job.size, job.node_of_rank) = (size, nodes.0.iter().map(|&node| node as u32).collect());
        let wire = |rank: usize| {
            let mut router = Router::default();
            let fabric = router.add_network(network.fabric(rank));
            for peer in (0..size).filter(|&peer| peer != rank) {
                router.add_peer(Peer::new(peer), fabric, &[]).unwrap();
            }
            let runtime = Runtime::new(Peer::new(rank), size, router, Crowding::of(2, 1)).unwrap();
            job.rank = rank;
            Context::world(&RankState::new(
                runtime,
                job.clone(),
                Arc::new(NoLauncher),
                None,
                None,
                (false, None),
            ))
            .register()
        };
        Self { weather, ranks: (0..size).map(wire).collect(), network }
    }

    /// Has all of `cases` in flight at once on every rank, and winds the clock until they are done
    /// and have left nothing behind. In rough weather, ranks start at different times.
    pub(super) fn run(&mut self, forced: impl Into<Option<Forced>>, cases: &[Case]) -> Run {
        let (forced, size) = (forced.into(), self.ranks.len());
        let setting = || format!("{size} ranks, {:?}, {forced:?}, {cases:?}", self.weather);
        let starts: Vec<usize> =
            self.ranks.iter().map(|_| self.network.lateness() as usize).collect();
        let last_start = starts.iter().copied().max().unwrap_or(0);
        let mut requests: Vec<Vec<Request<()>>> = self.ranks.iter().map(|_| Vec::new()).collect();
        let (mut ends, mut with_news) = (Vec::new(), Vec::new());
        for now in 0.. {
            for rank in (0..size).filter(|&rank| starts[rank] == now) {
                requests[rank] = cases
                    .iter()
                    .map(|&case| start(&self.ranks[rank], forced, case).unwrap())
                    .collect();
                with_news.push(rank);
            }
            for rank in with_news {
                while self.ranks[rank].runtime().progress() {}
                let unfinished = requests[rank].len();
                requests[rank].retain_mut(|request| {
                    request
                        .test()
                        .unwrap_or_else(|error| panic!("{error}\nwith {}", setting()))
                        .is_none()
                });
                ends.extend(std::iter::repeat_n(now, unfinished - requests[rank].len()));
            }
            if now >= last_start && self.network.is_empty() {
                break;
            }
            with_news = self.network.tick();
        }
        assert_eq!(ends.len(), size * cases.len(), "some calls never ended, with {}", setting());
        for context in &self.ranks {
            assert_eq!(
                context.runtime().enter().unexpected_messages().count(),
                0,
                "left over, with {}",
                setting()
            );
        }
        let (traffic, pairs) = (self.network.take_traffic(), self.network.take_pairs());
        Run { ticks: ends[ends.len() - 1], last_start, first_end: ends[0], traffic, pairs }
    }
}
