//! Feeds a target with RMA operations, as a faulty fabric might.

use std::sync::Arc;

use super::engine::WindowEngine;
use super::op::{Opcode, RmaOp};
use super::registry::{Registration, Windows};
use crate::data::op::atomic::{AtomicOp, find_kernel};
use crate::engine::{Crowding, Handler, Runtime};
use crate::fabric::Peer;
use crate::fabric::router::Router;
use crate::op::Sum;
use crate::rma::holds::{Holds, Members};
use crate::rma::memory::{Mapping, controls_end};

const ID: u64 = 4;
const BYTES: usize = 1 << 20;

/// Rank 0's part of a window of two ranks.
fn open(engine: &mut WindowEngine<'_>) {
    let mapping = Mapping::new(None, controls_end(1) + BYTES, (0, 1), Default::default());
    let mapping = Arc::new(mapping.unwrap());
    let registration = Registration {
        members: Arc::new(Members { peers: [0, 1].map(Peer::new).into(), ids: [ID; 2].into() }),
        rank: 0,
        neighbors: [0].into(),
        local_rank: 0,
        backing: mapping.clone(),
        kernels: find_kernel,
        is_guarded: true,
        holds: Arc::new(Holds::new(2)),
        published: Vec::new(),
        is_on_card: false,
    };
    engine.open_window(registration, Some((mapping.part(controls_end(1), BYTES), mapping)));
}

fn runtime() -> Arc<Runtime> {
    Runtime::new(Peer::new(0), 2, Router::default(), Crowding::of(2, 1)).unwrap()
}

#[test]
fn an_answer_stops_reading_the_window_when_its_lock_is_released() {
    let runtime = runtime();
    let mut engine = WindowEngine::enter(&runtime);
    open(&mut engine);
    let (windows, transfers) = engine.handler_mut::<Windows>();
    let readers = [Opcode::Lock, Opcode::Get, Opcode::Unlock].map(|opcode| {
        let header = RmaOp { bytes: BYTES, ..RmaOp::bare(opcode, ID, 1) }.encode();
        windows.receive(transfers, Peer::new(1), &header, 0, &[]).unwrap();
        transfers.operations.unfinished().filter(|(_, op)| op.reads_shared_memory()).count()
    });
    assert_eq!(readers, [0, 1, 0]);
}

#[test]
fn an_accumulate_may_arrive_in_pieces_that_split_its_elements() {
    fn code<O: AtomicOp<u64>>(_: O) -> u32 {
        O::change().code
    }
    let runtime = runtime();
    let mut engine = WindowEngine::enter(&runtime);
    open(&mut engine);
    engine.set_window_open(ID, true);
    let values = Vec::from_iter((0..5000).map(|index| u64::MAX / 77 - index));
    let (operands, piece_lengths): (&[u8], _) =
        (bytemuck::cast_slice(&values), [1, 3, 8, 13, 9001]);
    let (bytes, bare) = (operands.len(), RmaOp::bare(Opcode::Accumulate, ID, 1));
    let rma = RmaOp { detail: code(Sum), offset: 8, bytes, payload_bytes: bytes as u32, ..bare };
    let (windows, transfers) = engine.handler_mut::<Windows>();
    for length in piece_lengths {
        for (index, piece) in operands.chunks(length).enumerate() {
            windows.receive(transfers, Peer::new(1), &rma.encode(), index * length, piece).unwrap();
        }
    }
    let mut found = vec![1_u64; values.len() + 2];
    engine.attached(ID, 0, bytes + 16).unwrap().read(bytemuck::cast_slice_mut(&mut found));
    let sums = values.iter().map(|value| value * piece_lengths.len() as u64);
    assert!(found.into_iter().eq([0].into_iter().chain(sums).chain([0])));
}

#[test]
#[should_panic(expected = "a rank gives each window a new id")]
fn a_window_is_never_replaced() {
    let runtime = runtime();
    (0..2).for_each(|_| open(&mut WindowEngine::enter(&runtime)));
}
