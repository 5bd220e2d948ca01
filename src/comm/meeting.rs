//! How two groups that may know nothing of each other make an intercommunicator.
//!
//! Only their leaders can talk. In each of three *turns*, every rank gives an entry, the leaders
//! swap their groups' entries, and all ranks get both sides':
//!
//! 1. their jobs, and whether they must be reachable from other hosts;
//! 2. their ids for the new communicator, and, if there are several jobs, their addresses;
//! 3. that they have added the others as peers, so that nobody dials a rank that does not expect it.
//!
//! A rank that fails says so in the next turn, and all ranks of both sides return its error.

use crate::context::{Address, Members, pack, unpack};
use crate::p2p::round::{Kind, Signature};
use crate::{Comm, Error, Intercomm, Result, collective};

/// One entry from each rank of a group.
type Entries = Vec<Vec<u8>>;

const FINE: u8 = 0;
const FAILED: u8 = 1;

/// Apart from the messages of a `create_group` that has the same tag.
const LEADERS_LANE: u8 = 1;

impl Comm {
    /// Joins this communicator's ranks with those of another, which make the same call:
    /// `MPI_Intercomm_create`. [`Intercomm`] has an example.
    ///
    /// Each side has a `leader`. The two reach each other through `bridge`, in which the other side's
    /// is `remote_leader`, and they give the same `tag`. Only the leaders use these three arguments.
    #[track_caller]
    pub fn intercomm(
        &self,
        leader: usize,
        bridge: &Comm,
        remote_leader: usize,
        tag: u32,
    ) -> Result<Intercomm> {
        let swap = |ours: &[u8]| {
            if self
                .context
                .local()
                .position(bridge.context.addressed().get(remote_leader)?.0)
                .is_some()
            {
                return Err(Error::Argument(format!(
                    "the remote leader, rank {remote_leader}, is in the local group"
                )));
            }
            collective::blocking(
                &bridge.context.aside(tag),
                Signature::plain(Kind::Intercomm),
                async |round| {
                    let round = round.remote().lane(LEADERS_LANE);
                    let send = round.post_send(remote_leader, ours)?;
                    let theirs = round.recv_vec(remote_leader).await?;
                    send.await.map(|()| theirs)
                },
            )
        };
        Meeting::new(self, leader, swap)?.hold(false)
    }
}

pub(crate) struct Meeting<'c, S> {
    comm: &'c Comm,
    leader: usize,
    swap: S,
}

impl<'c, S: FnMut(&[u8]) -> Result<Vec<u8>>> Meeting<'c, S> {
    /// Only the leader calls `swap`, which gives its bytes to the other leader for that one's.
    #[track_caller]
    pub(crate) fn new(comm: &'c Comm, leader: usize, swap: S) -> Result<Self> {
        comm.require_intra("making an intercommunicator")?;
        comm.context.local().get(leader)?;
        Ok(Self { comm, leader, swap })
    }

    /// `across_hosts` says that this rank knows the other side to be on another host, or that it
    /// may be.
    #[track_caller]
    pub(crate) fn hold(mut self, across_hosts: bool) -> Result<Intercomm> {
        let (comm, rank_state) = (self.comm, self.comm.context.rank_state());
        let job = rank_state.job().id.to_le_bytes();
        let across_hosts = across_hosts || rank_state.foreign_network().is_across_hosts();
        let needs = self.turn(Ok([&[u8::from(across_hosts)], &job[..]].concat()))?.concat();
        let across_hosts = needs.iter().any(|need| need.first() == Some(&1));
        let is_one_job = needs.iter().all(|need| need.ends_with(&job));

        let id = rank_state.fresh_context_id();
        let address =
            rank_state.foreign_network().address(id, (!is_one_job).then_some(across_hosts));
        let [ours, theirs] = self.turn(address.map(|address| address.encode()))?;

        let context = decode(&ours).and_then(|ours| {
            let theirs = decode(&theirs)?;
            let (peers, _foreign_peers) = rank_state.foreign_network().admit(&theirs)?;
            let remote = foldhash::HashSet::from_iter(peers.iter().copied());
            if comm.context.local().peers().iter().any(|peer| remote.contains(peer)) {
                return Err(Error::Argument(
                    "the two groups of an intercommunicator share a member".into(),
                ));
            }
            let ids = |addresses: &[Address]| {
                addresses.iter().map(|address| address.context_id).collect()
            };
            if ours.len() != comm.size() {
                return Err(garbled());
            }
            let local = Members::new(comm.context.local().peers().clone(), ids(&ours));
            comm.context.gathered(id, local, Some(Members::new(peers, ids(&theirs))))
        });
        self.turn(context.as_ref().map(|_| Vec::new()).map_err(Error::clone))?;
        Ok(Intercomm(Comm::new(context?)))
    }

    /// Returns this side's entries, and the other's.
    #[track_caller]
    fn turn(&mut self, entry: Result<Vec<u8>>) -> Result<[Entries; 2]> {
        let gathered = self.comm.gatherv(self.leader, &encode_outcome(&entry))?;
        let swapped = gathered.map(|entries| {
            let ours = pack(entries.iter());
            Ok(pack([&ours[..], &(self.swap)(&ours)?]))
        });
        let mut both = swapped.as_ref().map(encode_outcome).unwrap_or_default();
        self.comm.broadcast_vec(self.leader, &mut both)?;
        swapped.transpose()?;
        entry?;
        let side = |bytes| -> Result<Entries> {
            let entries =
                unpack(bytes).filter(|entries| !entries.is_empty()).ok_or_else(garbled)?;
            entries.into_iter().map(|entry| Ok(decode_outcome(entry)?.to_vec())).collect()
        };
        match unpack(decode_outcome(&both)?).as_deref() {
            Some(&[ours, theirs]) => Ok([side(ours)?, side(theirs)?]),
            _ => Err(garbled()),
        }
    }
}

fn decode(entries: &Entries) -> Result<Vec<Address>> {
    entries.iter().map(|entry| Address::decode(entry).ok_or_else(garbled)).collect()
}

fn encode_outcome(outcome: &Result<Vec<u8>>) -> Vec<u8> {
    match outcome {
        Ok(bytes) => [&[FINE], &bytes[..]].concat(),
        Err(error) => [&[FAILED], error.to_string().as_bytes()].concat(),
    }
}

fn decode_outcome(bytes: &[u8]) -> Result<&[u8]> {
    match bytes.split_first() {
        Some((&FINE, rest)) => Ok(rest),
        Some((&FAILED, text)) => Err(Error::Connect(String::from_utf8_lossy(text).into())),
        _ => Err(garbled()),
    }
}

fn garbled() -> Error {
    Error::Connect(
        "cannot understand the other side: build both programs with the same rmpi".into(),
    )
}
