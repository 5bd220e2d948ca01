//! The windows that a rank's engine knows, and how a window's members agree on its end.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::op::{Opcode, RmaOp};
use crate::Error;
use crate::data::op::atomic::Kernels;
use crate::engine::{Channels, Frame, OpId, Operations, Transfers};
use crate::fabric::{ExposedRegion, Peer, RemoteKey, Target};
use crate::rma::control::{Control, Turn, Updater};
use crate::rma::holds::{Holds, Members};
use crate::rma::span::Span;

/// Keeps memory mapped.
pub(crate) type Keeper = Arc<dyn Any + Send + Sync>;

/// A part that is exposed for single copies or to the card, and what keeps it mapped until that has ended.
pub(crate) type Published = (ExposedRegion, Keeper);

/// What keeps a window's mapped parts alive, and knows where this rank's [`Control`] lies.
pub(crate) trait Backing: Any + Send + Sync {
    fn own_control(&self) -> &Control;
    fn own_updater(&self) -> Updater<'_>;
}

pub(super) struct CardAccess {
    pub(super) id: OpId,
    pub(super) rank: usize,
    pub(super) range: Range<usize>,
    pub(super) writes: bool,
    /// The program's buffer is free already.
    pub(super) is_copied: bool,
}

/// What an origin keeps of one window for its card.
#[derive(Default)]
pub(super) struct Card {
    /// By rank: the parts that this rank's card reaches.
    pub(super) targets: Box<[Option<Target>]>,
    /// Oldest first. Some may be done.
    pub(super) under_way: VecDeque<CardAccess>,
}

/// What a rank tells its engine of a new window.
pub(crate) struct Registration {
    pub(crate) members: Arc<Members>,
    pub(crate) rank: usize,
    /// The ranks that map this one's part, by local rank. It is among them.
    pub(crate) neighbors: Box<[u32]>,
    pub(crate) local_rank: usize,
    pub(crate) backing: Arc<dyn Backing>,
    pub(crate) kernels: Kernels,
    /// The program may hold references into its part, so RMA operations need a lock or an opening.
    pub(crate) is_guarded: bool,
    pub(crate) holds: Arc<Holds>,
    pub(crate) published: Vec<Published>,
    /// Other ranks' cards can write the part.
    pub(crate) is_on_card: bool,
}

impl Registration {
    /// Whether any member needs frames to reach another. All members agree on it.
    fn is_served(&self) -> bool {
        self.neighbors.len() < self.members.peers.len()
    }
}

pub(super) struct Exposure {
    pub(super) of: Registration,
    /// This rank's memory, by the offset that origins know it under.
    pieces: BTreeMap<usize, (Span, Keeper)>,
    /// How many epochs let origins in without a lock.
    openings: usize,
    /// By rank, made on first use.
    pub(super) links: HashMap<usize, Link>,
    pub(super) card: Card,
    /// Calls serve it, but it keeps no helper awake.
    is_dormant: bool,
    has_left: bool,
    children_left: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Signal {
    Posted,
    Completed,
}

/// What this rank knows of one other member.
#[derive(Default)]
pub(super) struct Link {
    /// It has been sent writes that no answer vouches for yet.
    pub(super) is_dirty: bool,
    pub(super) last_answered: Option<OpId>,
    /// Of its part, once this rank has looked for that among its exposed regions.
    pub(super) key: Option<Option<RemoteKey>>,
    /// The latest write that goes straight from the program's buffer.
    pub(super) last_long_write: Option<OpId>,
    /// The latest get that the target reads only as the answer goes out.
    pub(super) last_long_get: Option<OpId>,
    /// The first that no flush has reported.
    pub(super) refusal: Option<Box<Error>>,
    /// How many locks it holds on this rank's part, by `Exclusion`.
    pub(super) locks: [usize; 2],
    /// How many more it has sent than were consumed, by [`Signal`].
    pub(super) signals: [isize; 2],
}

/// Another rank's request for the lock on this rank's part.
pub(super) struct QueuedLock {
    pub(super) peer: Peer,
    pub(super) rma: RmaOp,
    pub(super) turn: Turn,
}

/// The engine's handler of active messages.
#[derive(Default)]
pub(super) struct Windows {
    pub(super) by_id: HashMap<u64, Exposure>,
    pub(super) queued_locks: Vec<QueuedLock>,
    /// What has arrived of a payload that is needed whole, by its sender.
    pub(super) partial_payloads: HashMap<Peer, Vec<u8>>,
}

impl Exposure {
    /// Whether `origin` may touch the part now.
    pub(super) fn admits(&self, origin: usize) -> bool {
        let holds_lock = || self.links.get(&origin).is_some_and(|link| link.locks != [0, 0]);
        !self.of.is_guarded || self.openings > 0 || holds_lock()
    }

    /// Lets origins in without a lock, or ends one such opening.
    pub(super) fn count_opening(&mut self, begins: bool) {
        self.openings = if begins { self.openings + 1 } else { self.openings - 1 };
    }

    /// Adds memory, unless it overlaps some that is there.
    pub(super) fn attach(&mut self, offset: usize, span: Span, keeper: &Keeper) -> bool {
        let Some(end) = offset.checked_add(span.bytes().max(1)) else { return false };
        let before = self.pieces.range(..end).next_back();
        let is_free = before.is_none_or(|(start, (last, _))| start + last.bytes().max(1) <= offset);
        if is_free {
            self.pieces.insert(offset, (span, keeper.clone()));
        }
        is_free
    }

    pub(super) fn detach(&mut self, offset: usize) -> Option<Keeper> {
        self.of.published.clear();
        self.pieces.remove(&offset).map(|(_, keeper)| keeper)
    }

    /// `bytes` from `offset`, if they lie in one piece. A C program's pieces need no keeper, and may be
    /// parts of one array, so for it they may also lie in several that touch.
    pub(super) fn find(&self, offset: usize, bytes: usize) -> Option<(Span, &Keeper)> {
        let (start, (span, keeper)) = self.pieces.range(..=offset).next_back()?;
        let mut span = *span;
        loop {
            if let Some(found) = span.cut(offset - start, bytes) {
                return Some((found, keeper));
            }
            let may_join = !self.of.is_guarded && span.bytes() > 0;
            let (next, _) = self.pieces.get(&(start + span.bytes())).filter(|_| may_join)?;
            span = span.joined(*next).filter(|_| next.bytes() > 0)?;
        }
    }

    pub(super) fn op_to(&self, rank: usize, opcode: Opcode) -> (Peer, RmaOp) {
        (self.of.members.peers[rank], RmaOp::bare(opcode, self.of.members.ids[rank], self.of.rank))
    }

    /// In a binomial tree under rank 0.
    fn children(&self) -> impl Iterator<Item = usize> + use<> {
        let (rank, size) = (self.of.rank, self.of.members.peers.len());
        let steps = (0..rank.trailing_zeros()).map(|bit| 1 << bit);
        steps.take_while(move |&step| step < size - rank).map(move |step| rank + step)
    }
}

/// The windows, beside the parts of the engine that they work on.
pub(super) struct Service<'a> {
    pub(super) windows: &'a mut Windows,
    pub(super) operations: &'a mut Operations,
    pub(super) channels: &'a mut Channels,
}

impl<'a> Service<'a> {
    pub(super) fn new(windows: &'a mut Windows, transfers: &'a mut Transfers) -> Self {
        Self { windows, operations: &mut transfers.operations, channels: &mut transfers.channels }
    }

    /// A window that the program still has.
    pub(super) fn window(&mut self, id: u64) -> &mut Exposure {
        self.windows.by_id.get_mut(&id).expect("a window stays until this rank has left it")
    }

    /// The window that `rma` names, if `peer` is the member that it claims to be.
    pub(super) fn window_of(&self, peer: Peer, rma: &RmaOp) -> Option<&Exposure> {
        let window = self.windows.by_id.get(&rma.window)?;
        (window.of.members.peers.get(rma.rank as usize) == Some(&peer)).then_some(window)
    }

    pub(super) fn link(&mut self, id: u64, rank: usize) -> &mut Link {
        self.window(id).links.entry(rank).or_default()
    }

    pub(super) fn queue_op(&mut self, (peer, rma): (Peer, RmaOp)) {
        self.channels.queue_control(peer, Frame::Active(rma.encode()));
    }

    /// Has the answers to gets that are still going out, to `origin` or to all, read the rest of their
    /// data now. It must come before their right to read the part ends.
    pub(super) fn copy_answers(&mut self, id: u64, origin: Option<Peer>) {
        if !self.channels.has_backlog() {
            return;
        }
        let answers = self.operations.unfinished().filter(|(_, op)| {
            op.reads_shared_memory()
                && op.origin().key.context.bits() == id
                && origin.is_none_or(|origin| op.peer() == Some(origin))
        });
        for answer in answers.map(|(answer, _)| answer).collect::<Vec<_>>() {
            self.operations.revoke(answer);
        }
    }

    /// # Panics
    /// If the rank has a window of that id, whose memory the program may be borrowing.
    pub(super) fn open(&mut self, of: Registration, part: Option<(Span, Keeper)>) {
        let id = of.members.ids[of.rank];
        assert!(!self.windows.by_id.contains_key(&id), "a rank gives each window a new id");
        let exposure = Exposure {
            of,
            pieces: part.map(|part| (0, part)).into_iter().collect(),
            openings: 0,
            links: HashMap::default(),
            card: Card::default(),
            is_dormant: true,
            has_left: false,
            children_left: 0,
        };
        self.windows.by_id.insert(id, exposure);
        self.set_dormant(id, false);
    }

    pub(super) fn set_dormant(&mut self, id: u64, is_dormant: bool) {
        let window = self.window(id);
        if std::mem::replace(&mut window.is_dormant, is_dormant) != is_dormant
            && window.of.is_served()
        {
            self.channels.count_service(!is_dormant);
        }
    }

    pub(super) fn leave(&mut self, id: u64) {
        let window = self.window(id);
        window.has_left = true;
        if window.of.is_served() {
            self.report_leaving(id);
        } else if window.of.holds.is_empty() {
            // Otherwise a guard was forgotten, and a report may have to say so.
            self.close(id);
        }
    }

    /// A child in the tree has left, with all below it.
    pub(super) fn hear_left(&mut self, id: u64) {
        self.window(id).children_left += 1;
        self.report_leaving(id);
    }

    /// All members are said to have left. Returns whether that can be.
    pub(super) fn hear_closed(&mut self, id: u64) -> bool {
        let has_left = self.window(id).has_left;
        if has_left {
            self.close_everywhere(id);
        }
        has_left
    }

    /// Passes the word up the tree, once this rank and all below it have left.
    fn report_leaving(&mut self, id: u64) {
        let window = self.window(id);
        if !window.has_left || window.children_left != window.children().count() {
            return;
        }
        match window.of.rank {
            0 => self.close_everywhere(id),
            rank => {
                let rma = window.op_to(rank & (rank - 1), Opcode::Left);
                self.queue_op(rma);
            }
        }
    }

    fn close_everywhere(&mut self, id: u64) {
        for child in self.window(id).children() {
            let rma = self.window(id).op_to(child, Opcode::Closed);
            self.queue_op(rma);
        }
        self.close(id);
    }

    pub(super) fn close(&mut self, id: u64) {
        self.set_dormant(id, true);
        let window = self.windows.by_id.remove(&id).expect("it was just found");
        self.windows.queued_locks.retain(|lock| lock.rma.window != id);
        self.operations.drop_later(Box::new(window));
    }
}
