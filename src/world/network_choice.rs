//! Whether a job's ranks meet over ofi: because it was asked for, or because they agree that they can.
//!
//! Each rank's record has its *bid*: an address, why it has none, or nothing if its host has no card.
//! If all have addresses, each greets two peers, and a second exchange tells everybody how that went.
//! So a rank without a card needs no other's record to know the outcome.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use rmpi_launch::rank::{Job, silence_timeout};
use tokio::runtime::Handle;

use super::addresses::{Bid, Record, leaders};
use crate::fabric::Peer;
use crate::fabric::ofi::{Member, Ofi, Wish, host_has_card};
use crate::{Error, Result};

/// A job whose cards do not reach each other starts this much later.
const GREETING_PATIENCE: Duration = Duration::from_secs(10);
/// Keeps a reason well within what a launcher exchanges.
const REASON_BYTES_MAX: usize = 1 << 10;
/// Any other vote is a complaint.
const CONSENT: &str = "yes";

/// Publishes a value, and gives every rank's.
pub(super) type Exchange<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<Vec<u8>>>;

/// A rank's endpoint, or why it has none, while the job may still fall back on tcp.
pub(super) struct Candidate(std::result::Result<Ofi, String>);

fn shortened(mut reason: String) -> String {
    reason.truncate(reason.floor_char_boundary(REASON_BYTES_MAX));
    reason
}

fn try_open(job: &Job, helper: &Handle) -> std::result::Result<Ofi, String> {
    let addresses = match job.network.loopback_only {
        true => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        false => job.network.addresses().map_err(|cause| cause.to_string())?,
    };
    let wish = Wish { needs_hardware: !job.fabrics.has_ofi(), addresses, turn: job.rank };
    let timeout = silence_timeout().map_err(|cause| cause.to_string())?;
    Ofi::open(
        &Member {
            rank: job.rank,
            size: job.size,
            secret: job.secret,
            timeout,
            survives: job.survives,
        },
        &wish,
        helper,
    )
}

/// For a job that has asked for ofi.
pub(super) fn open(job: &Job, helper: &Handle) -> Result<Ofi> {
    try_open(job, helper).map_err(|cause| {
        let (host, fabrics) = (&job.processor_name, job.fabrics.with_tcp());
        Error::Start(format!("no ofi on {host}: {cause}. Or run with --fabrics {fabrics}"))
    })
}

impl Candidate {
    /// For a job that has left the choice to its ranks. `None` if this rank knows that it is tcp.
    pub(super) fn open(job: &Job, helper: &Handle) -> Option<Self> {
        let is_wanted = job.fabrics.has_ofi() || (!job.network.loopback_only && host_has_card());
        let explain = |cause| shortened(format!("on {}, {cause}", job.processor_name));
        is_wanted.then(|| Self(try_open(job, helper).map_err(explain)))
    }

    pub(super) fn bid(&self) -> Bid {
        self.0
            .as_ref()
            .map_or_else(|why| Bid::Refusal(why.clone()), |it| Bid::Address(it.address()))
    }

    /// Gives the endpoint if all ranks will use theirs. If not, one of them says why. `peers` are the
    /// ranks that need a network, ascending.
    pub(super) fn agree(
        self,
        job: &Job,
        peers: &[Peer],
        records: &[Record<'_>],
        exchange: Exchange<'_>,
    ) -> Result<Option<Ofi>> {
        let leaders = leaders(job);
        let name = |rank: usize| {
            let host = records[leaders[job.node_of_rank[rank] as usize]].host;
            format!("rank {rank} ({})", String::from_utf8_lossy(host))
        };
        let refusal = records.iter().enumerate().find_map(|(rank, record)| match &record.bid {
            Bid::Address(_) => None,
            Bid::Refusal(why) => Some(why.clone()),
            Bid::None => Some(format!("{} has no card", name(rank))),
        });
        let why = match (refusal, self.0) {
            (Some(why), _) | (None, Err(why)) => why,
            (None, Ok(ofi)) => {
                let complaint = reach(&ofi, job, peers, records, &name).err();
                let complaint = complaint.map(|it| format!("{} {it}", name(job.rank)));
                let complaint = complaint.map_or(CONSENT.into(), shortened);
                let complaints = ofi.answering(|| exchange(complaint.as_bytes()));
                match complaints.map_err(Error::other)??.iter().find(|&it| it != CONSENT.as_bytes())
                {
                    Some(complaint) => String::from_utf8_lossy(complaint).into_owned(),
                    None => return Ok(Some(ofi)),
                }
            }
        };
        if records.iter().position(|record| record.bid != Bid::None) == Some(job.rank) {
            eprintln!("rmpi: using tcp in place of RDMA: {why}");
        }
        Ok(None)
    }
}

/// Greets the next peer, and one halfway round the job. All pairs would take a connection each.
fn reach(
    ofi: &Ofi,
    job: &Job,
    peers: &[Peer],
    records: &[Record<'_>],
    name: &dyn Fn(usize) -> String,
) -> std::result::Result<(), String> {
    for &peer in peers {
        ofi.introduce(peer, records[peer.index()].bid.address())
            .map_err(|cause| format!("cannot use another's address: {cause}"))?;
    }
    let next = peers.partition_point(|peer| peer.index() < job.rank);
    let greeted = [next, next + peers.len() / 2].map(|at| peers[at % peers.len()]);
    let patience = silence_timeout().map_or(GREETING_PATIENCE, |it| it.min(GREETING_PATIENCE));
    ofi.greet(&greeted, patience).map_err(|(peer, cause)| {
        format!("does not reach {} by {}: {cause}", name(peer.index()), ofi.place())
    })
}
