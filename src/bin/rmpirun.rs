//! The launcher.

fn main() -> std::process::ExitCode {
    rmpi_launch::main(rmpi::fabric::describe_host)
}
