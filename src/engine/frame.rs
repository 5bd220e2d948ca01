//! The frames that engines exchange, and their encoding: a header of four to seven words in the
//! machine's byte order, then a payload for [`Frame::Eager`], [`Frame::Data`], [`Frame::ClearToLand`],
//! [`Frame::Note`] and [`Frame::Active`].
//!
//! Only `Eager` and `RequestToSend` are matched against receives. The rest name an operation by index
//! and generation, never by address.

use super::context_id::ContextId;
use super::matching::{ANY, Envelope, Key};
use super::operation::OpId;
use crate::data::ElementType;
use crate::fabric::{RemoteKey, Target};
use crate::sys::cpu::is_slow_string_copy;
use crate::tuning::Tuning;

/// What is wrong with a peer's bytes. It completes the sentence "it sent ...".
pub(crate) type Violation = &'static str;

pub(super) const SHORT_HEADER_BYTES: usize = 32;
pub(super) const LONG_HEADER_BYTES: usize = 56;
/// Long messages travel in frames of at most this, so that others can pass between.
pub(crate) const PAYLOAD_BYTES_MAX: usize = 4 << 20;

/// The kernel puts a shorter payload behind the one before, wherever that ended.
const PADDED_BYTES_MIN: usize = 32 << 10;

/// The header of an active message. Only its length means anything to the engine. Of the last three
/// words, zeroes at the end do not travel, which lets a short payload share the header's cache line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ActiveHeader {
    pub(crate) payload_bytes: u32,
    pub(crate) flags: u16,
    pub(crate) words: [u64; 6],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// A whole message, paid for with credit.
    Eager {
        envelope: Envelope,
        bytes: usize,
    },
    /// A message whose payload stays with the sender until it is matched, and may be read by `key`.
    RequestToSend {
        envelope: Envelope,
        bytes: usize,
        send: OpId,
        key: Option<RemoteKey>,
    },
    /// The receiver is reading chunks from one end, and the sender may write others from the other.
    /// Over a network the sender writes them all, to `target`, and no `ClearToSend` follows.
    ClearToWrite {
        send: OpId,
        receive: OpId,
        key: RemoteKey,
        target: Target,
    },
    /// The receiver's last word on a request to send: the part that it still needs as `Data`, maybe
    /// nothing.
    ClearToSend {
        send: OpId,
        receive: OpId,
        offset: usize,
        bytes: usize,
    },
    /// A clear to send all of it, from a receiver whose memory is foreign. The payload is a
    /// [`Landing`](crate::data::Landing), to which the sender may copy in place of sending `Data`.
    ClearToLand {
        send: OpId,
        receive: OpId,
    },
    Data {
        receive: OpId,
        offset: usize,
        bytes: usize,
    },
    /// `bytes` of a receive are settled without `Data`, as when the sender has written them in place.
    Done {
        receive: OpId,
        bytes: usize,
    },
    /// The receiver has consumed eager messages that cost this much.
    Credit {
        bytes: usize,
    },
    /// Asks for a `Pong`, which shows that all frames before it have arrived.
    Ping,
    Pong,
    /// The sender would like its request to send back. A receiver that has matched it says nothing.
    Retract {
        send: OpId,
    },
    /// The request had no match, and is gone.
    Retracted {
        send: OpId,
    },
    Active(ActiveHeader),
    /// Its payload is about an agreement or a revocation.
    Note {
        bytes: usize,
    },
}

const EAGER: u8 = 1;
const DATA: u8 = 2;
const DONE: u8 = 3;
const CREDIT: u8 = 4;
const PING: u8 = 5;
const PONG: u8 = 6;
const RETRACT: u8 = 7;
const RETRACTED: u8 = 8;
/// Kinds with this bit have the long header.
const LONG: u8 = 0x80;
const REQUEST_TO_SEND: u8 = LONG | 1;
const CLEAR_TO_WRITE: u8 = LONG | 2;
const CLEAR_TO_SEND: u8 = LONG | 3;
/// As `EAGER` and `DATA`, with zeroes for the rest of the header.
const PADDED_EAGER: u8 = LONG | 4;
const PADDED_DATA: u8 = LONG | 5;
/// Its header has so many words beyond the short one as the fourth byte says.
const ACTIVE: u8 = 9;
const CLEAR_TO_LAND: u8 = 10;
const NOTE: u8 = 11;

#[derive(Clone, Copy)]
pub(super) struct Header([u64; LONG_HEADER_BYTES / 8]);

impl Header {
    #[inline]
    pub(super) fn as_bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(&self.0)[..header_bytes(self.0[0])]
    }

    /// A socket that is idle copies a frame to the start of a page. A short header would then put a
    /// `payload` from `malloc` just where the kernel's copy is slow, so that gets a long one.
    #[inline]
    pub(super) fn pad_for(&mut self, payload: &[u8]) {
        let is_slow = |header_bytes: usize| {
            let start = payload.as_ptr().addr();
            // The receiver's buffer probably lies as the sender's does.
            is_slow_string_copy(header_bytes, start) || is_slow_string_copy(start, header_bytes)
        };
        if payload.len() < Tuning::get().detour_bytes_min.max(PADDED_BYTES_MIN)
            || !is_slow(self.as_bytes().len())
            || is_slow(LONG_HEADER_BYTES)
        {
            return;
        }
        let first = &mut self.0[0];
        match *first as u8 {
            EAGER => *first ^= u64::from(EAGER ^ PADDED_EAGER),
            DATA => *first ^= u64::from(DATA ^ PADDED_DATA),
            ACTIVE => *first |= 3 << 24,
            _ => {}
        }
    }
}

/// A message's first word has its kind, 24 bits of its element type, its length, and the type's rest.
const HIGH_ELEMENT_BITS: u64 = !0 << (64 - (ElementType::BITS - 24));

#[inline(always)]
fn element_bits(element: ElementType) -> u64 {
    let code = element.code();
    u64::from(code << 8) | u64::from(code) << (64 - ElementType::BITS) & HIGH_ELEMENT_BITS
}

#[inline(always)]
fn element_of(first_word: u64) -> ElementType {
    let high = (first_word & HIGH_ELEMENT_BITS) >> (64 - ElementType::BITS);
    ElementType::from_code(first_word as u32 >> 8 | high as u32)
}

#[inline]
fn header_bytes(first_word: u64) -> usize {
    match first_word as u8 {
        ACTIVE => SHORT_HEADER_BYTES + 8 * (first_word as usize >> 24 & 3),
        LONG.. => LONG_HEADER_BYTES,
        _ => SHORT_HEADER_BYTES,
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Decoded {
    /// With the length of its header.
    Frame(Frame, usize),
    /// More bytes must come first.
    Incomplete,
    Invalid(Violation),
}

impl Frame {
    #[inline(always)]
    pub(super) fn encode(self) -> Header {
        let first = |kind: u8, payload_bytes: usize| u64::from(kind) | (payload_bytes as u64) << 32;
        let message = |first: u64, Envelope { key, element, stamp }: Envelope, rest: [u64; 3]| {
            let parties = u64::from(key.source) | u64::from(key.tag) << 32;
            [
                first | element_bits(element),
                key.context.bits(),
                parties,
                stamp,
                rest[0],
                rest[1],
                rest[2],
            ]
        };
        Header(match self {
            Self::Eager { envelope, bytes } => message(first(EAGER, bytes), envelope, [0; 3]),
            Self::RequestToSend { envelope, bytes, send, key } => message(
                first(REQUEST_TO_SEND, 0),
                envelope,
                [bytes as u64, send.encode(), RemoteKey::encode(key)],
            ),
            Self::ClearToWrite { send, receive, key, target } => [
                first(CLEAR_TO_WRITE, 0),
                send.encode(),
                receive.encode(),
                RemoteKey::encode(Some(key)),
                0,
                target.address,
                target.key,
            ],
            Self::ClearToSend { send, receive, offset, bytes } => [
                first(CLEAR_TO_SEND, 0),
                send.encode(),
                receive.encode(),
                offset as u64,
                bytes as u64,
                0,
                0,
            ],
            Self::ClearToLand { send, receive } => {
                [first(CLEAR_TO_LAND, 0), send.encode(), receive.encode(), 0, 0, 0, 0]
            }
            Self::Data { receive, offset, bytes } => {
                [first(DATA, bytes), receive.encode(), offset as u64, 0, 0, 0, 0]
            }
            Self::Done { receive, bytes } => {
                [first(DONE, 0), receive.encode(), bytes as u64, 0, 0, 0, 0]
            }
            Self::Credit { bytes } => [first(CREDIT, 0), bytes as u64, 0, 0, 0, 0, 0],
            Self::Note { bytes } => [first(NOTE, bytes), 0, 0, 0, 0, 0, 0],
            Self::Ping => [first(PING, 0), 0, 0, 0, 0, 0, 0],
            Self::Pong => [first(PONG, 0), 0, 0, 0, 0, 0, 0],
            Self::Retract { send } => [first(RETRACT, 0), send.encode(), 0, 0, 0, 0, 0],
            Self::Retracted { send } => [first(RETRACTED, 0), send.encode(), 0, 0, 0, 0, 0],
            Self::Active(ActiveHeader { payload_bytes, flags, words: [a, b, c, d, e, f] }) => {
                let more_words =
                    [d, e, f].iter().rposition(|&word| word != 0).map_or(0, |at| at + 1);
                let marks = u64::from(flags) << 8 | (more_words as u64) << 24;
                [first(ACTIVE, payload_bytes as usize) | marks, a, b, c, d, e, f]
            }
        })
    }

    /// Reads the header at the front of `bytes`, which may be anything.
    #[inline(always)]
    pub(super) fn decode(bytes: &[u8]) -> Decoded {
        let Some(short) = bytes.first_chunk::<SHORT_HEADER_BYTES>() else {
            return Decoded::Incomplete;
        };
        let words: [u64; 4] = bytemuck::pod_read_unaligned(short);
        let kind = words[0] as u8;
        let is_message = matches!(kind, EAGER | PADDED_EAGER | REQUEST_TO_SEND);
        let length_bits = if is_message { !HIGH_ELEMENT_BITS } else { !0 };
        let payload_bytes = ((words[0] & length_bits) >> 32) as usize;
        if payload_bytes > PAYLOAD_BYTES_MAX {
            return Decoded::Invalid("a frame longer than any may be");
        }
        let key = Key {
            context: ContextId::from_bits(words[1]),
            source: words[2] as u32,
            tag: (words[2] >> 32) as u32,
        };
        let envelope = Envelope { key, element: element_of(words[0]), stamp: words[3] };
        if is_message && (key.source == ANY || key.tag == ANY) {
            return Decoded::Invalid("a message with a wildcard for its source or tag");
        }
        let op = |index: usize| OpId::decode(words[index]);
        let frame = match kind {
            PADDED_EAGER | PADDED_DATA if bytes.len() < LONG_HEADER_BYTES => {
                return Decoded::Incomplete;
            }
            EAGER | PADDED_EAGER => Self::Eager { envelope, bytes: payload_bytes },
            DATA | PADDED_DATA => {
                Self::Data { receive: op(1), offset: words[2] as usize, bytes: payload_bytes }
            }
            CLEAR_TO_LAND => Self::ClearToLand { send: op(1), receive: op(2) },
            DONE => Self::Done { receive: op(1), bytes: words[2] as usize },
            CREDIT => Self::Credit { bytes: words[1] as usize },
            NOTE if payload_bytes > 0 => Self::Note { bytes: payload_bytes },
            PING => Self::Ping,
            PONG => Self::Pong,
            RETRACT => Self::Retract { send: op(1) },
            RETRACTED => Self::Retracted { send: op(1) },
            ACTIVE => return Self::decode_active(words, bytes),
            REQUEST_TO_SEND | CLEAR_TO_WRITE | CLEAR_TO_SEND => {
                return Self::decode_long(kind, envelope, bytes);
            }
            _ => return Decoded::Invalid("a frame of an unknown kind"),
        };
        Decoded::Frame(frame, header_bytes(words[0]))
    }

    /// The envelope and payload, if `head` and `piece` are just one eager frame, cut at most once,
    /// after its header.
    #[inline(always)]
    pub(super) fn whole_eager<'a>(head: &'a [u8], piece: &'a [u8]) -> Option<(Envelope, &'a [u8])> {
        let (header, rest) = head.split_first_chunk::<SHORT_HEADER_BYTES>()?;
        if u64::from_ne_bytes(*header.first_chunk()?) as u8 != EAGER {
            return None;
        }
        let payload = if piece.is_empty() { rest } else { piece };
        match Self::decode(header) {
            Decoded::Frame(Self::Eager { envelope, bytes }, _)
                if bytes == payload.len() && bytes == rest.len() + piece.len() =>
            {
                Some((envelope, payload))
            }
            _ => None,
        }
    }

    fn decode_active([first, a, b, c]: [u64; 4], bytes: &[u8]) -> Decoded {
        let Some(more) = bytes.get(SHORT_HEADER_BYTES..header_bytes(first)) else {
            return Decoded::Incomplete;
        };
        let word = |index: usize| {
            more.as_chunks().0.get(index).map_or(0, |&word| u64::from_ne_bytes(word))
        };
        let (payload_bytes, flags) = ((first >> 32) as u32, (first >> 8) as u16);
        let words = [a, b, c, word(0), word(1), word(2)];
        Decoded::Frame(
            Self::Active(ActiveHeader { payload_bytes, flags, words }),
            header_bytes(first),
        )
    }

    fn decode_long(kind: u8, envelope: Envelope, bytes: &[u8]) -> Decoded {
        let Some(long) = bytes.first_chunk::<LONG_HEADER_BYTES>() else {
            return Decoded::Incomplete;
        };
        let words: [u64; 7] = bytemuck::pod_read_unaligned(long);
        let (op, bytes) = (|index: usize| OpId::decode(words[index]), words[4] as usize);
        if isize::try_from(words[4]).is_err() {
            return Decoded::Invalid("a message longer than any memory");
        }
        let frame = match (kind, RemoteKey::decode(words[3])) {
            (REQUEST_TO_SEND, _) => Self::RequestToSend {
                envelope,
                bytes,
                send: op(5),
                key: RemoteKey::decode(words[6]),
            },
            (CLEAR_TO_WRITE, Some(key)) => {
                let target = Target { address: words[5], key: words[6] };
                Self::ClearToWrite { send: op(1), receive: op(2), key, target }
            }
            (CLEAR_TO_WRITE, None) => return Decoded::Invalid("a remote key that cannot exist"),
            _ => {
                Self::ClearToSend { send: op(1), receive: op(2), offset: words[3] as usize, bytes }
            }
        };
        Decoded::Frame(frame, LONG_HEADER_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::cpu::PAGE_BYTES;

    #[test]
    fn a_padded_header_says_the_same_and_takes_its_payload_out_of_the_slow_range() {
        let (memory, bytes) = (vec![0_u8; 2 * PADDED_BYTES_MIN], PADDED_BYTES_MIN);
        let page = memory.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
        let key = Key { context: ContextId::WORLD, source: 1, tag: 2 };
        let envelope = Envelope { key, element: ElementType::BYTES, stamp: 3 };
        let active = ActiveHeader { payload_bytes: 5, flags: 6, words: [7, 8, 9, 0, 0, 0] };
        let data = Frame::Data { receive: OpId::decode(4), offset: 5, bytes };
        let pads = Tuning::get().detour_bytes_min <= bytes;
        for frame in [Frame::Eager { envelope, bytes }, data, Frame::Active(active)] {
            for (offset, is_padded) in [(0, false), (16, pads), (64, false)] {
                let mut header = frame.encode();
                header.pad_for(&memory[page + offset..][..bytes]);
                let length = if is_padded { LONG_HEADER_BYTES } else { SHORT_HEADER_BYTES };
                assert_eq!(Frame::decode(header.as_bytes()), Decoded::Frame(frame, length));
                assert_eq!(Frame::decode(&header.as_bytes()[..length - 1]), Decoded::Incomplete);
            }
        }
    }
}
