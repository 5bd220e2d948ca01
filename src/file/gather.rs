//! Collective reads and writes of short runs, in two phases.
//!
//! Window `k` of the file belongs to writer `k` modulo their number. A *round* covers one window of
//! each writer. In it every rank tells each writer how much it has there, and sends where those runs
//! lie and their bytes; the writer then writes what has arrived, in as few pieces as the holes allow.
//! Reads go the other way. Rounds in which nobody has anything are skipped.
//!
//! Cost: an alltoall a round, and each byte travels once. A writer holds two windows' worth.

use std::io;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::damaged;
use super::disk::{Disk, packed};
use super::opened::Call;
use super::tiling::Access;
use super::window::{Comb, Window};
use crate::data::{Region, RegionMut};
use crate::p2p::round::Round;
use crate::{Result, collective};

/// A stripe of most parallel file systems. A longer window falls out of the cache.
const WINDOW_BYTES: u64 = 1 << 20;
/// Beyond one a node, more writers only contend for the file.
const WRITERS_WANTED: usize = 64;
const OFFSET_MAX: u64 = i64::MAX as u64;
/// A rank's next offset once it has none.
const DONE: u64 = u64::MAX;
/// Its next offset once its disk has failed. It is the least, and no round is followed by it.
const FAILED: u64 = 0;

/// What a rank tells another before a round.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Notice {
    /// The sender's first offset beyond this round.
    next: u64,
    /// Of the sender's runs in the receiver's window.
    hull: [u32; 2],
    bytes: u32,
    combs: u32,
}

impl Notice {
    /// Whether a sound rank could have sent it.
    fn is_valid(&self) -> bool {
        let [start, end] = self.hull;
        (self.next <= OFFSET_MAX || self.next == DONE)
            && u64::from(end) <= WINDOW_BYTES
            && end.checked_sub(start).is_some_and(|bytes| bytes >= self.bytes)
            && self.combs <= self.bytes
    }
}

/// This rank's runs in one window.
struct Share {
    writer: usize,
    /// Of the round's part of the access.
    part: Range<usize>,
    combs: Vec<Comb>,
}

/// One round, as this rank sees it.
struct Plan {
    /// Of the access.
    part: Range<usize>,
    shares: Vec<Share>,
    /// The ranks that have runs in this rank's window.
    clients: Vec<(usize, Notice)>,
    /// The file offset of the first of those runs.
    offset: u64,
}

pub(super) struct Gathering<'a> {
    call: Call<'a>,
    disk: &'a Disk,
    access: Option<&'a Access<'a>>,
    writers: Vec<usize>,
    /// The part of the file that the accesses cover, if they leave no hole.
    covered: Option<Range<u64>>,
    /// Where the next round begins.
    next: u64,
    /// How much of the access earlier rounds have covered.
    done: usize,
    window: Window,
    /// One client's runs, and their bytes.
    combs: Vec<Comb>,
    parcel: Vec<u8>,
    outcome: io::Result<()>,
}

impl<'a> Gathering<'a> {
    /// Has the ranks decide whether their accesses, which ascend, are worth gathering. A rank
    /// without one only serves the others.
    pub(super) fn propose(
        call: Call<'a>,
        disk: &'a Disk,
        access: Option<&'a Access<'a>>,
    ) -> Result<Option<Self>> {
        let mine = access.map_or([0; 3], |it| [it.hull.start, it.hull.end, it.bytes as u64]);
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
        let hull = all[0][0]..all.iter().map(|&[_, end, _]| end).fold(0, u64::max);
        let total = all.iter().map(|&[.., bytes]| bytes).fold(0, u64::saturating_add);
        let nodes = call.company.comm.context.nodes();
        let of_node =
            |node| nodes.members(node).iter().take(WRITERS_WANTED.div_ceil(nodes.count()));
        Ok(Some(Self {
            call,
            disk,
            access,
            writers: (0..nodes.count()).flat_map(of_node).map(|&rank| rank as usize).collect(),
            next: hull.start,
            covered: (total == hull.end - hull.start).then_some(hull),
            done: 0,
            window: Window::default(),
            combs: Vec::new(),
            parcel: Vec::new(),
            outcome: Ok(()),
        }))
    }

    /// `None` once all ranks are done, or one has failed.
    fn plan_round(&mut self) -> Result<Option<Plan>> {
        if self.next == DONE {
            return Ok(None);
        }
        let (comm, count) = (&self.call.company.comm, self.writers.len() as u64);
        let (mut notices, first) = (vec![Notice::zeroed(); comm.size()], self.next / WINDOW_BYTES);
        let (begun, mut shares, mut own_start) = (self.done, Vec::new(), 0);
        for index in first..first + count {
            let (writer, start) = (self.writers[(index % count) as usize], index * WINDOW_BYTES);
            if writer == comm.rank() {
                own_start = start;
            }
            let Some(access) = self.access else { continue };
            let part = self.done..access.bytes_before(start + WINDOW_BYTES);
            if part.is_empty() {
                continue;
            }
            let mut combs = Vec::new();
            access.for_each_run(part.clone(), |offset, bytes| {
                Comb::push(&mut combs, (offset - start) as u32, bytes as u32)
            });
            let hull = [access.locate(part.start), access.locate(part.end - 1) + 1];
            let (hull, bytes) = (hull.map(|at| (at - start) as u32), part.len() as u32);
            notices[writer] = Notice { next: 0, hull, bytes, combs: combs.len() as u32 };
            shares.push(Share { writer, part: part.start - begun..part.end - begun, combs });
            self.done = part.end;
        }
        let unfinished = self.access.filter(|access| self.done < access.bytes);
        let next = unfinished.map_or(DONE, |access| access.locate(self.done));
        let next = if self.outcome.is_ok() { next } else { FAILED };
        notices.iter_mut().for_each(|notice| notice.next = next);
        let own = notices[comm.rank()];
        self.call.step(async |round| {
            collective::alltoall(round, None, cast_slice_mut(&mut notices)).await
        })?;
        // With its own notice intact, no round skips any of this rank's runs.
        notices[comm.rank()] = own;
        if !notices.iter().all(Notice::is_valid) {
            return Err(damaged());
        }

        self.next = notices.iter().map(|notice| notice.next).fold(DONE, u64::min);
        if self.next == FAILED {
            return Ok(None);
        }
        let clients = Vec::from_iter((0..).zip(notices).filter(|(_, notice)| notice.bytes > 0));
        let start = clients.iter().map(|(_, notice)| notice.hull[0]).min().unwrap_or(0);
        let end = clients.iter().map(|(_, notice)| notice.hull[1]).max().unwrap_or(0);
        self.window.reset(start as usize..end as usize);
        let offset = own_start + u64::from(start);
        Ok(Some(Plan { part: begun..self.done, shares, clients, offset }))
    }

    /// Gives how this rank's disk fared.
    pub(super) fn write(mut self, from: &Region<'_>) -> Result<io::Result<()>> {
        let (call, mut copy) = (self.call, Vec::new());
        if let (Some(covered), 0) = (&self.covered, call.company.comm.rank()) {
            self.disk.expect(covered);
        }
        while let Some(plan) = self.plan_round()? {
            let mine = packed(from, plan.part.clone(), &mut copy);
            call.step(async |round| self.collect(round, &plan, mine).await)?;
            let Window { bytes, .. } = &self.window;
            self.outcome = self.disk.write_parts(plan.offset, bytes, self.window.filled_parts());
        }
        Ok(self.outcome)
    }

    async fn collect(&mut self, round: Round<'_>, plan: &Plan, mine: &[u8]) -> Result<()> {
        let mut sends = Vec::new();
        for Share { writer, part, combs } in &plan.shares {
            if *writer != round.rank() {
                sends.push(round.post_send(*writer, cast_slice(combs))?);
                sends.push(round.post_send(*writer, &mine[part.clone()])?);
            }
        }
        // In rank order, so that where ranks overlap the outcome does not depend on the writer.
        for &(client, notice) in &plan.clients {
            if client == round.rank() {
                let own = plan.shares.iter().find(|share| share.writer == client);
                let own = own.expect("it told itself of one");
                self.window.put(&own.combs, &mine[own.part.clone()]);
                continue;
            }
            self.receive_combs(round, client, notice).await?;
            round.recv(client, &mut self.parcel).await?;
            self.window.put(&self.combs, &self.parcel);
        }
        for send in sends {
            send.await?;
        }
        Ok(())
    }

    /// Also makes room for their bytes.
    async fn receive_combs(&mut self, round: Round<'_>, from: usize, notice: Notice) -> Result<()> {
        self.combs.resize(notice.combs as usize, Comb::zeroed());
        self.parcel.resize(notice.bytes as usize, 0);
        round.recv(from, cast_slice_mut(&mut self.combs)).await?;
        Comb::fit(&self.combs, notice.hull, notice.bytes).then_some(()).ok_or_else(damaged)
    }

    /// Gives how this rank's disk fared.
    pub(super) fn read(mut self, into: &mut RegionMut<'_>) -> Result<io::Result<()>> {
        let (call, mut copy) = (self.call, Vec::new());
        while let Some(plan) = self.plan_round()? {
            self.outcome = self.disk.read_exact(plan.offset, &mut self.window.bytes);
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
        for Share { writer, part, combs } in &plan.shares {
            let room = mine.split_off_mut(..part.len()).expect("the shares add up to the part");
            if *writer == round.rank() {
                self.window.take(combs, room);
            } else {
                steps.push(round.post_send(*writer, cast_slice(combs))?);
                // The writer's own combs come on the first lane.
                steps.push(round.lane(1).post_recv(*writer, room)?);
            }
        }
        for &(client, notice) in plan.clients.iter().filter(|(client, _)| *client != round.rank()) {
            self.receive_combs(round, client, notice).await?;
            self.window.take(&self.combs, &mut self.parcel);
            round.lane(1).send(client, &self.parcel).await?;
        }
        for step in steps {
            step.await?;
        }
        Ok(())
    }
}
