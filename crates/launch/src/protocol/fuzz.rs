//! Seeded damage to whole streams of control messages: cuts, splices and absurd numbers.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::link::{FromRank, ToRank};
use super::tests::{read_all, welcome};
use super::tree::{Down, End, Remote, Stream, Up};
use super::wire::Message;
use crate::rank::Command;

fn genuine_streams() -> Vec<Vec<u8>> {
    let commands = vec![Command::new("a", 2), Command::new("b", 300)];
    let spawn = FromRank::Spawn { request: 1, commands, directory: "/".into(), parent: "p".into() };
    let hosts = vec![Remote { host: 1, name: "h1".into(), user: Some("u".into()) }];
    let up = [
        Up::Output { host: 1, job: 0, rank: 2, stream: Stream::Stderr, bytes: vec![7; 200] },
        Up::Lost { hosts: vec![1, 2], cause: "why".into() },
        Up::Ended { job: 0, rank: 1, end: End::Killed { signal: 9 } },
        Up::FromRank { job: 1, rank: 2, message: spawn.clone() },
    ];
    let down = [Down::Roll { hosts }, Down::ToJob { job: 1, message: welcome() }];
    vec![
        up.map(|one| one.encode()).concat(),
        down.map(|one| one.encode()).concat(),
        [welcome().encode(), ToRank::Addresses { addresses: vec![vec![1; 40]; 3] }.encode()]
            .concat(),
        [FromRank::Address { address: vec![2; 40] }.encode(), spawn.encode()].concat(),
    ]
}

/// What a decoder accepts is no larger than its input allows, and means the same when sent on.
fn holds<M: Message + PartialEq>(bytes: &[u8]) -> bool {
    let Ok(messages) = read_all::<M>(bytes) else { return true };
    let again: Vec<u8> = messages.iter().flat_map(Message::encode).collect();
    again.len() <= 2 * bytes.len() && read_all(&again) == Ok(messages)
}

fn patch() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(any::<u8>(), 0..12), vec(select(&[0, 1, 0x7f, 0x80, 0xff][..]), 0..12)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_damage_upsets_a_decoder(
        mut bytes in select(genuine_streams()),
        edits in vec((any::<Index>(), prop::option::of(0..12_usize), patch()), 1..4),
    ) {
        for (at, removed, patch) in edits {
            let at = at.index(bytes.len() + 1);
            let end = bytes.len().min(at + removed.unwrap_or(patch.len()));
            bytes.splice(at..end, patch);
        }
        prop_assert!(holds::<Up>(&bytes) && holds::<Down>(&bytes));
        prop_assert!(holds::<ToRank>(&bytes) && holds::<FromRank>(&bytes));
    }
}
