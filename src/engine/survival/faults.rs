//! The dead peers, and the calls that each communicator no longer allows.

use foldhash::{HashMap, HashSet};

use crate::Error;
use crate::engine::context_id::ContextId;
use crate::engine::matching::{ANY, Key};
use crate::fabric::Peer;

/// Why a communicator's calls fail.
#[derive(Clone, Default)]
pub(crate) struct Fault {
    /// Of every call.
    pub(crate) all: Option<Error>,
    pub(crate) collectives: Option<Error>,
    /// Of receives from any source.
    pub(crate) wildcards: Option<Error>,
}

#[derive(Default)]
pub(in crate::engine) struct Faults {
    /// By the unmarked id.
    by_context: HashMap<ContextId, Fault>,
    /// In the order in which the rank heard of them.
    deaths: Vec<Peer>,
    dead: HashSet<Peer>,
}

impl Faults {
    /// Whether every communicator allows every call.
    #[inline]
    pub(in crate::engine) fn is_empty(&self) -> bool {
        self.by_context.is_empty()
    }

    pub(in crate::engine) fn of(&self, context: ContextId) -> Option<&Fault> {
        self.by_context.get(&context.unmarked())
    }

    pub(in crate::engine) fn set(&mut self, context: ContextId, fault: Fault) {
        self.by_context.insert(context, fault);
    }

    /// Why an operation that this rank knows under `key` must fail.
    #[inline]
    pub(in crate::engine) fn hindrance(&self, key: Key) -> Option<&Error> {
        if self.is_empty() { None } else { self.look_up(key) }
    }

    #[cold]
    fn look_up(&self, key: Key) -> Option<&Error> {
        let fault = self.of(key.context)?;
        fault.all.as_ref().or(match key {
            // Only some members make such a call, and each waits only for those that it hears from.
            _ if key.context.is_collective() && key.context.is_aside() => None,
            _ if key.context.is_collective() => fault.collectives.as_ref(),
            Key { source: ANY, .. } => fault.wildcards.as_ref(),
            _ => None,
        })
    }

    pub(in crate::engine) fn deaths(&self) -> &[Peer] {
        &self.deaths
    }

    pub(in crate::engine) fn is_dead(&self, peer: Peer) -> bool {
        self.dead.contains(&peer)
    }

    /// Returns whether that is news.
    pub(in crate::engine) fn bury(&mut self, peer: Peer) -> bool {
        let is_new = self.dead.insert(peer);
        self.deaths.extend(is_new.then_some(peer));
        is_new
    }

    /// `peer` will stand for another process.
    pub(in crate::engine) fn forget(&mut self, peer: Peer) {
        if self.dead.remove(&peer) {
            self.deaths.retain(|&other| other != peer);
        }
    }
}
