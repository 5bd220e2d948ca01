//! A program's own fabric: an awkward one must work, and a faulty one may only end the job.

use std::collections::{HashMap, VecDeque};
use std::io::{self, IoSlice, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rmpi::fabric::{Fabric, Inbox, Peer, conformance};
use rmpi::{Comm, Fabrics, Options, Result};

use crate::futures::block_on;
use crate::harness::*;

/// Sees each write on its way in.
type Tamper = dyn Fn(&mut Vec<u8>) + Send + Sync;

struct Mailbox {
    letters: VecDeque<(u8, Vec<u8>)>,
    bell: UnixStream,
}

/// Hands writes over in pieces of random length.
struct Post {
    me: u8,
    mailboxes: Arc<Mutex<Vec<Mailbox>>>,
    peers: HashMap<u8, Peer>,
    bell: UnixStream,
    random: Random,
    tamper: Arc<Tamper>,
}

impl Fabric for Post {
    fn name(&self) -> &'static str {
        "post"
    }

    fn address(&self) -> Vec<u8> {
        vec![self.me]
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<()> {
        self.peers.insert(address[0], peer);
        Ok(())
    }

    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let (&to, _) = self.peers.iter().find(|&(_, &known)| known == peer).unwrap();
        let letter = parts.iter().map(|part| &**part).collect::<Vec<_>>().concat();
        let (bytes, mailbox) = (letter.len(), &mut self.mailboxes.lock().unwrap()[usize::from(to)]);
        if mailbox.letters.is_empty() {
            // It fails only once its rank has gone.
            let _ = mailbox.bell.write(&[0]);
        }
        mailbox.letters.push_back((self.me, letter));
        Ok(bytes)
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        let mut mailboxes = self.mailboxes.lock().unwrap();
        let letters = std::mem::take(&mut mailboxes[usize::from(self.me)].letters);
        if letters.is_empty() {
            return false;
        }
        self.bell.read_exact(&mut [0]).unwrap();
        drop(mailboxes);
        for (from, mut letter) in letters {
            (self.tamper)(&mut letter);
            self.hand_over(self.peers[&from], &letter, inbox);
        }
        true
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl Post {
    fn hand_over(&mut self, peer: Peer, mut rest: &[u8], inbox: &mut dyn Inbox) {
        while !rest.is_empty() {
            let magnitude = self.random.below(16);
            let mut bytes = rest.len().min(1 + self.random.below(1 << magnitude));
            match inbox.lend(peer) {
                loan @ [_, ..] if bytes.is_multiple_of(2) => {
                    bytes = bytes.min(loan.len());
                    loan[..bytes].copy_from_slice(&rest[..bytes]);
                    inbox.filled(peer, bytes);
                }
                _ => inbox.deliver(peer, &rest[..bytes]),
            }
            rest = &rest[bytes..];
        }
    }
}

fn post(tamper: impl Fn(&mut Vec<u8>) + Send + Sync + 'static) -> impl Fn() -> io::Result<Post> {
    let (mailboxes, tamper) = (Arc::new(Mutex::new(Vec::new())), Arc::new(tamper));
    move || {
        let (ringer, bell) = UnixStream::pair()?;
        let mut all = mailboxes.lock().unwrap();
        all.push(Mailbox { letters: VecDeque::new(), bell: ringer });
        let (me, mailboxes, tamper) = (all.len() as u8 - 1, mailboxes.clone(), tamper.clone());
        Ok(Post { me, mailboxes, peers: HashMap::new(), bell, random: Random(me.into()), tamper })
    }
}

/// Runs two ranks.
fn by_post(
    tamper: impl Fn(&mut Vec<u8>) + Send + Sync + 'static,
    main: impl Fn(Comm) -> Result<()> + Sync,
) -> Result<()> {
    let options = Options::new().fabrics(Fabrics::Tcp).network(post(tamper));
    within_deadline(|| options.local(2, main)).map(drop)
}

#[test]
fn a_stream_may_be_cut_anywhere() {
    let exchange = |world: Comm| {
        let other = 1 - world.rank();
        for bytes in sizes_around_switches().step_by(2) {
            let mut buffer = pattern(bytes + world.rank(), bytes);
            world.sendrecv_in_place(other, 0, other, 0, &mut buffer)?;
            assert_pattern(&buffer, bytes + other, bytes);
        }
        Ok(())
    };
    by_post(|_| {}, exchange).unwrap();
}

#[test]
fn nonsense_from_a_fabric_loses_the_peer() {
    let main = |world: Comm| match world.rank() {
        0 => world.send(1, 0, &[0_u8; 100]),
        _ => world.recv::<u8>(0, 0).map(drop).inspect_err(|error| {
            assert!(matches!(error, rmpi::Error::PeerLost { rank: 0, .. }), "{error}");
        }),
    };
    let error = by_post(|letter| letter.fill(0xff), main).unwrap_err().to_string();
    assert!(error.starts_with("rank 1 failed: lost contact with rank 0 ("), "{error}");
}

#[test]
fn a_lost_peer_keeps_no_lock() {
    let main = |world: Comm| {
        let window = world.window::<u8>(1)?;
        if world.rank() == 1 {
            std::mem::forget(window.lock(0)?);
            return world.send(0, 0, &[0xab_u8; 100]);
        }
        assert!(world.recv::<u8>(1, 0).is_err());
        Err(format!("the part has {:?}", window.own_part()?).into())
    };
    let garble_the_send = |letter: &mut Vec<u8>| {
        if letter.ends_with(&[0xab; 8]) {
            letter.fill(0xff);
        }
    };
    let error = by_post(garble_the_send, main).unwrap_err().to_string();
    assert!(error.contains("the part has [0]"), "{error}");
}

#[test]
fn garbled_headers_never_write_outside_a_buffer_or_make_an_invalid_bool() {
    const GUARD: usize = 64;
    for seed in 0..60 {
        let random = Mutex::new(Random(seed));
        let flip_a_bit = move |letter: &mut Vec<u8>| {
            let mut random = random.lock().unwrap();
            let at = random.below(letter.len().min(64));
            letter[at] ^= u8::from(random.below(3) == 0) << random.below(8);
        };
        let bytes = [40, 600_000][seed as usize % 2];
        let outcome = by_post(flip_a_bit, |world| {
            let (other, mut flags) = (1 - world.rank(), vec![true; bytes + 2 * GUARD]);
            // A garbled message may never match, so the scope is left unfinished.
            let _ = world.scope(|scope| -> Result<()> {
                scope.irecv(other, rmpi::Any, &mut flags[GUARD..][..bytes])?;
                drop(world.issend(other, 0, vec![false; bytes])?);
                for _ in 0..10 {
                    world.iprobe(rmpi::Any, 1)?;
                    std::thread::sleep(std::time::Duration::from_micros(200));
                }
                Err("enough".into())
            });
            let raw = std::hint::black_box(bytemuck::cast_slice::<bool, u8>(&flags));
            assert!(raw.iter().all(|&byte| byte <= 1));
            assert_eq!([&raw[..GUARD], &raw[GUARD + bytes..]], [[1; GUARD]; 2]);
            Ok(())
        });
        // The audit at shutdown may notice the garbling, and that is the only failure allowed.
        let complaint = outcome.err().map(|error| error.to_string());
        let is_audit =
            |text: &str| text.contains("garbled the last frames") || text.contains("disagree");
        assert!(complaint.as_deref().is_none_or(is_audit), "seed {seed}: {complaint:?}");
    }
}

#[test]
fn a_fabric_that_panics_ends_the_job_whichever_thread_it_is_on() {
    type Wait = fn(&Comm) -> Result<()>;
    let in_a_call: Wait = |world| world.recv::<u8>(0, 0).map(drop);
    let on_the_helper: Wait = |world| block_on(world.irecv(0, 0, vec![0_u8])?).0.map(drop);
    let after_main: Wait = |_| Ok(());
    for wait in [in_a_call, on_the_helper, after_main] {
        let main = |world: Comm| {
            if world.rank() == 1 {
                return wait(&world);
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
            world.ssend(1, 0, &0_u8)
        };
        let error = by_post(|_| panic!("a torn letter"), main).unwrap_err().to_string();
        assert!(error.starts_with("rank 1") && error.contains("a torn letter"), "{error}");
    }
}

#[test]
#[should_panic(expected = "wrong bytes from 0 to 1")]
fn the_conformance_suite_fails_a_fabric_that_reorders_bytes() {
    within_deadline(|| conformance::check(post(|letter| letter.reverse())));
}
