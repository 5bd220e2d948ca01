//! Many threads of one rank at once.

use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use rmpi::{Any, Comm, Result};

use crate::harness::*;

const THREADS: usize = 8;

fn on_threads<T: Send>(work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..THREADS).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Receives in the way that `choice` picks.
fn receive_somehow(world: &Comm, choice: usize, tag: u32, bytes: usize) -> Result<Vec<u8>> {
    match choice % 3 {
        0 => Ok(world.recv(Any, tag)?.0),
        1 => world.mprobe(Any, tag)?.recv(),
        _ => {
            let mut request = world.irecv(Any, tag, vec![0; bytes])?;
            loop {
                match request.test()? {
                    Some((message, _)) => return Ok(message),
                    None => thread::yield_now(),
                }
            }
        }
    }
}

#[test]
fn eight_threads_send_receive_and_test_in_order() {
    everywhere(3, |world| {
        let next = (world.rank() + 1) % 3;
        on_threads(|thread| {
            for index in 0..60 {
                let bytes = if index % 20 == thread { RENDEZVOUS } else { 37 * index };
                let seed = 1000 * thread + index;
                let send = world.isend(next, thread as u32, pattern(seed, bytes))?;
                let message = receive_somehow(&world, thread + index, thread as u32, bytes)?;
                assert_pattern(&message, seed, bytes);
                send.wait()?;
            }
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn threads_that_compete_for_messages_get_each_exactly_once() {
    const EACH: usize = 300;
    everywhere(2, |world| {
        if world.rank() == 0 {
            let send = |thread| (0..EACH).try_for_each(|index| world.send(1, 0, &[thread, index]));
            return on_threads(send).map(drop);
        }
        let by_receiver = on_threads(|thread| {
            let receive = |index| receive_somehow(&world, thread + index, 0, 16);
            let decode = |bytes: Vec<u8>| bytemuck::pod_read_unaligned::<[usize; 2]>(&bytes);
            (0..EACH).map(|index| receive(index).map(decode)).collect::<Result<Vec<_>>>()
        })?;
        for (messages, sender) in
            by_receiver.iter().flat_map(|all| (0..THREADS).map(move |s| (all, s)))
        {
            assert!(messages.iter().filter(|message| message[0] == sender).is_sorted());
        }
        let mut all = by_receiver.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq((0..THREADS * EACH).map(|at| [at / EACH, at % EACH])));
        Ok(())
    });
}

#[test]
fn sleeping_threads_stall_nobody_and_wake_in_any_order() {
    everywhere(2, |world| {
        // Each thread is woken by the one before it: from the other rank, or from its own.
        let (me, order) = (world.rank(), [5, 0, 7, 2, 1, 6, 3, 4]);
        on_threads(|thread| {
            let place = order.iter().position(|&other| other == thread).unwrap();
            for lap in 0..3 {
                if (lap, place) != (0, 0) {
                    assert_eq!(world.recv::<usize>(Any, place as u32)?.0, [lap]);
                }
                thread::sleep(Duration::from_millis(4));
                let (lap, place) = (lap + (place + 1) / THREADS, (place + 1) % THREADS);
                if lap < 3 {
                    world.ssend(if place % 2 == 0 { me } else { 1 - me }, place as u32, &lap)?;
                }
            }
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn rayon_threads_communicate() {
    everywhere(2, |world| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let other = 1 - world.rank();
        let total: Result<u32> = pool.install(|| {
            let tags = (0..500_u32).into_par_iter();
            tags.clone().try_for_each(|tag| world.send(other, tag, &(tag * 2)))?;
            tags.map(|tag| Ok(world.recv::<u32>(other, tag)?.0[0] - tag)).sum()
        });
        assert_eq!(total?, (0..500).sum());
        Ok(())
    });
}
