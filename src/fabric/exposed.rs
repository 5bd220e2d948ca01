//! The guard of memory that a peer or a network has access to.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::peer::Peer;
use super::rdma::{Rdma, Target};
use super::remote::{Grant, RemoteKey, RemoteMemory};
use crate::sys::ofi::Motion;

enum Owner {
    Node(Arc<dyn RemoteMemory>),
    Network(Arc<dyn Rdma>),
}

/// A region of this rank's, which is exposed until this is dropped.
pub(crate) struct ExposedRegion {
    owner: Owner,
    key: RemoteKey,
}

impl ExposedRegion {
    /// As [`RemoteMemory::expose`].
    ///
    /// # Safety
    /// The rule of remote memory, until the result is dropped.
    pub(crate) unsafe fn new(
        owner: &Arc<dyn RemoteMemory>,
        memory: *mut [u8],
        grant: Grant,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        let key = unsafe { owner.expose(memory, grant) }?;
        Some(Self { owner: Owner::Node(owner.clone()), key })
    }

    /// As [`Rdma::expose`].
    ///
    /// # Safety
    /// The rule of RDMA, until the result is dropped.
    pub(crate) unsafe fn written_by(
        owner: &Arc<dyn Rdma>,
        peer: Peer,
        memory: *mut [u8],
    ) -> Option<(Self, Target)> {
        // SAFETY: the caller's promise.
        let (key, target) = unsafe { owner.expose(peer, memory) }?;
        Some((Self { owner: Owner::Network(owner.clone()), key }, target))
    }

    /// As [`Rdma::write`].
    ///
    /// # Safety
    /// Likewise.
    pub(crate) unsafe fn written_to(
        owner: &Arc<dyn Rdma>,
        to: (Peer, RemoteKey, Target),
        memory: *const [u8],
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        let key = unsafe { owner.write(to, memory) }?;
        Some(Self { owner: Owner::Network(owner.clone()), key })
    }

    /// As [`Rdma::publish`].
    ///
    /// # Safety
    /// Likewise.
    pub(crate) unsafe fn published(
        owner: &Arc<dyn Rdma>,
        memory: *mut [u8],
    ) -> Option<(Self, Target)> {
        // SAFETY: the caller's promise.
        let (key, target) = unsafe { owner.publish(memory) }?;
        Some((Self { owner: Owner::Network(owner.clone()), key }, target))
    }

    /// As [`Rdma::access`].
    ///
    /// # Safety
    /// Likewise.
    pub(crate) unsafe fn accessing(
        owner: &Arc<dyn Rdma>,
        to: (Peer, Target),
        motion: Motion,
        memory: *mut [u8],
    ) -> Self {
        // SAFETY: the caller's promise.
        let key = unsafe { owner.access(to, motion, memory) };
        Self { owner: Owner::Network(owner.clone()), key }
    }

    pub(crate) fn key(&self) -> RemoteKey {
        self.key
    }

    /// As [`RemoteMemory::take_chunk`]. A network shares none.
    pub(crate) fn take_chunk(&self) -> bool {
        matches!(&self.owner, Owner::Node(owner) if owner.take_chunk(self.key))
    }

    pub(crate) fn take_rest(&self) -> usize {
        if let Owner::Node(owner) = &self.owner { owner.take_rest(self.key) as usize } else { 0 }
    }

    /// The peer has said that it writes no more.
    pub(crate) fn seal(&self) {
        if let Owner::Network(owner) = &self.owner {
            owner.seal(self.key);
        }
    }
}

impl Drop for ExposedRegion {
    #[inline(never)]
    fn drop(&mut self) {
        match &self.owner {
            // SAFETY: `new` got the key from this owner, and nothing else closes it.
            Owner::Node(owner) => unsafe { owner.close(self.key) },
            Owner::Network(owner) => owner.close(self.key),
        }
    }
}
