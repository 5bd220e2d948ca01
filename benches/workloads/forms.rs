//! The twin of `workloads.c`'s group `forms`, as a Rust program would write those cases. It does the same
//! work and checks, and prints `case,microseconds` rows.

use std::process::ExitCode;
use std::time::Instant;

use ndarray::ArrayView3;
use rmpi::call::{Allreduce, Alltoall};
use rmpi::op::{Max, Sum};
use rmpi::{Cart, Comm, Result, View, ViewMut};

const BATCHES: usize = 5;
const BATCH_SECONDS: f64 = 0.015;
const ROOM: usize = 1 << 20;

fn main() -> ExitCode {
    rmpi::run(|world| {
        let cart = world.cart([0; 3], [true; 3])?;
        let (mut out, mut into) = (vec![0.0; ROOM], vec![0.0; ROOM]);
        particles(&world, 4096)?;
        for bytes in [8, 256 << 10] {
            iallreduce(&world, &mut out[..bytes / 8], &mut into[..bytes / 8])?;
        }
        for edge in [16, 64] {
            halo_faces(&cart, edge)?;
            halo_packed(&cart, edge, &mut out, &mut into)?;
        }
        transpose(&world, 512, &mut out, &mut into)
    })
}

/// `work` gets the number of the pass.
fn measure(
    world: &Comm,
    name: &str,
    size: usize,
    mut work: impl FnMut(i32) -> Result<()>,
) -> Result<()> {
    let mut passes = (0..30720).cycle();
    let mut batch = |repeats: usize| {
        world.barrier()?;
        let start = Instant::now();
        passes.by_ref().take(repeats).try_for_each(&mut work)?;
        world.allreduce(start.elapsed().as_secs_f64(), Max)
    };
    let mut repeats = 1;
    batch(2)?;
    while batch(repeats)? < BATCH_SECONDS {
        repeats *= 2;
    }
    let mut seconds = (0..BATCHES).map(|_| batch(repeats)).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    if world.rank() == 0 {
        println!("{name}_{size},{:.4}", seconds[BATCHES / 2] / repeats as f64 * 1e6);
    }
    Ok(())
}

fn fill(values: &mut [f64], mut next: i32) {
    for value in values {
        (*value, next) = (next.into(), next + 1);
    }
}

/// Reads all of `values`, which must be `first`, `first + step` and so on.
fn check(values: &[f64], first: i32, step: i32) {
    let (mut wrong, mut next) = (0, first);
    for value in values {
        (wrong, next) = (wrong | value.to_bits() ^ f64::from(next).to_bits(), next + step);
    }
    assert!(wrong == 0, "wrong result");
}

/// What travels of a particle.
#[derive(Clone, Copy, Default, rmpi::Data)]
struct State {
    position: [f64; 3],
    id: i32,
    kind: i8,
}

#[derive(Clone, Copy, Default)]
struct Particle {
    state: State,
    _force: [f64; 3],
}

fn particles(world: &Comm, count: usize) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let (mut mine, mut theirs) =
        (vec![Particle::default(); count], vec![Particle::default(); count]);
    measure(world, "particles", count, |pass| {
        for (at, Particle { state, .. }) in (0..).zip(&mut mine) {
            fill(&mut state.position, at);
            (state.id, state.kind) = (pass + rank as i32 + at, (at % 100) as i8);
        }
        let out = View::of(mine.iter().map(|particle| &particle.state));
        let mut into = ViewMut::of(theirs.iter_mut().map(|particle| &mut particle.state));
        world.sendrecv(next, 0, &out, previous, 0, &mut into)?;
        let wrong = (0..).zip(&theirs).fold(false, |wrong, (at, Particle { state, .. })| {
            wrong
                | (state.position[2] != f64::from(at + 2))
                | (state.id != pass + previous as i32 + at)
                | (i32::from(state.kind) != at % 100)
        });
        assert!(!wrong, "wrong particles");
        Ok(())
    })
}

fn iallreduce(world: &Comm, out: &mut [f64], into: &mut [f64]) -> Result<()> {
    let (rank, size) = (world.rank() as i32, world.size() as i32);
    measure(world, "iallreduce", size_of_val(out), |pass| {
        fill(out, pass + rank);
        world.scope(|scope| scope.start(Allreduce::new(&*out, &mut *into, Sum)).map(drop))?;
        check(into, size * pass + size * (size - 1) / 2, size);
        Ok(())
    })
}

fn transpose(world: &Comm, n: usize, out: &mut [f64], into: &mut [f64]) -> Result<()> {
    let (rank, rows) = (world.rank(), n / world.size());
    let (out, into) = (&mut out[..rows * n], &mut into[..rows * n]);
    measure(world, "transpose", n, |pass| {
        fill(out, pass + (rank * rows * n) as i32);
        let matrix = ArrayView3::from_shape((rows, n / rows, rows), out).expect("it has that many");
        world.call(Alltoall::new(matrix.permuted_axes([1, 0, 2]), &mut *into))?;
        for (row, values) in into.chunks(rows).enumerate() {
            check(values, pass + (row * n + rank * rows) as i32, 1);
        }
        Ok(())
    })
}

/// The rank in each of the 27 directions.
fn around(cart: &Cart<3>) -> [usize; 27] {
    let [x, y, z] = cart.coordinates().map(|at| at as isize - 1);
    let rank =
        |k: isize| cart.rank_of([x + k / 9, y + k / 3 % 3, z + k % 3]).expect("it is periodic");
    std::array::from_fn(|k| rank(k as isize))
}

fn halo_faces(cart: &Cart<3>, n: usize) -> Result<()> {
    let (mut halo, mut grid) = (cart.halo([n; 3], 1)?, vec![0.0; (n + 2).pow(3)]);
    let beside = [4, 22, 10, 16, 12, 14].map(|k| around(cart)[k] as i32);
    // The rows of a layer, each as its first cell and the step between its cells.
    let rows = |face: usize, layer: usize| {
        let (plane, row) = ((n + 2) * (n + 2), n + 2);
        let [across, down, along] = [[plane, row, 1], [row, plane, 1], [1, plane, row]][face / 2];
        (1..n + 1).map(move |i| (layer * across + i * down + along, along))
    };
    measure(cart, "halo_faces", n, |pass| {
        let own = f64::from(pass + cart.rank() as i32);
        for face in 0..6 {
            for (first, step) in rows(face, [1, n][face % 2]) {
                match step {
                    1 => grid[first..][..n].fill(own),
                    _ => (0..n).for_each(|j| grid[first + j * step] = own),
                }
            }
        }
        halo.exchange(&mut grid)?;
        let mut wrong = false;
        for (face, rank) in beside.into_iter().enumerate() {
            let theirs = f64::from(pass + rank);
            for (first, step) in rows(face, [0, n + 1][face % 2]) {
                match step {
                    1 => grid[first..][..n].iter().for_each(|&cell| wrong |= cell != theirs),
                    _ => (0..n).for_each(|j| wrong |= grid[first + j * step] != theirs),
                }
            }
        }
        assert!(!wrong, "wrong ghosts");
        Ok(())
    })
}

fn halo_packed(cart: &Cart<3>, n: usize, out: &mut [f64], into: &mut [f64]) -> Result<()> {
    let (rank, around) = (cart.rank() as i32, around(cart));
    let lengths: [usize; 27] = std::array::from_fn(|k| {
        [k / 9, k / 3 % 3, k % 3].map(|step| if step == 1 { n } else { 1 }).iter().product()
    });
    let is_neighbor = |&(k, _): &(usize, &mut [f64])| k != 13;
    measure(cart, "halo_packed", n, |pass| {
        cart.scope(|scope| {
            for (k, room) in into.chunks_mut(n * n).take(27).enumerate().filter(is_neighbor) {
                scope.irecv(around[k], 26 - k as u32, &mut room[..lengths[k]])?;
            }
            for (k, room) in out.chunks_mut(n * n).take(27).enumerate().filter(is_neighbor) {
                fill(&mut room[..lengths[k]], pass + rank + k as i32);
                scope.isend(around[k], k as u32, &room[..lengths[k]])?;
            }
            Ok(())
        })?;
        for (k, room) in into.chunks_mut(n * n).take(27).enumerate().filter(is_neighbor) {
            check(&room[..lengths[k]], pass + (around[k] + 26 - k) as i32, 1);
        }
        Ok(())
    })
}
