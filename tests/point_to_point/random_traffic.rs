//! Every rank talks to every rank in every way at once, by a plan that a seed replays.

use rmpi::{Any, Comm, Result};

use crate::futures::block_on;
use crate::harness::*;

const RANKS: usize = 4;
const MESSAGES: usize = 400;

struct Planned {
    from: usize,
    to: usize,
    tag: u32,
    bytes: usize,
    send_style: usize,
    receive_style: usize,
}

fn plan(seed: u64) -> Vec<Planned> {
    let mut random = Random(seed);
    let message = |_| {
        let magnitude = random.below(22);
        Planned {
            from: random.below(RANKS),
            to: random.below(RANKS),
            tag: random.below(3) as u32,
            bytes: random.below(1 << magnitude),
            send_style: random.below(5),
            receive_style: random.below(7),
        }
    };
    (0..MESSAGES).map(message).collect()
}

/// All ranks follow the plan in its order, so even blocking calls cannot deadlock.
fn follow(world: &Comm, plan: &[Planned]) -> Result<()> {
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    for (index, &Planned { from, to, tag, bytes, send_style, receive_style }) in
        plan.iter().enumerate()
    {
        if from == world.rank() {
            let message = pattern(index, bytes);
            match send_style {
                0 => world.send(to, tag, &message)?,
                1 => world.bsend(to, tag, &message)?,
                2 => sends.push(world.isend(to, tag, message)?),
                3 => sends.push(world.issend(to, tag, message)?),
                _ => drop(world.isend(to, tag, message)?),
            }
        }
        if to == world.rank() {
            let buffer = vec![0; bytes];
            match receive_style {
                0 => assert_pattern(&world.recv(from, Any)?.0, index, bytes),
                1 => assert_pattern(&world.mprobe(from, tag)?.recv()?, index, bytes),
                2 => assert_pattern(&block_on(world.irecv(from, tag, buffer)?).0?.0, index, bytes),
                3 => drop(world.mprobe(from, Any)?),
                4 => receives.push((index, world.irecv(from, Any, buffer)?)),
                _ => receives.push((index, world.irecv(from, tag, buffer)?)),
            }
        }
    }
    for (index, receive) in receives.into_iter().rev() {
        let (message, status) = receive.wait()?;
        assert_eq!((status.tag, status.bytes), (plan[index].tag, plan[index].bytes));
        assert_pattern(&message, index, status.bytes);
    }
    rmpi::wait_all(sends)?;
    assert_eq!(world.iprobe(Any, Any)?, None);
    Ok(())
}

/// `RMPI_TEST_SEEDS=500` runs more.
#[test]
fn random_traffic_arrives_as_planned() {
    let seeds = std::env::var("RMPI_TEST_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let plan = plan(seed);
        everywhere(RANKS, |world| follow(&world, &plan));
    }
}
