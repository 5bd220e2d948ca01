//! What a rank keeps for one peer: credit, order, and the doubt whether it is reached. It does no I/O.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::Duration;

use rmpi_launch::diagnosis::Flow;

use super::packet::{CREDIT_UNITS, Header, Kind, cost_in_units};
use crate::fabric::Peer;
use crate::sys::ofi::Address;

/// What a look at a link from time to time finds.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Health {
    Fine,
    NeedsProbe,
    Unreachable,
}

/// Whether a peer is reached. Only the provider has to answer for that, so a peer that is stopped in
/// a debugger is not lost until its queues are full.
#[derive(Default)]
pub(super) struct Liveness {
    /// For how long the provider has taken nothing.
    silence: Duration,
}

impl Liveness {
    #[inline]
    pub(super) fn note_taken(&mut self) {
        self.silence = Duration::ZERO;
    }

    /// Counts `time` as passed. A link is `busy` while packets wait for the provider or are with it.
    /// After a fault rxm refuses them for ever, as it tries to connect again.
    pub(super) fn examine(&mut self, time: Duration, is_busy: bool, timeout: Duration) -> Health {
        self.silence += time;
        match is_busy {
            false if self.silence >= timeout / 4 => Health::NeedsProbe,
            true if self.silence >= timeout => Health::Unreachable,
            _ => Health::Fine,
        }
    }
}

pub(super) struct Link {
    pub(super) address: Address,
    /// It is this rank or a neighbor, for whom only atomics come this way.
    pub(super) is_near: bool,
    /// The units that this rank may still spend.
    credit: usize,
    /// The units of the packets that the engine has taken since credit was last returned.
    credit_owed: usize,
    next_to_send: u16,
    next_to_receive: u16,
    /// Payloads that completed before their turn, by sequence number.
    early: BTreeMap<u16, Vec<u8>>,
    /// Packets for which the provider had no room, oldest first.
    pub(super) refused: VecDeque<(Kind, Vec<u8>)>,
    /// How many bounce buffers the provider holds for this peer.
    pub(super) buffers_in_flight: usize,
    /// Some packet has come from it.
    pub(super) has_spoken: bool,
    /// `None` until the first packet for it.
    pub(super) liveness: Option<Liveness>,
    pub(super) traffic: Flow,
    pub(super) loss: Option<io::Error>,
}

impl Link {
    pub(super) fn new(address: Address, is_near: bool) -> Self {
        Self {
            address,
            is_near,
            credit: CREDIT_UNITS,
            credit_owed: 0,
            next_to_send: 0,
            next_to_receive: 0,
            early: BTreeMap::new(),
            refused: VecDeque::new(),
            buffers_in_flight: 0,
            has_spoken: false,
            liveness: None,
            traffic: Flow::default(),
            loss: None,
        }
    }

    #[inline]
    pub(super) fn has_credit_for(&self, payload_bytes: usize) -> bool {
        cost_in_units(payload_bytes) <= self.credit
    }

    /// The header of this rank's next packet, which returns the credit that is owed.
    #[inline]
    pub(super) fn next_header(&mut self, kind: Kind, from: Peer, payload_bytes: usize) -> Header {
        let (sequence, credit) = (self.next_to_send, self.credit_owed.min(CREDIT_UNITS));
        self.credit_owed -= credit;
        if kind == Kind::Stream {
            self.next_to_send = sequence.wrapping_add(1);
            self.credit -= cost_in_units(payload_bytes);
            self.traffic.sent += payload_bytes as u64;
        }
        Header { kind, from, sequence, credit: credit as u16 }
    }

    #[inline]
    pub(super) fn hear(&mut self, header: Header) {
        self.has_spoken = true;
        self.credit += usize::from(header.credit);
    }

    /// Returns whether it is this payload's turn. If not, [`next_early`](Self::next_early) will give it.
    #[inline]
    pub(super) fn admit(&mut self, sequence: u16, payload: &[u8]) -> bool {
        let is_next = sequence == self.next_to_receive;
        if is_next {
            self.next_to_receive = sequence.wrapping_add(1);
        } else {
            self.early.insert(sequence, payload.to_vec());
        }
        is_next
    }

    #[inline]
    pub(super) fn next_early(&mut self) -> Option<Vec<u8>> {
        let payload = self.early.remove(&self.next_to_receive)?;
        self.next_to_receive = self.next_to_receive.wrapping_add(1);
        Some(payload)
    }

    /// The engine has taken a payload. Returns whether the credit should go back at once.
    #[inline]
    pub(super) fn consume(&mut self, payload_bytes: usize) -> bool {
        self.traffic.received += payload_bytes as u64;
        self.credit_owed += cost_in_units(payload_bytes);
        self.credit_owed >= CREDIT_UNITS / 4
    }
}
