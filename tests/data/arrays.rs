use ndarray::{Array, Array2, Array3, ArrayView, ShapeBuilder, arr0, array, s};

use crate::{alone, on_each_fabric};

#[test]
fn views_of_any_stride_are_sent_in_logical_order() {
    alone(|world| {
        let cube = Array3::from_shape_fn((3, 4, 5), |(i, j, k)| (100 * i + 10 * j + k) as u32);
        let (row, point) = (array![1, 2], arr0(9));
        let views = [
            cube.view().into_dyn(),
            cube.t().into_dyn(),
            cube.slice(s![..;-1, 1..3, ..;2]).into_dyn(),
            cube.slice(s![1, ..;-3, 2..3]).into_dyn(),
            cube.slice(s![..;-1, ..;-1, ..;-1]).into_dyn(),
            cube.slice(s![.., 2..2, ..;2]).into_dyn(),
            cube.view().permuted_axes([1, 2, 0]).into_dyn(),
            row.broadcast((3, 2)).unwrap().into_dyn(),
            point.view().into_dyn(),
        ];
        for view in views {
            world.send(0, 0, &view)?;
            assert_eq!(world.recv::<u32>(0, 0)?.0, Vec::from_iter(view.iter().copied()));
        }
        Ok(())
    });
}

#[test]
fn long_messages_go_from_one_strided_view_to_another() {
    on_each_fabric(2, |world| {
        let source = Array2::from_shape_fn((900, 301), |(i, j)| (1000 * i + j) as f64);
        let part: ArrayView<f64, _> = source.slice(s![..;-2, 1..]);
        if world.rank() == 0 {
            return world.send(1, 0, &part);
        }
        let mut target = Array::zeros((452, 600).f());
        let mut expected = target.clone();
        expected.slice_mut(s![1..451, ..;-2]).assign(&part);
        world.recv_into(0, 0, &mut target.slice_mut(s![1..451, ..;-2]))?;
        assert!(target == expected);
        Ok(())
    });
}

#[test]
fn requests_own_arrays_and_a_shared_array_is_copied_before_it_is_written() {
    alone(|world| {
        let incoming = world.irecv(0, 0, Array2::<i32>::zeros((2, 2).f()))?;
        world.isend(0, 0, array![[1, 2], [3, 4]])?.wait()?;
        let original = incoming.wait()?.0.into_shared();
        assert_eq!(original, array![[1, 2], [3, 4]]);

        let mut shared = original.clone();
        world.sendrecv(0, 0, &original.t(), 0, 0, &mut shared)?;
        assert_eq!((shared.t(), original[[0, 1]]), (original.view(), 2));
        Ok(())
    });
}

#[test]
fn collectives_and_scopes_take_views_by_value_and_allocate_nothing() {
    use rmpi::call::{Allreduce, Alltoall, Blocks, RecvFrom, SendTo};
    on_each_fabric(2, |world| {
        let numbered =
            |rank: usize| Array2::from_shape_fn((4, 6), |(i, j)| 100 * rank + 10 * i + j);
        let (other, own, mut grid) =
            (1 - world.rank(), numbered(world.rank()), Array2::<usize>::zeros((3, 8)));
        let mut turn = || {
            let blocks = Blocks::new(own.axis_chunks_iter(ndarray::Axis(1), 3));
            world.call(Alltoall::new(blocks, grid.view_mut().reversed_axes()))?;
            world.scope(|scope| {
                let (first, second) = grid.multi_slice_mut((s![.., 0], s![.., 1]));
                scope.start(RecvFrom::new(other, 0, first))?;
                scope.start(SendTo::new(other, 0, own.slice(s![1.., 5])))?;
                scope.start(Allreduce::in_place(second, rmpi::op::Max)).map(drop)
            })
        };
        let turns = Vec::from_iter((0..30).map(|_| crate::allocations::during(&mut turn)));
        assert_eq!(turns.iter().map(|(_, seen)| seen.count).min(), Some(0));
        assert_eq!(grid.column(0), numbered(other).slice(s![1.., 5]));
        assert_eq!(grid.column(1), numbered(0).slice(s![1, 3..]));
        assert_eq!(
            grid.slice(s![.., 4..]).t(),
            numbered(1).slice(s![.., 3 * world.rank()..3 * world.rank() + 3])
        );
        turns.into_iter().try_for_each(|(outcome, _)| outcome)
    });
}
