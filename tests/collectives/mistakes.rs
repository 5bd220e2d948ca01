//! Wrong arguments, and ranks that disagree: each is an error that gives both sides.

use rmpi::op::{Max, Sum};
use rmpi::{Comm, Result};

use crate::{job, try_job};

/// The last rank, for which `call` gets `true`, differs from the others.
#[track_caller]
fn assert_job_fails(
    both_sides: [&str; 2],
    call: impl Fn(&Comm, bool) -> Result<()> + Copy + Send + Sync + 'static,
) {
    for nodes in [&[0, 0][..], &[0, 1], &[0; 4], &[0, 0, 1, 1]] {
        let outcome = try_job(nodes, move |world| call(&world, world.rank() == world.size() - 1));
        let message = outcome.expect_err("the job must fail").to_string();
        assert!(
            both_sides.iter().all(|side| message.contains(side)),
            "on nodes {nodes:?}: {message}"
        );
    }
}

#[test]
fn another_collective() {
    assert_job_fails(["allreduce", "barrier"], |world, odd| {
        if odd { world.barrier() } else { world.allreduce(1, Sum).map(drop) }
    });
}

#[test]
fn another_form() {
    assert_job_fails(["scatter (", "scatter_into ("], |world, odd| {
        let input = vec![1; world.size()];
        if odd { world.scatter_into(0, &[], &mut [0]) } else { world.scatter(0, &input).map(drop) }
    });
}

#[test]
fn another_root() {
    let outcome =
        try_job(&[0; 4], |world| world.broadcast(usize::from(world.rank() == 3), &mut [0.0]));
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains("root 0") && message.contains("root 1"), "{message}");
}

#[test]
fn another_operator() {
    assert_job_fails(["Sum", "Max"], |world, odd| {
        if odd { world.allreduce(1, Max) } else { world.allreduce(1, Sum) }.map(drop)
    });
    assert_job_fails(["Sum", "a closure"], |world, odd| {
        if odd {
            world.ireduce(0, vec![1], |a: i32, b: i32| a + b)
        } else {
            world.ireduce(0, vec![1], Sum)
        }?
        .wait()
        .map(drop)
    });
}

#[test]
fn another_element_type() {
    assert_job_fails(["f32", "i32"], |world, odd| {
        if odd { world.broadcast(0, &mut [0_i32]) } else { world.broadcast(0, &mut [0_f32]) }
    });
}

#[test]
fn another_length_is_given_whole_whatever_the_algorithms() {
    for (usual, other) in
        [(3, 4), (4, 0), (1 << 18, 1 << 19), (1 << 19, 1 << 18), (2, 1 << 19), (1 << 19, 2)]
    {
        let sides = [usual, other].map(|count| format!("with {count} elements"));
        let (sides, values) = (sides.each_ref().map(String::as_str), move |odd| {
            vec![1.0; if odd { other } else { usual }]
        });
        assert_job_fails(sides, move |world, odd| world.allreduce_in_place(&mut values(odd), Sum));
        assert_job_fails(sides, move |world, odd| world.broadcast(0, &mut values(odd)));
        assert_job_fails(sides, move |world, odd| world.allgather(&values(odd)).map(drop));
    }
}

#[test]
fn another_length_of_one_part() {
    assert_job_fails(["expecting 4 bytes", "sending 8 bytes"], |world, odd| {
        let ranges: Vec<_> = (0..world.size()).map(|rank| rank..rank + 1).collect();
        world.gatherv_into(0, &vec![1; 1 + usize::from(odd)], &mut vec![0; world.size()], &ranges)
    });
}

#[test]
fn bytes_that_are_no_bool_are_refused() {
    assert_job_fails(["not valid", "bool"], |world, odd| {
        if odd { world.broadcast(0, &mut [false]) } else { world.broadcast(0, &mut [2_u8]) }
    });
}

#[test]
fn a_rank_with_wrong_arguments_is_told_and_may_call_again() {
    job(&[0, 0, 1], |world| {
        if world.rank() == 0 {
            let refused = |outcome: Result<()>, complaint: &str| {
                let text = outcome.unwrap_err().to_string();
                assert!(text.starts_with(&format!("{complaint}, at {}:", file!())), "{text}");
            };
            let no_rank = "rank 3 is out of range: the communicator has 3 ranks";
            refused(world.broadcast(3, &mut [0]), no_rank);
            refused(world.ireduce(3, vec![0], Sum).map(drop), no_rank);
            refused(world.alltoall_sparse([(3, [0])]).map(drop), no_rank);
            refused(
                world.allreduce_into(&[0; 2], &mut [0; 3], Sum),
                "the input has 2 elements but the output has 3",
            );
            refused(
                world.alltoall(&[0; 4]).map(drop),
                "4 elements do not divide evenly among 3 ranks",
            );
            refused(world.alltoallv([[0], [0]]).map(drop), "there are 2 parts for 3 ranks");
            refused(
                world.gather_into(0, &[0; 2], &mut [0; 5]),
                "the output has 5 elements, but 2 for each of 3 ranks make 6",
            );
            refused(
                world.reduce_scatterv(&[0; 4], &[1, 1, 1], Sum).map(drop),
                "the counts add up to 3 but the input has 4 elements",
            );
            let gather = |ranges| world.allgatherv_into(&[0], &mut [0; 4], ranges);
            refused(
                gather(&[0..1, 1..2, 2..5]),
                "rank 2's range 2..5 is not within a buffer of 4 elements",
            );
            refused(
                gather(&[3..4, 0..2, 1..3]),
                "rank 1's range 0..2 overlaps rank 2's range 1..3",
            );
            refused(
                gather(&[0..2, 2..3, 3..4]),
                "this rank sends itself 1 elements, but its range 0..2 has 2",
            );
        }
        assert_eq!(world.allreduce(1, Sum)?, 3);
        Ok(())
    });
}
