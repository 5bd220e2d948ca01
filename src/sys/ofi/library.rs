//! Loads the library, and keeps it from changing the process more than it must.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, OnceLock};

use super::types::{FI_ERRNO_OFFSET, Fabric, FabricAttr, Info, Opaque};
use crate::sys::thread::while_deaf;

/// The name of the threads that a provider starts. They never act for the program.
pub(crate) const THREAD_NAME: &CStr = c"rmpi-ofi";

const PATH_VARIABLE: &str = "RMPI_LIBFABRIC";
const FILE_NAME: &str = "libfabric.so.1";
/// The newest API whose structs are those of the symbols below. From it on, efa writes by RDMA.
const API_VERSION_MAX: u32 = 1 << 16 | 18;

type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const Info,
    *mut *mut Info,
) -> c_int;

/// The functions that the library exports. All others are in its objects' tables.
pub(crate) struct Library {
    version: u32,
    pub(super) get_info: GetInfo,
    pub(super) duplicate_info: unsafe extern "C" fn(*const Info) -> *mut Info,
    pub(super) free_info: unsafe extern "C" fn(*mut Info),
    pub(super) fabric: unsafe extern "C" fn(*mut FabricAttr, *mut *mut Fabric, Opaque) -> c_int,
    describe_error: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// The first call loads it, for a job of so many `ranks`. An error is in words, with the cure.
    pub(crate) fn get(ranks: usize) -> Result<&'static Self, String> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        let load = || {
            // Without a cache the library hooks no allocator, and closing a registration ends access.
            default_variables(&[
                ("FI_MR_CACHE_MONITOR", "disabled".into()),
                ("FI_MR_CACHE_MAX_COUNT", "0".into()),
                // rxm sizes its completion queue by this, and otherwise answers a call after 10 ms.
                ("FI_UNIVERSE_SIZE", ranks.max(64).to_string()),
                ("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000".into()),
                // Before Linux 5.12, a fork would otherwise part a registered page from its card.
                ("RDMAV_FORK_SAFE", "1".into()),
            ]);
            as_library_thread(Self::load).map_err(|cause| {
                format!(
                    "libfabric cannot be loaded ({cause}); install it, or give its path in \
                     {PATH_VARIABLE}"
                )
            })
        };
        LOADED.get_or_init(load).as_ref().map_err(String::clone)
    }

    fn load() -> Result<Self, String> {
        let path = std::env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty());
        let path = CString::new(path.unwrap_or(FILE_NAME.into()).into_vec());
        let path = path.expect("a variable holds no zero");
        // SAFETY: rule 1.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            return Err(loader_error());
        }
        // SAFETY: rule 1. A symbol's version fixes the layouts, whatever the library's own.
        unsafe {
            let version: unsafe extern "C" fn() -> u32 =
                function(handle, c"fi_version", c"FABRIC_1.0")?;
            Ok(Self {
                version: version(),
                get_info: function(handle, c"fi_getinfo", c"FABRIC_1.3")?,
                duplicate_info: function(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
                free_info: function(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
                fabric: function(handle, c"fi_fabric", c"FABRIC_1.1")?,
                describe_error: function(handle, c"fi_strerror", c"FABRIC_1.0")?,
            })
        }
    }

    /// Such as `1.17`.
    pub(crate) fn version(&self) -> String {
        format!("{}.{}", self.major(), self.version & 0xffff)
    }

    pub(super) fn major(&self) -> u32 {
        self.version >> 16
    }

    pub(super) fn api_version(&self) -> u32 {
        self.version.min(API_VERSION_MAX)
    }

    /// Makes an error of what `call` returned, if that is negative.
    #[inline]
    pub(super) fn check(&self, call: &str, outcome: c_int) -> io::Result<()> {
        if outcome < 0 { Err(self.error(call, outcome.wrapping_neg())) } else { Ok(()) }
    }

    #[cold]
    pub(super) fn error(&self, call: &str, code: c_int) -> io::Error {
        let kind = match code {
            ..FI_ERRNO_OFFSET => io::Error::from_raw_os_error(code).kind(),
            _ => io::ErrorKind::Other,
        };
        // SAFETY: rule 1; it gives a static string for any number.
        let words = unsafe { text((self.describe_error)(code)) };
        let advice = if code == libc::EMFILE { "; raise the limit with `ulimit -n`" } else { "" };
        io::Error::new(kind, format!("{call}: {words}{advice}"))
    }
}

/// # Safety
/// `handle` is from `dlopen`, and `F` is the pointer type of the function `name`.
unsafe fn function<F>(handle: Opaque, name: &CStr, version: &CStr) -> Result<F, String> {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_env = "gnu")]
        let address = libc::dlvsym(handle, name.as_ptr(), version.as_ptr());
        // musl knows no versions. Later ones have only added fields to what the library allocates.
        #[cfg(not(target_env = "gnu"))]
        let (address, _) = (libc::dlsym(handle, name.as_ptr()), version);
        if address.is_null() { Err(loader_error()) } else { Ok(std::mem::transmute_copy(&address)) }
    }
}

fn loader_error() -> String {
    // SAFETY: the text is this thread's until its next call of the loader.
    unsafe { text(libc::dlerror()) }
}

/// # Safety
/// `string` is null, or ends in a zero.
pub(super) unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// Threads that `start` makes inherit a name and a signal mask that keep them out of the program's way.
pub(super) fn as_library_thread<T>(start: impl FnOnce() -> T) -> T {
    let name = rustix::thread::name().ok();
    let name = name.filter(|_| rustix::thread::set_name(THREAD_NAME).is_ok());
    let outcome = keeping_signal_handlers(|| while_deaf(start));
    let _ = name.map(|name| rustix::thread::set_name(&name));
    outcome
}

/// The PSM libraries, which some builds link, take over these signals as they load, which a provider
/// may do at the first `fi_getinfo`. A crash would then leave a file and look like an exit.
fn keeping_signal_handlers<T>(load: impl FnOnce() -> T) -> T {
    use libc::{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};
    // Ranks that are threads must not take the library's handlers for the program's.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    let actions = [SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM].map(|signal| {
        // SAFETY: all zeroes is an action, and the call only fills it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            (signal, action)
        }
    });
    let outcome = load();
    for (signal, action) in actions {
        // SAFETY: it is the action that the signal had.
        unsafe { libc::sigaction(signal, &action, null_mut()) };
    }
    outcome
}

/// Sets the variables that are not set, since the library has no other way to be told.
///
/// `setenv` may free the list under another thread's `getenv`. So this puts a longer copy in its
/// place, and frees nothing.
fn default_variables(defaults: &[(&str, String)]) {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    // SAFETY: the list is null or ends in a null, and whoever changes it while other threads run has
    // broken the promise of `set_var`. Readers find either list whole.
    unsafe {
        let list = AtomicPtr::from_ptr(&raw mut environ);
        let (old, mut entries) = (list.load(Ordering::Acquire), Vec::new());
        while !old.is_null() && !(*old.add(entries.len())).is_null() {
            entries.push(*old.add(entries.len()));
        }
        for (name, value) in defaults.iter().filter(|(name, _)| std::env::var_os(name).is_none()) {
            entries.push(CString::new(format!("{name}={value}")).expect("no zero").into_raw());
        }
        entries.push(null_mut());
        list.store(entries.leak().as_mut_ptr(), Ordering::Release);
    }
}
