//! Mistakes that give wrong answers or none, and that only `--check` warns of.

use rmpi::op::Sum;
use rmpi::{Comm, Error, Result};

use super::{in_order, programs};

/// Two tasks each start a sum. The first goes second if `swapped`.
fn sums_in_tasks(comms: [Comm; 2], swapped: bool) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let (go, turn) = tokio::sync::oneshot::channel();
        let mut parts = [(Some(go), None), (None, Some(turn))];
        parts.rotate_left(swapped.into());
        let tasks = comms.into_iter().zip(parts).map(|(comm, (go, turn))| {
            tokio::spawn(async move {
                if let Some(turn) = turn {
                    turn.await.map_err(Error::other)?;
                }
                let sum = comm.iallreduce(vec![1], Sum)?;
                go.map(|go| go.send(()));
                sum.await.map(drop)
            })
        });
        for task in Vec::from_iter(tasks) {
            task.await.map_err(Error::other)??;
        }
        Ok(())
    })
}

programs! {
    tasks_race_on_one_communicator on 2: WarningWhenChecked ["race to start", "with rank 1 at", "checked.rs:"]
        => |world, wrong| {
            let second = if wrong { world.clone() } else { world.dup()? };
            sums_in_tasks([world.clone(), second], world.rank() == 1)
        };
    like_collectives_in_another_order on 3: WarningWhenChecked ["different orders", "allreduce (Sum, i32)", "checked.rs:"]
        => |world, wrong| {
            // Other sites alone are no mistake.
            for root in 0..3 {
                if world.rank() == root { world.broadcast(root, &mut [1]) } else { world.broadcast(root, &mut [0]) }?;
            }
            let energy = || world.allreduce(1, Sum).map(drop);
            let mass = || world.allreduce(2, Sum).map(drop);
            in_order(wrong && world.rank() == 1, energy, mass)
        };
    like_collectives_in_two_branches on 2: WarningWhenChecked ["different orders", "with rank 1 at", "checked.rs:"]
        => |world, wrong| {
            let (energy, mass) = if wrong && world.rank() == 1 {
                let mass = world.allreduce(2, Sum)?;
                (world.allreduce(1, Sum)?, mass)
            } else {
                (world.allreduce(1, Sum)?, world.allreduce(2, Sum)?)
            };
            assert_eq!((energy, mass) == (2, 4), !wrong);
            Ok(())
        };
    object_received_as_another_type on 2: WarningWhenChecked ["sent as [f64] at", "Vec<u64> at", "checked.rs:"]
        => |world, wrong| match world.rank() {
            0 => world.send_object(1, 0, &[1.5_f64][..]),
            _ if wrong => world.irecv_object::<Vec<u64>>(0, 0)?.wait().map(drop),
            _ => world.recv_object::<Vec<f64>>(0, 0).map(|(_, status)| assert_eq!(status.bytes, 16)),
        };
    object_broadcast_as_another_type on 2: WarningWhenChecked ["sent as i32 at", "received as f32 at"]
        => |world, wrong| match wrong && world.rank() == 1 {
            true => world.broadcast_object(0, None::<f32>).map(drop),
            false => world.broadcast_object(0, Some(1)).map(drop),
        };
    receive_left_at_the_end on 1: WarningWhenChecked ["1 receive pending", "irecv from rank 0, tag 4, on world, at"]
        => |world, wrong| {
            let request = world.irecv(0, 4, vec![0.0])?;
            if wrong { std::mem::forget(request) }
            Ok(())
        };
}
