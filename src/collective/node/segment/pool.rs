//! Leasing segments, and proving that all members of a lease agree on who they are.
//!
//! Members learn each other's leases from messages, and their list of members from earlier ones. A
//! faulty fabric can garble both, so neither is believed. Instead each member writes a *link* into
//! its own segment: its position in its list, and the lease that follows it there, the last
//! pointing back to the first. A member uses its list only if every segment in it has the link that
//! the list implies.
//!
//! A lease gets one link, so links form disjoint rings. Hence any two members that accept lists with
//! a lease in common hold the same list, in which each has a position of its own.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use super::base::{Base, Lease};
use super::layout::SEGMENTS;
use super::tree::FLAT_MEMBERS_MAX;
use crate::fabric::Peer;
use crate::fabric::shm::Node;
use crate::locked::MutexExt;

/// The segments of one rank that no communicator uses.
pub(crate) struct Pool {
    node: Arc<Node>,
    /// By local rank.
    peers: Box<[Peer]>,
    /// Each one's last lease, with those that must close before it is free.
    idle: Mutex<Vec<(Lease, Vec<Lease>)>>,
}

impl Pool {
    /// The pool, and the world's segments. Those are each rank's first, and need no agreement.
    ///
    /// # Panics
    /// If this local rank has a pool already.
    pub(crate) fn open(node: &Arc<Node>, peers: Box<[Peer]>) -> (Arc<Self>, Agreed) {
        let me = node.local_rank();
        let world: Vec<_> = (0..node.local_size()).map(|rank| Lease::new(rank, 0, 1)).collect();
        assert_eq!(Base::of(node, world[me]).head().has_pool.swap(1, Relaxed), 0);
        let idle = (1..SEGMENTS).rev().map(|segment| (Lease::new(me, segment, 0), Vec::new()));
        let pool = Arc::new(Self { node: node.clone(), peers, idle: Mutex::new(idle.collect()) });
        (pool.clone(), Agreed { pool, leases: world, me })
    }

    pub(crate) fn owner_of(&self, lease: Lease) -> Option<Peer> {
        self.peers.get(lease.local_rank()).copied()
    }

    /// A blank segment, if one is free. It has a bulk only if it is to, since those are few.
    /// Only a rank that `may_have_died` is looked for among the processes.
    pub(crate) fn reserve(
        self: &Arc<Self>,
        needs_bulk: bool,
        may_have_died: impl Fn(Peer) -> bool,
    ) -> Option<Reserved> {
        let has_closed = |&lease: &Lease| {
            Base::of(&self.node, lease).head().closed.load(Acquire) >= lease.generation()
                || may_have_died(self.peers[lease.local_rank()])
                    && self.node.has_ended(lease.local_rank())
        };
        let mut idle = self.idle.locked();
        let free = idle.iter().rposition(|(last, readers)| {
            last.has_bulk() == needs_bulk && readers.iter().all(has_closed)
        })?;
        let (last, readers) = idle.remove(free);
        let base = Base::of(&self.node, last);
        base.head().linked.store(0, Relaxed);
        base.head().own.clear();
        base.head().common_claimed.store(0, Relaxed);
        if readers.len() > FLAT_MEMBERS_MAX {
            base.head().group.clear();
        }
        let lease = Lease::new(last.local_rank(), last.segment(), last.generation() + 1);
        Some(Reserved { pool: self.clone(), lease, is_linked: false })
    }
}

/// A lease without a link. Nobody can be using it, so dropping it returns it to the pool.
pub(crate) struct Reserved {
    pool: Arc<Pool>,
    lease: Lease,
    is_linked: bool,
}

impl Reserved {
    pub(crate) fn lease(&self) -> Lease {
        self.lease
    }

    /// Writes the link for `leases`, of which this is number `me`. `None` if they cannot be right.
    pub(crate) fn link(mut self, leases: Vec<Lease>, me: usize) -> Option<Linked> {
        let node = &self.pool.node;
        let is_possible =
            |lease: &Lease| lease.generation() > 0 && lease.local_rank() < node.local_size();
        if leases.get(me) != Some(&self.lease) || !leases.iter().all(is_possible) {
            return None;
        }
        let base = Base::of(node, self.lease);
        base.head().position.store(me as u64, Release);
        base.head().next.store(leases[(me + 1) % leases.len()].0, Release);
        base.head().linked.store(self.lease.0, Release);
        self.is_linked = true;
        Some(Linked { pool: self.pool.clone(), leases, me })
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        if !self.is_linked {
            self.pool.idle.locked().push((self.lease, Vec::new()));
        }
    }
}

/// A lease that others may accept. Unless this rank accepts it too, it cannot tell who they are, so
/// the segment is never leased again.
pub(crate) struct Linked {
    pool: Arc<Pool>,
    leases: Vec<Lease>,
    me: usize,
}

impl Linked {
    /// `None` unless every member has linked the same list by now.
    pub(crate) fn accept(self) -> Option<Agreed> {
        let Self { pool, leases, me } = self;
        let has_link = |(position, &lease): (usize, &Lease)| {
            let (base, next) = (Base::of(&pool.node, lease), leases[(position + 1) % leases.len()]);
            let head = base.head();
            // The last load shows that the link read is not that of a later lease.
            head.linked.load(Acquire) == lease.0
                && head.position.load(Acquire) == position as u64
                && head.next.load(Acquire) == next.0
                && head.linked.load(Acquire) == lease.0
        };
        leases.iter().enumerate().all(has_link).then(|| Agreed { pool, leases, me })
    }
}

/// Proof that all who use these segments hold this list, and that only this rank is `me` in it.
/// Dropping it closes the lease.
pub(crate) struct Agreed {
    pool: Arc<Pool>,
    leases: Vec<Lease>,
    me: usize,
}

impl Agreed {
    #[inline]
    pub(super) fn node(&self) -> &Node {
        &self.pool.node
    }

    #[inline]
    pub(super) fn leases(&self) -> &[Lease] {
        &self.leases
    }

    #[inline]
    pub(super) fn me(&self) -> usize {
        self.me
    }

    pub(super) fn peer(&self, member: usize) -> Peer {
        self.pool.peers[self.leases[member].local_rank()]
    }
}

impl Drop for Agreed {
    fn drop(&mut self) {
        let own = self.leases[self.me];
        Base::of(self.node(), own).head().closed.store(own.generation(), Release);
        self.pool.idle.locked().push((own, std::mem::take(&mut self.leases)));
    }
}

#[cfg(test)]
mod tests {
    use super::super::layout::BULK_SEGMENTS;
    use super::*;
    use crate::fabric::shm::{Segment, Shm};

    /// Each rank links its own list of ranks. Gives whose list was accepted.
    fn accepted(pools: &[Arc<Pool>], lists: [&[usize]; 3]) -> Vec<bool> {
        let reserved: Vec<_> =
            pools.iter().map(|pool| pool.reserve(false, |_| false).unwrap()).collect();
        let leases: Vec<_> = reserved.iter().map(Reserved::lease).collect();
        let link = |(rank, (reserved, list)): (usize, (Reserved, &[usize]))| {
            let me = list.iter().position(|&member| member == rank).unwrap();
            reserved.link(list.iter().map(|&member| leases[member]).collect(), me).unwrap()
        };
        let linked: Vec<_> = reserved.into_iter().zip(lists).enumerate().map(link).collect();
        let segments: Vec<_> = linked.into_iter().map(Linked::accept).collect();
        segments.iter().map(Option::is_some).collect()
    }

    #[test]
    fn members_that_disagree_on_their_list_never_share_a_segment() {
        // Every list of up to three ranks, with repeats.
        let digits =
            |length: u32, code: usize| (0..length).map(move |at| code / 3_usize.pow(at) % 3);
        let lists = (1..=3).flat_map(|length| {
            (0..3_usize.pow(length)).map(move |code| digits(length, code).collect())
        });
        let lists: Vec<Vec<usize>> = lists.collect();
        let of = |rank| lists.iter().filter(move |list| list.contains(&rank)).map(Vec::as_slice);
        let beliefs = of(0).flat_map(|a| of(1).flat_map(move |b| of(2).map(move |c| [a, b, c])));
        // A refusal uses a segment up.
        for batch in beliefs.collect::<Vec<_>>().chunks(SEGMENTS - BULK_SEGMENTS) {
            let file = Segment::create_file().unwrap();
            let peers = || (0..3).map(Peer::new).collect();
            let pool = |rank| Pool::open(Shm::join(&file, rank, 3).unwrap().node(), peers()).0;
            let pools = [0, 1, 2].map(pool);
            for &lists in batch {
                let accepted = accepted(&pools, lists);
                for (rank, list) in lists.iter().enumerate() {
                    let is_distinct = (1..list.len()).all(|at| !list[..at].contains(&list[at]));
                    let is_shared = list.iter().all(|&member| lists[member] == *list);
                    assert!(accepted[rank] || !(is_distinct && is_shared), "{lists:?}");
                    let agrees = |&member: &usize| !accepted[member] || lists[member] == *list;
                    assert!(!accepted[rank] || is_distinct && list.iter().all(agrees), "{lists:?}");
                }
            }
        }
    }
}
