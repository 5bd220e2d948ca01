//! A task's wait for shared memory that other ranks write, which the engine polls as it does its
//! transports.

use std::sync::Arc;

use crate::fabric::Peer;

/// Shared memory in which conditions come true and stay so. Its owner gives each a code.
///
/// The engine calls these under its lock.
pub(crate) trait Conditions: Send + Sync {
    fn holds(&self, condition: u64) -> bool;
    /// Has the rank woken when `condition` comes true. It precedes the last look before each sleep.
    fn subscribe(&self, condition: u64);
    fn unsubscribe(&self, condition: u64);
    /// The peers that have yet to act.
    fn awaited(&self, condition: u64) -> Vec<Peer>;
}

pub(crate) struct Watch {
    conditions: Arc<dyn Conditions>,
    condition: u64,
    is_subscribed: bool,
}

impl Watch {
    pub(crate) fn new(conditions: Arc<dyn Conditions>, condition: u64) -> Self {
        Self { conditions, condition, is_subscribed: false }
    }

    pub(super) fn is_over(&self) -> bool {
        self.conditions.holds(self.condition)
    }

    pub(super) fn subscribe(&mut self) {
        self.is_subscribed = true;
        self.conditions.subscribe(self.condition);
    }

    pub(super) fn awaited(&self) -> Vec<Peer> {
        self.conditions.awaited(self.condition)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.is_subscribed {
            self.conditions.unsubscribe(self.condition);
        }
    }
}
