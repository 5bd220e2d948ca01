//! The C compiler, with what it needs to build an MPI program.

#[path = "../wrapper/mod.rs"]
mod wrapper;

fn main() -> std::process::ExitCode {
    wrapper::main("rmpicc", "RMPI_CC", "cc")
}
