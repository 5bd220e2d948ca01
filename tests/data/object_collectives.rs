use rmpi::{Comm, Options, Result};
use serde::{Deserialize, Serialize};

use crate::{assert_fails, on, on_each_fabric};

/// Runs `main` with every root, on uneven nodes.
fn with_every_root(sizes: &[usize], main: fn(&Comm, usize) -> Result<()>) {
    for &size in sizes {
        let options = Options::new().nodes((0..size).map(|rank| rank * rank % 3));
        on(options, size, move |world| (0..size).try_for_each(|root| main(&world, root)));
    }
}

fn check_all_four(world: &Comm, root: usize, repeats: usize) -> Result<()> {
    let text_of = |rank: usize| format!("<{rank}>").repeat(repeats * (rank % 3 + 1));
    let (mine, is_root) = (text_of(world.rank()), world.rank() == root);
    let all = Vec::from_iter((0..world.size()).map(text_of));

    assert!(world.broadcast_object(root, Some(mine.clone()))? == all[root]);
    assert!(world.gather_object(root, &mine)? == is_root.then(|| all.clone()));
    assert!(world.scatter_object(root, if is_root { all.clone() } else { Vec::new() })? == mine);
    let joined = world.reduce_object(root, mine, |left, right| left + &right)?;
    assert!(joined == is_root.then(|| all.concat()));
    Ok(())
}

#[test]
fn objects_keep_rank_order_for_any_size_and_root() {
    with_every_root(&[1, 2, 3, 4, 5, 7, 8, 9, 17], |world, root| check_all_four(world, root, 1));
}

#[test]
fn long_objects_travel() {
    on_each_fabric(5, |world| check_all_four(&world, 3, 200_000));
}

#[test]
fn objects_of_no_bytes_travel() {
    with_every_root(&[3], |world, root| {
        let is_root = world.rank() == root;
        world.broadcast_object(root, is_root.then_some(()))?;
        world.scatter_object(root, [(); 3])?;
        assert_eq!(world.gather_object(root, &())?, is_root.then(|| vec![(); 3]));
        assert_eq!(world.reduce_object(root, (), |(), ()| ())?, is_root.then_some(()));
        Ok(())
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Fragile {
    Sound,
    #[serde(skip_deserializing)]
    Unreadable,
    #[serde(skip)]
    Unwritable,
}

#[test]
fn a_root_with_nothing_to_give_fails_every_rank() {
    with_every_root(&[1, 5], |world, root| {
        let fails = |outcome: Result<Fragile>, cause: &str| {
            if world.rank() != root {
                assert_fails(outcome.clone(), &format!("rank {root} had no object to give"));
            }
            assert_fails(outcome, cause);
        };
        fails(world.broadcast_object(root, None), "gave None");
        fails(world.broadcast_object(root, Some(Fragile::Unwritable)), "cannot serialize");
        fails(world.scatter_object(root, [Fragile::Sound; 9]), "there are 9 objects for");
        let last_fails = (1..world.size()).map(|_| Fragile::Sound).chain([Fragile::Unwritable]);
        fails(world.scatter_object(root, last_fails), "cannot serialize");
        check_all_four(world, root, 1)
    });
}

#[test]
fn one_bad_object_fails_the_root_and_strands_nobody() {
    with_every_root(&[6], |world, root| {
        for culprit in (0..world.size()).filter(|&rank| rank != root) {
            let unreadable = (Fragile::Unreadable, format!("from rank {culprit} are no"));
            let unwritable = (Fragile::Unwritable, format!("rank {culprit} had no object to give"));
            for (bad, cause) in [unreadable, unwritable] {
                let mine = if world.rank() == culprit { bad } else { Fragile::Sound };
                let worse = |left, right| if left == Fragile::Sound { right } else { left };
                let gathered = world.gather_object(root, &mine).map(drop);
                for outcome in [gathered, world.reduce_object(root, mine, worse).map(drop)] {
                    if world.rank() == root {
                        assert_fails(outcome, &cause);
                    } else if mine == Fragile::Unwritable {
                        assert_fails(outcome, "cannot serialize");
                    }
                }
            }
        }
        check_all_four(world, root, 1)
    });
}

#[test]
fn a_rank_that_expects_another_type_fails_alone() {
    with_every_root(&[6], |world, root| {
        if world.rank() == (root + 2) % world.size() {
            assert_fails(world.broadcast_object::<u8>(root, None), "3 are left over");
            assert_fails(world.scatter_object::<u8>(root, []), "3 are left over");
        } else {
            assert_eq!(world.broadcast_object(root, Some(7_u32))?, 7);
            assert_eq!(world.scatter_object(root, [7_u32; 6])?, 7);
        }
        Ok(())
    });
}

#[test]
fn allgather_and_alltoall_take_objects() {
    crate::on_each_fabric(3, |world| {
        let (rank, letter) = (world.rank(), |from: usize, to: usize| "ab".repeat(5000 * from + to));
        assert_eq!(world.allgather_object(&Some(vec![rank; rank]))?[2], Some(vec![2, 2]));
        let arrived = world.alltoall_object((0..3).map(|to| letter(rank, to)))?;
        assert!(arrived == Vec::from_iter((0..3).map(|from| letter(from, rank))));
        let too_few = world.alltoall_object(vec![1; if rank == 1 { 2 } else { 3 }]);
        crate::assert_fails(too_few, "there are 2 objects for 3 ranks");
        world.barrier()
    });
}
