use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::fmt::Debug;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use proptest::prelude::*;
use rmpi::{Any, Cancelled, Comm, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{allocations, alone, assert_fails, on_each_fabric};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Metres(f32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pair(i128, char);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Node {
    Leaf,
    Link(Box<Node>),
    Both(bool, Pair),
    Named { name: String, children: Vec<Node>, sizes: BTreeMap<u16, Option<Metres>> },
    Plain((), Marker, [u64; 2], CString, PathBuf, IpAddr, Duration),
}

fn every_kind_of_node() -> Node {
    let (text, address) = (c"text".into(), [10, 0, 0, 1].into());
    let children = vec![
        Node::Link(Box::new(Node::Leaf)),
        Node::Both(true, Pair(i128::MIN, 'ß')),
        Node::Plain((), Marker, [1, u64::MAX], text, "a/b".into(), address, Duration::MAX),
    ];
    Node::Named {
        name: "näme".into(), children, sizes: [(1, Some(Metres(0.5))), (2, None)].into()
    }
}

/// Bytes match any type, so this is how a program can meet a damaged object.
fn decode<T: DeserializeOwned>(world: &Comm, bytes: &[u8]) -> Result<T> {
    world.send(0, 0, bytes)?;
    Ok(world.recv_object(0, 0)?.0)
}

fn encode(world: &Comm, object: &impl Serialize) -> Result<Vec<u8>> {
    world.send_object(0, 0, object)?;
    Ok(world.recv(0, 0)?.0)
}

#[test]
fn short_and_long_objects_arrive_through_every_kind_of_receive() {
    on_each_fabric(2, |world| {
        for count in [0, 1, 10_000] {
            let nodes = vec![every_kind_of_node(); count];
            if world.rank() == 0 {
                world.send_object(1, 1, &nodes[..])?;
                world.isend_object(1, 2, &nodes)?.wait()?;
                drop(world.isend_object(1, 3, &nodes)?);
                continue;
            }
            let second = world.irecv_object::<Vec<Node>>(Any, 2)?;
            let (first, status) = world.recv_object::<Vec<Node>>(Any, 1)?;
            assert_eq!((status.source, status.tag), (Some(0), 1));
            let all = [first, second.wait()?.0, world.mprobe(0, 3)?.recv_object()?];
            assert!(all.iter().all(|received| *received == nodes));
        }
        Ok(())
    });
}

#[test]
fn a_receive_of_an_object_can_be_awaited_or_cancelled() {
    alone(|world| {
        assert_eq!(world.irecv_object::<u8>(0, 0)?.cancel()?, Cancelled::Withdrawn(None));
        let (incoming, outgoing) = (world.irecv_object(0, 0)?, world.isend_object(0, 0, "hi")?);
        let executor = tokio::runtime::Builder::new_current_thread().build()?;
        let (text, _): (String, _) =
            executor.block_on(async { outgoing.await.and(incoming.await) })?;
        assert_eq!(text, "hi");
        Ok(())
    });
}

#[test]
fn the_null_peer_takes_objects_and_gives_none() {
    alone(|world| {
        world.send_object(None, 0, "lost")?;
        world.isend_object(None, 0, "lost")?.wait()?;
        assert_fails(world.recv_object::<()>(None, 0), "null peer");
        assert_fails(world.irecv_object::<()>(None, 0), "null peer");
        assert_fails(world.mprobe(None, 0)?.recv_object::<()>(), "null peer");
        Ok(())
    });
}

#[test]
fn objects_and_numbers_do_not_pass_for_each_other() {
    alone(|world| {
        world.send(0, 0, &7_u64)?;
        assert_fails(
            world.recv_object::<u64>(0, 0),
            "sent u64 with tag 0, but the receive expects a",
        );
        world.isend_object(0, 0, &7_u64)?.wait()?;
        assert_fails(world.recv::<u64>(0, 0), "sent a serialized object");
        Ok(())
    });
}

#[test]
fn the_wrong_type_is_an_error_that_consumes_only_its_own_message() {
    alone(|world| {
        for _ in 0..4 {
            world.send_object(0, 0, &7_u32)?;
        }
        assert_fails(
            world.recv_object::<u8>(0, 0),
            "4 bytes from rank 0 are no u8: 3 are left over",
        );
        assert_fails(world.irecv_object::<u64>(0, 0)?.wait(), "are no u64: they end too soon");
        assert_fails(world.recv_object::<Node>(0, 0), "variant index");
        assert_eq!(world.recv_object::<u32>(0, 0)?.0, 7);
        assert_fails(decode::<bool>(&world, &[2]), "no bool");
        assert_fails(decode::<String>(&world, &[1, 0, 0, 0, 0, 0, 0, 0, 0xff]), "Utf8");
        Ok(())
    });
}

#[test]
fn types_that_bincode_cannot_carry_are_named() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u8),
    }
    #[derive(Serialize)]
    struct Flat {
        #[serde(flatten)]
        rest: HashMap<String, u8>,
    }
    alone(|world| {
        assert_fails(decode::<Untagged>(&world, &[1]), "cannot read untagged");
        assert_fails(world.send_object(0, 0, &Flat { rest: HashMap::new() }), "serde(flatten)");
        assert_eq!(world.iprobe(Any, Any)?, None);
        Ok(())
    });
}

#[test]
fn a_false_length_is_refused_before_it_costs_memory_or_time() {
    fn refuses<T: DeserializeOwned + Debug>(world: &Comm) {
        for length in [1 << 28, 1 << 40, u64::MAX] {
            let bytes = [length.to_le_bytes(), [1; 8]].concat();
            let (outcome, allocated) = allocations::during(|| decode::<T>(world, &bytes));
            assert_fails(outcome, "16 bytes from rank 0 are no");
            assert!(allocated.bytes < 1 << 20, "{allocated:?} for a length of {length}");
        }
    }
    alone(|world| {
        refuses::<String>(&world);
        refuses::<CString>(&world);
        refuses::<PathBuf>(&world);
        refuses::<Vec<u64>>(&world);
        refuses::<Vec<()>>(&world);
        refuses::<(Vec<Vec<String>>, u8)>(&world);
        refuses::<HashMap<(), ()>>(&world);
        assert_eq!(decode::<Vec<()>>(&world, &1000_u64.to_le_bytes())?.len(), 1000);
        Ok(())
    });
}

#[test]
fn endless_nesting_is_an_error_even_on_a_threads_default_stack() {
    #[derive(Debug, Deserialize)]
    #[serde(transparent)]
    struct Chain(#[expect(dead_code)] Option<Box<Chain>>);

    alone(|world| {
        let links = |depth| [[1, 0, 0, 0].repeat(depth), vec![0; 4]].concat();
        let decode_all = move || {
            assert_fails(decode::<Node>(&world, &links(1_000_000)), "nests too deeply");
            assert_fails(decode::<Chain>(&world, &vec![1; 1_000_000]), "nests too deeply");
            decode::<Node>(&world, &links(300)).map(drop)
        };
        std::thread::spawn(decode_all).join().unwrap()
    });
}

#[test]
fn damaged_bytes_give_an_object_or_an_error_and_never_a_panic() {
    alone(|world| {
        let sound = encode(&world, &every_kind_of_node())?;
        for length in 0..sound.len() {
            assert_fails(decode::<Node>(&world, &sound[..length]), "not valid");
        }
        proptest!(|(changes in prop::collection::vec((0..sound.len(), any::<u8>()), 1..4))| {
            let mut bytes = sound.clone();
            changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            match decode::<Node>(&world, &bytes) {
                Ok(node) => prop_assert_eq!(node == every_kind_of_node(), bytes == sound),
                Err(error) => prop_assert!(matches!(error, rmpi::Error::InvalidData(_))),
            }
        });
        Ok(())
    });
}
