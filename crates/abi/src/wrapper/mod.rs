//! The compiler wrappers. They find the header and the library from where they lie themselves.

mod flag;
mod install;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, io};

use self::flag::{Flag, Part};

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
        _ => {}
    }
    let flags: Vec<_> = arguments.iter().filter_map(|argument| Flag::parse(argument)).collect();
    arguments.retain(|argument| Flag::parse(argument).is_none());
    let (mut chosen, mut part, mut only_show, mut links) =
        (env::var(variable).ok(), None, false, true);
    for flag in flags {
        match flag {
            Flag::Show => only_show = true,
            Flag::ShowCompiling => (only_show, links) = (true, false),
            Flag::ShowPart(asked) => part = Some(asked),
            Flag::Compiler(compiler) => chosen = Some(compiler),
        }
    }
    links &= arguments != ["-v"]
        && !arguments.iter().any(|argument| STOPS_EARLY.iter().any(|flag| argument == flag));

    let chosen = chosen.filter(|chosen| !chosen.trim().is_empty());
    let mut line: Vec<OsString> =
        chosen.as_deref().unwrap_or(compiler).split_whitespace().map(Into::into).collect();
    if let Some(part) = part {
        return show(&match part {
            Part::Compiler => line,
            Part::CompileFlags => compile,
            Part::LinkFlags => link,
            Part::IncludeDirectories => vec![prefix.join("include").into()],
            Part::LibraryDirectories => vec![prefix.join("lib").into()],
            Part::Libraries => vec!["mpi_abi".into()],
            Part::Version => vec!["rmpi".into(), env!("CARGO_PKG_VERSION").into()],
        });
    }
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
  --showme:PART     print command, incdirs, libdirs, libs or version
  -cc=COMPILER      use this compiler
  --install PREFIX  copy rmpirun, the wrappers, mpi.h, the libraries and a pkg-config file there"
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
