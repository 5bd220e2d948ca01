//! What each access moves, and that the atomic ones are.

use rmpi::op::{BitwiseXor, Max, Min, NoOp, Product, Replace, Sum};
use rmpi::{Any, Error};

use crate::harness::{Layout, Stage, everywhere, everywhere_staged};
use crate::{LENGTHS, next, pattern, previous};

#[test]
fn puts_and_gets_move_exactly_their_elements() {
    for ranks in [1, 3] {
        everywhere(ranks, |world| {
            for len in LENGTHS {
                let mut window = world.window::<u64>(len + 2)?;
                let sent = pattern(world.rank(), len);
                window.fence(|epoch| epoch.put(next(&world), 1, &sent))?;
                let expected = [&[0], &pattern(previous(&world), len)[..], &[0]].concat();
                assert!(*window.own_part()? == expected, "{len} elements");

                let mut back = vec![0; len];
                window.lock_shared(next(&world))?.get(next(&world), 1, &mut back)?;
                assert!(back == sent, "{len} elements");
            }
            Ok(())
        });
    }
}

#[test]
fn the_vector_of_a_rank_that_computes_is_accessed_in_order() {
    for len in &LENGTHS[1..] {
        everywhere_staged(2, |world, stage| {
            let window = world.window_from(vec![0_u64; len + 2])?;
            let mut expected = [&[0], &pattern(0, *len)[..], &[0]].concat();
            if world.rank() == 0 {
                let (epoch, mut found) = (window.lock(1)?, vec![9; len + 2]);
                epoch.put(1, 1, &expected[1..=*len])?;
                let too_long = epoch.put(1, 1, &found);
                assert!(matches!(too_long, Err(Error::OutOfBounds { .. })));
                epoch.accumulate(1, 0, &[7], Sum)?;
                epoch.get(1, 0, &mut found)?;
                assert!(found[0] == 7 && found[1..] == expected[1..], "{len} elements");
                epoch.end()?;
                stage.advance();
            }
            stage.wait_for(1);
            expected[0] = 7;
            assert!(window.into_vec()? == expected || world.rank() == 0, "{len} elements");
            Ok(())
        });
    }
}

#[test]
#[allow(unsafe_code)]
fn a_long_access_within_a_node_needs_nothing_of_its_target() {
    let nothing = std::ptr::null();
    // SAFETY: it copies nothing.
    if unsafe { libc::process_vm_readv(libc::getpid(), nothing, 0, nothing, 0, 0) } != 0 {
        return eprintln!("skipped: the kernel makes no single copies here");
    }
    let (stage, sent) = (Stage::default(), pattern(0, 300_000));
    Layout::Shm.run(2, |world| {
        let window = world.window_from(vec![0_u64; sent.len()])?;
        if world.rank() == 0 {
            let (epoch, mut back) = (window.lock(1)?, vec![0; sent.len()]);
            stage.advance();
            stage.wait_for(2);
            epoch.put(1, 0, &sent).and(epoch.flush()).and(epoch.get(1, 0, &mut back))?;
            assert!(back == sent);
            stage.advance();
        } else {
            stage.wait_for(1);
            let driver = rmpi::abi_support::driver(&world);
            let _stopped = driver.lock();
            stage.advance();
            stage.wait_for(3);
        }
        assert!(window.into_vec()? == sent || world.rank() == 0);
        Ok(())
    });
}

#[test]
fn requests_hand_their_vectors_back() {
    everywhere(3, |world| {
        for len in LENGTHS {
            let (window, to) = (world.window::<u64>(len)?, next(&world));
            let epoch = window.lock(to)?;
            let sent = epoch.iput(to, 0, pattern(to, len))?.wait()?;
            epoch.flush()?;
            let old = epoch.iget_accumulate(to, 0, &vec![1; len], Sum)?;
            assert!(old.wait()? == sent);
            drop(epoch.iget(to, 0, vec![0; len])?);
            let new = epoch.iget(to, 0, vec![0; len])?;
            epoch.end()?;
            assert!(new.wait()?.iter().zip(&sent).all(|(new, old)| *new == old + 1));
        }
        Ok(())
    });
}

#[test]
fn short_and_long_accumulates_of_all_ranks_and_threads_lose_nothing() {
    const LEN: usize = 5000;
    const ROUNDS: u64 = 200;
    everywhere(4, |world| {
        let window = world.window::<u64>(if world.rank() == 1 { LEN } else { 0 })?;
        let epoch = window.lock_shared(Any)?;
        let draw = || -> rmpi::Result<Vec<u64>> {
            let round = |_| {
                epoch.accumulate(1, 0, &[1 << 32; LEN], Sum)?;
                Ok(epoch.fetch_and_op(1, LEN - 1, 1, Sum)? & 0xFFFF_FFFF)
            };
            (0..ROUNDS).map(round).collect()
        };
        let tickets = std::thread::scope(|scope| {
            let other = scope.spawn(draw);
            Ok::<_, Error>([draw()?, other.join().unwrap()?].concat())
        })?;
        epoch.end()?;
        let mut all = world.allgather(&tickets)?;
        all.sort_unstable();
        assert!(all.into_iter().eq(0..8 * ROUNDS));
        if let [rest @ .., last] = &*window.own_part()? {
            assert!(rest.iter().all(|&sum| sum == (8 * ROUNDS) << 32));
            assert_eq!(*last, (8 * ROUNDS) << 32 | (8 * ROUNDS));
        }
        Ok(())
    });
}

#[test]
fn one_ranks_updates_keep_their_order() {
    everywhere(3, |world| {
        let (floats, bytes, to) = (world.window::<f32>(1)?, world.window::<i8>(3)?, next(&world));
        let epoch = floats.lock_shared(to)?;
        epoch.accumulate(to, 0, &[3.0], Replace)?;
        epoch.accumulate(to, 0, &[4.0], Product)?;
        epoch.accumulate(to, 0, &[0.5], Sum)?;
        assert_eq!(epoch.fetch_and_op(to, 0, 20.0, Max)?, 12.5);
        assert_eq!(epoch.fetch_and_op(to, 0, 0.0, NoOp)?, 20.0);

        let epoch = bytes.lock_shared(to)?;
        epoch.accumulate(to, 0, &[-5, 5, -1], Min)?;
        assert_eq!(epoch.get_accumulate(to, 1, &[1, 1], BitwiseXor)?, [0, -1]);
        assert_eq!(epoch.get_accumulate(to, 0, &[0; 3], NoOp)?, [-5, 1, -2]);
        Ok(())
    });
}

#[test]
fn one_swap_of_many_wins_also_on_a_struct() {
    everywhere(4, |world| {
        let window = world.window::<[u64; 5]>(1)?;
        let own = [world.rank() as u64 + 1; 5];
        let old = window.lock_shared(2)?.compare_and_swap(2, 0, [0; 5], own)?;
        assert_eq!(world.allreduce(usize::from(old == [0; 5]), Sum)?, 1);
        let winner = window.lock_shared(2)?.fetch_and_op(2, 0, own, NoOp)?;
        assert_eq!(winner, if old == [0; 5] { own } else { old });
        Ok(())
    });
}

#[test]
fn an_access_out_of_bounds_fails_at_once_and_writes_nothing() {
    everywhere(3, |world| {
        let (window, to) = (world.window::<u32>(4 + world.rank())?, next(&world));
        let (epoch, len) = (window.lock(to)?, window.part_len(to)?);
        let (error, line) = (epoch.put(to, 3, &[7; 4]).unwrap_err(), line!());
        let text =
            format!("elements 3..7 lie outside rank {to}'s part of the window, which has {len}");
        assert_eq!(error.to_string(), format!("{text}, at {}:{line}", file!()));
        for index in [len, usize::MAX / 4 + 1, usize::MAX] {
            let outcomes = [
                epoch.put(to, index, &[7]),
                epoch.get(to, index, &mut [0]),
                epoch.accumulate(to, index, &[7], Sum),
                epoch.fetch_and_op(to, index, 7, Sum).map(drop),
                epoch.compare_and_swap(to, index, 0, 7).map(drop),
                epoch.iput(to, index, vec![7]).map(drop),
            ];
            assert!(
                outcomes.iter().all(|it| matches!(it, Err(Error::OutOfBounds { .. }))),
                "{index}"
            );
        }
        assert!(matches!(epoch.put(previous(&world), 0, &[7]), Err(Error::Epoch(_))));
        assert!(matches!(epoch.put(3, 0, &[7]), Err(Error::Rank { rank: 3, .. })));
        epoch.end()?;
        world.barrier()?;
        assert!(window.own_part()?.iter().all(|&value| value == 0));
        Ok(())
    });
}

#[test]
fn long_accesses_begin_and_end_at_any_byte() {
    everywhere(1, |world| {
        for (start, len) in (0..70).map(|start| (start, 2040 + 3 * start)) {
            let (window, values) = (world.window::<u8>(2400)?, crate::harness::pattern(start, len));
            window.lock(0)?.put(0, start, &values)?;
            let expected = [vec![0; start], values, vec![0; 2400 - start - len]].concat();
            assert!(*window.own_part()? == expected);
            let mut found = vec![0; 2400];
            window.lock(0)?.get(0, start, &mut found[start..][..len])?;
            assert!(found == expected);
        }
        Ok(())
    });
}
