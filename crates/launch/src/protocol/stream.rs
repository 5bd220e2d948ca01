//! Messages over a byte stream.

use super::wire::{LENGTH_BYTES, Malformed, Message};

/// Room for a preloaded program. Memory grows as bytes arrive, so a false length is cheap.
pub(crate) const MESSAGE_BYTES_MAX: usize = 1 << 31;

/// Gathers the bytes of a stream and yields whole messages.
#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Inbox {
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.consumed));
        self.bytes.extend_from_slice(bytes);
    }

    /// How many bytes complete the next length, or else the next message.
    pub(crate) fn missing(&self) -> usize {
        let held = &self.bytes[self.consumed..];
        let body = held.first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize);
        LENGTH_BYTES.saturating_add(body).saturating_sub(held.len())
    }

    /// The next whole message of a known kind.
    pub(crate) fn next<M: Message>(&mut self) -> Result<Option<M>, Malformed> {
        while let Some((length, rest)) = self.bytes[self.consumed..].split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > MESSAGE_BYTES_MAX {
                return Err(Malformed("an absurd length"));
            }
            let Some(body) = rest.get(..length) else { break };
            let message = M::from_body(body)?;
            self.consumed += LENGTH_BYTES + length;
            if self.consumed == self.bytes.len() {
                *self = Self::default();
            }
            if message.is_some() {
                return Ok(message);
            }
        }
        Ok(None)
    }
}
