//! The performance variables, which are the figures of `--report`.

use rmpi::abi_support::tool::{self, Totals, Traffic};

use crate::prelude::*;
use crate::process;

pub struct PerformanceVariable {
    pub name: &'static str,
    pub class: i32,
    pub description: &'static str,
    /// A timer's is in nanoseconds.
    total: fn(&Totals) -> u64,
}

/// The traffic on the fabrics whose names pass.
fn sent(totals: &Totals, passes: fn(&str) -> bool) -> impl Iterator<Item = Traffic> {
    totals.sent.iter().filter(move |(fabric, _)| passes(fabric)).map(|&(_, traffic)| traffic)
}

macro_rules! variables {
    (|$totals:ident| $($class:ident $name:ident $description:literal $total:expr;)*) => {
        &[$(PerformanceVariable {
            name: stringify!($name),
            class: $class,
            description: $description,
            total: |$totals| $total,
        },)*]
    };
}

pub static PERFORMANCE_VARIABLES: &[PerformanceVariable] = variables! { |totals|
    T_PVAR_CLASS_COUNTER messages_sent "Messages sent, with those that collectives are made of."
        sent(totals, |_| true).map(|traffic| traffic.messages).sum();
    T_PVAR_CLASS_AGGREGATE bytes_sent "The payload of the messages sent."
        sent(totals, |_| true).map(|traffic| traffic.bytes).sum();
    T_PVAR_CLASS_COUNTER shm_messages_sent "Messages sent through shared memory."
        sent(totals, |fabric| fabric == "shm").map(|traffic| traffic.messages).sum();
    T_PVAR_CLASS_AGGREGATE shm_bytes_sent "The payload of the messages sent through shared memory."
        sent(totals, |fabric| fabric == "shm").map(|traffic| traffic.bytes).sum();
    T_PVAR_CLASS_COUNTER messages_received "Messages that have met their receives."
        totals.received.messages;
    T_PVAR_CLASS_AGGREGATE bytes_received "The payload of the messages received."
        totals.received.bytes;
    T_PVAR_CLASS_COUNTER collectives "Collective calls."
        totals.collectives;
    T_PVAR_CLASS_COUNTER shm_collectives "Collectives that did their node's part in shared memory."
        totals.on_boards.count;
    T_PVAR_CLASS_TIMER shm_collective_seconds "The time in collectives that used shared memory."
        totals.on_boards.total_ns;
    T_PVAR_CLASS_TIMER waiting_seconds "The time in which a thread waited, or posted a send."
        totals.waiting_ns;
};

impl PerformanceVariable {
    fn is_timer(&self) -> bool {
        self.class == T_PVAR_CLASS_TIMER
    }

    pub fn datatype(&self) -> Datatype {
        if self.is_timer() { DOUBLE } else { UNSIGNED_LONG_LONG }
    }

    fn now(&self) -> u64 {
        process::get().map_or(0, |process| (self.total)(&tool::totals(&process.world)))
    }
}

/// A variable as one handle sees it: what has been added while the handle was started.
pub struct Counter {
    variable: &'static PerformanceVariable,
    value: u64,
    /// If it is started, the rank's total when `value` was last brought up to date.
    total: Option<u64>,
}

const NANOSECONDS: f64 = 1e9;

impl Counter {
    pub fn new(variable: &'static PerformanceVariable) -> Self {
        Self { variable, value: 0, total: None }
    }

    fn update(&mut self) {
        if let Some(total) = &mut self.total {
            let before = std::mem::replace(total, self.variable.now());
            self.value = self.value.wrapping_add(*total - before);
        }
    }

    pub fn start(&mut self) {
        super::want_counting();
        self.total.get_or_insert_with(|| self.variable.now());
    }

    pub fn stop(&mut self) {
        self.update();
        self.total = None;
    }

    pub fn reset(&mut self) {
        self.update();
        self.value = 0;
    }

    pub fn read(&mut self, into: Buffer) -> Result<()> {
        self.update();
        if self.variable.is_timer() {
            into.value().set(self.value as f64 / NANOSECONDS)
        } else {
            into.value().set(self.value)
        }
    }

    /// Loses nothing that is added meanwhile.
    pub fn read_and_reset(&mut self, into: Buffer) -> Result<()> {
        self.read(into).map(|()| self.value = 0)
    }

    pub fn write(&mut self, from: Buffer) -> Result<()> {
        self.update();
        self.value = if self.variable.is_timer() {
            (from.value::<f64>().get()? * NANOSECONDS).round() as u64
        } else {
            from.value().get()?
        };
        Ok(())
    }
}
