//! The few types and constants of `pmix_common.h` that a client needs. They are the same in all
//! releases whose library is `libpmix.so.2`.

use std::ffi::{c_char, c_int, c_void};

pub(crate) type Status = c_int;

pub(super) const SUCCESS: Status = 0;
pub(super) const OPERATION_SUCCEEDED: Status = -157;
pub(super) const ERR_LOST_CONNECTION: Status = -61;
/// What releases before 4 say for [`ERR_LOST_CONNECTION`].
pub(super) const ERR_LOST_CONNECTION_TO_SERVER: Status = -101;
pub(super) const EVENT_ACTION_COMPLETE: Status = -334;

/// The owner of what is known of the whole job.
pub(crate) const RANK_WILDCARD: u32 = u32::MAX - 1;
pub(super) const GLOBAL: u8 = 3;

pub(super) const BOOL: u16 = 1;
pub(super) const STRING: u16 = 3;
pub(super) const INT: u16 = 6;
pub(super) const UINT32: u16 = 14;
pub(super) const BYTE_OBJECT: u16 = 27;

pub(crate) const JOB_SIZE: &str = "pmix.job.size";
pub(crate) const APPNUM: &str = "pmix.appnum";
pub(crate) const NODEID: &str = "pmix.nodeid";
pub(crate) const ANL_MAP: &str = "pmix.anlmap";
pub(super) const COLLECT_DATA: &str = "pmix.collect";
/// Has a get look no further than this process.
pub(crate) const OPTIONAL: &str = "pmix.optional";
/// Has a get look no further than this node's server.
pub(crate) const IMMEDIATE: &str = "pmix.immediate";

pub(super) type Key = [u8; 512];

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Proc {
    pub(super) nspace: [u8; 256],
    pub(super) rank: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct ByteObject {
    pub(super) bytes: *mut c_char,
    pub(super) size: usize,
}

#[repr(C)]
pub(super) union Data {
    pub(super) flag: bool,
    pub(super) string: *mut c_char,
    pub(super) uint32: u32,
    pub(super) bo: ByteObject,
    /// Stands for `pmix_envar_t`, the largest member.
    pub(super) envar: [usize; 3],
}

#[repr(C)]
pub(super) struct Value {
    pub(super) kind: u16,
    pub(super) data: Data,
}

#[repr(C)]
pub(super) struct Info {
    pub(super) key: Key,
    pub(super) flags: u32,
    pub(super) value: Value,
}

impl Info {
    /// The directive `name`, turned on.
    pub(super) fn flag(name: &str) -> Self {
        let mut data = Data { envar: [0; 3] };
        data.flag = true;
        Self { key: key(name), flags: 0, value: Value { kind: BOOL, data } }
    }
}

pub(super) fn key(name: &str) -> Key {
    let mut key = [0; size_of::<Key>()];
    assert!(name.len() < key.len(), "keys are rmpi's own, and short");
    key[..name.len()].copy_from_slice(name.as_bytes());
    key
}

/// `pmix_op_cbfunc_t`.
pub(super) type Done = extern "C" fn(Status, *mut c_void);
/// `pmix_value_cbfunc_t`.
pub(super) type Got = unsafe extern "C" fn(Status, *mut Value, *mut c_void);
/// `pmix_event_notification_cbfunc_fn_t`.
pub(super) type Handled =
    unsafe extern "C" fn(Status, *mut Info, usize, Option<Done>, *mut c_void, *mut c_void);
/// `pmix_notification_fn_t`.
pub(super) type Handler = unsafe extern "C" fn(
    usize,
    Status,
    *const Proc,
    *mut Info,
    usize,
    *mut Info,
    usize,
    Option<Handled>,
    *mut c_void,
);
/// `pmix_hdlr_reg_cbfunc_t`.
pub(super) type Registered = extern "C" fn(Status, usize, *mut c_void);

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    #[ignore = "needs libpmix-dev: run tests/cluster/run"]
    fn the_bindings_agree_with_the_headers() {
        let numbers: [(&str, i64); _] = [
            ("sizeof(pmix_status_t)", size_of::<Status>() as _),
            ("sizeof(pmix_key_t)", size_of::<Key>() as _),
            ("sizeof(pmix_scope_t)", size_of_val(&GLOBAL) as _),
            ("sizeof(pmix_data_type_t)", size_of_val(&BOOL) as _),
            ("sizeof(pmix_info_directives_t)", size_of::<u32>() as _),
            ("sizeof(pmix_proc_t)", size_of::<Proc>() as _),
            ("offsetof(pmix_proc_t, rank)", offset_of!(Proc, rank) as _),
            ("sizeof(pmix_byte_object_t)", size_of::<ByteObject>() as _),
            ("offsetof(pmix_byte_object_t, size)", offset_of!(ByteObject, size) as _),
            ("sizeof(pmix_value_t)", size_of::<Value>() as _),
            ("offsetof(pmix_value_t, data)", offset_of!(Value, data) as _),
            ("sizeof(pmix_info_t)", size_of::<Info>() as _),
            ("_Alignof(pmix_info_t)", align_of::<Info>() as _),
            ("offsetof(pmix_info_t, flags)", offset_of!(Info, flags) as _),
            ("offsetof(pmix_info_t, value)", offset_of!(Info, value) as _),
            ("PMIX_SUCCESS", SUCCESS.into()),
            ("PMIX_OPERATION_SUCCEEDED", OPERATION_SUCCEEDED.into()),
            ("PMIX_ERR_LOST_CONNECTION", ERR_LOST_CONNECTION.into()),
            ("PMIX_ERR_LOST_CONNECTION_TO_SERVER", ERR_LOST_CONNECTION_TO_SERVER.into()),
            ("PMIX_EVENT_ACTION_COMPLETE", EVENT_ACTION_COMPLETE.into()),
            ("PMIX_RANK_WILDCARD", RANK_WILDCARD.into()),
            ("PMIX_GLOBAL", GLOBAL.into()),
            ("PMIX_BOOL", BOOL.into()),
            ("PMIX_STRING", STRING.into()),
            ("PMIX_INT", INT.into()),
            ("PMIX_UINT32", UINT32.into()),
            ("PMIX_BYTE_OBJECT", BYTE_OBJECT.into()),
        ];
        let keys = [
            ("JOB_SIZE", JOB_SIZE),
            ("APPNUM", APPNUM),
            ("NODEID", NODEID),
            ("ANL_MAP", ANL_MAP),
            ("COLLECT_DATA", COLLECT_DATA),
            ("OPTIONAL", OPTIONAL),
            ("IMMEDIATE", IMMEDIATE),
        ];
        let claims = (numbers.iter().map(|(theirs, ours)| format!("({theirs}) == {ours}")))
            .chain(keys.map(|(name, ours)| format!("!__builtin_strcmp(PMIX_{name}, \"{ours}\")")));
        let source: String =
            claims.map(|claim| format!("_Static_assert({claim}, \"\");\n")).collect();

        let script =
            "cc $(pkg-config --cflags pmix) -include stddef.h -include pmix.h -fsyntax-only -xc -";
        let mut compiler =
            Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "{source}");
    }
}
