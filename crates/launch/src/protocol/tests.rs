//! The encoding stays as released programs know it, and no bytes make a decoder panic.

use proptest::prelude::*;

use super::link::{FromRank, ToRank, Welcome};
use super::stream::Inbox;
use super::tree::{Down, Up};
use super::wire::{Malformed, Message, messages};
use crate::node_map::NodeMap;
use crate::rank::{Command, Fabrics, Network};

pub(super) fn read_all<M: Message>(bytes: &[u8]) -> Result<Vec<M>, Malformed> {
    let mut inbox = Inbox::default();
    inbox.extend(bytes);
    std::iter::from_fn(|| inbox.next().transpose()).collect()
}

pub(super) fn welcome() -> ToRank {
    let welcome = Welcome {
        version: 1,
        big_endian: false,
        id: 300,
        secret: [b's'; 32],
        rank: 1,
        nodes: NodeMap::new(&[0, 0, 1, 1]),
        processor_name: "h".into(),
        app: 2,
        fabrics: Fabrics::Tcp,
        network: Network {
            loopback_only: true,
            interfaces: vec!["lo".into()],
            ports: Some((5, 6)),
            is_negotiable: None,
        },
        ranks_on_machine: 4,
        cores_on_machine: 8,
        daemon_pid: 9,
        parent: Some("p".into()),
        has_ofi: None,
        survives: None,
        slot: None,
    };
    ToRank::Welcome { welcome: Box::new(welcome) }
}

#[test]
fn the_links_first_version_is_frozen() {
    let first: &[u8] = b"\x51\0\0\0\0\x4c\0\0\0\x01\0\xac\x02ssssssssssssssssssssssssssssssss\x01\
        \x09\0\0\0\x01\x04\0\0\0\0\x02\x02\x01\x01h\x02\x01\0\0\0\x02\
        \x08\0\0\0\x01\x01\x02lo\x01\x05\x06\x04\x08\x09\x01\x01p";
    assert_eq!(read_all(first), Ok(vec![welcome()]));
    assert_eq!(
        read_all(b"\x04\0\0\0\x01\x01\x01c\x01\0\0\0\x02"),
        Ok(vec![ToRank::Addresses { addresses: vec![b"c".to_vec()] }, ToRank::AllFinished])
    );
    assert_eq!(
        read_all(b"\x03\0\0\0\0\x01\0\x03\0\0\0\x01\x01c\x01\0\0\0\x02\x05\0\0\0\x03\x07\x01x\0"),
        Ok(vec![
            FromRank::Hello { version: 1, big_endian: false },
            FromRank::Address { address: b"c".to_vec() },
            FromRank::Finish,
            FromRank::Abort { code: 7, cause: "x".into(), secondhand: false },
        ])
    );
}

#[test]
fn old_and_new_understand_each_other() {
    messages! {
        #[derive(Debug, PartialEq)]
        enum Old { 0 => Ask { number: u32 }, }
    }
    messages! {
        #[derive(Debug, PartialEq)]
        enum New { 0 => Ask { number: u32, note: Option<String> }, 1 => Novelty { text: String }, }
    }
    let new = [New::Novelty { text: "?".into() }, New::Ask { number: 5, note: Some("!".into()) }];
    assert_eq!(read_all(&new.map(|one| one.encode()).concat()), Ok(vec![Old::Ask { number: 5 }]));
    assert_eq!(
        read_all(&Old::Ask { number: 5 }.encode()),
        Ok(vec![New::Ask { number: 5, note: None }])
    );
}

#[test]
fn absurd_lengths_are_errors() {
    assert!(read_all::<ToRank>(b"\xff\xff\xff\xff").is_err());
    assert!(read_all::<ToRank>(b"\x09\0\0\0\x01\xff\xff\xff\xff\xff\xff\xff\x7f").is_err());
}

proptest! {
    #[test]
    fn a_stream_may_be_cut_anywhere(addresses: Vec<Vec<u8>>, request: u64, piece in 1..40_usize) {
        let sent = [welcome(), ToRank::Addresses { addresses }, ToRank::Spawned { request, error: None }];
        let (mut inbox, mut received) = (Inbox::default(), Vec::new());
        for piece in sent.each_ref().map(Message::encode).concat().chunks(piece) {
            inbox.extend(piece);
            received.extend(std::iter::from_fn(|| inbox.next::<ToRank>().unwrap()));
        }
        prop_assert_eq!(received, sent);
    }

    #[test]
    fn damage_gives_an_error_or_a_message_that_encodes_again(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        fn check<M: Message + PartialEq>(message: M, damage: &[(prop::sample::Index, u8)]) -> bool {
            let mut bytes = message.encode();
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            let mut read = read_all::<M>(&bytes).into_iter().flatten();
            read.all(|message| read_all(&message.encode()) == Ok(vec![message]))
        }
        let commands = vec![Command::new("a", 2)];
        let message = FromRank::Spawn { request: 1, commands, directory: "/".into(), parent: "p".into() };
        let (up, down) = (Up::FromRank { job: 1, rank: 2, message }, Down::ToJob { job: 1, message: welcome() });
        prop_assert!(check(up, &damage) && check(down, &damage));
    }
}
