//! Every flag, once: its names, its help and its effect.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::options::{Mode, Options, split_command};
use super::{mapping, synonyms};
use crate::daemon::{ABI_VARIABLE, check_abi};
use crate::head::OutputFiles;
use crate::hosts;
use crate::rank::{UNIVERSE_VARIABLE, parse_interfaces, parse_ports};

/// The words still to be read.
pub(super) type Words = VecDeque<OsString>;

pub(super) struct Flag {
    /// Each works with one dash or two. Help shows the first two.
    pub(super) names: &'static [&'static str],
    /// Empty if it takes none.
    pub(super) value: &'static str,
    help: &'static str,
    pub(super) apply: Apply,
}

type Apply = fn(&mut Options, &mut Words) -> Result<(), String>;

const fn flag(
    names: &'static [&'static str],
    value: &'static str,
    help: &'static str,
    apply: Apply,
) -> Flag {
    Flag { names, value, help, apply }
}

const PROGRAM: &[Flag] = &[
    flag(
        &["-n", "-np", "-c"],
        "N",
        "ranks (default: the hosts' slots, or the CPUs here)",
        |o, w| set(&mut o.current.ranks, Some(count(&text(w)?)?)),
    ),
    flag(&["--host", "-H", "-hosts"], "LIST", "hosts, as a,b:4,user@c", |o, w| {
        hosts::parse_list(&text(w)?).map(|hosts| o.current.hosts.extend(hosts))
    }),
    flag(
        &["--hostfile", "-f", "-machinefile"],
        "FILE",
        "hosts, as `a slots=4` or `a:4`",
        |o, w| set(&mut o.current.hostfile, Some(word(w)?.into())),
    ),
    flag(&["--wdir", "-wd"], "DIR", "the working directory", |o, w| {
        set(&mut o.current.directory, Some(word(w)?.into()))
    }),
    flag(&["-env"], "NAME VALUE", "set a variable for this program", |o, w| {
        assignment(w).map(|variable| o.current.env.push(variable))
    }),
    flag(&["--example"], "NAME", "build this example with cargo, and run it", |o, w| {
        (o.current.name, o.current.cargo_kind) = (word(w)?, Some("example"));
        Ok(())
    }),
    flag(&["--bin"], "NAME", "build this binary with cargo, and run it", |o, w| {
        (o.current.name, o.current.cargo_kind) = (word(w)?, Some("bin"));
        Ok(())
    }),
    flag(&["--package", "-p"], "NAME", "before --bin or --example: cargo's package", |o, w| {
        for_cargo("--package", o, w)
    }),
    flag(&["--features", "-F"], "LIST", "likewise, its features", |o, w| {
        for_cargo("--features", o, w)
    }),
    flag(&["--profile"], "NAME", "likewise, its profile", |o, w| for_cargo("--profile", o, w)),
    flag(&["--app", "-configfile"], "FILE", "read programs from FILE, one a line", |o, w| {
        set(&mut o.app_file, Some(word(w)?.into()))
    }),
];

const PLACEMENT: &[Flag] = &[
    flag(
        &["-npernode", "-ppn", "-N", "-perhost"],
        "N",
        "ranks a node; without hosts, on virtual nodes",
        |o, w| set(&mut o.rules.per_node, Some(count(&text(w)?)?)),
    ),
    flag(&["--map-by"], "HOW", "slot, node, OBJECT or ppr:N:OBJECT; add :PE=n or :span", |o, w| {
        mapping::map_by(o, &text(w)?)
    }),
    flag(&["--rank-by"], "HOW", "slot, node, fill, span or OBJECT", |o, w| {
        mapping::rank_by(o, &text(w)?)
    }),
    flag(&["--bind-to"], "OBJECT", "none, hwthread, core, l3cache, numa or socket", |o, w| {
        mapping::bind_to(o, &text(w)?)
    }),
    flag(&["--use-hwthread-cpus"], "", "have PE=n count hardware threads", |o, _| {
        set(&mut o.counts_hwthreads, true)
    }),
    flag(&["--rankfile", "-rf"], "FILE", "lines of `rank N=HOST slot=CORES`", |o, w| {
        set(&mut o.rankfile, Some(word(w)?.into()))
    }),
    flag(&["--affinity"], "POLICY", "compact, scatter, balanced or explicit:LIST", |o, w| {
        set(&mut o.affinity, Some(parsed(w)?))
    }),
    flag(&["--oversubscribe"], "", "allow more ranks than stated slots", |o, _| {
        set(&mut o.rules.oversubscribe, true)
    }),
    flag(&["--report-bindings"], "", "print each rank's CPUs as it starts", |o, _| {
        set(&mut o.report_bindings, true)
    }),
    flag(&["--display-map"], "", "print the map before starting", |o, _| {
        set(&mut o.display_map, true)
    }),
    flag(&["--dry-run"], "", "print the map and start nothing", |o, _| {
        set(&mut o.mode, Mode::DryRun)
    }),
    flag(&["--topology"], "FILE", "for --dry-run, a host's `lscpu -p`", |o, w| {
        set(&mut o.topology, Some(word(w)?.into()))
    }),
];

const NETWORK: &[Flag] = &[
    flag(&["--fabrics"], "WHICH", "shm:ofi, ofi, shm:tcp, shm or tcp", |o, w| {
        o.network.fix_fabrics();
        set(&mut o.fabrics, parsed(w)?)
    }),
    flag(&["--info"], "", "list this host's fabrics and cards", |o, _| {
        set(&mut o.mode, Mode::Info)
    }),
    flag(
        &["--interface", "-iface"],
        "LIST",
        "interfaces or subnets for tcp between hosts",
        |o, w| set(&mut o.network.interfaces, parse_interfaces(&text(w)?)?),
    ),
    flag(&["--port-range"], "FIRST-LAST", "the only ports to listen on", |o, w| {
        set(&mut o.network.ports, Some(parse_ports(&text(w)?)?))
    }),
    flag(
        &["--ssh", "-launcher-exec", "-bootstrap-exec"],
        "COMMAND",
        "how to reach hosts (default: ssh, or srun)",
        |o, w| set(&mut o.ssh, Some(split_command(&text(w)?)?)),
    ),
    flag(&["--ssh-fanout"], "N", "most ssh connections from one host (default: 32)", |o, w| {
        set(&mut o.ssh_fanout, count(&text(w)?)?)
    }),
    flag(
        &["--remote-rmpirun"],
        "PATH",
        "where rmpirun is on other hosts (default: as here)",
        |o, w| set(&mut o.remote_rmpirun, Some(word(w)?.into())),
    ),
    flag(
        &["--preload", "--preload-binary"],
        "",
        "copy the program and rmpirun to the hosts",
        |o, _| set(&mut o.preload, true),
    ),
    flag(
        &["--launch-timeout"],
        "SECONDS",
        "how long a host may take to answer (default: 30)",
        |o, w| set(&mut o.launch_timeout, seconds(w)?),
    ),
    flag(
        &["--silence-timeout"],
        "SECONDS",
        "how long a host or link may be silent (default: 60)",
        silence_timeout,
    ),
];

const JOB: &[Flag] = &[
    flag(&["-x"], "NAME[=VALUE]", "pass a variable on to all ranks; NAME* for several", export),
    flag(&["-genv"], "NAME VALUE", "set a variable for all ranks", |o, w| {
        assignment(w).map(|variable| o.env.push(variable))
    }),
    flag(&["-genvall", "-envall"], "", "pass the whole environment on to other hosts", |o, _| {
        set(&mut o.export_all, true)
    }),
    flag(&["--abi"], "mpich", "run programs that were built for MPICH or Intel MPI", |o, w| {
        let name = word(w)?;
        check_abi(&name).map(|()| o.env.push((ABI_VARIABLE.into(), name)))
    }),
    flag(&["--stdin"], "RANK|none", "who reads standard input (default: 0)", |o, w| {
        let rank = text(w)?;
        let number = (rank != "none").then(|| rank.parse()).transpose();
        set(&mut o.stdin, number.map_err(|_| format!("`{rank}` is neither a rank nor none"))?)
    }),
    flag(&["--tag-output", "-l", "-prepend-rank"], "", "start each line with its rank", |o, _| {
        set(&mut o.tag_output, true)
    }),
    flag(&["--output-dir"], "DIR", "write rank.N.stdout and rank.N.stderr there", |o, w| {
        output_files(o, OutputFiles::Directory(word(w)?.into()))
    }),
    flag(&["--timeout"], "SECONDS", "end the job after this long, with exit code 124", |o, w| {
        set(&mut o.timeout, Some(seconds(w)?))
    }),
    flag(&["--survive"], "", "let the job go on when a rank or a host dies", |o, _| {
        set(&mut o.survives, true)
    }),
    flag(&["--check"], "", "make standard sends synchronous, and compare collectives", |o, _| {
        o.env.push((crate::diagnosis::CHECK_VARIABLE.into(), "1".into()));
        Ok(())
    }),
    flag(
        &["--on-deadlock"],
        "end|warn",
        "what a deadlock does to the job (default: end)",
        |o, w| {
            let action = text(w)?;
            if !["end", "warn"].contains(&&action[..]) {
                return Err(format!("`{action}` is neither end nor warn"));
            }
            o.env.push((crate::diagnosis::DEADLOCK_VARIABLE.into(), action.into()));
            Ok(())
        },
    ),
    flag(&["--report"], "", "print at exit where each rank's time went", |o, _| {
        set(&mut o.report, true)
    }),
    flag(&["--trace"], "FILE.json", "write a timeline of the job, for Perfetto", trace),
    flag(&["--trace-events"], "N", "most events in the timeline (default: 2000000)", |o, w| {
        set(&mut o.trace_events, Some(count(&text(w)?)?))
    }),
    flag(&["--help", "-h"], "", "print this", |o, _| set(&mut o.mode, Mode::Help)),
    flag(&["--version", "-V"], "", "print the version", |o, _| set(&mut o.mode, Mode::Version)),
];

const OTHERS: &[Flag] = &[
    flag(
        &["--mca", "--gmca", "--prtemca", "--pmixmca"],
        "NAME VALUE",
        "those for ssh, an interface or placement",
        |o, w| synonyms::mca(o, &text(w)?, &text(w)?),
    ),
    flag(&["-launcher", "-bootstrap"], "NAME", "ssh, rsh, slurm, lsf, sge or fork", |o, w| {
        synonyms::launcher(o, &text(w)?)
    }),
    flag(&["--npersocket"], "N", "--map-by ppr:N:socket", |o, w| {
        mapping::map_by(o, &format!("ppr:{}:socket", count(&text(w)?)?))
    }),
    flag(&["--pernode"], "", "-npernode 1", |o, _| set(&mut o.rules.per_node, Some(1))),
    flag(&["--bynode", "-rr"], "", "--map-by node", |o, _| mapping::map_by(o, "node")),
    flag(&["--byslot"], "", "--map-by slot", |o, _| mapping::map_by(o, "slot")),
    flag(&["--cpus-per-proc", "--cpus-per-rank"], "N", "--map-by :PE=N", |o, w| {
        set(&mut o.rules.width, Some(count(&text(w)?)?))
    }),
    flag(&["--nooversubscribe"], "", "the default", |o, _| set(&mut o.rules.oversubscribe, false)),
    flag(&["--display"], "map,bindings", "--display-map, --report-bindings", display),
    flag(&["--output"], "tag,merge", "--tag-output, --merge-stderr-to-stdout", output),
    flag(&["--merge-stderr-to-stdout"], "", "print both streams on stdout", |o, _| {
        set(&mut o.merge_streams, true)
    }),
    flag(&["--output-filename"], "DIR", "also write 1/rank.N/stdout and stderr there", |o, w| {
        output_files(o, OutputFiles::Copies(word(w)?.into()))
    }),
    flag(&["-outfile-pattern"], "FILE", "write stdout there, with %r for the rank", |o, w| {
        set(&mut o.output_files[0], Some(OutputFiles::Pattern(word(w)?)))
    }),
    flag(&["-errfile-pattern"], "FILE", "the same for stderr", |o, w| {
        set(&mut o.output_files[1], Some(OutputFiles::Pattern(word(w)?)))
    }),
    flag(&["-genvlist"], "NAMES", "-x for each of a,b,c", |o, w| {
        let set_ones = |name: &str| Some((name.into(), std::env::var_os(name)?));
        text(w).map(|names| o.env.extend(names.split(',').filter_map(set_ones)))
    }),
    flag(&["-usize"], "N", "set MPI_UNIVERSE_SIZE", |o, w| {
        count(&text(w)?).map(|size| o.env.push((UNIVERSE_VARIABLE.into(), size.to_string().into())))
    }),
    flag(&["--allow-run-as-root"], "", "accepted; root may always run", |_, _| Ok(())),
];

const SECTIONS: [(&str, &[Flag]); 5] = [
    ("For each program", PROGRAM),
    ("Placement", PLACEMENT),
    ("Hosts and network", NETWORK),
    ("The whole job", JOB),
    ("As other launchers write it", OTHERS),
];

pub(super) fn all() -> impl Iterator<Item = &'static Flag> {
    SECTIONS.into_iter().flat_map(|(_, flags)| flags)
}

pub(super) fn help() -> String {
    let mut text = "Starts the ranks of a parallel program.\n\n\
                    Usage: rmpirun [OPTIONS] PROGRAM [ARGS] [: [OPTIONS] PROGRAM [ARGS]]...\n\n\
                    An option takes one dash or two. After `--` a colon is an ordinary argument.\n"
        .to_owned();
    for (title, flags) in SECTIONS {
        text += &format!("\n{title}:\n");
        for flag in flags {
            let names = flag.names[..flag.names.len().min(2)].join(", ");
            text += &format!("  {:<30} {}\n", format!("{names} {}", flag.value), flag.help);
        }
    }
    text
}

fn for_cargo(name: &str, options: &mut Options, words: &mut Words) -> Result<(), String> {
    word(words).map(|value| options.current.cargo_args.extend([name.into(), value]))
}

/// Open MPI 5 has one option for all that it can show.
fn display(options: &mut Options, words: &mut Words) -> Result<(), String> {
    text(words)?.to_ascii_lowercase().split(',').try_for_each(|what| match what {
        "map" => set(&mut options.display_map, true),
        "bind" | "bindings" => set(&mut options.report_bindings, true),
        _ => Err(format!("`{what}` is not map or bindings")),
    })
}

/// And one for all that it does to output.
fn output(options: &mut Options, words: &mut Words) -> Result<(), String> {
    text(words)?.split(',').try_for_each(|how| match how.to_ascii_lowercase().as_str() {
        "tag" => set(&mut options.tag_output, true),
        "merge" | "merge-stderr-to-stdout" => set(&mut options.merge_streams, true),
        _ => Err(format!("`{how}` is not tag or merge; for files, see --output-dir")),
    })
}

fn output_files(options: &mut Options, files: OutputFiles) -> Result<(), String> {
    set(&mut options.output_files, [Some(files.clone()), Some(files)])
}

/// The suffix keeps a forgotten value from overwriting the program.
fn trace(options: &mut Options, words: &mut Words) -> Result<(), String> {
    let path = word(words)?;
    if !path.as_bytes().to_ascii_lowercase().ends_with(b".json") {
        return Err(format!("`{}` does not end in .json", path.display()));
    }
    set(&mut options.trace, Some(path.into()))
}

/// Before the first program it is for the whole job; later, for one program.
fn export(options: &mut Options, words: &mut Words) -> Result<(), String> {
    let given = word(words)?;
    let variables: Vec<_> = match (split_assignment(&given)?, given.as_bytes().strip_suffix(b"*")) {
        (Some(variable), _) => vec![variable],
        (None, Some(prefix)) => {
            std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(prefix)).collect()
        }
        (None, None) => {
            std::env::var_os(&given).map(|value| (given.clone(), value)).into_iter().collect()
        }
    };
    if variables.is_empty() {
        options.notices.push(format!("ignoring `-x {}`, which is not set", given.display()));
    }
    let first = options.programs.is_empty() && options.app_file.is_none();
    if first { &mut options.env } else { &mut options.current.env }.extend(variables);
    Ok(())
}

/// Reads `NAME VALUE` or `NAME=VALUE`.
fn assignment(words: &mut Words) -> Result<(OsString, OsString), String> {
    let first = word(words)?;
    split_assignment(&first)?.map_or_else(|| Ok((first, word(words)?)), Ok)
}

fn split_assignment(word: &OsStr) -> Result<Option<(OsString, OsString)>, String> {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    let name = parts.next().filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| format!("`{}` names no variable", word.display()))?;
    Ok(parts.next().map(|value| (name.into(), value.into())))
}

fn set<T>(field: &mut T, value: T) -> Result<(), String> {
    *field = value;
    Ok(())
}

fn word(words: &mut Words) -> Result<OsString, String> {
    words.pop_front().ok_or_else(|| "a value is missing".to_owned())
}

fn text(words: &mut Words) -> Result<String, String> {
    word(words)?.into_string().map_err(|word| format!("`{}` is not UTF-8", word.display()))
}

fn parsed<T: std::str::FromStr<Err: ToString>>(words: &mut Words) -> Result<T, String> {
    text(words)?.parse().map_err(|error: T::Err| error.to_string())
}

pub(super) fn count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| format!("`{text}` is no whole number above 0"))
}

/// The ranks watch their own connections, so they are told too.
fn silence_timeout(options: &mut Options, words: &mut Words) -> Result<(), String> {
    let given = text(words)?;
    options.silence_timeout = crate::liveness::parse_timeout(&given)?;
    options.env.push((crate::liveness::SILENCE_VARIABLE.into(), given.into()));
    Ok(())
}

fn seconds(words: &mut Words) -> Result<Duration, String> {
    let given = text(words)?;
    let seconds = given.trim().parse().ok().filter(|&seconds: &f64| seconds > 0.0);
    // Thirty years is for ever, and can still be added to the present.
    let time = seconds.map(|seconds| Duration::from_secs_f64(seconds.min(1e9)));
    time.ok_or_else(|| format!("`{given}` is no number of seconds above 0"))
}
