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
//! 5. Callbacks run on the library's thread, and touch only statics and the [`Request`] that is
//!    theirs. A value that one is shown stays the library's.
#![allow(unsafe_code)]

pub(crate) mod types;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use rustix::event::EventfdFlags;

use self::types::*;
use super::signals::Blocked;

pub(crate) const LIBRARY_NAME: &str = "libpmix.so.2";

/// The name of the threads that PMIx's library starts. They never act for the program.
pub const PMIX_THREAD_NAME: &CStr = c"rmpi-pmix";

/// How long a fetch waits for another node's server, and how often it looks for a reason not to.
const FETCH_PATIENCE: Duration = Duration::from_secs(60);
const FETCH_PAUSE: Duration = Duration::from_millis(10);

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
    get_nb = "PMIx_Get_nb"(*const Proc, *const Key, *const Info, usize, Got, *mut c_void) -> Status;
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

/// What `PMIx_Get_nb` may read until it calls back, which may be long after its caller has left.
struct Request {
    owner: Proc,
    key: Key,
    answer: mpsc::Sender<(Status, Option<Found>)>,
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

    /// Blocks for all ranks, and asks that what they have put be brought to every node.
    pub(crate) fn fence(&self) -> Result<(), String> {
        // SAFETY: rules 1 and 3.
        self.call("PMIx_Commit", |pmix| unsafe { (pmix.commit)() })?;
        let (all, collect) = (Proc { rank: RANK_WILDCARD, ..self.me }, Info::flag(COLLECT_DATA));
        // SAFETY: rules 1 to 3.
        self.call("PMIx_Fence", |pmix| unsafe { (pmix.fence)(&all, 1, &collect, 1) })
    }

    /// For what this node knows already. Without a `directive` the server waits for a missing key.
    pub(crate) fn get(
        &self,
        rank: u32,
        name: &str,
        directive: Option<&str>,
    ) -> Result<Found, String> {
        let (owner, directive) = (Proc { rank, ..self.me }, directive.map(Info::flag));
        let (info, count) = directive.as_ref().map_or((null(), 0), |info| (&raw const *info, 1));
        let (call, mut value) = (format!("PMIx_Get of `{name}`"), null_mut());
        // SAFETY: rules 1 to 3.
        self.call(&call, |pmix| unsafe {
            (pmix.get)(&owner, &key(name), info, count, &mut value)
        })?;
        // SAFETY: rule 4.
        let found = unsafe {
            let found = copy(value);
            match value.as_ref() {
                Some(Value { kind: STRING, data }) => libc::free(data.string.cast()),
                Some(Value { kind: BYTE_OBJECT, data }) => libc::free(data.bo.bytes.cast()),
                _ => {}
            }
            libc::free(value.cast());
            found
        };
        found.ok_or_else(|| format!("{call} gave a value of an unexpected type"))
    }

    /// Blocks for what `rank` has put. Open MPI's server asks that rank's node, and never answers
    /// once the rank has left, so the wait ends with the last fence.
    pub(crate) fn fetch(&self, rank: u32, name: &str) -> Result<Vec<u8>, String> {
        let (call, (answer, answered)) = (format!("PMIx_Get_nb of `{name}`"), mpsc::channel());
        self.call(&call, |pmix| {
            let owner = Proc { rank, ..self.me };
            let request = Box::into_raw(Box::new(Request { owner, key: key(name), answer }));
            // SAFETY: rules 1 to 3. Only `on_value` frees the request, so a refused one leaks.
            unsafe {
                let (owner, key) = (&raw const (*request).owner, &raw const (*request).key);
                (pmix.get_nb)(owner, key, null(), 0, on_value, request.cast())
            }
        })?;
        let began = Instant::now();
        while began.elapsed() < FETCH_PATIENCE
            && LAST_FENCE.get().is_none()
            && !SERVER_IS_LOST.load(Ordering::Acquire)
        {
            match answered.recv_timeout(FETCH_PAUSE) {
                Ok((SUCCESS, Some(Found::Bytes(bytes)))) => return Ok(bytes),
                Ok((status, _)) => {
                    self.functions.check(&call, status)?;
                    return Err(format!("{call} gave a value of an unexpected type"));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Err(format!("{call} got no answer"))
    }

    /// Enters a fence without waiting for it. There is one such.
    pub(crate) fn begin_last_fence(&self) -> Result<(), String> {
        // Under Slurm 22.05, a fence that collects nothing waits only for this node's ranks.
        let collect: &'static Info = Box::leak(Box::new(Info::flag(COLLECT_DATA)));
        self.call("PMIx_Fence_nb", |pmix| {
            // SAFETY: rules 1 to 3 and 5. No processes means the whole job.
            let status = unsafe { (pmix.fence_nb)(null(), 0, collect, 1, on_fence, null_mut()) };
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

/// # Safety
///
/// `value` is null, or a living one that the library has made.
unsafe fn copy(value: *const Value) -> Option<Found> {
    // SAFETY: its `kind` says which member is set, and a pointer in that is null or valid.
    unsafe {
        let Value { kind, data } = value.as_ref()?;
        let bytes = match *kind {
            UINT32 | INT => return Some(Found::Number(data.uint32)),
            STRING if !data.string.is_null() => CStr::from_ptr(data.string).to_bytes(),
            BYTE_OBJECT if data.bo.bytes.is_null() => &[],
            BYTE_OBJECT => std::slice::from_raw_parts(data.bo.bytes.cast(), data.bo.size),
            _ => return None,
        };
        Some(Found::Bytes(bytes.to_vec()))
    }
}

/// # Safety
///
/// Only the library calls it, once for each `request` of [`Client::fetch`].
unsafe extern "C" fn on_value(status: Status, value: *mut Value, request: *mut c_void) {
    // SAFETY: rule 5. A value means something only beside success.
    let (request, found) = unsafe {
        (
            Box::from_raw(request.cast::<Request>()),
            if status == SUCCESS { copy(value) } else { None },
        )
    };
    let _ = request.answer.send((status, found));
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
