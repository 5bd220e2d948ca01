//! Collectives on borrowed memory, and plans: what happens on each way out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier as Gate};
use std::time::Duration;

use rmpi::call::{Allreduce, Barrier, Broadcast};
use rmpi::op::Sum;
use rmpi::{Error, Wait};

use crate::{job, on_every_layout, try_job};

#[test]
fn a_request_hands_its_bucket_back_while_others_are_under_way() {
    on_every_layout(|world| {
        let mut all = vec![1; 40 * 3000];
        world.scope(|scope| {
            let start = |bucket| scope.start(Allreduce::in_place(bucket, Sum));
            let mut requests = all.chunks_mut(3000).map(start).collect::<rmpi::Result<Vec<_>>>()?;
            std::mem::forget(requests.pop());
            for request in requests.into_iter().step_by(2) {
                request.wait()?.output.iter_mut().for_each(|sum| *sum += 100);
            }
            Ok(())
        })?;
        let expected =
            |at: usize| world.size() + if (at / 3000).is_multiple_of(2) { 100 } else { 0 };
        assert!(all.iter().enumerate().all(|(at, &sum)| sum == expected(at)));
        Ok(())
    });
}

/// Rank 0's scope ends first, and only then does rank 1 take part.
#[test]
fn a_scope_that_fails_waits_for_nobody_and_its_buffers_are_touched_no_more() {
    for (nodes, count, panics) in
        [([0, 0], 1, false), ([0, 0], 1 << 20, true), ([0, 1], 1 << 20, false)]
    {
        let (gate, checks) = (Gate::new(2), Arc::new(AtomicUsize::new(0)));
        let checked = checks.clone();
        let outcome = try_job(&nodes, move |world| {
            // The fourth call leases shared memory.
            (0..5).try_for_each(|_| world.scope(|scope| scope.start(Barrier::new()).map(drop)))?;
            let mut values = vec![1_u32; 2 * count];
            let (first, second) = values.split_at_mut(count);
            let leave = || {
                world.scope(|scope| {
                    scope.start(Broadcast::new(1, first))?;
                    scope.start(Allreduce::in_place(second, Sum))?;
                    if world.rank() == 1 {
                        std::thread::sleep(Duration::from_millis(50));
                        world.send(0, 0, &0)?;
                        gate.wait();
                    }
                    if panics {
                        std::panic::resume_unwind(Box::new(()))
                    } else {
                        Err::<(), _>("no".into())
                    }
                })
            };
            if world.rank() == 1 {
                gate.wait();
                assert_eq!(catch_unwind(AssertUnwindSafe(leave)).is_err(), panics);
                return Ok(());
            }
            assert_eq!(catch_unwind(AssertUnwindSafe(leave)).is_err(), panics);
            values.fill(7);
            gate.wait();
            world.recv::<i32>(1, 0)?;
            gate.wait();
            checked.fetch_add(usize::from(values.iter().all(|&value| value == 7)), SeqCst);
            Err::<(), _>("on purpose".into())
        });
        assert!(matches!(outcome, Err(Error::RankFailed { .. })), "{outcome:?}");
        assert_eq!(checks.load(SeqCst), 1);
    }
}

#[test]
fn a_scope_that_fails_waits_for_an_operator_that_is_running() {
    let inside = Arc::new(AtomicUsize::new(0));
    let outcome = try_job(&[0, 0], move |world| {
        let (mut value, entered) = (1, AtomicUsize::new(0));
        let slow = |left: i32, right: i32| {
            entered.fetch_add(1, SeqCst);
            std::thread::sleep(Duration::from_millis(100));
            entered.fetch_add(1, SeqCst);
            left + right
        };
        if world.rank() == 1 {
            while inside.load(SeqCst) == 0 {
                std::thread::yield_now();
            }
            return world.scope(|scope| {
                scope.start(Allreduce::in_place(&mut value, |a: i32, b: i32| a + b)).map(drop)
            });
        }
        let failure = world.scope(|scope| {
            scope.start(Allreduce::in_place(&mut value, slow))?;
            inside.store(1, SeqCst);
            // The helper thread runs it.
            while entered.load(SeqCst) == 0 {
                std::thread::yield_now();
            }
            Err::<(), _>("no".into())
        });
        assert!(failure.is_err());
        Err(format!("{} steps", entered.load(SeqCst)).into())
    });
    assert_eq!(outcome.unwrap_err().to_string(), "rank 0 failed: 2 steps");
}

#[test]
fn a_call_whose_request_is_dropped_lives_to_the_end_of_its_scope() {
    on_every_layout(|world| {
        let counted = Arc::new(());
        let (held, mut total) = (counted.clone(), vec![0; 50_000]);
        let add = move |left: usize, right: usize| left + right + Arc::strong_count(&held) - 2;
        world.scope(|scope| {
            scope.start(Allreduce::new(vec![1; 50_000], &mut total, add)).map(drop)
        })?;
        assert!(total.iter().all(|&sum| sum == world.size()));
        assert_eq!(Arc::strong_count(&counted), 1);
        Ok(())
    });
}

#[test]
fn a_request_that_outlives_its_scope_says_so_and_keeps_its_buffer() {
    job(&[0, 1], |world| {
        let mut request = world.scope(|scope| scope.start(Allreduce::in_place(vec![1], Sum)))?;
        let failed = request.wait_or_reclaim().unwrap_err();
        assert!(failed.to_string().contains("outlived its scope"), "{failed}");
        assert_eq!(failed.buffer.unwrap().output, [2]);
        Ok(())
    });
}

#[test]
fn plans_run_again_and_again_however_they_are_started() {
    on_every_layout(|world| {
        let mut sum = world.plan(Allreduce::new(0, vec![0], Sum))?;
        for turn in 0..12 {
            sum.input = turn;
            match (turn + world.rank()) % 4 {
                0 => sum.run()?,
                1 => world.scope(|scope| scope.start(&mut sum).map(drop))?,
                2 => {
                    sum.start()?;
                    assert!(sum.start().is_err() && sum.run().is_err());
                    Wait::on(&sum).all()?;
                    assert!(sum.test()?);
                }
                _ => sum.start().and_then(|()| sum.wait())?,
            }
            assert_eq!(sum.output, [turn * world.size()]);
        }
        sum.output.push(0);
        assert!(sum.start().is_err() && sum.output.len() == 2);
        assert!(
            world
                .self_comm()
                .call(&mut sum)
                .unwrap_err()
                .to_string()
                .contains("another communicator")
        );
        Ok(())
    });
}

#[test]
fn a_plan_that_is_dropped_under_way_still_does_its_part() {
    on_every_layout(|world| {
        let mut sum = world.plan(Allreduce::in_place(vec![1; 100_000], Sum))?;
        sum.start()?;
        if world.rank() > 0 {
            sum.wait()?;
            assert!(sum.output.iter().all(|&total| total == world.size()));
        }
        Ok(())
    });
}

#[test]
fn what_a_calls_destructor_posts_as_its_scope_ends_is_revoked_too() {
    struct Late<'scope, 'env>(&'scope rmpi::Scope<'scope, 'env>, Option<&'scope mut [u8]>);
    impl Drop for Late<'_, '_> {
        fn drop(&mut self) {
            self.0.irecv(1, 7, self.1.take().unwrap()).unwrap();
        }
    }
    job(&[0, 0], |world| {
        let (mut value, mut room) = (1, [0]);
        if world.rank() == 1 {
            world.recv::<u8>(0, 0)?;
            world
                .scope(|scope| scope.start(Allreduce::in_place(&mut value, i32::max)).map(drop))?;
            return world.recv::<u8>(0, 0).and_then(|_| world.send(0, 7, &9_u8));
        }
        world.scope(|scope| {
            let late = Late(scope, Some(&mut room));
            let keep =
                move |left: i32, _: i32| left + i32::from(std::hint::black_box(&late).1.is_none());
            drop(scope.start(Allreduce::in_place(&mut value, keep))?);
            world.send(1, 0, &0_u8)
        })?;
        world.send(1, 0, &0_u8)?;
        assert_eq!((world.recv::<u8>(1, 7)?.0, room), (vec![9], [0]));
        Ok(())
    });
}
