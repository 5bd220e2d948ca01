//! Spawning, ports and names.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use rmpi::{Command, Intercomm, Port, Reach, abi_support};

use crate::prelude::*;
use crate::{process, service_names};

static PORTS: Guarded<Vec<Arc<Port>>> = Guarded::new(Vec::new());
/// `None` until it is asked for.
static PARENT: Guarded<Option<Comm>> = Guarded::new(None);

fn failure(class: i32) -> impl Fn(rmpi::Error) -> Error {
    move |error| match error {
        rmpi::Error::Connect(_) => Error::from(error).classed(class),
        _ => error.into(),
    }
}

/// The root's rank, and whether it is this one.
fn root_in(comm: Comm, root: i32) -> Result<(usize, bool)> {
    let core = comm.get()?.intra()?;
    match usize::try_from(root) {
        Ok(root) if root < core.size() => Ok((root, root == core.rank())),
        _ => fail!(ERR_ROOT, "root {root} is out of range: there are {} ranks", core.size()),
    }
}

fn joined(comm: Comm, inter: &Intercomm, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set(comm.get()?.derive(Some(rmpi::Comm::clone(inter)), None))
}

/// Under the first of the standard's key, Open MPI's and Hydra's that is there.
fn hosts_of(info: Info) -> Result<Option<String>> {
    for key in ["host", "hosts", "add-host"] {
        if let Some(hosts) = info.hint(key)? {
            return Ok(Some(String::from_utf8_lossy(&hosts).into_owned()));
        }
    }
    for key in ["hostfile", "machinefile", "add-hostfile"] {
        if let Some(path) = info.hint(key)? {
            let hosts = abi_support::hosts_in_file(OsStr::from_bytes(&path).as_ref());
            return hosts.map(Some).map_err(|why| error!(ERR_SPAWN, "the info key {key}: {why}"));
        }
    }
    Ok(None)
}

fn command_of(program: Text, arguments: Texts, ranks: i32, info: Info) -> Result<Command> {
    let Ok(ranks) = usize::try_from(ranks) else {
        return fail!(ERR_ARG, "cannot spawn {ranks} ranks");
    };
    let mut program = std::path::PathBuf::from(OsStr::from_bytes(program.bytes()?));
    if let Some(path) = info.hint("path")? {
        let mut places = std::env::split_paths(OsStr::from_bytes(&path))
            .map(|directory| directory.join(&program));
        program = places.find(|place| place.is_file()).unwrap_or(program);
    }
    let mut command = Command::new(program, ranks)
        .args(arguments.until_null().into_iter().map(OsStr::from_bytes));
    if let Some(hosts) = hosts_of(info)? {
        command = command.hosts(hosts);
    }
    for line in info.hint("env")?.unwrap_or_default().split(|&byte| byte == b'\n') {
        let mut parts = line.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        if let Some((name, value)) = parts.next().zip(parts.next()) {
            command = command.env(name, value);
        }
    }
    if info.hint("survive")?.is_some_and(|value| value == b"true") {
        command = command.survive();
    }
    if let Some(directory) = info.hint("wdir")? {
        command = command.directory(OsStr::from_bytes(&directory));
    }
    Ok(command)
}

/// Only the root uses `commands`, which also gives their ranks in all.
#[track_caller]
fn spawn(
    commands: &dyn Fn() -> Result<(Vec<Command>, usize)>,
    root: i32,
    comm: Comm,
    intercomm: Out<Comm>,
    errcodes: ArrayMut<i32>,
) -> Result<()> {
    let (root, is_root) = root_in(comm, root)?;
    let (commands, asked) = if is_root { commands()? } else { Default::default() };
    intercomm.set(COMM_NULL)?;
    let spawned = comm.get()?.core()?.spawn_multiple(root, &commands);
    if !errcodes.is_ignored() {
        let (code, ranks) =
            spawned.as_ref().map_or((ERR_SPAWN, asked), |job| (SUCCESS, job.remote_size()));
        errcodes.fill(std::iter::repeat_n(code, ranks))?;
    }
    joined(comm, &spawned.map_err(failure(ERR_SPAWN))?, intercomm)
}

#[track_caller]
pub fn comm_spawn(
    command: Text,
    argv: Texts,
    maxprocs: i32,
    info: Info,
    root: i32,
    comm: Comm,
    intercomm: Out<Comm>,
    array_of_errcodes: ArrayMut<i32>,
) -> Result<()> {
    let commands = || Ok((vec![command_of(command, argv, maxprocs, info)?], maxprocs as usize));
    spawn(&commands, root, comm, intercomm, array_of_errcodes)
}

#[track_caller]
pub fn comm_spawn_multiple(
    count: i32,
    array_of_commands: Texts,
    array_of_argv: TextLists,
    array_of_maxprocs: Array<i32>,
    array_of_info: Array<Info>,
    root: i32,
    comm: Comm,
    intercomm: Out<Comm>,
    array_of_errcodes: ArrayMut<i32>,
) -> Result<()> {
    let commands = || {
        let count = length(count)?;
        let (programs, ranks) = (array_of_commands.slice(count)?, array_of_maxprocs.slice(count)?);
        let command = |index: usize| {
            let arguments = if array_of_argv.is_null() {
                Texts::NULL
            } else {
                array_of_argv.slice(count)?[index]
            };
            command_of(programs[index], arguments, ranks[index], array_of_info.slice(count)?[index])
        };
        Ok((
            (0..count).map(command).collect::<Result<_>>()?,
            ranks.iter().map(|&ranks| ranks as usize).sum(),
        ))
    };
    spawn(&commands, root, comm, intercomm, array_of_errcodes)
}

pub fn comm_get_parent(parent: Out<Comm>) -> Result<()> {
    let world = &process::get()?.world;
    let handle = |inter: Intercomm| {
        let comm = Communicator::new(rmpi::Comm::clone(&inter));
        comm.name.set(b"MPI_COMM_PARENT");
        Handle::new(comm)
    };
    parent.set(*PARENT.lock().get_or_insert_with(|| world.parent().map_or(COMM_NULL, handle)))
}

/// Has `MPI_Comm_get_parent` give the null handle from now on, if `comm` is the parent.
pub(super) fn forget_parent(comm: Comm) {
    if let Some(parent) = PARENT.lock().as_mut().filter(|parent| **parent == comm) {
        *parent = COMM_NULL;
    }
}

#[track_caller]
pub fn comm_disconnect(comm: InOut<Comm>) -> Result<()> {
    let core = comm.freeable()?.core()?.clone();
    super::communicator::comm_free(comm)?;
    Ok(core.disconnect()?)
}

/// A name that was cut short would lead nowhere.
fn give_name(name: &[u8], port_name: TextOut) -> Result<()> {
    if name.len() >= MAX_PORT_NAME as usize {
        let advice = "choose fewer of the host's addresses with --interface";
        return fail!(ERR_PORT, "the port's name exceeds MPI_MAX_PORT_NAME: {advice}");
    }
    port_name.set(name, MAX_PORT_NAME).map(drop)
}

pub fn open_port(info: Info, port_name: TextOut) -> Result<()> {
    let world = &process::get()?.world;
    let reach = match info.hint("rmpi_reach")?.as_deref() {
        None if abi_support::spans_hosts(world) => Reach::AnyHost,
        Some(b"any_host") => Reach::AnyHost,
        None | Some(b"this_host") => Reach::ThisHost,
        Some(_) => return fail!(ERR_INFO_VALUE, "rmpi_reach is `this_host` or `any_host`"),
    };
    let port = world.open_port(reach).map_err(failure(ERR_PORT))?;
    give_name(port.name().as_bytes(), port_name)?;
    PORTS.lock().push(Arc::new(port));
    Ok(())
}

/// A port's name is a password, so no message quotes it.
fn port_called(name: Text) -> Result<Arc<Port>> {
    let name = name.bytes()?;
    let port = PORTS.lock().iter().find(|port| port.name().as_bytes() == name).cloned();
    port.map_or_else(|| fail!(ERR_PORT, "this rank has no open port of that name"), Ok)
}

pub fn close_port(port_name: Text) -> Result<()> {
    let closed = port_called(port_name)?;
    PORTS.lock().retain(|port| !Arc::ptr_eq(port, &closed));
    Ok(())
}

#[track_caller]
pub fn comm_accept(
    port_name: Text,
    _info: Info,
    root: i32,
    comm: Comm,
    newcomm: Out<Comm>,
) -> Result<()> {
    let (root, is_root) = root_in(comm, root)?;
    // A root without its port still makes the call, so that the other ranks fail too.
    let port = is_root.then(|| port_called(port_name));
    let accepted =
        comm.get()?.core()?.accept(root, port.as_ref().and_then(|port| port.as_deref().ok()));
    port.transpose()?;
    joined(comm, &accepted.map_err(failure(ERR_PORT))?, newcomm)
}

#[track_caller]
pub fn comm_connect(
    port_name: Text,
    _info: Info,
    root: i32,
    comm: Comm,
    newcomm: Out<Comm>,
) -> Result<()> {
    let (root, is_root) = root_in(comm, root)?;
    let name = if is_root { port_name.to_lossy()? } else { String::new() };
    joined(comm, &comm.get()?.core()?.connect(root, &name).map_err(failure(ERR_PORT))?, newcomm)
}

/// The two ends swap the names of new ports, and the one with the lesser name accepts.
#[track_caller]
pub fn comm_join(fd: i32, intercomm: Out<Comm>) -> Result<()> {
    let Some(socket) = system::borrow_socket(fd) else {
        return fail!(ERR_ARG, "{fd} is no descriptor");
    };
    let is_far = socket.peer_addr().is_ok_and(|peer| !peer.ip().to_canonical().is_loopback());
    let alone = process::get()?.world.self_comm();
    let port = alone
        .open_port(if is_far { Reach::AnyHost } else { Reach::ThisHost })
        .map_err(failure(ERR_PORT))?;
    let theirs = swap_lines(&socket, port.name())
        .map_err(|cause| error!(ERR_OTHER, "cannot talk over descriptor {fd}: {cause}"))?;
    let inter =
        if port.name() < &theirs[..] { alone.accept(0, &port) } else { alone.connect(0, &theirs) };
    joined(COMM_SELF, &inter.map_err(failure(ERR_PORT))?, intercomm)
}

/// Reads nothing beyond the other end's line, since the socket stays the program's.
fn swap_lines(mut socket: &std::net::TcpStream, ours: &str) -> io::Result<String> {
    const NAP: Duration = Duration::from_millis(1);
    /// The standard ABI's `MPI_MAX_PORT_NAME`, which is above MPICH's.
    const LINE_BYTES_MAX: usize = 1024;
    socket.write_all(format!("{ours}\n").as_bytes())?;
    let (mut theirs, mut byte) = (String::new(), [0]);
    while theirs.len() < LINE_BYTES_MAX {
        match socket.read_exact(&mut byte) {
            Ok(()) if byte == *b"\n" => return Ok(theirs),
            Ok(()) => theirs.push(byte[0].into()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(NAP),
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("the other end is not in MPI_Comm_join"))
}

pub fn publish_name(service_name: Text, _info: Info, port_name: Text) -> Result<()> {
    service_names::publish(service_name.bytes()?, port_name.bytes()?)
}

pub fn unpublish_name(service_name: Text, _info: Info, port_name: Text) -> Result<()> {
    service_names::unpublish(service_name.bytes()?, port_name.bytes()?)
}

pub fn lookup_name(service_name: Text, _info: Info, port_name: TextOut) -> Result<()> {
    give_name(service_names::look_up(service_name.bytes()?)?.as_ref(), port_name)
}
