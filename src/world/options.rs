//! Choices that must be made before a rank starts.

use std::process::ExitCode;
use std::sync::Arc;
use std::{fmt, io};

use rmpi_launch::rank::Fabrics;

use super::{World, launched, local};
use crate::fabric::Fabric;
use crate::{Comm, Result};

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

    /// [`run`](crate::run) with these settings.
    pub fn run(&self, main: impl FnOnce(Comm) -> Result<()>) -> ExitCode {
        launched::run(self, main)
    }

    /// [`init`](crate::init) with these settings.
    pub fn init(&self) -> Result<World> {
        World::join(self)
    }

    /// [`local`](crate::local) with these settings.
    pub fn local<T: Send>(
        &self,
        ranks: usize,
        main: impl Fn(Comm) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        local::run(self, ranks, main)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("nodes", &self.nodes)
            .field("fabrics", &self.fabrics)
            .finish_non_exhaustive()
    }
}
