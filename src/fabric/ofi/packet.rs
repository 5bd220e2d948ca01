//! What one message of the provider's holds: a header, then a piece of a stream or a region's key.

use bytemuck::{Pod, Zeroable};

use crate::fabric::Peer;

pub(super) const HEADER_BYTES: usize = size_of::<Words>();

/// Credit is counted in units of so many bytes.
const UNIT_BYTES: usize = 128;
/// What a packet that waits for the engine takes beside its payload.
const OVERHEAD_BYTES: usize = 64;
/// What a sender may have under way, or waiting for the peer's engine: 2 MiB. A packet costs at least
/// one unit, so sequence numbers cannot be mistaken.
pub(super) const CREDIT_UNITS: usize = 1 << 14;

#[inline]
pub(super) fn cost_in_units(payload_bytes: usize) -> usize {
    (payload_bytes + OVERHEAD_BYTES).div_ceil(UNIT_BYTES)
}

/// Only a stream's packets are numbered, and only they need credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Stream,
    /// Nothing but its header's credit.
    Credit,
    /// The same, but never injected, so that the provider says if it cannot be delivered.
    Probe,
    /// Asks for any packet in return.
    Greeting,
    /// Asks the peer to stop writing a region.
    Close,
    /// The last write to that region has arrived.
    Closed,
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) kind: Kind,
    pub(super) from: Peer,
    pub(super) sequence: u16,
    /// The units that the packet gives back.
    pub(super) credit: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Words {
    /// Known only to the job's ranks.
    token: u64,
    /// The kind above the rank's 24 bits.
    origin: u32,
    sequence: u16,
    credit: u16,
}

impl Header {
    #[inline]
    pub(super) fn encode(self, token: u64) -> [u8; HEADER_BYTES] {
        let Self { kind, from, sequence, credit } = self;
        let origin = (kind as u32) << 24 | from.index() as u32;
        bytemuck::cast(Words { token, origin, sequence, credit })
    }

    /// `None` unless `packet`, which may be anything, is from a rank that knows `token`.
    #[inline]
    pub(super) fn decode(packet: &[u8], token: u64) -> Option<Self> {
        use Kind::*;
        let words: Words = bytemuck::cast(*packet.first_chunk::<HEADER_BYTES>()?);
        let Words { origin, sequence, credit, .. } = words;
        let kind = *[Stream, Credit, Probe, Greeting, Close, Closed].get(origin as usize >> 24)?;
        let from = Peer::new(origin as usize & 0xff_ffff);
        (words.token == token).then_some(Self { kind, from, sequence, credit })
    }
}
