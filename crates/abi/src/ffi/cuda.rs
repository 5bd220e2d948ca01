//! Telling CUDA's device pointers from the host's, in a program that has loaded the driver.
//!
//! CUDA's runtime loads the driver in its first call, which often comes after `MPI_Init`. Any other
//! program must not pay for that, so each buffer looks only at one word of the dynamic loader's: the
//! link from the last library that is known to a later one.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use rmpi::abi_support::{Label, Layout, Memory};
use rmpi_offload::raw::Home;

use crate::prelude::*;

/// The public start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    _address_name_and_dynamic_section: [usize; 3],
    next: AtomicUsize,
}

static ALWAYS: AtomicUsize = AtomicUsize::new(1);
/// A word that stays valid, and is zero only while the driver is not loaded.
static WATCHED: AtomicPtr<AtomicUsize> = AtomicPtr::new((&raw const ALWAYS).cast_mut());
static IS_LOADED: AtomicBool = AtomicBool::new(false);
/// How many libraries had ever been loaded at the last look.
static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
/// How often the loader has been asked, and has had no driver.
static VAIN_LOOKS: AtomicU64 = AtomicU64::new(0);
/// Watching a library keeps it loaded, so one is watched only once asking has cost 0.1 ms.
const VAIN_LOOKS_MAX: u64 = 4096;

/// Calls `visit` with each library's path and the count of loads, while it returns true.
fn for_each_library<F: FnMut(&CStr, u64) -> bool>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&CStr, u64) -> bool>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a library's description, and the argument below.
        unsafe {
            (!(*visit.cast::<F>())(CStr::from_ptr((*info).dlpi_name), (*info).dlpi_adds)).into()
        }
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

fn is_driver(path: &CStr) -> bool {
    path.to_bytes()
        .rsplit(|&byte| byte == b'/')
        .next()
        .is_some_and(|it| it.starts_with(b"libcuda.so"))
}

fn is_loaded() -> bool {
    if !IS_LOADED.load(Relaxed) {
        let (seen, mut loads) = (LOADS_SEEN.load(Acquire), 0);
        for_each_library(|path, count| {
            loads = count;
            if count != seen && is_driver(path) {
                IS_LOADED.store(true, Relaxed);
            }
            count != seen
        });
        if loads != seen {
            LOADS_SEEN.store(loads, Release);
        }
    }
    IS_LOADED.load(Relaxed)
}

/// From now on a buffer costs two loads, until the program loads another library.
fn watch_libraries() {
    let (mut last, mut has_driver) = (CString::default(), false);
    for_each_library(|path, _| {
        (last, has_driver) = (path.into(), has_driver || is_driver(path));
        true
    });
    let mut map: *mut LinkMap = std::ptr::null_mut();
    // SAFETY: the handle is never closed, so the library and its map stay.
    unsafe {
        let library = libc::dlopen(last.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if !has_driver
            && !library.is_null()
            && libc::dlinfo(library, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0
        {
            WATCHED.store(&raw mut (*map).next, Relaxed);
        }
    }
}

/// The device memory that `address` is in, if any.
#[inline(always)]
pub(super) fn home_of(address: usize) -> Option<Home> {
    #[cold]
    #[inline(never)]
    fn ask(address: usize) -> Option<Home> {
        if is_loaded() {
            // SAFETY: the driver is loaded.
            return unsafe { Home::of(address) };
        }
        if VAIN_LOOKS.fetch_add(1, Relaxed) % VAIN_LOOKS_MAX == VAIN_LOOKS_MAX - 1 {
            watch_libraries();
        }
        None
    }
    // SAFETY: the word stays valid, and the loader writes it whole.
    if unsafe { &*WATCHED.load(Relaxed) }.load(Relaxed) == 0 { None } else { ask(address) }
}

/// What `layout` picks around `base`, in `home`.
#[cold]
pub(super) fn memory(
    home: Home,
    base: usize,
    Layout(shape): Layout,
    label: Label,
) -> Result<Memory> {
    let rank = crate::process::get()?.world.rank();
    // SAFETY: rule 1.
    Ok(Memory::foreign(unsafe { home.open(rank, base, &shape) }?, shape.bytes(), label))
}

/// The kinds of memory that a buffer may lie in. A program may ask before it loads the driver.
pub fn memory_kinds() -> &'static str {
    if has_driver() { "mpi,system,cuda" } else { HOST_MEMORY_KINDS }
}

pub fn has_driver() -> bool {
    is_loaded() || std::path::Path::new("/proc/driver/nvidia/version").exists()
}

/// Those that a window may lie in.
pub const HOST_MEMORY_KINDS: &str = "mpi,system";
