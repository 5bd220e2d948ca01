//! The blocking calls.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rmpi::{Any, Status};

use crate::harness::*;

#[test]
fn every_size_arrives_at_a_receive_that_was_posted_first() {
    everywhere(2, |world| {
        for bytes in sizes_around_switches() {
            if world.rank() == 0 {
                await_signal(&world, 1)?;
                world.send(1, 3, &pattern(bytes, bytes))?;
                continue;
            }
            let request = world.irecv(0, 3, vec![0xee_u8; bytes + 70])?;
            signal(&world, 0)?;
            let (buffer, status) = request.wait()?;
            assert_eq!((status.source, status.tag, status.bytes), (Some(0), 3, bytes));
            assert_pattern(&buffer[..bytes], bytes, bytes);
            assert_eq!(buffer[bytes..], [0xee; 70], "beyond a message of {bytes} bytes");
        }
        Ok(())
    });
}

#[test]
fn every_size_arrives_before_its_receive_which_need_not_know_it() {
    everywhere(2, |world| {
        for bytes in sizes_around_switches() {
            if world.rank() == 0 {
                world.send(1, 3, &pattern(bytes, bytes))?;
            } else {
                assert_eq!(world.probe(0, 3)?.bytes, bytes);
                assert_pattern(&world.recv(0, 3)?.0, bytes, bytes);
            }
        }
        Ok(())
    });
}

#[test]
fn every_size_goes_round_a_ring_by_sendrecv_and_in_place() {
    everywhere(3, |world| {
        let [me, next, previous] = [0, 1, 2].map(|step| (world.rank() + step) % 3);
        for bytes in sizes_around_switches().step_by(5) {
            let mut buffer = vec![0; bytes];
            world.sendrecv(next, 1, &pattern(me, bytes), previous, 1, &mut buffer)?;
            assert_pattern(&buffer, previous, bytes);
            let status = world.sendrecv_in_place(next, 2, Any, 2, &mut buffer)?;
            assert_eq!(status.source, Some(previous));
            assert_pattern(&buffer, next, bytes);
        }
        Ok(())
    });
}

#[test]
fn a_synchronous_send_returns_only_after_its_receive_began() {
    for layout in Layout::all(2) {
        for bytes in [0, 8, RENDEZVOUS] {
            let has_begun = AtomicBool::new(false);
            layout.run(2, |world| {
                if world.rank() == 0 {
                    world.ssend(1, 0, &pattern(1, bytes))?;
                    assert!(has_begun.load(SeqCst));
                    return Ok(());
                }
                world.probe(0, 0)?;
                std::thread::sleep(Duration::from_millis(10));
                has_begun.store(true, SeqCst);
                assert_pattern(&world.recv(0, 0)?.0, 1, bytes);
                Ok(())
            });
        }
    }
}

#[test]
fn buffered_sends_return_while_the_receiver_computes_and_keep_their_bytes() {
    const SIZES: [usize; 6] = [0, 60_000, LONG, 9, 400_000, RENDEZVOUS];
    everywhere_staged(2, |world, stage| {
        if world.rank() == 0 {
            for bytes in SIZES {
                let mut buffer = pattern(bytes, bytes);
                world.bsend(1, 0, &buffer)?;
                std::hint::black_box(&mut buffer).fill(0);
            }
            stage.advance();
            return Ok(());
        }
        stage.wait_for(1);
        for bytes in SIZES {
            assert_pattern(&world.recv(0, 0)?.0, bytes, bytes);
        }
        Ok(())
    });
}

#[test]
fn a_rank_sends_to_itself_in_every_mode() {
    everywhere(2, |world| {
        for comm in [world.self_comm(), world] {
            let me = comm.rank();
            for bytes in [0, 5, RENDEZVOUS] {
                comm.send(me, 0, &pattern(0, bytes))?;
                comm.bsend(me, 0, &pattern(1, bytes))?;
                let mut synchronous = comm.issend(me, 0, pattern(2, bytes))?;
                assert!(synchronous.test()?.is_none());
                for seed in 0..3 {
                    assert_pattern(&comm.recv(me, 0)?.0, seed, bytes);
                }
                synchronous.wait()?;

                let posted = comm.irecv(Any, 1, vec![0; bytes])?;
                comm.ssend(me, 1, &pattern(3, bytes))?;
                let (mut buffer, _) = posted.wait()?;
                comm.sendrecv_in_place(me, 2, me, 2, &mut buffer)?;
                assert_pattern(&buffer, 3, bytes);
            }
        }
        Ok(())
    });
}

#[test]
fn the_null_peer_answers_at_once_with_nothing() {
    everywhere(1, |world| {
        let (nothing, mut buffer) = (Status::default(), [7_i32; 2]);
        assert_eq!((nothing.source, nothing.count), (None, 0));
        world.send(None, 0, &buffer)?;
        world.ssend(None, 0, &buffer)?;
        world.bsend(None, 0, &buffer)?;
        assert_eq!(world.recv::<f64>(None, Any)?, (vec![], nothing));
        assert_eq!(world.recv_into(None, 0, &mut buffer)?, nothing);
        assert_eq!(world.sendrecv_in_place(None, 0, None, 0, &mut buffer)?, nothing);
        assert_eq!((world.probe(None, 0)?, world.iprobe(None, 0)?), (nothing, Some(nothing)));
        assert_eq!(world.mprobe(None, 0)?.recv_into(&mut buffer)?, nothing);
        assert_eq!(world.issend(None, 0, vec![1])?.wait()?, [1]);
        assert_eq!(world.irecv(None, 0, vec![1])?.test()?, Some((vec![1], nothing)));
        assert_eq!((buffer, world.iprobe(Any, Any)?), ([7; 2], None));
        Ok(())
    });
}

#[test]
fn a_shift_along_a_line_has_null_peers_at_its_ends() {
    everywhere(4, |world| {
        let (left, right) =
            (world.rank().checked_sub(1), Some(world.rank() + 1).filter(|&r| r < 4));
        let mut heard = usize::MAX;
        let status = world.sendrecv(right, 0, &world.rank(), left, 0, &mut heard)?;
        assert_eq!((status.source, heard), (left, left.unwrap_or(usize::MAX)));
        Ok(())
    });
}

#[test]
fn structs_and_shared_buffers_travel_and_are_counted_in_elements() {
    #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Particle([f32; 2], u32);

    everywhere(2, |world| {
        let particles = [Particle([1.0, 2.0], 3); 5];
        if world.rank() == 0 {
            world.send(1, u32::MAX - 1, &particles)?;
            world.isend(1, 0, std::sync::Arc::<[char]>::from(['é', '字']))?.wait()?;
            return world.isend(1, 0, bytes::Bytes::from_static(b"abc"))?.wait().map(drop);
        }
        let probed = world.probe(Any, Any)?;
        assert_eq!((probed.tag, probed.count, probed.bytes), (u32::MAX - 1, 5, 60));
        assert_eq!(world.recv(0, Any)?, (particles.to_vec(), probed));
        let (letters, status) = world.irecv(0, 0, Box::<[char]>::from(['-'; 3]))?.wait()?;
        assert_eq!((&*letters, status.count), (&['é', '字', '-'][..], 2));
        assert_eq!(world.recv::<u8>(0, 0)?.0, b"abc");
        Ok(())
    });
}

#[test]
fn long_messages_go_back_and_forth_with_many_peers_and_from_any_place_in_a_page() {
    everywhere(9, |world| {
        let mut room = vec![0_u8; 610_000];
        let page = room.as_ptr().align_offset(4096);
        for (turn, bytes) in [16_385, 70_001, 512 << 10, 600_000, 20_000].into_iter().enumerate() {
            for other in (1..9).filter(|&other| [0, other].contains(&world.rank())) {
                let (skew, peer) = (other * usize::from(world.rank() > 0), other - world.rank());
                let buffer = &mut room[page + skew..][..bytes];
                // Twice each way, so that a sender runs out of what it has just read.
                for (hop, sender) in [0, 0, other, other].into_iter().enumerate() {
                    let seed = 100 * turn + 10 * other + hop;
                    if world.rank() == sender {
                        buffer.copy_from_slice(&pattern(seed, bytes));
                        world.send(peer, 0, &*buffer)?;
                    } else {
                        world.recv_into(peer, 0, &mut *buffer)?;
                        assert_pattern(buffer, seed, bytes);
                    }
                }
            }
        }
        Ok(())
    });
}

#[test]
fn streams_longer_than_the_cache_take_turns_with_shorter_messages() {
    everywhere(2, |world| {
        let (me, other) = (world.rank(), 1 - world.rank());
        let sizes = [100_000, LONG, 300_000, 40_000, LONG + 70_000, LONG, RENDEZVOUS, 20_000];
        let around_a_freight = [512 << 10, (512 << 10) + 1, 3 << 20, (3 << 20) + 1];
        for (turn, bytes) in sizes.into_iter().chain(around_a_freight).enumerate() {
            let mut buffer = vec![0_u8; bytes];
            for (seed, sender) in [(turn, 0), (turn + 10, 0), (turn + 20, 1)] {
                if me == sender {
                    world.send(other, 0, &pattern(seed, bytes))?;
                } else {
                    world.recv_into(other, 0, &mut buffer)?;
                    assert_pattern(&buffer, seed, bytes);
                }
            }
            world.sendrecv(other, 1, &pattern(me, bytes), other, 1, &mut buffer)?;
            assert_pattern(&buffer, other, bytes);
        }
        Ok(())
    });
}
