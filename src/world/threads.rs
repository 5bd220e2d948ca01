//! Pins a rank's own threads.

use rmpi_launch::rank::Affinity;

use crate::{Error, Result};

/// CPUs for a rank's threads, chosen among the rank's own as `rmpirun --affinity` chooses for ranks.
///
/// ```
/// let places = rmpi::ThreadPlaces::new("granularity=fine,scatter", 2)?;
/// let pool = rayon::ThreadPoolBuilder::new()
///     .num_threads(2)
///     .start_handler(move |thread| places.pin(thread).expect("its CPU is still allowed"));
/// let cpus = pool.build().unwrap().install(std::thread::available_parallelism)?;
/// assert_eq!(cpus.get(), 1);
/// # Ok::<(), rmpi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ThreadPlaces(rmpi_launch::rank::ThreadPlaces);

impl ThreadPlaces {
    /// Places `threads` threads on the CPUs of the calling thread, which should not be pinned yet.
    ///
    /// `affinity` is `compact`, `scatter`, `balanced` or `explicit:LIST`, and optionally
    /// `granularity=fine`, `thread` or `core`, as `KMP_AFFINITY` defines them.
    pub fn new(affinity: &str, threads: usize) -> Result<Self> {
        let affinity: Affinity =
            affinity.parse().map_err(|error| Error::Argument(format!("{error}")))?;
        Ok(Self(rmpi_launch::rank::ThreadPlaces::new(&affinity, threads)?))
    }

    /// The CPUs of thread number `thread`, if there are so many threads.
    pub fn cpus(&self, thread: usize) -> Option<&[usize]> {
        self.0.cpus(thread)
    }

    /// Pins the calling thread to the place of thread number `thread`.
    pub fn pin(&self, thread: usize) -> Result<()> {
        Ok(self.0.pin(thread)?)
    }
}
