//! Sorts keys that are spread over all ranks, so that each ends with a sorted run and lower ranks
//! hold lower keys.
//!
//!     cargo run --release -- -n 8 --example sample_sort

use std::process::ExitCode;

use rmpi::op::{Max, Sum};
use rmpi::{Comm, Partition, Result};

const KEYS: usize = 2_000_000;
/// More samples even out the ranks' shares, and cost more to gather.
const SAMPLES_PER_RANK: usize = 64;

fn main() -> ExitCode {
    rmpi::run(|world| {
        let share = Partition::even(0..KEYS, world.size())?.range(world.rank());
        let keys = Vec::from_iter(share.map(|index| scramble(index as u64)));
        let before = fingerprint(&world, &keys)?;

        let sorted = sample_sort(&world, keys)?;

        assert!(sorted.is_sorted(), "this rank's keys are out of order");
        let greatest_below = world.exscan(sorted.last().copied().unwrap_or(0), Max)?.unwrap_or(0);
        assert!(sorted.iter().all(|&key| key >= greatest_below), "a lower rank has a greater key");
        assert_eq!(fingerprint(&world, &sorted)?, before, "keys were lost or changed");

        if let Some(longest) = world.reduce(0, sorted.len(), Max)? {
            println!("sorted {KEYS} keys on {} ranks; the longest run has {longest}", world.size());
        }
        Ok(())
    })
}

fn sample_sort(world: &Comm, mut keys: Vec<u64>) -> Result<Vec<u64>> {
    keys.sort_unstable();

    // All ranks see the same samples, so all choose the same splitters.
    let step = keys.len().div_ceil(SAMPLES_PER_RANK).max(1);
    let own_samples = Vec::from_iter(keys.iter().copied().skip(step / 2).step_by(step));
    let mut samples = world.allgatherv(&own_samples)?.into_values();
    samples.sort_unstable();

    let mut rest = &keys[..];
    let buckets = (1..=world.size()).map(|next_rank| {
        let splitter = samples.get(next_rank * samples.len() / world.size());
        let count = rest.partition_point(|key| splitter.is_none_or(|splitter| key < splitter));
        let bucket;
        (bucket, rest) = rest.split_at(count);
        bucket
    });
    let mut received = world.alltoallv(buckets)?.into_values();
    // The stable sort finds the senders' sorted runs, and merges them.
    received.sort();
    Ok(received)
}

/// The number of keys on all ranks and a hash of them, neither depending on their order.
fn fingerprint(world: &Comm, keys: &[u64]) -> Result<(usize, u64)> {
    let hash = keys.iter().map(|&key| scramble(key)).fold(0, u64::wrapping_add);
    Ok((world.allreduce(keys.len(), Sum)?, world.allreduce(hash, u64::wrapping_add)?))
}

/// Makes consecutive numbers look random.
fn scramble(number: u64) -> u64 {
    let round = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(round(number)))
}
