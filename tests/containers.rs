//! Another crate's strided containers, as buffers.

use nalgebra::DMatrix;
use rmpi::call::{Allreduce, RecvFrom, SendTo};
use rmpi::op::Sum;
use rmpi::{View, ViewMut};

fn numbered(rank: usize) -> DMatrix<usize> {
    DMatrix::from_fn(4, 5, |row, column| 100 * rank + 10 * row + column)
}

#[test]
fn a_row_of_a_matrix_arrives_in_a_block_of_another() {
    let matrices = rmpi::local(2, |world| {
        let (other, source, mut target) = (1 - world.rank(), numbered(world.rank()), numbered(9));
        let (row, mut block) = (source.view((2, 1), (1, 4)), target.view_mut((1, 2), (2, 2)));
        world.scope(|scope| {
            scope.start(RecvFrom::new(other, 0, ViewMut::of(block.iter_mut())))?;
            scope.start(SendTo::new(other, 0, View::of(row.iter())))?;
            Ok(())
        })?;
        Ok(target)
    });
    let mut expected = numbered(9);
    expected.view_mut((1, 2), (2, 2)).copy_from_slice(&[121, 122, 123, 124]);
    assert_eq!(matrices.unwrap()[0], expected);
}

#[test]
fn a_matrix_by_columns_travels_by_rows() {
    rmpi::local(1, |world| {
        let matrix = numbered(0);
        let (shape, strides) = (matrix.shape().into(), <[_; 2]>::from(matrix.strides()));
        world.send(
            0,
            0,
            &View::strided(matrix.as_slice(), 0, shape, strides.map(|it| it as isize))?,
        )?;
        assert_eq!(world.recv::<usize>(0, 0)?.0, matrix.transpose().as_slice());
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_reduction_leaves_the_rest_of_a_matrix_alone() {
    let matrices = rmpi::local(3, |world| {
        let mut matrix = numbered(world.rank());
        world.call(Allreduce::in_place(ViewMut::of(matrix.row_mut(3).iter_mut()), Sum))?;
        Ok(matrix)
    });
    let mut expected = numbered(1);
    expected.row_mut(3).iter_mut().for_each(|value| *value *= 3);
    assert_eq!(matrices.unwrap()[1], expected);
}
