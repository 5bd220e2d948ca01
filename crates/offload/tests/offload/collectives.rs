//! Collectives and halo plans on resident data, against the same calls on the host.

use rmpi::call::{Allgather, Allreduce, Alltoall, Blocks, Ranges, ReduceScatter, Scan};
use rmpi::op::{BitwiseXor, LogicalXor, Max, Min, Op, Product, Sum};
use rmpi::{Comm, Layout, Partition, Result};
use rmpi_offload::{Plain, Server, Target};

use crate::harness::{Kind, assert_fails, job, job_on_nodes, numbers};
use crate::kernels::kernel;

on_every_target! {
    an_allreduce_has_the_bits_of_the_hosts_on_any_placement
    operators_on_the_device_are_those_of_the_host
    data_is_broadcast_gathered_and_traded
    ranks_that_disagree_are_told
    a_halo_fills_the_ghosts_that_the_hosts_does
    a_ghost_plan_fills_the_ghosts_that_the_hosts_does
    calls_take_resident_data_beside_the_hosts
}

/// Long enough to be reduced on the devices.
const LONG_BYTES: usize = (1 << 20) + 40;

fn allreduce<T: Plain>(
    world: &Comm,
    target: &Target,
    bytes: usize,
    op: impl Op<T> + Copy,
    value: fn(u64) -> T,
) -> Result<()> {
    let scrambled = |at: usize| {
        ((at * world.size() + world.rank()) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 7
    };
    let mut expected =
        Vec::from_iter((0..bytes / size_of::<T>() + 1).map(|at| value(scrambled(at))));
    let mut values = target.resident(&expected)?;
    world.allreduce_in_place(&mut expected[1..], op)?;
    values.part_mut(1..)?.allreduce_in_place(world, op)?;
    let same = bytemuck::cast_slice::<T, u8>(&values.to_vec()?)
        == bytemuck::cast_slice::<T, u8>(&expected);
    assert!(same, "{bytes} bytes of {}", std::any::type_name::<T>());
    Ok(())
}

fn an_allreduce_has_the_bits_of_the_hosts_on_any_placement(kind: Kind) {
    for (size, per_node) in [(1, 1), (2, 2), (5, 5), (3, 1), (6, 3), (3, 2)] {
        job_on_nodes(kind, size, per_node, |world, target| {
            let rough =
                |bits: u64| (bits % 1_000_003) as f64 / 7.0 * 10_f64.powi((bits % 9) as i32);
            [0, 24, LONG_BYTES]
                .into_iter()
                .try_for_each(|bytes| allreduce(world, target, bytes, Sum, rough))
        });
    }
}

fn operators_on_the_device_are_those_of_the_host(kind: Kind) {
    job(kind, 3, |world, target| {
        let sometimes_nan =
            |bits: u64| if bits.is_multiple_of(17) { f32::NAN } else { bits as i16 as f32 };
        allreduce(world, target, LONG_BYTES, Max, sometimes_nan)?;
        allreduce(world, target, LONG_BYTES, Min, |bits| bits as i8)?;
        allreduce(world, target, LONG_BYTES, Product, |bits| bits as i32)?;
        allreduce(world, target, LONG_BYTES, BitwiseXor, |bits| bits as u8)?;
        allreduce(world, target, LONG_BYTES, LogicalXor, |bits| (bits % 3) as u16)?;
        allreduce(
            world,
            target,
            LONG_BYTES,
            |left: u64, right: u64| left / 2 + right / 3,
            |bits| bits,
        )
    });
}

fn data_is_broadcast_gathered_and_traded(kind: Kind) {
    job_on_nodes(kind, 3, 2, |world, target| {
        let fill = kernel(target, "late_fill")?;
        for count in [6, 150_000] {
            let (mut values, mut expected) =
                (target.zeroed::<f64>(count)?, numbers(count, world.rank()));
            target.launch(&fill, 1, (&mut values, expected[0], count))?;
            values.alltoall_in_place(world).and(world.alltoall_in_place(&mut expected))?;
            assert!(values.to_vec()? == expected);
            values.allgather_in_place(world).and(world.allgather_in_place(&mut expected))?;
            assert!(values.to_vec()? == expected);
            values.write(&numbers(count, world.rank()))?;
            values.part_mut(1..)?.broadcast(world, 1)?;
            assert!(values.part(1..)?.to_vec()? == numbers(count, 1)[1..]);
            values.on_host(|values| world.scan_in_place(values, Sum))?;
            assert_eq!(values.part(1..2)?.to_vec()?, [(1e7 + 1.0) * (world.rank() + 1) as f64]);
        }
        Ok(())
    });
}

fn ranks_that_disagree_are_told(kind: Kind) {
    job(kind, 2, |world, target| {
        let mut values = target.zeroed::<f64>(200_000 + world.rank())?;
        assert_fails(
            values.allreduce_in_place(world, Sum),
            &["ranks disagree", "allreduce with Sum"],
        );
        assert_fails(
            values.part_mut(..200_000)?.broadcast(world, world.rank()),
            &["ranks disagree"],
        );
        assert_fails(values.broadcast(world, 2), &["rank 2 is out of range"]);
        Ok(())
    });
}

fn a_halo_fills_the_ghosts_that_the_hosts_does(kind: Kind) {
    for (size, per_node, is_periodic) in [(1, 1, false), (1, 1, true), (4, 2, true), (3, 3, false)]
    {
        job_on_nodes(kind, size, per_node, move |world, target| {
            let (cart, fill) =
                (world.cart([0; 3], [is_periodic; 3])?, kernel(target, "late_fill")?);
            let (mut halo, count) = (cart.halo_with_corners::<f64>([9, 10, 11], 2)?, 13 * 14 * 15);
            let mut grid = target.zeroed::<f64>(count)?;
            for round in 0..3 {
                let mut expected = numbers(count, world.rank() + 10 * round);
                target.launch(&fill, 1, (&mut grid, expected[0], count))?;
                halo.exchange(&mut expected).and(grid.exchange(&mut halo))?;
                assert!(grid.to_vec()? == expected);
            }
            assert_fails(grid.part_mut(1..)?.exchange(&mut halo), &["a grid of 2730 cells"]);
            Ok(())
        });
    }
}

#[test]
fn a_rank_with_short_data_is_told_of_one_with_long() {
    let outcome = rmpi::local(3, |world| {
        let clients = world.split(world.rank() / 2, 0)?;
        let Some(&count) = [2, 200_000].get(world.rank()) else {
            return Server::new().serve(&world, 0..2);
        };
        Target::rank(&world, 2)?.zeroed::<f64>(count)?.allreduce_in_place(&clients, Sum)
    });
    assert_fails(outcome, &["ranks disagree on a collective call"]);
}

fn a_ghost_plan_fills_the_ghosts_that_the_hosts_does(kind: Kind) {
    job_on_nodes(kind, 3, 2, |world, target| {
        let needed = (0..400 * world.rank()).map(|at| at * at % 3000);
        let mut ghosts = world.ghosts::<f64>(&Partition::even(0..3000, 3)?, needed)?;
        let mut expected = numbers(ghosts.local_len(), world.rank());
        let mut values = target.resident(&expected)?;
        ghosts.exchange(&mut expected).and(values.exchange(&mut ghosts))?;
        assert!(values.to_vec()? == expected);
        Ok(())
    });
}

/// Rank 1 keeps to the host, and must end with what a target does.
fn calls_take_resident_data_beside_the_hosts(kind: Kind) {
    job_on_nodes(kind, 3, 2, |world, target| {
        for block in [4, 100_000] {
            let mut expected = numbers(3 * block, world.rank());
            let (mut on_host, mut resident) = (expected.clone(), target.resident(&expected)?);
            let mut copy = target.resident(&expected)?;
            let (ranges, every_other) =
                ([1..2, 3..block, block..block + 1], Layout::strided(0..1, block, 2)?);
            macro_rules! alike {
                (|$values:ident| $call:expr) => {
                    let $values = &mut expected;
                    world.call($call)?;
                    world.scope(|scope| {
                        let $values = &mut resident;
                        if world.rank() != 1 {
                            return scope.start($call).map(drop);
                        }
                        let $values = &mut on_host;
                        scope.start($call).map(drop)
                    })?;
                    assert!(
                        expected
                            == if world.rank() == 1 {
                                on_host.clone()
                            } else {
                                resident.to_vec()?
                            }
                    );
                };
            }
            alike!(|values| Scan::in_place(values, Sum));
            alike!(|values| Allgather::new(
                vec![0.5; ranges[world.rank()].len()],
                Ranges(values, &ranges)
            ));
            alike!(|values| ReduceScatter::in_place(values, Max));
            alike!(|values| Alltoall::in_place(values));

            let mut expected = copy.to_vec()?;
            world.call(Allreduce::in_place(every_other.view_mut(&mut expected)?, Sum))?;
            world.call(Allreduce::in_place(copy.view_mut(&every_other)?, Sum))?;
            let parts = (0..3).map(|to| copy.part(to * block..(to + 1) * block));
            world.call(Alltoall::new(
                Blocks::new(parts.collect::<Result<Vec<_>>>()?),
                &mut resident,
            ))?;
            assert!(resident.to_vec()? == world.alltoall(&expected)?);
        }
        Ok(())
    });
}
