//! The tool interface. Its errors go to no handler, and it works before `MPI_Init` and after
//! `MPI_Finalize`. There are no enumerations, events or sources of events.

use std::ops::Range;

use rmpi::abi_support::tool::{set_threshold, threshold, thresholds};

use super::environment::level_for;
use crate::prelude::*;
use crate::tool::*;

/// The name and description of each category. The first has all control variables, and the second
/// all performance variables.
const CATEGORIES: [(&str, &str); 2] = [
    ("tuning", "The thresholds that choose between ways to move data."),
    ("report", "The figures of rmpirun's --report."),
];

/// The one of `items` at `index`.
fn item<T>(items: impl IntoIterator<Item = T>, index: i32, noun: &str) -> Result<T> {
    drop(Tool::get()?);
    let found = usize::try_from(index).ok().and_then(|index| items.into_iter().nth(index));
    found.ok_or_else(|| error!(T_ERR_INVALID_INDEX, "there is no {noun} {index}"))
}

/// Gives the index of `name` among `names`.
fn find<'a>(
    names: impl IntoIterator<Item = Option<&'a str>>,
    name: Text,
    index: Out<i32>,
) -> Result<()> {
    drop(Tool::get()?);
    let name = name.to_lossy()?;
    match names.into_iter().position(|known| known == Some(&name)) {
        Some(found) => index.set(found as i32),
        None => fail!(T_ERR_INVALID_NAME, "there is none called `{name}`"),
    }
}

fn give_count(length: usize, count: Out<i32>) -> Result<()> {
    Tool::get().and_then(|_| count.set(length as i32))
}

/// The program may leave out any result of a `_get_info`.
fn offer<T: Copy, const N: usize>(results: [(Out<T>, T); N]) {
    results.into_iter().for_each(|(out, value)| _ = out.set(value));
}

/// Without room, it gives only the room that `text` needs.
fn offer_text(text: &str, out: TextOut, room: InOut<i32>) -> Result<()> {
    match (room.is_null(), out.is_null()) {
        (true, _) => Ok(()),
        (_, true) => room.set(text.len() as i32 + 1),
        _ => out.set_sized(text.as_bytes(), room),
    }
}

/// The indices of a category's control variables, and of its performance variables.
fn members(category: i32) -> Result<[Range<i32>; 2]> {
    let lengths = [[thresholds().len(), 0], [0, PERFORMANCE_VARIABLES.len()]];
    Ok(item(lengths, category, "category")?.map(|length| 0..length as i32))
}

fn give_indices(members: Range<i32>, room: i32, indices: ArrayMut<i32>) -> Result<()> {
    let room = length(room).map_err(|error| error.classed(T_ERR_INVALID))?;
    indices.fill(members.take(room))
}

/// For a kind of handle that the program can never have got.
fn refuse_handle(handle: usize) -> Result<()> {
    Tool::get().and_then(|_| Err(invalid_handle(handle)))
}

pub fn t_init_thread(required: i32, provided: Out<i32>) -> Result<()> {
    Tool::initialize();
    offer([(provided, level_for(required))]);
    Ok(())
}

pub fn t_finalize() -> Result<()> {
    Tool::get().map(|mut tool| tool.finalize())
}

pub fn t_cvar_get_num(num_cvar: Out<i32>) -> Result<()> {
    give_count(thresholds().len(), num_cvar)
}

pub fn t_cvar_get_index(name: Text, cvar_index: Out<i32>) -> Result<()> {
    find(thresholds().map(|(name, _)| Some(name)), name, cvar_index)
}

pub fn t_cvar_get_info(
    cvar_index: i32,
    name: TextOut,
    name_len: Out<i32>,
    verbosity: Out<i32>,
    datatype: Out<Datatype>,
    enumtype: Out<TEnum>,
    desc: TextOut,
    desc_len: Out<i32>,
    bind: Out<i32>,
    scope: Out<i32>,
) -> Result<()> {
    let (known, description) = item(thresholds(), cvar_index, "control variable")?;
    offer([
        (verbosity, T_VERBOSITY_TUNER_DETAIL),
        (bind, T_BIND_NO_OBJECT),
        (scope, T_SCOPE_LOCAL),
    ]);
    offer([(datatype, UNSIGNED_LONG_LONG)]);
    offer([(enumtype, NULL_HANDLE)]);
    offer_text(known, name, name_len).and(offer_text(description, desc, desc_len))
}

pub fn t_cvar_handle_alloc(
    cvar_index: i32,
    _obj_handle: Address,
    handle: Out<TCvarHandle>,
    count: Out<i32>,
) -> Result<()> {
    let (name, _) = item(thresholds(), cvar_index, "control variable")?;
    let mut tool = Tool::get()?;
    let handle = count.set(1).and_then(|()| tool.new_handle(handle))?;
    tool.controls.insert(handle, name);
    Ok(())
}

pub fn t_cvar_handle_free(handle: Out<TCvarHandle>) -> Result<()> {
    let mut tool = Tool::get()?;
    tool.control(handle.get()?)?;
    tool.controls.remove(&handle.get()?);
    handle.set(NULL_HANDLE)
}

pub fn t_cvar_read(handle: TCvarHandle, buf: Buffer) -> Result<()> {
    let name = Tool::get()?.control(handle)?;
    buf.value().set(threshold(name).expect("the name is from their list"))
}

pub fn t_cvar_write(handle: TCvarHandle, buf: SendBuffer) -> Result<()> {
    let name = Tool::get()?.control(handle)?;
    if !set_threshold(name, buf.value().get()?) {
        return fail!(T_ERR_CVAR_SET_NEVER, "{name} is in use: set it before any other MPI call");
    }
    Ok(())
}

pub fn t_pvar_get_num(num_pvar: Out<i32>) -> Result<()> {
    give_count(PERFORMANCE_VARIABLES.len(), num_pvar)
}

pub fn t_pvar_get_index(name: Text, var_class: i32, pvar_index: Out<i32>) -> Result<()> {
    let names = PERFORMANCE_VARIABLES.iter().map(|it| (it.class == var_class).then_some(it.name));
    find(names, name, pvar_index)
}

pub fn t_pvar_get_info(
    pvar_index: i32,
    name: TextOut,
    name_len: Out<i32>,
    verbosity: Out<i32>,
    var_class: Out<i32>,
    datatype: Out<Datatype>,
    enumtype: Out<TEnum>,
    desc: TextOut,
    desc_len: Out<i32>,
    bind: Out<i32>,
    readonly: Out<i32>,
    continuous: Out<i32>,
    atomic: Out<i32>,
) -> Result<()> {
    let variable = item(PERFORMANCE_VARIABLES, pvar_index, "performance variable")?;
    offer([(verbosity, T_VERBOSITY_USER_BASIC), (var_class, variable.class)]);
    offer([(bind, T_BIND_NO_OBJECT), (readonly, 0), (continuous, 0), (atomic, 1)]);
    offer([(datatype, variable.datatype())]);
    offer([(enumtype, NULL_HANDLE)]);
    offer_text(variable.name, name, name_len).and(offer_text(variable.description, desc, desc_len))
}

pub fn t_pvar_session_create(session: Out<TPvarSession>) -> Result<()> {
    let mut tool = Tool::get()?;
    let session = tool.new_handle(session)?;
    tool.sessions.entry(session).or_default();
    Ok(())
}

pub fn t_pvar_session_free(session: Out<TPvarSession>) -> Result<()> {
    let mut tool = Tool::get()?;
    tool.session(session.get()?)?;
    tool.sessions.remove(&session.get()?);
    session.set(NULL_HANDLE)
}

pub fn t_pvar_handle_alloc(
    session: TPvarSession,
    pvar_index: i32,
    _obj_handle: Address,
    handle: Out<TPvarHandle>,
    count: Out<i32>,
) -> Result<()> {
    let variable = item(PERFORMANCE_VARIABLES, pvar_index, "performance variable")?;
    let mut tool = Tool::get()?;
    tool.session(session)?;
    let handle = count.set(1).and_then(|()| tool.new_handle(handle))?;
    tool.session(session)?.insert(handle, Counter::new(variable));
    Ok(())
}

pub fn t_pvar_handle_free(session: TPvarSession, handle: Out<TPvarHandle>) -> Result<()> {
    let mut tool = Tool::get()?;
    tool.counter(session, handle.get()?)?;
    tool.session(session)?.remove(&handle.get()?);
    handle.set(NULL_HANDLE)
}

pub fn t_pvar_start(session: TPvarSession, handle: TPvarHandle) -> Result<()> {
    Tool::get()?.change(session, handle, Counter::start)
}

pub fn t_pvar_stop(session: TPvarSession, handle: TPvarHandle) -> Result<()> {
    Tool::get()?.change(session, handle, Counter::stop)
}

pub fn t_pvar_reset(session: TPvarSession, handle: TPvarHandle) -> Result<()> {
    Tool::get()?.change(session, handle, Counter::reset)
}

pub fn t_pvar_read(session: TPvarSession, handle: TPvarHandle, buf: Buffer) -> Result<()> {
    Tool::get()?.counter(session, handle)?.read(buf)
}

pub fn t_pvar_readreset(session: TPvarSession, handle: TPvarHandle, buf: Buffer) -> Result<()> {
    Tool::get()?.counter(session, handle)?.read_and_reset(buf)
}

pub fn t_pvar_write(session: TPvarSession, handle: TPvarHandle, buf: SendBuffer) -> Result<()> {
    Tool::get()?.counter(session, handle)?.write(buf)
}

pub fn t_category_get_num(num_cat: Out<i32>) -> Result<()> {
    give_count(CATEGORIES.len(), num_cat)
}

pub fn t_category_changed(update_number: Out<i32>) -> Result<()> {
    give_count(0, update_number)
}

pub fn t_category_get_index(name: Text, cat_index: Out<i32>) -> Result<()> {
    find(CATEGORIES.map(|(name, _)| Some(name)), name, cat_index)
}

pub fn t_category_get_info(
    cat_index: i32,
    name: TextOut,
    name_len: Out<i32>,
    desc: TextOut,
    desc_len: Out<i32>,
    num_cvars: Out<i32>,
    num_pvars: Out<i32>,
    num_categories: Out<i32>,
) -> Result<()> {
    let (known, description) = item(CATEGORIES, cat_index, "category")?;
    let [controls, counters] = members(cat_index)?;
    offer([(num_cvars, controls.end), (num_pvars, counters.end), (num_categories, 0)]);
    offer_text(known, name, name_len).and(offer_text(description, desc, desc_len))
}

pub fn t_category_get_cvars(cat_index: i32, len: i32, indices: ArrayMut<i32>) -> Result<()> {
    let [controls, _] = members(cat_index)?;
    give_indices(controls, len, indices)
}

pub fn t_category_get_pvars(cat_index: i32, len: i32, indices: ArrayMut<i32>) -> Result<()> {
    let [_, counters] = members(cat_index)?;
    give_indices(counters, len, indices)
}

pub fn t_category_get_categories(cat_index: i32, len: i32, indices: ArrayMut<i32>) -> Result<()> {
    members(cat_index).and_then(|_| give_indices(0..0, len, indices))
}

pub fn t_category_get_num_events(cat_index: i32, num_events: Out<i32>) -> Result<()> {
    members(cat_index).and_then(|_| num_events.set(0))
}

pub fn t_category_get_events(cat_index: i32, len: i32, indices: ArrayMut<i32>) -> Result<()> {
    members(cat_index).and_then(|_| give_indices(0..0, len, indices))
}

pub fn t_enum_get_info(
    enumtype: TEnum,
    _num: Out<i32>,
    _name: TextOut,
    _name_len: Out<i32>,
) -> Result<()> {
    refuse_handle(enumtype)
}

pub fn t_enum_get_item(
    enumtype: TEnum,
    _indx: i32,
    _value: Out<i32>,
    _name: TextOut,
    _name_len: Out<i32>,
) -> Result<()> {
    refuse_handle(enumtype)
}

pub fn t_source_get_num(num_sources: Out<i32>) -> Result<()> {
    give_count(0, num_sources)
}

pub fn t_source_get_info(
    source_index: i32,
    _name: TextOut,
    _name_len: Out<i32>,
    _desc: TextOut,
    _desc_len: Out<i32>,
    _ordering: Out<TSourceOrder>,
    _ticks_per_second: Out<LargeCount>,
    _max_ticks: Out<LargeCount>,
    _info: Out<Info>,
) -> Result<()> {
    item(None, source_index, "source")
}

pub fn t_source_get_timestamp(source_index: i32, _timestamp: Out<LargeCount>) -> Result<()> {
    item(None, source_index, "source")
}

pub fn t_event_get_num(num_events: Out<i32>) -> Result<()> {
    give_count(0, num_events)
}

pub fn t_event_get_index(name: Text, event_index: Out<i32>) -> Result<()> {
    find([], name, event_index)
}

pub fn t_event_get_info(
    event_index: i32,
    _name: TextOut,
    _name_len: Out<i32>,
    _verbosity: Out<i32>,
    _array_of_datatypes: ArrayMut<Datatype>,
    _array_of_displacements: ArrayMut<Aint>,
    _num_elements: Out<i32>,
    _enumtype: Out<TEnum>,
    _info: Out<Info>,
    _desc: TextOut,
    _desc_len: Out<i32>,
    _bind: Out<i32>,
) -> Result<()> {
    item(None, event_index, "event")
}

pub fn t_event_handle_alloc(
    event_index: i32,
    _obj_handle: Address,
    _info: Info,
    _event_registration: Out<TEventRegistration>,
) -> Result<()> {
    item(None, event_index, "event")
}

pub fn t_event_callback_get_info(
    event_registration: TEventRegistration,
    _cb_safety: TCbSafety,
    _info_used: Out<Info>,
) -> Result<()> {
    refuse_handle(event_registration)
}

pub fn t_event_callback_set_info(
    event_registration: TEventRegistration,
    _cb_safety: TCbSafety,
    _info: Info,
) -> Result<()> {
    refuse_handle(event_registration)
}

pub fn t_event_copy(event_instance: TEventInstance, _buffer: Buffer) -> Result<()> {
    refuse_handle(event_instance)
}

pub fn t_event_get_source(event_instance: TEventInstance, _source_index: Out<i32>) -> Result<()> {
    refuse_handle(event_instance)
}

pub fn t_event_get_timestamp(
    event_instance: TEventInstance,
    _event_timestamp: Out<LargeCount>,
) -> Result<()> {
    refuse_handle(event_instance)
}

pub fn t_event_handle_free(
    event_registration: TEventRegistration,
    _user_data: Address,
    _free_cb_function: TEventFreeCbFunction,
) -> Result<()> {
    refuse_handle(event_registration)
}

pub fn t_event_handle_get_info(
    event_registration: TEventRegistration,
    _info_used: Out<Info>,
) -> Result<()> {
    refuse_handle(event_registration)
}

pub fn t_event_handle_set_info(event_registration: TEventRegistration, _info: Info) -> Result<()> {
    refuse_handle(event_registration)
}

pub fn t_event_read(
    event_instance: TEventInstance,
    _element_index: i32,
    _buffer: Buffer,
) -> Result<()> {
    refuse_handle(event_instance)
}

pub fn t_event_register_callback(
    event_registration: TEventRegistration,
    _cb_safety: TCbSafety,
    _info: Info,
    _user_data: Address,
    _event_cb_function: TEventCbFunction,
) -> Result<()> {
    refuse_handle(event_registration)
}

pub fn t_event_set_dropped_handler(
    event_registration: TEventRegistration,
    _dropped_cb_function: TEventDroppedCbFunction,
) -> Result<()> {
    refuse_handle(event_registration)
}
