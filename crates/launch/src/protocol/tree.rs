//! The messages between the head and the daemons, which are all of one version.
//!
//! A [`Down`] reaches every daemon unless [`Down::addressee`] names one. An [`Up`] is relayed to
//! the head. Both keep their order. Hosts are numbered by the head, whose own is [`ROOT`]; jobs are
//! numbered from 0 in the order of their launch.

use std::ffi::OsString;
use std::path::PathBuf;

use super::link::{FromRank, ToRank};
use super::wire::{messages, record};
use crate::binding::Binding;
use crate::node_map::NodeMap;
use crate::rank::{Fabrics, Network};
use crate::survival::Slot;

/// The host that the head runs on.
pub(crate) const ROOT: usize = 0;

messages! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) enum Down {
        /// The first message over ssh: which host the daemon is.
        0 => YouAre { host: usize },
        /// The first message through srun, which every daemon reads to find its own name.
        1 => Roll { hosts: Vec<Remote> },
        /// Start daemons on `hosts`, below the daemon of `host`.
        2 => Grow { host: usize, reach: Reach, hosts: Vec<Remote> },
        3 => Launch { job: usize, plan: Box<Plan> },
        4 => ToJob { job: usize, message: ToRank },
        5 => ToRank { host: usize, job: usize, rank: usize, message: ToRank },
        6 => Signal { signal: i32 },
        /// Signal the ranks of one job or of all, and kill those still there after the grace.
        7 => Stop { job: Option<usize>, signal: i32, grace_ms: u64 },
        /// So many bytes of this host's output have been written, and as many more may come.
        8 => Written { host: usize, bytes: usize },
        /// For the rank that reads stdin; empty at its end. The next waits for `InputTaken`.
        9 => Input { host: usize, bytes: Vec<u8> },
        /// The parent is alive. It goes no further.
        10 => Beat { timeout_ms: u64 },
        /// As `Signal`, for only those of the ranks' processes that are ready for it.
        11 => SignalHandlers { signal: i32 },
        12 => Kill { host: usize, job: usize, rank: usize },
    }
}

impl Down {
    pub(crate) fn addressee(&self) -> Option<usize> {
        match self {
            Self::Grow { host, .. }
            | Self::ToRank { host, .. }
            | Self::Kill { host, .. }
            | Self::Written { host, .. }
            | Self::Input { host, .. } => Some(*host),
            _ => None,
        }
    }
}

messages! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) enum Up {
        0 => Ready { host: usize },
        /// These hosts' daemons did not start, or are gone.
        1 => Lost { hosts: Vec<usize>, cause: String },
        2 => FromRank { job: usize, rank: usize, message: FromRank },
        /// Whole lines, but for a prompt, a very long line or a stream's last.
        3 => Output { host: usize, job: usize, rank: usize, stream: Stream, bytes: Vec<u8> },
        /// Follows all that the rank said and printed before it.
        4 => Ended { job: usize, rank: usize, end: End },
        /// Nothing of the rank is left, and nothing more will come from it.
        5 => Gone { job: usize, rank: usize },
        6 => InputTaken,
        /// The daemon was sent a signal that ends jobs, as when Slurm's time is up.
        7 => Signalled { host: usize, signal: i32 },
        /// A line for the user.
        8 => Note { text: String },
        /// The child is alive. It goes no further.
        9 => Beat,
    }
}

messages! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) enum End {
        0 => Exited { code: i32 },
        1 => Killed { signal: i32 },
        2 => NotStarted { code: i32, cause: String },
        /// The program let go of its link unfinished, and its process or wrapper runs on.
        3 => Left,
    }
}

messages! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) enum Stream {
        0 => Stdout,
        1 => Stderr,
    }
}

messages! {
    /// Where a stream ends up.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) enum Sink {
        0 => File,
        /// Somebody may be watching.
        1 => Pipe,
        2 => Terminal { rows: u16, columns: u16 },
    }
}

record! {
    /// A whole job. Every daemon gets the same plan, and picks out its own ranks.
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Plan {
        pub id: u64,
        pub secret: [u8; 32],
        /// The programs, which take consecutive ranks in this order.
        pub apps: Vec<App>,
        pub nodes: NodeMap,
        pub host_of_node: Vec<usize>,
        pub virtual_nodes: bool,
        pub fabrics: Fabrics,
        pub network: Network,
        pub binding: Binding,
        pub report_bindings: bool,
        pub stdin: Stdin,
        pub stdout: Sink,
        pub stderr: Sink,
        pub parent: Option<String>,
        pub survives: bool,
        /// Where a replacement is awaited.
        pub slot: Option<Slot>,
    }
}

messages! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) enum Stdin {
        0 => Nobody,
        /// The rank shares the head's own descriptor.
        1 => Shared { rank: usize },
        /// The head reads, and sends `Input`.
        2 => Forwarded { rank: usize },
    }
}

record! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct App {
        pub ranks: usize,
        pub program: OsString,
        pub args: Vec<OsString>,
        /// Later entries win.
        pub env: Vec<(OsString, OsString)>,
        /// The directory of whoever asked for the job. Other hosts need not have it.
        pub origin: PathBuf,
        /// A working directory that was asked for, and so must exist.
        pub directory: Option<PathBuf>,
        /// The program's bytes, for `--preload`.
        pub image: Option<Vec<u8>>,
    }
}

record! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Remote {
        pub host: usize,
        pub name: String,
        pub user: Option<String>,
    }
}

record! {
    /// How to start daemons.
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Reach {
        /// The ssh command, or `None` for srun.
        pub ssh: Option<Vec<OsString>>,
        /// The most ssh connections that one daemon makes.
        pub fanout: usize,
        /// Where `rmpirun` is on the hosts, or `None` to send them a copy of this one.
        pub daemon: Option<PathBuf>,
        pub patience_ms: u64,
        /// How long a daemon and its parent may hear nothing of each other.
        pub silence_ms: u64,
        /// Each host has an ssh or srun of its own, so that its loss takes no other with it.
        pub is_flat: bool,
    }
}

/// Distinct for each virtual node.
pub(crate) fn processor_name(host: &str, virtual_node: Option<u32>) -> String {
    virtual_node.map_or_else(|| host.to_owned(), |node| format!("{host}-v{node}"))
}
