//! Tests that a [`Fabric`] keeps its promises: order, wake-ups, room and fairness.
//!
//! ```
//! # use rmpi::fabric::{Fabric, conformance};
//! # fn test<F: Fabric>(make_my_fabric: fn() -> std::io::Result<F>) {
//! conformance::check(make_my_fabric);
//! # }
//! ```
//!
//! The ranks here never spin: with nothing to do they sleep on the descriptor, so a missed wake-up
//! runs into a deadline of 60 s.

use std::io::{self, IoSlice};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::{Fabric, Inbox, Peer};
use crate::sys::poll::wait_readable_through_signals;

pub(crate) const DEADLINE: Duration = Duration::from_secs(60);
/// Far more than any fabric buffers for a peer.
const BUFFERED_BYTES_MAX: usize = 256 << 20;

/// Has `$then!` take the name of each case.
macro_rules! cases {
    ($($then:tt)::+!($($first:tt)*)) => {
        $($then)::+! { $($first)* =>
            bytes_keep_their_order_however_they_are_cut
            a_send_takes_any_number_of_parts
            both_directions_flow_at_once
            every_pair_of_many_ranks_talks
            lent_memory_of_any_size_is_filled
            a_full_fabric_signals_room
            taken_bytes_arrive_with_no_further_call
            an_idle_rank_is_not_woken
            no_wake_up_is_missed
            a_sleeper_hears_of_a_send_that_stalled_meanwhile
            a_busy_peer_starves_no_other
        }
    };
}

/// Runs the whole suite on threads of this process, with up to ten fabrics at a time. `make` is what
/// [`Options::network`](crate::Options::network) takes. Each case's name is printed as it begins.
///
/// # Panics
/// At the first promise that is broken, or if `make` fails.
pub fn check<F: Fabric>(make: impl Fn() -> io::Result<F>) {
    let make = |ranks| (0..ranks).map(|_| make().expect("the fabric was not made")).collect();
    macro_rules! run {
        (=> $($case:ident)*) => {$(
            println!("conformance: {}", stringify!($case));
            $case(&make);
        )*};
    }
    cases!(run!());
}

/// Makes a test of each case. `$make(n)` gives the fabrics of `n` ranks, not yet introduced.
#[cfg(test)]
macro_rules! suite {
    ($make:path) => {
        $crate::fabric::conformance::cases!(crate::fabric::conformance::suite!($make));
    };
    ($make:path => $($case:ident)*) => {
        $(#[test]
        fn $case() {
            $crate::fabric::conformance::$case(&$make);
        })*
    };
}
#[cfg(test)]
pub(crate) use {cases, suite};

/// What `from` sends to `to` at `offsets` in their stream.
fn stream(from: usize, to: usize, offsets: Range<usize>) -> Vec<u8> {
    offsets.map(|at| (at + at / 251 + at / 65_521 + 31 * from + 7 * to) as u8).collect()
}

/// A repeatable sequence of sizes, spread evenly over the powers of two.
struct Sizes(u64);

impl Sizes {
    fn below_power(&mut self, power: u32) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let bits = (self.0 >> 56) as u32 % (power + 1);
        (self.0 >> 24) as usize & ((1 << bits) - 1)
    }
}

/// An inbox that checks every byte, and lends as an engine would: a gap, then a payload.
pub(crate) struct Checker {
    rank: usize,
    /// Bytes so far, by peer.
    pub received: Vec<usize>,
    pub lost: Vec<(usize, io::Error)>,
    /// The size of the payloads, and whether to lend at all.
    pub payload_bytes: usize,
    pub filled_bytes: usize,
    lent: Vec<u8>,
    borrower: Option<(Peer, usize)>,
}

impl Checker {
    const GAP_BYTES: usize = 24;

    fn check(&mut self, peer: Peer, bytes: &[u8]) {
        let (from, start) = (peer.index(), self.received[peer.index()]);
        assert!(self.lost.iter().all(|(lost, _)| *lost != from), "bytes from a lost peer");
        let expected = stream(from, self.rank, start..start + bytes.len());
        assert!(bytes == expected, "wrong bytes from {from} to {} after {start}", self.rank);
        self.received[from] += bytes.len();
    }
}

impl Inbox for Checker {
    fn deliver(&mut self, peer: Peer, bytes: &[u8]) {
        self.borrower = None;
        self.check(peer, bytes);
    }

    fn lend(&mut self, peer: Peer) -> &mut [u8] {
        let frame_bytes = Self::GAP_BYTES + self.payload_bytes;
        let at = self.received[peer.index()] % frame_bytes;
        let length = if at < Self::GAP_BYTES { 0 } else { frame_bytes - at };
        self.lent.resize(self.payload_bytes, 0);
        self.borrower = Some((peer, length));
        &mut self.lent[..length]
    }

    fn filled(&mut self, peer: Peer, count: usize) {
        let (borrower, length) = self.borrower.take().expect("`filled` follows `lend`");
        assert!(borrower == peer && count <= length, "filled what was not lent");
        let lent = std::mem::take(&mut self.lent);
        self.check(peer, &lent[..count]);
        self.lent = lent;
        self.filled_bytes += count;
    }

    fn lost(&mut self, peer: Peer, cause: io::Error) {
        self.lost.push((peer.index(), cause));
    }
}

/// A fabric with the least engine that can drive it.
pub(crate) struct Rank<F> {
    pub fabric: F,
    pub inbox: Checker,
    /// Bytes taken so far, by peer.
    pub sent: Vec<usize>,
    sizes: Sizes,
    deadline: Instant,
}

impl<F: Fabric> Rank<F> {
    pub(crate) fn new(fabric: F, rank: usize, size: usize) -> Self {
        let inbox = Checker {
            rank,
            received: vec![0; size],
            lost: Vec::new(),
            payload_bytes: 0,
            filled_bytes: 0,
            lent: Vec::new(),
            borrower: None,
        };
        let deadline = Instant::now() + DEADLINE;
        Self { fabric, inbox, sent: vec![0; size], sizes: Sizes(rank as u64), deadline }
    }

    /// Offers the next bytes for `to` in parts of these lengths; returns whether all were taken.
    pub(crate) fn offer(&mut self, to: usize, lengths: &[usize]) -> io::Result<bool> {
        let (start, total) = (self.sent[to], lengths.iter().sum::<usize>());
        let bytes = stream(self.inbox.rank, to, start..start + total);
        let mut rest = &bytes[..];
        let parts: Vec<_> =
            lengths.iter().map(|&length| IoSlice::new(rest.split_off(..length).unwrap())).collect();
        let taken = self.fabric.send(Peer::new(to), &parts)?;
        assert!(taken <= total, "took {taken} of {total} bytes");
        self.sent[to] += taken;
        Ok(taken == total)
    }

    /// Sends to `to`, cut at random, until `goal` bytes are taken or there is no room.
    fn push(&mut self, to: usize, goal: usize) {
        while self.sent[to] < goal {
            let mut left = goal - self.sent[to];
            let lengths: Vec<_> = (0..=self.sizes.below_power(2))
                .map(|_| {
                    let length = self.sizes.below_power(18).min(left);
                    left -= length;
                    length
                })
                .collect();
            if lengths.iter().any(|&length| length > 0) && !self.offer(to, &lengths).unwrap() {
                return;
            }
        }
    }

    pub(crate) fn poll(&mut self) -> bool {
        self.fabric.poll(&mut self.inbox)
    }

    fn signals_within(&self, limit: Duration) -> bool {
        wait_readable_through_signals(&[self.fabric.descriptor()], Some(limit)).unwrap()
    }

    /// Sleeps for at most `limit`, and returns whether there was news.
    pub(crate) fn park(&mut self, limit: Duration) -> bool {
        let news = !self.fabric.prepare_to_park() || self.signals_within(limit);
        self.fabric.unpark();
        news
    }

    /// Polls, and sleeps when that brings nothing, until `step` returns true.
    pub(crate) fn run_until(&mut self, mut step: impl FnMut(&mut Self) -> bool) {
        while !step(self) {
            let left = self.deadline.saturating_duration_since(Instant::now());
            assert!(
                !left.is_zero() && (self.poll() || self.park(left)),
                "rank {} is stuck: sent {:?}, received {:?}, lost {:?}",
                self.inbox.rank,
                self.sent,
                self.inbox.received,
                self.inbox.lost,
            );
        }
    }

    /// Brings the streams to and from the listed peers up to the given lengths.
    pub(crate) fn transfer(&mut self, sends: &[(usize, usize)], receives: &[(usize, usize)]) {
        self.run_until(|rank| {
            sends.iter().for_each(|&(to, goal)| rank.push(to, goal));
            sends.iter().all(|&(to, goal)| rank.sent[to] >= goal)
                && receives.iter().all(|&(from, goal)| rank.inbox.received[from] >= goal)
        });
    }

    /// Sends to a peer that does not poll, until no more room comes.
    fn fill(&mut self, to: usize) {
        loop {
            self.push(to, BUFFERED_BYTES_MAX);
            assert!(self.sent[to] < BUFFERED_BYTES_MAX, "the fabric buffers without bound");
            assert!(
                Instant::now() < self.deadline,
                "the descriptor signals room that is not there"
            );
            self.poll();
            if !self.park(Duration::from_millis(100)) {
                return;
            }
        }
    }
}

/// Introduces every fabric to every other.
pub(crate) fn introduce<F: Fabric>(fabrics: Vec<F>) -> Vec<Rank<F>> {
    let addresses: Vec<_> = fabrics.iter().map(F::address).collect();
    let introduced = |(rank, mut fabric): (usize, F)| {
        for (peer, address) in addresses.iter().enumerate().filter(|(peer, _)| *peer != rank) {
            fabric.add_peer(Peer::new(peer), address).unwrap();
        }
        Rank::new(fabric, rank, addresses.len())
    };
    fabrics.into_iter().enumerate().map(introduced).collect()
}

/// Runs each rank on a thread of its own.
fn in_parallel<F: Fabric>(ranks: &mut [Rank<F>], work: impl Fn(usize, &mut Rank<F>) + Sync) {
    thread::scope(|scope| {
        let work = &work;
        let start = |(me, rank)| scope.spawn(move || work(me, rank));
        for thread in Vec::from_iter(ranks.iter_mut().enumerate().map(start)) {
            // The scope would replace the message by one of its own.
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    });
}

/// Brings the stream of each pair up to `length(from, to)`, all at once.
pub(crate) fn exchange<F: Fabric>(
    ranks: &mut [Rank<F>],
    length: impl Fn(usize, usize) -> usize + Sync,
) {
    let size = ranks.len();
    in_parallel(ranks, |me, rank| {
        let others = || (0..size).filter(|&peer| peer != me);
        let sends: Vec<_> = others().map(|to| (to, length(me, to))).collect();
        let receives: Vec<_> = others().map(|from| (from, length(from, me))).collect();
        rank.transfer(&sends, &receives);
        for (from, goal) in receives {
            assert_eq!(rank.inbox.received[from], goal, "from {from} to {me}");
        }
        assert!(rank.inbox.lost.is_empty(), "rank {me} lost {:?}", rank.inbox.lost);
    });
}

/// Ranks that have each sent one byte to every other.
fn acquainted<F: Fabric>(fabrics: Vec<F>) -> Vec<Rank<F>> {
    let mut ranks = introduce(fabrics);
    exchange(&mut ranks, |_, _| 1);
    ranks
}

type Make<'a, F> = &'a dyn Fn(usize) -> Vec<F>;

pub(crate) fn bytes_keep_their_order_however_they_are_cut<F: Fabric>(make: Make<'_, F>) {
    for sender in 0..2 {
        exchange(&mut introduce(make(2)), |from, _| if from == sender { 8 << 20 } else { 0 });
    }
}

pub(crate) fn a_send_takes_any_number_of_parts<F: Fabric>(make: Make<'_, F>) {
    let mut ranks = acquainted(make(2));
    assert!(ranks[0].offer(1, &[]).unwrap() && ranks[0].offer(1, &[0, 0]).unwrap());
    let mostly_empty = [vec![0; 2000], vec![20_000, 0]].concat();
    for lengths in [vec![1; 3000], vec![17; 3000], mostly_empty] {
        let before = ranks[0].sent[1];
        ranks[0].offer(1, &lengths).unwrap();
        let sent = ranks[0].sent[1];
        assert!(sent > before, "an empty fabric took nothing");
        ranks[1].transfer(&[], &[(0, sent)]);
        assert_eq!(ranks[1].inbox.received[0], sent);
    }
}

pub(crate) fn both_directions_flow_at_once<F: Fabric>(make: Make<'_, F>) {
    exchange(&mut introduce(make(2)), |_, _| 16 << 20);
}

pub(crate) fn every_pair_of_many_ranks_talks<F: Fabric>(make: Make<'_, F>) {
    let mut ranks = introduce(make(10));
    ranks.iter_mut().step_by(2).for_each(|rank| rank.inbox.payload_bytes = 50_000);
    exchange(&mut ranks, |from, to| (from * 5 + to * 3) % 7 * 40_001);
}

pub(crate) fn lent_memory_of_any_size_is_filled<F: Fabric>(make: Make<'_, F>) {
    for payload_bytes in [1, 1000, 16 << 10, 100_003, 3 << 20] {
        let mut ranks = introduce(make(2));
        ranks.iter_mut().for_each(|rank| rank.inbox.payload_bytes = payload_bytes);
        exchange(&mut ranks, |_, _| 100_000 + 2 * payload_bytes);
    }
}

pub(crate) fn a_full_fabric_signals_room<F: Fabric>(make: Make<'_, F>) {
    let mut ranks = acquainted(make(2));
    for _ in 0..3 {
        ranks[0].fill(1);
        let sent = ranks[0].sent[1];
        ranks[1].transfer(&[], &[(0, sent)]);
        assert!(ranks[0].park(DEADLINE), "room came without a signal");
        ranks[0].transfer(&[(1, sent + 1)], &[]);
    }
}

pub(crate) fn taken_bytes_arrive_with_no_further_call<F: Fabric>(make: Make<'_, F>) {
    let mut ranks = introduce(make(2));
    // The receiver computes: it has made no call since it was introduced.
    ranks[0].transfer(&[(1, 100)], &[]);
    ranks[0].push(1, BUFFERED_BYTES_MAX);
    let sent = ranks[0].sent[1];
    ranks[1].transfer(&[], &[(0, sent)]);
    assert_eq!(ranks[1].inbox.received[0], sent);
}

pub(crate) fn an_idle_rank_is_not_woken<F: Fabric>(make: Make<'_, F>) {
    for size in [2, 5] {
        let mut ranks = introduce(make(size));
        assert!(!ranks[0].poll() && !ranks[0].park(Duration::from_millis(20)));
        exchange(&mut ranks, |from, to| if from + to == 1 { 8 << 20 } else { 100 });
        for rank in &mut ranks {
            // A signal may be left over from news that was dealt with while awake.
            let falls_asleep =
                (0..3).any(|_| !rank.poll() && !rank.park(Duration::from_millis(20)));
            assert!(falls_asleep, "rank {} of {size} cannot sleep", rank.inbox.rank);
        }
    }
}

pub(crate) fn no_wake_up_is_missed<F: Fabric>(make: Make<'_, F>) {
    for size in [2, 4] {
        let mut ranks = acquainted(make(size));
        in_parallel(&mut ranks, |me, rank| {
            let (next, previous) = ((me + 1) % size, (me + size - 1) % size);
            for lap in 2..1000 {
                rank.transfer(&[], &[(previous, if me == 0 { lap - 1 } else { lap })]);
                rank.transfer(&[(next, lap)], &[]);
            }
        });
    }
}

pub(crate) fn a_sleeper_hears_of_a_send_that_stalled_meanwhile<F: Fabric>(make: Make<'_, F>) {
    let mut ranks = acquainted(make(2));
    ranks[0].run_until(|rank| {
        let asleep = rank.fabric.prepare_to_park();
        if !asleep {
            rank.fabric.unpark();
        }
        asleep
    });
    // The calls of another thread, during the sleep.
    ranks[0].push(1, BUFFERED_BYTES_MAX);
    ranks[0].poll();
    let sent = ranks[0].sent[1];
    ranks[1].transfer(&[], &[(0, sent)]);
    assert!(ranks[0].signals_within(DEADLINE), "room came without a signal");
    ranks[0].fabric.unpark();
}

pub(crate) fn a_busy_peer_starves_no_other<F: Fabric>(make: Make<'_, F>) {
    for (size, busy, quiet) in [(3, 1, 2), (3, 2, 1), (5, 1, 4), (5, 4, 1)] {
        let mut ranks = acquainted(make(size));
        ranks[busy].push(0, BUFFERED_BYTES_MAX);
        ranks[quiet].transfer(&[(0, 2)], &[]);
        while ranks[0].inbox.received[quiet] < 2 {
            ranks[busy].push(0, BUFFERED_BYTES_MAX);
            ranks[0].poll();
            let starving = ranks[busy].sent[0] == BUFFERED_BYTES_MAX;
            assert!(!starving && Instant::now() < ranks[0].deadline, "rank {quiet} starves");
        }
    }
}
