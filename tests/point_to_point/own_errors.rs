//! Errors as a program meets them: where they name, how they print, and its own among them.

use anyhow::Context;
use rmpi::op::Sum;
use rmpi::{Comm, Error, Partition, Result};

use crate::harness::*;

macro_rules! assert_names_its_line {
    ($($outcome:expr;)*) => {$(
        let text = $outcome.map(drop).unwrap_err().to_string();
        let line = include_str!("own_errors.rs").lines().position(|line| line.contains(stringify!($outcome)));
        assert!(text.ends_with(&format!(" at {}:{}", file!(), line.unwrap() + 1)), "{text}");
    )*};
}

#[test]
fn an_error_about_a_type_or_a_length_names_the_callers_line() {
    everywhere(1, |world| {
        (0..3).try_for_each(|_| world.send(0, 0, &[2_u8; 12]))?;
        world.send_object(0, 1, &7_u8)?;
        assert_names_its_line! {
            world.recv::<f64>(0, 0);
            world.irecv(0, 0, vec![0_u8])?.wait();
            world.recv::<bool>(0, 0);
            world.recv_object::<String>(0, 1);
            world.send(1, 0, &0);
            world.recv::<u8>(0, u32::MAX);
            world.allreduce_into(&[1], &mut [0; 2], Sum);
            world.alltoallv([[0]; 2]);
            world.gatherv_into(0, &[1], &mut [0], &[0..1, 1..2]);
            world.ibroadcast(3, vec![0]);
            world.neighbor_allgatherv(&[0]);
            rmpi::Layout::strided(0..1, 2, 2)?.view(&[0]);
            Partition::even(0..1, 0);
            world.cart([2], [true]);
            world.cart([1], [true])?.halo([2], 1)?.exchange(&mut [0]);
            world.window::<u8>(1)?.lock(0)?.put(0, 1, &[0]);
        }
        Ok(())
    });
}

#[test]
fn ranks_that_disagree_on_a_collective_name_their_calls() {
    for layout in Layout::all(2) {
        layout.run(2, |world| {
            let own = vec![0; 1 + world.rank()];
            assert_names_its_line! {
                world.dup()?.allgather(&own);
                world.dup()?.iallgather(own)?.wait();
            }
            Ok(())
        });
    }
}

#[test]
fn an_unwrapped_error_reads_like_its_message() {
    let error = within_deadline(|| rmpi::local(1, |world| world.recv::<u8>(0, 0))).unwrap_err();
    assert!(error.to_string().lines().count() > 1);
    assert_eq!(format!("{error:?}"), error.to_string());
}

fn with_anyhow(world: &Comm, context: bool) -> anyhow::Result<()> {
    let sent = world.send(5, 0, &0);
    if context { sent.context("cannot report") } else { Ok(sent?) }
}

fn with_box(world: &Comm, text: &str) -> Result<(), Box<dyn std::error::Error>> {
    Ok(world.send(text.parse::<usize>()?, 0, &0)?)
}

#[test]
fn the_question_mark_takes_anyhow_and_boxed_errors() {
    let failure = |main: fn(Comm) -> Result<()>| rmpi::local(1, main).unwrap_err().to_string();
    let text = failure(|world| Ok(with_anyhow(&world, true)?));
    assert!(text.starts_with("rank 0 failed: cannot report: rank 5 is out of range"), "{text}");
    assert_eq!(
        failure(|world| Ok(with_box(&world, "x")?)),
        "rank 0 failed: invalid digit found in string"
    );
    everywhere(1, |world| {
        let own = [
            world.scope(|_| Ok(with_anyhow(&world, false)?)),
            world.scope(|_| Ok(with_box(&world, "5")?)),
        ];
        assert!(own.iter().all(|it| matches!(it, Err(Error::Rank { rank: 5, .. }))), "{own:?}");
        Ok(())
    });
}

#[test]
fn a_deadlock_points_to_an_error_that_was_wrapped_in_ok() {
    let app =
        |world: &Comm| if world.rank() == 1 { Err("no input".into()) } else { world.barrier() };
    let error = within_deadline(|| rmpi::local(2, |world| Ok(app(&world)))).unwrap_err();
    assert!(error.to_string().contains("hint: rank 1 gave `Ok(Err(..))`"), "{error}");
}
