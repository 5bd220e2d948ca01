//! The id by which a message finds its communicator.

use bytemuck::{Pod, Zeroable};

/// One member's name for a communicator, which messages to that member carry. Each member picks its
/// own and never picks one twice, so making a communicator needs no agreement.
///
/// | bits | meaning |
/// |---|---|
/// | 0 | the message belongs to a collective call |
/// | 1 to 43 | which of its rank's communicators it is |
/// | 44 to 63 | a mark, which gives a communicator further message spaces |
///
/// A collective's mark is that of a call *aside*, which only some members make: bit 55, and a byte
/// of the call's tag above it. A point-to-point message's is a channel: bit 63, and a number below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct ContextId(u64);

const COLLECTIVE: u64 = 1;
const CHANNEL_SHIFT: u32 = 44;
const CHANNEL: u64 = 1 << 63;
const ASIDE: u64 = 1 << 55;
const ASIDE_BYTE_SHIFT: u32 = 56;

impl ContextId {
    pub(crate) const WORLD: Self = Self(0);
    pub(crate) const SELF: Self = Self(2);

    /// The id of the `number`th communicator that a rank makes, counting from 1.
    pub(crate) fn numbered(number: u64) -> Self {
        Self(Self::SELF.0 + 2 * number)
    }

    /// The inverse of [`numbered`](Self::numbered), and 0 for the predefined ids.
    pub(crate) fn number(self) -> u64 {
        self.0.saturating_sub(Self::SELF.0) / 2
    }

    /// Whether [`numbered`](Self::numbered) could have made it.
    pub(crate) fn is_numbered(self) -> bool {
        self == self.unmarked() && self > Self::SELF
    }

    /// From the form in which it travels.
    #[inline]
    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub(crate) const fn bits(self) -> u64 {
        self.0
    }

    /// The id under which the same communicator's collectives send.
    #[inline]
    pub(crate) fn for_collectives(self) -> Self {
        Self(self.0 | COLLECTIVE)
    }

    #[inline]
    pub(crate) fn is_collective(self) -> bool {
        self.0 & COLLECTIVE != 0
    }

    /// Undoes [`for_collectives`](Self::for_collectives).
    #[inline]
    pub(crate) fn communicator(self) -> Self {
        Self(self.0 & !COLLECTIVE)
    }

    /// The id of a message space beside the communicator's own. `channel` wraps.
    #[inline]
    pub(crate) fn on_channel(self, channel: u64) -> Self {
        Self(self.0 | CHANNEL | channel << CHANNEL_SHIFT)
    }

    /// The id for a call aside. Calls that differ in `byte` never match.
    pub(crate) fn aside(self, byte: u8) -> Self {
        Self(self.0 | ASIDE | u64::from(byte) << ASIDE_BYTE_SHIFT)
    }

    /// Of a communicator, or of its collectives.
    pub(crate) fn is_aside(self) -> bool {
        self.0 & ASIDE != 0
    }

    /// The id of the communicator from which this one was derived, by any of the marks.
    pub(crate) fn unmarked(self) -> Self {
        Self(self.communicator().0 & ((1 << CHANNEL_SHIFT) - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_independent_and_come_off_again() {
        let id = ContextId::numbered(7);
        assert!(id.is_numbered() && id.number() == 7);
        let marked = [id.for_collectives(), id.on_channel(0), id.aside(0), id.aside(u8::MAX)];
        assert_eq!(marked.map(ContextId::unmarked), [id; 4]);
        assert_eq!(marked.map(ContextId::is_numbered), [false; 4]);
        assert_eq!(marked.map(ContextId::is_collective), [true, false, false, false]);
        assert_eq!(marked.map(ContextId::is_aside), [false, false, true, true]);
        assert!(!ContextId::WORLD.is_numbered() && !ContextId::SELF.is_numbered());
    }
}
