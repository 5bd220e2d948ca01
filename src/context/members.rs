//! One group of a communicator.

use std::sync::Arc;

use crate::engine::ContextId;
use crate::fabric::Peer;
use crate::{Error, Result};

/// By rank: each member's peer, and its id for the communicator.
#[derive(Clone)]
pub(crate) struct Members {
    peers: Arc<[Peer]>,
    ids: Box<[ContextId]>,
}

impl Members {
    pub(crate) fn new(peers: Arc<[Peer]>, ids: Box<[ContextId]>) -> Self {
        assert_eq!(peers.len(), ids.len());
        Self { peers, ids }
    }

    /// The same peers in another communicator.
    pub(crate) fn with_ids(&self, ids: impl IntoIterator<Item = ContextId>) -> Self {
        Self::new(self.peers.clone(), ids.into_iter().collect())
    }

    #[inline]
    pub(crate) fn peers(&self) -> &Arc<[Peer]> {
        &self.peers
    }

    pub(crate) fn ids(&self) -> &[ContextId] {
        &self.ids
    }

    /// The rank of `peer`.
    pub(crate) fn position(&self, peer: Peer) -> Option<usize> {
        self.peers.iter().position(|&member| member == peer)
    }

    #[inline]
    pub(crate) fn get(&self, rank: usize) -> Result<(Peer, ContextId)> {
        match (self.peers.get(rank), self.ids.get(rank)) {
            (Some(&peer), Some(&id)) => Ok((peer, id)),
            _ => Err(Error::no_such_rank(rank, self.peers.len())),
        }
    }
}
