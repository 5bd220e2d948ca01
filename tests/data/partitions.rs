use std::ops::Range;

use proptest::prelude::*;
use rmpi::Partition;

use crate::assert_fails;

fn assert_covers(partition: &Partition, global: Range<usize>) {
    assert!(partition.ranges().iter().cloned().flatten().eq(global.clone()));
    for index in 0..global.end + 2 {
        let found = partition.locate(index).map(|(rank, local)| partition.range(rank).nth(local));
        assert_eq!(found, global.contains(&index).then_some(Some(index)));
    }
}

proptest! {
    #[test]
    fn even_blocks_differ_by_one_at_most(start in 0..5_usize, length in 0..50_usize, ranks in 1..20_usize) {
        let partition = Partition::even(start..start + length, ranks)?;
        assert_covers(&partition, start..start + length);
        let lengths = Vec::from_iter(partition.ranges().iter().map(Range::len));
        prop_assert!(lengths.iter().rev().is_sorted() && lengths[0] - lengths[ranks - 1] <= 1);
    }

    #[test]
    fn weighted_blocks_are_within_one_of_their_share(
        length in 0..200_usize,
        weights in prop::collection::vec(prop_oneof![Just(0.0), 0.1..9.0], 1..9),
    ) {
        let total: f64 = weights.iter().sum();
        prop_assume!(total > 0.0);
        let partition = Partition::weighted(3..3 + length, &weights)?;
        assert_covers(&partition, 3..3 + length);
        for (range, weight) in partition.ranges().iter().zip(weights) {
            prop_assert!((range.len() as f64 - weight / total * length as f64).abs() <= 1.0);
            prop_assert!(weight > 0.0 || range.is_empty());
        }
    }
}

#[test]
fn the_longest_ranges_do_not_overflow() -> rmpi::Result<()> {
    let last = usize::MAX - 1;
    assert_eq!(Partition::even(0..usize::MAX, 3)?.locate(last), Some((2, last / 3)));
    let odd = (1 << 60) + 1;
    assert_eq!(Partition::weighted(0..odd, &[1.0, 0.0])?.ranges(), [0..odd, odd..odd]);
    Ok(())
}

#[test]
fn senseless_arguments_are_named() {
    assert_fails(Partition::even(0..5, 0), "cannot divide 0..5 among 0 ranks");
    assert_fails(Partition::even(Range { start: 5, end: 2 }, 1), "cannot divide 5..2");
    assert_fails(Partition::weighted(0..5, &[1.0, -2.0]), "rank 1's weight is -2");
    assert_fails(Partition::weighted(0..5, &[f64::NAN]), "rank 0's weight is NaN");
    assert_fails(Partition::weighted(0..5, &[0.0, 0.0]), "the 2 weights add up to 0");
    assert_fails(Partition::weighted(0..5, &[]), "the 0 weights add up to 0");
}
