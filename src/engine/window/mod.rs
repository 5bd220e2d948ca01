//! Windows, as far as the engine carries them: accesses to parts that this rank has not mapped, and
//! the service of its own part to ranks that have not mapped that.
//!
//! An *origin* sends *orders* to a *target*. Each peer's frames stay in order and are carried out
//! as they arrive, so one answer vouches for all that went before it.

mod control;
mod holds;
mod order;
mod origin;
mod place;
mod span;
mod synchronise;
mod target;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

pub use self::control::Exclusion;
pub(crate) use self::control::{Control, Turn};
pub(crate) use self::holds::{HeldLock, Holds};
pub(super) use self::order::Order;
use self::order::Verb;
pub use self::origin::Until;
pub(crate) use self::origin::{Access, Address};
pub(crate) use self::place::Place;
pub(crate) use self::span::{Span, gather, scatter};
use self::synchronise::QueuedLock;
pub use self::synchronise::Thoroughness;
pub(crate) use self::synchronise::{Signal, Targets};
pub(super) use self::target::Arrival;
use self::target::is_lent_answer;
use super::Engine;
use super::frame::Frame;
use super::operation::OpId;
use super::protocol::{Chore, Protocol};
use crate::Error;
use crate::data::op::atomic::Kernels;
use crate::fabric::Peer;

/// Keeps memory mapped.
pub(crate) type Keeper = Arc<dyn Any + Send + Sync>;

/// What keeps a window's mapped parts alive, and knows where this rank's [`Control`] lies.
pub(crate) trait Backing: Any + Send + Sync {
    fn own_control(&self) -> &Control;
}

/// A window's members, by rank.
pub(crate) struct Roll {
    pub(crate) peers: Arc<[Peer]>,
    /// Each one's own id for the window.
    pub(crate) ids: Box<[u64]>,
}

/// What a rank tells its engine of a new window.
pub(crate) struct Registration {
    pub(crate) roll: Arc<Roll>,
    pub(crate) rank: usize,
    /// The ranks that map this one's part, by seat. It is among them.
    pub(crate) neighbors: Box<[u32]>,
    pub(crate) seat: usize,
    pub(crate) backing: Arc<dyn Backing>,
    pub(crate) kernels: Kernels,
    /// The program may hold references into its part, so orders need a lock or an opening.
    pub(crate) is_guarded: bool,
    pub(crate) holds: Arc<Holds>,
}

impl Registration {
    /// Whether any member needs frames to reach another. All members agree on it.
    fn is_served(&self) -> bool {
        self.neighbors.len() < self.roll.peers.len()
    }
}

struct Exposure {
    of: Registration,
    /// This rank's memory, by the offset that origins know it under.
    pieces: BTreeMap<usize, (Span, Keeper)>,
    /// How many epochs let origins in without a lock.
    openings: usize,
    /// By rank, made on first use.
    links: HashMap<usize, Link>,
    /// Calls serve it, but it keeps no helper awake.
    is_dormant: bool,
    has_left: bool,
    children_left: usize,
}

/// How this rank stands with one other member.
#[derive(Default)]
struct Link {
    /// It has been sent writes that no answer vouches for yet.
    is_dirty: bool,
    last_answered: Option<OpId>,
    /// The latest put that goes straight from the program's buffer.
    last_long_put: Option<OpId>,
    /// The latest get that the target reads only as the answer goes out.
    last_long_get: Option<OpId>,
    /// The first that no flush has reported.
    refusal: Option<Box<Error>>,
    /// How many locks it holds on this rank's part, by [`Exclusion`].
    locks: [usize; 2],
    /// How many more it has sent than were consumed, by [`Signal`].
    signals: [isize; 2],
}

#[derive(Default)]
pub(super) struct Windows {
    by_id: HashMap<u64, Exposure>,
    queued_locks: Vec<QueuedLock>,
}

impl Exposure {
    fn needs_helper(&self) -> bool {
        self.of.is_served() && !self.is_dormant
    }

    /// `bytes` from `offset`, if they lie in one piece. A C program's pieces need no keeper, and may be
    /// parts of one array, so for it they may also lie in several that touch.
    fn find(&self, offset: usize, bytes: usize) -> Option<(Span, &Keeper)> {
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

    fn order_to(&self, rank: usize, verb: Verb) -> (Peer, Order) {
        (self.of.roll.peers[rank], Order::bare(verb, self.of.roll.ids[rank], self.of.rank))
    }

    /// In a binomial tree under rank 0.
    fn children(&self) -> impl Iterator<Item = usize> + use<> {
        let (rank, size) = (self.of.rank, self.of.roll.peers.len());
        let steps = (0..rank.trailing_zeros()).map(|bit| 1 << bit);
        steps.take_while(move |&step| step < size - rank).map(move |step| rank + step)
    }
}

impl Protocol {
    /// A window that the program still has.
    fn window(&mut self, id: u64) -> &mut Exposure {
        self.windows.by_id.get_mut(&id).expect("a window stays until this rank has left it")
    }

    fn link(&mut self, id: u64, rank: usize) -> &mut Link {
        self.window(id).links.entry(rank).or_default()
    }

    fn queue_order(&mut self, (peer, order): (Peer, Order)) {
        self.queue_control(peer, Frame::Window(order));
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
                let order = window.order_to(rank & (rank - 1), Verb::Left);
                self.queue_order(order);
            }
        }
    }

    fn close_everywhere(&mut self, id: u64) {
        for child in self.window(id).children() {
            let order = self.window(id).order_to(child, Verb::Closed);
            self.queue_order(order);
        }
        self.close_window(id);
    }

    fn close_window(&mut self, id: u64) {
        let window = self.windows.by_id.remove(&id).expect("a window is closed once");
        self.served_windows -= usize::from(window.needs_helper());
        self.windows.queued_locks.retain(|lock| lock.window != id);
        self.chores.push(Chore::Drop(Box::new(window)));
    }
}

impl Engine {
    /// Says that the program has brought no fabric of its own.
    pub(crate) fn trust_fabrics(&mut self) {
        self.protocol.trusts_fabrics = true;
    }

    /// Whether ranks share cores.
    pub(crate) fn is_crowded(&self) -> bool {
        self.attendance.pacing.is_crowded()
    }

    /// Serves `part` from now on. No member may use the window before all have done this.
    pub(crate) fn open_window(&mut self, of: Registration, part: Option<(Span, Keeper)>) {
        let id = of.roll.ids[of.rank];
        self.protocol.served_windows += usize::from(of.is_served());
        let exposure = Exposure {
            of,
            pieces: part.map(|part| (0, part)).into_iter().collect(),
            openings: 0,
            links: HashMap::default(),
            is_dormant: false,
            has_left: false,
            children_left: 0,
        };
        self.protocol.windows.by_id.insert(id, exposure);
    }

    pub(crate) fn set_window_dormant(&mut self, id: u64, is_dormant: bool) {
        let window = self.protocol.window(id);
        let before = usize::from(window.needs_helper());
        window.is_dormant = is_dormant;
        let after = usize::from(window.needs_helper());
        self.protocol.served_windows = self.protocol.served_windows + after - before;
    }

    /// For a window that no member will use again.
    pub(crate) fn close_window(&mut self, id: u64) {
        self.protocol.close_window(id);
    }

    /// This rank is done with the window. Its part is served until all are.
    pub(crate) fn leave_window(&mut self, id: u64) {
        let window = self.protocol.window(id);
        window.has_left = true;
        if window.of.is_served() {
            self.protocol.report_leaving(id);
        } else if window.of.holds.is_empty() {
            // Otherwise a guard was forgotten, and a report may have to say so.
            self.protocol.close_window(id);
        }
    }

    /// Lets origins in without a lock, or ends one such opening.
    pub(crate) fn set_window_open(&mut self, id: u64, is_open: bool) {
        let openings = &mut self.protocol.window(id).openings;
        *openings = if is_open { *openings + 1 } else { *openings - 1 };
        if !is_open && !self.protocol.backlogged.is_empty() {
            // Answers that are still going out may outlast the right to read the part.
            let unfinished = self.protocol.operations.iter_unfinished();
            let lent = unfinished
                .filter(|(_, op)| op.origin.key.context.bits() == id && is_lent_answer(op));
            for answer in lent.map(|(answer, _)| answer).collect::<Vec<_>>() {
                self.protocol.revoke(answer);
            }
        }
    }

    /// Adds memory to a dynamic window, unless it overlaps some that is there.
    pub(crate) fn attach(&mut self, id: u64, offset: usize, span: Span, keeper: &Keeper) -> bool {
        let pieces = &mut self.protocol.window(id).pieces;
        let Some(end) = offset.checked_add(span.bytes().max(1)) else { return false };
        let before = pieces.range(..end).next_back();
        let is_free = before.is_none_or(|(start, (last, _))| start + last.bytes().max(1) <= offset);
        if is_free {
            pieces.insert(offset, (span, keeper.clone()));
        }
        is_free
    }

    /// Answers on their way out may still share what this returns.
    pub(crate) fn detach(&mut self, id: u64, offset: usize) -> Option<Keeper> {
        self.protocol.window(id).pieces.remove(&offset).map(|(_, keeper)| keeper)
    }

    /// This rank's own attached memory, which stays while the engine is locked.
    pub(crate) fn attached(&self, id: u64, offset: usize, bytes: usize) -> Option<Span> {
        Some(self.protocol.windows.by_id.get(&id)?.find(offset, bytes)?.0)
    }

    /// The locks that this rank holds.
    pub(super) fn held_locks(&self) -> Vec<HeldLock> {
        let windows = self.protocol.windows.by_id.values();
        let mut held: Vec<_> =
            windows.flat_map(|window| window.of.holds.list(&window.of.roll)).collect();
        held.sort_by_key(|lock| (lock.roll.ids[0], lock.target));
        held
    }
}
