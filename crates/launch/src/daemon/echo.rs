//! Keeps ranks from getting SIGUSR1 or SIGUSR2 twice under Slurm, which signals every process of a step.
//!
//! The head passes on what any daemon or it itself has received, for the nodes that Slurm has not
//! reached. A daemon that srun has started holds that back, and drops it if Slurm has been here.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::protocol::tree::Down;
use crate::sys::signals::{self, ECHO_TIME};

/// How much later than the head Slurm may reach a node.
const HOLD_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Echoes {
    /// By signal, when this daemon last received it.
    received: BTreeMap<i32, Instant>,
    /// With when each is due.
    held: VecDeque<(Instant, i32, Down)>,
}

impl Echoes {
    pub(super) fn receive(&mut self, signal: i32) {
        self.received.insert(signal, Instant::now());
    }

    /// Gives `order` back unless it is for such a signal.
    pub(super) fn hold(&mut self, order: Down) -> Option<Down> {
        match order {
            Down::Signal { signal } | Down::SignalHandlers { signal }
                if signals::is_users(signal) =>
            {
                self.held.push_back((Instant::now() + HOLD_TIME, signal, order));
                None
            }
            other => Some(other),
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.held.front().map(|(due, ..)| *due)
    }

    /// The next order that is due, and no echo.
    pub(super) fn release(&mut self) -> Option<Down> {
        loop {
            let (_, signal, order) = self.held.pop_front_if(|(due, ..)| *due <= Instant::now())?;
            if self.received.get(&signal).is_none_or(|at| at.elapsed() > ECHO_TIME) {
                return Some(order);
            }
        }
    }
}
