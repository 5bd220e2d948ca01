//! Making a window: its members describe their parts, each node's first rank makes the memory and
//! hands it round, and all agree that it worked.
//!
//! A faulty fabric may tell each rank something else, and forge the agreement. So safety rests on
//! nothing that it carries:
//! - A rank knows its own part, id and local rank, and ignores what comes back about them.
//! - A node's file comes through the kernel, with a digest of the layout that it was made for. A
//!   rank maps it only if that is the layout which it has worked out itself.
//! - What it knows of other nodes' parts only addresses RMA operations, which their targets check.
//!   A job that has a card has no fabric of the program's, and trusts its own ranks' offers.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::card_offer::CardOffer;
use super::holds::{Holds, Members};
use super::layout::{Flavor, Layout, PartInfo, check_alike};
use super::memory::{Exposed, Mapping, create_file};
use super::raw::{Member, RawWindow};
use super::remote::{Registration, WindowEngine};
use super::span::Span;
use crate::context::Context;
use crate::data::ElementType;
use crate::data::op::atomic::Kernels;
use crate::p2p::round::{Kind, Signature};
use crate::sys::errno;
use crate::sys::handover::Receiver;
use crate::{Comm, Error, Result, collective};

/// Where a rank's part comes from.
pub(super) enum Storage {
    /// New memory of that many bytes.
    Allocated(usize),
    /// The same, which every member must be able to map.
    Shared(usize),
    /// The same, for a [`Counter`](super::Counter).
    Counter(usize),
    Program(Exposed),
    Dynamic,
}

impl Storage {
    pub(super) fn flavor_and_bytes(&self) -> (Flavor, usize) {
        match *self {
            Self::Allocated(bytes) => (Flavor::Allocated, bytes),
            Self::Shared(bytes) => (Flavor::Shared, bytes),
            Self::Counter(bytes) => (Flavor::Counter, bytes),
            Self::Program(ref exposed) => (Flavor::Program, exposed.span.bytes()),
            Self::Dynamic => (Flavor::Dynamic, 0),
        }
    }

    fn is_allocated(&self) -> bool {
        !matches!(self, Self::Program(_) | Self::Dynamic)
    }
}

/// One rank's arguments for a window.
pub(super) struct Plan {
    pub(super) storage: Storage,
    /// The bytes that a displacement counts in.
    pub(super) unit: usize,
    /// Of a new part: a power of two, or 1 to have it follow the one before with no gap.
    pub(super) alignment: usize,
    /// Set if the program may hold references into its part. All members then count in it.
    pub(super) element: Option<ElementType>,
    pub(super) kernels: Kernels,
}

/// Each rank's `own`. This rank's is what it gave, whatever came back.
#[track_caller]
fn allgather<T: Pod>(context: &Context, own: T) -> Result<Vec<T>> {
    let mut all = vec![own; context.size()];
    allgather_bytes(context, cast_slice_mut(&mut all))?;
    all[context.rank()] = own;
    Ok(all)
}

#[track_caller]
fn allgather_bytes(context: &Context, all: &mut [u8]) -> Result<()> {
    collective::blocking(context, Signature::plain(Kind::Window), async |round| {
        collective::allgather(round, None, all).await
    })
}

/// How a step went on one rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Outcome {
    /// Zero for success.
    errno: i32,
    /// Of what it knows of all the parts.
    checksum: u32,
    card: CardOffer,
}

/// Fails on every rank if `cause` is set on any, or if they do not all have the same `checksum`. Gives
/// each rank's `card`.
#[track_caller]
fn agree(
    context: &Context,
    cause: Option<&io::Error>,
    checksum: u32,
    card: CardOffer,
) -> Result<Vec<CardOffer>> {
    let errno = cause.map_or(0, |cause| match cause.kind() {
        io::ErrorKind::OutOfMemory => errno::OUT_OF_MEMORY,
        _ => cause.raw_os_error().unwrap_or(errno::PROTOCOL),
    });
    let outcomes = allgather(context, Outcome { errno, checksum, card })?;
    if outcomes.iter().any(|outcome| outcome.checksum != checksum) {
        return Err(Error::other("the list of a new window's parts arrived damaged"));
    }
    let Some(rank) = outcomes.iter().position(|outcome| outcome.errno != 0) else {
        return Ok(outcomes.iter().map(|outcome| outcome.card).collect());
    };
    let cause = io::Error::from_raw_os_error(outcomes[rank].errno);
    let advice = match errno::ulimit_option(&cause) {
        Some("-v") => "; ask for less, or raise the limit (ulimit -v, or the job's)".into(),
        Some(option @ ("-n" | "-f")) => format!("; raise the limit with `ulimit {option}`"),
        _ => String::new(),
    };
    Err(Error::other(format!("rank {rank} cannot get the memory of a window: {cause}{advice}")))
}

/// The ranks that will map each other's parts. This one is among them.
fn neighbors_for(parent: &Context, storage: &Storage) -> Result<Box<[u32]>> {
    let nodes = parent.nodes();
    match storage {
        Storage::Shared(_) if nodes.count() > 1 => Err(Error::Argument(format!(
            "a shared window needs its ranks on one node, but these are on {}: use split_type",
            nodes.count()
        ))),
        Storage::Shared(_) => Ok(nodes.members(0).into()),
        _ if storage.is_allocated() && parent.rank_state().node().is_some() => {
            Ok(nodes.members(nodes.my_node()).into())
        }
        _ => Ok([parent.rank() as u32].into()),
    }
}

/// A window in the making, once its members have described their parts.
struct Setup<'c> {
    parent: &'c Context,
    parts: Vec<PartInfo>,
    neighbors: Box<[u32]>,
    local_rank: usize,
}

/// How a rank comes by its node's memory.
enum Source {
    Private,
    Made(OwnedFd),
    Awaited(Receiver),
}

impl Setup<'_> {
    /// The node's first rank makes the file and sends it to the others, who have a `receiver`.
    fn share_file(&self, layout: &Layout, receiver: Option<Receiver>) -> io::Result<Source> {
        if self.neighbors.len() == 1 || receiver.is_some() {
            return Ok(receiver.map_or(Source::Private, Source::Awaited));
        }
        let digest = layout.digest(self.parent, &self.parts, &self.neighbors);
        let file = create_file(layout.end)?;
        let others = self.neighbors[1..].iter().map(|&rank| &self.parts[rank as usize]);
        // A rank that could not open a receiver reports that itself.
        for part in others.filter(|part| part.awaits_file()) {
            part.address.send(file.as_fd(), &digest)?;
        }
        Ok(Source::Made(file))
    }

    fn map(&self, layout: &Layout, source: Source) -> io::Result<Mapping> {
        let file = match source {
            Source::Private => None,
            Source::Made(file) => Some(file),
            Source::Awaited(receiver) => {
                let digest = layout.digest(self.parent, &self.parts, &self.neighbors);
                Some(receiver.receive(&digest)?.ok_or(io::ErrorKind::InvalidData)?)
            }
        };
        let place = (self.local_rank, self.neighbors.len());
        let mortal =
            Some(&**self.parent.rank_state()).filter(|it| it.job().survives && place.1 > 1);
        let ties = (mortal, self.parent.foreign_peers().clone());
        Mapping::new(file.as_ref().map(AsFd::as_fd), layout.end, place, ties)
    }

    /// Has the engine serve it.
    fn open(self, plan: Plan, layout: &Layout, mapping: Mapping) -> (RawWindow, CardOffer) {
        let Self { parent, parts, neighbors, local_rank } = self;
        let (rank, mapping) = (parent.rank(), Arc::new(mapping));
        let unmapped = |&PartInfo { bytes, unit, .. }: &PartInfo| Member {
            span: Span::EMPTY,
            local_rank: None,
            is_exposed: false,
            bytes,
            unit,
        };
        let mut members: Box<[Member]> = parts.iter().map(unmapped).collect();
        for (local_rank, (&rank, &start)) in neighbors.iter().zip(&layout.starts).enumerate() {
            let member = &mut members[rank as usize];
            member.local_rank = Some(local_rank);
            if plan.storage.is_allocated() {
                member.span = mapping.part(start, member.bytes);
            }
        }
        let mut published = Vec::new();
        if let Storage::Program(memory) = &plan.storage {
            let engine = parent.runtime().enter();
            for (member, &peer) in members.iter_mut().zip(parent.local().peers().iter()) {
                let Some(remote) = engine.remote_memory(peer) else { continue };
                member.is_exposed = true;
                if published.is_empty() {
                    published.extend(memory.publish(remote, parts[rank].id.bits()));
                }
            }
        }
        let is_mapped_by_neighbors = plan.storage.is_allocated();
        // Most counters are never used from another node.
        let is_for_card = !matches!(plan.storage, Storage::Counter(_));
        let own = match plan.storage {
            Storage::Dynamic => None,
            Storage::Program(Exposed { span, keeper }) => Some((span, keeper)),
            _ => Some((members[rank].span, mapping.clone() as _)),
        };
        members[rank].span = own.as_ref().map_or(Span::EMPTY, |&(span, _)| span);
        let rdma = parent.runtime().enter().rdma().filter(|_| is_for_card).cloned();
        let offer = rdma.zip(own.clone()).and_then(|(rdma, (span, keeper))| {
            CardOffer::make(&rdma, parent.local().peers(), &Exposed { span, keeper })
        });
        let (offer, registered) = offer.unwrap_or((CardOffer::zeroed(), None));
        let is_on_card = registered.is_some();
        published.extend(registered);

        let group = parent.local().with_ids(parts.iter().map(|part| part.id));
        let ids = parts.iter().map(|part| part.id.bits()).collect();
        let (holds, is_guarded) = (Arc::new(Holds::new(parts.len())), plan.element.is_some());
        let is_served = neighbors.len() < parts.len();
        let registration = Registration {
            members: Arc::new(Members { peers: group.peers().clone(), ids }),
            rank,
            neighbors,
            local_rank,
            backing: mapping.clone(),
            kernels: plan.kernels,
            is_guarded,
            holds: holds.clone(),
            published,
            is_on_card,
        };
        let mut engine = WindowEngine::enter(parent.runtime());
        engine.open_window(registration, own.clone());
        let is_crowded = engine.is_crowded();
        drop(engine);
        let context = Context::new(parent.rank_state(), rank, group, None)
            .with_noun("window")
            .made_from(parent);
        let window = RawWindow {
            comm: Comm::new(context),
            members,
            mapping,
            holds,
            is_served,
            is_mapped_by_neighbors,
            is_dynamic: own.is_none(),
            own_keeper: own.map(|(_, keeper)| keeper),
            is_guarded,
            must_pause: is_served || is_crowded || parent.rank_state().job().survives,
            uses_card: false,
            has_card_atomics: false,
            has_stray_atomic: false.into(),
            is_in_use: false.into(),
        };
        (window, offer)
    }
}

impl RawWindow {
    /// A collective call.
    #[track_caller]
    pub(super) fn new(comm: &Comm, plan: Plan) -> Result<Self> {
        comm.require_intra("a window")?;
        let (parent, rank) = (&*comm.context, comm.rank());
        let neighbors = neighbors_for(parent, &plan.storage)?;
        let local_rank = neighbors.binary_search(&(rank as u32)).expect("it is among them");
        let receiver = (local_rank > 0).then(Receiver::open).transpose();

        let (flavor, bytes) = plan.storage.flavor_and_bytes();
        let own = PartInfo {
            id: parent.rank_state().fresh_context_id(),
            bytes,
            unit: plan.unit,
            alignment: plan.alignment,
            element: plan.element.unwrap_or(ElementType::BYTES).code().into(),
            flavor: flavor as usize,
            address: receiver.iter().flatten().map(Receiver::address).next().unwrap_or_default(),
        };
        WindowEngine::enter(parent.runtime()).expect_window();
        let parts = allgather(parent, own)?;
        let site = std::panic::Location::caller();
        check_alike(&parts, rank, plan.element.is_some()).map_err(|error| error.at(site))?;
        let checksum = pod_read_unaligned(&hmac_sha256::Hash::hash(cast_slice(&parts))[..4]);

        let layout = match plan.storage.is_allocated() {
            true => Layout::of(&parts, &neighbors),
            false => Some(Layout::control_only()),
        };
        let setup = Setup { parent, parts, neighbors, local_rank };
        let shared = receiver.and_then(|receiver| {
            let layout = layout.ok_or(io::ErrorKind::OutOfMemory)?;
            Ok((setup.share_file(&layout, receiver)?, layout))
        });
        // After this, every file has been sent.
        if setup.parts.iter().any(PartInfo::awaits_file) {
            agree(parent, shared.as_ref().err(), checksum, CardOffer::zeroed())?;
        }
        let window = shared.and_then(|(source, layout)| {
            let mapping = setup.map(&layout, source)?;
            Ok(setup.open(plan, &layout, mapping))
        });
        let offer = window.as_ref().map_or(CardOffer::zeroed(), |&(_, offer)| offer);
        let offers = agree(parent, window.as_ref().err(), checksum, offer);
        // After a death or a revocation, other members may have succeeded.
        if let (Ok((window, _)), Err(error)) = (&window, &offers) {
            window.is_in_use.store(error.is_failure(), Relaxed);
        }
        let offers = offers?;
        let (mut window, _) = window?;
        window.accept_card_offers(&offers);
        *window.is_in_use.get_mut() = true;
        Ok(window)
    }
}
