//! Copies to and from another process's address space, by `process_vm_readv` and `process_vm_writev`.
//!
//! Rule: a pid is used only after its cookie was read through it, since it may mean another process
//! in this one's namespace.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

const UNTRIED: i32 = 0;
const REFUSED: i32 = -1;

/// What a process says of itself: its pid, and where it keeps a random cookie.
pub(crate) struct Identity {
    pub(crate) pid: i32,
    pub(crate) cookie_address: usize,
    pub(crate) cookie: u64,
}

/// Valgrind does not see another process write here, and would take those bytes for uninitialised.
pub(crate) fn is_under_valgrind() -> bool {
    std::env::var_os("LD_PRELOAD")
        .is_some_and(|list| list.to_string_lossy().contains("/vgpreload_"))
}

/// Another process, or this one. Once the kernel has refused a copy, it is not asked again.
#[derive(Default)]
pub(crate) struct Process(AtomicI32);

impl Process {
    pub(crate) fn is_refused(&self) -> bool {
        self.0.load(Relaxed) == REFUSED
    }

    /// Proves the pid at the first call, and returns whether copies may work.
    pub(crate) fn identify(&self, identity: impl FnOnce() -> Identity) -> bool {
        if self.0.load(Relaxed) == UNTRIED {
            let (Identity { pid, cookie_address, cookie }, mut found) = (identity(), [0; 8]);
            let is_proven =
                read(pid, cookie_address, &mut found) && u64::from_ne_bytes(found) == cookie;
            tracing::debug!(pid, allowed = is_proven, "single-copy transfers");
            self.0.store(if is_proven { pid } else { REFUSED }, Relaxed);
        }
        !self.is_refused()
    }

    /// Returns whether the kernel copied all.
    pub(crate) fn read(&self, address: usize, into: &mut [u8]) -> bool {
        self.with_pid(|pid| read(pid, address, into))
    }

    /// Returns whether the kernel copied all.
    ///
    /// # Safety
    /// The process has exposed that memory to be written.
    pub(crate) unsafe fn write(&self, address: usize, from: &[u8]) -> bool {
        let bytes = from.len();
        let (local, remote) =
            (iovec(from.as_ptr().expose_provenance(), bytes), iovec(address, bytes));
        // SAFETY: the caller's promise and the rule cover the other side; `from` is only read.
        self.with_pid(|pid| unsafe { libc::process_vm_writev(pid, &local, 1, &remote, 1, 0) } == bytes as isize)
    }

    fn with_pid(&self, copy: impl FnOnce(i32) -> bool) -> bool {
        let is_done = Some(self.0.load(Relaxed)).filter(|&pid| pid > 0).is_some_and(copy);
        if !is_done {
            self.0.store(REFUSED, Relaxed);
        }
        is_done
    }
}

fn iovec(address: usize, bytes: usize) -> libc::iovec {
    libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(address), iov_len: bytes }
}

fn read(pid: i32, address: usize, into: &mut [u8]) -> bool {
    let bytes = into.len();
    let local = iovec(into.as_mut_ptr().expose_provenance(), bytes);
    // SAFETY: this writes only `into`, and the kernel checks that the other side is mapped.
    unsafe {
        libc::process_vm_readv(pid, &local, 1, &iovec(address, bytes), 1, 0) == bytes as isize
    }
}
