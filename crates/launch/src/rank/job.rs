//! What a rank knows of its job from the start.

use std::fmt;
use std::str::FromStr;

use super::{LinkError, Network};
use crate::protocol::link::{BIG_ENDIAN, VERSION, Welcome};
use crate::protocol::wire::messages;
use crate::survival::Slot;
use crate::sys;

/// Holds how many ranks the hosts have room for: `MPI_UNIVERSE_SIZE`.
pub const UNIVERSE_VARIABLE: &str = "RMPI_UNIVERSE_SIZE";

/// A job, as one of its ranks sees it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Job {
    /// Random, and the same on all the job's ranks.
    pub id: u64,
    /// Random, and known only to the job's ranks.
    pub secret: [u8; 32],
    /// This process's rank.
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
    /// Each rank's node. Nodes are numbered from 0 in the order of their first ranks.
    pub node_of_rank: Vec<u32>,
    /// The host's name, with a suffix for each virtual node.
    pub processor_name: String,
    /// Which of the job's programs this is, from 0.
    pub app: usize,
    /// The fabrics that the job may use.
    pub fabrics: Fabrics,
    /// Where the job may listen.
    pub network: Network,
    /// The ranks on this physical machine, in all virtual nodes.
    pub ranks_on_machine: usize,
    /// The CPUs that those ranks share: usable before binding, and within the cgroup's quota.
    pub cores_on_machine: usize,
    /// An ancestor of all the node's ranks, for `PR_SET_PTRACER`.
    pub tracer_pid: Option<u32>,
    /// What the rank that spawned this job gave to `Link::spawn`.
    pub parent: Option<String>,
    /// Whether the job goes on when one of its ranks dies.
    pub survives: bool,
    /// If this process replaces a dead one, its place in that repair.
    pub slot: Option<Slot>,
}

impl Job {
    /// A world of one, with the fabrics of `RMPI_FABRICS`.
    pub fn alone() -> Result<Job, LinkError> {
        Ok(Job {
            id: u64::from_le_bytes(sys::random()?),
            secret: sys::random()?,
            rank: 0,
            size: 1,
            node_of_rank: vec![0],
            processor_name: sys::hostname(),
            app: 0,
            fabrics: Fabrics::from_environment()?,
            network: Network::from_environment(true)?,
            ranks_on_machine: 1,
            cores_on_machine: sys::usable_cpus(),
            tracer_pid: None,
            parent: None,
            survives: false,
            slot: None,
        })
    }

    pub(super) fn from_welcome(welcome: Welcome) -> Result<Job, LinkError> {
        if welcome.version < VERSION {
            return Err(LinkError::Setup(format!(
                "this program needs a newer rmpirun: it speaks protocol {VERSION}, and rmpirun {}",
                welcome.version
            )));
        }
        if welcome.big_endian != BIG_ENDIAN {
            return Err(LinkError::Setup("this program and rmpirun differ in byte order".into()));
        }
        let node_of_rank = welcome.nodes.expand()?;
        let (rank, size) = (welcome.rank, node_of_rank.len());
        if rank >= size {
            return Err(LinkError::Protocol(format!("rank {rank} in a job of {size}")));
        }
        Ok(Job {
            id: welcome.id,
            secret: welcome.secret,
            rank,
            size,
            node_of_rank,
            processor_name: welcome.processor_name,
            app: welcome.app,
            fabrics: if welcome.has_ofi == Some(true) {
                welcome.fabrics.with_ofi()
            } else {
                welcome.fabrics
            },
            network: welcome.network,
            ranks_on_machine: welcome.ranks_on_machine,
            cores_on_machine: welcome.cores_on_machine,
            tracer_pid: Some(welcome.daemon_pid),
            parent: welcome.parent,
            survives: welcome.survives == Some(true),
            slot: welcome.slot,
        })
    }
}

/// Leaves out the secret and the parent's port, which would let a reader of logs join the job.
impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("id", &self.id)
            .field("rank", &self.rank)
            .field("size", &self.size)
            .field("processor_name", &self.processor_name)
            .field("app", &self.app)
            .field("fabrics", &self.fabrics)
            .finish_non_exhaustive()
    }
}

messages! {
    /// The fabrics that a job may use, written `shm:tcp`, `shm`, `tcp`, `shm:ofi` or `ofi`.
    /// A job on several hosts that names none tries `shm:ofi` where it finds an RDMA card.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    #[non_exhaustive]
    pub enum Fabrics {
        /// Shared memory within a node, tcp between nodes.
        #[default]
        0 => ShmTcp,
        /// Shared memory alone, so one node.
        1 => Shm,
        /// Tcp alone, even within a node.
        2 => Tcp,
        /// Shared memory within a node, and between nodes libfabric, which drives RDMA networks.
        3 => ShmOfi,
        /// Libfabric alone, even within a node.
        4 => Ofi,
    }
}

impl Fabrics {
    pub(crate) fn from_environment() -> Result<Self, LinkError> {
        Ok(setting("RMPI_FABRICS", str::parse)?.unwrap_or_default())
    }

    /// Whether the ranks of a node share memory.
    #[doc(hidden)]
    pub fn has_shm(self) -> bool {
        !matches!(self, Self::Tcp | Self::Ofi)
    }

    /// Whether the network is libfabric.
    #[doc(hidden)]
    pub fn has_ofi(self) -> bool {
        matches!(self, Self::ShmOfi | Self::Ofi)
    }

    /// The same, with tcp in place of ofi.
    #[doc(hidden)]
    pub fn with_tcp(self) -> Self {
        match self {
            Self::ShmOfi => Self::ShmTcp,
            Self::Ofi => Self::Tcp,
            other => other,
        }
    }

    fn with_ofi(self) -> Self {
        if self.has_shm() { Self::ShmOfi } else { Self::Ofi }
    }

    /// Refuses a job whose nodes could not reach each other.
    pub(crate) fn check_nodes(self, nodes: usize) -> Result<(), LinkError> {
        if self == Self::Shm && nodes > 1 {
            return Err(LinkError::Setup(format!(
                "the fabric shm cannot join {nodes} nodes: use shm:tcp, or one node"
            )));
        }
        Ok(())
    }
}

impl FromStr for Fabrics {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Older MPIs named an RDMA network by its library.
        let is_ofi = |name: &str| matches!(name, "ofi" | "dapl" | "ofa" | "verbs");
        match text.trim().to_ascii_lowercase().as_str() {
            "shm:tcp" => Ok(Self::ShmTcp),
            "shm" => Ok(Self::Shm),
            "tcp" => Ok(Self::Tcp),
            name if is_ofi(name) => Ok(Self::Ofi),
            name if name.strip_prefix("shm:").is_some_and(is_ofi) => Ok(Self::ShmOfi),
            _ => Err(format!("the fabrics are shm:ofi, ofi, shm:tcp, shm or tcp, not `{text}`")),
        }
    }
}

impl fmt::Display for Fabrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ShmTcp => "shm:tcp",
            Self::Shm => "shm",
            Self::Tcp => "tcp",
            Self::ShmOfi => "shm:ofi",
            Self::Ofi => "ofi",
        })
    }
}

/// Reads the environment variable `name`. Empty counts as unset, and an error names the variable.
pub(crate) fn setting<T, E: fmt::Display>(
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, LinkError> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| parse(&value.to_string_lossy())).transpose();
    parsed.map_err(|error| LinkError::Setup(format!("{name}: {error}")))
}
