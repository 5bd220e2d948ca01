//! Views of containers that rmpi does not know.

use proptest::prelude::*;
use rmpi::{View, ViewMut};

use crate::{alone, assert_fails};

#[test]
fn strides_may_be_negative_or_zero() {
    alone(|world| {
        let values = Vec::from_iter(0..12);
        let packed = |view| Ok::<_, rmpi::Error>(world.sendrecv_vec::<i32>(0, 0, &view?, 0, 0)?.0);
        assert_eq!(packed(View::strided(&values, 11, [2, 2], [-1, -4]))?, [11, 7, 10, 6]);
        assert_eq!(packed(View::strided(&values, 5, [3, 1], [0, isize::MAX]))?, [5; 3]);
        assert_eq!(packed(View::strided(&values, 99, [0, 2], [1, 1]))?, []);
        assert_eq!(packed(Ok(View::of(&values[..0])))?, []);
        Ok(())
    });
}

#[test]
fn a_view_stays_within_its_slice_and_writes_no_value_twice() {
    let mut values = [0_u64; 12];
    for (first, strides) in [(2, [4, 1]), (7, [-4, 1]), (usize::MAX, [1, 1]), (0, [isize::MAX, 1])]
    {
        assert_fails(View::strided(&values, first, [3, 3], strides), "is not within a slice of 12");
    }
    for strides in [[0, 1], [2, 1], [1, 1]] {
        assert_fails(ViewMut::strided(&mut values, 0, [3, 3], strides), "overlap");
    }
    assert!(ViewMut::strided(&mut values, 8, [3, 3], [-4, 1]).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, failure_persistence: None, ..Default::default() })]

    /// Rows of some lengths and steps, so that some are alike and evenly spaced.
    #[test]
    fn any_values_travel_in_the_order_given(rows in prop::collection::vec((0..3_usize, 1..4_usize, 1..3_usize), 0..12)) {
        let mut picked = Vec::new();
        for (gap, count, step) in rows {
            let first = picked.last().map_or(0, |last| last + 1) + gap;
            picked.extend((0..count).map(|at| first + at * step));
        }
        let results = rmpi::local(1, |world| {
            let (values, mut into) = (Vec::from_iter(0..200_usize), vec![0; 200]);
            let places = into.iter_mut().enumerate().filter(|(at, _)| picked.contains(at));
            let mut backwards = ViewMut::of(places.map(|(_, value)| value).rev());
            let out = View::of(picked.iter().rev().map(|&at| &values[at]));
            world.sendrecv(0, 0, &out, 0, 0, &mut backwards)?;
            Ok(into)
        });
        let expected = Vec::from_iter((0..200).map(|at| if picked.contains(&at) { at } else { 0 }));
        prop_assert_eq!(&results.unwrap()[0], &expected);
    }
}
