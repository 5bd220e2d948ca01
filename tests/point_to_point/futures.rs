//! Requests as futures.

use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use crate::harness::*;

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    Arc::new(OnWake(on_wake)).into()
}

/// The least that an executor can be. Gives the number of polls too.
pub fn block_on<T>(future: impl Future<Output = T>) -> (T, usize) {
    let (wake, woken) = mpsc::channel();
    let (waker, mut future) = (waker(move || wake.send(()).unwrap_or(())), pin!(future));
    let mut polls = 1;
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (value, polls);
        }
        woken.recv().unwrap();
        polls += 1;
    }
}

fn on_tokio<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

fn leave_pending(future: &mut (impl Future + Unpin), waker: &Waker) {
    assert!(Pin::new(future).poll(&mut Context::from_waker(waker)).is_pending());
}

#[test]
fn a_request_is_polled_twice_at_most_however_long_it_takes() {
    everywhere(2, |world| {
        for bytes in [0, 60_000, LONG] {
            let polls = if world.rank() == 0 {
                std::thread::sleep(Duration::from_millis(20));
                let (sent, polls) = block_on(world.issend(1, 0, pattern(0, bytes))?);
                sent.map(|_| polls)?
            } else {
                let (received, polls) = block_on(world.irecv(0, 0, vec![0; bytes])?);
                assert_pattern(&received?.0, 0, bytes);
                polls
            };
            assert!(polls <= 2, "{polls} polls");
        }
        Ok(())
    });
}

#[test]
fn tasks_on_one_tokio_thread_wait_side_by_side() {
    everywhere(3, |world| {
        let converse = |world: rmpi::Comm, tag: usize| async move {
            let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
            for bytes in [tag, 40_000 * tag, 8] {
                let receive = world.irecv(previous, tag as u32, vec![0; bytes])?;
                world.issend(next, tag as u32, pattern(tag, bytes))?.await?;
                assert_pattern(&receive.await?.0, tag, bytes);
            }
            Ok(())
        };
        on_tokio(async {
            let tasks: tokio::task::JoinSet<rmpi::Result<()>> =
                (0..20).map(|tag| converse(world.clone(), tag)).collect();
            tasks.join_all().await.into_iter().collect()
        })
    });
}

#[test]
fn a_request_that_loses_a_select_loses_no_message() {
    everywhere(2, |world| {
        if world.rank() == 0 {
            await_signal(&world, 1)?;
            return world.send(1, 0, &pattern(0, LONG));
        }
        let mut request = world.irecv(0, 0, vec![0; LONG])?;
        on_tokio(async {
            for ticks in 0.. {
                tokio::select! {
                    received = &mut request => {
                        assert!(ticks > 5);
                        assert_pattern(&received?.0, 0, LONG);
                        break;
                    }
                    () = tokio::time::sleep(Duration::from_millis(1)) => if ticks == 5 {
                        signal(&world, 0)?;
                    }
                }
            }
            Ok(())
        })
    });
}

#[test]
fn only_the_latest_waker_is_woken_and_it_may_call_rmpi() {
    everywhere(2, |world| {
        if world.rank() == 0 {
            await_signal(&world, 1)?;
            return world.send(1, 0, &5);
        }
        let mut request = world.irecv(0, 0, vec![0])?;
        for name in [1_u8, 2] {
            let world = world.clone();
            leave_pending(&mut request, &waker(move || world.send(1, 1, &name).unwrap()));
        }
        signal(&world, 0)?;
        assert_eq!(world.recv::<u8>(1, 1)?.0, [2]);
        assert_eq!(request.wait()?.0, [5]);
        Ok(())
    });
}

#[test]
fn a_waker_that_panics_harms_no_other_call_or_future() {
    everywhere(2, |world| {
        if world.rank() == 0 {
            for _ in 0..2 {
                await_signal(&world, 1)?;
                (0..2).try_for_each(|tag| world.send(1, tag, &tag))?;
            }
            return Ok(());
        }
        // The helper runs the waker in the first round, and a blocking call in the second.
        for is_blocking in [false, true] {
            let [mut doomed, mut other] =
                [0, 1].map(|tag| world.irecv(0, tag, vec![9_u32]).unwrap());
            leave_pending(&mut doomed, &waker(|| panic!("a faulty waker")));
            let (wake, woken) = mpsc::channel();
            leave_pending(&mut other, &waker(move || wake.send(()).unwrap()));
            signal(&world, 0)?;
            if !is_blocking {
                woken.recv_timeout(Duration::from_secs(20)).unwrap();
            }
            assert_eq!([other.wait()?.0, doomed.wait()?.0], [[1], [0]]);
        }
        Ok(())
    });
}
