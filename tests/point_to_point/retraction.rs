//! Taking a send back, which only the C interface can ask for.

use rmpi::abi_support::{self, Memory, SendMode};
use rmpi::{Comm, Result};

use crate::harness::everywhere;

/// Starts a synchronous send, runs `meanwhile`, and returns whether the send could be retracted.
fn retracts(world: &Comm, to: usize, meanwhile: impl FnOnce() -> Result<()>) -> Result<bool> {
    let send = abi_support::endpoint(world).start_send(
        Some(to),
        0,
        &Memory::EMPTY,
        SendMode::Synchronous,
    )?;
    let (send, driver) = (send.expect("it waits for its match"), abi_support::driver(world));
    meanwhile()?;
    let mut engine = driver.lock();
    engine.retract(send);
    engine.wait(|tickets| tickets.is_done(send))?;
    Ok(engine.collect(send).is_none())
}

#[test]
fn a_send_is_retracted_only_before_its_match() {
    everywhere(3, |world| {
        for distance in [0, 1] {
            let (to, from) = ((world.rank() + distance) % 3, (world.rank() + 3 - distance) % 3);
            assert!(retracts(&world, to, || Ok(()))?);
            world.barrier()?;
            assert!(world.iprobe(from, 0)?.is_none());
            world.barrier()?;
            assert!(!retracts(&world, to, || world.recv::<u8>(from, 0).and(world.barrier()))?);
        }
        Ok(())
    });
}
