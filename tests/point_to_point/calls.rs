//! Sends and receives as values.

use rmpi::call::{RecvFrom, SendTo};
use rmpi::{Any, Error, View, ViewMut};

use crate::harness::*;

#[test]
fn a_scope_takes_views_by_value() {
    everywhere(2, |world| {
        for bytes in [6, RENDEZVOUS] {
            let (other, out) = (1 - world.rank(), pattern(world.rank(), bytes));
            let mut into = vec![0; 2 * bytes];
            world.scope(|scope| {
                let receive = scope.start(RecvFrom::new(
                    Any,
                    Any,
                    ViewMut::strided(&mut into, 1, [bytes], [2])?,
                ))?;
                scope.start(SendTo::new(
                    other,
                    5,
                    View::strided(&out, bytes - 1, [bytes], [-1])?,
                ))?;
                let status = receive.wait()?.status;
                assert_eq!((status.source, status.tag, status.count), (Some(other), 5, bytes));
                Ok(())
            })?;
            assert_pattern(&Vec::from_iter(into.into_iter().rev().step_by(2)), other, bytes);
        }
        Ok(())
    });
}

#[test]
fn a_send_that_owns_its_buffer_goes_on_after_its_scope_has_failed() {
    everywhere_staged(2, |world, stage| {
        if world.rank() == 1 {
            stage.wait_for(1);
            assert_pattern(&world.recv(0, 0)?.0, 3, COPIED);
            return Ok(());
        }
        let failure = world.scope(|scope| {
            scope.start(SendTo::new(1, 0, pattern(3, COPIED)))?;
            scope.start(RecvFrom::new(1, 0, vec![0]))?;
            Err::<(), _>("no".into())
        });
        assert!(failure.is_err());
        stage.advance();
        Ok(())
    });
}

#[test]
fn persistent_sends_and_receives_carry_what_their_buffers_hold_each_time() {
    everywhere(2, |world| {
        let other = 1 - world.rank();
        let mut send = world.plan(SendTo::new(other, 0, Vec::new()).synchronous())?;
        let mut receive = world.plan(RecvFrom::new(other, 0, vec![0_u8; RENDEZVOUS]))?;
        for (turn, bytes) in [1, RENDEZVOUS, 0, 5000].into_iter().enumerate() {
            send.buffer = pattern(turn + world.rank(), bytes);
            receive.start()?;
            send.run()?;
            receive.wait()?;
            assert_pattern(&receive.buffer[..receive.status.count], turn + other, bytes);
        }
        receive.buffer.truncate(1);
        receive.start()?;
        send.run()?;
        assert!(
            matches!(receive.wait(), Err(Error::Truncated { .. })) && receive.buffer.len() == 1
        );
        assert!(matches!(world.plan(SendTo::new(2, 0, 0)), Err(Error::Rank { .. })));

        // Dropping it cancels the receive, so the next one gets the message.
        receive.start()?;
        drop(receive);
        world.barrier()?;
        assert_eq!(
            world.sendrecv_vec::<usize>(other, 0, &vec![7_usize; other], other, 0)?.0,
            vec![7; world.rank()]
        );
        Ok(())
    });
}

#[test]
fn sendrecv_takes_a_message_of_any_length() {
    everywhere(3, |world| {
        let (next, previous) =
            (Some(world.rank() + 1).filter(|&it| it < 3), world.rank().checked_sub(1));
        let (values, status) =
            world.sendrecv_vec::<u8>(next, 0, &pattern(1, world.rank() * LONG + 1), previous, 0)?;
        assert_eq!(status.source, previous);
        assert_pattern(&values, 1, previous.map_or(0, |rank| rank * LONG + 1));
        Ok(())
    });
}
