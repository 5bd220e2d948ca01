//! PMIx's client library, loaded at run time.
//!
//! Rules:
//! 1. `libpmix.so.2` is what its name promises: its functions have the signatures of `pmix.h`, and
//!    any thread may call them. It is never unloaded.
//! 2. A pointer passed is null with a count of 0, or to a value of [`types`] that outlives the
//!    library's use of it. Strings end in a zero.
//! 3. No call runs beside `PMIx_Finalize` or after it: each holds `is_open` for reading.
//! 4. A value from `PMIx_Get` is ours, as is the string or the bytes in it. All are from `malloc`,
//!    and the value's `kind` says which member of its union is set.
//! 5. Callbacks run on the library's thread, and touch only statics.
#![allow(unsafe_code)]

pub(crate) mod types;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, PoisonError, RwLock};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use rustix::event::EventfdFlags;

use self::types::*;
use super::signals::Blocked;

pub(crate) const LIBRARY_NAME: &str = "libpmix.so.2";

/// The name of the threads that PMIx's library starts. They never act for the program.
pub const PMIX_THREAD_NAME: &CStr = c"rmpi-pmix";

/// Readable once either of the next two has changed.
static BELL: OnceLock<OwnedFd> = OnceLock::new();
static LAST_FENCE: OnceLock<Status> = OnceLock::new();
static SERVER_IS_LOST: AtomicBool = AtomicBool::new(false);

/// Declares [`Functions`], each with its symbol.
macro_rules! functions {
    ($($name:ident = $symbol:literal ($($argument:ty),*) -> $result:ty;)*) => {
        /// The loaded library.
        pub(crate) struct Functions { $($name: unsafe extern "C" fn($($argument),*) -> $result,)* }

        impl Functions {
            pub(crate) fn load(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: rule 1. The plugins of older releases need its symbols to be global.
                unsafe {
                    let library = Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL)?;
                    let library = std::mem::ManuallyDrop::new(library);
                    Ok(Self { $($name: *library.get($symbol)?,)* })
                }
            }
        }
    };
}

functions! {
    init = "PMIx_Init"(*mut Proc, *mut Info, usize) -> Status;
    finalize = "PMIx_Finalize"(*const Info, usize) -> Status;
    abort = "PMIx_Abort"(c_int, *const c_char, *mut Proc, usize) -> Status;
    put = "PMIx_Put"(u8, *const Key, *mut Value) -> Status;
    commit = "PMIx_Commit"() -> Status;
    get = "PMIx_Get"(*const Proc, *const Key, *const Info, usize, *mut *mut Value) -> Status;
    fence = "PMIx_Fence"(*const Proc, usize, *const Info, usize) -> Status;
    fence_nb = "PMIx_Fence_nb"(*const Proc, usize, *const Info, usize, Done, *mut c_void) -> Status;
    register = "PMIx_Register_event_handler"(
        *const Status, usize, *mut Info, usize, Handler, Registered, *mut c_void) -> ();
    error_string = "PMIx_Error_string"(Status) -> *const c_char;
}

impl Functions {
    fn check(&self, call: &str, status: Status) -> Result<(), String> {
        if matches!(status, SUCCESS | OPERATION_SUCCEEDED) {
            return Ok(());
        }
        // SAFETY: rule 1; it gives a static string for any number.
        let words = unsafe { CStr::from_ptr((self.error_string)(status)) };
        Err(format!("{call} failed with {} ({status})", words.to_string_lossy()))
    }
}

/// What a key holds, if it is of a type that rmpi reads.
pub(crate) enum Found {
    Number(u32),
    Bytes(Vec<u8>),
}

/// This process's connection to its PMIx server. Errors are in words.
pub(crate) struct Client {
    functions: Functions,
    me: Proc,
    is_open: RwLock<bool>,
}

impl Client {
    /// A process connects once.
    pub(crate) fn connect(functions: Functions) -> Result<Self, String> {
        static LOSSES: [Status; 2] = [ERR_LOST_CONNECTION, ERR_LOST_CONNECTION_TO_SERVER];
        let bell = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let bell = bell.map_err(|error| super::explain(&error.into()))?;
        BELL.set(bell).map_err(|_| "this process has connected before")?;

        let mut me = Proc { nspace: [0; _], rank: 0 };
        // SAFETY: rules 1 and 2.
        let status = as_library_thread(|| unsafe { (functions.init)(&mut me, null_mut(), 0) });
        functions.check("PMIx_Init", status)?;
        let (codes, count) = (LOSSES.as_ptr(), LOSSES.len());
        // SAFETY: rules 1, 2 and 5.
        unsafe { (functions.register)(codes, count, null_mut(), 0, on_loss, ignore, null_mut()) };
        Ok(Self { functions, me, is_open: RwLock::new(true) })
    }

    pub(crate) fn rank(&self) -> u32 {
        self.me.rank
    }

    fn call(&self, name: &str, call: impl FnOnce(&Functions) -> Status) -> Result<(), String> {
        match *self.is_open.read().unwrap_or_else(PoisonError::into_inner) {
            true => self.functions.check(name, call(&self.functions)),
            false => Err(format!("{name} came after the job's end")),
        }
    }

    pub(crate) fn put(&self, name: &str, bytes: &[u8]) -> Result<(), String> {
        let bo = ByteObject { bytes: bytes.as_ptr().cast_mut().cast(), size: bytes.len() };
        let mut value = Value { kind: BYTE_OBJECT, data: Data { envar: [0; 3] } };
        value.data.bo = bo;
        // SAFETY: rules 1 to 3; the library only copies the bytes.
        self.call("PMIx_Put", |pmix| unsafe { (pmix.put)(GLOBAL, &key(name), &mut value) })
    }

    /// Blocks for all ranks, and brings what they have put to every node's server.
    pub(crate) fn fence(&self) -> Result<(), String> {
        // SAFETY: rules 1 and 3.
        self.call("PMIx_Commit", |pmix| unsafe { (pmix.commit)() })?;
        let (all, collect) = (Proc { rank: RANK_WILDCARD, ..self.me }, Info::flag(COLLECT_DATA));
        // SAFETY: rules 1 to 3.
        self.call("PMIx_Fence", |pmix| unsafe { (pmix.fence)(&all, 1, &collect, 1) })
    }

    /// With `is_optional` the server is not asked, since it would wait for a key that nobody has put.
    pub(crate) fn get(&self, rank: u32, name: &str, is_optional: bool) -> Result<Found, String> {
        let (owner, optional) = (Proc { rank, ..self.me }, Info::flag(OPTIONAL));
        let (info, count) = if is_optional { (&raw const optional, 1) } else { (null(), 0) };
        let (call, mut value) = (format!("PMIx_Get of `{name}`"), null_mut());
        // SAFETY: rules 1 to 3.
        self.call(&call, |pmix| unsafe {
            (pmix.get)(&owner, &key(name), info, count, &mut value)
        })?;
        // SAFETY: it is from `PMIx_Get`.
        unsafe { take(value) }.ok_or_else(|| format!("{call} gave a value of an unexpected type"))
    }

    /// Enters a fence without waiting for it. There is one such.
    pub(crate) fn begin_last_fence(&self) -> Result<(), String> {
        self.call("PMIx_Fence_nb", |pmix| {
            // SAFETY: rules 1 to 3 and 5. No processes means the whole job.
            let status = unsafe { (pmix.fence_nb)(null(), 0, null(), 0, on_fence, null_mut()) };
            if status == OPERATION_SUCCEEDED {
                on_fence(SUCCESS, null_mut());
            }
            status
        })
    }

    /// Never blocks. It is an error that the server is gone.
    pub(crate) fn last_fence_is_over(&self) -> Result<bool, String> {
        let _ = rustix::io::read(self, &mut [0; 8]);
        match LAST_FENCE.get() {
            Some(&status) => self.functions.check("PMIx_Fence_nb", status).map(|()| true),
            None if SERVER_IS_LOST.load(Ordering::Acquire) => Err("its server is gone".into()),
            None => Ok(false),
        }
    }

    pub(crate) fn abort(&self, code: i32) {
        if !SERVER_IS_LOST.load(Ordering::Acquire) {
            // SAFETY: rules 1 to 3. No processes means the whole job.
            let abort =
                |pmix: &Functions| unsafe { (pmix.abort)(code, c"".as_ptr(), null_mut(), 0) };
            // The caller exits next, which is all that it could do about a failure.
            let _ = self.call("PMIx_Abort", abort);
        }
    }

    pub(crate) fn finalize(&self) {
        let mut is_open = self.is_open.write().unwrap_or_else(PoisonError::into_inner);
        if std::mem::take(&mut *is_open) {
            // SAFETY: rules 1 to 3.
            unsafe { (self.functions.finalize)(null(), 0) };
        }
    }
}

/// Readable when [`Client::last_fence_is_over`] has news.
impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        BELL.get().expect("`connect` made it").as_fd()
    }
}

/// Threads that `start` makes inherit this one's name and signal mask. A thread of its own would
/// not do: inside a library's constructor, it would wait for ever for the loader's lock.
fn as_library_thread<T>(start: impl FnOnce() -> T) -> T {
    let _blocked = Blocked::all();
    let name = rustix::thread::name().ok();
    let name = name.filter(|_| rustix::thread::set_name(PMIX_THREAD_NAME).is_ok());
    let outcome = start();
    let _ = name.map(|name| rustix::thread::set_name(&name));
    outcome
}

/// Copies and frees `value`.
///
/// # Safety
///
/// It is null, or what `PMIx_Get` gave.
unsafe fn take(value: *mut Value) -> Option<Found> {
    // SAFETY: rule 4.
    unsafe {
        let Value { kind, data } = value.as_ref()?;
        let copy = |bytes: *mut c_char, size| {
            let copy = std::slice::from_raw_parts(bytes.cast::<u8>(), size).to_vec();
            libc::free(bytes.cast());
            Found::Bytes(copy)
        };
        let found = match *kind {
            UINT32 | INT => Some(Found::Number(data.uint32)),
            STRING if !data.string.is_null() => Some(copy(data.string, libc::strlen(data.string))),
            BYTE_OBJECT if data.bo.bytes.is_null() => Some(Found::Bytes(Vec::new())),
            BYTE_OBJECT => Some(copy(data.bo.bytes, data.bo.size)),
            _ => None,
        };
        libc::free(value.cast());
        found
    }
}

fn ring() {
    let _ = BELL.get().map(|bell| rustix::io::write(bell, &1_u64.to_ne_bytes()));
}

extern "C" fn on_fence(status: Status, _: *mut c_void) {
    let _ = LAST_FENCE.set(status);
    ring();
}

extern "C" fn ignore(_: Status, _: usize, _: *mut c_void) {}

/// # Safety
///
/// Only the library calls it, with a `token` for `handled`.
unsafe extern "C" fn on_loss(
    _: usize,
    _: Status,
    _: *const Proc,
    _: *mut Info,
    _: usize,
    _: *mut Info,
    _: usize,
    handled: Option<Handled>,
    token: *mut c_void,
) {
    SERVER_IS_LOST.store(true, Ordering::Release);
    ring();
    if let Some(handled) = handled {
        // SAFETY: rules 1 and 2; a handler must call this once.
        unsafe { handled(EVENT_ACTION_COMPLETE, null_mut(), 0, None, null_mut(), token) };
    }
}
