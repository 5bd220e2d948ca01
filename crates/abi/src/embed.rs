//! Communicators that cross between Rust and C, for a program that has parts in both.

use crate::prelude::*;
use crate::process;

// C's `MPI_Comm`. An alias would hide it from the docs.
cfg_select! {
    mpich => { macro_rules! raw_comm { () => { std::ffi::c_int }; } }
    _ => { macro_rules! raw_comm { () => { *mut std::ffi::c_void }; } }
}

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

/// The communicator behind an `MPI_Comm` from C, Python or rsmpi.
///
/// Both name one communicator, as with [`CComm`], so a library that wants its messages kept apart
/// calls [`dup`](rmpi::Comm::dup). The result outlives `MPI_Comm_free`, and its calls fail after
/// `MPI_Finalize`.
///
/// A library that links this crate holds a whole MPI, and the program must use that one. So link it
/// before `libmpi_abi`, or load it with `RTLD_GLOBAL` before mpi4py is imported.
///
/// # Errors
/// [`Start`](rmpi::Error::Start) if MPI is not initialised, or if the program uses another copy of
/// it, and [`Finished`](rmpi::Error::Finished) after `MPI_Finalize`.
/// [`Argument`](rmpi::Error::Argument) for an intercommunicator, and for a null, freed or foreign
/// handle. Any value is safe to pass, but a freed handle may have been reused for a newer
/// communicator.
pub fn comm_from_raw(handle: raw_comm!()) -> rmpi::Result<rmpi::Comm> {
    if process::get().is_err() {
        return Err(not_running());
    }
    if process::has_finished() {
        return Err(rmpi::Error::Finished);
    }
    let word = cfg_select! { mpich => Comm::from_int(handle).word(), _ => handle.addr() };
    let refusal = |why: &str| rmpi::Error::Argument(format!("the MPI_Comm {word:#x} {why}"));
    let object = Communicator::look_up(word).ok_or_else(|| match word {
        _ if word == 0 || word == COMM_NULL.word() => refusal("is null"),
        _ => refusal("was freed, is no communicator, or belongs to another MPI"),
    })?;
    match object.core() {
        Ok(core) if rmpi::abi_support::is_inter(core) => {
            Err(refusal("is an intercommunicator: pass the result of MPI_Intercomm_merge"))
        }
        Ok(core) => Ok(core.clone()),
        Err(error) => Err(refusal(&format!("cannot be used: {error}"))),
    }
}

/// Two copies of rmpi share no statics, and need not agree on layouts or allocators, so a
/// communicator of the other is of no use to this one.
fn not_running() -> rmpi::Error {
    let cause = if system::is_loaded_mpi_initialized() {
        "the program has initialised another copy of MPI than the one in this Rust library"
    } else {
        "MPI_Init has not been called, or was called in another MPI than the one in this Rust library"
    };
    let remedy = if cfg!(mpich) {
        "preload the library: rmpirun -x LD_PRELOAD=path"
    } else {
        "link the library before libmpi_abi, or in Python load it with \
         ctypes.CDLL(path, ctypes.RTLD_GLOBAL) before importing mpi4py.MPI"
    };
    rmpi::Error::Start(format!("{cause}. To use this one, {remedy}"))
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
        let object = Ref::new(Communicator::new(comm));
        Communicator::given(&object);
        Ok(Self(object))
    }

    /// The `MPI_Comm`.
    pub fn as_raw(&self) -> raw_comm!() {
        cfg_select! {
            mpich => self.0.handle().to_int(),
            _ => std::ptr::with_exposed_provenance_mut(self.0.handle().word()),
        }
    }
}

impl Drop for CComm {
    fn drop(&mut self) {
        if let Err(error) = self.0.attributes.clear(self.0.handle().word()) {
            error.raise("MPI_Comm_free", &self.0.handle());
        }
        Communicator::taken(self.0.handle());
    }
}

impl std::fmt::Debug for CComm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("CComm").field(&self.as_raw()).finish()
    }
}
