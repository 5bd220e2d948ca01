//! The table of operations under way.

use std::any::Any;
use std::panic::Location;
use std::task::Waker;

use super::frame::Envelope;
use super::matching::{Key, Place};
use crate::Error;
use crate::data::{Allocated, ElementType, Region, RegionMut};
use crate::fabric::Peer;
use crate::fabric::shm::Loan;

/// Names an operation. A stale or forged one names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpId {
    index: u32,
    generation: u32,
}

impl OpId {
    pub(super) fn encode(self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.index)
    }

    pub(super) fn decode(word: u64) -> Self {
        Self { index: word as u32, generation: (word >> 32) as u32 }
    }
}

/// An operation as its caller sees it, for reports.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub(crate) site: &'static Location<'static>,
    /// The caller's own context, the other rank and the tag.
    pub(crate) key: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Vacant,
    /// An eager send that the fabric has not taken in full.
    Sending,
    /// A send that waits for the receiver's `Accept`.
    Offered,
    /// A send whose last pieces are on their way out.
    Accepted,
    /// A receive in the posted queue.
    Posted(Place),
    /// A receive that has its match.
    Receiving,
    /// A nonblocking collective.
    Running,
    Done,
}

/// Allocates for a message of that many bytes.
pub(crate) type Allocate = fn(usize) -> Option<Allocated>;

/// What an operation reads or writes. A `'static` region here is a revocable borrow.
pub(crate) enum Memory {
    /// A receive without memory discards what it gets.
    Nothing,
    Source(Region<'static>),
    /// The payload of a send whose caller has left.
    Copied(Vec<u8>),
    Sink(RegionMut<'static>),
    /// A receive of unknown length, before its match.
    Unsized(ElementType, Allocate),
    Allocated(Box<Allocated>),
}

impl Memory {
    pub(super) fn source(&self) -> Region<'_> {
        match self {
            Self::Source(region) => region.clone(),
            Self::Copied(bytes) => Region::of(bytes),
            _ => unreachable!("only sends have frames with a payload"),
        }
    }

    /// The payload of a send, if it is contiguous.
    pub(super) fn source_slice(&self) -> Option<&[u8]> {
        match self {
            Self::Source(region) => region.as_slice(),
            Self::Copied(bytes) => Some(bytes),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn sink(&mut self) -> Option<&mut RegionMut<'static>> {
        match self {
            Self::Sink(region) => Some(region),
            Self::Allocated(allocated) => Some(allocated.region()),
            _ => None,
        }
    }
}

/// How an operation ended.
pub(crate) struct Completion {
    /// For a receive: what it matched.
    pub(crate) envelope: Envelope,
    pub(crate) bytes: usize,
    pub(crate) error: Option<Box<Error>>,
    /// The vector of a receive of unknown length, or a collective's result.
    pub(crate) output: Option<Box<dyn Any + Send>>,
}

pub(super) struct Operation {
    generation: u32,
    pub(super) phase: Phase,
    /// Nobody will collect it.
    pub(super) detached: bool,
    pub(super) origin: Origin,
    /// `None` for a receive from any source, before its match.
    pub(super) peer: Option<Peer>,
    /// It is done when this reaches zero: bytes to come for a receive, and one for each other step.
    pub(super) owed: usize,
    /// Open only while `memory` is unchanged.
    pub(super) loan: Option<Loan>,
    pub(super) memory: Memory,
    pub(super) completion: Completion,
    pub(super) waker: Option<Waker>,
}

#[derive(Default)]
pub(super) struct Operations {
    table: Vec<Operation>,
    vacant: Vec<u32>,
    /// How many are neither vacant nor done.
    pub(super) unfinished: usize,
}

impl Operations {
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        phase: Phase,
        origin: Origin,
        peer: Option<Peer>,
        memory: Memory,
    ) -> (OpId, &mut Operation) {
        let index = self.vacant.pop().unwrap_or_else(|| self.grow());
        self.unfinished += 1;
        let op = &mut self.table[index as usize];
        (op.phase, op.detached, op.origin, op.peer, op.owed) = (phase, false, origin, peer, 1);
        // A vacant entry has no memory, so there is nothing to drop.
        std::mem::forget(std::mem::replace(&mut op.memory, memory));
        (OpId { index, generation: op.generation }, op)
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let origin = Origin {
            site: Location::caller(),
            key: Key { context: super::ContextId::WORLD, source: 0, tag: 0 },
        };
        let envelope = Envelope { key: origin.key, element: ElementType::BYTES, stamp: 0 };
        self.table.push(Operation {
            generation: 0,
            phase: Phase::Vacant,
            detached: false,
            origin,
            peer: None,
            owed: 0,
            loan: None,
            memory: Memory::Nothing,
            completion: Completion { envelope, bytes: 0, error: None, output: None },
            waker: None,
        });
        u32::try_from(self.table.len() - 1).expect("operations number fewer than 2^32")
    }

    #[inline(always)]
    pub(super) fn get(&self, id: OpId) -> Option<&Operation> {
        self.table
            .get(id.index as usize)
            .filter(|op| op.generation == id.generation && op.phase != Phase::Vacant)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, id: OpId) -> Option<&mut Operation> {
        self.table
            .get_mut(id.index as usize)
            .filter(|op| op.generation == id.generation && op.phase != Phase::Vacant)
    }

    /// Vacates an operation that is done.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: OpId) -> Completion {
        let op = &mut self.table[id.index as usize];
        debug_assert!(op.generation == id.generation && op.phase == Phase::Done);
        (op.phase, op.generation) = (Phase::Vacant, op.generation.wrapping_add(1));
        self.vacant.push(id.index);
        Completion {
            error: op.completion.error.take(),
            output: op.completion.output.take(),
            ..op.completion
        }
    }

    pub(super) fn iter_unfinished(&self) -> impl Iterator<Item = (OpId, &Operation)> {
        let all = (0..)
            .zip(&self.table)
            .map(|(index, op)| (OpId { index, generation: op.generation }, op));
        all.filter(|(_, op)| !matches!(op.phase, Phase::Vacant | Phase::Done))
    }
}

impl std::ops::Index<OpId> for Operations {
    type Output = Operation;

    #[inline(always)]
    fn index(&self, id: OpId) -> &Operation {
        let op = &self.table[id.index as usize];
        debug_assert!(op.generation == id.generation);
        op
    }
}

impl std::ops::IndexMut<OpId> for Operations {
    #[inline(always)]
    fn index_mut(&mut self, id: OpId) -> &mut Operation {
        let op = &mut self.table[id.index as usize];
        debug_assert!(op.generation == id.generation);
        op
    }
}
