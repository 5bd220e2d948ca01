//! Ranks times threads: each rank integrates its share of a curve on a rayon pool, whose threads
//! also communicate.
//!
//!     cargo run --release -- -n 4 -npernode 2 --example hybrid
//!
//! `RAYON_NUM_THREADS` sets the threads of each rank. By default a node's ranks share its cores.

use std::f64::consts::PI;
use std::process::ExitCode;
use std::{env, thread};

use rayon::prelude::*;
use rmpi::op::Sum;
use rmpi::{Any, Comm, Error, Partition, Result, SplitType};

const TILES: usize = 256;
const STEPS_PER_TILE: usize = 50_000;

fn main() -> ExitCode {
    rmpi::run(|world| {
        let pool = thread_pool(&world)?;
        let tiles = Partition::even(0..TILES, world.size())?.range(world.rank());

        // Any thread may use a communicator. Each sends its tile's area to rank 0, tagged with the
        // tile. A buffered send never waits for the receiver, which is still busy with its own.
        let report = |tile: usize| world.bsend(0, tile as u32, &area_of(tile));
        pool.install(|| tiles.into_par_iter().try_for_each(report))?;

        let Some(threads) = world.reduce(0, pool.current_num_threads(), Sum)? else {
            return Ok(());
        };
        let mut areas = [f64::NAN; TILES];
        for _ in 0..TILES {
            let mut area = 0.0;
            let status = world.recv_into(Any, Any, &mut area)?;
            areas[status.tag as usize] = area;
        }
        // Added in the tiles' order, so no schedule changes the result.
        let pi: f64 = areas.iter().sum();
        assert!((pi - PI).abs() < 1e-11, "the integral is {pi}");
        println!("pi is {pi}, by {threads} threads on {} ranks", world.size());
        Ok(())
    })
}

fn thread_pool(world: &Comm) -> Result<rayon::ThreadPool> {
    let ranks_on_node = world.split_type(SplitType::Shared, 0)?.size();
    let mut builder = rayon::ThreadPoolBuilder::new();
    if env::var_os("RAYON_NUM_THREADS").is_none() {
        builder =
            builder.num_threads((thread::available_parallelism()?.get() / ranks_on_node).max(1));
    }
    builder.build().map_err(Error::other)
}

/// One tile's part of the integral of 4 / (1 + x²) from 0 to 1, by the midpoint rule.
fn area_of(tile: usize) -> f64 {
    let width = 1.0 / (TILES * STEPS_PER_TILE) as f64;
    let steps = tile * STEPS_PER_TILE..(tile + 1) * STEPS_PER_TILE;
    let heights = steps.map(|step| 4.0 / (1.0 + ((step as f64 + 0.5) * width).powi(2)));
    heights.sum::<f64>() * width
}
