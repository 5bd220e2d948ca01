//! Attributes and their keys.

use std::sync::OnceLock;

use super::errors::LAST_CLASS;
use crate::prelude::*;
use crate::process;

/// A predefined attribute, which every communicator has. `Some(None)` if it is not set.
fn predefined(comm: &rmpi::Comm, key: i32) -> Option<Option<Address>> {
    static PROGRAM: OnceLock<i32> = OnceLock::new();
    Some(match key {
        TAG_UB => Some(Address::of(&i32::MAX)),
        IO => Some(Address::of(&ANY_SOURCE)),
        HOST => Some(Address::of(&PROC_NULL)),
        WTIME_IS_GLOBAL => Some(Address::of(&0_i32)),
        APPNUM => Some(Address::of(PROGRAM.get_or_init(|| comm.app() as i32))),
        LASTUSEDCODE => Some(Address::of(&LAST_CLASS)),
        UNIVERSE_SIZE => {
            static UNIVERSE: OnceLock<Option<i32>> = OnceLock::new();
            UNIVERSE.get_or_init(universe_size).as_ref().map(Address::of)
        }
        _ => return None,
    })
}

/// A spawn may exceed what `rmpirun` found room for. A child that then saw no room beyond its own
/// world would take itself for a job that cannot have spawned.
fn universe_size() -> Option<i32> {
    let room: i32 = std::env::var(rmpi::abi_support::UNIVERSE_VARIABLE).ok()?.parse().ok()?;
    let world = &process::get().ok()?.world;
    let running = world.parent().map_or(0, |parent| world.size() + parent.remote_size());
    Some(room.max(running as i32))
}

pub fn comm_create_keyval(
    comm_copy_attr_fn: CommCopyAttrFunction,
    comm_delete_attr_fn: CommDeleteAttrFunction,
    comm_keyval: Out<i32>,
    extra_state: Address,
) -> Result<()> {
    comm_keyval.set(Keyval::create::<Communicator>(
        comm_copy_attr_fn,
        comm_delete_attr_fn,
        extra_state,
    ))
}

pub fn comm_free_keyval(comm_keyval: InOut<i32>) -> Result<()> {
    Keyval::free::<Communicator>(comm_keyval)
}

pub fn comm_set_attr(comm: Comm, comm_keyval: i32, attribute_val: Address) -> Result<()> {
    comm.get()?.attributes.set(comm, comm_keyval, attribute_val)
}

pub fn comm_get_attr(
    comm: Comm,
    comm_keyval: i32,
    attribute_val: AddressOut,
    flag: Out<i32>,
) -> Result<()> {
    let comm = comm.get()?;
    match comm.core.get().and_then(|core| predefined(core, comm_keyval)) {
        Some(Some(value)) => attribute_val.set(value).and(flag.set(1)),
        Some(None) => flag.set(0),
        None => comm.attributes.get::<Communicator>(comm_keyval, attribute_val, flag),
    }
}

pub fn comm_delete_attr(comm: Comm, comm_keyval: i32) -> Result<()> {
    comm.get()?.attributes.delete(comm, comm_keyval)
}

pub fn keyval_create(
    copy_fn: CopyFunction,
    delete_fn: DeleteFunction,
    keyval: Out<i32>,
    extra_state: Address,
) -> Result<()> {
    comm_create_keyval(copy_fn, delete_fn, keyval, extra_state)
}

pub fn keyval_free(keyval: InOut<i32>) -> Result<()> {
    comm_free_keyval(keyval)
}

pub fn attr_put(comm: Comm, keyval: i32, attribute_val: Address) -> Result<()> {
    comm_set_attr(comm, keyval, attribute_val)
}

pub fn attr_get(comm: Comm, keyval: i32, attribute_val: AddressOut, flag: Out<i32>) -> Result<()> {
    comm_get_attr(comm, keyval, attribute_val, flag)
}

pub fn attr_delete(comm: Comm, keyval: i32) -> Result<()> {
    comm_delete_attr(comm, keyval)
}

pub fn type_create_keyval(
    type_copy_attr_fn: TypeCopyAttrFunction,
    type_delete_attr_fn: TypeDeleteAttrFunction,
    type_keyval: Out<i32>,
    extra_state: Address,
) -> Result<()> {
    type_keyval.set(Keyval::create::<Type>(type_copy_attr_fn, type_delete_attr_fn, extra_state))
}

pub fn type_free_keyval(type_keyval: InOut<i32>) -> Result<()> {
    Keyval::free::<Type>(type_keyval)
}

pub fn type_set_attr(datatype: Datatype, type_keyval: i32, attribute_val: Address) -> Result<()> {
    datatype.get()?.attributes.set(datatype, type_keyval, attribute_val)
}

pub fn type_get_attr(
    datatype: Datatype,
    type_keyval: i32,
    attribute_val: AddressOut,
    flag: Out<i32>,
) -> Result<()> {
    datatype.get()?.attributes.get::<Type>(type_keyval, attribute_val, flag)
}

pub fn type_delete_attr(datatype: Datatype, type_keyval: i32) -> Result<()> {
    datatype.get()?.attributes.delete(datatype, type_keyval)
}

pub fn win_create_keyval(
    win_copy_attr_fn: WinCopyAttrFunction,
    win_delete_attr_fn: WinDeleteAttrFunction,
    win_keyval: Out<i32>,
    extra_state: Address,
) -> Result<()> {
    win_keyval.set(Keyval::create::<Window>(win_copy_attr_fn, win_delete_attr_fn, extra_state))
}

pub fn win_free_keyval(win_keyval: InOut<i32>) -> Result<()> {
    Keyval::free::<Window>(win_keyval)
}
