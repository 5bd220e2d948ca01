//! The hosts that the head knows of, by number, and whether each has a daemon.

use std::collections::HashMap;

use crate::hosts::Host;
use crate::protocol::tree::Remote;
use crate::sys;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Absent,
    Starting,
    Ready,
}

pub(super) struct Roster {
    hosts: Vec<(Host, State)>,
    numbers: HashMap<Option<(String, Option<String>)>, usize>,
}

impl Roster {
    /// It starts with this machine, as the root.
    pub(super) fn new() -> Self {
        let hosts = vec![(Host::bare(&sys::hostname()), State::Ready)];
        Self { hosts, numbers: HashMap::from([(None, 0)]) }
    }

    pub(super) fn find(&self, host: &Host) -> Option<usize> {
        self.numbers.get(&host.identity()).copied()
    }

    pub(super) fn enrol(&mut self, host: &Host) -> usize {
        *self.numbers.entry(host.identity()).or_insert_with(|| {
            self.hosts.push((host.clone(), State::Absent));
            self.hosts.len() - 1
        })
    }

    pub(super) fn host(&self, number: usize) -> &Host {
        &self.hosts[number].0
    }

    pub(super) fn name(&self, number: usize) -> &str {
        self.hosts.get(number).map_or("an unknown host", |(host, _)| &host.name)
    }

    pub(super) fn remote(&self, number: usize) -> Remote {
        let Host { name, user, .. } = self.host(number).clone();
        Remote { host: number, name, user }
    }

    pub(super) fn state(&self, number: usize) -> State {
        self.hosts[number].1
    }

    pub(super) fn set_state(&mut self, number: usize, state: State) {
        if let Some(entry) = self.hosts.get_mut(number) {
            entry.1 = state;
        }
    }
}
