//! Jobs in which something breaks: a process, a link, a host, a stream or a limit.

mod allocator;
mod deaths;
mod drill;
mod exhaustion;
mod frames;
#[allow(dead_code, reason = "the cluster's tests use the rest")]
#[path = "../cluster/hosts.rs"]
mod hosts;
mod job;
mod links;
mod random;
mod rma;
mod setup;
mod silence;
mod strangers;
#[path = "../support/mod.rs"]
mod support;
mod survival;
mod survivor;
mod traffic;

/// The seeds `0..count`, or those of `RMPI_TEST_SEEDS`, which is a count or `FIRST..END`.
fn seeds(count: u64) -> std::ops::Range<u64> {
    let Ok(given) = std::env::var("RMPI_TEST_SEEDS") else { return 0..count };
    let (first, end) = given.split_once("..").unwrap_or(("0", &given));
    first.parse().unwrap()..end.parse().unwrap()
}
