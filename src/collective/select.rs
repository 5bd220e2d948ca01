//! The one table that picks algorithms. It uses only facts that all members share.
//!
//! The thresholds weigh messages against bytes as tcp prices them: a message costs as much as
//! about 8 KiB of payload.

const KIB: usize = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Broadcast {
    Binomial,
    Chain,
    ScatterRing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reduce {
    Binomial,
    Rabenseifner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Allreduce {
    RecursiveDoubling,
    Rabenseifner,
    PairwiseRing,
}

/// For gather and scatter, which mirror each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rooted {
    Binomial,
    Linear,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Allgather {
    /// Stands for `Bruck` unless the members are a power of two.
    RecursiveDoubling,
    Bruck,
    Ring,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Alltoall {
    Bruck,
    Pairwise,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ReduceScatter {
    Allreduce,
    Pairwise,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scan {
    RecursiveDoubling,
    Chain,
}

/// A test's answers, in place of the table's.
#[cfg(test)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Forced {
    pub(super) broadcast: Broadcast,
    pub(super) reduce: Reduce,
    pub(super) allreduce: Allreduce,
    pub(super) rooted: Rooted,
    pub(super) allgather: Allgather,
    pub(super) alltoall: Alltoall,
    pub(super) reduce_scatter: ReduceScatter,
    pub(super) scan: Scan,
    pub(super) piece_bytes: usize,
    pub(super) uses_nodes: bool,
}

#[cfg(test)]
tokio::task_local! {
    /// Belongs to a future, not a thread: a nonblocking call moves between threads.
    pub(super) static FORCED: Forced;
}

macro_rules! unless_forced {
    ($answer:ident) => {
        #[cfg(test)]
        if let Ok(answer) = FORCED.try_with(|forced| forced.$answer) {
            return answer;
        }
    };
}

pub(super) fn uses_nodes() -> bool {
    unless_forced!(uses_nodes);
    true
}

/// Whether blocks that have one destination go through the leaders. That saves messages and costs
/// two more copies of every byte.
pub(super) fn bundles_blocks(block_bytes: usize) -> bool {
    block_bytes <= 4 * KIB
}

/// A reduction's piece. A short one stays in cache; a long one pays less often for the steps, whose
/// number grows with the members.
pub(super) fn piece_bytes(members: usize) -> usize {
    unless_forced!(piece_bytes);
    512 * KIB * members.next_power_of_two().ilog2().max(1) as usize
}

/// A chain's piece. A short one fills the chain sooner; a long one takes fewer messages.
pub(super) fn chain_piece_bytes() -> usize {
    unless_forced!(piece_bytes);
    256 * KIB
}

/// What a broadcast among `nodes` hands on within each at a time: even half of it fills their chain.
pub(super) fn nested_broadcast_piece_bytes(nodes: usize) -> usize {
    2 * nodes * chain_piece_bytes()
}

/// Whether a chain spends longer full than filling.
fn fills_chain(members: usize, bytes: usize) -> bool {
    members > 2 && bytes / chain_piece_bytes() >= members
}

/// Whether halving saves more in bytes than it costs in steps, which it doubles. Two members save
/// only arithmetic.
fn halving_pays(members: usize, bytes: usize) -> bool {
    match members {
        1 => false,
        2 => bytes > 128 * KIB,
        3..8 => bytes > 32 * KIB,
        _ => bytes > 16 * KIB,
    }
}

pub(super) fn broadcast(members: usize, bytes: usize) -> Broadcast {
    unless_forced!(broadcast);
    if fills_chain(members, bytes) {
        Broadcast::Chain
    } else if members > 4 && bytes >= 32 * KIB * members {
        // With fewer members the tree's root sends no more than the ring's.
        Broadcast::ScatterRing
    } else {
        Broadcast::Binomial
    }
}

pub(super) fn reduce(members: usize, bytes: usize) -> Reduce {
    unless_forced!(reduce);
    // With fewer members the tree's root receives no more than Rabenseifner's.
    if members >= 4 && halving_pays(members, bytes / 2) {
        Reduce::Rabenseifner
    } else {
        Reduce::Binomial
    }
}

pub(super) fn allreduce(members: usize, bytes: usize) -> Allreduce {
    unless_forced!(allreduce);
    if !halving_pays(members, bytes) {
        Allreduce::RecursiveDoubling
    } else if !members.is_power_of_two() && members < 16 && bytes >= 16 * KIB * members {
        // More messages than Rabenseifner's, but no pair moves the whole buffer twice.
        Allreduce::PairwiseRing
    } else {
        Allreduce::Rabenseifner
    }
}

/// `bytes` counts all blocks. A tree spares the root messages and makes others forward bytes.
pub(super) fn rooted(members: usize, bytes: usize) -> Rooted {
    unless_forced!(rooted);
    if members > 2 && bytes > 8 * KIB * members { Rooted::Linear } else { Rooted::Binomial }
}

/// `bytes` counts all blocks. A ring takes more steps, but talks only to neighbors and needs no
/// final rotation.
pub(super) fn allgather(members: usize, bytes: usize) -> Allgather {
    unless_forced!(allgather);
    if bytes > 32 * KIB * members {
        Allgather::Ring
    } else if members.is_power_of_two() {
        Allgather::RecursiveDoubling
    } else {
        Allgather::Bruck
    }
}

/// Bruck's sends `log n` messages for `n - 1`, but one after another, and each block `log n / 2`
/// times.
pub(super) fn alltoall(members: usize, block_bytes: usize) -> Alltoall {
    unless_forced!(alltoall);
    if members >= 8 && block_bytes <= KIB { Alltoall::Bruck } else { Alltoall::Pairwise }
}

/// `bytes` counts all blocks. An allreduce takes logarithmic steps, and moves twice the bytes.
pub(super) fn reduce_scatter(members: usize, bytes: usize) -> ReduceScatter {
    unless_forced!(reduce_scatter);
    if bytes > 4 * KIB * members { ReduceScatter::Pairwise } else { ReduceScatter::Allreduce }
}

pub(super) fn scan(members: usize, bytes: usize) -> Scan {
    unless_forced!(scan);
    if fills_chain(members, bytes) { Scan::Chain } else { Scan::RecursiveDoubling }
}

/// Up to four nodes, a chain is at most one step longer, and sends three messages for five.
pub(super) fn scan_across_nodes(nodes: usize, bytes: usize) -> Scan {
    unless_forced!(scan);
    if nodes <= 4 { Scan::Chain } else { scan(nodes, bytes) }
}
