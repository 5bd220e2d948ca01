//! Rank 0 hands tasks of uneven size to whichever worker is free. Tasks and answers are plain enums.
//! With `--survive`, the task of a worker that dies goes to another.
//!
//!     cargo run --release -- -n 4 --example task_farm
//!     RMPI_KILL=2@9 cargo run --release -- -n 4 --survive --example task_farm

use std::collections::HashMap;
use std::ops::Range;
use std::process::ExitCode;

use rmpi::{Comm, Error, Result, wait_any};
use serde::{Deserialize, Serialize};

const FARMER: usize = 0;
const TAG: u32 = 0;

#[derive(Serialize, Deserialize)]
enum Task {
    CountPrimes(Range<u64>),
    CountWords { text: String },
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Primes(usize),
    Words(usize),
}

impl Task {
    fn run(self) -> Answer {
        let is_prime = |n: &u64| *n > 1 && (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
        match self {
            Self::CountPrimes(range) => Answer::Primes(range.filter(is_prime).count()),
            Self::CountWords { text } => Answer::Words(text.split_whitespace().count()),
        }
    }
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        if world.rank() != FARMER {
            return work(&world);
        }
        let ranges = (0..50).map(|part| Task::CountPrimes(part * 20_000..(part + 1) * 20_000));
        let texts = (1..=20).map(|times| Task::CountWords { text: "many hands ".repeat(times) });
        let answers = farm(&world, ranges.chain(texts).collect())?;

        let (mut primes, mut words) = (0, 0);
        for answer in &answers {
            match answer {
                Answer::Primes(count) => primes += count,
                Answer::Words(count) => words += count,
            }
        }
        assert_eq!((primes, words), (78_498, 420), "the answers do not add up");
        println!("{} tasks found {primes} primes below a million and {words} words", answers.len());
        Ok(())
    })
}

/// Returns the answers in the order of their arrival.
fn farm(world: &Comm, mut tasks: Vec<Task>) -> Result<Vec<Answer>> {
    // A worker that is sent `None` goes home. If one is dead, the receive from it says so.
    let send = |worker: usize, task: Option<&Task>| match world.send_object(worker, TAG, &task) {
        Err(Error::PeerLost { .. }) => Ok(()),
        outcome => outcome,
    };

    let (mut idle, mut busy) = (Vec::from_iter(1..world.size()), HashMap::new());
    let (mut awaited, mut answers) = (Vec::new(), Vec::new());
    loop {
        while let (Some(&worker), Some(task)) = (idle.last(), tasks.last()) {
            send(worker, Some(task))?;
            awaited.push(world.irecv_object::<Answer>(worker, TAG)?);
            busy.extend(idle.pop().zip(tasks.pop()));
        }
        match wait_any(&mut awaited) {
            Ok(Some((slot, (answer, status)))) => {
                drop(awaited.swap_remove(slot));
                answers.push(answer);
                idle.extend(status.source);
            }
            Ok(None) => break,
            Err(Error::PeerLost { rank, .. }) => tasks.extend(busy.remove(&rank)),
            Err(error) => return Err(error),
        }
    }
    idle.into_iter().try_for_each(|worker| send(worker, None))?;
    // Tasks are left only if no worker is.
    answers.extend(tasks.into_iter().map(Task::run));
    Ok(answers)
}

fn work(world: &Comm) -> Result<()> {
    while let (Some(task), _) = world.recv_object::<Option<Task>>(FARMER, TAG)? {
        world.send_object(FARMER, TAG, &task.run())?;
    }
    Ok(())
}
