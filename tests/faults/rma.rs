//! Fuzzes the service of windows, through the fabric that damages frames.

use std::sync::{Arc, Barrier, Mutex};

use rmpi::op::{Replace, Sum};
use rmpi::{Comm, Epoch, Request, Result};

use crate::allocator::assert_no_huge_allocation;
use crate::frames::Wire;
use crate::random::Random;

const LEN: usize = 1 << 14;
const ACCESSES: usize = 8;
const TURNS: usize = 40;

/// An access that waits for nothing, whatever is lost.
fn access(epoch: &Epoch<'_, u32>, to: usize, plan: &mut Random) -> Result<Request<Vec<u32>>> {
    let values = vec![1; 1 + plan.scaled(12)];
    let index = plan.below(LEN - values.len());
    match plan.below(4) {
        0 => epoch.iput(to, index, values),
        1 => epoch.iget(to, index, values),
        2 => epoch.iget_accumulate(to, index, &values, Sum),
        _ => epoch.accumulate(to, index, &values, Replace).and(epoch.iget(to, index, values)),
    }
}

/// Returns how many of this rank's requests succeeded. `harm` starts the damage.
fn converse(world: &Comm, mut plan: Random, turn: &Barrier, harm: impl Fn()) -> Result<usize> {
    // Nothing is dropped, since that would wait for answers that may never come.
    let [private, allocated, dynamic] =
        [world.window(LEN)?, world.window(LEN)?, world.dynamic_window()?]
            .map(|window| &*Box::leak(Box::new(window)));
    dynamic.attach(vec![0; LEN])?;
    let (to, reference) = (1 - world.rank(), private.own_part()?);
    let epochs = Box::leak(Box::new([allocated.lock(to)?, dynamic.lock_shared(to)?]));
    turn.wait();
    harm();

    let expect_no_panic =
        |error: rmpi::Error| assert!(!error.to_string().contains("panic"), "{error}");
    let (mut requests, mut successes) = (Vec::new(), 0);
    for number in 0..TURNS {
        if number < ACCESSES {
            requests.extend(access(&epochs[number % 2], to, &mut plan).map_err(expect_no_panic));
        }
        requests.retain_mut(|request| match request.test().map_err(expect_no_panic) {
            Ok(None) => true,
            outcome => {
                successes += usize::from(outcome.is_ok());
                false
            }
        });
        _ = world.iprobe(to, 0).map_err(expect_no_panic);
        turn.wait();
    }
    assert!(reference.iter().all(|&value| value == 0), "an RMA operation wrote behind a reference");
    Ok(successes)
}

/// Returns how many requests succeeded.
fn fuzz(seed: u64, rarity: usize) -> usize {
    let wire = Arc::new(Mutex::new(Wire::new(seed, 0)));
    let (turn, successes) = (Barrier::new(2), Mutex::new(0));
    let outcome = Wire::options(&wire, true).local(2, |world| -> Result<()> {
        let plan = Random(2 * seed + world.rank() as u64);
        let own = converse(&world, plan, &turn, || wire.lock().unwrap().rarity = rarity)?;
        *successes.lock().unwrap() += own;
        turn.wait();
        Err("enough".into())
    });
    assert!(outcome.unwrap_err().to_string().ends_with("failed: enough"), "seed {seed}");
    assert_no_huge_allocation(&format!("seed {seed}"));
    successes.into_inner().unwrap()
}

#[test]
fn the_accesses_succeed_without_damage() {
    (0..10).for_each(|seed| assert_eq!(fuzz(seed, 0), 2 * ACCESSES, "seed {seed}"));
}

#[test]
fn damage_causes_no_panic_and_reaches_no_locked_part() {
    let harmed = crate::seeds(200).filter(|&seed| fuzz(seed, 1 + seed as usize % 8) < 2 * ACCESSES);
    assert!(harmed.count() > 0);
}
