//! Operators, the order of operands, and the bits of floating-point results.

use bytemuck::{Pod, Zeroable};
use rmpi::op::*;

use crate::{LAYOUTS, job, on_every_layout};

/// A run of ranks. Joining two is associative, and shows any gap or swap.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Run {
    first: u16,
    last: u16,
    faults: u16,
}

fn run(first: usize, last: usize) -> Run {
    Run { first: first as u16, last: last as u16, faults: 0 }
}

fn join(left: Run, right: Run) -> Run {
    let faults = left.faults + right.faults + u16::from(left.last + 1 != right.first);
    Run { first: left.first, last: right.last, faults }
}

#[test]
fn every_form_keeps_a_closure_in_rank_order() {
    on_every_layout(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (own, all) = (run(rank, rank), run(0, size - 1));
        let (through_mine, before_mine) =
            (run(0, rank), rank.checked_sub(1).map(|last| run(0, last)));
        let written = |call: &dyn Fn(&mut [Run]) -> rmpi::Result<()>| {
            let mut values = [own; 2];
            call(&mut values).map(|()| values)
        };

        assert_eq!(world.allreduce(own, join)?, all);
        assert_eq!(written(&|values| world.allreduce_into(&[own; 2], values, join))?, [all; 2]);
        assert_eq!(written(&|values| world.allreduce_in_place(values, join))?, [all; 2]);
        assert_eq!(world.iallreduce(vec![own], join)?.wait()?, [all]);
        for root in 0..size {
            let result = (rank == root).then_some(all);
            assert_eq!(world.reduce(root, own, join)?, result);
            assert_eq!(
                written(&|values| world.reduce_into(root, &[own; 2], values, join))?,
                [result.unwrap_or(own); 2]
            );
            assert_eq!(
                written(&|values| world.reduce_in_place(root, values, join))?,
                [result.unwrap_or(own); 2]
            );
            assert_eq!(world.ireduce(root, vec![own], join)?.wait()?, result.map(|all| vec![all]));
        }

        assert_eq!(world.scan(own, join)?, through_mine);
        assert_eq!(written(&|values| world.scan_into(&[own; 2], values, join))?, [through_mine; 2]);
        assert_eq!(world.iscan(vec![own], join)?.wait()?, [through_mine]);
        assert_eq!(world.exscan(own, join)?, before_mine);
        assert_eq!(
            written(&|values| world.exscan_into(&[own; 2], values, join))?,
            [before_mine.unwrap_or(own); 2]
        );
        assert_eq!(world.iexscan(vec![own], join)?.wait()?, before_mine.map(|run| vec![run]));
        Ok(())
    });
}

#[test]
fn reduce_scatter_deals_out_the_right_blocks() {
    on_every_layout(|world| {
        let (rank, size) = (world.rank(), world.size());
        let input =
            |count: usize| (0..count).map(|at| run(at + rank, at + rank)).collect::<Vec<_>>();
        let result = |first: usize, count: usize| {
            (first..first + count).map(|at| run(at, at + size - 1)).collect::<Vec<_>>()
        };
        assert_eq!(world.reduce_scatter(&input(2 * size), join)?, result(2 * rank, 2));
        assert_eq!(world.ireduce_scatter(input(size), join)?.wait()?, result(rank, 1));

        let counts: Vec<_> = (0..size).map(|rank| rank % 3).collect();
        let (input, expected) =
            (input(counts.iter().sum()), result(counts[..rank].iter().sum(), counts[rank]));
        assert_eq!(world.reduce_scatterv(&input, &counts, join)?, expected);
        assert_eq!(world.ireduce_scatterv(input, &counts, join)?.wait()?, expected);
        Ok(())
    });
}

#[test]
fn predefined_operators() {
    job(&[0, 1, 0, 1, 1], |world| {
        let rank = world.rank();
        assert_eq!(world.allreduce(100_u8, Sum)?, 244);
        assert_eq!(world.allreduce([rank as f32 + 1.0, -1.0], Product)?, [120.0, -1.0]);
        assert_eq!(
            (world.allreduce(2 - rank as i64, Min)?, world.allreduce(rank as u128, Max)?),
            (-2, 4)
        );
        assert!(world.allreduce(if rank == 2 { f64::NAN } else { 1.0 }, Max)?.is_nan());
        let flags = [true, rank == 3, rank < 2, false];
        assert_eq!(world.allreduce(flags[0], LogicalAnd)?, world.allreduce(flags[1], LogicalOr)?);
        assert_eq!(
            world.iallreduce(flags.to_vec(), LogicalXor)?.wait()?,
            [true, true, false, false]
        );
        let bits = 0x100_u32 | 1 << rank | u32::from(rank == 1);
        assert_eq!(world.allreduce(bits, BitwiseAnd)?, 0x100);
        assert_eq!(
            (world.allreduce(bits, BitwiseOr)?, world.allreduce(bits, BitwiseXor)?),
            (0x11f, 0x11e)
        );
        let found = Located::new([3.0_f32, 1.0, 7.0, 1.0, 7.0][rank], rank);
        assert_eq!(world.allreduce(found, MinLoc)?, Located::new(1.0, 1));
        assert_eq!(world.allreduce(found, MaxLoc)?, Located::new(7.0, 2));
        let limit = 7;
        assert_eq!(
            world
                .allreduce(rank, Commutative(|left: usize, right: usize| (left + right) % limit))?,
            3
        );
        Ok(())
    });
}

/// Of both signs and many magnitudes, so that each grouping of a sum rounds differently.
fn awkward(index: usize) -> f64 {
    (index as f64 + 0.1).sin() * 10_f64.powi(index as i32 % 7)
}

#[test]
fn a_float_sum_has_the_same_bits_on_every_rank_in_every_form_length_and_run() {
    const KINDS: usize = 64;
    let sums = |world: rmpi::Comm| {
        let (rank, size) = (world.rank(), world.size());
        let terms: Vec<f64> = (0..KINDS).map(|at| awkward(at * size + rank)).collect();
        let sums =
            terms.iter().map(|&term| world.allreduce(term, Sum)).collect::<Result<Vec<_>, _>>()?;
        for repeats in [size, 20 * size, 700 * size] {
            let (input, expected) = (terms.repeat(repeats), sums.repeat(repeats));
            let mut output = input.clone();
            world.allreduce_in_place(&mut output, Sum)?;
            assert!(
                output == expected && world.iallreduce(input.clone(), Sum)?.wait()? == expected,
                "{repeats}"
            );
            assert!(world.reduce_scatter(&input, Sum)? == sums.repeat(repeats / size), "{repeats}");
            for root in 0..size {
                world.reduce_into(root, &input, &mut output, Sum)?;
                assert!(output == expected, "{repeats} to root {root}");
            }
        }
        Ok(sums)
    };
    for nodes in LAYOUTS {
        let results = [job(nodes, sums), job(nodes, sums)].concat();
        assert!(results.iter().all(|result| *result == results[0]), "on nodes {nodes:?}");
    }
}

#[test]
fn the_exact_sum_does_not_depend_on_who_holds_which_terms() {
    on_every_layout(|world| {
        let (rank, size) = (world.rank(), world.size());
        let noise = (0..1000).map(|at| awkward(at) * 1e290);
        let terms: Vec<f64> =
            noise.clone().chain([0.1; 10]).chain(noise.map(|term| -term)).collect();
        assert_eq!(world.exact_sum(terms.iter().skip(rank).step_by(size))?, 1.0);
        assert_eq!(
            world
                .iexact_sum(terms.chunks(terms.len().div_ceil(size)).nth(rank).unwrap())?
                .wait()?,
            1.0
        );
        assert_eq!(world.exact_sum(if rank == size - 1 { &terms[..] } else { &[] })?, 1.0);
        assert!(world.exact_sum(&terms[..0])?.is_sign_positive());
        assert_eq!(world.exact_sum([1e30_f32, -0.5, -1e30])?, -0.5 * size as f32);
        assert_eq!(
            world.exact_sum([if rank == 0 { f64::INFINITY } else { f64::MIN }])?,
            f64::INFINITY
        );
        Ok(())
    });
}
