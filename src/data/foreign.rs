//! Memory that the host cannot touch, such as an accelerator's.
//!
//! To the rest of the core it is a scattered buffer: data moves by position in the packed form.

use crate::Result;

/// Names device memory of a receiver's, in terms that only the two [`Transfer`]s know.
pub type Landing = [u8; 80];

/// One operation's way out of foreign memory, or into it.
///
/// The methods may run under the engine's lock, so they must not communicate. They wait for a kernel
/// only where they say so.
pub trait Transfer: Send + Sync {
    /// Starts fetching the packed form, and returns whether its first bytes have come. After
    /// [`copy_to`](Self::copy_to), it returns whether that copy is done.
    fn is_ready(&self, waits: bool) -> Result<bool>;

    /// Fills `into` from `offset` on. It waits for kernels unless the transfer is ready.
    fn read(&self, offset: usize, into: &mut [u8]);

    /// Takes the bytes from `offset` on.
    fn write(&self, offset: usize, from: &[u8]);

    /// Passes on all that was written, and gives the transfer's first failure.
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
