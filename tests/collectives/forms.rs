//! Every form of the collectives that move data.

use std::ops::Range;
use std::time::Duration;

use rmpi::op::Sum;
use rmpi::{Comm, Parts};

use crate::{block, job, joined, on_every_layout};

/// Unequal lengths, a third of them zero.
fn part(from: usize, to: usize) -> Vec<u32> {
    block(from, to, (from + to) % 3)
}

fn assert_parts(world: &Comm, parts: &Parts<u32>, expected: impl Fn(usize) -> Vec<u32>) {
    assert_eq!(
        parts.iter().collect::<Vec<_>>(),
        (0..world.size()).map(&expected).collect::<Vec<_>>()
    );
    assert_eq!((parts.len(), parts.values()), (world.size(), &joined(world, expected)[..]));
}

/// Each rank's part in a zeroed buffer, last rank first and with gaps, and their ranges.
fn strewn(world: &Comm, part: impl Fn(usize) -> Vec<u32>) -> (Vec<u32>, Vec<Range<usize>>) {
    let mut buffer = vec![0; 3 * world.size()];
    let place = |rank| {
        let start = 3 * (world.size() - 1 - rank);
        let range = start..start + part(rank).len();
        buffer[range.clone()].copy_from_slice(&part(rank));
        range
    };
    let ranges = (0..world.size()).map(place).collect();
    (buffer, ranges)
}

#[test]
fn broadcast() {
    on_every_layout(|world| {
        let rank = world.rank();
        for root in 0..world.size() {
            let mut values = block(rank, 0, 3);
            world.broadcast(root, &mut values)?;
            assert_eq!(values, block(root, 0, 3));
            assert_eq!(world.ibroadcast(root, block(rank, 1, 3))?.wait()?, block(root, 1, 3));
            let mut values = part(rank, 0);
            world.broadcast_vec(root, &mut values)?;
            assert_eq!(values, part(root, 0));
        }
        Ok(())
    });
}

#[test]
fn gather() {
    on_every_layout(|world| {
        let (rank, own, all) =
            (world.rank(), block(world.rank(), 0, 2), joined(&world, |from| block(from, 0, 2)));
        for root in 0..world.size() {
            let expected = (rank == root).then(|| all.clone());
            assert_eq!(world.gather(root, &own)?, expected);
            assert_eq!(world.igather(root, own.clone())?.wait()?, expected);
            let mut output = vec![0; if rank == root { all.len() } else { 0 }];
            world.gather_into(root, &own, &mut output)?;
            assert_eq!(output, expected.clone().unwrap_or_default());
            let mut values = own.repeat(if rank == root { world.size() } else { 1 });
            world.gather_in_place(root, &mut values)?;
            assert_eq!(values, expected.unwrap_or(own.clone()));

            let parts = world.gatherv(root, &part(rank, root))?;
            assert_eq!(world.igatherv(root, part(rank, root))?.wait()?, parts);
            assert_eq!(
                parts.map(|parts| assert_parts(&world, &parts, |from| part(from, root))).is_some(),
                rank == root
            );
            let (expected, ranges) =
                if rank == root { strewn(&world, |from| part(from, root)) } else { <_>::default() };
            let mut output = vec![0; expected.len()];
            world.gatherv_into(root, &part(rank, root), &mut output, &ranges)?;
            assert_eq!(output, expected);
        }
        Ok(())
    });
}

#[test]
fn scatter() {
    on_every_layout(|world| {
        let rank = world.rank();
        for root in 0..world.size() {
            let all =
                if rank == root { joined(&world, |to| block(root, to, 2)) } else { Vec::new() };
            let expected = block(root, rank, 2);
            assert_eq!(world.scatter(root, &all)?, expected);
            assert_eq!(world.iscatter(root, all.clone())?.wait()?, expected);
            let mut output = vec![0; 2];
            world.scatter_into(root, &all, &mut output)?;
            assert_eq!(output, expected);
            let mut values = if rank == root { all.clone() } else { vec![0; 2] };
            world.scatter_in_place(root, &mut values)?;
            assert_eq!(values, if rank == root { all } else { expected });

            let parts: Vec<_> =
                (0..world.size()).filter(|_| rank == root).map(|to| part(root, to)).collect();
            assert_eq!(world.scatterv(root, &parts)?, part(root, rank));
            assert_eq!(world.iscatterv(root, parts)?.wait()?, part(root, rank));
            let (input, ranges) =
                if rank == root { strewn(&world, |to| part(root, to)) } else { <_>::default() };
            let mut output = vec![0; part(root, rank).len()];
            world.scatterv_into(root, &input, &ranges, &mut output)?;
            assert_eq!(output, part(root, rank));
        }
        Ok(())
    });
}

#[test]
fn allgather() {
    on_every_layout(|world| {
        let (rank, own, all) =
            (world.rank(), block(world.rank(), 0, 2), joined(&world, |from| block(from, 0, 2)));
        assert_eq!(world.allgather(&own)?, all);
        assert_eq!(world.iallgather(own.clone())?.wait()?, all);
        let (mut output, mut values) = (vec![0; all.len()], own.repeat(world.size()));
        world.allgather_into(&own, &mut output)?;
        world.allgather_in_place(&mut values)?;
        assert_eq!([output, values], [all.clone(), all]);

        assert_parts(&world, &world.allgatherv(&part(rank, 1))?, |from| part(from, 1));
        assert_parts(&world, &world.iallgatherv(part(rank, 2))?.wait()?, |from| part(from, 2));
        let (expected, ranges) = strewn(&world, |from| part(from, 1));
        let mut output = vec![0; expected.len()];
        world.allgatherv_into(&part(rank, 1), &mut output, &ranges)?;
        let (mut values, _) =
            strewn(&world, |from| if from == rank { part(rank, 1) } else { Vec::new() });
        world.allgatherv_in_place(&mut values, &ranges)?;
        assert_eq!([output, values], [expected.clone(), expected]);
        Ok(())
    });
}

#[test]
fn alltoall() {
    on_every_layout(|world| {
        let rank = world.rank();
        let (input, expected) =
            (joined(&world, |to| block(rank, to, 2)), joined(&world, |from| block(from, rank, 2)));
        assert_eq!(world.alltoall(&input)?, expected);
        assert_eq!(world.ialltoall(input.clone())?.wait()?, expected);
        let (mut output, mut values) = (vec![0; input.len()], input.clone());
        world.alltoall_into(&input, &mut output)?;
        world.alltoall_in_place(&mut values)?;
        assert_eq!([output, values], [expected.clone(), expected]);

        let parts: Vec<_> = (0..world.size()).map(|to| part(rank, to)).collect();
        let arrived = world.alltoallv(&parts)?;
        assert_parts(&world, &arrived, |from| part(from, rank));
        assert_parts(&world, &world.alltoallv(arrived.iter())?, |to| part(rank, to));
        assert_eq!(world.ialltoallv(parts)?.wait()?, arrived);
        let ((mut values, ranges), (expected, _)) =
            (strewn(&world, |to| part(rank, to)), strewn(&world, |from| part(from, rank)));
        let mut output = vec![0; values.len()];
        world.alltoallv_into(&values, &ranges, &mut output, &ranges)?;
        world.alltoallv_in_place(&mut values, &ranges)?;
        assert_eq!([output, values], [expected.clone(), expected]);
        Ok(())
    });
}

#[test]
fn sparse_alltoalls_keep_apart() {
    on_every_layout(|world| {
        let (rank, size) = (world.rank(), world.size());
        for turn in 0..40 {
            let count = if turn % 10 == 0 { 200_000 } else { turn % 3 };
            let target =
                |from: usize| (!(from + turn).is_multiple_of(3)).then_some((from * turn) % size);
            let messages = Vec::from_iter(target(rank).map(|to| (to, block(rank, turn, count))));
            let arrived = match turn % 4 {
                0 => world.ialltoall_sparse(messages)?.wait()?,
                _ => world.alltoall_sparse(messages)?,
            };
            let senders = (0..size).filter(|&from| target(from) == Some(rank));
            assert!(
                arrived.into_iter().eq(senders.map(|from| (from, block(from, turn, count)))),
                "turn {turn}"
            );
        }
        Ok(())
    });
}

#[test]
fn calls_in_flight_meet_neither_each_other_nor_messages() {
    on_every_layout(|world| {
        let (rank, size) = (world.rank(), world.size());
        let message = world.isend((rank + 1) % size, 0, vec![rank])?;
        let sums = (1..=20)
            .map(|term| world.iallreduce(vec![term; term * 500], Sum))
            .collect::<Result<Vec<_>, _>>()?;
        let barrier = world.ibarrier()?;
        assert_eq!(world.allreduce(1, Sum)?, size);
        barrier.wait()?;
        for (at, sum) in sums.into_iter().enumerate().rev() {
            assert_eq!(sum.wait()?, vec![(at + 1) * size; (at + 1) * 500]);
        }
        assert_eq!(world.recv::<usize>(rmpi::Any, rmpi::Any)?.0, [(rank + size - 1) % size]);
        message.wait().map(drop)
    });
}

#[test]
fn a_nonblocking_call_advances_while_a_rank_makes_no_calls() {
    let (finished, news) = std::sync::mpsc::channel();
    let news = std::sync::Mutex::new(news);
    job(&[0, 0, 1, 1], move |world| {
        let request = world.iallreduce(vec![1_u64; 300_000], Sum)?;
        if world.rank() == 0 {
            (1..4)
                .for_each(|_| news.lock().unwrap().recv_timeout(Duration::from_secs(60)).unwrap());
        }
        assert_eq!(request.wait()?, vec![4; 300_000]);
        finished.send(()).unwrap();
        Ok(())
    });
}

#[test]
fn ranks_with_nothing_for_each_other_do_not_meet_in_an_alltoallv() {
    for nodes in [[0, 0, 0, 0], [0, 1, 2, 3]] {
        crate::job(&nodes, |world| {
            let (rank, mut output) = (world.rank(), [0]);
            let places = Vec::from_iter((0..4).map(|other| 0..usize::from(other == rank ^ 1)));
            // The second pair calls only once the first has returned.
            if rank >= 2 {
                world.recv_into(rank - 2, 0, &mut [0_u8; 0])?;
            }
            world.alltoallv_into(&[rank], &places, &mut output, &places)?;
            if rank < 2 {
                world.send(rank + 2, 0, &[0_u8; 0])?;
            }
            assert_eq!(output, [rank ^ 1]);
            Ok(())
        });
    }
}
