//! The ring: alone, beside a fastbox, and with the handshakes that let either end sleep and a reader
//! ignore it.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use loom::thread::{self, JoinHandle};

use crate::fastbox::End;
use crate::ring::{Consumer, Producer, Ring, SLOT_BYTES, Slot};
use crate::senders::Senders;
use crate::sleep::{News, Sleep};
use crate::sync::{AtomicU32, AtomicU64, UnsafeCell};

struct Shared {
    slots: Vec<Slot>,
    consumed: AtomicU64,
    sleep: Sleep,
}

/// Runs `produce` and `consume` at once, on a fresh ring.
fn run_both<P: 'static, C>(
    slots: usize,
    produce: impl FnOnce(Producer<'_>, &Sleep) -> P + 'static,
    consume: impl FnOnce(Consumer<'_>, &Sleep) -> C,
) -> (P, C) {
    let slot = |_| Slot { bytes: UnsafeCell::new([0; SLOT_BYTES]), turn: AtomicU32::new(0) };
    let shared = std::sync::Arc::new(Shared {
        slots: (0..slots).map(slot).collect(),
        consumed: AtomicU64::new(0),
        sleep: Sleep(AtomicU32::new(0)),
    });
    let theirs = shared.clone();
    let producer: JoinHandle<P> = thread::spawn(move || {
        // SAFETY: the ring is zeroed, and this is its one producer.
        produce(unsafe { Producer::new(theirs.ring()) }, &theirs.sleep)
    });
    // SAFETY: the ring is zeroed, and this is its one consumer.
    let consumed = consume(unsafe { Consumer::new(shared.ring()) }, &shared.sleep);
    (producer.join().unwrap(), consumed)
}

impl Shared {
    fn ring(&self) -> Ring<'_> {
        Ring { slots: &self.slots, consumed: &self.consumed }
    }
}

fn push(producer: &mut Producer<'_>, value: u8) -> bool {
    producer.push(value, |bytes| bytes.fill(value))
}

fn pop(consumer: &mut Consumer<'_>) -> Option<u8> {
    consumer.take_line();
    consumer.pop(|note, bytes| {
        assert_eq!(*bytes, [note; SLOT_BYTES]);
        note
    })
}

fn retry<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => thread::yield_now(),
        }
    }
}

fn wakes(sleep: &Sleep, news: News) -> bool {
    Sleep::news_is_published();
    sleep.needs_waking(news)
}

#[test]
fn records_arrive_whole_and_in_order_while_the_ring_wraps() {
    loom::model(|| {
        let ((), values) = run_both(
            2,
            |mut producer, _| {
                (1..=3).for_each(|value| retry(|| push(&mut producer, value).then_some(())));
            },
            |mut consumer, _| [(); 3].map(|()| retry(|| pop(&mut consumer))),
        );
        assert_eq!(values, [1, 2, 3]);
    });
}

#[test]
fn a_reader_never_sleeps_on_a_record_without_being_woken() {
    loom::model(|| {
        let (is_woken, sleeps) = run_both(
            1,
            |mut producer, sleep| push(&mut producer, 1) && wakes(sleep, News::Data),
            |consumer, sleep| {
                // An earlier sleep that came to nothing.
                sleep.announce(false);
                sleep.retract();
                sleep.announce(false);
                consumer.peek().is_none()
            },
        );
        assert!(is_woken || !sleeps);
    });
}

#[test]
fn a_reader_that_ignores_a_ring_and_sleeps_misses_no_record() {
    for was_polled in [false, true] {
        loom::model(move || {
            let words = ([AtomicU64::new(u64::from(was_polled) << 5)], AtomicU32::new(0));
            let ours = std::sync::Arc::new(words);
            let (theirs, senders) = (ours.clone(), Senders { bits: &ours.0, knocks: &ours.1 });
            let (is_woken, (is_found, sleeps)) = run_both(
                1,
                move |mut producer, sleep| {
                    assert!(push(&mut producer, 1));
                    Sleep::news_is_published();
                    Senders { bits: &theirs.0, knocks: &theirs.1 }.knock_if_ignored(5);
                    sleep.needs_waking(News::Data)
                },
                |consumer, sleep| {
                    senders.ignore(5);
                    let is_found = consumer.peek().is_some();
                    sleep.announce(false);
                    (is_found, senders.knocks() == 0)
                },
            );
            assert!(is_found || (senders.knocks() == 1 && senders.listed().eq([5])));
            assert!(is_found || is_woken || !sleeps);
        });
    }
}

#[test]
fn a_writer_never_sleeps_on_room_without_being_woken() {
    loom::model(|| {
        let (sleeps, is_woken) = run_both(
            1,
            |mut producer, sleep| {
                assert!(push(&mut producer, 1));
                sleep.announce(true);
                !producer.has_room()
            },
            |mut consumer, sleep| retry(|| pop(&mut consumer)) == 1 && wakes(sleep, News::Room),
        );
        assert!(is_woken || !sleeps);
    });
}

#[test]
fn one_of_two_peers_wakes_a_sleeper_and_only_for_news_that_it_wants() {
    loom::model(|| {
        let sleep = std::sync::Arc::new(Sleep(AtomicU32::new(0)));
        sleep.announce(false);
        assert!(!wakes(&sleep, News::Room));
        let theirs = sleep.clone();
        let other = thread::spawn(move || wakes(&theirs, News::Data));
        assert_ne!(wakes(&sleep, News::Data), other.join().unwrap());
    });
}

#[test]
fn whoever_must_wake_a_sleeper_knows_its_doorbell() {
    loom::model(|| {
        let shared = std::sync::Arc::new((Sleep(AtomicU32::new(0)), AtomicU64::new(0)));
        let theirs = shared.clone();
        let waker = thread::spawn(move || {
            let (sleep, doorbell) = &*theirs;
            assert!(!sleep.needs_waking(News::Data) || doorbell.load(Relaxed) == 7);
        });
        let (sleep, doorbell) = &*shared;
        doorbell.store(7, Relaxed);
        sleep.announce(false);
        waker.join().unwrap();
    });
}

#[test]
fn a_fastbox_keeps_its_place_before_the_ring_and_comes_back() {
    loom::model(|| {
        let slot = Slot { bytes: UnsafeCell::new([0; SLOT_BYTES]), turn: AtomicU32::new(0) };
        let (ours, read) = (std::sync::Arc::new(slot), |_, bytes: &[u8; SLOT_BYTES]| bytes[0]);
        let theirs = ours.clone();
        let (answer, values) = run_both(
            2,
            move |mut producer, _| {
                // SAFETY: the slot is zeroed, and this is its first end.
                let mut end = unsafe { End::new(&theirs, true) };
                end.pass(0, 0, |bytes| bytes.fill(1));
                assert!(!end.is_holder() && push(&mut producer, 2));
                retry(|| end.take(0, read))
            },
            |mut consumer, _| {
                // SAFETY: this is its other end.
                let mut end = unsafe { End::new(&ours, false) };
                let values = [0, 1].map(|position| {
                    retry(|| consumer.peek().or_else(|| end.peek(position)));
                    end.take(position, read).or_else(|| pop(&mut consumer))
                });
                end.pass(0, 0, |bytes| bytes.fill(3));
                values
            },
        );
        assert_eq!((values, answer), ([Some(1), Some(2)], 3));
    });
}
