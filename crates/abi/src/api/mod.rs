//! The MPI functions, one chapter a file.
//!
//! Every `pub fn` here is one: `comm_rank` is `MPI_Comm_rank`. The build script reads its signature
//! and derives the prototype in `mpi.h`, the `MPI_` and `PMPI_` symbols, and the other forms, for
//! both ABIs. So to add a function, write it. Compare with constants by name, since their values
//! differ between the ABIs.
//!
//! | In the definition | gives |
//! |---|---|
//! | a name such as `x_comm_revoke` | an extension, `MPIX_Comm_revoke` |
//! | parameters from [`crate::ffi`] and [`crate::object`] | their C types, by `build/c_types.rs` |
//! | a `Count`, `Counts`, `CountOut` or the like | a large-count `_c` form as well |
//! | a `Form` | no parameter in C: it tells which of the two was called |
//! | `-> Result<()>` | an `int`. An error goes to the handler of the first communicator, session, window or file |
//! | `-> Result<Sending>`, `Result<Receiving>`, `Result<Plan>` | blocking, nonblocking and persistent forms |
//! | `-> Result<FileAccess>` | blocking, nonblocking and `_begin` forms, where the standard has them |
//! | any other result | that, with no error |
//! | a name inside `unsupported!` | a symbol that calls the chapter's `refuse` |
//!
//! A function that may wait for a peer is `#[track_caller]`, down to the core, so that a deadlock
//! report can name it. Helpers are private or `pub(super)`.
#![allow(clippy::too_many_arguments)]

pub mod attribute;
pub mod buffered;
pub mod collective;
pub mod communicator;
pub mod completion;
pub mod conversion;
pub mod datatype;
pub mod datatype_query;
pub mod dynamic;
pub mod environment;
pub mod epoch;
pub mod errors;
pub mod failures;
pub mod file;
pub mod file_access;
pub mod group;
pub mod info;
pub mod legacy;
#[cfg(mpich)]
pub mod mpich;
pub mod neighbor;
pub mod one_sided;
pub mod pack;
pub mod point_to_point;
pub mod reduction;
pub mod request;
pub mod session;
pub mod status;
pub mod tool;
pub mod topology;
pub mod window;
