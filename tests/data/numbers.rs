//! Complex numbers and 16-bit floats.

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use rmpi::Options;
use rmpi::call::{Allreduce, Ranges, ReduceScatter};
use rmpi::op::{Max, Min, Product, Sum, SumInF32};

use crate::{alone, assert_fails, on, on_each_fabric};

#[test]
fn one_format_is_not_received_as_another() {
    on_each_fabric(2, |world| {
        let other = 1 - world.rank();
        let outcome = world.sendrecv_vec::<bf16>(other, 0, &f16::ONE, other, 0);
        assert_fails(outcome, "sent f16 with tag 0, but the receive expects bf16");
        let outcome = world.sendrecv_vec::<Complex32>(other, 0, &Complex64::I, other, 0);
        assert_fails(outcome, "sent Complex<f64> with tag 0, but the receive expects Complex<f32>");
        let outcome = match other {
            0 => world.allreduce(f16::ONE, Sum).map(drop),
            _ => world.allreduce(bf16::ONE, Sum).map(drop),
        };
        assert_fails(outcome, "allreduce (Sum, bf16)");
        Ok(())
    });
}

#[test]
fn they_match_what_c_and_programs_without_the_features_call_them() {
    alone(|world| {
        let number = Complex64::new(1.0, 2.0);
        assert_eq!(world.sendrecv_vec::<[f64; 2]>(0, 0, &number, 0, 0)?.0, [[1.0, 2.0]]);
        assert_eq!(world.sendrecv_vec::<Complex64>(0, 0, &[1.0, 2.0], 0, 0)?.0, [number]);
        assert_eq!(world.sendrecv_vec::<f16>(0, 0, &[f16::ONE.to_ne_bytes()], 0, 0)?.0, [f16::ONE]);
        Ok(())
    });
}

#[test]
fn operators_take_them() {
    on_each_fabric(3, |world| {
        let rank = world.rank() as f32;
        assert_eq!(world.allreduce(Complex32::new(rank, 1.0), Sum)?, Complex32::new(3.0, 3.0));
        assert_eq!(world.allreduce(Complex64::I, Product)?, -Complex64::I);
        let own = f16::from_f32(rank - 1.5);
        let all = [
            world.allreduce(own, Min)?,
            world.allreduce(own, Max)?,
            world.allreduce(own, Product)?,
        ];
        assert_eq!(all.map(f16::to_f32), [-1.5, 0.5, 0.375]);
        assert!(world.allreduce(if rank == 1.0 { bf16::NAN } else { bf16::ONE }, Max)?.is_nan());

        let mut long =
            Vec::from_iter((0..1000_u16).map(|at| bf16::from_f32(f32::from(at % 50) + rank)));
        world.allreduce_in_place(&mut long, Sum)?;
        assert!(
            (0..1000_u16).zip(long).all(|(at, sum)| sum.to_f32() == f32::from(at % 50 * 3 + 3))
        );
        Ok(())
    });
}

#[test]
fn a_sum_in_f32_rounds_once() {
    for nodes in [[0; 3], [0, 0, 1], [0, 1, 2]] {
        on(Options::new().nodes(nodes), 3, |world| {
            // In bf16, 256 + 1 is 256.
            let (rank, own) = (world.rank(), bf16::from_f32([256.0, 1.0, 1.0][world.rank()]));
            let exact = bf16::from_f32(258.0);
            assert_eq!(world.allreduce(own, Sum)?.to_f32(), 256.0);
            assert_eq!(world.allreduce(own, SumInF32)?, exact);
            assert_eq!(world.scan(own, SumInF32)?.to_f32(), [256.0, 256.0, 258.0][rank]);
            let own_f16 = f16::from_f32([2048.0, 1.0, 1.0][rank]);
            assert_eq!(world.iallreduce(vec![own_f16], SumInF32)?.wait()?[0].to_f32(), 2050.0);

            let (mut long, mut untouched) = (vec![own; 200_000], [bf16::PI]);
            world.scope(|scope| scope.start(Allreduce::in_place(&mut long, SumInF32)).map(drop))?;
            assert!(long.iter().all(|&sum| sum == exact));
            world.reduce_into(1, &[own], &mut untouched, SumInF32)?;
            assert_eq!(untouched, [[bf16::PI, exact, bf16::PI][rank]]);
            let (ranges, mut block) = ([0..1, 1..3, 3..6], vec![bf16::ZERO; rank + 1]);
            world.call(ReduceScatter::new(Ranges([own; 6], ranges), &mut block, SumInF32))?;
            assert_eq!(block, vec![exact; rank + 1]);
            Ok(())
        });
    }
}
