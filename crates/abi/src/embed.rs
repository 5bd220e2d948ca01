//! For a Rust program that hosts C libraries.

use std::ffi::c_void;

use crate::prelude::*;
use crate::process;

/// Makes this rank the one behind the C interface, with `world` as `MPI_COMM_WORLD`, as if
/// `MPI_Init_thread` had been called. A process can do so once. The rank still ends as Rust ranks
/// do, whether or not C calls `MPI_Finalize`.
pub fn attach(world: &rmpi::Comm) -> rmpi::Result<()> {
    if process::get().is_ok() {
        return Err(rmpi::Error::Start("the C interface has its rank already".into()));
    }
    process::initialize(THREAD_MULTIPLE, Some(world))
        .map_err(|error| rmpi::Error::Start(error.to_string()))
}

/// An `MPI_Comm` for a Rust communicator, valid until this is dropped. C must not free it.
///
/// Both name one communicator: messages pass between them, and their blocking collective calls
/// form one sequence. A nonblocking one must be made in the same language on all ranks.
pub struct CComm(Ref<Communicator>);

impl CComm {
    /// Fails unless `comm` belongs to the rank that was [attached](attach).
    pub fn new(comm: rmpi::Comm) -> rmpi::Result<Self> {
        if !process::get().is_ok_and(|process| process.driver == rmpi::abi_support::driver(&comm)) {
            return Err(rmpi::Error::Argument("call `attach` with this rank's world first".into()));
        }
        Ok(Self(Ref::new(Communicator::new(comm))))
    }

    /// The `MPI_Comm`.
    pub fn as_raw(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0.handle().word())
    }
}

impl Drop for CComm {
    fn drop(&mut self) {
        if let Err(error) = self.0.attributes.clear(self.0.handle().word()) {
            error.raise("MPI_Comm_free", &self.0.handle());
        }
    }
}

impl std::fmt::Debug for CComm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("CComm").field(&self.as_raw()).finish()
    }
}
