//! What a step costs a member, counted with all members on one thread.

use std::cell::RefCell;
use std::collections::{HashSet, VecDeque};

use super::team::WAKES_MAX;
use super::{Pool, Segments, Summary, Wish};
use crate::data::op::Elementwise;
use crate::engine::Conditions;
use crate::fabric::Peer;
use crate::fabric::shm::{Segment, Shm};

thread_local! {
    static LINES: RefCell<HashSet<usize>> = RefCell::default();
    static WAKES: RefCell<Vec<usize>> = RefCell::default();
}

pub(super) fn note_line(address: usize) {
    LINES.with_borrow_mut(|lines| {
        // The threads of other tests go on for long.
        if lines.len() < 4096 {
            lines.insert(address);
        }
    });
}

pub(super) fn note_wake(member: usize) {
    WAKES.with_borrow_mut(|wakes| wakes.push(member));
}

const SUMMARY: Summary = Summary { stamp: 1, bytes: 8, element: 0, history: 0 };

fn team(members: usize) -> Vec<Segments> {
    let file = Segment::create_file().unwrap();
    let join = |rank| {
        let shm = Shm::join(&file, rank, members).unwrap();
        Segments::new(Pool::open(shm.node(), (0..members).map(Peer::new).collect()).1)
    };
    (0..members).map(join).collect()
}

/// Every member once, in an order that differs with `turn`.
fn shuffled(members: usize, turn: usize) -> impl Iterator<Item = usize> {
    (0..members).map(move |at| (at * 1021 + turn * 7) % members)
}

#[test]
fn a_member_of_a_short_allreduce_reads_logarithmically_many_flags() {
    let sum = Elementwise::new(|left: u64, right: u64| left + right);
    for members in [17, 32, 100, 256] {
        let mut team = team(members);
        // More than a lap of the flags.
        for turn in 0..40 {
            let mut lines = vec![HashSet::new(); members];
            for member in shuffled(members, turn) {
                LINES.take();
                let operand = (member + turn) as u64;
                team[member].draft(8).0.copy_from_slice(&operand.to_ne_bytes());
                team[member].post(SUMMARY, Some((&sum, 8)));
                lines[member] = LINES.take();
            }
            for (segments, lines) in team.iter_mut().zip(&mut lines) {
                assert!(segments.have_all_posted(turn as u64 + 1));
                assert!(segments.flags().others_say(SUMMARY));
                let total = (members * turn + members * (members - 1) / 2) as u64;
                assert_eq!(segments.flags().combined(8), Some(&total.to_ne_bytes()[..]));
                lines.extend(LINES.take());
            }
            let most = lines.iter().map(HashSet::len).max().unwrap();
            let all: usize = lines.iter().map(HashSet::len).sum();
            // The lowest group has up to 16, and each factor of eight adds eight.
            assert!(most <= 12 + 3 * members.ilog2() as usize, "{most} flags among {members}");
            assert!(all <= 6 * members, "{all} flags for {members}");
        }
    }
}

#[test]
fn sleepers_are_woken_once_when_the_step_is_complete_and_by_many() {
    for (members, awaited) in [3, 16, 17, 256].into_iter().flat_map(|n| [(n, None), (n, Some(1))]) {
        let (mut team, wish) = (team(members), Wish { step: 1, member: awaited }.encode());
        for member in shuffled(members, 0).filter(|&member| member != 1) {
            team[member].post(SUMMARY, None);
            team[member].team().subscribe(wish);
        }
        assert_eq!(team[0].team().awaited(wish), [Peer::new(1)]);
        assert_eq!(WAKES.take(), []);

        team[1].post(SUMMARY, None);
        let mut awake = VecDeque::from_iter(WAKES.take().into_iter().map(|member| (member, 1)));
        let mut woken = HashSet::new();
        assert!(awake.len() <= WAKES_MAX);
        while let Some((member, delay)) = awake.pop_front() {
            assert!(woken.insert(member) && delay <= members.ilog2());
            assert!(team[member].team().holds(wish));
            team[member].team().unsubscribe(wish);
            let wakes = WAKES.take();
            assert!(wakes.len() <= WAKES_MAX);
            awake.extend(wakes.into_iter().map(|member| (member, delay + 1)));
        }
        assert_eq!(woken.len(), members - 1);
    }
}

#[test]
fn one_member_that_differs_shows_at_the_top() {
    let mut team = team(150);
    for (turn, odd_one) in [0, 77, 149].into_iter().enumerate() {
        for member in shuffled(150, turn) {
            team[member].post(Summary { stamp: 1 + u64::from(member == odd_one), ..SUMMARY }, None);
        }
        for segments in &mut team {
            assert!(segments.have_all_posted(turn as u64 + 1));
            assert!(!segments.flags().others_say(SUMMARY));
            assert_eq!(segments.flags().combined(8), None);
        }
    }
}
