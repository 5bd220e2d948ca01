//! Puts shared memory through the conformance suite, and tests its remote memory.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;

use super::{Segment, Shm};
use crate::fabric::conformance::introduce;
use crate::fabric::transport::{Handle, Receiver, Transport};
use crate::fabric::{Copied, ExposedRegion, Fabric, Grant, Inbox, Peer, RemoteKey};

crate::fabric::conformance::suite!(node);

/// Each peer's index is its local rank.
struct AsFabric(Shm);

fn node(ranks: usize) -> Vec<AsFabric> {
    let file = Segment::create_file().unwrap();
    (0..ranks).map(|me| AsFabric(Shm::join(&file, me, ranks).unwrap())).collect()
}

impl Fabric for AsFabric {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn address(&self) -> Vec<u8> {
        Shm::address_of(self.0.node().local_rank())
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
    fn deliver_record(&mut self, peer: Peer, header: &[u8], payload: &[u8]) -> bool {
        self.0.deliver(peer, header);
        self.0.deliver(peer, payload);
        true
    }

    fn inbox(&mut self) -> &mut dyn Inbox {
        self.0
    }
}

#[test]
fn a_poll_leaves_out_idle_pairs_and_still_hears_them() {
    let mut ranks = introduce(node(256));
    let (reader, writers) = ranks.split_first_mut().unwrap();
    for round in 1..4 {
        writers.iter_mut().for_each(|writer| assert!(writer.offer(0, &[1]).unwrap()));
        assert!(!reader.fabric.prepare_to_park());
        reader.fabric.unpark();
        assert!(reader.poll());
        assert_eq!(reader.inbox.received[1..255], [round; 254]);
        assert_eq!(reader.fabric.0.polled_pairs(), 255);
        // One writer keeps the reader busy.
        for _ in 0..200 {
            assert!(writers[254].offer(0, &[1]).unwrap() && reader.poll());
        }
        assert_eq!(reader.fabric.0.polled_pairs(), 1);
    }
}

#[test]
fn a_peer_copies_only_what_an_open_region_allows() {
    let (first, second) = (Peer::new(0), Peer::new(1));
    let mut ranks = node(2);
    ranks[0].add_peer(second, &Shm::address_of(1)).unwrap();
    ranks[1].add_peer(first, &Shm::address_of(0)).unwrap();
    let [owner, peer] = [0, 1].map(|rank| ranks[rank].0.remote_memory().unwrap());
    assert!(peer.reaches(first) && !peer.reaches(Peer::new(2)));

    let (mut memory, mut read) = ([1, 2, 3, 4], [0; 2]);
    // SAFETY: `memory` is not touched until the region is dropped.
    let readable = unsafe { ExposedRegion::new(&owner, &raw mut memory, Grant::Read) }.unwrap();
    let key = readable.key();
    match peer.read(first, key, 1, &mut read) {
        // As under an emulator or a seccomp filter.
        Copied::Unclaimed => return assert!(!peer.reaches(first)),
        outcome => assert_eq!((outcome, read), (Copied::Done, [2, 3])),
    }
    assert_eq!(peer.read(first, key, 3, &mut read), Copied::Refused);
    assert_eq!(peer.write(first, key, 0, &[9]), Copied::Refused);
    for forged in [u64::MAX, 1 << 32, RemoteKey::encode(Some(key)) ^ 1 << 40] {
        let forged = RemoteKey::decode(forged).unwrap();
        assert_eq!(peer.read(first, forged, 0, &mut read), Copied::Unclaimed);
    }
    drop(readable);
    assert_eq!(peer.read(first, key, 0, &mut read), Copied::Unclaimed);

    // SAFETY: as above.
    let writable =
        unsafe { ExposedRegion::new(&owner, &raw mut memory, Grant::Write { chunks: 2 }) }.unwrap();
    assert_eq!(peer.write(first, key, 0, &[9]), Copied::Unclaimed);
    assert_eq!(peer.write(first, writable.key(), 2, &[7, 8]), Copied::Done);
    assert!(writable.take_chunk() && writable.take_rest() == 0);
    assert_eq!(peer.write(first, writable.key(), 0, &[9]), Copied::Unclaimed);
    drop(writable);
    assert_eq!(memory, [1, 2, 7, 8]);

    // SAFETY: as above.
    let named = unsafe { ExposedRegion::new(&owner, &raw mut memory, Grant::Both { name: 5 }) };
    let key = peer.find(first, 5).unwrap();
    assert_eq!((peer.find(first, 0), peer.find(first, 6)), (None, None));
    assert_eq!(peer.write(first, key, 1, &[9]), Copied::Done);
    assert_eq!((peer.read(first, key, 0, &mut read), read), (Copied::Done, [1, 9]));
    drop(named);
    assert_eq!(peer.write(first, key, 1, &[9]), Copied::Unclaimed);
}
