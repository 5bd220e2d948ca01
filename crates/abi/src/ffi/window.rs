//! Making a window whose epochs are the C program's to keep.

use rmpi::abi_support::window::{Kernels, Storage, Window};

/// A collective call.
#[track_caller]
pub fn create_window(
    comm: &rmpi::Comm,
    storage: Storage,
    unit: usize,
    kernels: Kernels,
) -> rmpi::Result<Window> {
    // SAFETY: the standard has the C program keep its accesses apart from the target's own.
    unsafe { Window::new(comm, storage, unit, kernels) }
}
