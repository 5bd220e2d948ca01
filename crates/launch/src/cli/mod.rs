//! `rmpirun`'s command line.

mod cargo;
mod dry_run;
mod flags;
mod mapping;
mod options;
mod parse;
mod recording;
mod resolve;
mod synonyms;

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use encoding_rs_io::DecodeReaderBytesBuilder;
pub(crate) use options::Options;

use self::options::Mode;
use crate::daemon::{self, DAEMON_FLAG, SRUN_DAEMON_FLAG};
use crate::{head, sys};

/// The exit code for a command line that cannot be carried out.
const USAGE: u8 = 2;

/// Does all that `rmpirun` does, with this process's arguments. It takes over the process's
/// signals, so it is called from `main`, before any other thread starts. `describe_host` gives the
/// text of `--info`.
pub fn main(describe_host: fn() -> String) -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = match &args[..] {
        [flag] if flag == DAEMON_FLAG || flag == SRUN_DAEMON_FLAG => {
            let served = daemon::serve(flag == SRUN_DAEMON_FLAG);
            served.map(|()| 0).map_err(|error| (1, sys::explain(&error)))
        }
        _ => launch(args, describe_host),
    };
    ExitCode::from(outcome.unwrap_or_else(|(code, why)| {
        say(&why);
        code
    }))
}

fn launch(args: Vec<OsString>, describe_host: fn() -> String) -> Result<u8, (u8, String)> {
    let usage = |why| (USAGE, why);
    let mut options = parse::parse(args).map_err(usage)?;
    match options.mode {
        Mode::Help => return print(&flags::help()),
        Mode::Version => return print(&format!("rmpirun {}\n", env!("CARGO_PKG_VERSION"))),
        Mode::Info => return print(&describe_host()),
        Mode::Run | Mode::DryRun => {}
    }
    let resolved = resolve::resolve(&mut options);
    options.notices.iter().for_each(|notice| say(notice));
    let resolve::Resolved { hosts, placement, binding } = resolved.map_err(usage)?;
    if options.mode == Mode::DryRun || options.display_map {
        print(&dry_run::map(&options, &placement, &binding).map_err(usage)?)?;
    }
    if options.mode == Mode::DryRun {
        return Ok(0);
    }
    recording::prepare(&mut options).map_err(usage)?;
    cargo::build_targets(&mut options.programs).map_err(|why| (1, why))?;
    if placement.virtual_nodes {
        let (nodes, fabrics) = (placement.host_of_node.len(), options.fabrics);
        say(&format!(
            "no hosts given, so {nodes} virtual nodes on this machine (fabrics {fabrics})"
        ));
    }
    head::run(options, hosts, &placement, binding).map_err(|why| (1, why))
}

/// Prints one of the launcher's own lines, before or after the job.
fn say(text: &str) {
    let _ = sys::write_all(std::io::stderr(), format!("rmpirun: {text}\n").as_bytes());
}

fn print(text: &str) -> Result<u8, (u8, String)> {
    match sys::write_all(std::io::stdout(), text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err((1, error.to_string())),
        _ => Ok(0),
    }
}

/// A text file's bytes, decoded as its byte order mark says and with every line ending as `\n`.
pub(crate) fn read_text(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let decoded =
        |file| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    File::open(path)
        .and_then(|file| decoded(file).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let ended = bytes.iter().enumerate().filter_map(|(at, &byte)| match byte {
        b'\r' if bytes.get(at + 1) == Some(&b'\n') => None,
        b'\r' => Some(b'\n'),
        _ => Some(byte),
    });
    Ok(ended.collect())
}
