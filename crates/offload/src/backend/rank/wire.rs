//! What a client and its server say to each other.

use serde::{Deserialize, Serialize};

use crate::backend::{Address, Outcome, Passed};

/// The two greatest tags, which C programs cannot use.
pub(super) const REQUEST_TAG: u32 = u32::MAX - 1;
pub(super) const REPLY_TAG: u32 = u32::MAX - 2;

/// The client numbers the memory, so that it need not wait for an allocation.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// If it fails, so do the commands that name the memory.
    Allocate {
        memory: u64,
        bytes: usize,
    },
    Free {
        memory: u64,
    },
    Zero {
        to: Address,
        bytes: usize,
    },
    /// The bytes follow in a message of their own.
    Upload {
        to: Address,
    },
    /// The bytes follow a reply that is a success.
    Download {
        from: Address,
        bytes: usize,
    },
    Copy {
        from: Address,
        to: Address,
        bytes: usize,
    },
    Find {
        name: String,
    },
    Launch {
        name: String,
        items: Vec<usize>,
        arguments: Vec<Passed>,
    },
    Marker,
    /// The client's last.
    Close,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    /// The objects that a launch has written.
    pub(super) outcome: Outcome<Vec<Vec<u8>>>,
    pub(super) took_ns: u64,
}
