//! What a node's shared memory is made of: its file, or else a System V segment.
//!
//! `ulimit -f` counts the file's whole length, though few of its pages are ever touched. A rank that may
//! not make it so long makes a segment in its place. One word of the file tells all ranks of the first
//! choice that was made.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::sys::memory::{self, Mapping};

/// The file's first so many bytes end with the word, which the layout leaves free.
pub(super) const PREFIX_BYTES: usize = 128;
const UNDECIDED: u64 = 0;
const THE_FILE: u64 = u64::MAX;

/// Proposes `choice` through `start`, which maps at least the prefix, and gives any earlier one.
fn agree(start: &Mapping, choice: u64) -> Option<u64> {
    // SAFETY: the word is aligned and mapped, and every rank uses it only so.
    let word: &AtomicU64 =
        unsafe { start.start().add(PREFIX_BYTES - size_of::<u64>()).cast().as_ref() };
    word.compare_exchange(UNDECIDED, choice, SeqCst, SeqCst).err()
}

/// The `bytes` that all ranks with this `file` share.
pub(super) fn map(file: BorrowedFd<'_>, bytes: usize) -> io::Result<Mapping> {
    let (own, proposal, start) = match memory::grow_file(file, bytes) {
        Err(limit) if limit.kind() == io::ErrorKind::FileTooLarge => {
            memory::reserve(file, PREFIX_BYTES)?;
            let (segment, id) = Mapping::new_segment(bytes).map_err(|_| limit)?;
            (segment, u64::from(id) + 1, Some(Mapping::new(Some(file), PREFIX_BYTES)?))
        }
        grown => (grown.and_then(|()| Mapping::new(Some(file), bytes))?, THE_FILE, None),
    };
    match agree(start.as_ref().unwrap_or(&own), proposal) {
        None => Ok(own),
        Some(THE_FILE) if proposal == THE_FILE => Ok(own),
        Some(THE_FILE) => Mapping::new(Some(file), bytes),
        Some(segment) => {
            // In an IPC namespace of its own, this rank's segment may have the same id.
            drop(own);
            Mapping::of_segment((segment - 1) as u32, bytes).map_err(|cause| {
                io::Error::other(format!(
                    "{cause}: another rank's `ulimit -f` has made it a System V segment, which \
                     needs one IPC namespace for all"
                ))
            })
        }
    }
}
