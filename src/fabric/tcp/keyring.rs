//! Who a rank is, and the keys with which it proves so.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

pub(super) type Key = [u8; 32];

/// A rank's name among all jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Identity {
    pub job: u64,
    pub rank: u32,
}

/// Set in a rank's number, since no job has so many ranks.
const ASIDE: u32 = 1 << 31;

impl Identity {
    /// The name under which this rank makes a side connection.
    pub(super) fn aside(self) -> Self {
        Self { rank: self.rank | ASIDE, ..self }
    }

    pub(super) fn is_aside(self) -> bool {
        self.rank & ASIDE != 0
    }

    pub(super) fn encode(self) -> Vec<u8> {
        [&self.job.to_be_bytes()[..], &self.rank.to_be_bytes()].concat()
    }

    /// Reads an identity from the front of `bytes`, and returns the rest too.
    pub(super) fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (job, rest) = bytes.split_first_chunk()?;
        let (rank, rest) = rest.split_first_chunk()?;
        Some((Self { job: u64::from_be_bytes(*job), rank: u32::from_be_bytes(*rank) }, rest))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of job {:x}", self.rank, self.job)
    }
}

/// The jobs that a rank talks to, each with its key. Clones share one table.
#[derive(Clone)]
pub(crate) struct Keyring(Arc<RwLock<HashMap<u64, Key>>>);

impl Keyring {
    /// Trusts only the rank's own `job`, whose ranks all know `secret`.
    pub(crate) fn new(job: u64, secret: [u8; 32]) -> Self {
        let keys = Self(Arc::default());
        keys.trust(job, secret);
        keys
    }

    /// Trusts `other_job`, whose ranks must give the same `key` for this job.
    pub(crate) fn trust(&self, other_job: u64, key: [u8; 32]) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(other_job, key);
    }

    pub(crate) fn distrust(&self, other_job: u64) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&other_job);
    }

    pub(super) fn key(&self, job: u64) -> Option<Key> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(&job).copied()
    }
}
