//! Two-phase I/O: collective reads and writes of short runs.
//!
//! Stripe `k` of the file belongs to aggregator `k` modulo their number. A *round* covers one
//! stripe of each aggregator. In it every rank tells each aggregator how much it has there, and
//! sends where those runs lie and their bytes; the aggregator then writes what has arrived, in as
//! few pieces as the holes allow. Reads go the other way. Rounds in which nobody has anything are
//! skipped.
//!
//! Cost: an alltoall a round, and each byte travels once. An aggregator holds two stripes' worth.

use std::io;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::damaged;
use super::disk::{Disk, packed};
use super::group::Call;
use super::stripe::{StridedRuns, Stripe};
use super::view::Access;
use crate::data::{Region, RegionMut};
use crate::p2p::round::Round;
use crate::{Result, collective};

/// The stripe size of most parallel file systems. A longer one falls out of the cache.
const STRIPE_BYTES: u64 = 1 << 20;
/// Beyond one a node, more aggregators only contend for the file.
const AGGREGATORS_WANTED: usize = 64;
const OFFSET_MAX: u64 = i64::MAX as u64;
/// A rank's next offset once it has none.
const DONE: u64 = u64::MAX;
/// Its next offset once its disk has failed. It wins as the minimum, and is never a true next offset.
const FAILED: u64 = 0;

/// What a rank tells another before a round.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RoundHeader {
    /// The sender's first offset beyond this round.
    next: u64,
    /// Of the sender's runs in the receiver's stripe.
    bounds: [u32; 2],
    bytes: u32,
    run_list: u32,
}

impl RoundHeader {
    /// Whether a sound rank could have sent it.
    fn is_valid(&self) -> bool {
        let [start, end] = self.bounds;
        (self.next <= OFFSET_MAX || self.next == DONE)
            && u64::from(end) <= STRIPE_BYTES
            && end.checked_sub(start).is_some_and(|bytes| bytes >= self.bytes)
            && self.run_list <= self.bytes
    }
}

/// This rank's runs in one stripe.
struct Share {
    aggregator: usize,
    /// Of the round's part of the access.
    part: Range<usize>,
    run_list: Vec<StridedRuns>,
}

/// One round, as this rank sees it.
struct Plan {
    /// Of the access.
    part: Range<usize>,
    shares: Vec<Share>,
    /// The ranks that have runs in this rank's stripe.
    clients: Vec<(usize, RoundHeader)>,
    /// The file offset of the first of those runs.
    offset: u64,
}

pub(super) struct TwoPhase<'a> {
    call: Call<'a>,
    disk: &'a Disk,
    access: Option<&'a Access<'a>>,
    aggregators: Vec<usize>,
    /// The part of the file that the accesses cover, if they leave no hole.
    covered: Option<Range<u64>>,
    /// Where the next round begins.
    next: u64,
    /// How much of the access earlier rounds have covered.
    done: usize,
    stripe: Stripe,
    /// One client's runs, and their bytes.
    run_list: Vec<StridedRuns>,
    payload: Vec<u8>,
    outcome: io::Result<()>,
}

impl<'a> TwoPhase<'a> {
    /// Has the ranks decide whether their accesses, which ascend, gain by two phases. A rank
    /// without one only serves the others.
    pub(super) fn propose(
        call: Call<'a>,
        disk: &'a Disk,
        access: Option<&'a Access<'a>>,
    ) -> Result<Option<Self>> {
        let mine = access.map_or([0; 3], |it| [it.bounds.start, it.bounds.end, it.bytes as u64]);
        let mut all = call.allgather(mine)?;
        all.retain(|&[_, _, bytes]| bytes > 0);
        if !all.iter().all(|&[start, end, _]| start < end && end <= OFFSET_MAX) {
            return Err(damaged());
        }
        all.sort_unstable();
        // Runs can join only where one rank's reach another's.
        if all.is_sorted_by(|[_, end, _], [start, ..]| end < start) {
            return Ok(None);
        }
        let bounds = all[0][0]..all.iter().map(|&[_, end, _]| end).fold(0, u64::max);
        let total = all.iter().map(|&[.., bytes]| bytes).fold(0, u64::saturating_add);
        let nodes = call.group.comm.context.nodes();
        let of_node =
            |node| nodes.members(node).iter().take(AGGREGATORS_WANTED.div_ceil(nodes.count()));
        Ok(Some(Self {
            call,
            disk,
            access,
            aggregators: (0..nodes.count()).flat_map(of_node).map(|&rank| rank as usize).collect(),
            next: bounds.start,
            covered: (total == bounds.end - bounds.start).then_some(bounds),
            done: 0,
            stripe: Stripe::default(),
            run_list: Vec::new(),
            payload: Vec::new(),
            outcome: Ok(()),
        }))
    }

    /// `None` once all ranks are done, or one has failed.
    fn plan_round(&mut self) -> Result<Option<Plan>> {
        if self.next == DONE {
            return Ok(None);
        }
        let (comm, count) = (&self.call.group.comm, self.aggregators.len() as u64);
        let (mut headers, first) =
            (vec![RoundHeader::zeroed(); comm.size()], self.next / STRIPE_BYTES);
        let (begun, mut shares, mut own_start) = (self.done, Vec::new(), 0);
        for index in first..first + count {
            let (aggregator, start) =
                (self.aggregators[(index % count) as usize], index * STRIPE_BYTES);
            if aggregator == comm.rank() {
                own_start = start;
            }
            let Some(access) = self.access else { continue };
            let part = self.done..access.bytes_before(start + STRIPE_BYTES);
            if part.is_empty() {
                continue;
            }
            let mut run_list = Vec::new();
            access.for_each_run(part.clone(), |offset, bytes| {
                StridedRuns::push(&mut run_list, (offset - start) as u32, bytes as u32)
            });
            let bounds = [access.locate(part.start), access.locate(part.end - 1) + 1];
            let (bounds, bytes) = (bounds.map(|at| (at - start) as u32), part.len() as u32);
            headers[aggregator] =
                RoundHeader { next: 0, bounds, bytes, run_list: run_list.len() as u32 };
            shares.push(Share { aggregator, part: part.start - begun..part.end - begun, run_list });
            self.done = part.end;
        }
        let unfinished = self.access.filter(|access| self.done < access.bytes);
        let next = unfinished.map_or(DONE, |access| access.locate(self.done));
        let next = if self.outcome.is_ok() { next } else { FAILED };
        headers.iter_mut().for_each(|header| header.next = next);
        let own = headers[comm.rank()];
        self.call.step(async |round| {
            collective::alltoall(round, None, cast_slice_mut(&mut headers)).await
        })?;
        // With its own header intact, no round skips any of this rank's runs.
        headers[comm.rank()] = own;
        if !headers.iter().all(RoundHeader::is_valid) {
            return Err(damaged());
        }

        self.next = headers.iter().map(|header| header.next).fold(DONE, u64::min);
        if self.next == FAILED {
            return Ok(None);
        }
        let clients = Vec::from_iter((0..).zip(headers).filter(|(_, header)| header.bytes > 0));
        let start = clients.iter().map(|(_, header)| header.bounds[0]).min().unwrap_or(0);
        let end = clients.iter().map(|(_, header)| header.bounds[1]).max().unwrap_or(0);
        self.stripe.reset(start as usize..end as usize);
        let offset = own_start + u64::from(start);
        Ok(Some(Plan { part: begun..self.done, shares, clients, offset }))
    }

    /// The inner result is that of this rank's disk.
    pub(super) fn write(mut self, from: &Region<'_>) -> Result<io::Result<()>> {
        let (call, mut copy) = (self.call, Vec::new());
        if let (Some(covered), 0) = (&self.covered, call.group.comm.rank()) {
            self.disk.reserve(covered);
        }
        while let Some(plan) = self.plan_round()? {
            let mine = packed(from, plan.part.clone(), &mut copy);
            call.step(async |round| self.collect(round, &plan, mine).await)?;
            let Stripe { bytes, .. } = &self.stripe;
            self.outcome = self.disk.write_parts(plan.offset, bytes, self.stripe.filled_parts());
        }
        Ok(self.outcome)
    }

    async fn collect(&mut self, round: Round<'_>, plan: &Plan, mine: &[u8]) -> Result<()> {
        let mut sends = Vec::new();
        for Share { aggregator, part, run_list } in &plan.shares {
            if *aggregator != round.rank() {
                sends.push(round.post_send(*aggregator, cast_slice(run_list))?);
                sends.push(round.post_send(*aggregator, &mine[part.clone()])?);
            }
        }
        // In rank order, so that where ranks overlap the outcome does not depend on the aggregator.
        for &(client, header) in &plan.clients {
            if client == round.rank() {
                let own = plan.shares.iter().find(|share| share.aggregator == client);
                let own = own.expect("its own header announces one");
                self.stripe.put(&own.run_list, &mine[own.part.clone()]);
                continue;
            }
            self.receive_runs(round, client, header).await?;
            round.recv(client, &mut self.payload).await?;
            self.stripe.put(&self.run_list, &self.payload);
        }
        for send in sends {
            send.await?;
        }
        Ok(())
    }

    /// Also makes room for their bytes.
    async fn receive_runs(
        &mut self,
        round: Round<'_>,
        from: usize,
        header: RoundHeader,
    ) -> Result<()> {
        self.run_list.resize(header.run_list as usize, StridedRuns::zeroed());
        self.payload.resize(header.bytes as usize, 0);
        round.recv(from, cast_slice_mut(&mut self.run_list)).await?;
        StridedRuns::fit(&self.run_list, header.bounds, header.bytes)
            .then_some(())
            .ok_or_else(damaged)
    }

    /// The inner result is that of this rank's disk.
    pub(super) fn read(mut self, into: &mut RegionMut<'_>) -> Result<io::Result<()>> {
        let (call, mut copy) = (self.call, Vec::new());
        while let Some(plan) = self.plan_round()? {
            self.outcome = self.disk.read_exact(plan.offset, &mut self.stripe.bytes);
            if let Some(mine) = into.slice_mut(plan.part.clone()) {
                call.step(async |round| self.hand_out(round, &plan, mine).await)?;
                continue;
            }
            copy.resize(plan.part.len(), 0);
            call.step(async |round| self.hand_out(round, &plan, &mut copy).await)?;
            into.unpack(plan.part.start, &copy);
        }
        Ok(self.outcome)
    }

    async fn hand_out(&mut self, round: Round<'_>, plan: &Plan, mut mine: &mut [u8]) -> Result<()> {
        let mut steps = Vec::new();
        for Share { aggregator, part, run_list } in &plan.shares {
            let room = mine.split_off_mut(..part.len()).expect("the shares add up to the part");
            if *aggregator == round.rank() {
                self.stripe.take(run_list, room);
            } else {
                steps.push(round.post_send(*aggregator, cast_slice(run_list))?);
                // The aggregator's own run list comes on the first lane.
                steps.push(round.lane(1).post_recv(*aggregator, room)?);
            }
        }
        for &(client, header) in plan.clients.iter().filter(|(client, _)| *client != round.rank()) {
            self.receive_runs(round, client, header).await?;
            self.stripe.take(&self.run_list, &mut self.payload);
            round.lane(1).send(client, &self.payload).await?;
        }
        for step in steps {
            step.await?;
        }
        Ok(())
    }
}
