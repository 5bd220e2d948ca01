//! Choices that must be made before a rank starts.

use std::sync::Arc;
use std::{fmt, io};

use rmpi_launch::rank::Fabrics;

use crate::fabric::Fabric;
use crate::{Error, Result};

const KILL_VARIABLE: &str = "RMPI_KILL";

type MakeFabric = dyn Fn() -> io::Result<Box<dyn Fabric>> + Send + Sync;

/// Settings for [`run`](crate::run), [`init`](crate::init) and [`local`](crate::local).
///
/// ```
/// // Two virtual nodes: shared memory within each, tcp between them.
/// let nodes = rmpi::Options::new().nodes([0, 0, 1, 1]).local(4, |world| Ok(world.node()))?;
/// assert_eq!(nodes, [0, 0, 1, 1]);
/// # Ok::<(), rmpi::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Options {
    pub(super) nodes: Option<Vec<usize>>,
    pub(super) fabrics: Option<Fabrics>,
    pub(super) network: Option<Arc<MakeFabric>>,
    pub(super) check: Option<bool>,
    pub(super) tolerates_probable_deadlock: bool,
    /// Ranks, each with the call at which it dies.
    pub(super) kills: Vec<(usize, u64)>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts each rank of a [`local`](Self::local) job on a virtual node: ranks with equal numbers
    /// share one. By default all do. Under a launcher, the launcher decides.
    #[must_use]
    pub fn nodes(self, node_of_each_rank: impl IntoIterator<Item = usize>) -> Self {
        Self { nodes: Some(node_of_each_rank.into_iter().collect()), ..self }
    }

    /// Chooses the fabrics of a [`local`](Self::local) job, in place of `RMPI_FABRICS`. Under a
    /// launcher, the launcher decides.
    #[must_use]
    pub fn fabrics(self, fabrics: Fabrics) -> Self {
        Self { fabrics: Some(fabrics), ..self }
    }

    /// Uses a fabric of the program's own wherever the job would use tcp: between nodes, or with
    /// `--fabrics tcp` between all ranks. `make` is called once for each rank that needs one, and all
    /// ranks must choose alike.
    #[must_use]
    pub fn network<F: Fabric>(
        self,
        make: impl Fn() -> io::Result<F> + Send + Sync + 'static,
    ) -> Self {
        Self { network: Some(Arc::new(move || Ok(Box::new(make()?)))), ..self }
    }

    /// What `rmpirun --check` does, in place of `RMPI_CHECK`: every standard send waits for its
    /// receive, and every collective is compared between its ranks before it runs. A program that
    /// works only because of buffering then deadlocks at any size. All ranks must choose alike.
    ///
    /// ```
    /// let both_send_first = |world: rmpi::Comm| {
    ///     world.send(1 - world.rank(), 0, &[1.0])?;
    ///     world.recv::<f64>(1 - world.rank(), 0)
    /// };
    /// assert!(rmpi::local(2, both_send_first).is_ok());
    /// let checked = rmpi::Options::new().check(true).local(2, both_send_first);
    /// assert!(matches!(checked, Err(rmpi::Error::Deadlock(_))));
    /// ```
    #[must_use]
    pub fn check(self, check: bool) -> Self {
        Self { check: Some(check), ..self }
    }

    /// Lets a [`local`](Self::local) job go on after a *probable* deadlock, which is then only
    /// printed: all ranks have waited for 10 s, but some poll, or have a timer or other threads.
    /// By default that fails the job. Under a launcher, a job always goes on.
    #[must_use]
    pub fn tolerate_probable_deadlock(self, tolerate: bool) -> Self {
        Self { tolerates_probable_deadlock: tolerate, ..self }
    }

    /// Kills `rank` as it begins its `call`th call, from 1, to test how a program
    /// [recovers](crate::Comm::repair). Sends, receives, probes, collectives, exchanges and locks count,
    /// those within rmpi's own calls too. It takes the place of `RMPI_KILL`.
    ///
    /// A [`local`](Self::local) job then survives its ranks. Its results leave out the dead, or have those
    /// of their replacements. Under a launcher the process gets `SIGKILL`.
    #[must_use]
    pub fn kill(mut self, rank: usize, call: u64) -> Self {
        self.kills.push((rank, call.max(1)));
        self
    }

    /// Those of [`kill`](Self::kill), or else of the variable.
    pub(super) fn kills(&self) -> Result<Vec<(usize, u64)>> {
        let setting = std::env::var_os(KILL_VARIABLE).filter(|_| self.kills.is_empty());
        let Some(setting) = setting else { return Ok(self.kills.clone()) };
        let parse = |entry: &str| {
            let (rank, call) = entry.split_once('@')?;
            rank.trim().parse().ok().zip(call.trim().parse().ok().filter(|&call| call > 0))
        };
        let text = setting.to_string_lossy();
        let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
        entries.map(parse).collect::<Option<_>>().ok_or_else(|| {
            Error::Start(format!(
                "{KILL_VARIABLE} is {setting:?}, but must list RANK@CALL, as in 2@100,0@7"
            ))
        })
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("nodes", &self.nodes)
            .field("fabrics", &self.fabrics)
            .field("check", &self.check)
            .field("tolerates_probable_deadlock", &self.tolerates_probable_deadlock)
            .field("kills", &self.kills)
            .finish_non_exhaustive()
    }
}
