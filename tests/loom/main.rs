//! Checks the shm fabric's lock-free modules under every interleaving and every weak ordering that
//! loom knows. They are the library's own files, compiled beside another `sync`.

#[expect(dead_code, reason = "the models need only part of it")]
#[path = "../../src/fabric/shm/ring.rs"]
mod ring;

#[path = "../../src/fabric/shm/claim.rs"]
mod claim;
#[path = "../../src/fabric/shm/fastbox.rs"]
mod fastbox;
#[path = "../../src/fabric/shm/senders.rs"]
mod senders;
#[path = "../../src/fabric/shm/sleep.rs"]
#[allow(dead_code, reason = "a hint needs no model")]
mod sleep;

mod claim_models;
mod ring_models;

mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
    pub use loom::thread::yield_now;
}
