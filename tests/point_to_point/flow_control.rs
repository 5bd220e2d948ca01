//! Running out of credit, ring slots, bounce buffers and exposed regions.

use rmpi::{Any, Result};

use crate::harness::*;

#[test]
fn sends_beyond_the_credit_wait_for_their_match_and_the_credit_comes_back() {
    const MESSAGES: usize = 1200;
    const BYTES: usize = 16_000;
    everywhere(2, |world| {
        for _ in 0..2 {
            if world.rank() == 1 {
                await_signal(&world, 0)?;
                signal(&world, 0)?;
                await_signal(&world, 0)?;
                for index in 0..MESSAGES {
                    assert_pattern(&world.recv(0, 0)?.0, index, BYTES);
                }
                signal(&world, 0)?;
                continue;
            }
            let post = |index| world.isend(1, 0, pattern(index, BYTES));
            let mut sends = (0..MESSAGES).map(post).collect::<Result<Vec<_>>>()?;
            signal(&world, 1)?;
            await_signal(&world, 1)?;
            // The receiver has seen them all, and matched none.
            sends.retain_mut(|send| send.test().unwrap().is_none());
            let accepted_bytes = (MESSAGES - sends.len()) * BYTES;
            assert!((1 << 20..=8 << 20).contains(&accepted_bytes), "{accepted_bytes}");
            signal(&world, 1)?;
            rmpi::wait_all(sends)?;
            await_signal(&world, 1)?;
        }
        Ok(())
    });
}

#[test]
fn two_ranks_flood_each_other_before_either_receives() {
    everywhere(2, |world| {
        let other = 1 - world.rank();
        // A tenth more than the credit pays for.
        (0..4000_u32).try_for_each(|index| world.bsend(other, 0, &[index; 250]))?;
        for index in 0..4000_u32 {
            assert_eq!(world.recv::<u32>(Any, Any)?.0, [index; 250]);
        }
        Ok(())
    });
}

#[test]
fn idle_receivers_that_hold_all_bulk_memory_do_not_stop_a_busy_one() {
    const IDLE: usize = 6;
    const BYTES: usize = 50_000;
    let stage = Stage::default();
    Layout::Shm.run(IDLE + 2, |world| {
        match world.rank() {
            0 => {
                for (to, seed) in (2..IDLE + 2).flat_map(|to| (0..20).map(move |seed| (to, seed))) {
                    world.bsend(to, 0, &pattern(seed, BYTES))?;
                }
                return (0..20).try_for_each(|seed| world.send(1, 0, &pattern(seed, BYTES)));
            }
            1 => {}
            _ => stage.wait_for(1),
        }
        for seed in 0..20 {
            assert_pattern(&world.recv(0, 0)?.0, seed, BYTES);
        }
        stage.advance();
        Ok(())
    });
}

#[test]
fn more_long_messages_are_under_way_than_there_are_loans() {
    const MESSAGES: usize = 300;
    const BYTES: usize = 140_000;
    Layout::Shm.run(3, |world| {
        if world.rank() > 0 {
            let post = |index| world.isend(0, index as u32, pattern(index, BYTES));
            let sends = (0..MESSAGES).map(post).collect::<Result<Vec<_>>>()?;
            signal(&world, 0)?;
            return rmpi::wait_all(sends).map(drop);
        }
        await_signal(&world, 1)?;
        await_signal(&world, 2)?;
        let post = |_| world.irecv(Any, Any, vec![0; BYTES]).unwrap();
        for (message, status) in rmpi::wait_all((0..2 * MESSAGES).map(post))? {
            assert_pattern(&message, status.tag as usize, BYTES);
        }
        Ok(())
    });
}
