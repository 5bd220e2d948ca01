//! Puts ofi through the conformance suite, and tests its writes, strangers and losses.
//!
//! The tests that need libfabric are ignored. `tests/ofi/run` runs them on each provider.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::net::Ipv4Addr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Builder;
use tokio::sync::oneshot;

use super::link::{Health, Liveness};
use super::packet::{Header, Kind};
use super::{Member, Ofi, Wish, card};
use crate::fabric::conformance::{self, DEADLINE, Rank, exchange, introduce};
use crate::fabric::transport::{Handle, Receiver, Transport};
use crate::fabric::{Fabric, Inbox, Peer, Rdma, RemoteKey};
use crate::sys::ofi::{Endpoint, Library, Sizes, Work};
use crate::sys::random::random;

macro_rules! ignored_suite {
    (=> $($case:ident)*) => {
        $(#[test]
        #[ignore = "needs libfabric: tests/ofi/run"]
        fn $case() {
            conformance::$case(&job);
        })*
    };
}
conformance::cases!(ignored_suite!());

/// With the guard of the thread that stands in for its helper.
struct AsFabric(Ofi, #[expect(dead_code, reason = "it is only dropped")] oneshot::Sender<()>);

fn wish(turn: usize) -> Wish {
    Wish { needs_hardware: false, addresses: vec![Ipv4Addr::LOCALHOST.into()], turn }
}

fn member(member: Member) -> AsFabric {
    let helper = Builder::new_current_thread().enable_all().build().unwrap();
    let ofi = Ofi::open(&member, &wish(member.rank), helper.handle()).unwrap();
    let (stop, stopped) = oneshot::channel();
    std::thread::spawn(move || helper.block_on(stopped));
    AsFabric(ofi, stop)
}

fn job_with(size: usize, secret: [u8; 32], timeout: Duration) -> Vec<AsFabric> {
    (0..size).map(|rank| member(Member { rank, size, secret, timeout, survives: false })).collect()
}

fn job(size: usize) -> Vec<AsFabric> {
    job_with(size, random().unwrap(), DEADLINE)
}

impl Fabric for AsFabric {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn address(&self) -> Vec<u8> {
        self.0.address()
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<()> {
        self.0.add_peer(peer, address).map(drop)
    }

    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.send(Handle(peer.index() as u32), parts)
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        self.0.poll(&mut Pieces(inbox))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.descriptor()
    }

    fn prepare_to_park(&mut self) -> bool {
        self.0.prepare_to_park()
    }

    fn unpark(&mut self) {
        self.0.unpark();
    }
}

struct Pieces<'a>(&'a mut dyn Inbox);

impl Receiver for Pieces<'_> {
    fn deliver_record(&mut self, _: Peer, _: &[u8], _: &[u8]) -> bool {
        unreachable!("ofi has no records")
    }

    fn inbox(&mut self) -> &mut dyn Inbox {
        self.0
    }
}

/// Two ranks that have talked, and rank 0's and rank 1's way to write.
fn writers() -> (Vec<Rank<AsFabric>>, [Arc<dyn Rdma>; 2]) {
    let mut ranks = introduce(job(2));
    exchange(&mut ranks, |_, _| 1);
    let rdma = [0, 1].map(|rank| ranks[rank].fabric.0.rdma().unwrap());
    (ranks, rdma)
}

/// Waits for rank 0's write, and then for a byte that follows it to rank 1. Gives what it wrote.
fn finish_write(ranks: &mut [Rank<AsFabric>], writer: &dyn Rdma, write: RemoteKey) -> usize {
    let mut over = None;
    ranks[0].run_until(|_| {
        over = writer.take_ended();
        over.is_some()
    });
    let goal = ranks[0].sent[1] + 1;
    ranks[0].transfer(&[(1, goal)], &[]);
    ranks[1].transfer(&[], &[(0, goal)]);
    assert!(ranks.iter().all(|rank| rank.inbox.lost.is_empty()));
    over.filter(|&(key, _)| key == write).unwrap().1
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_write_passes_no_bounce_buffer_and_stays_within_its_region() {
    let (mut ranks, [writer, owner]) = writers();
    let source: Vec<u8> = (0..(5 << 20) + 3).map(|at| (at % 251) as u8).collect();
    let mut sink = vec![255; source.len() + 2];
    // SAFETY: both are closed before the vectors are used again.
    unsafe {
        let (key, target) = owner.expose(Peer::new(0), &raw mut sink[1..=source.len()]).unwrap();
        let write = writer.write((Peer::new(1), key, target), &raw const source[..]).unwrap();
        assert_eq!(finish_write(&mut ranks, &*writer, write), source.len());
        owner.seal(key);
        owner.close(key);
        writer.close(write);
    }
    assert!(sink == [&[255], &source[..], &[255]].concat());
    let counts = ranks[0].fabric.0.counts();
    assert_eq!([counts.injected, counts.buffered, counts.written], [2, 0, source.len() as u64]);
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn either_side_may_close_in_the_middle_of_a_write_while_the_other_computes() {
    let (mut ranks, [writer, owner]) = writers();
    for closes_sink in [true, false].repeat(4) {
        let (mut source, mut sink) = (vec![1_u8; 24 << 20], vec![0_u8; 24 << 20]);
        // SAFETY: each vector is used again only once it is closed.
        let (key, write) = unsafe {
            let (key, target) = owner.expose(Peer::new(0), &raw mut sink[..]).unwrap();
            (key, writer.write((Peer::new(1), key, target), &raw const source[..]).unwrap())
        };
        if closes_sink {
            owner.close(key);
            sink.fill(2);
        } else {
            writer.close(write);
            source.fill(2);
        }
        let written = finish_write(&mut ranks, &*writer, write);
        owner.close(key);
        let (front, rest) = if closes_sink { (2, 2) } else { (1, 0) };
        assert!(sink[..written].iter().all(|&byte| byte == front), "{closes_sink} {written}");
        assert!(sink[written..].iter().all(|&byte| byte == rest), "{closes_sink} {written}");
    }
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_closed_region_is_not_written() {
    let (_ranks, [writer, owner]) = writers();
    let (source, mut sink) = ([1_u8; 100], [0_u8; 100]);
    // SAFETY: the sink is closed at once, and the write never begins.
    unsafe {
        let (key, target) = owner.expose(Peer::new(0), &raw mut sink[..]).unwrap();
        owner.close(key);
        assert_eq!(writer.write((Peer::new(1), key, target), &raw const source[..]), None);
    }
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_strangers_packets_change_nothing() {
    let mut ranks = introduce(job(2));
    let offer = card::choose(card::offers(Library::get(2).unwrap()).unwrap(), &wish(0)).unwrap();
    let sizes = Sizes { peers: 2, buffer_bytes: 1 << 10, receives: 1, sends: 1, chunks: 0 };
    let (mut stranger, mut buffers) = Endpoint::open(offer, sizes).unwrap();
    let address = ranks[1].fabric.address();
    let name = &address[address.iter().position(|&byte| byte == b'\n').unwrap() + 1..];
    let (victim, began, mut sent) = (stranger.insert(name).unwrap(), Instant::now(), Vec::new());
    // More than there are receive buffers, each as rank 0's first packet but for the token.
    for bytes in (1..300).chain([1 << 10]) {
        let header = Header { kind: Kind::Stream, from: Peer::new(0), sequence: 0, credit: 0 };
        let header = header.encode(random().unwrap());
        buffers.last_mut().unwrap()[..header.len()].copy_from_slice(&header);
        let mut is_taken = false;
        while sent.is_empty() {
            assert!(began.elapsed() < DEADLINE);
            is_taken = is_taken || stranger.send(victim, (&mut buffers, bytes), 0).unwrap();
            stranger.poll(&mut sent).unwrap();
            ranks[1].poll();
        }
        let Some(Work::Send(buffer, _)) = sent.remove(0).work else { panic!("it was not sent") };
        buffers.push(buffer);
    }
    exchange(&mut ranks, |_, _| 1 << 20);
    // First, since the shm provider's stranger must outlast what talks to it.
    drop(ranks);
}

#[test]
#[ignore = "needs libfabric's tcp provider: tests/ofi/run"]
fn on_sockets_a_peer_that_has_gone_is_lost_whether_or_not_it_had_talked() {
    for has_talked in [false, true] {
        let mut ranks = introduce(job_with(2, random().unwrap(), Duration::from_secs(3)));
        if has_talked {
            exchange(&mut ranks, |_, _| 1);
        }
        ranks.pop();
        if !has_talked {
            // The provider may know at once.
            let _ = ranks[0].offer(1, &[1]);
        }
        ranks[0].run_until(|rank| !rank.inbox.lost.is_empty());
        assert_eq!(ranks[0].inbox.lost[0].0, 1);
        assert!(ranks[0].offer(1, &[1]).is_err());
    }
}

#[test]
fn an_idle_link_is_probed_and_one_that_takes_nothing_is_unreachable() {
    let (second, timeout) = (Duration::from_secs(1), Duration::from_secs(8));
    let verdict = |liveness: &mut Liveness, is_busy| {
        let mut rounds = (1..100).map(|at| (at, liveness.examine(second, is_busy, timeout)));
        rounds.find(|(_, health)| *health != Health::Fine)
    };
    let mut liveness = Liveness::default();
    assert_eq!(verdict(&mut liveness, true), Some((8, Health::Unreachable)));
    liveness.note_taken();
    assert_eq!(verdict(&mut liveness, false), Some((2, Health::NeedsProbe)));
    assert_eq!(verdict(&mut liveness, true), Some((6, Health::Unreachable)));
}
