//! The cases between ranks 0 and 1.

use rmpi::Result;

use super::bench::Bench;

pub const WINDOW: usize = 64;
pub const DEPTH: usize = 4096;

/// One buffer travels back and forth, so every hop moves freshly written cache lines.
pub fn pingpong(bench: &mut Bench, bytes: usize) -> Result<()> {
    if bench.rank > 1 {
        return Ok(());
    }
    let (pass, other) = (bench.pass, 1 - bench.rank);
    for hop in 0..2 {
        let (buffer, seed) = (&mut bench.a[..bytes], 2 * pass.number + hop);
        if bench.rank == hop {
            pass.fill(buffer, seed);
            bench.world.send(other, 0, &*buffer)?;
        } else {
            bench.world.recv_into(other, 0, &mut *buffer)?;
            let intact = pass.finds(buffer, seed);
            bench.require(intact, "pingpong");
        }
    }
    Ok(())
}

/// `WINDOW` nonblocking messages one way, each with its own buffer, then an acknowledgement.
pub fn stream(bench: &mut Bench, bytes: usize) -> Result<()> {
    let (world, pass) = (&bench.world, bench.pass);
    if bench.rank == 0 {
        let buffers = bench.b.chunks_exact_mut(bytes).take(WINDOW);
        world.scope(|scope| {
            for (i, buffer) in buffers.enumerate() {
                pass.fill(buffer, pass.number + i);
                scope.isend(1, 1, &*buffer)?;
            }
            Ok(())
        })?;
        world.recv_into(1, 2, &mut [0u8; 0])?;
    } else if bench.rank == 1 {
        let buffers = bench.b.chunks_exact_mut(bytes).take(WINDOW);
        world.scope(|scope| {
            for buffer in buffers {
                scope.irecv(0, 1, buffer)?;
            }
            Ok(())
        })?;
        for (i, buffer) in bench.b.chunks_exact(bytes).take(WINDOW).enumerate() {
            bench.require(pass.finds(buffer, pass.number + i), "stream");
        }
        world.send(0, 2, &[0u8; 0])?;
    }
    Ok(())
}

/// `DEPTH` posted receives, matched last to first.
pub fn deep_queue(bench: &mut Bench, bytes: usize) -> Result<()> {
    let world = &bench.world;
    if bench.rank == 1 {
        let slots = &mut bench.b.as_chunks_mut::<4>().0[..DEPTH];
        world.scope(|scope| {
            for (tag, slot) in (10..).zip(slots) {
                *slot = (-1i32).to_ne_bytes();
                scope.irecv(0, tag, &mut slot[..bytes])?;
            }
            world.send(0, 2, &[0u8; 0])
        })?;
        let slots = bench.b.as_chunks().0;
        for i in bench.pass.checked(DEPTH) {
            bench.require(i32::from_ne_bytes(slots[i]) == i as i32, "deep_queue");
        }
    } else if bench.rank == 0 {
        world.recv_into(1, 2, &mut [0u8; 0])?;
        for i in (0..DEPTH as u32).rev() {
            world.send(1, 10 + i, &i.to_ne_bytes()[..bytes])?;
        }
    }
    Ok(())
}
