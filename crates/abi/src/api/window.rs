//! One-sided communication, which is not supported.

use crate::prelude::*;

pub(crate) fn refuse(function: &str) -> i32 {
    let cause = format_args!("windows are not supported");
    Error::new(ERR_UNSUPPORTED_OPERATION, cause).raise(function, &())
}

unsupported! {
    pub fn accumulate(origin_addr: SendBuffer, origin_count: Count, origin_datatype: Datatype,
        target_rank: i32, target_disp: Aint, target_count: Count, target_datatype: Datatype,
        op: Op, win: Win);
    pub fn compare_and_swap(origin_addr: SendBuffer, compare_addr: SendBuffer,
        result_addr: Buffer, datatype: Datatype, target_rank: i32, target_disp: Aint, win: Win);
    pub fn fetch_and_op(origin_addr: SendBuffer, result_addr: Buffer, datatype: Datatype,
        target_rank: i32, target_disp: Aint, op: Op, win: Win);
    pub fn get(origin_addr: Buffer, origin_count: Count, origin_datatype: Datatype,
        target_rank: i32, target_disp: Aint, target_count: Count, target_datatype: Datatype,
        win: Win);
    pub fn get_accumulate(origin_addr: SendBuffer, origin_count: Count,
        origin_datatype: Datatype, result_addr: Buffer, result_count: Count,
        result_datatype: Datatype, target_rank: i32, target_disp: Aint, target_count: Count,
        target_datatype: Datatype, op: Op, win: Win);
    pub fn put(origin_addr: SendBuffer, origin_count: Count, origin_datatype: Datatype,
        target_rank: i32, target_disp: Aint, target_count: Count, target_datatype: Datatype,
        win: Win);
    pub fn raccumulate(origin_addr: SendBuffer, origin_count: Count, origin_datatype: Datatype,
        target_rank: i32, target_disp: Aint, target_count: Count, target_datatype: Datatype,
        op: Op, win: Win, request: Out<Request>);
    pub fn rget(origin_addr: Buffer, origin_count: Count, origin_datatype: Datatype,
        target_rank: i32, target_disp: Aint, target_count: Count, target_datatype: Datatype,
        win: Win, request: Out<Request>);
    pub fn rget_accumulate(origin_addr: SendBuffer, origin_count: Count,
        origin_datatype: Datatype, result_addr: Buffer, result_count: Count,
        result_datatype: Datatype, target_rank: i32, target_disp: Aint, target_count: Count,
        target_datatype: Datatype, op: Op, win: Win, request: Out<Request>);
    pub fn rput(origin_addr: SendBuffer, origin_count: Count, origin_datatype: Datatype,
        target_rank: i32, target_disp: Aint, target_count: Count, target_datatype: Datatype,
        win: Win, request: Out<Request>);
    pub fn win_allocate(size: Aint, disp_unit: DispUnit, info: Info, comm: Comm,
        baseptr: AddressOut, win: Out<Win>);
    pub fn win_allocate_shared(size: Aint, disp_unit: DispUnit, info: Info, comm: Comm,
        baseptr: AddressOut, win: Out<Win>);
    pub fn win_attach(win: Win, base: Address, size: Aint);
    pub fn win_call_errhandler(win: Win, errorcode: i32);
    pub fn win_complete(win: Win);
    pub fn win_create(base: Address, size: Aint, disp_unit: DispUnit, info: Info, comm: Comm,
        win: Out<Win>);
    pub fn win_create_dynamic(info: Info, comm: Comm, win: Out<Win>);
    pub fn win_delete_attr(win: Win, win_keyval: i32);
    pub fn win_detach(win: Win, base: SendBuffer);
    pub fn win_fence(assert: i32, win: Win);
    pub fn win_flush(rank: i32, win: Win);
    pub fn win_flush_all(win: Win);
    pub fn win_flush_local(rank: i32, win: Win);
    pub fn win_flush_local_all(win: Win);
    pub fn win_free(win: Out<Win>);
    pub fn win_get_attr(win: Win, win_keyval: i32, attribute_val: Address, flag: Out<i32>);
    pub fn win_get_errhandler(win: Win, errhandler: Out<Errhandler>);
    pub fn win_get_group(win: Win, group: Out<Group>);
    pub fn win_get_info(win: Win, info_used: Out<Info>);
    pub fn win_get_name(win: Win, win_name: TextOut, resultlen: Out<i32>);
    pub fn win_lock(lock_type: i32, rank: i32, assert: i32, win: Win);
    pub fn win_lock_all(assert: i32, win: Win);
    pub fn win_post(group: Group, assert: i32, win: Win);
    pub fn win_set_attr(win: Win, win_keyval: i32, attribute_val: Address);
    pub fn win_set_errhandler(win: Win, errhandler: Errhandler);
    pub fn win_set_info(win: Win, info: Info);
    pub fn win_set_name(win: Win, win_name: Text);
    pub fn win_shared_query(win: Win, rank: i32, size: Out<Aint>, disp_unit: DispUnitOut,
        baseptr: AddressOut);
    pub fn win_start(group: Group, assert: i32, win: Win);
    pub fn win_sync(win: Win);
    pub fn win_test(win: Win, flag: Out<i32>);
    pub fn win_unlock(rank: i32, win: Win);
    pub fn win_unlock_all(win: Win);
    pub fn win_wait(win: Win);
}
