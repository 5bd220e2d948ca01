//! Making a window: its members exchange cards, each node's first rank makes the memory and hands
//! it round, and all agree that it worked.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use super::handover::{Invitation, Mailbox};
use super::mapping::{Mapping, controls_end, create_file};
use super::raw::{Member, RawWindow};
use crate::context::{Context, Members};
use crate::data::ElementType;
use crate::data::op::atomic::Kernels;
use crate::engine::window::{Holds, Keeper, Registration, Roll, Span};
use crate::p2p::round::{Kind, Signature};
use crate::sys::cpu::PAGE_BYTES;
use crate::{Comm, Error, Result, collective};

/// Short parts share a page, but no pair of cache lines.
const SHORT_PART_ALIGNMENT: usize = 128;

/// Where a rank's part comes from.
#[derive(Clone, Copy)]
pub(crate) enum Storage {
    /// New memory of that many bytes.
    Allocated(usize),
    /// The same, which every member must be able to map.
    Shared(usize),
    /// The program's, which it keeps until the window is closed.
    Program(Span),
    Dynamic,
}

/// One rank's wishes for a window.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) storage: Storage,
    /// The bytes that a displacement counts in.
    pub(crate) unit: usize,
    /// Of a new part: a power of two, or 1 to have it follow the one before with no gap.
    pub(crate) alignment: usize,
    /// Set if the program may hold references into its part. All members then count in it.
    pub(crate) element: Option<ElementType>,
    pub(crate) kernels: Kernels,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    id: u64,
    bytes: usize,
    unit: usize,
    alignment: usize,
    /// The code of its [`ElementType`].
    element: u64,
    /// An index into [`FLAVORS`].
    flavor: usize,
    /// Zero unless the rank needs a file.
    invitation: Invitation,
}

const FLAVORS: [&str; 4] =
    ["a window", "a shared window", "a window of its own memory", "a dynamic window"];

impl Storage {
    fn flavor_and_bytes(self) -> (usize, usize) {
        match self {
            Self::Allocated(bytes) => (0, bytes),
            Self::Shared(bytes) => (1, bytes),
            Self::Program(span) => (2, span.bytes()),
            Self::Dynamic => (3, 0),
        }
    }
}

/// Each rank's `own`.
#[track_caller]
fn exchange<T: Pod>(context: &Context, own: T) -> Result<Vec<T>> {
    let mut all = vec![own; context.size()];
    collective::blocking(context, Signature::plain(Kind::Window), async |round| {
        collective::allgather(round, None, cast_slice_mut(&mut all)).await
    })?;
    Ok(all)
}

/// Fails on every rank if `outcome` has on any.
#[track_caller]
fn agree<T>(context: &Context, outcome: io::Result<T>) -> Result<T> {
    use rustix::io::Errno;
    let errno = |cause: &io::Error| match cause.kind() {
        io::ErrorKind::OutOfMemory => Errno::NOMEM,
        _ => Errno::from_io_error(cause).unwrap_or(Errno::PROTO),
    };
    let codes = exchange(context, outcome.as_ref().err().map_or(0, |e| errno(e).raw_os_error()))?;
    let Some((rank, &code)) = codes.iter().enumerate().find(|&(_, &code)| code != 0) else {
        return Ok(outcome?);
    };
    let cause = io::Error::from_raw_os_error(code);
    let advice = match Errno::from_io_error(&cause) {
        Some(Errno::MFILE) => "; raise the limit with `ulimit -n`",
        Some(Errno::NOMEM) => "; ask for less, or raise the limit (ulimit -v, or the job's)",
        Some(Errno::FBIG) => "; raise the limit with `ulimit -f`",
        _ => "",
    };
    Err(Error::other(format!("rank {rank} cannot get the memory of a window: {cause}{advice}")))
}

fn check_cards(cards: &[Card], rank: usize, is_guarded: bool) -> Result<()> {
    let own = cards[rank];
    let element = |card: Card| ElementType::from_code(card.element as u32);
    let is_alike = |card: Card| card.unit == own.unit && element(card).agrees_with(element(own));
    let differs = |&card: &Card| card.flavor != own.flavor || (is_guarded && !is_alike(card));
    let Some(other) = cards.iter().position(differs) else { return Ok(()) };
    let describe = |card: Card| {
        let flavor = FLAVORS.get(card.flavor).unwrap_or(&FLAVORS[0]);
        format!("making {flavor} of {}, with units of {} bytes", element(card), card.unit)
    };
    Err(Error::Collective { rank, ours: describe(own), other, theirs: describe(cards[other]) })
}

/// Where in the mapping each of the `neighbors`' parts starts, and where the last ends.
fn lay_out(cards: &[Card], neighbors: &[u32]) -> Option<(Vec<usize>, usize)> {
    let parts = || neighbors.iter().map(|&rank| cards[rank as usize]);
    let is_contiguous = parts().any(|card| card.alignment == 1);
    let mut end = controls_end(neighbors.len());
    let place = |card: Card| {
        let alignment = match card.bytes.max(card.alignment) {
            _ if is_contiguous => 1,
            ..PAGE_BYTES => card.alignment.max(SHORT_PART_ALIGNMENT),
            _ => PAGE_BYTES,
        };
        let start = end.checked_next_multiple_of(alignment)?;
        end = start.checked_add(card.bytes).filter(|&end| end <= isize::MAX as usize / 2)?;
        Some(start)
    };
    let starts = parts().map(place).collect::<Option<_>>()?;
    Some((starts, end))
}

impl RawWindow {
    /// A collective call.
    #[track_caller]
    pub(crate) fn new(comm: &Comm, plan: Plan) -> Result<Self> {
        Self::keeping(comm, plan, None)
    }

    /// The same, where `keeper` owns the program's memory.
    #[track_caller]
    pub(super) fn keeping(comm: &Comm, plan: Plan, keeper: Option<Keeper>) -> Result<Self> {
        comm.require_intra("a window")?;
        let (parent, rank) = (&*comm.context, comm.rank());
        let nodes = parent.nodes();
        let neighbors: Box<[u32]> = match plan.storage {
            Storage::Shared(_) if nodes.count() > 1 => {
                return Err(Error::Argument(format!(
                    "a shared window needs its ranks on one node, but these are on {}: use split_type",
                    nodes.count()
                )));
            }
            Storage::Shared(_) => nodes.members(0).into(),
            Storage::Allocated(_) if parent.rank_state().node().is_some() => {
                nodes.members(nodes.my_node()).into()
            }
            _ => [rank as u32].into(),
        };
        let seat = neighbors.binary_search(&(rank as u32)).expect("a rank is on its own node");

        let mailbox = (seat > 0).then(Mailbox::open).transpose();
        let invitation = mailbox.iter().flatten().map(|mailbox| mailbox.invitation).next();
        let (flavor, bytes) = plan.storage.flavor_and_bytes();
        let (id, Plan { unit, alignment, .. }) =
            (parent.rank_state().fresh_context_id().bits(), plan);
        let invitation = invitation.unwrap_or_default();
        let element = plan.element.unwrap_or(ElementType::BYTES).code().into();
        let cards =
            exchange(parent, Card { id, bytes, unit, alignment, element, flavor, invitation })?;
        check_cards(&cards, rank, plan.element.is_some())?;

        let is_allocated = matches!(plan.storage, Storage::Allocated(_) | Storage::Shared(_));
        let layout = if is_allocated {
            lay_out(&cards, &neighbors)
        } else {
            Some((vec![0], controls_end(1)))
        };
        let mut digest = DefaultHasher::new();
        layout.hash(&mut digest);
        let mut prepared = mailbox.and_then(|mailbox| {
            let (starts, end) = layout.ok_or(io::ErrorKind::OutOfMemory)?;
            let file = (seat == 0 && neighbors.len() > 1).then(|| create_file(end)).transpose()?;
            for (file, &other) in file.iter().cycle().zip(&neighbors[1..]) {
                let invitation = cards[other as usize].invitation;
                // A rank that could not invite reports that itself.
                if invitation != Invitation::default() {
                    invitation.send(file.as_fd(), digest.finish())?;
                }
            }
            Ok((mailbox, file, starts, end))
        });
        if cards.iter().any(|card| card.invitation != Invitation::default()) {
            prepared = Ok(agree(parent, prepared)?);
        }

        let window = prepared.and_then(|(mailbox, file, starts, end)| {
            let file =
                mailbox.map(|mailbox| mailbox.collect(digest.finish())).transpose()?.or(file);
            let (file, seats) = (file.as_ref().map(AsFd::as_fd), (seat, neighbors.len()));
            let mapping = Mapping::new(file, end, seats, parent.foreign_peers().clone())?;
            Ok(Self::open(parent, (plan, keeper), &cards, (neighbors, seat), (mapping, &starts)))
        });
        let mut window = agree(parent, window)?;
        *window.is_in_use.get_mut() = true;
        Ok(window)
    }

    /// Has the engine serve it.
    fn open(
        parent: &Context,
        (plan, keeper): (Plan, Option<Keeper>),
        cards: &[Card],
        (neighbors, seat): (Box<[u32]>, usize),
        (mapping, starts): (Mapping, &[usize]),
    ) -> Self {
        let far = |card: &Card| Member {
            span: Span::EMPTY,
            seat: None,
            bytes: card.bytes,
            unit: card.unit,
        };
        let mut members: Box<[Member]> = cards.iter().map(far).collect();
        for (seat, (&rank, &start)) in neighbors.iter().zip(starts).enumerate() {
            let member = &mut members[rank as usize];
            member.seat = Some(seat);
            member.span = match plan.storage {
                Storage::Allocated(_) | Storage::Shared(_) => mapping.part(start, member.bytes),
                Storage::Program(span) => span,
                Storage::Dynamic => Span::EMPTY,
            };
        }

        let (rank, peers) = (parent.rank(), parent.local().peers().clone());
        let ids: Box<[u64]> = cards.iter().map(|card| card.id).collect();
        let roll = Arc::new(Roll { peers: peers.clone(), ids: ids.clone() });
        let group = Members::new(peers, bytemuck::cast_slice_box(ids));
        let context = Context::new(parent.rank_state(), rank, group, None).with_noun("window");
        let (mapping, holds) = (Arc::new(mapping), Arc::new(Holds::new(cards.len())));
        let is_served = neighbors.len() < cards.len();
        let is_dynamic = matches!(plan.storage, Storage::Dynamic);
        let registration = Registration {
            roll,
            rank,
            neighbors,
            seat,
            backing: mapping.clone(),
            kernels: plan.kernels,
            is_guarded: plan.element.is_some(),
            holds: holds.clone(),
        };
        let mut engine = parent.runtime().enter();
        let keeper = keeper.unwrap_or_else(|| mapping.clone());
        engine.open_window(registration, (!is_dynamic).then_some((members[rank].span, keeper)));
        let is_crowded = engine.is_crowded();
        drop(engine);
        Self {
            comm: Comm::new(context),
            members,
            mapping,
            holds,
            is_served,
            is_dynamic,
            is_guarded: plan.element.is_some(),
            must_pause: is_served || is_crowded,
            is_in_use: false.into(),
        }
    }
}
