use std::array::from_fn;
use std::ops::Range;
use std::time::Duration;

use rmpi::{Any, Cart, Halo, Options, Partition, Result};

use crate::{allocations, alone, assert_fails, on, on_each_fabric};

/// One rank's part of a grid whose every cell holds its own global index.
struct Case<const D: usize> {
    halo: Halo<usize>,
    before: Vec<usize>,
    after: Vec<usize>,
}

impl<const D: usize> Case<D> {
    /// `blocks` has each axis's ranges, by coordinate.
    fn new(cart: &Cart<D>, blocks: &[Partition; D], width: usize, corners: bool) -> Result<Self> {
        let own: [Range<usize>; D] = from_fn(|axis| blocks[axis].range(cart.coordinates()[axis]));
        let shape = own.each_ref().map(Range::len);
        let untouched = usize::MAX - cart.rank();
        // Each cell's global index, unless it is off the grid, and on how many axes it is a ghost.
        let mut cells = vec![(Some(0), 0)];
        for (axis, own) in own.iter().enumerate() {
            let total = blocks[axis].ranges().last().unwrap().end as isize;
            let own = own.start as isize..own.end as isize;
            let extend = |(index, crossings): (Option<usize>, usize), at: isize| {
                let is_on_grid = cart.periodic()[axis] || (0..total).contains(&at);
                let index = index.filter(|_| is_on_grid);
                let index =
                    index.map(|index| index * total as usize + at.rem_euclid(total) as usize);
                (index, crossings + usize::from(!own.contains(&at)))
            };
            let padded = own.start - width as isize..own.end + width as isize;
            let along = |cell| padded.clone().map(move |at| extend(cell, at));
            cells = cells.into_iter().flat_map(along).collect();
        }
        let filled_up_to = |most: usize| {
            let is_filled = |crossings| crossings <= most && !shape.contains(&0);
            let value = |&(index, crossings): &(Option<usize>, usize)| {
                index.filter(|_| is_filled(crossings)).unwrap_or(untouched)
            };
            cells.iter().map(value).collect()
        };
        let plan = if corners { Cart::halo_with_corners } else { Cart::halo };
        let after = filled_up_to(if corners { D } else { 1 });
        Ok(Self { halo: plan(cart, shape, width)?, before: filled_up_to(0), after })
    }

    fn even(cart: &Cart<D>, cells: [usize; D], width: usize, corners: bool) -> Result<Self> {
        let blocks = from_fn(|axis| Partition::even(0..cells[axis], cart.dims()[axis]).unwrap());
        Self::new(cart, &blocks, width, corners)
    }

    fn is_exchanged_rightly(&mut self) -> Result<bool> {
        let mut grid = self.before.clone();
        self.halo.exchange(&mut grid)?;
        Ok(grid == self.after)
    }
}

/// Every mix of periodic axes, with widths from none to more than the whole grid.
fn check_every_plan<const D: usize>(dims: [usize; D], cells: [usize; D]) {
    let ranks = dims.iter().product();
    on(Options::new().nodes((0..ranks).map(|rank| rank / 4)), ranks, move |world| {
        for periodic in (0..1 << D).map(|bits| from_fn(|axis| bits >> axis & 1 == 1)) {
            let cart = world.cart(dims, periodic)?;
            for (width, corners) in [0, 1, 2, 8].into_iter().flat_map(|w| [(w, false), (w, true)]) {
                assert!(
                    Case::even(&cart, cells, width, corners)?.is_exchanged_rightly()?,
                    "{cells:?} on {dims:?}, periodic {periodic:?}, width {width}, corners {corners}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn lines() {
    for (ranks, cells) in [(1, 1), (1, 5), (2, 7), (3, 30), (5, 7), (5, 3)] {
        check_every_plan([ranks], [cells]);
    }
}

#[test]
fn planes() {
    for dims in [[1, 1], [1, 2], [2, 1], [2, 2], [3, 2]] {
        check_every_plan(dims, [7, 5]);
    }
    check_every_plan([3, 3], [2, 4]);
}

#[test]
fn boxes() {
    for dims in [[1, 1, 1], [2, 2, 2], [1, 3, 2]] {
        check_every_plan(dims, [5, 4, 7]);
    }
}

#[test]
fn ghosts_come_from_beyond_an_empty_block() {
    on_each_fabric(4, |world| {
        let blocks = [Partition::weighted(0..6, &[0.0, 1.0, 0.0, 2.0])?];
        assert!(Case::new(&world.cart([0], [true])?, &blocks, 3, false)?.is_exchanged_rightly()?);
        Ok(())
    });
}

#[test]
fn long_edges_survive_flights_that_are_dropped_or_forgotten() {
    on_each_fabric(2, |world| {
        let mut case = Case::even(&world.cart([1, 2], [true; 2])?, [50_000, 4], 1, true)?;
        let stale = vec![7; case.before.len()];
        drop(case.halo.start(&stale)?);
        #[expect(clippy::forget_non_drop, reason = "it must stay safe if that changes")]
        std::mem::forget(case.halo.start(&stale)?);
        drop(stale);
        assert!(case.is_exchanged_rightly()?);

        let _unfinished = case.halo.start(&case.before)?;
        std::mem::forget(case.halo);
        drop(case.before);
        world.barrier()
    });
}

#[test]
fn plans_meet_neither_each_other_nor_the_programs_messages() {
    on_each_fabric(2, |world| {
        let cart = world.cart([2], [true])?;
        let mut wildcard = cart.irecv(Any, Any, vec![0_usize; 2])?;
        let mut cases = [Case::even(&cart, [4], 1, false)?, Case::even(&cart, [8], 1, false)?];
        cases.rotate_left(world.rank());
        let [first, second] = &mut cases;
        let flights = (first.halo.start(&first.before)?, second.halo.start(&second.before)?);
        flights.1.finish(&mut second.before)?;
        flights.0.finish(&mut first.before)?;
        assert!(cases.iter().all(|case| case.before == case.after));
        assert_eq!(wildcard.test()?, None);
        Ok(())
    });
}

#[test]
fn exchanges_stop_allocating() {
    on_each_fabric(4, |world| {
        let Case { mut halo, before: mut grid, after } =
            Case::even(&world.cart([4, 1], [true; 2])?, [16, 16], 2, true)?;
        // The engine's pools grow until they have met the worst order of arrival.
        let mut quiet_batches = 0;
        for _ in 0..10 {
            let batch = || (0..50).try_for_each(|_| halo.exchange(&mut grid));
            let (outcome, allocated) = allocations::during(batch);
            outcome?;
            quiet_batches += usize::from(allocated.count == 0);
        }
        assert!(quiet_batches >= 2 && grid == after, "{quiet_batches} batches allocated nothing");
        Ok(())
    });
}

#[test]
fn every_exchange_brings_its_own_edges_though_ranks_run_ahead_or_sleep() {
    on(Options::new().nodes([0, 0, 0, 1]), 4, |world| {
        let Case { mut halo, before, after } =
            Case::even(&world.cart([2, 2], [true; 2])?, [9, 40], 2, true)?;
        for round in 0..300 {
            if round % 25 == world.rank() {
                std::thread::sleep(Duration::from_millis(10));
            }
            let marked = |cells: &[usize]| Vec::from_iter(cells.iter().map(|it| it ^ round << 16));
            let mut grid = marked(&before);
            halo.exchange(&mut grid)?;
            assert_eq!(grid, marked(&after));
        }
        Ok(())
    });
}

#[test]
fn a_neighbor_with_another_element_type_is_named() {
    on_each_fabric(2, |world| {
        let cart = world.cart([2], [true])?;
        match world.rank() {
            0 => assert_fails(cart.halo([2], 1)?.exchange(&mut [0_f32; 4]), "sent i32"),
            _ => assert_fails(cart.halo([2], 1)?.exchange(&mut [0_i32; 4]), "sent f32"),
        }
        Ok(())
    });
}

#[test]
fn ranks_that_disagree_all_fail() {
    on_each_fabric(4, |world| {
        let (cart, odd_one) = (world.cart([2, 2], [false; 2])?, usize::from(world.rank() == 3));
        assert_fails(
            cart.halo::<f64>([4 + odd_one, 4], 1),
            "length along axis 0 at coordinate 1: they give 4 and 5",
        );
        assert_fails(cart.halo::<f64>([4, 4], 1 + odd_one), "width: they give 1 and 2");
        let plan = [Cart::halo::<f64>, Cart::halo_with_corners][odd_one];
        assert_fails(plan(&cart, [4, 4], 1), "corners");
        assert_fails(cart.halo::<f64>([4, 4], usize::MAX), "fits in no memory");
        Ok(())
    });
}

#[test]
fn a_grid_of_another_length_is_refused_and_the_plan_lives_on() {
    alone(|world| {
        let mut halo = world.cart([1], [true])?.halo([2], 1)?;
        assert_fails(halo.start(&[0; 2]), "4 cells ([4] with its ghosts), but this one has 2");
        assert_fails(halo.start(&[0; 4])?.finish(&mut [0; 5]), "but this one has 5");
        let mut grid = [0, 1, 2, 0];
        halo.exchange(&mut grid)?;
        assert_eq!(grid, [2, 1, 2, 1]);
        Ok(())
    });
}
