//! Translates the `mpi.h` that rmpi-abi generates into Rust. It reads only the C that this header
//! uses, and fails the build on any other.

mod c_type;
mod constants;
mod declarations;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let directory = |variable| PathBuf::from(env::var_os(variable).expect("cargo sets it"));
    let path = directory("DEP_MPI_ABI_INCLUDE").join("mpi.h");
    println!("cargo::rerun-if-changed={}", path.display());
    let header = without_comments(&fs::read_to_string(path)?);

    let is_cxx = |line: &&str| ["extern \"C\" {", "}"].contains(line);
    let (directives, code): (Vec<_>, Vec<_>) =
        header.lines().filter(|line| !is_cxx(line)).partition(|line| line.starts_with('#'));
    let macros =
        directives.iter().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    let bindings = declarations::translate(&code.join(" "))
        + &constants::translate(macros.filter(|(name, _)| name.starts_with("MPI_")));
    fs::write(directory("OUT_DIR").join("bindings.rs"), bindings)
}

fn without_comments(source: &str) -> String {
    source.split("/*").map(|part| part.split_once("*/").map_or(part, |(_, code)| code)).collect()
}
