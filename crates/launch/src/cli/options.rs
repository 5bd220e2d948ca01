//! What the command line and the environment ask for.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::binding::{Affinity, Level};
use crate::head::OutputFiles;
use crate::hosts::Host;
use crate::placement::Rules;
use crate::rank::{Fabrics, Network, setting};

/// A daemon with this many ssh connections hands further hosts to its children.
const SSH_FANOUT: usize = 32;
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
    Run,
    DryRun,
    Help,
    Version,
    Info,
}

/// The order in which placed ranks get their numbers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ranking {
    /// Host by host, and on each as they were placed.
    Slot,
    /// The hosts take turns.
    Node,
    /// Host by host, and object by object.
    Fill,
    /// Host by host, and the objects take turns.
    Turns,
    /// All hosts' objects take turns.
    Span,
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) mode: Mode,
    pub(crate) programs: Vec<Program>,
    /// The options of the program being read; in the end, those given beside an app file.
    pub(crate) current: Program,
    pub(crate) app_file: Option<PathBuf>,
    /// Things accepted and ignored, to tell the user.
    pub(crate) notices: Vec<String>,

    pub(crate) rules: Rules,
    pub(crate) map: Option<Level>,
    pub(crate) ranks_per_object: Option<usize>,
    /// All hosts' objects take turns, as if the hosts were one.
    pub(crate) spans: bool,
    /// `PE=` counts hardware threads.
    pub(crate) counts_hwthreads: bool,
    pub(crate) ranking: Option<Ranking>,
    pub(crate) rankfile: Option<PathBuf>,
    /// Hydra's width, which takes no slots.
    pub(crate) bound_width: Option<usize>,
    pub(crate) display_map: bool,
    /// `Some(None)` is `--bind-to none`.
    pub(crate) bind: Option<Option<Level>>,
    pub(crate) affinity: Option<Affinity>,
    pub(crate) report_bindings: bool,
    pub(crate) topology: Option<PathBuf>,

    pub(crate) fabrics: Fabrics,
    pub(crate) network: Network,
    pub(crate) ssh: Option<Vec<OsString>>,
    pub(crate) ssh_args: Vec<OsString>,
    pub(crate) ssh_fanout: usize,
    pub(crate) remote_rmpirun: Option<PathBuf>,
    pub(crate) launch_timeout: Duration,
    pub(crate) silence_timeout: Duration,
    pub(crate) preload: bool,

    /// For every rank, spawned ones too.
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) export_all: bool,
    pub(crate) stdin: Option<usize>,
    pub(crate) tag_output: bool,
    /// By stream.
    pub(crate) output_files: [Option<OutputFiles>; 2],
    pub(crate) merge_streams: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) survives: bool,
    pub(crate) report: bool,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) trace_events: Option<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Program {
    pub(crate) name: OsString,
    /// `name` is a cargo target of this kind, `example` or `bin`, that is yet to be built.
    pub(crate) cargo_kind: Option<&'static str>,
    /// Further options for that build.
    pub(crate) cargo_args: Vec<OsString>,
    pub(crate) args: Vec<OsString>,
    pub(crate) ranks: Option<usize>,
    pub(crate) hosts: Vec<Host>,
    pub(crate) hostfile: Option<PathBuf>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) directory: Option<PathBuf>,
}

impl Options {
    /// The defaults, as the `RMPI_` variables change them.
    pub(crate) fn from_environment() -> Result<Self, String> {
        let read = || {
            Ok::<_, crate::rank::LinkError>(Self {
                fabrics: Fabrics::from_environment()?,
                network: Network::from_environment(true)?,
                ssh: setting("RMPI_SSH", split_command)?,
                ssh_fanout: SSH_FANOUT,
                launch_timeout: LAUNCH_TIMEOUT,
                silence_timeout: crate::liveness::silence_timeout()?,
                stdin: Some(0),
                ..Self::default()
            })
        };
        read().map_err(|error| error.to_string())
    }
}

/// Splits a command into words as a shell would, without running one.
pub(super) fn split_command(text: &str) -> Result<Vec<OsString>, String> {
    // A path with spaces needs no quotes.
    if text.contains('/') && std::path::Path::new(text).is_file() {
        return Ok(vec![text.into()]);
    }
    let words = shlex::split(text).filter(|words| !words.is_empty());
    Ok(words.ok_or(format!("`{text}` is no command"))?.into_iter().map(Into::into).collect())
}
