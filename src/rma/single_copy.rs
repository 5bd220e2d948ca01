//! Long puts and gets on the program's memory within a node, which the kernel copies straight
//! between the two address spaces. The target takes no part.
//!
//! Frames are quicker if the target is polling, since two cores then copy at once. So this is only
//! for epochs of locks: in the others, the target is on its way to a wait.
//!
//! Each member exposes its part under its id for the window, which is also how a lock names it. So
//! whatever a fabric has said about the ids, an origin copies only the part whose lock it holds.

use std::ops::Range;

use super::raw::RawWindow;
use crate::fabric::{Copied, Peer, RemoteKey, RemoteMemory};
use crate::tuning::Tuning;

/// The owner of a part waits for such copies to end, when it takes its memory back.
const CHUNK_BYTES_MAX: usize = 1 << 20;

impl RawWindow {
    /// Returns whether the put is done. If not, it can be made by frames all the same. The caller
    /// holds the part's lock, or is a C program that vouches for it.
    pub(super) fn put_singly(&self, (rank, offset): (usize, usize), data: &[u8]) -> bool {
        self.copy_singly((rank, offset), data.len(), |remote, peer, key, chunk| {
            remote.write(peer, key, offset + chunk.start, &data[chunk])
        })
    }

    /// The same for a get.
    pub(super) fn get_singly(&self, (rank, offset): (usize, usize), into: &mut [u8]) -> bool {
        self.copy_singly((rank, offset), into.len(), |remote, peer, key, chunk| {
            remote.read(peer, key, offset + chunk.start, &mut into[chunk])
        })
    }

    fn copy_singly(
        &self,
        (rank, offset): (usize, usize),
        bytes: usize,
        mut copy: impl FnMut(&dyn RemoteMemory, Peer, RemoteKey, Range<usize>) -> Copied,
    ) -> bool {
        let is_fit = self.members.get(rank).is_some_and(|member| {
            member.is_exposed
                && bytes >= Tuning::get().window_single_copy_bytes_min
                && offset.checked_add(bytes).is_some_and(|end| end <= member.bytes)
        });
        let part = is_fit.then(|| self.engine().unattended_part(self.id(), rank)).flatten();
        let Some((remote, peer, key)) = part else { return false };
        (0..bytes).step_by(CHUNK_BYTES_MAX).all(|start| {
            copy(&*remote, peer, key, start..bytes.min(start + CHUNK_BYTES_MAX)) == Copied::Done
        })
    }
}
