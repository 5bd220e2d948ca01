//! A network in one thread's memory, with a clock that the test winds. It delays bytes, cuts them
//! into packets and fills up, all as a seed decides, and keeps each pair's order.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::{HashMap, HashSet};

use super::{Fabric, Inbox, Peer};
use crate::sys::poll::Event;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Weather {
    /// Every write arrives whole at the next tick, so ticks count an algorithm's steps.
    Lockstep,
    Rough {
        seed: u64,
    },
}

const DELAY_TICKS_MAX: u64 = 8;
/// Each pair holds up to some number of bytes in this range: from less than a header to a few messages.
const PIPE_BYTES: std::ops::Range<u64> = 24..1000;

struct Packet {
    from: usize,
    to: usize,
    bytes: Vec<u8>,
}

struct Pipe {
    room: usize,
    last_due: u64,
}

/// The bytes that one rank has written and been sent, headers included.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) sent: usize,
    pub(crate) received: usize,
}

struct State {
    weather: Weather,
    now: u64,
    /// Only in rough weather, and only for pairs that have talked.
    pipes: HashMap<(usize, usize), Pipe>,
    under_way: BTreeMap<u64, Vec<Packet>>,
    arrived: Vec<VecDeque<Packet>>,
    traffic: Vec<Traffic>,
    pairs: HashSet<(usize, usize)>,
}

impl Weather {
    /// SplitMix64. In lockstep, always the least.
    fn draw(&mut self, range: std::ops::Range<u64>) -> u64 {
        let Self::Rough { seed } = self else { return range.start };
        *seed = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*seed ^ *seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start + (mixed ^ mixed >> 31) % (range.end - range.start)
    }
}

impl State {
    fn send(&mut self, from: usize, to: usize, parts: &[IoSlice<'_>]) -> usize {
        let mut count: usize = parts.iter().map(|part| part.len()).sum();
        let mut due = self.now + self.weather.draw(1..DELAY_TICKS_MAX + 1);
        if let Weather::Rough { .. } = self.weather {
            let new_pipe = || Pipe { room: self.weather.draw(PIPE_BYTES) as usize, last_due: 0 };
            let pipe = self.pipes.entry((from, to)).or_insert_with(new_pipe);
            (count, due) = (count.min(pipe.room), due.max(pipe.last_due));
            (pipe.room, pipe.last_due) = (pipe.room - count, due);
        }
        if count > 0 {
            let mut bytes = Vec::with_capacity(count);
            for part in parts {
                bytes.extend_from_slice(&part[..part.len().min(count - bytes.len())]);
            }
            self.under_way.entry(due).or_default().push(Packet { from, to, bytes });
            self.traffic[from].sent += count;
            self.pairs.insert((from, to));
        }
        count
    }
}

#[derive(Clone)]
pub(crate) struct Network {
    state: Arc<Mutex<State>>,
    /// Never readable: no simulated rank sleeps.
    descriptor: Arc<Event>,
}

impl Network {
    pub(crate) fn new(ranks: usize, weather: Weather) -> io::Result<Self> {
        let state = State {
            weather,
            now: 0,
            pipes: HashMap::default(),
            under_way: BTreeMap::new(),
            arrived: (0..ranks).map(|_| VecDeque::new()).collect(),
            traffic: vec![Traffic::default(); ranks],
            pairs: HashSet::default(),
        };
        Ok(Self { state: Arc::new(Mutex::new(state)), descriptor: Arc::new(Event::new()?) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the network does not panic")
    }

    pub(crate) fn fabric(&self, rank: usize) -> Box<dyn Fabric> {
        Box::new(Port { network: self.clone(), rank })
    }

    /// How many ticks a rank is to be late for something.
    pub(crate) fn lateness(&self) -> u64 {
        self.state().weather.draw(0..3 * DELAY_TICKS_MAX)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state().under_way.is_empty()
    }

    /// Advances the clock, and returns the ranks that have news: bytes, or room.
    pub(crate) fn tick(&self) -> Vec<usize> {
        let state = &mut *self.state();
        state.now += 1;
        let mut ranks = Vec::new();
        for packet in state.under_way.remove(&state.now).unwrap_or_default() {
            if let Some(pipe) = state.pipes.get_mut(&(packet.from, packet.to)) {
                pipe.room += packet.bytes.len();
                ranks.push(packet.from);
            }
            ranks.push(packet.to);
            state.traffic[packet.to].received += packet.bytes.len();
            state.arrived[packet.to].push_back(packet);
        }
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }

    /// Each rank's traffic since the last call.
    pub(crate) fn take_traffic(&self) -> Vec<Traffic> {
        self.state().traffic.iter_mut().map(std::mem::take).collect()
    }

    /// Who has sent to whom since the last call.
    pub(crate) fn take_pairs(&self) -> HashSet<(usize, usize)> {
        std::mem::take(&mut self.state().pairs)
    }
}

struct Port {
    network: Network,
    rank: usize,
}

impl Fabric for Port {
    fn name(&self) -> &'static str {
        "simulated"
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn add_peer(&mut self, _: Peer, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(self.network.state().send(self.rank, peer.index(), parts))
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        let Some(Packet { from, bytes, .. }) = self.network.state().arrived[self.rank].pop_front()
        else {
            return false;
        };
        let peer = Peer::new(from);
        let lent = inbox.lend(peer);
        let (direct, rest) = bytes.split_at(lent.len().min(bytes.len()));
        if !direct.is_empty() {
            lent[..direct.len()].copy_from_slice(direct);
            inbox.filled(peer, direct.len());
        }
        if !rest.is_empty() {
            inbox.deliver(peer, rest);
        }
        true
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.network.descriptor.as_fd()
    }
}
