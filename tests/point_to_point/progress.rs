//! Transfers finish while one of their ranks makes no call.

use std::time::Duration;

use crate::harness::*;

const SIZES: [usize; 4] = [0, 60_000, 400_000, LONG];

#[test]
fn a_sender_that_computes_does_not_hold_up_its_receiver() {
    everywhere_staged(2, |world, stage| {
        for (round, bytes) in SIZES.into_iter().enumerate() {
            // Enough to fill a ring or a socket, and for short ones to be held back in a burst.
            let count = if bytes == LONG { 1 } else { 30 };
            if world.rank() == 0 {
                let post = |seed| world.isend(1, 0, pattern(seed, bytes)).unwrap();
                let sends: Vec<_> = (0..count).map(post).collect();
                stage.wait_for(round + 1);
                rmpi::wait_all(sends)?;
            } else {
                for seed in 0..count {
                    assert_pattern(&world.recv(0, 0)?.0, seed, bytes);
                }
                stage.advance();
            }
        }
        Ok(())
    });
}

#[test]
fn a_receiver_that_computes_does_not_hold_up_its_sender() {
    everywhere_staged(2, |world, stage| {
        for (round, bytes) in SIZES.into_iter().enumerate() {
            if world.rank() == 0 {
                // Long enough for the receiver's helper to fall asleep.
                std::thread::sleep(Duration::from_millis(20));
                world.ssend(1, 0, &pattern(0, bytes))?;
                stage.advance();
            } else {
                let receive = world.irecv(0, 0, vec![0; bytes])?;
                stage.wait_for(round + 1);
                assert_pattern(&receive.wait()?.0, 0, bytes);
            }
        }
        Ok(())
    });
}

#[test]
fn a_call_that_has_returned_needs_no_later_one() {
    const ROUNDS: usize = 200;
    everywhere_staged(2, |world, stage| {
        let mut random = Random(1);
        for round in 0..ROUNDS {
            let bytes = [0, 8, 5000, 70_000, 600_000][random.below(5)];
            let is_discarded = random.below(4) == 0;
            if world.rank() == round % 2 {
                world.ssend(1 - world.rank(), 0, &pattern(round, bytes))?;
            } else if is_discarded {
                drop(world.mprobe(round % 2, 0)?);
            } else {
                assert_pattern(&world.recv(round % 2, 0)?.0, round, bytes);
            }
            stage.advance();
            stage.wait_for(2 * (round + 1));
        }
        Ok(())
    });
}

#[test]
fn a_message_wakes_its_receiver_at_any_point_on_the_way_to_sleep() {
    everywhere(2, |world| {
        let (other, mut random) = (1 - world.rank(), Random(world.rank() as u64));
        for round in 0..100_usize {
            if round % 2 == world.rank() {
                std::thread::sleep(Duration::from_micros(random.below(3000) as u64));
                world.send(other, 0, &round)?;
            } else {
                assert_eq!(world.recv::<usize>(other, 0)?.0, [round]);
            }
        }
        Ok(())
    });
}
