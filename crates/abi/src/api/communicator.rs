//! Making, freeing and asking about communicators.

use rmpi::abi_support;

use super::environment::NODE_RESOURCE;
use super::group::comparison_code;
use crate::error::BoundHandler;
use crate::object::request::Flight;
use crate::prelude::*;
use crate::process;

pub fn comm_rank(comm: Comm, rank: Out<i32>) -> Result<()> {
    rank.set(comm.get()?.core()?.rank() as i32)
}

pub fn comm_size(comm: Comm, size: Out<i32>) -> Result<()> {
    size.set(comm.get()?.core()?.size() as i32)
}

pub fn comm_group(comm: Comm, group: Out<Group>) -> Result<()> {
    let comm = comm.get()?;
    group.set(Members::handle_of(comm.core()?.group(), comm.session.clone()))
}

pub fn comm_test_inter(comm: Comm, flag: Out<i32>) -> Result<()> {
    flag.set(abi_support::is_inter(comm.get()?.core()?).into())
}

pub fn comm_remote_size(comm: Comm, size: Out<i32>) -> Result<()> {
    size.set(comm.get()?.inter()?.remote_size() as i32)
}

pub fn comm_remote_group(comm: Comm, group: Out<Group>) -> Result<()> {
    let comm = comm.get()?;
    group.set(Members::handle_of(comm.inter()?.remote_group(), comm.session.clone()))
}

pub fn comm_compare(comm1: Comm, comm2: Comm, result: Out<i32>) -> Result<()> {
    result.set(comparison_code(comm1.get()?.core()?.compare(comm2.get()?.core()?)))
}

pub fn comm_set_name(comm: Comm, comm_name: Text) -> Result<()> {
    let (comm, text) = (comm.get()?, comm_name.to_lossy()?);
    comm.name.set(comm_name.bytes()?);
    // For the core's reports.
    comm.core.get().inspect(|core| core.set_name(&text));
    Ok(())
}

pub fn comm_get_name(comm: Comm, comm_name: TextOut, resultlen: Out<i32>) -> Result<()> {
    let constant = constant_name("COMM_NULL", comm.word() as i64);
    comm.optional()?.map_or(&Name::new(), |comm| &comm.name).get(constant, comm_name, resultlen)
}

pub fn comm_set_info(comm: Comm, info: Info) -> Result<()> {
    comm.get()?.hints.adopt(info, Communicator::HINTS)
}

pub fn comm_get_info(comm: Comm, info_used: Out<Info>) -> Result<()> {
    let hints = comm.get()?.hints.duplicate();
    for key in Communicator::HINTS.iter().filter(|key| !key.ends_with("_kinds")) {
        hints.set(key.as_bytes(), &hints.get(key.as_bytes()).unwrap_or(b"false".into()));
    }
    hints.set(b"mpi_memory_alloc_kinds", cuda::memory_kinds().as_bytes());
    info_used.set(Handle::new(hints))
}

pub fn comm_free(comm: InOut<Comm>) -> Result<()> {
    comm.freeable()?.attributes.clear(comm.get()?.word())?;
    super::dynamic::forget_parent(comm.get()?);
    comm.take().map(drop)
}

/// A duplicate's attributes, hints and topology. It has no ranks yet.
fn duplicate_properties(comm: Comm, info: Info) -> Result<Ref<Communicator>> {
    let original = comm.get()?;
    let copy = Ref::new(original.new_child(original.topology.clone()));
    copy.hints.adopt(info, Communicator::HINTS)?;
    match original.attributes.copy_to(comm.word(), &copy.attributes) {
        Ok(()) => Ok(copy),
        Err(error) => copy.attributes.clear(copy.handle().word()).and(Err(error)),
    }
}

#[track_caller]
pub fn comm_dup(comm: Comm, newcomm: Out<Comm>) -> Result<()> {
    comm_dup_with_info(comm, INFO_NULL, newcomm)
}

#[track_caller]
pub fn comm_dup_with_info(comm: Comm, info: Info, newcomm: Out<Comm>) -> Result<()> {
    let parent = comm.get()?;
    newcomm.set(COMM_NULL)?;
    let core = parent.core()?.dup()?;
    let copy = duplicate_properties(comm, info)?;
    copy.core.set(core);
    newcomm.set(copy.into_handle())
}

#[track_caller]
pub fn comm_idup(comm: Comm, newcomm: Out<Comm>, request: Out<Request>) -> Result<()> {
    comm_idup_with_info(comm, INFO_NULL, newcomm, request)
}

#[track_caller]
pub fn comm_idup_with_info(
    comm: Comm,
    info: Info,
    newcomm: Out<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let parent = comm.get()?;
    request.check().and(newcomm.set(COMM_NULL))?;
    let (duplicating, copy) = (parent.core()?.idup()?, duplicate_properties(comm, info)?);
    newcomm.set(copy.clone().into_handle())?;
    let fill = async move { duplicating.await.map(|core| copy.core.set(core)) };
    request
        .set(Operation::flying(parent, Flight::Task(parent.endpoint()?.start_task(Box::pin(fill)))))
}

#[track_caller]
fn split_by(comm: Comm, color: Option<usize>, key: i32, newcomm: Out<Comm>) -> Result<()> {
    let parent = comm.get()?;
    newcomm.check()?;
    newcomm.set(parent.derive(parent.core()?.split(color, key.into())?, None))
}

#[track_caller]
pub fn comm_split(comm: Comm, color: i32, key: i32, newcomm: Out<Comm>) -> Result<()> {
    if color < 0 && color != UNDEFINED {
        return fail!(ERR_ARG, "color {color} is negative, and not MPI_UNDEFINED");
    }
    split_by(comm, usize::try_from(color).ok(), key, newcomm)
}

/// The node is the one hardware resource that is known.
#[track_caller]
pub fn comm_split_type(
    comm: Comm,
    split_type: i32,
    key: i32,
    info: Info,
    newcomm: Out<Comm>,
) -> Result<()> {
    const RESOURCE_KEY: &str = "mpi_hw_resource_type";
    let core = comm.get()?.core()?;
    let (node, has_other_nodes) = abi_support::node_color(core);
    let resource = info.hint(RESOURCE_KEY)?;
    let is_node = resource.is_some_and(|resource| resource == NODE_RESOURCE.as_bytes());
    let color = match (split_type, info.hint("mpi_pset_name")?.as_deref()) {
        (UNDEFINED, _) => None,
        (COMM_TYPE_SHARED, _) => Some(node),
        (COMM_TYPE_HW_UNGUIDED, _) if !has_other_nodes => None,
        (COMM_TYPE_HW_UNGUIDED, _) => {
            // The program learns from its own info object what the split went by.
            info.optional()?
                .inspect(|hints| hints.set(RESOURCE_KEY.as_bytes(), NODE_RESOURCE.as_bytes()));
            Some(node)
        }
        (COMM_TYPE_RESOURCE_GUIDED, Some(b"mpi://WORLD")) => Some(abi_support::job_color(core)),
        (COMM_TYPE_RESOURCE_GUIDED, Some(b"mpi://SELF")) => Some(core.rank()),
        (COMM_TYPE_HW_GUIDED | COMM_TYPE_RESOURCE_GUIDED, _) => is_node.then_some(node),
        _ => return fail!(ERR_ARG, "{split_type} is no split type"),
    };
    split_by(comm, color, key, newcomm)
}

fn as_group_error(error: rmpi::Error) -> Error {
    match error {
        rmpi::Error::Argument(_) => Error::from(error).classed(ERR_GROUP),
        _ => error.into(),
    }
}

fn checked_tag(tag: i32) -> Result<u32> {
    u32::try_from(tag).map_err(|_| error!(ERR_TAG, "tag {tag} is negative"))
}

#[track_caller]
pub fn comm_create(comm: Comm, group: Group, newcomm: Out<Comm>) -> Result<()> {
    let parent = comm.get()?;
    let created = parent.core()?.create(&group.get()?.core()?).map_err(as_group_error)?;
    newcomm.set(parent.derive(created, None))
}

#[track_caller]
pub fn comm_create_group(comm: Comm, group: Group, tag: i32, newcomm: Out<Comm>) -> Result<()> {
    let parent = comm.get()?;
    let created = parent.intra()?.create_group(&group.get()?.core()?, checked_tag(tag)?);
    newcomm.set(parent.derive(created.map_err(as_group_error)?, None))
}

#[track_caller]
pub fn intercomm_create(
    local_comm: Comm,
    local_leader: i32,
    peer_comm: Comm,
    remote_leader: i32,
    tag: i32,
    newintercomm: Out<Comm>,
) -> Result<()> {
    let (parent, leader) = (local_comm.get()?, rank_of(local_leader)?);
    let local = parent.intra()?;
    let (bridge, remote_leader, tag) = if local.rank() == leader {
        (peer_comm.get()?.core()?, rank_of(remote_leader)?, checked_tag(tag)?)
    } else {
        (local, 0, 0)
    };
    let inter = local.intercomm(leader, bridge, remote_leader, tag)?;
    newintercomm.set(parent.derive(Some(rmpi::Comm::clone(&inter)), None))
}

fn rank_of(leader: i32) -> Result<usize> {
    usize::try_from(leader).map_err(|_| error!(ERR_RANK, "the leader's rank {leader} is negative"))
}

#[track_caller]
pub fn intercomm_merge(intercomm: Comm, high: i32, newintracomm: Out<Comm>) -> Result<()> {
    let parent = intercomm.get()?;
    newintracomm.set(parent.derive(Some(parent.inter()?.merge(high != 0)?), None))
}

/// A tag above all of C's, by FNV-1a.
fn hashed(stringtag: Text) -> Result<u32> {
    let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    Ok(1 << 31 | stringtag.bytes()?.iter().fold(0x811c_9dc5, step) >> 2)
}

/// Makes a communicator that has no parent, and so is given its error handler.
fn parentless(
    group: Group,
    info: Info,
    errhandler: Errhandler,
    made: Result<Option<rmpi::Comm>>,
    newcomm: Out<Comm>,
) -> Result<()> {
    let handler = Handler::or_fatal::<Communicator>(errhandler)?;
    let bound_handler = BoundHandler(handler.clone(), COMM_NULL.word());
    let Some(core) = made.map_err(|error| error.through(&bound_handler))? else {
        return newcomm.set(COMM_NULL);
    };
    let mut comm = Communicator::new(core);
    comm.session = group.get()?.session.clone();
    comm.handler.set(handler);
    comm.hints.adopt(info, Communicator::HINTS)?;
    newcomm.set(Handle::new(comm))
}

#[track_caller]
fn of_group(group: Group, stringtag: Text) -> Result<Option<rmpi::Comm>> {
    process::get()?
        .world
        .create_group(&group.get()?.core()?, hashed(stringtag)?)
        .map_err(as_group_error)
}

#[track_caller]
pub fn comm_create_from_group(
    group: Group,
    stringtag: Text,
    info: Info,
    errhandler: Errhandler,
    newcomm: Out<Comm>,
) -> Result<()> {
    parentless(group, info, errhandler, of_group(group, stringtag), newcomm)
}

#[track_caller]
fn of_groups(sides: [(Group, i32); 2], stringtag: Text) -> Result<Option<rmpi::Comm>> {
    let [(local_group, local_leader), (remote_group, remote_leader)] = sides;
    if local_group == GROUP_EMPTY || remote_group == GROUP_EMPTY {
        return Ok(None);
    }
    let Some(local) = of_group(local_group, stringtag)? else { return Ok(None) };
    let (world, leader, mut other) = (&process::get()?.world, rank_of(local_leader)?, Some(0));
    if local.rank() == leader {
        other = remote_group.get()?.core()?.translate(rank_of(remote_leader)?, &world.group())?;
    }
    let Some(other) = other else {
        return fail!(ERR_GROUP, "the remote leader belongs to another job");
    };
    Ok(Some(rmpi::Comm::clone(&*local.intercomm(leader, world, other, hashed(stringtag)?)?)))
}

#[track_caller]
pub fn intercomm_create_from_groups(
    local_group: Group,
    local_leader: i32,
    remote_group: Group,
    remote_leader: i32,
    stringtag: Text,
    info: Info,
    errhandler: Errhandler,
    newintercomm: Out<Comm>,
) -> Result<()> {
    let made = of_groups([(local_group, local_leader), (remote_group, remote_leader)], stringtag);
    parentless(local_group, info, errhandler, made, newintercomm)
}
