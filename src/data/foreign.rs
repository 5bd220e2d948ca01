//! Memory that the host cannot touch, such as an accelerator's.
//!
//! To the rest of the core it is a scattered buffer: data moves by position in the packed form.

use std::ops::Range;

use crate::Result;

/// Foreign memory is fetched, and cut into frames, in pieces of this length. Longer ones spread a
/// driver's calls thinner, and shorter ones let the device's copy and the host's overlap sooner.
pub const FOREIGN_PIECE_BYTES: usize = 512 << 10;

/// Names device memory of a receiver's, in terms that only the two [`Transfer`]s know.
pub type Landing = [u8; 80];

/// One operation's way out of foreign memory, or into it.
///
/// The methods may run under the engine's lock, so they must not communicate. They wait for a kernel
/// only where they say so.
pub trait Transfer: Send + Sync {
    /// Starts fetching this part of the packed form, and returns whether it has come. After
    /// [`copy_to`](Self::copy_to), it returns whether that copy is done.
    fn fetch(&self, packed: Range<usize>) -> Result<bool>;

    /// Fills `into` from `offset` on. It waits for what has not been fetched, and so for kernels. After
    /// a failure it gives zeroes.
    fn read(&self, offset: usize, into: &mut [u8]);

    /// Takes the bytes from `offset` on.
    fn write(&self, offset: usize, from: &[u8]);

    /// Passes on all that was written, and returns whether [`finish`](Self::finish) need not wait.
    fn flush(&self) -> bool {
        true
    }

    /// Flushes, waits if it must, and gives the transfer's first failure.
    fn finish(&self) -> Result<()>;

    /// Whether a send within a node gains by waiting for its receiver's [`Landing`].
    fn wants_landing(&self) -> bool {
        false
    }

    /// Where a sender on this node may put a message of so many bytes. It is asked once.
    fn landing(&self, _bytes: usize) -> Option<Landing> {
        None
    }

    /// Starts copying the packed form to a landing, and returns whether it did.
    fn copy_to(&self, _landing: &Landing) -> bool {
        false
    }

    /// The sender has put the whole message in the landing.
    fn has_landed(&self) {}
}
