//! Collectives that move data.

use rmpi::Root;
use rmpi::abi_support::{self, Collective, CollectiveKind as Which, List, Memory, Side};

use crate::object::datatype::too_large;
use crate::prelude::*;

/// A buffer for each rank or neighbor.
pub(super) type Blocks = List<Memory>;

/// The count and the displacement of each block, in elements.
pub(super) trait Places: ExactSizeIterator<Item = (Count, i64)> + Clone {}

impl<T: ExactSizeIterator<Item = (Count, i64)> + Clone> Places for T {}

/// A communicator, as a collective call sees it.
#[derive(Clone, Copy)]
pub(super) struct Party {
    pub comm: &'static Object<Communicator>,
    pub rank: usize,
    /// How many ranks data comes from or goes to: in an intercommunicator, the other group's.
    pub peers: usize,
    pub is_inter: bool,
}

/// What a rank does in a call that has a root.
pub(super) struct Part {
    pub root: Root,
    pub is_root: bool,
    /// It gives a block to the root, or gets one.
    pub has_own: bool,
}

impl Party {
    #[inline(always)]
    pub(super) fn of(comm: Comm) -> Result<Self> {
        let comm = comm.get()?;
        let core = comm.core()?;
        let (peers, is_inter) = (comm.endpoint()?.peers(), abi_support::is_inter(core));
        Ok(Self { comm, rank: core.rank(), peers, is_inter })
    }

    #[inline(always)]
    pub(super) fn part(self, root: i32) -> Result<Part> {
        match (usize::try_from(root), root) {
            (Ok(rank), _) if rank < self.peers => Ok(Part {
                root: Root::Remote(rank),
                is_root: !self.is_inter && rank == self.rank,
                has_own: true,
            }),
            (_, ROOT) if self.is_inter => {
                Ok(Part { root: Root::This, is_root: true, has_own: false })
            }
            (_, PROC_NULL) if self.is_inter => {
                Ok(Part { root: Root::Local, is_root: false, has_own: false })
            }
            _ => fail!(ERR_ROOT, "root {root} is out of range: there are {} ranks", self.peers),
        }
    }

    /// This rank's own buffer, or `None` for `MPI_IN_PLACE` where that is allowed.
    #[inline(always)]
    pub(super) fn own(
        self,
        buffer: Buffer,
        count: Count,
        datatype: Datatype,
    ) -> Result<Option<Memory>> {
        if buffer.is_in_place() && !self.is_inter {
            Ok(None)
        } else {
            buffer.memory(count, datatype).map(Some)
        }
    }

    /// The same in a call that has a root, where only the root may say `MPI_IN_PLACE`.
    #[inline(always)]
    pub(super) fn own_in(
        self,
        part: &Part,
        buffer: Buffer,
        count: Count,
        datatype: Datatype,
    ) -> Result<Option<Memory>> {
        match (part.has_own, part.is_root) {
            (false, _) => Ok(Some(Memory::EMPTY)),
            (true, true) => self.own(buffer, count, datatype),
            (true, false) => buffer.memory(count, datatype).map(Some),
        }
    }

    /// `count` elements for each peer.
    #[inline(always)]
    fn whole(self, buffer: Buffer, count: Count, datatype: Datatype) -> Result<Memory> {
        buffer.memory(count.saturating_mul(self.peers as i64), datatype)
    }

    /// What this rank sends itself, if that is less than it expects. The standard forbids that, but
    /// other MPIs let it pass. Any other difference is an error.
    #[inline(always)]
    fn short_own(self, sent: Option<usize>, expected: Option<usize>) -> Result<Option<usize>> {
        match sent.zip(expected).filter(|_| !self.is_inter) {
            Some((sent, expected)) if sent == expected => Ok(None),
            Some((sent, expected)) if sent < expected && !self.comm.core.is_checked() => {
                Ok(Some(sent))
            }
            Some((sent, expected)) => Err(own_differs(sent, expected)),
            None => Ok(None),
        }
    }

    /// The side that sends `own` to a place of `expected` bytes, among others'.
    #[inline(always)]
    fn gathered(self, own: Option<Memory>, expected: Option<usize>) -> Result<Side> {
        let short = self.short_own(own.as_ref().map(Memory::bytes), expected)?;
        Ok(match (own, short) {
            (Some(own), Some(_)) => Side::Padded(own),
            (own, _) => own.into(),
        })
    }

    /// The side that receives `sent` bytes from this rank, in `own`.
    #[inline(always)]
    fn scattered(self, own: Option<Memory>, sent: Option<usize>) -> Result<Side> {
        Ok(match self.short_own(sent, own.as_ref().map(Memory::bytes))? {
            Some(sent) => Side::Cropped(own.into_iter().collect(), sent),
            None => own.into(),
        })
    }

    /// The side that receives `count` elements from each peer, where each sends only `bytes`.
    #[cold]
    fn cropped(
        self,
        bytes: usize,
        buffer: Buffer,
        count: Count,
        datatype: Datatype,
    ) -> Result<Side> {
        Ok(Side::Cropped(blocks_at(even_places(self.peers, count), buffer, datatype)?, bytes))
    }

    /// A gather or a scatter, with a block for each rank if this is the root.
    fn rooted(
        self,
        part: Part,
        which: Which,
        own: Option<Memory>,
        blocks: impl FnOnce() -> Result<Side>,
    ) -> Result<Plan> {
        let blocks = if part.is_root { blocks()? } else { Side::Blocks(Blocks::default()) };
        let place = blocks.block_bytes(self.rank);
        let call = match which {
            Which::ScattervInto => Collective::new(which, blocks, self.scattered(own, place)?),
            _ => Collective::new(which, self.gathered(own, place)?, blocks),
        };
        Ok(Plan::new(self.comm, call.rooted(part.root)))
    }

    /// The root's buffer in a call whose blocks have one length, and that length.
    #[inline(always)]
    fn whole_at_root(
        self,
        part: &Part,
        buffer: Buffer,
        count: Count,
        datatype: Datatype,
    ) -> Result<(Side, Option<usize>)> {
        if !part.is_root {
            return Ok((Side::Whole(Memory::EMPTY), None));
        }
        let all = self.whole(buffer, count, datatype)?;
        let block_bytes = all.bytes() / self.peers;
        Ok((Side::Whole(all), Some(block_bytes)))
    }
}

#[cold]
fn own_differs(sent: usize, expected: usize) -> Error {
    error!(
        ERR_TRUNCATE,
        "this rank's send and receive arguments differ: {sent} and {expected} bytes"
    )
}

/// The counts and displacements of blocks of `count` elements, one after the other.
pub(super) fn even_places(blocks: usize, count: Count) -> impl Places {
    (0..blocks).map(move |block| (count, count.saturating_mul(block as i64)))
}

pub(super) fn uneven_places(blocks: usize, counts: Counts, displs: Displs) -> Result<impl Places> {
    Ok(counts.iter(blocks)?.zip(displs.iter(blocks)?))
}

fn even_blocks(blocks: usize, buffer: Buffer, count: Count, datatype: Datatype) -> Result<Side> {
    side_at(even_places(blocks, count), buffer, datatype)
}

#[inline(always)]
fn uneven_blocks(
    blocks: usize,
    buffer: Buffer,
    counts: Counts,
    displs: Displs,
    datatype: Datatype,
) -> Result<Side> {
    side_at(uneven_places(blocks, counts, displs)?, buffer, datatype)
}

/// Blocks that each begin where the one before ends are one buffer, as most programs' are.
#[inline(always)]
fn side_at(places: impl Places, buffer: Buffer, datatype: Datatype) -> Result<Side> {
    let apart = || blocks_at(places.clone(), buffer, datatype).map(Side::Blocks);
    let element = datatype.get()?;
    let (mut first, mut total, mut starts) = (0, 0_i64, List::with_capacity(places.len() + 1));
    starts.push(0);
    for (count, displacement) in places.clone() {
        first = if total == 0 { displacement } else { first };
        let follows = count == 0 || count > 0 && first.checked_add(total) == Some(displacement);
        let Some(sum) = total.checked_add(count).filter(|_| follows) else { return apart() };
        total = sum;
        // `memory_at` refuses a total whose bytes overflow.
        starts.push(total.wrapping_mul(element.map.bytes) as usize);
    }
    let offset = first.checked_mul(element.map.extent()).ok_or_else(too_large)?;
    Ok(Side::Cut(buffer.memory_at(offset, total, element)?, starts))
}

pub(super) fn blocks_at(places: impl Places, buffer: Buffer, datatype: Datatype) -> Result<Blocks> {
    let mut blocks = Blocks::with_capacity(places.len());
    for (count, displacement) in places {
        let datatype = datatype.get()?;
        let offset = displacement.checked_mul(datatype.map.extent()).ok_or_else(too_large)?;
        blocks.push(buffer.memory_at(offset, count, datatype)?);
    }
    Ok(blocks)
}

/// Blocks with a datatype each, at displacements in bytes.
pub(super) fn typed_blocks(
    blocks: usize,
    buffer: Buffer,
    counts: Counts,
    offsets: Displs,
    datatypes: Array<Datatype>,
) -> Result<Blocks> {
    let places = counts.iter(blocks)?.zip(offsets.iter(blocks)?);
    let block = |((count, offset), datatype): ((Count, Aint), &Datatype)| match count {
        0 => Ok(Memory::EMPTY),
        _ => buffer.memory_at(offset, count, datatype.get()?),
    };
    places.zip(datatypes.slice(blocks)?).map(block).collect()
}

pub fn barrier(comm: Comm) -> Result<Plan> {
    Ok(Plan::new(comm.get()?, Collective::new(Which::Barrier, Side::InPlace, Side::InPlace)))
}

pub fn bcast(
    buffer: Buffer,
    count: Count,
    datatype: Datatype,
    root: i32,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let root = party.part(root)?.root;
    let memory =
        if root == Root::Local { Memory::EMPTY } else { buffer.memory(count, datatype)? };
    let call = Collective::new(Which::Broadcast, Side::InPlace, Side::Whole(memory));
    Ok(Plan::new(party.comm, call.rooted(root)))
}

pub fn gather(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    root: i32,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let part = party.part(root)?;
    let own = party.own_in(&part, sendbuf, sendcount, sendtype)?;
    if party.is_inter {
        return party.rooted(part, Which::GathervInto, own, || {
            even_blocks(party.peers, recvbuf, recvcount, recvtype)
        });
    }
    let (mut all, place) = party.whole_at_root(&part, recvbuf, recvcount, recvtype)?;
    if let Some(bytes) = party.short_own(own.as_ref().map(Memory::bytes), place)? {
        all = party.cropped(bytes, recvbuf, recvcount, recvtype)?;
    }
    Ok(Plan::new(party.comm, Collective::new(Which::Gather, own.into(), all).rooted(part.root)))
}

pub fn gatherv(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcounts: Counts,
    displs: Displs,
    recvtype: Datatype,
    root: i32,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let part = party.part(root)?;
    let own = party.own_in(&part, sendbuf, sendcount, sendtype)?;
    party.rooted(part, Which::GathervInto, own, || {
        uneven_blocks(party.peers, recvbuf, recvcounts, displs, recvtype)
    })
}

pub fn scatter(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    root: i32,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let part = party.part(root)?;
    let own = party.own_in(&part, recvbuf, recvcount, recvtype)?;
    if party.is_inter {
        return party.rooted(part, Which::ScattervInto, own, || {
            even_blocks(party.peers, sendbuf, sendcount, sendtype)
        });
    }
    let (all, sent) = party.whole_at_root(&part, sendbuf, sendcount, sendtype)?;
    let call = Collective::new(Which::ScatterInto, all, party.scattered(own, sent)?);
    Ok(Plan::new(party.comm, call.rooted(part.root)))
}

pub fn scatterv(
    sendbuf: SendBuffer,
    sendcounts: Counts,
    displs: Displs,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    root: i32,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let part = party.part(root)?;
    let own = party.own_in(&part, recvbuf, recvcount, recvtype)?;
    party.rooted(part, Which::ScattervInto, own, || {
        uneven_blocks(party.peers, sendbuf, sendcounts, displs, sendtype)
    })
}

pub fn allgather(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let own = party.own(sendbuf, sendcount, sendtype)?;
    if party.is_inter {
        let blocks = even_blocks(party.peers, recvbuf, recvcount, recvtype)?;
        return Ok(Plan::new(
            party.comm,
            Collective::new(Which::AllgathervInto, own.into(), blocks),
        ));
    }
    let all = party.whole(recvbuf, recvcount, recvtype)?;
    let own = party.gathered(own, Some(all.bytes() / party.peers))?;
    Ok(Plan::new(party.comm, Collective::new(Which::Allgather, own, Side::Whole(all))))
}

pub fn allgatherv(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcounts: Counts,
    displs: Displs,
    recvtype: Datatype,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let own = party.own(sendbuf, sendcount, sendtype)?;
    let blocks = uneven_blocks(party.peers, recvbuf, recvcounts, displs, recvtype)?;
    let own = party.gathered(own, blocks.block_bytes(party.rank))?;
    Ok(Plan::new(party.comm, Collective::new(Which::AllgathervInto, own, blocks)))
}

pub fn alltoall(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    if party.is_inter {
        let received = even_blocks(party.peers, recvbuf, recvcount, recvtype)?;
        return exchange(
            party,
            sendbuf,
            || even_blocks(party.peers, sendbuf, sendcount, sendtype),
            received,
        );
    }
    let sent = party.own(sendbuf, sendcount.saturating_mul(party.peers as i64), sendtype)?;
    let received = party.whole(recvbuf, recvcount, recvtype)?;
    let received =
        match party.short_own(sent.as_ref().map(Memory::bytes), Some(received.bytes()))? {
            Some(bytes) => party.cropped(bytes / party.peers, recvbuf, recvcount, recvtype)?,
            None => Side::Whole(received),
        };
    Ok(Plan::new(party.comm, Collective::new(Which::Alltoall, sent.into(), received)))
}

#[inline(always)]
fn exchange(
    party: Party,
    sendbuf: SendBuffer,
    sent: impl FnOnce() -> Result<Side>,
    received: Side,
) -> Result<Plan> {
    let sent = if party.is_inter || !sendbuf.is_in_place() { sent()? } else { Side::InPlace };
    let expected = received.block_bytes(party.rank);
    if let Some((sent, expected)) =
        party.short_own(sent.block_bytes(party.rank), expected)?.zip(expected)
    {
        return Err(own_differs(sent, expected));
    }
    Ok(Plan::new(party.comm, Collective::new(Which::AlltoallvInto, sent, received)))
}

pub fn alltoallv(
    sendbuf: SendBuffer,
    sendcounts: Counts,
    sdispls: Displs,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcounts: Counts,
    rdispls: Displs,
    recvtype: Datatype,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let received = uneven_blocks(party.peers, recvbuf, recvcounts, rdispls, recvtype)?;
    exchange(
        party,
        sendbuf,
        || uneven_blocks(party.peers, sendbuf, sendcounts, sdispls, sendtype),
        received,
    )
}

pub fn alltoallw(
    sendbuf: SendBuffer,
    sendcounts: Counts,
    sdispls: Displs,
    sendtypes: Array<Datatype>,
    recvbuf: Buffer,
    recvcounts: Counts,
    rdispls: Displs,
    recvtypes: Array<Datatype>,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let received = typed_blocks(party.peers, recvbuf, recvcounts, rdispls, recvtypes)?;
    exchange(
        party,
        sendbuf,
        || typed_blocks(party.peers, sendbuf, sendcounts, sdispls, sendtypes).map(Side::Blocks),
        Side::Blocks(received),
    )
}
