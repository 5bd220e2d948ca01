//! Runs jobs under a deadline, and makes messages that show any misplaced byte.

#[path = "../support/deadline.rs"]
mod deadline;
#[path = "../support/network.rs"]
mod network;

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use rmpi::{Comm, Fabrics, Options, Result};

/// How long a rank waits for another outside rmpi. A job gets twice that.
fn patience() -> Duration {
    deadline::stretched(Duration::from_secs(60))
}

/// Many chunks of a single copy, many frames, and more than a socket's buffers hold.
pub const LONG: usize = (12 << 20) + 5;
/// Takes a single copy even if its sender is polling.
pub const COPIED: usize = (8 << 20) + 5;
/// Too long to travel before its match, on any fabric.
pub const RENDEZVOUS: usize = (1 << 20) + 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Shm,
    Tcp,
    /// Two ranks a node.
    Mixed,
}

impl Layout {
    /// Those that differ for a job of that size.
    pub fn all(ranks: usize) -> &'static [Self] {
        let all = &[Self::Shm, Self::Tcp, Self::Mixed];
        &all[usize::from(network::is_ofi())..if ranks > 2 { 3 } else { 2 }]
    }

    pub fn options(self, ranks: usize) -> Options {
        match self {
            Self::Shm => Options::new().fabrics(Fabrics::Shm),
            Self::Tcp => Options::new().fabrics(network::chosen(Fabrics::Tcp)),
            Self::Mixed => Options::new()
                .fabrics(network::chosen(Fabrics::ShmTcp))
                .nodes((0..ranks).map(|rank| rank / 2)),
        }
    }

    #[track_caller]
    pub fn run<T: Send>(self, ranks: usize, main: impl Fn(Comm) -> Result<T> + Sync) -> Vec<T> {
        match within_deadline(|| self.options(ranks).local(ranks, main)) {
            Ok(values) => values,
            Err(error) => panic!("on {self:?}: {error}"),
        }
    }
}

#[track_caller]
pub fn everywhere(ranks: usize, main: impl Fn(Comm) -> Result<()> + Sync) {
    everywhere_staged(ranks, |world, _| main(world));
}

/// Gives each job a [`Stage`] of its own.
#[track_caller]
pub fn everywhere_staged(ranks: usize, main: impl Fn(Comm, &Stage) -> Result<()> + Sync) {
    for layout in Layout::all(ranks) {
        let stage = Stage::default();
        layout.run(ranks, |world| main(world, &stage));
    }
}

/// Threads cannot be stopped, so a job that hangs ends the whole test program.
pub fn within_deadline<T>(job: impl FnOnce() -> T) -> T {
    let (_running, ended) = mpsc::channel::<()>();
    let test = std::thread::current();
    std::thread::spawn(move || {
        if ended.recv_timeout(2 * patience()) == Err(RecvTimeoutError::Timeout) {
            let _ = writeln!(std::io::stderr(), "{} hangs", test.name().unwrap_or("a test"));
            std::process::exit(1);
        }
    });
    job()
}

/// Orders ranks without a call to rmpi, so that a rank can stand for one that computes.
#[derive(Default)]
pub struct Stage(Mutex<usize>, Condvar);

impl Stage {
    pub fn advance(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }

    #[track_caller]
    pub fn wait_for(&self, stage: usize) {
        let waited =
            self.1.wait_timeout_while(self.0.lock().unwrap(), patience(), |now| *now < stage);
        assert!(!waited.unwrap().1.timed_out(), "stage {stage} never came");
    }
}

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.word() as usize % bound
    }
}

pub fn pattern(seed: usize, bytes: usize) -> Vec<u8> {
    let mut random = Random(seed as u64);
    let words: Vec<u64> = (0..bytes.div_ceil(8)).map(|_| random.word()).collect();
    bytemuck::cast_slice(&words)[..bytes].to_vec()
}

#[track_caller]
pub fn assert_pattern(found: &[u8], seed: usize, bytes: usize) {
    assert_eq!(found.len(), bytes, "the length of message {seed}");
    let expected = pattern(seed, bytes);
    if found != expected {
        let at = found.iter().zip(&expected).position(|(found, expected)| found != expected);
        panic!("message {seed} of {bytes} bytes differs at {at:?}");
    }
}

/// Every length up to two ring slots, then both sides of each power of two, with and without a
/// frame's header: all protocol switches lie there.
pub fn sizes_around_switches() -> impl Iterator<Item = usize> {
    let around = |power: u32| {
        [-33, -32, -31, -1, 0, 1].map(|step| (1_usize << power).wrapping_add_signed(step))
    };
    (0..=130).chain((8..=21).flat_map(around))
}

/// An empty message, to order two ranks.
pub fn signal(world: &Comm, to: usize) -> Result<()> {
    world.send(to, SIGNAL, &[0_u8; 0])
}

pub fn await_signal(world: &Comm, from: usize) -> Result<()> {
    world.recv_into(from, SIGNAL, &mut [0_u8; 0]).map(drop)
}

const SIGNAL: u32 = 1 << 30;
