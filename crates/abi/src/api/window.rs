//! Making windows, and what a program can ask about them.

use rmpi::abi_support::window::Storage;

use super::errors::{call_handler, get_handler, set_handler};
use crate::check;
use crate::prelude::*;

fn bytes_of(size: Aint) -> Result<usize> {
    usize::try_from(size).map_err(|_| error!(ERR_SIZE, "the size {size} is negative"))
}

#[track_caller]
pub fn win_create(
    base: Address,
    size: Aint,
    disp_unit: DispUnit,
    info: Info,
    comm: Comm,
    win: Out<Win>,
) -> Result<()> {
    win.check()?;
    let storage = Storage::Program(base.memory(bytes_of(size)?)?);
    let window = Window::create((storage, base), disp_unit, info, comm)?;
    win.set(check::window_made(Handle::new(window)))
}

#[track_caller]
fn allocate(
    (size, disp_unit, is_shared): (Aint, DispUnit, bool),
    info: Info,
    comm: Comm,
    (baseptr, win): (AddressOut, Out<Win>),
) -> Result<()> {
    baseptr.check().and(win.check())?;
    let asked = info.hint("mpi_minimum_memory_alignment")?;
    let asked = asked.and_then(|text| str::from_utf8(&text).ok()?.trim().parse::<usize>().ok());
    let has_gaps =
        !is_shared || info.hint("alloc_shared_noncontig")?.is_some_and(|it| it == b"true");
    let alignment = asked.filter(|asked| asked.is_power_of_two()).unwrap_or(0).max(2);
    let alignment = if has_gaps { alignment } else { 1 };
    let storage = Storage::Allocated { bytes: bytes_of(size)?, alignment, is_shared };
    let window = Window::create((storage, Address(0)), disp_unit, info, comm)?;
    baseptr.set(window.base)?;
    win.set(check::window_made(Handle::new(window)))
}

#[track_caller]
pub fn win_allocate(
    size: Aint,
    disp_unit: DispUnit,
    info: Info,
    comm: Comm,
    baseptr: AddressOut,
    win: Out<Win>,
) -> Result<()> {
    allocate((size, disp_unit, false), info, comm, (baseptr, win))
}

#[track_caller]
pub fn win_allocate_shared(
    size: Aint,
    disp_unit: DispUnit,
    info: Info,
    comm: Comm,
    baseptr: AddressOut,
    win: Out<Win>,
) -> Result<()> {
    allocate((size, disp_unit, true), info, comm, (baseptr, win))
}

#[track_caller]
pub fn win_create_dynamic(info: Info, comm: Comm, win: Out<Win>) -> Result<()> {
    win.check()?;
    let window = Window::create((Storage::Dynamic, Address(0)), 1, info, comm)?;
    win.set(check::window_made(Handle::new(window)))
}

fn dynamic(win: Win) -> Result<&'static Object<Window>> {
    match win.get()? {
        window if window.flavor == WIN_FLAVOR_DYNAMIC => Ok(window),
        _ => fail!(ERR_RMA_FLAVOR, "the window is not from MPI_Win_create_dynamic"),
    }
}

pub fn win_attach(win: Win, base: Address, size: Aint) -> Result<()> {
    if !dynamic(win)?.core.attach(base.0, &base.memory(bytes_of(size)?)?) {
        return fail!(ERR_RMA_ATTACH, "{size} bytes at {:#x} overlap attached memory", base.0);
    }
    Ok(())
}

pub fn win_detach(win: Win, base: SendBuffer) -> Result<()> {
    if !dynamic(win)?.core.detach(base.address()) {
        return fail!(ERR_BASE, "no memory is attached at {:#x}", base.address());
    }
    Ok(())
}

#[track_caller]
pub fn win_free(win: InOut<Win>) -> Result<()> {
    let window = win.freeable()?;
    window.core.require_no_epoch()?;
    window.attributes.clear(win.get()?.word())?;
    window.core.free()?;
    check::window_freed(win.get()?);
    win.take().map(drop)
}

pub fn win_shared_query(
    win: Win,
    rank: i32,
    size: Out<Aint>,
    disp_unit: DispUnitOut,
    baseptr: AddressOut,
) -> Result<()> {
    let window = win.get()?;
    if window.flavor == WIN_FLAVOR_DYNAMIC {
        return fail!(ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    }
    let has_bytes = |&rank: &usize| window.core.part(rank).is_ok_and(|part| part.bytes > 0);
    let first_filled = || (0..window.core.comm().size()).find(has_bytes).unwrap_or(0);
    let part = window.core.part(super::one_sided::target_of(rank)?.unwrap_or_else(first_filled))?;
    let is_reachable = window.is_contiguous || part.bytes > 0;
    let address = part.address.filter(|_| is_reachable);
    size.set(address.map_or(0, |_| part.bytes as Aint))?;
    disp_unit.set(part.unit as i64)?;
    baseptr.set(Address(address.unwrap_or(0)))
}

pub fn win_get_group(win: Win, group: Out<Group>) -> Result<()> {
    let window = win.get()?;
    group.set(Members::handle_of(window.core.comm().group(), window.session.clone()))
}

pub fn win_set_attr(win: Win, win_keyval: i32, attribute_val: Address) -> Result<()> {
    win.get()?.attributes.set(win, win_keyval, attribute_val)
}

pub fn win_get_attr(
    win: Win,
    win_keyval: i32,
    attribute_val: AddressOut,
    flag: Out<i32>,
) -> Result<()> {
    let window: &'static Window = win.get()?;
    let predefined = match win_keyval {
        WIN_BASE => window.base,
        WIN_SIZE => Address::of(&window.size),
        WIN_DISP_UNIT => Address::of(&window.disp_unit),
        WIN_CREATE_FLAVOR => Address::of(&window.flavor),
        WIN_MODEL => Address::of(&WIN_UNIFIED),
        _ => return window.attributes.get::<Window>(win_keyval, attribute_val, flag),
    };
    attribute_val.set(predefined).and(flag.set(1))
}

pub fn win_delete_attr(win: Win, win_keyval: i32) -> Result<()> {
    win.get()?.attributes.delete(win, win_keyval)
}

pub fn win_set_name(win: Win, win_name: Text) -> Result<()> {
    win.get()?.name.set(win_name.bytes()?);
    Ok(())
}

pub fn win_get_name(win: Win, win_name: TextOut, resultlen: Out<i32>) -> Result<()> {
    let constant = constant_name("WIN_NULL", win.word() as i64);
    win.optional()?.map_or(&Name::new(), |window| &window.name).get(constant, win_name, resultlen)
}

pub fn win_set_info(win: Win, info: Info) -> Result<()> {
    win.get()?.set_hints(info)
}

pub fn win_get_info(win: Win, info_used: Out<Info>) -> Result<()> {
    let hints = win.get()?.hints.duplicate();
    hints.set(b"mpi_memory_alloc_kinds", cuda::HOST_MEMORY_KINDS.as_bytes());
    info_used.set(Handle::new(hints))
}

pub fn win_set_errhandler(win: Win, errhandler: Errhandler) -> Result<()> {
    set_handler(win, errhandler)
}

pub fn win_get_errhandler(win: Win, errhandler: Out<Errhandler>) -> Result<()> {
    get_handler(win, errhandler)
}

pub fn win_call_errhandler(win: Win, errorcode: i32) -> Result<()> {
    call_handler(win, errorcode)
}
