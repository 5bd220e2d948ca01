use rmpi::{Layout, Result};

use crate::{alone, assert_fails, on_each_fabric};

/// Layouts of `3 * count` elements in a slice of `8 * count`, each with the indices that it picks.
fn layouts_of(count: usize) -> Result<Vec<(Layout<u32>, Vec<usize>)>> {
    let blocks = (0..count).rev().flat_map(|at| [8 * at + 5..8 * at + 7, 0..0, 8 * at..8 * at + 1]);
    let in_box = |at: &usize| at / (4 * count) == 1 && at % 4 >= 1;
    Ok(vec![
        (Layout::strided(count..4 * count, 1, 0)?, (count..4 * count).collect()),
        (Layout::strided(1..2, 3 * count, 2)?, (0..3 * count).map(|at| 2 * at + 1).collect()),
        (Layout::indexed(blocks.clone())?, blocks.flatten().collect()),
        (
            Layout::subarray([2, count, 4], [1..2, 0..count, 1..4])?,
            (0..8 * count).filter(in_box).collect(),
        ),
    ])
}

/// The longest are past every fabric's eager limit.
#[test]
fn any_layout_is_received_into_any_other_and_touches_nothing_else() {
    on_each_fabric(2, |world| {
        for count in [0, 1, 1_001, 70_001] {
            let (layouts, source) = (layouts_of(count)?, Vec::from_iter(1..=8 * count as u32));
            let pairs = layouts.iter().flat_map(|from| layouts.iter().map(move |to| (from, to)));
            for (pair, ((from, picked), (to, filled))) in pairs.enumerate() {
                let (mut target, mut expected) = (vec![0; 8 * count], vec![0; 8 * count]);
                picked.iter().zip(filled).for_each(|(&from, &to)| expected[to] = source[from]);
                let (out, mut into) = (from.view(&source)?, to.view_mut(&mut target)?);
                let other = 1 - world.rank();
                let status = match pair % 3 {
                    0 => world.sendrecv(other, 0, &out, other, 0, &mut into)?,
                    1 => world.scope(|scope| {
                        scope.isend(other, 0, &out)?;
                        Ok(scope.irecv(other, 0, &mut into)?.wait()?.1)
                    })?,
                    _ => {
                        world.bsend(other, 0, &out)?;
                        world.mprobe(other, 0)?.recv_into(&mut into)?
                    }
                };
                assert_eq!((status.count, to.count()), (3 * count, 3 * count));
                assert!(target == expected, "pair {pair} of layouts, {count} blocks");
            }
        }
        Ok(())
    });
}

#[test]
fn a_column_takes_a_short_message_and_refuses_a_long_or_foreign_one() {
    alone(|world| {
        let (mut grid, column) = ([0_i32; 6], Layout::strided(1..2, 3, 2)?);
        let mut view = column.view_mut(&mut grid)?;
        assert_eq!(world.sendrecv(0, 0, &[7, 8], 0, 0, &mut view)?.count, 2);
        assert_fails(world.sendrecv(0, 0, &[9; 4], 0, 0, &mut view), "sent 16 bytes");
        assert_fails(world.sendrecv(0, 0, &[9_f32], 0, 0, &mut view), "sent f32");
        world.sendrecv_in_place(0, 0, 0, 0, &mut view)?;
        assert_eq!(grid, [0, 7, 0, 8, 0, 0]);
        Ok(())
    });
}

#[test]
fn a_layout_out_of_bounds_is_an_error_with_both_values() -> Result<()> {
    let column = Layout::strided(2..3, 4, 3)?;
    assert_fails(column.view(&[0; 11]), "needs a slice of 12 elements, but this one has 11");
    assert_fails(column.view_mut(&mut []), "needs a slice of 12 elements, but this one has 0");
    assert_fails(Layout::indexed([9..10, 0..1])?.view(&[0_u8; 9]), "of 10 elements");
    assert_fails(Layout::subarray([3, 4], [0..1, 0..1])?.view(&[0.0; 9]), "of 12 elements");
    assert_fails(
        Layout::<u8>::subarray([3, 4], [0..3, 2..5]),
        "[0..3, 2..5] is not within an array of shape [3, 4]",
    );
    assert_fails(Layout::<u8>::strided(std::ops::Range { start: 3, end: 2 }, 1, 1), "3..2 ends");
    assert_fails(Layout::<u64>::strided(0..1, 1 << 40, 1 << 40), "spans more than");
    assert_fails(Layout::<u64>::strided(usize::MAX - 3..usize::MAX, 2, 2), "spans more than");
    assert_fails(Layout::<u8>::subarray([usize::MAX; 2], [0..1, 0..1]), "spans more than");
    Ok(())
}

#[test]
fn a_layout_that_repeats_an_element_can_only_be_sent() {
    alone(|world| {
        for layout in [Layout::strided(0..2, 2, 1)?, Layout::indexed([0..2, 1..3])?] {
            world.send(0, 0, &layout.view(&[5, 6, 7])?)?;
            assert_eq!(world.recv::<i32>(0, 0)?.0, [5, 6, 6, 7]);
            assert_fails(layout.view_mut(&mut [0; 3]), "names element 1 twice");
        }
        Ok(())
    });
}

#[test]
fn bools_travel_and_false_ones_are_refused_and_cleared() {
    on_each_fabric(2, |world| {
        for count in [3, 1_000_001] {
            if world.rank() == 0 {
                let mut bytes = vec![1_u8; count];
                bytes[count - 2] = 2;
                world.send(1, 0, &vec![true; count])?;
                (0..3).try_for_each(|_| world.send(1, 0, &bytes))?;
                continue;
            }
            assert!(world.recv::<bool>(0, 0)?.0 == vec![true; count]);
            assert_fails(world.recv::<bool>(0, 0), "no valid bool");
            for stride in [1, 2] {
                let (mut flags, layout) =
                    (vec![false; 2 * count], Layout::strided(0..1, count, stride)?);
                assert_fails(
                    world.recv_into(0, 0, &mut layout.view_mut(&mut flags)?),
                    "no valid bool",
                );
                let bytes: &[u8] = bytemuck::cast_slice(&flags);
                assert_eq!(bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>(), count - 1);
            }
        }
        Ok(())
    });
}
