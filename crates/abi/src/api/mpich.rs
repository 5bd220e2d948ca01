//! What only MPICH's ABI has. Most of it is for that library's Fortran and C++ bindings, which call
//! the names that begin with `ii_` as `MPII_`.

use super::attribute::comm_get_attr;
use super::window::win_get_attr;
use crate::object::request::Generalized;
use crate::prelude::*;
use crate::process;

/// Names functions for the build script alone.
macro_rules! unsupported {
    ($($name:ident)*) => {};
}

// A library that binds at load needs these to exist, though its program may never call them.
unsupported! {
    x_allreduce_enqueue x_allreduce_enqueue_c x_irecv_enqueue x_irecv_enqueue_c x_isend_enqueue
    x_isend_enqueue_c x_recv_enqueue x_recv_enqueue_c x_send_enqueue x_send_enqueue_c
    x_wait_enqueue x_waitall_enqueue

    x_comm_get_stream x_info_set_hex x_start_progress_thread x_stop_progress_thread
    x_stream_comm_create x_stream_comm_create_multiplex x_stream_create x_stream_free
    x_stream_irecv x_stream_irecv_c x_stream_isend x_stream_isend_c x_stream_progress
    x_stream_recv x_stream_recv_c x_stream_send x_stream_send_c

    x_threadcomm_finish x_threadcomm_free x_threadcomm_init x_threadcomm_start

    x_async_start x_grequest_class_allocate x_grequest_class_create x_grequest_start x_type_iov
    x_type_iov_len

    ii_errhandler_set_cxx ii_op_set_cxx
}

pub(crate) fn refuse() -> Result<()> {
    fail!(ERR_UNSUPPORTED_OPERATION, "rmpi does not have this extension of MPICH's")
}

pub fn x_comm_test_threadcomm(comm: Comm, flag: Out<i32>) -> Result<()> {
    comm.get().and_then(|_| flag.set(0))
}

pub fn x_comm_failure_ack(comm: Comm) -> Result<()> {
    comm.get()?.core().map(|core| _ = core.acknowledge_failures(usize::MAX))
}

pub fn x_comm_failure_get_acked(comm: Comm, failedgrp: Out<Group>) -> Result<()> {
    let (comm, core) = (comm.get()?, comm.get()?.core()?);
    let acknowledged = 0..core.acknowledge_failures(0);
    let group = rmpi::abi_support::failed_group(core)?.include(acknowledged)?;
    failedgrp.set(Members::handle_of(group, comm.session.clone()))
}

pub fn x_request_is_complete(request: Request) -> i32 {
    let Some((request, process)) = request.find().zip(process::get().ok()) else { return 1 };
    (!request.is_active() || request.is_done(&process.driver.lock().tickets())).into()
}

pub fn x_query_cuda_support() -> i32 {
    cuda::has_driver().into()
}

pub fn x_query_hip_support() -> i32 {
    0
}

pub fn x_query_ze_support() -> i32 {
    0
}

#[allow(non_snake_case, reason = "it gives the symbol its capitals")]
pub fn x_GPU_query_support(gpu_type: i32, is_supported: Out<i32>) -> Result<()> {
    match gpu_type {
        0 => is_supported.set(x_query_cuda_support()),
        1 | 2 => is_supported.set(0),
        _ => fail!(ERR_ARG, "{gpu_type} is none of MPIX_GPU_SUPPORT_CUDA, _ZE and _HIP"),
    }
}

pub fn x_delete_error_class(errorclass: i32) -> Result<()> {
    super::errors::remove_error_class(errorclass)
}

pub fn x_delete_error_code(errorcode: i32) -> Result<()> {
    super::errors::remove_error_code(errorcode)
}

pub fn x_delete_error_string(errorcode: i32) -> Result<()> {
    super::errors::remove_error_string(errorcode)
}

// A status has one layout in all languages.

pub fn status_c2f08(c_status: StatusIn, f08_status: StatusOut) -> Result<()> {
    f08_status.set(c_status.get()?)
}

pub fn status_f082c(f08_status: StatusIn, c_status: StatusOut) -> Result<()> {
    c_status.set(f08_status.get()?)
}

pub fn status_f082f(f08_status: StatusIn, f_status: StatusOut) -> Result<()> {
    f_status.set(f08_status.get()?)
}

pub fn status_f2f08(f_status: StatusIn, f08_status: StatusOut) -> Result<()> {
    f08_status.set(f_status.get()?)
}

pub fn x_op_create_x(
    function: StatefulUserFunction,
    destructor: DestructorFunction,
    commute: i32,
    state: Address,
    op: Out<Op>,
) -> Result<()> {
    Reduction::create(function.operator(state, destructor), commute, op)
}

pub fn x_comm_create_errhandler_x(
    function: StatefulErrhandlerFunction,
    destructor: DestructorFunction,
    state: Address,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    Handler::create::<Communicator>(function.handler(state, destructor), errhandler)
}

pub fn x_file_create_errhandler_x(
    function: StatefulErrhandlerFunction,
    destructor: DestructorFunction,
    state: Address,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    Handler::create::<OpenFile>(function.handler(state, destructor), errhandler)
}

pub fn x_session_create_errhandler_x(
    function: StatefulErrhandlerFunction,
    destructor: DestructorFunction,
    state: Address,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    Handler::create::<SessionState>(function.handler(state, destructor), errhandler)
}

pub fn x_win_create_errhandler_x(
    function: StatefulErrhandlerFunction,
    destructor: DestructorFunction,
    state: Address,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    Handler::create::<Window>(function.handler(state, destructor), errhandler)
}

pub fn ii_grequest_set_lang_f77(request: Request) -> Result<()> {
    request.get()?.activity::<Generalized>("generalised").map(Generalized::call_as_fortran)
}

pub fn ii_keyval_set_proxy(key: i32, copy: CopyProxy, delete: DeleteProxy) -> Result<()> {
    Keyval::call_through(key, copy, delete)
}

/// Whether the `kind` that the bindings give with an attribute means an integer, and no pointer.
fn is_integer(kind: i32) -> bool {
    kind & 1 != 0
}

pub fn ii_comm_set_attr(comm: Comm, key: i32, value: Address, kind: i32) -> Result<()> {
    comm.get()?.attributes.store(comm, key, Attribute::new(value, is_integer(kind)))
}

pub fn ii_type_set_attr(datatype: Datatype, key: i32, value: Address, kind: i32) -> Result<()> {
    datatype.get()?.attributes.store(datatype, key, Attribute::new(value, is_integer(kind)))
}

pub fn ii_win_set_attr(win: Win, key: i32, value: Address, kind: i32) -> Result<()> {
    win.get()?.attributes.store(win, key, Attribute::new(value, is_integer(kind)))
}

/// C's name for a predefined key. Fortran's is one more.
fn predefined(key: i32) -> Option<i32> {
    (key >= TAG_UB).then(|| (key - 1) | 1)
}

fn give(known: Option<Attribute>, value: AddressOut, flag: Out<i32>, kind: i32) -> Result<()> {
    let Some(known) = known else { return flag.set(0) };
    value.set(if is_integer(kind) { known.word() } else { known.for_c() }).and(flag.set(1))
}

pub fn ii_comm_get_attr(
    comm: Comm,
    key: i32,
    value: AddressOut,
    flag: Out<i32>,
    kind: i32,
) -> Result<()> {
    let Some(key) = predefined(key) else {
        return give(comm.get()?.attributes.load::<Communicator>(key)?, value, flag, kind);
    };
    comm_get_attr(comm, key, value, flag)?;
    if is_integer(kind) && flag.get()? != 0 { value.follow::<i32>() } else { Ok(()) }
}

pub fn ii_type_get_attr(
    datatype: Datatype,
    key: i32,
    value: AddressOut,
    flag: Out<i32>,
    kind: i32,
) -> Result<()> {
    give(datatype.get()?.attributes.load::<Type>(key)?, value, flag, kind)
}

pub fn ii_win_get_attr(
    win: Win,
    key: i32,
    value: AddressOut,
    flag: Out<i32>,
    kind: i32,
) -> Result<()> {
    let Some(key) = predefined(key) else {
        return give(win.get()?.attributes.load::<Window>(key)?, value, flag, kind);
    };
    win_get_attr(win, key, value, flag)?;
    match key {
        _ if key == WIN_BASE || !is_integer(kind) => Ok(()),
        WIN_SIZE => value.follow::<Aint>(),
        _ => value.follow::<i32>(),
    }
}
