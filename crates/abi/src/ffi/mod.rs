//! The border with C, and all of the crate's `unsafe`.
//!
//! Each type here has the layout of a C parameter, and only a C caller can make one. Its methods are
//! safe because that caller has promised what the standard asks:
//! 1. A pointer is null, or valid for what the standard says of its parameter: throughout the
//!    call, and for a buffer until the operation on it is done.
//! 2. A handle is a constant, or one that this library gave out and that was not freed.
//! 3. A callback has the type that `mpi.h` gives it.
//!
//! What a method lends as `'static` is valid for the call. Code that keeps it longer must copy it,
//! or [`share`](Object::share) it. A panic ends the process, and an exception that a C++ callback
//! throws unwinds to the caller.
#![allow(unsafe_code)]

#[cfg_attr(mpich, path = "mpich/mod.rs")]
#[cfg_attr(not(mpich), path = "standard.rs")]
pub mod abi;
mod buffer;
mod callback;
mod conversion;
pub mod cuda;
mod exports;
mod handle;
mod numbers;
mod pointer;
pub mod system;
pub mod wide_float;
mod window;

pub use self::abi::Status;
#[cfg(mpich)]
pub use self::abi::callback::*;
pub use self::buffer::*;
pub use self::callback::*;
pub use self::conversion::*;
pub use self::exports::function_at;
pub use self::handle::*;
pub use self::pointer::*;
pub use self::window::create_window;

const _: () = assert!(usize::BITS == 64, "MPI_Aint is taken to have 64 bits");

/// `MPI_Aint`.
pub type Aint = i64;
/// `MPI_Offset`.
pub type Offset = i64;
/// `MPI_Count`, in both forms.
pub type LargeCount = i64;
/// An `int` that the large-count form widens to `MPI_Count`.
pub type Count = i64;
/// An `int` that the large-count form widens to `MPI_Aint`.
pub type DispUnit = i64;
pub type DispUnitOut = CountOut;
/// An `MPI_Aint` that the large-count form calls `MPI_Count`.
pub type ByteCount = i64;
pub type ByteCountOut = Out<i64>;
pub type ByteCounts = Array<i64>;
/// `int`s that the large-count form widens to `MPI_Aint`.
pub type Displs = Counts;

/// The tool interface's handles are as wide as pointers.
pub type TCvarHandle = usize;
pub type TEnum = usize;
pub type TEventInstance = usize;
pub type TEventRegistration = usize;
pub type TPvarHandle = usize;
pub type TPvarSession = usize;
pub type TCbSafety = i32;
pub type TSourceOrder = i32;
/// Never called, since there are no events.
pub type TEventCbFunction = Address;
pub type TEventDroppedCbFunction = Address;
pub type TEventFreeCbFunction = Address;

/// Which form of a function was called. C does not see this parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    Large,
}
