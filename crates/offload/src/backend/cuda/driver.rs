//! The driver's library, its errors and its contexts.
//!
//! Rule: nothing calls the driver before [`start`] has succeeded, since cudarc panics on a library or
//! a function that is missing.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUcontext, CUdevice, CUdevice_attribute, CUresult};

use crate::backend::{Found, Outcome};

/// The first that can list a kernel's parameters.
const VERSION_MIN: i32 = 12_040;

pub(crate) fn check(result: CUresult) -> Outcome<()> {
    if result == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = c"an unknown error".as_ptr();
    // SAFETY: it gives a static string, or null for a code that it does not know.
    let text = unsafe {
        let _ = sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }
    };
    Err(format!("{} ({result:?})", text.to_string_lossy()))
}

/// What `call` writes through its argument.
///
/// # Safety
/// It does write it, if it succeeds.
pub(crate) unsafe fn fetch<T>(call: impl FnOnce(*mut T) -> CUresult) -> Outcome<T> {
    let mut value = MaybeUninit::uninit();
    check(call(value.as_mut_ptr()))?;
    // SAFETY: the caller's promise.
    Ok(unsafe { value.assume_init() })
}

pub(crate) fn start() -> Outcome<()> {
    static STARTED: OnceLock<Outcome<()>> = OnceLock::new();
    // SAFETY: the library is there before it is called, and every version has these two functions.
    let start = || unsafe {
        if !sys::is_culib_present() {
            return Err("there is no CUDA driver: libcuda.so.1 cannot be loaded".into());
        }
        let version = fetch(|version| sys::cuDriverGetVersion(version))?;
        if version < VERSION_MIN {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(format!(
                "the driver is for CUDA {major}.{minor}, but 12.4 or later is needed"
            ));
        }
        check(sys::cuInit(0)).map_err(|cause| format!("the CUDA driver does not start: {cause}"))
    };
    STARTED.get_or_init(start).clone()
}

/// What `call` writes into a buffer of the length that it is given.
fn text(call: impl FnOnce(*mut c_char, i32) -> CUresult) -> Outcome<String> {
    let mut bytes = [0_u8; 256];
    check(call(bytes.as_mut_ptr().cast(), bytes.len() as i32 - 1))?;
    Ok(CStr::from_bytes_until_nul(&bytes).expect("the last is zero").to_string_lossy().into())
}

pub(crate) fn devices() -> Outcome<Vec<Found>> {
    start()?;
    // SAFETY: the rule, and each call gets room for its answer.
    unsafe {
        let describe = |ordinal| {
            let device = fetch(|device| sys::cuDeviceGet(device, ordinal))?;
            let address = text(|into, room| sys::cuDeviceGetPCIBusId(into, room, device));
            Ok(Found { pci_address: address.ok().map(|it| it.to_lowercase()), is_processor: false })
        };
        (0..fetch(|count| sys::cuDeviceGetCount(count))?).map(describe).collect()
    }
}

/// A context that is never destroyed: a device's primary one, which is retained for good, or one that
/// a C program's memory lies in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Context {
    handle: CUcontext,
    device: CUdevice,
}

// SAFETY: any thread may use a context.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    /// The context `handle` on the device `ordinal`, or with null the primary one, which is also that
    /// of CUDA's runtime and of the libraries on it.
    ///
    /// # Safety
    /// The rule. The context is not destroyed while it is used.
    pub(crate) unsafe fn new(ordinal: usize, mut handle: CUcontext) -> Outcome<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let device = fetch(|device| sys::cuDeviceGet(device, ordinal as i32))?;
            if handle.is_null() {
                handle = fetch(|handle| sys::cuDevicePrimaryCtxRetain(handle, device))?;
            }
            Ok(Self { handle, device })
        }
    }

    /// Runs `work` in this context, and leaves the thread in the one that it had.
    pub(crate) fn enter<T>(self, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        // SAFETY: the context lives.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.handle) })?;
        let outcome = work();
        // SAFETY: it pops what was pushed.
        let _ = unsafe { fetch(|popped| sys::cuCtxPopCurrent_v2(popped)) };
        outcome
    }

    pub(super) fn device_name(self) -> Outcome<String> {
        // SAFETY: it writes no more than the room.
        text(|into, room| unsafe { sys::cuDeviceGetName(into, room, self.device) })
    }

    /// Such as `sm_90`.
    pub(super) fn architecture(self) -> Outcome<String> {
        use CUdevice_attribute::*;
        // SAFETY: it writes one number.
        let get = |what| unsafe { fetch(|it| sys::cuDeviceGetAttribute(it, what, self.device)) };
        let major = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok(format!("sm_{major}{}", get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?))
    }
}
