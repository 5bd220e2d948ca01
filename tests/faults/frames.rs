//! Fuzzes the engine through a fabric that damages a real conversation between two ranks.
//!
//! One thread plays both ranks and never blocks, so any damage ends in bounded time.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use rmpi::fabric::{Fabric, Inbox, Peer};
use rmpi::{Any, Comm, Fabrics, Options, Result};
use rustix::event::{EventfdFlags, eventfd};

use crate::allocator::assert_no_huge_allocation;
use crate::random::Random;

const MESSAGES: usize = 6;
const TURNS: usize = 60;

/// Both directions between the two ranks.
pub struct Wire {
    streams: [VecDeque<u8>; 2],
    /// The start of every write so far, to replay.
    headers: Vec<Vec<u8>>,
    random: Random,
    /// One write in so many is damaged; none if it is 0.
    pub rarity: usize,
}

impl Wire {
    pub fn new(seed: u64, rarity: usize) -> Self {
        Self { streams: Default::default(), headers: vec![], random: Random(!seed), rarity }
    }

    /// For a job of two ranks on `wire`. If they `may_wait`, they never get to sleep.
    pub fn options(wire: &Arc<Mutex<Self>>, may_wait: bool) -> Options {
        let wire = wire.clone();
        Options::new().fabrics(Fabrics::Tcp).network(move || {
            let bell = eventfd(may_wait.into(), EventfdFlags::CLOEXEC)?;
            Ok(End { side: 0, peer: None, wire: wire.clone(), bell })
        })
    }

    fn damage(&mut self, write: &mut Vec<u8>) {
        let random = &mut self.random;
        self.headers.push(write[..write.len().min(56)].to_vec());
        if self.rarity == 0 || write.len() < 32 || random.below(self.rarity) > 0 {
            return;
        }
        let at = random.below(write.len().min(56) / 4) * 4;
        let earlier = &self.headers[random.below(self.headers.len())];
        match random.below(10) {
            0 => write[at + random.below(4)] ^= 1 << random.below(8),
            1 => write[0] = [1, 2, 3, 4, 5, 9, 0x81, 0x82, 0x83][random.below(9)],
            2 | 3 => {
                let number = [0, 1, 2, 4 << 20, i32::MAX as u32, u32::MAX][random.below(6)];
                write[at..at + 4].copy_from_slice(&number.to_ne_bytes());
            }
            4 => write.truncate(random.below(write.len())),
            5 => *write = write.repeat(2),
            6 => *write = [earlier, &write[..]].concat(),
            // In an RMA operation: another opcode, and another window.
            7 => write[1] = random.below(15) as u8,
            8 => write[8] = write[8].wrapping_sub(2),
            _ => *write = random.bytes(write.len()),
        }
    }
}

struct End {
    side: usize,
    peer: Option<Peer>,
    wire: Arc<Mutex<Wire>>,
    /// Readable always, or never.
    bell: OwnedFd,
}

impl Fabric for End {
    fn name(&self) -> &'static str {
        "fuzz"
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn add_peer(&mut self, peer: Peer, _: &[u8]) -> io::Result<()> {
        (self.side, self.peer) = (1 - peer.index(), Some(peer));
        Ok(())
    }

    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut write = Vec::from_iter(parts.iter().map(|part| &**part)).concat();
        let (taken, mut wire) = (write.len(), self.wire.lock().unwrap());
        wire.damage(&mut write);
        wire.streams[peer.index()].extend(write);
        Ok(taken)
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        let (Some(peer), Ok(mut wire)) = (self.peer, self.wire.lock()) else { return false };
        let stream = Vec::from(std::mem::take(&mut wire.streams[self.side]));
        let mut rest = &stream[..];
        while !rest.is_empty() {
            let piece = rest.split_off(..rest.len().min(1 + wire.random.scaled(20))).unwrap();
            match inbox.lend(peer).get_mut(..piece.len()) {
                Some(loan) if piece.len().is_multiple_of(2) => {
                    loan.copy_from_slice(piece);
                    inbox.filled(peer, piece.len());
                }
                _ => inbox.deliver(peer, piece),
            }
        }
        !stream.is_empty()
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

/// Sends in every way in both directions, and returns how many messages arrived intact.
fn converse(ranks: [&Comm; 2], mut plan: Random) -> usize {
    let messages = [(); MESSAGES].map(|()| {
        let bytes = plan.scaled(20);
        (plan.below(2), plan.bytes(bytes), [plan.below(8), plan.below(8)], plan.below(2) == 0)
    });
    let (mut sends, mut receives, mut intact) = (Vec::new(), Vec::new(), 0);
    let expect_no_panic =
        |error: rmpi::Error| assert!(!error.to_string().contains("panic"), "{error}");
    for turn in 0..TURNS {
        for (tag, (from, bytes, turns, synchronous)) in (0_u32..).zip(&messages) {
            let (sender, to) = (ranks[*from], 1 - from);
            if turns[0] == turn {
                let send = match synchronous {
                    true => sender.issend(to, tag, bytes.clone()),
                    false => sender.isend(to, tag, bytes.clone()),
                };
                sends.extend(send.map_err(expect_no_panic));
            }
            if turns[1] == turn {
                let receive = ranks[to].irecv(Any, tag, vec![0_u8; bytes.len()]);
                receives.extend(receive.map(|receive| (receive, bytes)).map_err(expect_no_panic));
            }
        }
        sends.retain_mut(|send| matches!(send.test().map_err(expect_no_panic), Ok(None)));
        receives.retain_mut(|(receive, sent)| match receive.test().map_err(expect_no_panic) {
            Ok(Some((arrived, _))) => {
                intact += usize::from(arrived == **sent);
                false
            }
            outcome => outcome.is_ok(),
        });
        ranks.iter().for_each(|rank| _ = rank.iprobe(Any, Any).map_err(expect_no_panic));
    }
    // Dropped, they would warn of lost messages. The engine frees their buffers.
    std::mem::forget(receives);
    intact
}

/// Returns how many messages arrived intact.
fn fuzz(seed: u64, rarity: usize) -> usize {
    let options = Wire::options(&Arc::new(Mutex::new(Wire::new(seed, rarity))), false);
    let (lend, borrow) = mpsc::channel();
    let (borrow, intact) = (Mutex::new(borrow), AtomicUsize::new(0));
    let outcome = options.local(2, |world| -> Result<()> {
        if world.rank() == 1 {
            let (in_use, returned) = mpsc::channel::<()>();
            lend.send((world, in_use)).unwrap();
            let _ = returned.recv();
        } else {
            let (other, _in_use) = borrow.lock().unwrap().recv().unwrap();
            intact.store(converse([&world, &other], Random(seed)), Ordering::Relaxed);
            return Err("enough".into());
        }
        Ok(())
    });
    assert_eq!(outcome.unwrap_err().to_string(), "rank 0 failed: enough", "seed {seed}");
    assert_no_huge_allocation(&format!("seed {seed}"));
    intact.into_inner()
}

#[test]
fn the_conversation_is_sound_without_damage() {
    (0..20).for_each(|seed| assert_eq!(fuzz(seed, 0), MESSAGES, "seed {seed}"));
}

#[test]
fn damage_causes_no_panic_and_no_huge_allocation() {
    let harmed = crate::seeds(500).filter(|&seed| fuzz(seed, 1 + seed as usize % 8) < MESSAGES);
    assert!(harmed.count() > 0);
}
