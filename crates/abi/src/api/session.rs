//! Sessions and their process sets.

use crate::error::BoundHandler;
use crate::prelude::*;
use crate::process;

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

pub fn session_init(info: Info, errhandler: Errhandler, session: Out<Session>) -> Result<()> {
    let handler = Handler::or_fatal::<SessionState>(errhandler)?;
    let opened = info.optional().and(session.check()).and_then(|()| process::open_session());
    opened.map_err(|error| error.through(&BoundHandler(handler.clone(), SESSION_NULL.word())))?;
    let state = SessionState { handler: HandlerSlot::new(), buffer: AttachedBuffer::new() };
    state.handler.set(handler);
    session.set(Handle::new(state))
}

pub fn session_finalize(session: InOut<Session>) -> Result<()> {
    session.take().map(|_| process::close_session())
}

pub fn session_get_info(session: Session, info_used: Out<Info>) -> Result<()> {
    session.get()?;
    let hints =
        [("thread_level", "MPI_THREAD_MULTIPLE"), ("mpi_memory_alloc_kinds", cuda::memory_kinds())];
    info_used.set(Handle::new(Hints::of(&hints)))
}

pub fn session_get_num_psets(session: Session, info: Info, npset_names: Out<i32>) -> Result<()> {
    session.get().and(info.optional())?;
    npset_names.set(PROCESS_SETS.len() as i32)
}

pub fn session_get_nth_pset(
    session: Session,
    info: Info,
    n: i32,
    pset_len: InOut<i32>,
    pset_name: TextOut,
) -> Result<()> {
    session.get().and(info.optional())?;
    match usize::try_from(n).ok().and_then(|n| PROCESS_SETS.get(n)) {
        Some(name) => pset_name.set_sized(name.as_bytes(), pset_len),
        None => fail!(ERR_ARG, "process set {n} is out of range: there are {}", PROCESS_SETS.len()),
    }
}

fn process_set(session: Session, name: Text) -> Result<rmpi::Group> {
    let (world, name) = (&session.get().and(process::get())?.world, name.to_lossy()?);
    match PROCESS_SETS.iter().position(|known| known.eq_ignore_ascii_case(&name)) {
        Some(0) => Ok(world.group()),
        Some(_) => Ok(world.self_comm().group()),
        None => fail!(ERR_ARG, "there is no process set `{name}`, only {PROCESS_SETS:?}"),
    }
}

pub fn session_get_pset_info(session: Session, pset_name: Text, info: Out<Info>) -> Result<()> {
    let size = process_set(session, pset_name)?.size().to_string();
    info.set(Handle::new(Hints::of(&[("mpi_size", &size)])))
}

pub fn group_from_session_pset(
    session: Session,
    pset_name: Text,
    newgroup: Out<Group>,
) -> Result<()> {
    newgroup.set(Members::handle_of(process_set(session, pset_name)?, Some(session.get()?.share())))
}
