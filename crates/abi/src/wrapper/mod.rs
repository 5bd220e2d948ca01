//! The compiler wrappers. They find the header and the library from where they lie themselves.

mod install;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, io};

const LIBRARY: &str = "lib/libmpi_abi.so.1";
const HEADER: &str = "include/mpi.h";
/// With one of these the compiler does not link.
const STOPS_EARLY: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// `variable` may name another compiler than `compiler`, with arguments.
pub fn main(name: &str, variable: &str, compiler: &str) -> ExitCode {
    match run(name, variable, compiler) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(name: &str, variable: &str, compiler: &str) -> io::Result<()> {
    let mut arguments: Vec<OsString> = env::args_os().skip(1).collect();
    if arguments == ["--help"] {
        return writeln!(io::stdout(), "{}", usage(name, variable));
    }
    let program = env::current_exe()?;
    let binaries = program.parent().unwrap_or(Path::new("/"));
    let prefix = prefix_of(binaries)?;
    let joined = |flag: &str, directory: &str| {
        [OsStr::new(flag), prefix.join(directory).as_ref()].join(OsStr::new(""))
    };
    let compile = vec![joined("-I", "include")];
    // `-Wl,` would cut a path at a comma.
    let rpath = if prefix.as_os_str().as_bytes().contains(&b',') {
        vec!["-Xlinker".into(), joined("-rpath=", "lib")]
    } else {
        vec![joined("-Wl,-rpath,", "lib")]
    };
    let link = [vec![joined("-L", "lib")], rpath, vec!["-lmpi_abi".into()]].concat();

    match arguments.iter().map(|argument| argument.to_str()).collect::<Vec<_>>()[..] {
        [] => return Err(io::Error::other(usage(name, variable))),
        [Some("--install"), _] => {
            return install::install(binaries, &prefix, arguments[1].as_ref());
        }
        [Some("--install"), ..] => return Err(io::Error::other("--install takes one directory")),
        [Some("-showme:compile" | "--showme:compile")] => return show(&compile),
        [Some("-showme:link" | "--showme:link")] => return show(&link),
        _ => {}
    }
    let is_show = |argument: &mut OsString| {
        ["-show", "-showme", "--showme"].iter().any(|flag| argument == flag)
    };
    let only_show = arguments.extract_if(.., is_show).count() > 0;
    let links = arguments != ["-v"]
        && !arguments.iter().any(|argument| STOPS_EARLY.iter().any(|flag| argument == flag));

    let chosen = env::var(variable).ok().filter(|chosen| !chosen.trim().is_empty());
    let mut line: Vec<OsString> =
        chosen.as_deref().unwrap_or(compiler).split_whitespace().map(Into::into).collect();
    line.extend(compile.into_iter().chain(arguments).chain(if links { link } else { Vec::new() }));
    if only_show {
        return show(&line);
    }
    let cause = Command::new(&line[0]).args(&line[1..]).exec();
    Err(io::Error::other(format!(
        "cannot run `{}`: {cause}; name a compiler in {variable}",
        line[0].display()
    )))
}

/// The build script's `OUT_DIR` in a build directory, or the directory above the binaries once
/// they are installed.
fn prefix_of(binaries: &Path) -> io::Result<PathBuf> {
    // Relative to the binaries, so that a build directory can be moved.
    let out = Path::new(env!("OUT_DIR"));
    let built = out.ancestors().nth(3).and_then(|root| out.strip_prefix(root).ok()).unwrap_or(out);
    let installed = binaries.parent().unwrap_or(binaries);
    let found = [binaries.join(built), installed.to_owned()]
        .into_iter()
        .find(|prefix| prefix.join(HEADER).exists() && prefix.join(LIBRARY).exists());
    found.ok_or_else(|| {
        let prefix = String::from_utf8_lossy(&quoted(installed.as_os_str())).into_owned();
        io::Error::other(format!(
            "{prefix} lacks {HEADER} or {LIBRARY}, since `cargo install` copies only programs. \
             To add them, run this in a clone of rmpi:

    cargo build --release --workspace
    target/release/rmpicc --install {prefix}"
        ))
    })
}

fn usage(name: &str, variable: &str) -> String {
    format!(
        "usage: {name} [-show] COMPILER-ARGUMENTS...
       {name} --showme:compile | --showme:link
       {name} --install PREFIX

Compiles and links an MPI program. {variable} names the compiler.
  -show             print the command instead of running it
  --showme:compile  print the flags for compiling
  --showme:link     print the flags for linking
  --install PREFIX  copy rmpirun, the wrappers, mpi.h, the library and a pkg-config file there"
    )
}

/// Prints `words` as a shell would read them.
fn show(words: &[OsString]) -> io::Result<()> {
    let line = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(&b' ');
    io::stdout().write_all(&[&line[..], b"\n"].concat())
}

fn quoted(word: &OsStr) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./,=+:@%".contains(byte);
    let word = word.as_bytes();
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.to_vec();
    }
    let inside = word.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
    [b"'", &inside[..], b"'"].concat()
}
