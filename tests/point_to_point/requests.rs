//! Requests that own their buffers.

use rmpi::{Any, Cancelled, Error};

use crate::harness::*;

#[test]
fn a_request_is_tested_until_it_is_done_and_is_then_spent() {
    everywhere(2, |world| {
        let other = 1 - world.rank();
        for bytes in [0, 50_000, LONG] {
            let mut receive = world.irecv(other, 0, vec![0; bytes])?;
            assert!(receive.test()?.is_none());
            signal(&world, other)?;
            await_signal(&world, other)?;
            let message = pattern(world.rank(), bytes);
            let address = message.as_ptr();
            let send = world.isend(other, 0, message)?;
            let (buffer, _) = loop {
                if let Some(done) = receive.test()? {
                    break done;
                }
            };
            assert_pattern(&buffer, other, bytes);
            assert!(matches!(receive.test(), Err(Error::Argument(_))));
            let returned = send.wait()?;
            assert_eq!(returned.as_ptr(), address, "the very buffer comes back");
        }
        Ok(())
    });
}

#[test]
fn wait_any_gives_requests_as_they_finish() {
    everywhere(4, |world| {
        if world.rank() > 0 {
            await_signal(&world, 0)?;
            return world.send(0, 0, &world.rank());
        }
        let mut requests = [1, 2, 3].map(|from| world.irecv(from, 0, vec![0_usize]).unwrap());
        for from in [2, 3, 1] {
            signal(&world, from)?;
            let (index, (value, _)) = rmpi::wait_any(&mut requests)?.unwrap();
            assert_eq!((index + 1, value[0]), (from, from));
        }
        assert!(rmpi::wait_any(&mut requests)?.is_none());
        Ok(())
    });
}

#[test]
fn wait_some_gives_all_that_are_done_each_with_its_own_result() {
    everywhere(2, |world| {
        if world.rank() == 0 {
            world.send(1, 0, &[1, 2])?;
            world.send(1, 2, &3)?;
            signal(&world, 1)?;
            await_signal(&world, 1)?;
            return world.send(1, 1, &4);
        }
        let mut requests = [0, 1, 2].map(|tag| world.irecv(0, tag, vec![0]).unwrap());
        let mut next = || {
            let done = rmpi::wait_some(&mut requests).unwrap().into_iter();
            done.map(|(index, result)| (index, result.ok().map(|(value, _)| value[0])))
                .collect::<Vec<_>>()
        };
        await_signal(&world, 0)?;
        assert_eq!(next(), [(0, None), (2, Some(3))]);
        signal(&world, 0)?;
        assert_eq!([next(), next()], [vec![(1, Some(4))], vec![]]);
        Ok(())
    });
}

#[test]
fn cancel_gives_the_buffer_before_a_match_and_the_message_after() {
    everywhere(2, |world| {
        for bytes in [3, LONG] {
            if world.rank() == 0 {
                await_signal(&world, 1)?;
                world.send(1, 0, &pattern(0, bytes))?;
                continue;
            }
            let early = world.irecv(Any, Any, vec![9_u8; 3])?.cancel()?;
            assert_eq!(early, Cancelled::Withdrawn(Some(vec![9; 3])));
            signal(&world, 0)?;
            world.probe(0, 0)?;
            match world.irecv(0, 0, vec![0; bytes])?.cancel()? {
                Cancelled::Received(buffer, _) => assert_pattern(&buffer, 0, bytes),
                Cancelled::Withdrawn(_) => panic!("it had its match"),
            }
        }
        Ok(())
    });
}

#[test]
fn cancels_that_race_with_messages_lose_none() {
    let size = |index: usize| if index.is_multiple_of(16) { 600_000 } else { index };
    everywhere(2, |world| {
        let mut buffer = vec![0; 600_000];
        for index in 0..300 {
            if world.rank() == 0 {
                world.ssend(1, 0, &pattern(index, size(index)))?;
                continue;
            }
            let status = loop {
                let request = world.irecv(0, 0, buffer)?;
                world.iprobe(0, 1)?;
                match request.cancel()? {
                    Cancelled::Withdrawn(untouched) => buffer = untouched.unwrap(),
                    Cancelled::Received(filled, status) => {
                        buffer = filled;
                        break status;
                    }
                }
                std::thread::yield_now();
            };
            assert_pattern(&buffer[..status.bytes], index, size(index));
        }
        Ok(())
    });
}

#[test]
fn dropped_and_forgotten_sends_arrive_after_their_rank_has_returned() {
    const SIZES: [usize; 3] = [1, 60_000, LONG];
    everywhere_staged(2, |world, stage| {
        if world.rank() == 0 {
            for bytes in SIZES {
                drop(world.isend(1, 0, pattern(0, bytes))?);
                std::mem::forget(world.issend(1, 0, pattern(1, bytes))?);
            }
            stage.advance();
            return Ok(());
        }
        stage.wait_for(1);
        for bytes in SIZES {
            assert_pattern(&world.recv(0, 0)?.0, 0, bytes);
            assert_pattern(&world.recv(0, 0)?.0, 1, bytes);
        }
        Ok(())
    });
}

#[test]
fn a_dropped_receive_takes_only_a_message_that_it_had_matched_and_a_forgotten_one_stays() {
    for bytes in [COPIED, LONG] {
        everywhere(2, |world| {
            if world.rank() == 0 {
                await_signal(&world, 1)?;
                return (0..3).try_for_each(|seed| world.send(1, 0, &pattern(seed, bytes)));
            }
            drop(world.irecv(0, 0, vec![0_u8; bytes])?);
            signal(&world, 0)?;
            world.probe(0, 0)?;
            drop(world.irecv(0, 0, vec![0_u8; bytes])?);
            std::mem::forget(world.irecv(0, 0, vec![0_u8; bytes])?);
            assert_pattern(&world.recv(0, 0)?.0, 2, bytes);
            Ok(())
        });
    }
}

#[test]
fn a_dropped_sends_buffer_is_freed_outside_the_engine_once_it_is_received() {
    /// Its destructor would deadlock under the engine's lock.
    struct Farewell(rmpi::Comm, Vec<u8>);

    impl AsRef<[u8]> for Farewell {
        fn as_ref(&self) -> &[u8] {
            &self.1
        }
    }

    impl Drop for Farewell {
        fn drop(&mut self) {
            self.1.fill(0);
            self.0.bsend(1, 1, &true).unwrap();
        }
    }

    everywhere(2, |world| {
        if world.rank() == 0 {
            let owner = Farewell(world.clone(), pattern(0, RENDEZVOUS));
            return world.isend(1, 0, bytes::Bytes::from_owner(owner)).map(drop);
        }
        assert_pattern(&world.recv(0, 0)?.0, 0, RENDEZVOUS);
        assert_eq!(world.recv::<bool>(0, 1)?.0, [true]);
        Ok(())
    });
}
