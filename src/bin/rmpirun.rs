//! The launcher.

fn main() -> std::process::ExitCode {
    rmpi_launch::main()
}
