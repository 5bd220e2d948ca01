//! A program that makes every kind of call, checks what it gets, and repairs itself.

use std::path::PathBuf;

use rmpi::op::{Max, Sum};
use rmpi::{Checkpoint, Comm, FileMode, Result};

use crate::random::Random;
use crate::traffic;

pub struct Work {
    pub seed: u64,
    /// Messages have less than 2^`bits` bytes.
    pub bits: usize,
    pub directory: PathBuf,
}

impl Work {
    /// Works until some rank `is_done` after so many steps. Returns the steps, and how often both copies
    /// of a checkpoint were lost.
    pub fn survive(&self, mut comm: Comm, is_done: impl Fn(u64) -> bool) -> Result<(u64, usize)> {
        let (mut checkpoint, mut losses) = (Checkpoint::new(), 0);
        loop {
            let outcome = self.attempt(&comm, &mut checkpoint, &is_done);
            match &outcome {
                Err(error) if error.to_string().contains("both copies") => {
                    (checkpoint, losses) = (Checkpoint::new(), losses + 1);
                    continue;
                }
                Err(error) if !error.is_failure() => return Err(error.clone()),
                _ => {}
            }
            let repaired = comm.repair()?;
            if repaired.replaced.is_empty() {
                return outcome.map(|steps| (steps, losses));
            }
            comm = repaired.comm;
        }
    }

    fn attempt(
        &self,
        comm: &Comm,
        checkpoint: &mut Checkpoint,
        is_done: impl Fn(u64) -> bool,
    ) -> Result<u64> {
        let state_after = |steps: u64| {
            let mut random = Random(self.seed ^ steps << 8 ^ comm.rank() as u64);
            let bytes = random.scaled(self.bits - 3);
            random.bytes(bytes)
        };
        let (mut steps, state) = checkpoint.restore(comm)?.unwrap_or((0, state_after(0)));
        assert!(state == state_after(steps), "wrong byte in a checkpoint");
        assert_eq!(comm.allreduce(steps, Max)?, steps, "wrong byte: a checkpoint is torn");
        while comm.allreduce(u32::from(is_done(steps)), Sum)? == 0 {
            let plan = &mut Random(self.seed ^ steps << 32);
            let is_intact = match steps.wrapping_add(self.seed) % 6 {
                0 => use_window(comm, plan.scaled(self.bits - 3) + 1, plan.below(2) == 0)?,
                2 => use_halo(comm, plan.scaled(self.bits - 5) + 1)?,
                4 => self.use_file(comm, plan)?,
                _ => (0..4).try_fold(true, |all, _| {
                    traffic::round(comm, plan, self.bits).map(|it| all && it)
                })?,
            };
            assert!(is_intact, "wrong byte in step {steps}");
            steps += 1;
            checkpoint.save(comm, &(steps, state_after(steps)))?;
        }
        Ok(steps)
    }

    fn use_file(&self, comm: &Comm, plan: &mut Random) -> Result<bool> {
        let (bytes, salt, path) =
            (plan.scaled(self.bits - 5), plan.word(), self.directory.join("file"));
        let part = |rank: usize| Random(salt ^ rank as u64).bytes(bytes);
        let file = comm.open_file(&path, FileMode::Create)?;
        file.write_all(rmpi::Pointer::Shared, &part(comm.rank()))?;
        file.close()?;
        let (next, mut read) = ((comm.rank() + 1) % comm.size(), vec![0_u8; bytes]);
        comm.open_file(&path, FileMode::Read)?.read_all((next * bytes) as u64, &mut read)?;
        Ok(read == part(next))
    }
}

/// Each rank adds to every part, under locks of both kinds.
fn use_window(comm: &Comm, len: usize, is_lent: bool) -> Result<bool> {
    let mut window = if is_lent { comm.window_from(vec![0_u64; len])? } else { comm.window(len)? };
    let ones = vec![1; len];
    for target in 0..comm.size() {
        let epoch =
            if target % 2 == 0 { window.lock(target)? } else { window.lock_shared(target)? };
        epoch.accumulate(target, 0, &ones, Sum)?;
        epoch.end()?;
    }
    comm.barrier()?;
    let (next, mut theirs) = ((comm.rank() + 1) % comm.size(), vec![0; len]);
    window.fence(|epoch| epoch.get(next, 0, &mut theirs))?;
    Ok(theirs.iter().all(|&sum| sum == comm.size() as u64))
}

fn use_halo(comm: &Comm, width: usize) -> Result<bool> {
    let (rank, size) = (comm.rank(), comm.size());
    let mut halo = comm.cart([size, 1], [true, false])?.halo([1, width], 1)?;
    (0..3).try_fold(true, |all, round| {
        let mut cells = vec![(rank + round) as u64; 3 * (width + 2)];
        halo.start(&cells)?.finish(&mut cells)?;
        let above = ((rank + size - 1) % size + round) as u64;
        Ok(all && cells[1..=width].iter().all(|&cell| cell == above))
    })
}
