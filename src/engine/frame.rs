//! The frames that engines exchange, and their encoding: a header of four to seven words in the
//! machine's byte order, then a payload for [`Frame::Eager`], [`Frame::Data`] and [`Frame::Active`].
//!
//! Only `Eager` and `RequestToSend` are matched against receives. The rest name an operation by index
//! and generation, never by address.

use super::context_id::ContextId;
use super::matching::{ANY, Envelope, Key};
use super::operation::OpId;
use crate::data::ElementType;
use crate::fabric::RemoteKey;

/// What is wrong with a peer's bytes. It completes the sentence "it sent ...".
pub(crate) type Violation = &'static str;

pub(super) const SHORT_HEADER_BYTES: usize = 32;
pub(super) const LONG_HEADER_BYTES: usize = 56;
/// Long messages travel in frames of at most this, so that others can pass between.
pub(crate) const PAYLOAD_BYTES_MAX: usize = 4 << 20;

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
    ClearToWrite {
        send: OpId,
        receive: OpId,
        key: RemoteKey,
    },
    /// The receiver's last word on a request to send: the part that it still needs as `Data`, maybe
    /// nothing.
    ClearToSend {
        send: OpId,
        receive: OpId,
        offset: usize,
        bytes: usize,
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
/// Its header has so many words beyond the short one as the fourth byte says.
const ACTIVE: u8 = 9;

#[derive(Clone, Copy)]
pub(super) struct Header([u64; LONG_HEADER_BYTES / 8]);

impl Header {
    #[inline]
    pub(super) fn as_bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(&self.0)[..header_bytes(self.0[0])]
    }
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
                first | u64::from(element.code()) << 8,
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
            Self::ClearToWrite { send, receive, key } => [
                first(CLEAR_TO_WRITE, 0),
                send.encode(),
                receive.encode(),
                RemoteKey::encode(Some(key)),
                0,
                0,
                0,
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
            Self::Data { receive, offset, bytes } => {
                [first(DATA, bytes), receive.encode(), offset as u64, 0, 0, 0, 0]
            }
            Self::Done { receive, bytes } => {
                [first(DONE, 0), receive.encode(), bytes as u64, 0, 0, 0, 0]
            }
            Self::Credit { bytes } => [first(CREDIT, 0), bytes as u64, 0, 0, 0, 0, 0],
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
        let (kind, payload_bytes) = (words[0] as u8, (words[0] >> 32) as usize);
        if payload_bytes > PAYLOAD_BYTES_MAX {
            return Decoded::Invalid("a frame longer than any may be");
        }
        let key = Key {
            context: ContextId::from_bits(words[1]),
            source: words[2] as u32,
            tag: (words[2] >> 32) as u32,
        };
        let envelope = Envelope {
            key,
            element: ElementType::from_code(words[0] as u32 >> 8),
            stamp: words[3],
        };
        if (kind == EAGER || kind == REQUEST_TO_SEND) && (key.source == ANY || key.tag == ANY) {
            return Decoded::Invalid("a message with a wildcard for its source or tag");
        }
        let op = |index: usize| OpId::decode(words[index]);
        let frame = match kind {
            EAGER => Self::Eager { envelope, bytes: payload_bytes },
            DATA => Self::Data { receive: op(1), offset: words[2] as usize, bytes: payload_bytes },
            DONE => Self::Done { receive: op(1), bytes: words[2] as usize },
            CREDIT => Self::Credit { bytes: words[1] as usize },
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
        Decoded::Frame(frame, SHORT_HEADER_BYTES)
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
            (CLEAR_TO_WRITE, Some(key)) => Self::ClearToWrite { send: op(1), receive: op(2), key },
            (CLEAR_TO_WRITE, None) => return Decoded::Invalid("a remote key that cannot exist"),
            _ => {
                Self::ClearToSend { send: op(1), receive: op(2), offset: words[3] as usize, bytes }
            }
        };
        Decoded::Frame(frame, LONG_HEADER_BYTES)
    }
}
