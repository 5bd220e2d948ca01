//! What a receive or probe learned of its message.

use crate::engine::{Envelope, Message};

/// A message's sender, tag and length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank, or `None` after a receive from the null peer. It serves as it is as the
    /// destination of an answer.
    pub source: Option<usize>,
    /// The message's tag.
    pub tag: u32,
    /// How many elements it has: of the buffer's type after a receive, of the sender's after a probe.
    pub count: usize,
    /// Its length in bytes.
    pub bytes: usize,
}

impl Status {
    #[inline(always)]
    pub(super) fn new(Envelope { key, .. }: Envelope, bytes: usize, element_bytes: usize) -> Self {
        let count = if element_bytes.is_power_of_two() {
            bytes >> element_bytes.trailing_zeros()
        } else {
            bytes / element_bytes
        };
        Self { source: Some(key.source as usize), tag: key.tag, count, bytes }
    }

    pub(super) fn of_probed(message: &Message) -> Self {
        Self::new(message.envelope, message.bytes, message.envelope.element.bytes())
    }
}
