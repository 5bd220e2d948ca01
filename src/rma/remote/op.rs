//! An RMA operation as an active message. It names memory by window and offset.
//!
//! Answers are the frames that end a long message: `Data` for bytes, and `Done` for a plain yes.

use crate::engine::{ActiveHeader, OpId};

/// Up to here, copying an access's data at once costs less than an operation that holds the memory.
pub(super) const COPIED_BYTES_MAX: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Opcode {
    Put,
    Get,
    /// `detail` is the code of a change.
    Accumulate,
    /// The same, answered with the old values.
    Fetch,
    /// Only asks whether the runs exist.
    Check,
    /// Answered once all before it is done.
    Flush,
    /// `detail` is 1 for the exclusive one.
    Lock,
    Unlock,
    /// From the target: an RMA operation was not carried out, for the reason in `detail`. It
    /// settles `bytes`.
    Refused,
    /// The sender has opened its part to the receiver.
    Posted,
    /// The sender's accesses since then are over.
    Completed,
    /// A lock that the receiver waits for has been released.
    Nudge,
    /// The sender and all ranks below it in a tree have dropped the window.
    Left,
    /// All ranks have dropped the window.
    Closed,
}

const OPCODES: [Opcode; 14] = {
    use Opcode::*;
    [
        Put, Get, Accumulate, Fetch, Check, Flush, Lock, Unlock, Refused, Posted, Completed, Nudge,
        Left, Closed,
    ]
};

/// An offset and a length.
pub(super) type Run = [u64; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RmaOp {
    pub(super) opcode: Opcode,
    /// The payload starts with `offset` [`Run`]s. Otherwise the one run is `bytes` from `offset`.
    pub(super) is_scattered: bool,
    pub(super) payload_bytes: u32,
    /// The receiver's id for the window.
    pub(super) window: u64,
    /// The sender's rank.
    pub(super) rank: u32,
    pub(super) detail: u32,
    pub(super) offset: usize,
    pub(super) bytes: usize,
    /// The operation that the answer is for, and where in it the answer belongs.
    pub(super) answer: OpId,
    pub(super) position: usize,
}

impl RmaOp {
    /// One that has no payload, names no memory and expects no answer.
    pub(super) fn bare(opcode: Opcode, window: u64, rank: usize) -> Self {
        Self {
            opcode,
            is_scattered: false,
            payload_bytes: 0,
            window,
            rank: rank as u32,
            detail: 0,
            offset: 0,
            bytes: 0,
            answer: OpId::decode(u64::MAX),
            position: 0,
        }
    }

    /// The last words are zero where they say nothing new, as in a put, and then do not travel.
    pub(super) fn encode(self) -> ActiveHeader {
        let words = [
            self.window,
            u64::from(self.rank) | u64::from(self.detail) << 32,
            self.offset as u64,
            self.bytes as u64 ^ u64::from(self.payload_bytes),
            !self.answer.encode(),
            self.position as u64,
        ];
        let flags = self.opcode as u16 | u16::from(self.is_scattered) << 8;
        ActiveHeader { payload_bytes: self.payload_bytes, flags, words }
    }

    pub(super) fn decode(
        &ActiveHeader { payload_bytes, flags, words }: &ActiveHeader,
    ) -> Option<Self> {
        let [window, sender, offset, bytes, answer, position] = words;
        Some(Self {
            opcode: *OPCODES.get(usize::from(flags as u8))?,
            is_scattered: flags >> 8 & 1 == 1,
            payload_bytes,
            window,
            rank: sender as u32,
            detail: (sender >> 32) as u32,
            offset: offset as usize,
            bytes: (bytes ^ u64::from(payload_bytes)) as usize,
            answer: OpId::decode(!answer),
            position: position as usize,
        })
    }
}

/// Why a target did not carry an RMA operation out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    OutOfBounds,
    NoEpoch,
    UnknownOperator,
    QueueFull,
}

impl Refusal {
    pub(super) fn decode(code: u32) -> Option<Self> {
        use Refusal::*;
        [OutOfBounds, NoEpoch, UnknownOperator, QueueFull].get(code as usize).copied()
    }

    #[cold]
    pub(super) fn into_error(self, target: usize) -> crate::Error {
        use crate::Error::{Argument, Epoch, OutOfBounds};
        match self {
            Self::OutOfBounds => OutOfBounds {
                target,
                message: format!(
                    "an access to rank {target} lies outside the memory that it has attached to the window"
                ),
            },
            Self::NoEpoch => Epoch(format!(
                "rank {target} refused an access, since its part of the window was neither locked nor open"
            )),
            Self::UnknownOperator => Argument(format!(
                "rank {target} does not know the operator of an accumulate, or has another format of long double"
            )),
            Self::QueueFull => Epoch(format!(
                "{} locks on rank {target}'s part of the window are held or awaited already",
                u16::MAX
            )),
        }
    }
}
