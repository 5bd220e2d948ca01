//! How a rank names other processes.

/// Covers all that ranks must have in common: the tcp handshake, the layout of shared memory, the
/// engine's frames, and the steps of collectives and of making a window.
pub(crate) const PROTOCOL_VERSION: u16 = 4;

/// Another process, as one rank numbers them. Within a job it is the rank in the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(u32);

impl Peer {
    #[inline]
    pub(crate) fn new(index: usize) -> Self {
        Self(u32::try_from(index).expect("peers number fewer than 2^32"))
    }

    /// A small, dense number, fit to index a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
