//! The bootstrap through PMIx, as under `srun --mpi=pmix` and Open MPI's `mpirun`.

use std::error::Error;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::bootstrap::{Bootstrap, Place};
use super::text::parse_mapping;
use crate::node_map::RANKS_MAX;
use crate::rank::LinkError;
use crate::sys::pmix::types::{
    ANL_MAP, APPNUM, IMMEDIATE, JOB_SIZE, NODEID, OPTIONAL, RANK_WILDCARD,
};
use crate::sys::pmix::{Client, Found, Functions, LIBRARY_NAME};

/// Each rank puts this, so that a second program under its wrapper finds the place taken. Open
/// MPI's server would let that in, and serve it the first one's values. Slurm's does not show it
/// this key, and serves it fresh ones.
const TAKEN_KEY: &str = "rmpi-taken";
/// How long a failed closing barrier waits for the launcher to end the job and name the cause.
const BLAME_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Pmix {
    client: Client,
    place: Place,
}

impl Pmix {
    pub(super) fn connect() -> Result<Self, LinkError> {
        let client = Client::connect(load()?).map_err(|why| {
            LinkError::Setup(format!(
                "cannot reach the launcher's PMIx server: {why}. A rank must share the server's \
                 network namespace and temporary directory, and have a {LIBRARY_NAME} that suits it; \
                 or use `srun --mpi=pmi2` or rmpirun (or unset PMIX_RANK to run on its own)"
            ))
        })?;
        let rank = client.rank() as usize;
        let size = match client.get(RANK_WILDCARD, JOB_SIZE, None).map_err(failed)? {
            Found::Number(size) if (rank + 1..=RANKS_MAX).contains(&(size as usize)) => {
                size as usize
            }
            _ => return Err(failed(format!("the job's size leaves no room for rank {rank}"))),
        };
        let app = number(&client, client.rank(), APPNUM).unwrap_or(0) as usize;
        if client.get(client.rank(), TAKEN_KEY, Some(IMMEDIATE)).is_ok() {
            client.finalize();
            return Err(LinkError::AlreadyClaimed);
        }
        client.put(TAKEN_KEY, &[1]).map_err(failed)?;
        Ok(Self { client, place: Place { rank, size, app, daemon_pid: daemon_pid() } })
    }
}

impl Bootstrap for Pmix {
    fn place(&self) -> Place {
        self.place
    }

    /// Slurm gives the whole map in one string. Open MPI is asked for each rank, in this process.
    fn node_map(&self) -> Result<Option<Vec<u32>>, LinkError> {
        let size = self.place.size;
        if let Ok(Found::Bytes(text)) = self.client.get(RANK_WILDCARD, ANL_MAP, Some(OPTIONAL))
            && let Some(nodes) = parse_mapping(&String::from_utf8_lossy(&text), size)
        {
            return Ok(Some(nodes));
        }
        Ok((0..size as u32).map(|rank| number(&self.client, rank, NODEID)).collect())
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<(), LinkError> {
        self.client.put(&format!("rmpi-{key}"), value).map_err(failed)
    }

    fn get(&self, owner: usize, key: &str) -> Result<Vec<u8>, LinkError> {
        self.client.fetch(owner as u32, &format!("rmpi-{key}")).map_err(failed)
    }

    fn fence(&self) -> Result<(), LinkError> {
        self.client.fence().map_err(failed)
    }

    fn begin_last_fence(&self) -> Result<(), LinkError> {
        self.client.begin_last_fence().map_err(failed)
    }

    fn last_fence_is_over(&self) -> Result<bool, LinkError> {
        self.client
            .last_fence_is_over()
            .map_err(failed)
            .inspect_err(|_| std::thread::sleep(BLAME_PATIENCE))
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.client.as_fd()]
    }

    /// Open MPI 5's `mpirun` may crash or hang on an abort while other ranks are in a fence. It ends
    /// the job on a failing exit too, so it is told only where a wrapper could hide that.
    fn kill_job(&self, code: i32) {
        let is_unwrapped = self.place.daemon_pid == Some(std::os::unix::process::parent_id());
        let is_prrte = std::env::var("PMIX_NAMESPACE").is_ok_and(|job| job.starts_with("prterun"));
        if code == 0 || !is_unwrapped || !is_prrte {
            self.client.abort(code);
        }
    }

    fn finalize(&self) {
        self.client.finalize();
    }
}

/// Open MPI says where its libraries are. One there is its server's own, so it comes first.
fn load() -> Result<Functions, LinkError> {
    let beside_launcher = std::env::var_os("OMPI_LIBDIR_LOC").map(PathBuf::from);
    let own = beside_launcher.and_then(|path| Functions::load(&path.join(LIBRARY_NAME)).ok());
    own.map_or_else(|| Functions::load(Path::new(LIBRARY_NAME)), Ok).map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        LinkError::Setup(format!(
            "this launcher speaks PMIx, but {LIBRARY_NAME} cannot be loaded ({cause}): install it, \
             or add its directory to LD_LIBRARY_PATH, or use `srun --mpi=pmi2` or rmpirun"
        ))
    })
}

fn number(client: &Client, rank: u32, key: &str) -> Option<u32> {
    match client.get(rank, key, Some(OPTIONAL)) {
        Ok(Found::Number(number)) => Some(number),
        _ => None,
    }
}

/// The nearest ancestor that is no wrapper of this rank.
fn daemon_pid() -> Option<u32> {
    let read = |pid: u32, file| std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let parent = |&pid: &u32| {
        let status = String::from_utf8_lossy(&read(pid, "status")).into_owned();
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let is_wrapper = |pid| {
        read(pid, "environ").split(|&byte| byte == 0).any(|entry| entry.starts_with(b"PMIX_RANK="))
    };
    let ancestors = std::iter::successors(Some(std::os::unix::process::parent_id()), parent);
    // Everything descends from process 1.
    ancestors.take_while(|&pid| pid > 1).find(|&pid| !is_wrapper(pid))
}

fn failed(why: String) -> LinkError {
    LinkError::Io(std::io::Error::other(format!("PMIx: {why}")))
}
