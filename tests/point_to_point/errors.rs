//! Mistakes give both sides' values, and leave the job able to go on.

use rmpi::{Any, Error};

use crate::harness::*;

#[test]
fn a_bad_rank_or_tag_is_refused() {
    everywhere(2, |world| {
        let errors = [
            world.send(2, 0, &0).unwrap_err(),
            world.recv::<u8>(2, 0).unwrap_err(),
            world.isend(2, 0, vec![0]).unwrap_err(),
            world.irecv(2, 0, vec![0]).unwrap_err(),
            world.probe(2, Any).unwrap_err(),
            world.sendrecv(0, 0, &0, 2, 0, &mut 0).unwrap_err(),
        ];
        for error in errors {
            assert!(matches!(error, Error::Rank { rank: 2, size: 2, .. }), "{error}");
        }
        let wraps_to_zero = world.send(1 << 32, 0, &0).unwrap_err();
        assert!(matches!(wraps_to_zero, Error::Rank { .. }), "{wraps_to_zero}");
        for error in [world.send(0, u32::MAX, &0).err(), world.iprobe(0, u32::MAX).err()] {
            assert!(error.unwrap().to_string().contains("tag 4294967295"));
        }
        assert_eq!(world.iprobe(Any, Any)?, None, "a refused call sends nothing");
        Ok(())
    });
}

/// Rank 0 sends `message` twice, before and after rank 1 posts `buffer`, which it must not fit.
fn assert_refused<S: rmpi::Element, R: rmpi::Element + PartialEq>(
    message: &[S],
    buffer: &[R],
    expected: &str,
) {
    everywhere(2, |world| {
        if world.rank() == 0 {
            world.send(1, 9, message)?;
            await_signal(&world, 1)?;
            world.send(1, 9, message)?;
            return world.send(1, 9, &77_u16);
        }
        let mut into = buffer.to_vec();
        world.probe(0, 9)?;
        let early = world.recv_into(Any, Any, &mut into).unwrap_err();
        let late = world.scope(|scope| {
            scope.irecv(0, 9, &mut into)?;
            signal(&world, 0)
        });
        for text in [early.to_string(), late.unwrap_err().to_string()] {
            assert!(text.starts_with(&format!("{expected}, at {}:", file!())), "{text}");
        }
        assert!(into == buffer, "the buffer was touched");
        assert_eq!(world.recv::<u16>(0, 9)?.0, [77]);
        Ok(())
    });
}

#[test]
fn a_short_buffer_is_an_error_with_both_lengths() {
    for bytes in [1, 30_000, RENDEZVOUS] {
        let expected = format!(
            "rank 0 sent {bytes} bytes with tag 9, but the buffer holds only {}",
            bytes - 1
        );
        assert_refused(&pattern(0, bytes), &pattern(1, bytes - 1), &expected);
    }
}

#[test]
fn another_element_type_is_an_error_with_both_types() {
    for count in [1, 8000, RENDEZVOUS] {
        let expected = "rank 0 sent f32 with tag 9, but the receive expects i32";
        assert_refused(&vec![1.0_f32; count], &vec![5_i32; count], expected);
    }
    let expected = "rank 0 sent 7 bytes with tag 9, but the receive expects f64";
    assert_refused(&[0_u8; 7], &[0.5_f64; 2], expected);
}

#[test]
fn bytes_and_empty_messages_match_any_type() {
    everywhere(1, |world| {
        world.send(0, 0, &1.5_f64)?;
        world.send(0, 0, &world.recv::<u8>(0, 0)?.0)?;
        assert_eq!(world.recv::<f64>(0, 0)?.0, [1.5]);
        world.send(0, 0, &[0.0_f32; 0])?;
        assert_eq!(world.recv_into(0, 0, &mut [1_i64])?.count, 0);
        Ok(())
    });
}

#[test]
fn bytes_that_are_no_bool_or_char_are_an_error_and_never_stay() {
    everywhere(2, |world| {
        for count in [4, 40_000, 2 << 20] {
            let mut bytes = vec![1_u8; count];
            bytes[count - 1] = 2;
            if world.rank() == 0 {
                (0..3).try_for_each(|_| world.send(1, 0, &bytes))?;
                continue;
            }
            let mut flags = vec![false; count];
            let errors = [
                world.recv_into(0, 0, &mut flags).unwrap_err(),
                world.recv::<bool>(0, 0).unwrap_err(),
                world.recv::<char>(0, 0).unwrap_err(),
            ];
            assert!(errors.iter().all(|error| matches!(error, Error::InvalidData(_))));
            bytes[count - 1] = 0;
            assert!(bytemuck::cast_slice::<bool, u8>(&flags) == bytes);
        }
        Ok(())
    });
}

#[test]
fn one_failed_rank_frees_all_that_wait_and_is_named() {
    type Failure = fn(&rmpi::Comm) -> rmpi::Result<()>;
    let failures: [(Failure, &str); 3] = [
        (|_| Err("no input".into()), "rank 3 failed: no input"),
        (|_| panic!("no luck"), "rank 3 panicked: no luck"),
        (|world| world.abort(4), "rank 3 called abort with code 4"),
    ];
    for layout in Layout::all(4) {
        for (fail, expected) in failures {
            let main = |world: rmpi::Comm| match world.rank() {
                0 => world.recv::<u8>(Any, Any).map(drop),
                1 => world.probe(0, 0).map(drop),
                2 => world.send(3, 0, &pattern(0, RENDEZVOUS)),
                _ => world.probe(2, 0).and_then(|_| fail(&world)),
            };
            let error = within_deadline(|| layout.options(4).local(4, main)).unwrap_err();
            assert!(error.to_string().starts_with(expected), "{error}");
        }
    }
}

#[test]
fn a_communicator_that_outlives_its_job_refuses_every_call() {
    for layout in Layout::all(2) {
        let (world, request) =
            layout.run(2, |world| Ok((world.clone(), world.irecv(Any, 0, vec![0])?))).remove(0);
        let errors = within_deadline(|| {
            [
                world.send(1, 0, &0).err(),
                world.send(0, 0, &0).err(),
                world.recv::<u8>(1, 0).err(),
                world.probe(Any, Any).err(),
                request.wait().err(),
            ]
        });
        assert!(errors.iter().all(|error| matches!(error, Some(Error::Finished))), "{errors:?}");
    }
}
