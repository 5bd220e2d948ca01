use rmpi::op::Sum;
use rmpi::{Any, Comm, Comparison, Group};

use crate::{assert_refused, on_all_layouts};

fn members(group: &Group, world: &Comm) -> Vec<usize> {
    (0..group.size()).map(|rank| group.translate(rank, &world.group()).unwrap().unwrap()).collect()
}

#[test]
fn set_operations_keep_the_first_groups_order() {
    on_all_layouts(6, |world| {
        let all = world.group();
        let (first, second) = (all.include([4, 0, 2])?, all.include([1, 2, 5, 4])?);
        assert_eq!(members(&first.union(&second), &world), [4, 0, 2, 1, 5]);
        assert_eq!(members(&first.intersection(&second), &world), [4, 2]);
        assert_eq!(members(&second.difference(&first), &world), [1, 5]);
        assert_eq!(members(&second.exclude([3, 1])?, &world), [1, 5]);
        assert_eq!(first.rank(), [Some(1), None, Some(2), None, Some(0), None][world.rank()]);
        assert_eq!((first.translate(0, &second)?, first.translate(1, &second)?), (Some(3), None));
        assert_eq!(first.compare(&all.include([4, 0, 2])?), Comparison::Identical);
        assert_eq!(first.compare(&all.include([0, 2, 4])?), Comparison::Similar);
        assert_eq!(first.compare(&all.include([0, 2, 5])?), Comparison::Unequal);
        assert_refused(all.include([1, 1]), "rank 1 is given twice");
        assert_refused(first.exclude([3]), "rank 3 is out of range: the group has 3");
        Ok(())
    });
}

#[test]
fn create_takes_disjoint_and_empty_groups() {
    on_all_layouts(6, |world| {
        let ranks = [&[3, 0][..], &[1, 4, 2], &[1, 4, 2], &[3, 0], &[1, 4, 2], &[]][world.rank()];
        let made = world.create(&world.group().include(ranks.iter().copied())?)?;
        let heard = made.map(|comm| comm.allgather(&[world.rank()])).transpose()?;
        assert_eq!(heard.unwrap_or_default(), ranks);
        assert_refused(world.self_comm().create(&world.group()), "is not in the communicator");
        Ok(())
    });
}

#[test]
fn ranks_that_differ_on_a_group_are_told() {
    on_all_layouts(2, |world| {
        let group = world.group().include([world.rank(), 1 - world.rank()])?;
        assert_refused(world.create(&group), "ranks disagree on a group");
        Ok(())
    });
}

#[test]
fn create_group_involves_only_the_members() {
    on_all_layouts(5, |world| {
        // Overlapping groups under one tag, with a wildcard receive waiting on the parent.
        let waiting = world.irecv(Any, Any, vec![0_u8])?;
        for ranks in [&[2, 1][..], &[3, 1, 2], &[4, 3, 2, 1, 0], &[0], &[1, 4]].repeat(6) {
            if ranks.contains(&world.rank()) {
                let group = world.group().include(ranks.iter().copied())?;
                let comm = world.create_group(&group, u32::MAX)?.unwrap();
                assert_eq!(comm.allgather(&[world.rank()])?, ranks);
            }
        }
        assert_eq!(world.allreduce(1, Sum)?, 5);
        world.send(world.rank(), 0, &[7_u8])?;
        assert_eq!(waiting.wait()?.0, [7]);
        Ok(())
    });
}

#[test]
fn threads_create_at_once_under_different_tags() {
    on_all_layouts(3, |world| {
        std::thread::scope(|scope| {
            for tag in [0, 1, 1 << 24, 1 << 31] {
                let world = &world;
                scope.spawn(move || {
                    let comm = world.create_group(&world.group(), tag).unwrap().unwrap();
                    assert_eq!(comm.allgather(&[tag]).unwrap(), [tag; 3]);
                });
            }
        });
        Ok(())
    });
}
