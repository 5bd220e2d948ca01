//! Ghost plans.

use rmpi::op::{Max, Sum};
use rmpi::{Comm, Error, Fabrics, Options, Partition, Result};

use crate::{allocations, assert_fails, on, on_each_fabric};

const FIRST: usize = 10;
const ENTRIES: usize = 5000;

/// Rank 1 owns nothing and rank 2 needs nothing, so some pairs trade one way only.
fn partition(ranks: usize) -> Result<Partition> {
    let weights =
        Vec::from_iter((0..ranks).map(|rank| if rank == 1 { 0.0 } else { 1.0 + rank as f64 }));
    Partition::weighted(FIRST..FIRST + ENTRIES, &weights)
}

fn needed(rank: usize) -> Vec<usize> {
    let scattered = (0..3000).map(|at| FIRST + (at * at * 31 + rank * 7) % ENTRIES);
    if rank == 2 { Vec::new() } else { scattered.chain(FIRST + 100..FIRST + 400).collect() }
}

fn exchange_and_accumulate(world: Comm) -> Result<()> {
    let (partition, all) =
        (partition(world.size())?, Vec::from_iter((0..world.size()).map(needed)));
    let mut ghosts = world.ghosts::<usize>(&partition, &all[world.rank()])?;
    let (owned, length) = (partition.range(world.rank()), ghosts.local_len());
    assert_eq!((ghosts.owned(), ghosts.local_index(FIRST - 1)), (owned.clone(), None));
    let globals = Vec::from_iter(owned.clone().chain(ghosts.ghost_indices().iter().copied()));
    assert_eq!(globals.len(), length);
    for (local, &global) in globals.iter().enumerate() {
        assert_eq!(ghosts.local_index(global), Some(local));
    }
    let readers = |global: &usize| {
        let others = (0..world.size()).filter(|&rank| rank != world.rank());
        Vec::from_iter(others.filter(|&rank| all[rank].contains(global)))
    };
    let readers = Vec::from_iter(globals[..owned.len()].iter().map(readers));

    for round in 0..4 {
        let mut x = Vec::from_iter(owned.clone().map(|global| global + round));
        x.resize(length, 0);
        let flight = ghosts.start(&x)?;
        flight.finish(&mut x)?;
        for &global in &all[world.rank()] {
            assert_eq!(x[ghosts.local_index(global).unwrap()], global + round);
        }

        // Each reader appends a digit, so the result shows the order.
        let mut digits = vec![world.rank() + 1; length];
        ghosts.accumulate(&mut digits, |left: usize, right: usize| 10 * left + right)?;
        for (found, readers) in digits.iter().zip(&readers) {
            assert_eq!(
                *found,
                readers.iter().fold(world.rank() + 1, |all, rank| 10 * all + rank + 1)
            );
        }
        assert!(digits[owned.len()..].iter().all(|&ghost| ghost == world.rank() + 1));
        if round == 1 {
            drop(ghosts.start_accumulate(&digits)?);
        }
    }
    Ok(())
}

#[test]
fn ghosts_mirror_their_owners_and_accumulate_in_rank_order() {
    on_each_fabric(1, exchange_and_accumulate);
    on_each_fabric(4, exchange_and_accumulate);
    on(Options::new().nodes([0, 1, 0, 1, 2, 0]), 6, exchange_and_accumulate);
}

#[test]
fn a_plan_allocates_nothing() {
    on_each_fabric(3, |world| {
        let mut ghosts = world.ghosts::<f64>(&partition(3)?, needed(world.rank()))?;
        let mut x = vec![1.0; ghosts.local_len()];
        let mut turn = || ghosts.exchange(&mut x).and_then(|()| ghosts.accumulate(&mut x, Max));
        // The engine's pools grow whenever a peer gets further ahead than before.
        let turns = Vec::from_iter((0..30).map(|_| allocations::during(&mut turn)));
        assert_eq!(turns.iter().map(|(_, seen)| seen.count).min(), Some(0));
        turns.into_iter().try_for_each(|(outcome, _)| outcome)
    });
}

#[test]
fn a_mistake_on_one_rank_fails_on_all() {
    on_each_fabric(3, |world| {
        let (rank, nine) = (world.rank(), Partition::even(0..9, 3)?);
        let stray = world.ghosts::<u8>(&nine, [0, if rank == 1 { 12 } else { 8 }]);
        assert_fails(
            stray,
            &format!("rank 1 needs index 12, but the partition is of 0..9, at {}", file!()),
        );
        assert_fails(
            world.ghosts::<u8>(&Partition::even(0..9 + rank / 2, 3)?, [0]),
            "different partitions",
        );
        assert_fails(world.ghosts::<u8>(&Partition::even(0..9, 2)?, [0]), "2 blocks for 3 ranks");
        let mut ghosts = world.ghosts::<u8>(&nine, [(3 * rank + 3) % 9])?;
        assert_fails(ghosts.exchange(&mut [0; 3]), "4 cells");
        assert_fails(ghosts.accumulate(&mut [0; 5], Sum), "this one has 5");
        Ok(())
    });
}

#[test]
fn ranks_that_go_opposite_ways_find_out() {
    let job = |fabrics| {
        Options::new().fabrics(fabrics).local(2, |world| {
            let mut ghosts = world.ghosts::<u8>(&Partition::even(0..2, 2)?, [0, 1])?;
            if world.rank() == 0 {
                ghosts.exchange(&mut [0; 2])
            } else {
                ghosts.accumulate(&mut [0; 2], Sum)
            }
        })
    };
    assert_fails(job(Fabrics::Shm), "one is exchanging ghosts and the other accumulating them");
    assert!(matches!(job(Fabrics::Tcp), Err(Error::Deadlock(_))));
}
