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
