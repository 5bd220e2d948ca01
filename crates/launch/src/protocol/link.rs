//! The messages between a rank and its daemon. Released programs speak these for ever, so they
//! change only by the rules of [`wire`](super::wire).
//!
//! Daemons carry these to and from the head unread, so a new message needs a variant here, a
//! method or a notice on [`Link`](crate::rank::Link), and an arm in the head.

use std::path::PathBuf;

use super::wire::{messages, record};
use crate::diagnosis::{Inquiry, Report};
use crate::node_map::NodeMap;
use crate::profile::Records;
use crate::rank::{Command, Fabrics, Network};
use crate::survival::{News, Request, Slot};

/// Rises when ranks come to need something that older launchers lack.
pub(crate) const VERSION: u32 = 1;

pub(crate) const BIG_ENDIAN: bool = cfg!(target_endian = "big");

/// Holds `DESCRIPTOR:INODE` of the socket that a rank inherits.
pub(crate) const LINK_VARIABLE: &str = "RMPI_LINK";

pub(crate) const ADDRESS_BYTES_MAX: usize = 4096;

record! {
    /// Waits in the socket when the rank starts, with the node's memory attached.
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Welcome {
        pub version: u32,
        pub big_endian: bool,
        pub id: u64,
        pub secret: [u8; 32],
        pub rank: usize,
        pub nodes: NodeMap,
        pub processor_name: String,
        pub app: usize,
        /// Never one with ofi, which released programs could not read.
        pub fabrics: Fabrics,
        pub network: Network,
        pub ranks_on_machine: usize,
        pub cores_on_machine: usize,
        pub daemon_pid: u32,
        pub parent: Option<String>,
        /// Ofi takes the place of tcp.
        pub has_ofi: Option<bool>,
        pub survives: Option<bool>,
        /// Where a replacement is awaited.
        pub slot: Option<Slot>,
    }
}

messages! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) enum ToRank {
        0 => Welcome { welcome: Box<Welcome> },
        /// Every rank's address, by rank.
        1 => Addresses { addresses: Vec<Vec<u8>> },
        2 => AllFinished,
        3 => Spawned { request: u64, error: Option<String> },
        4 => Inquiry { inquiry: Inquiry },
        /// The head's time when it heard [`FromRank::AskClock`].
        5 => Clock { asked: u64, told: u64 },
        /// The answer to [`FromRank::AskSocket`], with the socket attached if one could be made.
        6 => Socket,
        7 => Survival { news: News },
    }
}

messages! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) enum FromRank {
        /// The link is claimed. A claimant that is not the daemon's own child attaches a pipe,
        /// which hangs up when it dies: its wrapper would keep the socket open.
        0 => Hello { version: u32, big_endian: bool },
        /// If the network is negotiable, a second round may follow the first.
        1 => Address { address: Vec<u8> },
        2 => Finish,
        /// With `secondhand`, another rank's failure is the likely cause, and is awaited briefly.
        3 => Abort { code: i32, cause: String, secondhand: bool },
        4 => Spawn { request: u64, commands: Vec<Command>, directory: PathBuf, parent: String },
        5 => Report { report: Report },
        /// `asked` is the rank's time, which comes back with the answer.
        6 => AskClock { asked: u64 },
        7 => Records { records: Box<Records> },
        /// For a datagram socket of the daemon's network namespace. The daemon itself answers.
        8 => AskSocket,
        9 => Survival { request: Request },
    }
}
