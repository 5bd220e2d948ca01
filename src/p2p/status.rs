//! What a receive or probe learned of its message, and what an operation leaves.

use crate::Result;
use crate::data::{Datatype, packed_bytes};
use crate::engine::{Completion, Envelope, Message};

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
    #[inline]
    pub(super) fn new(Envelope { key, .. }: Envelope, bytes: usize, element_bytes: usize) -> Self {
        let count = if element_bytes.is_power_of_two() {
            bytes >> element_bytes.trailing_zeros()
        } else {
            bytes / element_bytes
        };
        Self { source: Some(key.source as usize), tag: key.tag, count, bytes }
    }

    #[inline]
    pub(super) fn of(completion: &Completion, element_bytes: usize) -> Self {
        Self::new(completion.envelope, completion.bytes, element_bytes)
    }

    /// Of a receive that may have failed, perhaps before any match.
    #[inline]
    pub(super) fn after(completion: &Completion, element_bytes: usize) -> Self {
        if completion.error.is_none() {
            Self::of(completion, element_bytes)
        } else {
            Self::default()
        }
    }

    pub(super) fn of_probed(message: &Message) -> Self {
        Self::new(message.envelope, message.bytes, message.envelope.element.bytes())
    }
}

/// Fails with the operation's error, if it has one.
#[inline]
pub(crate) fn checked(mut completion: Completion) -> Result<Completion> {
    completion.error.take().map_or(Ok(completion), |error| Err(*error))
}

/// The vector that the engine allocated for a receive, or a nonblocking collective's result.
pub(crate) fn take_output<T: 'static>(completion: &mut Completion) -> T {
    let output = completion.output.take().and_then(|output| output.downcast().ok());
    crate::engine::recycle::unbox(output.expect("the operation was posted for this type"))
}

pub(super) fn into_vec<T: Datatype>(completion: Completion) -> Result<(Vec<T>, Status)> {
    let mut completion = checked(completion)?;
    Ok((take_output(&mut completion), Status::of(&completion, packed_bytes::<T>())))
}
