//! Point to point through the public API, with ranks as threads, on every fabric.

mod blocking;
mod calls;
mod custom_fabric;
mod errors;
mod flow_control;
mod futures;
mod harness;
mod matching;
mod own_errors;
mod progress;
mod random_traffic;
mod requests;
mod retraction;
mod scopes;
mod threads;
// The vendors differ only there, and an emulator may be unable to start this program again.
#[cfg(target_arch = "x86_64")]
mod tuning;
mod waiting;
