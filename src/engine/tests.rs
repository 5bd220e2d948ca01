//! Feeds one rank's protocol with frames, as a fabric would.

use std::panic::Location;

use super::frame::{ActiveHeader, Decoded, Frame};
use super::protocol::Protocol;
use super::{ANY, Completion, ContextId, Envelope, Key, Memory, OpId, Origin};
use crate::Error;
use crate::data::{Allocated, ElementType};
use crate::fabric::router::Router;
use crate::fabric::simulated::{Network, Weather};
use crate::fabric::{Inbox, Peer};

const FROM_RANK_1: Key = Key { context: ContextId::WORLD, source: 1, tag: 7 };
const ENVELOPE: Envelope = Envelope { key: FROM_RANK_1, element: ElementType::BYTES, stamp: 0 };

fn eager(payload: &[u8]) -> Vec<u8> {
    [Frame::Eager { envelope: ENVELOPE, bytes: payload.len() }.encode().as_bytes(), payload]
        .concat()
}

#[test]
fn only_the_peer_that_a_receive_names_can_complete_it() {
    let (named, impostor) = (Peer::new(1), Peer::new(2));
    let request =
        Frame::RequestToSend { envelope: ENVELOPE, bytes: 3, send: OpId::decode(0), key: None };
    let forgeries = [eager(b"bad"), eager(b""), request.encode().as_bytes().to_vec()];
    for forgery in forgeries {
        // The receive is posted after so many bytes of the forgery.
        for early_bytes in 0..=forgery.len() {
            let mut protocol = Protocol::new(Peer::new(0), 3, &Router::default());
            protocol.deliver(impostor, &forgery[..early_bytes]);
            let origin = Origin { site: Location::caller(), key: FROM_RANK_1 };
            let memory = Memory::Unsized(ElementType::BYTES, Allocated::vec::<u8>);
            let receive = protocol.post_receive(origin, Some(named), memory);
            protocol.deliver(impostor, &forgery[early_bytes..]);

            assert!(!protocol.operations().is_done(receive), "after {early_bytes} bytes");
            let Some(Error::PeerLost { cause, .. }) = protocol.channels().obstacle(Some(impostor))
            else {
                panic!("the impostor was kept, after {early_bytes} bytes")
            };
            assert_eq!(cause, "it sent a message in another rank's name");

            protocol.deliver(named, &eager(b"good"));
            let Completion { output, .. } = protocol.operations_mut().collect(receive).unwrap();
            assert_eq!(*output.unwrap().downcast::<Vec<u8>>().unwrap(), b"good");
        }
    }
}

#[test]
fn a_probe_for_one_rank_does_not_see_an_impostor() {
    let mut protocol = Protocol::new(Peer::new(0), 3, &Router::default());
    protocol.deliver(Peer::new(2), &eager(b"bad"));
    assert!(protocol.find_message(FROM_RANK_1, Some(Peer::new(1))).is_none());
    assert!(protocol.channels().obstacle(Some(Peer::new(2))).is_some());
}

#[test]
fn a_write_that_leaves_both_room_and_frames_is_news_for_a_sleeper() {
    let (peer, mut router) = (Peer::new(1), Router::default());
    let network = router.add_network(Network::new(2, Weather::Lockstep).unwrap().fabric(0));
    router.add_peer(peer, network, &[]).unwrap();
    let mut protocol = Protocol::new(Peer::new(0), 2, &router);
    // More than one write takes.
    (0..100).for_each(|_| protocol.transfers_mut().channels.queue_control(peer, Frame::Ping));
    protocol.take_news();
    let news = [(); 2].map(|()| protocol.flush(&mut router) && protocol.take_news());
    assert_eq!((news, protocol.has_own_work()), ([true, false], false));
}

#[test]
fn a_receive_takes_over_a_message_that_is_still_arriving() {
    let (peer, message) = (Peer::new(1), eager(b"a longer payload"));
    for early_bytes in 0..=message.len() {
        for source in [Some(peer), None] {
            let mut protocol = Protocol::new(Peer::new(0), 2, &Router::default());
            protocol.deliver(peer, &message[..early_bytes]);
            let own_source = if source.is_some() { 1 } else { ANY };
            let receives = [8, 7, 7].map(|tag| {
                let key = Key { source: own_source, tag, ..FROM_RANK_1 };
                let memory = Memory::Unsized(ElementType::BYTES, Allocated::vec::<u8>);
                protocol.post_receive(Origin { site: Location::caller(), key }, source, memory)
            });
            protocol.deliver(peer, &message[early_bytes..]);

            assert_eq!(receives.map(|id| protocol.operations().is_done(id)), [false, true, false]);
            let output = protocol.operations_mut().collect(receives[1]).unwrap().output.unwrap();
            assert_eq!(*output.downcast::<Vec<u8>>().unwrap(), b"a longer payload");
        }
    }
}

#[test]
fn a_retraction_takes_its_own_request_and_no_later_one_in_its_place() {
    let (peer, mut protocol) = (Peer::new(1), Protocol::new(Peer::new(0), 2, &Router::default()));
    let request = |number: usize| Frame::RequestToSend {
        envelope: ENVELOPE,
        bytes: number,
        send: OpId::decode(number as u64),
        key: None,
    };
    let retract = |number| Frame::Retract { send: OpId::decode(number) };
    let deliver = |protocol: &mut Protocol, frames: &[Frame]| {
        frames.iter().for_each(|frame| protocol.deliver(peer, frame.encode().as_bytes()));
        Vec::from_iter(protocol.unexpected().iter().map(|message| message.bytes))
    };
    assert_eq!(deliver(&mut protocol, &[request(1), request(2), request(3), retract(2)]), [1, 3]);
    let oldest = protocol.find_message(FROM_RANK_1, Some(peer)).unwrap();
    protocol.take_message(oldest);
    let late = [request(4), request(5), retract(1), retract(2), request(6), retract(5), retract(3)];
    assert_eq!(deliver(&mut protocol, &late), [4, 6]);
}

#[test]
fn an_active_header_leaves_out_its_last_zeroes() {
    for (last, bytes) in [([0, 0, 0], 32), ([4, 0, 0], 40), ([0, 5, 0], 48), ([0, 0, 6], 56)] {
        let words = [1, 2, 3, last[0], last[1], last[2]];
        let frame = Frame::Active(ActiveHeader { payload_bytes: 9, flags: u16::MAX, words });
        let stream = [frame.encode().as_bytes(), &[0xff; 24]].concat();
        assert_eq!(Frame::decode(&stream), Decoded::Frame(frame, bytes));
        assert_eq!(Frame::decode(&stream[..bytes - 1]), Decoded::Incomplete);
    }
}
