//! The tool interface, which is not supported.

use crate::prelude::ERR_UNSUPPORTED_OPERATION;

/// Its errors go to no handler.
pub(crate) fn refuse(_function: &str) -> i32 {
    ERR_UNSUPPORTED_OPERATION
}

unsupported! {
    pub fn t_category_changed(update_number: Out<i32>);
    pub fn t_category_get_categories(cat_index: i32, len: i32, indices: ArrayMut<i32>);
    pub fn t_category_get_cvars(cat_index: i32, len: i32, indices: ArrayMut<i32>);
    pub fn t_category_get_events(cat_index: i32, len: i32, indices: ArrayMut<i32>);
    pub fn t_category_get_index(name: Text, cat_index: Out<i32>);
    pub fn t_category_get_info(cat_index: i32, name: TextOut, name_len: Out<i32>, desc: TextOut,
        desc_len: Out<i32>, num_cvars: Out<i32>, num_pvars: Out<i32>, num_categories: Out<i32>);
    pub fn t_category_get_num(num_cat: Out<i32>);
    pub fn t_category_get_num_events(cat_index: i32, num_events: Out<i32>);
    pub fn t_category_get_pvars(cat_index: i32, len: i32, indices: ArrayMut<i32>);
    pub fn t_cvar_get_index(name: Text, cvar_index: Out<i32>);
    pub fn t_cvar_get_info(cvar_index: i32, name: TextOut, name_len: Out<i32>,
        verbosity: Out<i32>, datatype: Out<Datatype>, enumtype: Out<TEnum>, desc: TextOut,
        desc_len: Out<i32>, bind: Out<i32>, scope: Out<i32>);
    pub fn t_cvar_get_num(num_cvar: Out<i32>);
    pub fn t_cvar_handle_alloc(cvar_index: i32, obj_handle: Address, handle: Out<TCvarHandle>,
        count: Out<i32>);
    pub fn t_cvar_handle_free(handle: Out<TCvarHandle>);
    pub fn t_cvar_read(handle: TCvarHandle, buf: Buffer);
    pub fn t_cvar_write(handle: TCvarHandle, buf: SendBuffer);
    pub fn t_enum_get_info(enumtype: TEnum, num: Out<i32>, name: TextOut, name_len: Out<i32>);
    pub fn t_enum_get_item(enumtype: TEnum, indx: i32, value: Out<i32>, name: TextOut,
        name_len: Out<i32>);
    pub fn t_event_callback_get_info(event_registration: TEventRegistration,
        cb_safety: TCbSafety, info_used: Out<Info>);
    pub fn t_event_callback_set_info(event_registration: TEventRegistration,
        cb_safety: TCbSafety, info: Info);
    pub fn t_event_copy(event_instance: TEventInstance, buffer: Buffer);
    pub fn t_event_get_index(name: Text, event_index: Out<i32>);
    pub fn t_event_get_info(event_index: i32, name: TextOut, name_len: Out<i32>,
        verbosity: Out<i32>, array_of_datatypes: ArrayMut<Datatype>,
        array_of_displacements: ArrayMut<Aint>, num_elements: Out<i32>, enumtype: Out<TEnum>,
        info: Out<Info>, desc: TextOut, desc_len: Out<i32>, bind: Out<i32>);
    pub fn t_event_get_num(num_events: Out<i32>);
    pub fn t_event_get_source(event_instance: TEventInstance, source_index: Out<i32>);
    pub fn t_event_get_timestamp(event_instance: TEventInstance, event_timestamp: Out<LargeCount>);
    pub fn t_event_handle_alloc(event_index: i32, obj_handle: Address, info: Info,
        event_registration: Out<TEventRegistration>);
    pub fn t_event_handle_free(event_registration: TEventRegistration, user_data: Address,
        free_cb_function: TEventFreeCbFunction);
    pub fn t_event_handle_get_info(event_registration: TEventRegistration, info_used: Out<Info>);
    pub fn t_event_handle_set_info(event_registration: TEventRegistration, info: Info);
    pub fn t_event_read(event_instance: TEventInstance, element_index: i32, buffer: Buffer);
    pub fn t_event_register_callback(event_registration: TEventRegistration,
        cb_safety: TCbSafety, info: Info, user_data: Address, event_cb_function: TEventCbFunction);
    pub fn t_event_set_dropped_handler(event_registration: TEventRegistration,
        dropped_cb_function: TEventDroppedCbFunction);
    pub fn t_finalize();
    pub fn t_init_thread(required: i32, provided: Out<i32>);
    pub fn t_pvar_get_index(name: Text, var_class: i32, pvar_index: Out<i32>);
    pub fn t_pvar_get_info(pvar_index: i32, name: TextOut, name_len: Out<i32>,
        verbosity: Out<i32>, var_class: Out<i32>, datatype: Out<Datatype>, enumtype: Out<TEnum>,
        desc: TextOut, desc_len: Out<i32>, bind: Out<i32>, readonly: Out<i32>,
        continuous: Out<i32>, atomic: Out<i32>);
    pub fn t_pvar_get_num(num_pvar: Out<i32>);
    pub fn t_pvar_handle_alloc(session: TPvarSession, pvar_index: i32, obj_handle: Address,
        handle: Out<TPvarHandle>, count: Out<i32>);
    pub fn t_pvar_handle_free(session: TPvarSession, handle: Out<TPvarHandle>);
    pub fn t_pvar_read(session: TPvarSession, handle: TPvarHandle, buf: Buffer);
    pub fn t_pvar_readreset(session: TPvarSession, handle: TPvarHandle, buf: Buffer);
    pub fn t_pvar_reset(session: TPvarSession, handle: TPvarHandle);
    pub fn t_pvar_session_create(session: Out<TPvarSession>);
    pub fn t_pvar_session_free(session: Out<TPvarSession>);
    pub fn t_pvar_start(session: TPvarSession, handle: TPvarHandle);
    pub fn t_pvar_stop(session: TPvarSession, handle: TPvarHandle);
    pub fn t_pvar_write(session: TPvarSession, handle: TPvarHandle, buf: SendBuffer);
    pub fn t_source_get_info(source_index: i32, name: TextOut, name_len: Out<i32>, desc: TextOut,
        desc_len: Out<i32>, ordering: Out<TSourceOrder>, ticks_per_second: Out<LargeCount>,
        max_ticks: Out<LargeCount>, info: Out<Info>);
    pub fn t_source_get_num(num_sources: Out<i32>);
    pub fn t_source_get_timestamp(source_index: i32, timestamp: Out<LargeCount>);
}
