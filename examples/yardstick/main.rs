//! The twin of `benches/yardstick/yardstick.c`: the same work and checks, on rmpi.
//!
//! Prints `case,microseconds` rows; lower is better. Each figure is the median of several timed
//! batches, and each case checks the data it moved.
//!
//! Usage: `yardstick [start] [p2p] [coll] [app]` (no word: all; p2p uses ranks 0 and 1)

mod bench;
mod collectives;
mod point_to_point;
mod sor;

use std::process::ExitCode;

use bench::Bench;
use point_to_point::{DEPTH, WINDOW};

const GROUPS: [&str; 4] = ["start", "p2p", "coll", "app"];
const MAX_BYTES: usize = 4 << 20;

pub(crate) fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    if let Some(word) = words.iter().find(|word| !GROUPS.iter().any(|group| word == group)) {
        eprintln!("yardstick: no group {word:?}; there are {}", GROUPS.join(", "));
        return ExitCode::from(2);
    }
    let wanted = |group: &str| words.is_empty() || words.iter().any(|word| word == group);

    rmpi::run(|world| {
        let mut bench = Bench::new(world.clone());
        if !(2..=sor::N).contains(&bench.size) {
            return Err(format!("yardstick needs 2 to {} ranks", sor::N).into());
        }
        if wanted("start") {
            collectives::first_contact(&bench)?;
        }
        if wanted("p2p") || wanted("coll") {
            bench.allocate(MAX_BYTES, if bench.rank < 2 { WINDOW << 20 } else { MAX_BYTES });
        }
        if wanted("p2p") {
            for bytes in [8, 1 << 10, 16 << 10, 256 << 10, 4 << 20] {
                bench.measure("pingpong", point_to_point::pingpong, bytes, 2)?;
            }
            for bytes in [8, 4 << 10, 1 << 20] {
                bench.measure("stream", point_to_point::stream, bytes, WINDOW)?;
            }
            bench.measure("deep_queue", point_to_point::deep_queue, 4, DEPTH)?;
        }
        if wanted("coll") {
            bench.measure("barrier", collectives::barrier, 0, 1)?;
            for bytes in [8, 1 << 20] {
                bench.measure("bcast", collectives::bcast, bytes, 1)?;
            }
            for bytes in [8, 16 << 10, 4 << 20] {
                bench.measure("allreduce", collectives::allreduce, bytes, 1)?;
            }
            bench.measure("allgather", collectives::allgather, 1 << 10, 1)?;
            for bytes in [8, 64 << 10] {
                bench.measure("alltoall", collectives::alltoall, bytes, 1)?;
            }
            bench.measure("split", collectives::split, 0, 1)?;
        }
        if wanted("app") {
            let mut strip = sor::Strip::new();
            bench.measure("sor_sweep", |bench, n| strip.sweep(bench, n), sor::N, 1)?;
        }
        Ok(())
    })
}
