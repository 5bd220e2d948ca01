//! Hints and copies that suit the way cache lines move between cores.
#![allow(unsafe_code)]

use crate::data::LINE_BYTES;

/// Starts taking a line away from its last reader, so that a later store finds it owned.
#[inline(always)]
pub(crate) fn prefetch_for_write(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch touches no memory and never faults; older processors ignore it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, preserves_flags, readonly));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch touches no memory and never faults.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address.addr(), options(nostack, preserves_flags, readonly));
    }
    let _ = address;
}

/// Starts fetching `bytes` that will be read soon, from the start of a line on.
#[inline(always)]
pub(crate) fn prefetch_lines(start: *const u8, bytes: usize) {
    (0..bytes).step_by(LINE_BYTES).for_each(|at| prefetch_for_read(start.wrapping_add(at)));
}

#[inline(always)]
fn prefetch_for_read(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch touches no memory and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch touches no memory and never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nostack, preserves_flags, readonly));
    }
    let _ = address;
}

/// Copies into lines that another core has last read, and will read next.
///
/// AMD's processors take such lines back slowly, and between chiplets at a fifth of the speed of
/// storing past the cache. On others the detour through memory is the slower way.
#[inline(always)]
pub(crate) fn copy_for_another_core(to: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if from.len() >= past_the_cache::BYTES_MIN && *crate::data::IS_AMD {
        return past_the_cache::copy(to, from);
    }
    crate::data::copy_bytes(to, from);
}

/// Copies into a buffer that will have left the cache before anybody reads it, and so spares
/// fetching its lines first.
#[inline(always)]
pub(crate) fn copy_to_memory(to: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if from.len() >= past_the_cache::BYTES_MIN {
        return past_the_cache::copy(to, from);
    }
    crate::data::copy_bytes(to, from);
}

#[cfg(target_arch = "x86_64")]
mod past_the_cache {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    use super::LINE_BYTES;

    /// Below this, the latency of memory outweighs its bandwidth.
    pub(super) const BYTES_MIN: usize = 2 << 10;
    /// The processor's own prefetcher stops at the end of each page.
    const PREFETCH_DISTANCE: usize = 1 << 10;

    pub(super) fn copy(to: &mut [u8], from: &[u8]) {
        assert_eq!(to.len(), from.len());
        let lead = to.as_ptr().align_offset(LINE_BYTES).min(to.len());
        to[..lead].copy_from_slice(&from[..lead]);
        let (to_lines, to_rest) = to[lead..].as_chunks_mut::<LINE_BYTES>();
        let (from_lines, from_rest) = from[lead..].as_chunks::<LINE_BYTES>();
        to_rest.copy_from_slice(from_rest);
        let last = from.as_ptr_range().end.wrapping_sub(1);
        // SAFETY: SSE2 is part of x86-64, each access lies within a line of its slice, `to_lines` is
        // aligned, and the fence follows the streaming stores before anything else touches them.
        unsafe {
            for (to, from) in to_lines.iter_mut().zip(from_lines) {
                super::prefetch_for_read(from.as_ptr().wrapping_add(PREFETCH_DISTANCE).min(last));
                let (to, from) =
                    (to.as_mut_ptr().cast::<__m128i>(), from.as_ptr().cast::<__m128i>());
                for part in 0..LINE_BYTES / size_of::<__m128i>() {
                    _mm_stream_si128(to.add(part), _mm_loadu_si128(from.add(part)));
                }
            }
            _mm_sfence();
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_to_memory_is_exact_at_every_alignment() {
        crate::data::copies_exactly(super::copy_to_memory, (0..3).chain(2040..2180));
    }
}
