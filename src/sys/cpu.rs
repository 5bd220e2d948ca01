//! Facts about the processor and the calling thread, and hints to the cache.
#![allow(unsafe_code)]

pub(crate) const LINE_BYTES: usize = 64;
/// The smallest page size of any supported processor.
pub(crate) const PAGE_BYTES: usize = 4096;

/// The size of a core's second-level cache, if the kernel tells it.
pub(crate) fn core_cache_bytes() -> Option<usize> {
    let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index2/size").ok()?;
    size.trim().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1 << 10)
}

/// Whether `rep movsb` goes byte by byte where its destination lies just past its source within a
/// page. AMD's Zen cores do that, and no feature flag says so.
pub(crate) fn has_slow_string_copy() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Auth");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// How often this thread has left its core while it could still run.
pub(crate) fn preemptions() -> u64 {
    // SAFETY: all zeroes is a valid `rusage`, and the call writes only to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage.ru_nivcsw as u64
    }
}

/// This thread, as `/proc` numbers it.
pub(crate) fn kernel_thread_id() -> u32 {
    thread_local!(static ID: u32 = rustix::thread::gettid().as_raw_pid() as u32);
    ID.with(|&id| id)
}

/// Starts taking a line away from its last reader, so that a later store finds it owned.
#[inline]
pub(crate) fn prefetch_for_write(address: *const u8) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: a prefetch touches no memory and never faults; older processors ignore it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, preserves_flags, readonly));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address.addr(), options(nostack, preserves_flags, readonly));
    }
    let _ = address;
}

#[inline]
pub(super) fn prefetch_for_read(address: *const u8) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: a prefetch touches no memory and never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nostack, preserves_flags, readonly));
    }
    let _ = address;
}

/// Starts fetching `bytes` that will be read soon. `start` is the start of a line.
#[inline]
pub(crate) fn prefetch_lines(start: *const u8, bytes: usize) {
    (0..bytes).step_by(LINE_BYTES).for_each(|at| prefetch_for_read(start.wrapping_add(at)));
}

/// How deep this thread is in its stack. It reads the register where that is known, since
/// AddressSanitizer moves variables off the stack.
#[inline(always)]
pub(crate) fn stack_position() -> usize {
    let marker = 0_u8;
    #[allow(unused_mut, reason = "some processors keep the variable's address")]
    let mut position = (&raw const marker).addr();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it only reads a register.
    unsafe {
        std::arch::asm!("mov {}, rsp", inout(reg) position, options(nomem, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it only reads a register.
    unsafe {
        std::arch::asm!("mov {}, sp", inout(reg) position, options(nomem, nostack, preserves_flags));
    }
    position
}

/// Whether a copy between these addresses is one of those that [`has_slow_string_copy`] is about.
#[inline]
pub(crate) fn is_slow_string_copy(to: usize, from: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % PAGE_BYTES))
}
