//! The grammar of the command line and of app files: `OPTIONS PROGRAM ARGS`, joined by colons.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::flags::{self, Flag, Words};
use super::options::{Mode, Options};
use super::{read_text, synonyms};

/// A name of which over a quarter differs is no slip of the hand.
const LIKENESS_MIN: f64 = 0.75;

pub(super) fn parse(args: Vec<OsString>) -> Result<Options, String> {
    let mut options = Options::from_environment()?;
    read_programs(&mut options, args.into())?;
    if let Some(path) = options.app_file.clone() {
        if !options.programs.is_empty() {
            return Err("give programs in --app's file or on the command line, not both".into());
        }
        read_app_file(&mut options, &path)?;
    }
    if let Some(fabrics) =
        synonyms::intel_fabrics(&options).filter(|_| options.network.is_negotiable())
    {
        options.fabrics = fabrics;
        // A site may name ofi for Intel MPI, which brings a libfabric of its own, so tcp may stand in.
        if !fabrics.has_ofi() {
            options.network.fix_fabrics();
        }
    }
    if !options.ssh_args.is_empty() {
        options.ssh.get_or_insert_with(|| vec!["ssh".into()]).append(&mut options.ssh_args);
    }
    Ok(options)
}

fn read_app_file(options: &mut Options, path: &Path) -> Result<(), String> {
    let beside = std::mem::take(&mut options.current);
    options.env.extend(beside.env.iter().cloned());
    for (number, line) in whole_lines(&read_text(path)?) {
        let at_line = |why| format!("{}:{number}: {why}", path.display());
        let words =
            shlex::bytes::split(&line).ok_or("a quote or a backslash is left open".to_owned());
        let words: Words = words.map_err(at_line)?.into_iter().map(OsString::from_vec).collect();
        if !words.is_empty() {
            let before = options.programs.len();
            read_programs(options, words).map_err(at_line)?;
            if options.programs.len() == before || options.app_file.as_deref() != Some(path) {
                return Err(at_line("each line must name a program, and no other app file".into()));
            }
        }
    }
    if options.programs.is_empty() {
        return Err(format!("{} names no program", path.display()));
    }
    for program in &mut options.programs {
        program.ranks = program.ranks.or(beside.ranks);
        program.directory = program.directory.take().or_else(|| beside.directory.clone());
    }
    options.current = beside;
    Ok(())
}

/// Joins a line that ends in a backslash to the next, under the number of the first.
fn whole_lines(text: &[u8]) -> Vec<(usize, Vec<u8>)> {
    let (mut lines, mut is_continued) = (Vec::<(usize, Vec<u8>)>::new(), false);
    for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
        // One that ends a comment, or is itself escaped, leaves nothing open.
        let trimmed = line.trim_ascii_end();
        let start = trimmed.strip_suffix(b"\\").filter(|_| shlex::bytes::split(trimmed).is_none());
        match lines.last_mut().filter(|_| is_continued) {
            Some((_, whole)) => whole.extend(start.unwrap_or(line)),
            None => lines.push((number, start.unwrap_or(line).to_vec())),
        }
        is_continued = start.is_some();
    }
    lines
}

fn read_programs(options: &mut Options, mut words: Words) -> Result<(), String> {
    loop {
        while options.current.cargo_kind.is_none()
            && let Some(word) = words.pop_front_if(|word| is_flag(word))
        {
            read_flag(options, &word, &mut words)?;
            if matches!(options.mode, Mode::Help | Mode::Version | Mode::Info) {
                return Ok(());
            }
        }
        let mut literal = words.pop_front_if(|word| word == "--").is_some();
        if options.current.cargo_kind.is_none() {
            if let Some(flag) = options.current.cargo_args.first() {
                return Err(format!("{} needs --bin or --example after it", flag.display()));
            }
            match words.pop_front().filter(|name| literal || name != ":") {
                Some(name) => options.current.name = name,
                None if options.app_file.is_some() && words.is_empty() => return Ok(()),
                None => return Err("no program given (see rmpirun --help)".into()),
            }
        }
        while let Some(arg) = words.pop_front_if(|arg| literal || arg != ":") {
            literal |= arg == "--";
            options.current.args.push(arg);
        }
        options.programs.push(std::mem::take(&mut options.current));
        if words.pop_front().is_none() {
            return Ok(());
        }
    }
}

fn is_flag(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"-") && word != "--"
}

fn read_flag(options: &mut Options, word: &OsStr, words: &mut Words) -> Result<(), String> {
    let bytes = word.as_bytes();
    // The value may be attached, as in `--timeout=5` and `-n4`.
    let (name, attached) = match bytes
        .iter()
        .position(|&byte| byte == b'=' || byte.is_ascii_digit())
    {
        Some(at) => (&bytes[..at], Some(bytes[at..].strip_prefix(b"=").unwrap_or(&bytes[at..]))),
        None => (bytes, None),
    };
    let name = String::from_utf8_lossy(name);
    let has_name = |flag: &&Flag| flag.names.iter().any(|known| undashed(known) == undashed(&name));
    let flag = flags::all().find(has_name).ok_or_else(|| unknown(word, &name))?;
    if let Some(value) = attached {
        if flag.value.is_empty() {
            return Err(format!("{name} takes no value"));
        }
        words.push_front(OsStr::from_bytes(value).into());
    }
    (flag.apply)(options, words).map_err(|why| format!("{name}: {why}"))
}

fn undashed(name: &str) -> &str {
    name.strip_prefix("--").or_else(|| name.strip_prefix('-')).unwrap_or(name)
}

fn unknown(word: &OsStr, name: &str) -> String {
    let likeness =
        |known: &str| strsim::normalized_damerau_levenshtein(undashed(known), undashed(name));
    let known = flags::all().flat_map(|flag| flag.names).filter(|it| likeness(it) >= LIKENESS_MIN);
    let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest.map(|nearest| format!("; the nearest is `{nearest}`")).unwrap_or_default();
    format!("unknown option `{}`{hint} (see rmpirun --help)", word.display())
}
