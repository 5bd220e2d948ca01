//! Borrowed buffers, and taking them back in the middle of a transfer.

use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use rmpi::{Any, Cancelled, Comm, Error, Result, Scope};

use crate::harness::*;

#[test]
fn a_scope_waits_for_requests_that_were_dropped_or_forgotten() {
    everywhere(3, |world| {
        let [me, next, previous] = [0, 1, 2].map(|step| (world.rank() + step) % 3);
        for bytes in [0, 24, 70_000, RENDEZVOUS] {
            let (out, mut from_next, mut from_previous) =
                (pattern(me, bytes), vec![0; bytes], vec![0; bytes]);
            world.scope(|scope| {
                scope.irecv(next, 0, &mut from_next)?;
                std::mem::forget(scope.irecv(previous, 0, &mut from_previous)?);
                scope.isend(next, 0, &out)?;
                std::mem::forget(scope.issend(previous, 0, &out)?);
                Ok(())
            })?;
            assert_pattern(&from_next, next, bytes);
            assert_pattern(&from_previous, previous, bytes);
        }
        Ok(())
    });
}

#[test]
fn a_scoped_receive_from_nobody_or_a_bad_address_leaves_its_buffer_alone() {
    everywhere(2, |world| {
        let [mut first, mut second, mut third] = [[7_u8; 3]; 3];
        world.scope(|scope| {
            let (_, status) = scope.irecv(None, 0, &mut first)?.wait()?;
            assert_eq!(status.source, None);
            let bad_rank = scope.irecv(2, 0, &mut second).map(drop);
            assert!(matches!(bad_rank, Err(Error::Rank { rank: 2, size: 2, .. })), "{bad_rank:?}");
            let bad_tag = scope.irecv(0, u32::MAX, &mut third).map(drop);
            assert!(matches!(bad_tag, Err(Error::Argument(_))), "{bad_tag:?}");
            Ok(())
        })?;
        assert_eq!([first, second, third], [[7; 3]; 3]);
        Ok(())
    });
}

#[test]
fn a_scoped_request_hands_its_borrow_back_for_another_operation() {
    everywhere(2, |world| {
        let (other, mut values) = (1 - world.rank(), [0_usize; 2]);
        world.scope(|scope| {
            let Cancelled::Withdrawn(Some(values)) = scope.irecv(Any, 9, &mut values)?.cancel()?
            else {
                panic!("nothing has that tag");
            };
            let request = scope.irecv(other, 0, values)?;
            world.scope(|inner| inner.isend(other, 0, &[5_usize, 6]).map(drop))?;
            let (values, _) = request.wait()?;
            values[1] = world.rank();
            scope.isend(other, 1, &*values).map(drop)
        })?;
        assert_eq!(world.recv::<usize>(other, 1)?.0, [5, other]);
        Ok(())
    });
}

#[test]
fn threads_post_into_one_scope() {
    everywhere(2, |world| {
        let (other, out) = (1 - world.rank(), pattern(world.rank(), 4 * 200_000));
        let mut into = vec![0; out.len()];
        let parts = (0..).zip(out.chunks(200_000).zip(into.chunks_mut(200_000)));
        world.scope(|scope| {
            std::thread::scope(|threads| {
                for (tag, (out, into)) in parts {
                    threads.spawn(move || {
                        scope.irecv(other, tag, into).unwrap();
                        scope.isend(other, tag, out).unwrap();
                    });
                }
            });
            Ok(())
        })?;
        assert_pattern(&into, other, out.len());
        Ok(())
    });
}

/// Leaves a scope after `body`, by an error in even rounds and by a panic in odd ones.
fn leave_scope<'env>(
    world: &'env Comm,
    round: usize,
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<()>,
) {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        world.scope(|scope| -> Result<()> {
            body(scope)?;
            if round.is_multiple_of(2) { Err("left".into()) } else { resume_unwind(Box::new(())) }
        })
    }));
    match outcome {
        Ok(result) => assert_eq!(result.unwrap_err().to_string(), "left"),
        Err(panic) => assert!(panic.is::<()>()),
    }
}

/// Lets a transfer get further in each round.
fn dawdle(round: usize) {
    std::thread::sleep(std::time::Duration::from_micros(50 * (round * round) as u64));
}

#[test]
fn leaving_a_scope_waits_for_no_peer() {
    everywhere_staged(2, |world, stage| {
        if world.rank() == 1 {
            stage.wait_for(1);
            for round in 0..2 {
                assert_pattern(&world.recv(0, 0)?.0, round, RENDEZVOUS);
            }
            return world.send(0, 1, &8_u8);
        }
        let mut unmatched = [0_u8];
        for round in 0..2 {
            let mut out = pattern(round, RENDEZVOUS);
            leave_scope(&world, round, |scope| {
                scope.irecv(1, 1, &mut unmatched)?;
                scope.isend(1, 0, &out).map(drop)
            });
            black_box(&mut out).fill(0);
        }
        stage.advance();
        assert_eq!((world.recv::<u8>(1, 1)?.0, unmatched), (vec![8], [0]));
        Ok(())
    });
}

#[test]
fn a_send_that_is_left_midway_arrives_whole_though_its_buffer_is_overwritten() {
    let message = pattern(0, LONG);
    everywhere(2, |world| {
        let mut buffer = vec![0; LONG];
        for round in 0..10 {
            if world.rank() == 0 {
                buffer.copy_from_slice(&message);
                await_signal(&world, 1)?;
                leave_scope(&world, round, |scope| {
                    scope.isend(1, 0, &buffer).map(|_| dawdle(round))
                });
                black_box(&mut buffer).fill(0);
            } else {
                buffer.fill(0);
                signal(&world, 0)?;
                world.recv_into(0, 0, &mut buffer)?;
                assert!(buffer == message, "round {round}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_receive_that_is_left_midway_frees_its_sender_and_is_written_no_more() {
    [COPIED, LONG].into_iter().for_each(leave_receives_midway);
}

fn leave_receives_midway(bytes: usize) {
    let (message, blank) = (pattern(0, bytes), vec![0xaa_u8; bytes]);
    everywhere(2, |world| {
        let mut buffer = vec![0_u8; bytes];
        for round in 0..10 {
            if world.rank() == 0 {
                world.send(1, 0, &message)?;
                world.send(1, 0, &round)?;
                continue;
            }
            world.probe(0, 0)?;
            leave_scope(&world, round, |scope| {
                scope.irecv(0, 0, &mut buffer).map(|_| dawdle(round))
            });
            buffer.fill(0xaa);
            assert_eq!(world.recv::<usize>(0, 0)?.0, [round]);
            assert!(*black_box(&buffer) == blank, "round {round}");
        }
        Ok(())
    });
}

#[test]
fn bools_are_valid_after_a_receive_that_both_sides_left_midway() {
    let message = vec![7_u8; 4 << 20];
    everywhere(2, |world| {
        for round in 0..6 {
            if world.rank() == 0 {
                leave_scope(&world, round, |scope| {
                    scope.isend(1, 0, &message).map(|_| dawdle(round))
                });
                await_signal(&world, 1)?;
                continue;
            }
            let mut flags = vec![true; message.len()];
            world.probe(0, 0)?;
            leave_scope(&world, round, |scope| {
                scope.irecv(0, 0, &mut flags).map(|_| dawdle(round))
            });
            let bytes = black_box(bytemuck::cast_slice::<bool, u8>(&flags));
            assert!(bytes.iter().all(|&byte| byte <= 1));
            signal(&world, 0)?;
        }
        Ok(())
    });
}
