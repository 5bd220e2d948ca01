//! Time limits, tests of several requests, and waits for those of different types.

use std::time::{Duration, Instant};

use rmpi::{Error, Wait};

use crate::harness::*;

const BRIEF: Duration = Duration::from_millis(30);

#[test]
fn a_wait_that_times_out_says_what_for_and_loses_nothing() {
    everywhere(2, |world| {
        if world.rank() == 1 {
            await_signal(&world, 0)?;
            return world.send(0, 4, &[1, 2]);
        }
        let (mut request, line) = (world.irecv(1, 4, vec![0; 2])?, line!());
        let began = Instant::now();
        let error = request.wait_timeout(BRIEF).unwrap_err();
        assert!(matches!(error, Error::Timeout(_)) && began.elapsed() >= BRIEF);
        let what = format!("the receive from rank 1 with tag 4 that began at {}:{line}", file!());
        assert_eq!(error.to_string(), format!("timed out after 30ms, waiting for {what}"));
        assert!(request.wait_timeout(Duration::ZERO).is_err());
        signal(&world, 1)?;
        assert_eq!(request.wait_timeout(Duration::MAX)?.0, [1, 2]);
        Ok(())
    });
}

#[test]
fn ranks_that_wait_with_a_limit_are_not_deadlocked() {
    Layout::all(2)[0].run(2, |world| {
        if world.rank() == 1 {
            return await_signal(&world, 0);
        }
        let mut request = world.irecv(1, 9, vec![0])?;
        assert!(matches!(request.wait_timeout(Duration::from_secs(2)), Err(Error::Timeout(_))));
        signal(&world, 1)
    });
}

#[test]
fn a_limit_holds_while_another_thread_sleeps_on_the_transports() {
    everywhere(1, |world| {
        std::thread::scope(|threads| {
            let sleeper = threads.spawn(|| await_signal(&world, 0));
            let mut request = world.irecv(0, 9, vec![0])?;
            for _ in 0..5 {
                assert!(matches!(request.wait_timeout(BRIEF), Err(Error::Timeout(_))));
            }
            signal(&world, 0).and(sleeper.join().unwrap())
        })
    });
}

#[test]
fn sends_receives_and_collectives_are_waited_for_together() {
    everywhere(2, |world| {
        let other = 1 - world.rank();
        let mut sends = vec![world.issend(other, 1, vec![1.5])?];
        let (mut receive, barrier) =
            (world.irecv(other, 2, vec![0_u8; RENDEZVOUS])?, world.ibarrier()?);
        assert_eq!(
            Wait::on((&sends, None::<&rmpi::Request<()>>, &receive, &barrier)).any()?,
            Some(3)
        );
        let late = Wait::on((&barrier, &sends, &receive)).timeout(BRIEF).all().unwrap_err();
        assert_eq!(late.index, 1);
        assert!(
            late.to_string().contains("the send to rank")
                && late.to_string().ends_with("and 1 more")
        );

        world.barrier()?;
        sends.push(world.isend(other, 2, vec![0.0; 0])?);
        world.recv::<f64>(other, 1)?;
        Wait::on((&sends, &receive)).all()?;
        assert_eq!(rmpi::test_all(&mut sends)?, Some(vec![vec![1.5], vec![]]));
        assert_eq!(receive.test()?.map(|(_, status)| status.count), Some(0));
        assert_eq!(Wait::on((&sends, &receive)).any()?, None);
        barrier.wait()
    });
}

#[test]
fn a_failure_says_whose_it_is_and_hands_the_buffer_back() {
    everywhere(2, |world| {
        if world.rank() == 1 {
            (0..3).try_for_each(|_| world.send(0, 1, &[1, 2, 3]))?;
            return await_signal(&world, 0).and_then(|()| world.send(0, 0, &4));
        }
        let too_short = || world.irecv(1, 1, vec![7, 8]);
        let mut requests = [world.irecv(1, 0, vec![0])?, too_short()?];
        assert_eq!(Wait::on(&requests).all().unwrap_err().index, 1);
        let mut failures = vec![requests[1].wait_or_reclaim().unwrap_err()];

        requests[1] = too_short()?;
        Wait::on(&requests).any()?;
        failures.push(rmpi::test_any(&mut requests).unwrap_err());
        requests[1] = too_short()?;
        Wait::on(&requests).any()?;
        failures.push(rmpi::test_all(&mut requests).unwrap_err());
        for (failed, index) in failures.into_iter().zip([0, 1, 1]) {
            assert!(matches!(failed.error, Error::Truncated { .. }), "{failed}");
            assert_eq!((failed.index, failed.buffer.unwrap().0), (index, vec![7, 8]));
        }

        assert!(
            rmpi::test_any(&mut requests)?.is_none() && rmpi::test_all(&mut requests)?.is_none()
        );
        signal(&world, 1)?;
        let (index, (values, _)) = loop {
            if let Some(done) = rmpi::test_any(&mut requests)? {
                break done;
            }
        };
        assert_eq!((index, values), (0, vec![4]));
        Ok(())
    });
}
