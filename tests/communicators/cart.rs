use rmpi::dims_create;

use crate::{assert_refused, on_all_layouts};

#[test]
fn dims_are_as_even_as_can_be() {
    assert!(dims_create(1, []).is_ok());
    assert_eq!(dims_create(7, [0, 0]).unwrap(), [7, 1]);
    assert_eq!(dims_create(72, [0, 0]).unwrap(), [9, 8]);
    assert_eq!(dims_create(16, [0, 0, 0]).unwrap(), [4, 2, 2]);
    assert_eq!(dims_create(6, [0, 3, 0]).unwrap(), [2, 3, 1]);
    assert_eq!(dims_create(1 << 30, [0; 6]).unwrap(), [32; 6]);
    for ranks in 1..400 {
        let [long, middle, short] = dims_create(ranks, [0; 3]).unwrap();
        assert!(long * middle * short == ranks && long >= middle && middle >= short);
        let all = (1..=ranks).flat_map(|a| (1..=a).map(move |c| (a, c)));
        let gaps =
            all.filter(|&(a, c)| ranks % (a * c) == 0 && (c..=a).contains(&(ranks / (a * c))));
        assert_eq!(gaps.map(|(a, c)| a - c).min(), Some(long - short));
    }
    assert_refused(dims_create(7, [0, 3]), "7 ranks cannot form a grid of [0, 3]");
    assert_refused(dims_create(8, [2, 2]), "8 ranks");
    assert_refused(dims_create(0, [0]), "0 ranks");
    assert_refused(dims_create(4, [usize::MAX, 2, 0]), "4 ranks");
}

#[test]
fn shifts_wrap_only_on_periodic_axes() {
    on_all_layouts(6, |world| {
        let cart = world.cart([0, 3], [false, true])?;
        let (rank, [row, column]) = (world.rank(), cart.coordinates());
        assert_eq!((cart.dims(), cart.rank(), row * 3 + column), ([2, 3], rank, rank));
        assert_eq!(cart.shift(0, 1)?, [(None, Some(rank + 3)), (rank.checked_sub(3), None)][row]);
        let along = |steps| Some(row * 3 + (column + steps) % 3);
        assert_eq!(cart.shift(1, -4)?, (along(1), along(2)));
        assert_eq!(cart.shift(0, isize::MIN)?, (None, None));
        assert_eq!((cart.rank_of([1, -1]), cart.rank_of([2, 0])), (Some(5), None));
        assert_eq!(cart.coordinates_of(5)?, [1, 2]);
        assert_refused(cart.coordinates_of(6), "rank 6 is out of range");
        assert_refused(cart.shift(2, 1), "axis 2 is out of range");
        Ok(())
    });
}

#[test]
fn sub_grids_keep_the_axes_asked_for() {
    on_all_layouts(12, |world| {
        let cart = world.cart([2, 3, 2], [true, false, false])?;
        let [x, y, z] = cart.coordinates();
        let plane = cart.sub([2, 0])?;
        assert_eq!((plane.coordinates(), plane.periodic()), ([z, x], [false, true]));
        assert_eq!(plane.allgather(&[world.rank()])?, [0, 6, 1, 7].map(|rank| rank + 2 * y));
        assert_eq!(cart.sub([])?.size(), 1);
        assert_refused(cart.sub([1, 1]), "axis 1 is given twice");
        Ok(())
    });
}

#[test]
fn ranks_that_differ_on_the_grid_are_told() {
    on_all_layouts(2, |world| {
        let outcome = world.cart([[1, 2], [2, 1]][world.rank()], [false; 2]);
        assert_refused(outcome.clone(), "cart ([1, 2]");
        assert_refused(outcome, "cart ([2, 1]");
        Ok(())
    });
}
