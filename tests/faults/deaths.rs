//! What the survivors' calls do, in jobs of threads with a rank that is killed at a chosen call.

use std::io::Write;
use std::sync::mpsc::{RecvTimeoutError, channel};

use rmpi::op::Sum;
use rmpi::{Any, Checkpoint, Comm, Error, Fabrics, Options, Result};

use crate::support::{DEADLINE, Scratch};
use crate::survivor::Work;

trait InTime {
    /// [`Options::local`], under a deadline: nothing proves a deadlock that involves a replacement.
    fn in_time<T: Send>(
        &self,
        ranks: usize,
        main: impl Fn(Comm) -> Result<T> + Sync,
    ) -> Result<Vec<T>>;
}

impl InTime for Options {
    fn in_time<T: Send>(
        &self,
        ranks: usize,
        main: impl Fn(Comm) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let ((_running, ended), name) =
            (channel::<()>(), format!("{:?} hangs with {self:?}", std::thread::current().name()));
        std::thread::spawn(move || {
            if ended.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
                // The test harness would swallow `eprintln!`.
                let _ = writeln!(std::io::stderr(), "{name}");
                std::process::abort();
            }
        });
        self.local(ranks, main)
    }
}

fn layouts() -> [Options; 3] {
    let tcp = Options::new().fabrics(Fabrics::Tcp);
    [Options::new(), tcp, Options::new().nodes([0, 0, 1, 1])]
}

#[track_caller]
fn names<T>(outcome: Result<T>, dead: usize) {
    match outcome.map(drop) {
        Err(Error::PeerLost { rank, cause, .. }) => {
            assert!(rank == dead && cause.contains("killed"))
        }
        other => panic!("{other:?}"),
    }
}

/// Four ranks, of which rank 1 dies at once.
fn without_rank_1(main: impl Fn(Comm) -> Result<()> + Sync) {
    for layout in layouts() {
        let main = |world: Comm| if world.rank() == 1 { world.barrier() } else { main(world) };
        assert_eq!(layout.kill(1, 1).in_time(4, main).unwrap().len(), 3);
    }
}

#[test]
fn calls_that_need_the_dead_name_it_and_the_rest_go_on() {
    without_rank_1(|world| {
        names(world.recv::<u8>(1, 0), 1);
        names(world.send(1, 0, &vec![0_u8; 1 << 20]), 1);
        names(world.probe(1, Any), 1);
        names(world.recv::<u8>(Any, 0), 1);
        names(world.allreduce(1, Sum), 1);
        names(world.dup(), 1);
        assert_eq!(world.failed_ranks(), [1]);
        names(world.agree(1)?.failure.map_or(Ok(()), Err), 1);

        assert_eq!(world.acknowledge_failures(usize::MAX), 1);
        assert!(world.agree(1)?.failure.is_none());
        match world.rank() {
            0 => assert_eq!([world.recv::<u8>(Any, 0)?.0, world.recv(Any, 0)?.0], [[7], [7]]),
            _ => world.send(0, 0, &[7_u8])?,
        }
        let living = world.create_group(&world.group().exclude([1])?, 0)?.unwrap();
        assert_eq!(living.allreduce(1, Sum)?, 3);
        names(world.create_group(&world.group(), 1), 1);
        let survivors = world.shrink()?;
        assert_eq!(survivors.allgather(&[world.rank()])?, [0, 2, 3]);
        Ok(())
    });
}

#[test]
fn a_failed_request_hands_its_buffer_back() {
    without_rank_1(|world| {
        let failed = world.irecv(1, 0, vec![5_u8; 3])?.wait_or_reclaim().unwrap_err();
        assert_eq!(failed.buffer.unwrap().0, [5; 3]);
        names::<()>(Err(failed.error), 1);
        Ok(())
    });
}

#[test]
fn a_revocation_frees_all_who_wait_even_in_a_job_that_does_not_survive() {
    for options in layouts().into_iter().flat_map(|it| [it.clone(), it.kill(0, u64::MAX)]) {
        let main = |world: Comm| {
            let (comm, other) = (world.dup()?, world.dup()?);
            let error = match comm.rank() {
                0 => {
                    comm.revoke();
                    comm.send(1, 0, &[1_u8])
                }
                1 => comm.recv::<u8>(0, 0).map(drop),
                2 => comm.ssend(0, 0, &vec![0_u8; 1 << 20]),
                _ => comm.barrier(),
            };
            assert!(matches!(error, Err(Error::Revoked)) && comm.is_revoked(), "{error:?}");
            assert_eq!(other.allreduce(1, Sum)?, comm.shrink()?.allreduce(1, Sum)?);
            Ok(())
        };
        options.in_time(4, main).unwrap();
    }
}

#[test]
fn a_lock_that_the_dead_holds_is_an_error_or_is_given_back() {
    // Over tcp within a node it is given back, but whoever has to wait for it fails.
    let cases = layouts().into_iter().zip([Some(false), None, Some(true)]);
    for ((layout, is_taken), unwinds) in cases.flat_map(|it| [(it.clone(), true), (it, false)]) {
        // Rank 3 finds the number of its last call by trying.
        let has_held = (1..40).any(|call| {
            let has_held = std::sync::atomic::AtomicBool::new(false);
            let main = |world: Comm| {
                let Ok(window) = world.window::<u64>(1) else { return Ok(()) };
                if world.rank() == 3 {
                    let _epoch = window.lock(0)?;
                    has_held.store(true, std::sync::atomic::Ordering::Relaxed);
                    let die = || (0..call).try_for_each(|_| world.send(0, 1, &[0_u8]));
                    // The other threads of a killed rank end their epochs without unwinding.
                    return match std::panic::catch_unwind(std::panic::AssertUnwindSafe(die)) {
                        Err(death) if unwinds => std::panic::resume_unwind(death),
                        outcome => outcome.unwrap_or(Ok(())),
                    };
                }
                names(world.recv::<u8>(3, 0), 3);
                if has_held.load(std::sync::atomic::Ordering::Relaxed) {
                    let outcome = window.lock(0).and_then(|epoch| epoch.end());
                    if is_taken.unwrap_or(outcome.is_ok()) {
                        outcome?
                    } else {
                        names(outcome, 3)
                    }
                    names(window.lock(3), 3);
                }
                Ok(())
            };
            layout.clone().kill(3, call).in_time(4, main).unwrap();
            has_held.into_inner()
        });
        assert!(has_held);
    }
}

#[test]
fn locks_among_survivors_go_on_and_a_revocation_ends_polling() {
    let main = |world: Comm| {
        let window = world.window::<u64>(1)?;
        world.agree(0)?;
        while world.rank() == 3 {
            world.send(3, 0, &[0_u8])?;
        }
        names(world.recv::<u8>(3, 0), 3);
        for _ in 0..200 {
            let epoch = window.lock(0)?;
            epoch.fetch_and_op(0, 0, 1, Sum)?;
            std::thread::yield_now();
        }
        world.agree(0)?;
        if world.rank() > 0 {
            let poll = |epoch: rmpi::Epoch<'_, u64>| -> Result<()> {
                loop {
                    assert_eq!(epoch.fetch_and_op(0, 0, 0, Sum)?, 600);
                }
            };
            assert!(matches!(window.lock_shared(0).and_then(poll), Err(Error::Revoked)));
        }
        world.repair().map(drop)
    };
    let main = |world: Comm| if world.size() == 1 { Ok(()) } else { main(world) };
    assert_eq!(Options::new().kill(3, 2000).in_time(4, main).unwrap().len(), 4);
}

#[test]
fn a_program_recovers_from_a_death_at_any_call() {
    const STEPS: u64 = 6;
    for call in crate::seeds(240) {
        let (scratch, victim) = (Scratch::new(), call as usize % 4);
        let work = Work { seed: call / 60, bits: 18, directory: scratch.0.clone() };
        let mut options = layouts()[call as usize % 3].clone().kill(victim, call + 1);
        // Now and then a second rank dies about when the first is being replaced.
        let are_two = call % 5 == 0;
        if are_two {
            options = options.kill((victim + 1) % 4, call + 1 + call % 7);
        }
        println!("{options:?}");
        let main = |world: Comm| work.survive(world.repair()?.comm, |steps| steps == STEPS);
        let outcomes = options.in_time(4, main).unwrap();
        assert_eq!(outcomes.len(), 4);
        assert!(outcomes.iter().all(|&(steps, losses)| steps == STEPS && (are_two || losses == 0)));
    }
}

#[test]
fn a_checkpoint_outlives_a_node_but_not_both_its_copies() {
    // The ranks make far fewer calls before they begin to die.
    let restore = |options: Options, victims: [usize; 2]| {
        let options = victims.iter().fold(options, |all, &victim| all.kill(victim, 1000));
        options.in_time(4, |world| {
            let (mut repaired, mut checkpoint) = (world.repair()?, Checkpoint::new());
            if !repaired.is_new() {
                assert_eq!(checkpoint.restore::<String>(&repaired.comm)?, None);
                checkpoint.save(&repaired.comm, &format!("of {}", world.rank()))?;
                repaired.comm.agree(0)?;
                while victims.contains(&world.rank()) {
                    world.send(world.rank(), 0, &[0_u8])?;
                }
                repaired = repaired.comm.repair()?;
            }
            assert_eq!(repaired.replaced, victims);
            Ok(checkpoint.restore::<String>(&repaired.comm).map_err(|error| error.to_string()))
        })
    };
    let states = restore(Options::new().nodes([0, 0, 1, 1]), [0, 1]).unwrap();
    assert_eq!(states, [0, 1, 2, 3].map(|rank| Ok(Some(format!("of {rank}")))));
    let lost = "both copies of rank 1's checkpoint are lost: it and its partner have died";
    assert_eq!(restore(Options::new(), [1, 2]).unwrap(), vec![Err(lost.into()); 4]);
}

#[test]
fn a_deadlock_among_survivors_is_reported_with_the_dead() {
    let main = |world: Comm| {
        let _ = world.barrier();
        world.recv::<u8>(1 - world.rank(), 0).map(drop)
    };
    let report = Options::new().kill(2, 1).in_time(3, main).unwrap_err().to_string();
    assert!(
        report.contains("cycle: rank 0 -> 1 -> 0") && report.contains("rank 2: dead"),
        "{report}"
    );
}
