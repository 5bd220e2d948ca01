//! Lengths on both sides of the selection table's thresholds.

use std::time::Duration;

use rmpi::op::Sum;

use crate::{block, joined, on_every_layout, try_job_within};

#[test]
fn broadcasts_and_reductions() {
    on_every_layout(|world| {
        let (rank, size, root) = (world.rank(), world.size(), world.size() - 1);
        for count in [4_001, 9_001, 70_001, 700_001] {
            let own = block(rank, 0, count);
            let sum_of = |ranks: usize| -> Vec<u32> {
                let offset = (0..ranks as u32).sum::<u32>() * 100;
                block(0, 0, count)
                    .iter()
                    .map(|value| value.wrapping_mul(ranks as u32).wrapping_add(offset))
                    .collect()
            };
            let (mut values, total) = (own.clone(), sum_of(size));
            world.broadcast(root, &mut values)?;
            assert!(values == block(root, 0, count), "broadcast of {count}");
            world.allreduce_into(&own, &mut values, Sum)?;
            assert!(values == total, "allreduce of {count}");
            assert!(world.iallreduce(own.clone(), Sum)?.wait()? == total, "iallreduce of {count}");
            world.scan_into(&own, &mut values, Sum)?;
            assert!(values == sum_of(rank + 1), "scan of {count}");
            world.reduce_into(root, &own, &mut values, Sum)?;
            assert!(rank != root || values == total, "reduce of {count}");
            let share = count / size;
            assert!(
                world.reduce_scatter(&own[..share * size], Sum)? == total[rank * share..][..share],
                "shares of {count}"
            );
        }
        Ok(())
    });
}

#[test]
fn blocks() {
    on_every_layout(|world| {
        let (rank, root) = (world.rank(), world.size() - 1);
        for count in [1_024, 1_025, 2_049, 150_001] {
            let (row, column) = (
                joined(&world, |to| block(rank, to, count)),
                joined(&world, |from| block(from, rank, count)),
            );
            assert!(world.alltoall(&row)? == column, "alltoall of {count}");
            assert!(world.scatter(root, &row)? == block(root, rank, count), "scatter of {count}");
            let own = block(rank, root, count);
            assert!(
                world.gather(root, &own)? == (rank == root).then_some(column),
                "gather of {count}"
            );
            assert!(
                world.allgather(&own)? == joined(&world, |from| block(from, root, count)),
                "allgather of {count}"
            );
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn a_gather_of_more_than_four_gibibytes_from_one_rank() {
    const BYTES: usize = (1 << 32) + 1;
    let pattern: Vec<u8> = (0..251 * 4096).map(|at| (at % 251) as u8).collect();
    for nodes in [[0, 0], [0, 1]] {
        let pattern = pattern.clone();
        let outcome = try_job_within(Duration::from_secs(600), &nodes, move |world| {
            let mut input = pattern.repeat(world.rank() * BYTES.div_ceil(pattern.len()));
            input.truncate(BYTES);
            if let Some(parts) = world.gatherv(0, &input)? {
                assert_eq!(parts[1].len(), BYTES);
                assert!(parts[1].chunks(pattern.len()).all(|chunk| pattern.starts_with(chunk)));
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
