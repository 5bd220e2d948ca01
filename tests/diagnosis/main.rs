//! Deadlock reports, checks and pictures.

mod launched;
#[path = "../support/network.rs"]
mod network;
mod programs;
mod suite;
#[path = "../support/mod.rs"]
mod support;
mod threads;

use std::sync::mpsc;

use rmpi::{Comm, Options, Result};

/// [`Options::local`] under a deadline.
fn local(
    options: Options,
    ranks: usize,
    main: impl Fn(Comm) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || done.send(options.local(ranks, main)));
    outcome.recv_timeout(support::DEADLINE).expect("the job hung").map(drop)
}
