//! How neighbors on one node come by their [`Slots`].
//!
//! The higher rank says where it awaits the file, the lower that it has sent it, and the higher that
//! it has mapped it. A pair that fails at any step, for want of descriptors or because its element
//! types differ, keeps to messages.
//!
//! Safety rests on none of these words: the file comes through the kernel, and each rank works out
//! for itself what it must be. A fabric that garbles them can only leave one end without a partner.

use bytemuck::Pod;
use rmpi_launch::profile::Passage;

use super::slots::Slots;
use crate::context::Context;
use crate::data::ElementType;
use crate::engine::{Key, Name, Need, Origin, Timed, name_call};
use crate::fabric::Peer;
use crate::p2p::Site;
use crate::sys::handover::{Address, Receiver};
use crate::{Comm, Element, Result};

/// A plan has a communicator to itself, and one message for each neighbor.
pub(super) const TAG: u32 = 0;
/// That of ghosts on their way back to their owner.
pub(super) const BACK_TAG: u32 = 2;
const SETUP_TAG: u32 = 1;
/// Longer edges gain nothing on a message, and the kernel would grant their memory without
/// having it.
const ROOM_BYTES_MAX: usize = 16 << 20;

/// The way to a neighbor on this node.
pub(super) struct Link {
    pub(super) slots: Slots,
    /// The neighbor's place on the node, by which it is woken.
    pub(super) local_rank: usize,
    rank: usize,
}

/// A neighbor that could have a link.
struct Candidate {
    /// Among the plan's neighbors.
    index: usize,
    rank: usize,
    local_rank: usize,
    room: usize,
    purpose: [u64; 4],
    is_lower: bool,
}

impl Candidate {
    fn of(
        context: &Context,
        index: usize,
        (rank, room): (usize, usize),
        element: ElementType,
    ) -> Option<Self> {
        let (job, peer) = (context.rank_state().job(), context.local().peers()[rank].index());
        let node = job.node_of_rank[job.rank];
        let is_near = job.node_of_rank.get(peer) == Some(&node) && peer != job.rank;
        let has_memory = context.rank_state().node().is_some();
        let [lower, higher] = [peer.min(job.rank), peer.max(job.rank)].map(|rank| rank as u64);
        (is_near && has_memory).then(|| Self {
            index,
            rank,
            local_rank: job.node_of_rank[..peer].iter().filter(|&&other| other == node).count(),
            room,
            purpose: [job.id, lower, higher, element.code().into()],
            is_lower: peer < job.rank,
        })
    }
}

/// Tells each candidate its word, and gives what each has told.
#[track_caller]
fn trade<W: Pod + Element>(
    comm: &Comm,
    candidates: &[Candidate],
    words: impl Iterator<Item = W>,
) -> Result<Vec<W>> {
    let (mut sends, mut heard) = (Vec::new(), vec![W::zeroed(); candidates.len()]);
    for (candidate, word) in candidates.iter().zip(words) {
        sends.push(comm.isend(candidate.rank, SETUP_TAG, vec![word])?);
    }
    for (candidate, word) in candidates.iter().zip(&mut heard) {
        comm.recv_into(candidate.rank, SETUP_TAG, std::slice::from_mut(word))?;
    }
    for send in sends {
        send.wait()?;
    }
    Ok(heard)
}

/// A link to each of `neighbors` that can have one. They come as a rank, and the longer of what the
/// two send each other, and they must call this too.
#[track_caller]
pub(super) fn connect(
    comm: &Comm,
    neighbors: &[(usize, usize)],
    element: ElementType,
) -> Result<Vec<Option<Link>>> {
    let candidate = |(index, &neighbor)| Candidate::of(&comm.context, index, neighbor, element);
    let candidates = Vec::from_iter(neighbors.iter().enumerate().filter_map(candidate));

    let open =
        |it: &Candidate| (it.is_lower && it.room <= ROOM_BYTES_MAX).then(Receiver::open)?.ok();
    let receivers = Vec::from_iter(candidates.iter().map(open));
    let address = |it: &Option<Receiver>| it.as_ref().map(Receiver::address).unwrap_or_default();
    let addresses = trade(comm, &candidates, receivers.iter().map(address))?;

    let offer = |(it, address): (&Candidate, Address)| {
        let is_awaited = !it.is_lower && address != Address::default() && it.room <= ROOM_BYTES_MAX;
        is_awaited.then(|| Slots::offer(it.room, &it.purpose, address))?.ok()
    };
    let mut ends = Vec::from_iter(candidates.iter().zip(addresses).map(offer));
    let has_end = |end: &Option<Slots>| u8::from(end.is_some());
    // After this, every file has been sent.
    trade(comm, &candidates, ends.iter().map(has_end))?;

    for ((it, end), receiver) in candidates.iter().zip(&mut ends).zip(receivers) {
        if let Some(receiver) = receiver {
            *end = Slots::accept(it.room, &it.purpose, receiver).ok();
        }
    }
    let partners = trade(comm, &candidates, ends.iter().map(has_end))?;

    let mut links = Vec::from_iter(neighbors.iter().map(|_| None));
    for ((it, end), partner) in candidates.iter().zip(ends).zip(partners) {
        let link = |slots| Link { slots, local_rank: it.local_rank, rank: it.rank };
        links[it.index] = end.filter(|_| partner != 0).map(link);
    }
    Ok(links)
}

/// To deadlock reports and profiles, an exchange looks like the messages that it stands for.
impl Link {
    fn peer(&self, context: &Context) -> Peer {
        context.local().peers()[self.rank]
    }

    /// What an exchange that started at `site` waits for.
    pub(super) fn need(&self, context: &Context, site: Site) -> Need {
        let key = Key { context: context.id(), source: self.rank as u32, tag: TAG };
        Need::Unposted(Origin { site, key }, Some(self.peer(context)))
    }

    fn passage(&self, context: &Context, receiver: usize, bytes: usize) -> Passage {
        let (peer, id) = (self.peer(context).index() as u32, context.local().ids()[receiver]);
        Passage { peer, context: id.bits(), tag: TAG, is_collective: false, bytes: bytes as u64 }
    }

    #[inline]
    pub(super) fn record_send<'c>(
        &self,
        context: &'c Context,
        site: Site,
        bytes: usize,
    ) -> Option<Timed<'c>> {
        let recorder = context.runtime().recorder()?;
        let passage = self.passage(context, self.rank, bytes);
        Some(recorder.begin_send(name_call("isend", Some(site)), "shm", passage))
    }

    #[inline]
    pub(super) fn record_arrival(&self, context: &Context, site: Site, bytes: usize) {
        if let Some(recorder) = context.runtime().recorder() {
            let name = Name { text: "match", ..name_call("", Some(site)) };
            recorder.matched(name, self.passage(context, context.rank(), bytes));
        }
    }
}
